"""Give tightly tied numbers affine maps, where warps of their own would bend the relations between them.

A joint leaf follows a relation that is linear in z. Which maps suit it is judged as it would judge them: by
the likelihood of one Gaussian in each of a few clusters, in the user's unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.kinds.number import Number
from spnmc.columns.maps.tails import FURTHEST, reach_of
from spnmc.columns.maps.warp import Warp

MOST_ROWS, MOST_COLUMNS, MOST_SCREENED = 4096, 32, 2048
MOST_CLUSTERS, ROWS_PER_CELL = 32, 10  # a cluster has that many rows for each column
LEAST_OBSERVED = 0.5
WARP_ALLOWANCE = 0.1  # nats a row for each column: a warp also gives truer marginals


def straightened(columns: Sequence[Column], sample: Sequence[np.ndarray]) -> list[Column]:
    """`sample` has some rows' numbers, for each column."""
    result, rng = list(columns), np.random.default_rng(0)
    rows = slice(None, None, len(sample[0]) // MOST_ROWS + 1)
    numbers = {j: own for j, own in enumerate(columns) if type(own) is Number and not own.heaps.values}
    if not 2 <= len(numbers) <= MOST_SCREENED:
        return result
    places = {j: rng.random(len(sample[j][rows])) for j in numbers}
    warped = {j: own.encode(sample[j][rows], places[j])[-1] for j, own in numbers.items()}
    chosen = _most_tied({j: z for j, z in warped.items() if np.isnan(z).mean() <= 1 - LEAST_OBSERVED})
    is_whole = ~np.isnan([warped[j] for j in chosen]).any(axis=0)
    if len(chosen) < 2 or is_whole.sum() < ROWS_PER_CELL * len(chosen):
        return result
    straight = [_affine(numbers[j], sample[j][rows][~np.isnan(warped[j])]) for j in chosen]
    maps = list(zip([*(numbers[j] for j in chosen), *straight], chosen * 2, strict=True))
    z = np.array([own.encode(sample[j][rows], places[j])[-1][is_whole] for own, j in maps]).T
    jacobians = np.array([own.log_jacobian(sample[j][rows][is_whole]).mean() for own, j in maps])
    jacobians[: len(chosen)] += WARP_ALLOWANCE
    for j, own, is_better in zip(chosen, straight, _best_maps(z, jacobians, rng), strict=True):
        result[j] = own if is_better else result[j]
    return result


def _most_tied(scores: dict[int, np.ndarray]) -> list[int]:
    if len(scores) <= MOST_COLUMNS:
        return list(scores)
    z = np.nan_to_num(list(scores.values()))
    strongest = np.abs(np.triu(z @ z.T, 1) + np.tril(z @ z.T, -1)).max(axis=1)
    return sorted(np.array(list(scores))[np.argsort(-strongest, kind="stable")[:MOST_COLUMNS]].tolist())


def _affine(column: Number, numbers: np.ndarray) -> Number:
    rows = np.sort(column.standardised_places(numbers)).clip(-1e100, 1e100)
    # Wide enough that the warp's logarithm, far out, leaves every usual row alone.
    mean, deviation = rows.mean(), max(rows.std(), np.abs(rows[[2, -3]] - rows.mean()).max() / FURTHEST, 1e-3)
    warp = Warp(knots=(round(float(mean), 3), round(float(mean), 3) + float(f"{deviation:.1e}")))
    return replace(column, warp=warp, reach=reach_of(warp, rows))


def _best_maps(z: np.ndarray, jacobians: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which columns are to take the second of their two maps. `z` has all the first ones, then the second."""
    size = z.shape[1] // 2
    clusters = _clusters(z[:, :size], int(np.clip(len(z) // (ROWS_PER_CELL * size), 1, MOST_CLUSTERS)), rng)
    gaps = [own - own.mean(axis=0) for own in (z[clusters == k] for k in np.unique(clusters))]
    counts, scatters = np.array([len(own) for own in gaps]), np.array([own.T @ own for own in gaps])
    pooled = scatters.sum(axis=0) / len(z) + 1e-7 * np.eye(2 * size)
    covariances = (scatters + 0.1 * pooled) / (counts + 0.1)[:, None, None]
    weights = counts * (counts > 2 * size) / len(z)  # fewer rows would seem to lie in a plane

    def likelihood(flags: np.ndarray) -> float:
        picks = np.arange(size) + size * flags
        log_dets = np.linalg.slogdet(covariances[:, picks[:, None], picks])[1]
        return float(jacobians[picks].sum() * weights.sum() - 0.5 * weights @ log_dets)

    def climbed(flags: np.ndarray) -> np.ndarray:
        best = likelihood(flags)
        for toggle in [*np.eye(size, dtype=bool)] * 2:
            if (toggled := likelihood(flags ^ toggle)) > best:
                flags, best = flags ^ toggle, toggled
        return flags

    return max(climbed(np.zeros(size, bool)), climbed(np.ones(size, bool)), key=likelihood)


def _clusters(z: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """By a few rounds of k-means."""
    centres = z[rng.choice(len(z), count, replace=False)]
    for _ in range(4):
        nearest = ((centres**2).sum(axis=1) - 2 * z @ centres.T).argmin(axis=1)
        centres = np.array([z[nearest == k].mean(axis=0) for k in np.unique(nearest)])
    return nearest
