"""Straighten a warp's heavy tails.

Where a bend squeezes a long tail into a normal one, a leaf that overshoots a little in z overshoots
exponentially in the user's unit: samples pass the data by far, and means are ruled by them. So past z = 1
such a warp goes on as nearly straight as the room in z allows, and clusters model the tail instead.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from spnmc.columns.maps import normal
from spnmc.columns.maps.warp import FAR, Warp
from spnmc.support.disclosure import FEWEST_ROWS

START, FURTHEST = 1.0, 16.0  # z at which a tail starts, and the most that its last rows get
LEAST_STRETCH = 1.15  # a tail that is straighter already is left alone
_PIECES = 32


def with_straight_tails(warp: Warp, rows: np.ndarray) -> Warp:
    """`rows` are sorted."""
    is_line = warp.left is None and warp.right is None and len(warp.knots) == 2
    if is_line or len(rows) < 4 * FEWEST_ROWS:
        return warp
    return _mirrored(_with_upper_tail(_mirrored(_with_upper_tail(warp, rows)), -rows[::-1]))


def reach_of(warp: Warp, rows: np.ndarray) -> tuple[float, float]:
    """About the z of the lowest and of the highest of the sorted rows."""
    usual = max(-float(normal.quantile(1 / len(rows))), 2.5)
    if len(rows) < 4 * FEWEST_ROWS:
        return -usual, usual
    ends = warp.forward(np.array([-_end(-rows[::-1]), _end(rows)]))[0]
    low, high = np.round(ends * [-1, 1] + 0.2, 1).clip(2.0, FAR).tolist()
    return -low, high


def _end(rows: np.ndarray) -> float:
    """The mean of the last rows, of which two may be gross errors."""
    return float(np.minimum(rows[-FEWEST_ROWS:], 2 * rows[-3] - rows[-len(rows) // 6]).mean())


def _mirrored(warp: Warp) -> Warp:
    left, right = (None if pole is None else -pole for pole in (warp.right, warp.left))
    knots, scores = (tuple(-x for x in reversed(values)) for values in (warp.knots, warp.scores))
    return replace(warp, left=left, right=right, knots=knots, scores=scores)


def _with_upper_tail(warp: Warp, rows: np.ndarray) -> Warp:
    """z = START + softness * log(1 + (y - start) / (softness * width)), which is straight if very soft."""
    before, start, after = warp.backward(START + np.array([-0.25, 0.0, 0.25]))
    width = 2 * (after - before)
    length = (_end(rows) - start) / width
    if not START + length > LEAST_STRETCH * -normal.quantile(0.4 * FEWEST_ROWS / len(rows)):
        return warp
    tried = np.geomspace(0.03, 100, 40)
    is_short = tried * np.log1p(length / tried) <= FURTHEST - START
    softness = tried[max(is_short.sum() - 1, 0)]
    steps = FAR * np.linspace(0, 1, _PIECES + 1) ** 1.7
    knots = warp.bend(start + width * softness * np.expm1(steps / softness))[0]
    old_knots, old_scores = np.array(warp.knots), np.array(warp.scores)
    kept = old_scores < START - 1e-6
    straighter = replace(
        warp,
        knots=(*old_knots[kept].tolist(), *knots.tolist()),
        scores=(*old_scores[kept].tolist(), *(START + steps).tolist()),
    )
    return straighter if kept.any() and straighter.is_valid() else warp
