"""Fit a warp: the simplest bend that the data allow, and then knots only where a test asks for them.

Every parameter is a mean over several rows, or rounded, so that a shared model shows no row's value.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from spnmc.columns.maps import normal
from spnmc.columns.maps.ruler import divergence
from spnmc.columns.maps.warp import Warp, rooted
from spnmc.support.disclosure import FEWEST_ROWS

MOST_KNOTS = 48
_POINTS = 400  # quantiles on which bends are compared, and places tried for knots
_LEAST_GAIN = 0.002  # nats a row: less is not worth a bend, however many rows there are
_TAIL_ROWS = 8
_POWERS = (0.15, 0.3, 0.5)


def spread_out(starts: np.ndarray, widths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Every row in rising order, those of one value spread evenly over its width."""
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts) + 0.5
    return np.repeat(starts, counts) + np.repeat(widths / counts, counts) * within


def centre_and_scale(rows: np.ndarray) -> tuple[float, float]:
    """Of sorted rows, unmoved by outliers."""
    n = len(rows)
    if n < FEWEST_ROWS:
        centre = float(f"{rows.mean():.0e}")
        return centre, float(f"{np.abs(rows - centre).max() + abs(centre) / 2:.0e}") or 1.0
    outer = min(n // 10 + 1, (n - FEWEST_ROWS) // 2)
    inner = rows[outer : n - outer]
    centre = float((inner / len(inner)).sum())
    scale = float((np.abs(inner - centre) / len(inner)).sum())
    return centre, scale if scale > 1e-14 * abs(centre) else abs(centre) or 1.0


def fit_warp(rows: np.ndarray, counts: np.ndarray, low: float, high: float, zero: float) -> Warp:
    """`rows` are standardised, from `spread_out`. So are the bounds, maybe infinite, and the number 0."""
    n = len(rows)
    if n < 2 * FEWEST_ROWS or len(counts) < 3:
        return Warp(knots=(0.0, 1.5))
    usual = _without_gross_errors(rows)
    warp = _best_bend(usual, low, high, zero)
    t = warp.bend(rows.clip(-1e100, 1e100))[0]
    ranks, edges = _edges(t, counts)
    is_usual = (rows[(ranks - 3).clip(0)] >= usual[0]) & (rows[(ranks + 2).clip(0, n - 1)] <= usual[-1])
    if len(counts) > n / 2 or is_usual.sum() < 2:
        bent = warp.bend(usual)[0]
        mean, deviation = float(bent.mean()), float(bent.std())
    else:  # ties, whose spreading would inflate the deviation
        mean, deviation = _line(edges[is_usual], ranks[is_usual] / n)
    if not deviation > 1e-9 * max(abs(mean), 1):
        return Warp()
    return _with_knots(replace(warp, knots=(mean, mean + deviation)), t, ranks, edges)


def _without_gross_errors(rows: np.ndarray) -> np.ndarray:
    outer = max(2, len(rows) // 200)
    reach = 3 * (rows[-1 - outer] - rows[outer])
    return rows[(rows >= rows[outer] - reach) & (rows <= rows[-1 - outer] + reach)].clip(-1e100, 1e100)


def _best_bend(rows: np.ndarray, low: float, high: float, zero: float) -> Warp:
    """By the likelihood of a Gaussian in t, less a penalty for each parameter."""
    n, count = len(rows), min(len(rows), _POINTS)
    points = rows[((np.arange(count) + 0.5) * n / count).astype(int)]
    least, most = float(rows[:FEWEST_ROWS].mean()), float(rows[-FEWEST_ROWS:].mean())
    # Each is (parameters, left, right, softness, power), with NaN for no pole.
    bends: list[tuple[float, ...]] = [(2, 0.0, math.nan, softness, 0.0) for softness in (0.1, 0.3, 1.0, 3.0)]
    if zero < low:
        bends += [
            (1 + (power > 0) / 2, zero, math.nan, (least - zero) / 100, power) for power in (0, *_POWERS)
        ]
    sharpest = math.inf
    for sign, bound, edge in (1, low, least), (-1, high, most):
        poles = [
            (2.0, edge * (1 + shift), abs(edge) * shift / 30, 0.0) for shift in (0.03, 0.1, 0.3, 1.0, 3.0)
        ]
        if math.isfinite(bound):
            sharp = max(abs(edge - bound) / 100, abs(bound) * 1e-12)
            poles += [
                (1, bound, sharp, 0.0),
                *((2, bound, abs(bound) * soft, 0.0) for soft in (0.01, 0.1, 0.5)),
            ]
            poles += [(1.5, bound, sharp, power) for power in _POWERS]
            sharpest = min(sharpest, sharp)
        bends += [(cost, *(pole, math.nan)[::sign], *shape) for cost, pole, *shape in poles]
    if math.isfinite(low) and math.isfinite(high):
        bends += [
            (2, low, high, soft, 0.0) for soft in (sharpest, *((high - low) * np.array([1e-3, 0.01, 0.1])))
        ]
    cost, left, right, softness, power = np.array([b for b in bends if b[3] > 1e-100]).T[:, :, None]
    t, slope = np.zeros((2, len(cost), count))
    for distance, sign in (points - left, 1), (right - points, -1):
        has_pole = ~np.isnan(distance[:, 0])
        ratio = (distance[has_pole] / softness[has_pole]).clip(-1e150, 1e150)
        root = np.sqrt(1 + ratio * ratio)
        t[has_pole] += sign * np.copysign(np.log(np.abs(ratio) + root), ratio)  # asinh, but faster
        slope[has_pole] += 1 / (root * softness[has_pole])
    is_root = power[:, 0] > 0
    t[is_root], slope[is_root] = rooted(t[is_root], slope[is_root], power[is_root])
    gain = np.log(slope).mean(axis=1) - np.log((t.std(axis=1) + 1e-300) / (points.std() + 1e-300))
    gain -= cost[:, 0] * max((0.5 * math.log(n) + 1) / n, _LEAST_GAIN)
    best = int(gain.argmax())
    if gain[best] <= 0:
        return Warp()
    first, last = (None if math.isnan(pole) else float(pole) for pole in (left[best, 0], right[best, 0]))
    return Warp(first, last, float(softness[best, 0]), float(power[best, 0]))


def _edges(t: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some places between two values: the count of rows below each, and its t, from the six nearest rows."""
    n, ranks = len(t), np.cumsum(counts)[:-1]
    is_crowded = np.minimum(counts[:-1], counts[1:]) >= 3
    kept = np.flatnonzero((ranks >= 3) & (ranks <= n - 3))
    if len(kept) > _POINTS:  # evenly in z, so that the tails get their share
        wanted = n * normal.below(np.linspace(-1, 1, _POINTS) * normal.quantile(3 / n))
        kept = kept[np.unique(np.searchsorted(ranks[kept], wanted).clip(0, len(kept) - 1))]
    nearest = t[ranks[kept, None] + np.arange(-3, 3)]
    return ranks[kept], np.where(is_crowded[kept], nearest[:, 2:4].mean(axis=1), nearest.mean(axis=1))


def _line(edges: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """The mean and deviation of the Gaussian that has about these shares below these edges."""
    z = normal.quantile(shares)
    weights = np.exp(normal.log_density(z)) * np.sqrt(np.gradient(z) / np.sqrt(shares * (1 - shares)))
    deviation, mean = np.polyfit(z, edges, 1, w=weights)
    return float(mean), float(deviation)


def _with_knots(warp: Warp, t: np.ndarray, ranks: np.ndarray, edges: np.ndarray) -> Warp:
    """Split each piece where the rows on either side differ most from what it predicts, until none does."""
    n = len(t)
    may_be_knot = (ranks >= _TAIL_ROWS) & (ranks <= n - _TAIL_ROWS)
    shares, edges = ranks[may_be_knot] / n, edges[may_be_knot]
    chosen = np.empty(0, int)
    while len(edges) and len(chosen) < MOST_KNOTS:
        piece = np.searchsorted(chosen, np.arange(len(edges)))
        ends, end_edges = np.r_[0.0, shares[chosen], 1.0], np.r_[-np.inf, edges[chosen], np.inf]
        start, mass = ends[piece], np.diff(ends)[piece]
        predicted = normal.below(replace(warp, left=None, right=None).forward(edges)[0])
        gain = n * mass * divergence((shares - start) / mass, (predicted - start) / mass)
        room = np.minimum(edges - end_edges[piece], end_edges[piece + 1] - edges)
        asking = np.flatnonzero((gain > math.log(n) + 1) & (room > 1e-9 * (1 + np.abs(edges))))
        if not len(asking):
            break
        asking = asking[np.argsort(-gain[asking], kind="stable")]
        best = asking[np.sort(np.unique(piece[asking], return_index=True)[1])]
        chosen = np.sort(np.append(chosen, best[: MOST_KNOTS - len(chosen)]))
        knots, scores = edges[chosen].tolist(), normal.quantile(shares[chosen]).tolist()
        first = knots[0] - _tail_scale(knots[0] - t[: round(n * shares[chosen[0]])], n)
        last = knots[-1] + _tail_scale(t[round(n * shares[chosen[-1]]) :] - knots[-1], n)
        warp = replace(warp, knots=(first, *knots, last), scores=(scores[0] - 1, *scores, scores[-1] + 1))
    return warp


def _tail_scale(distances: np.ndarray, n: int) -> float:
    """t for each unit of z past the last knot, which puts the median of the rows there in its place."""
    share = len(distances) / n
    scale = np.median(distances) / (normal.quantile(share) - normal.quantile(share / 2))
    return float(f"{max(scale, 1e-6):.1e}")
