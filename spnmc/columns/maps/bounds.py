"""The edges that a column's values cannot pass."""

from __future__ import annotations

import math

import numpy as np

from spnmc.columns.maps.ruler import Ruler
from spnmc.columns.maps.warp_fitting import spread_out
from spnmc.support.disclosure import FEWEST_ROWS


def fit_bounds(
    ruler: Ruler, distinct: np.ndarray, counts: np.ndarray, spikes: np.ndarray
) -> tuple[float, float]:
    """Each is infinite if there is none. `spikes` are the column's atoms and heaps."""
    rows = spread_out(distinct - ruler.step / 2, np.full(len(distinct), ruler.step), counts)
    low = _lower_bound(ruler.step, rows, distinct[0], counts, spikes)
    high = -_lower_bound(ruler.step, -rows[::-1], -distinct[-1], counts[::-1], -spikes)
    return low, high


def _lower_bound(
    step: float, rows: np.ndarray, least: float, counts: np.ndarray, spikes: np.ndarray
) -> float:
    bounds = [-math.inf]
    if least >= 0:  # samples keep the sign
        bounds.append(min(least, step / 2))
    if len(spikes) and spikes.min() <= least:
        bounds.append(spikes[spikes <= least].max())
    # A tail that went on falling at the same rate would have put several rows on the next mark.
    is_cliff = len(counts) > 1 and counts[0] ** 2 >= FEWEST_ROWS * max(counts[:2])
    # A lognormal's lower tail looks crowded, but not on a logarithmic scale.
    if is_cliff or _is_crowded(np.log(rows) if rows[0] > 0 else rows):
        bounds.append(
            least
            if counts[0] >= FEWEST_ROWS
            else _round_down(least, max(rows[FEWEST_ROWS] - rows[0], 2 * step))
        )
    return float(max(bounds))


def _is_crowded(rows: np.ndarray) -> bool:
    """Whether the first rows lie as close together as the next. In a Gaussian's tail they are far sparser."""
    k = min(math.isqrt(len(rows)), 100)
    return k >= 7 and rows[k] - rows[0] <= min(1 + k / 30, 1.9) * (rows[3 * k] - rows[k]) / 2


def _round_down(number: float, slack: float) -> float:
    """To a unit that several rows span, so that the bound gives no row away."""
    power = math.floor(math.log10(max(slack, abs(number) * 1e-12, 1e-280)))
    unit = next(
        first * 10.0**power
        for first in (1, 2, 5, 10)
        if first * 10.0**power >= slack * (1 - 1e-9) or first == 10
    )
    return min(round(math.floor(number / unit + 1e-9) * unit, -power), number)
