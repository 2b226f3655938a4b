"""Whether samples lie nearer to the training rows than fresh real rows do."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from spnmc.circuit.workspace import WORK_PER_CALL, padded
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.nearest import Search, lower_nearest
from spnmc.posterior.answers import Closeness

CLOSEST_SHARE = 0.02
SAME = 1e-6  # a smaller distance is float32's rounding
MOST_MEASURED, FEWEST_MEASURED = 5000, 500  # of the samples, and of the held-out rows
MOST_COMPARISONS = 2**34  # of cells, unless that leaves fewer than the fewest
_HOLE = -1e30


def closeness(
    training: Callable[[], Iterable[np.ndarray]],
    held_out: np.ndarray,
    samples: np.ndarray,
    is_label: np.ndarray,
) -> Closeness:
    """Rows are matrices of numbers and of labels' codes; `training` yields its own in slabs.

    The distance is L1, with numbers scaled by their range, and 1 for each label or hole that differs.
    """
    low, high, n_cells = np.full(len(is_label), np.nan), np.full(len(is_label), np.nan), 0
    for slab in training():
        low, high = np.fmin(low, np.fmin.reduce(slab)), np.fmax(high, np.fmax.reduce(slab))
        n_cells += slab.size
    low, span = np.nan_to_num(low), np.where(is_label | ~(high > low), 1.0, high - low)

    def scaled(rows: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(rows), _HOLE, ((rows - low) / span).clip(-1e9, 1e9)).astype(np.float32)

    most, rng = (
        min(max(MOST_COMPARISONS // n_cells, FEWEST_MEASURED), MOST_MEASURED),
        np.random.default_rng(0),
    )
    held_out, samples = (rows[rng.permutation(len(rows))[:most]] for rows in (held_out, samples))
    distances = _nearest(scaled(np.vstack([held_out, samples])), map(scaled, training()))
    real, sampled = np.split(distances, [len(held_out)])
    # Where over 2% of held-out rows repeat a training row, "nearer" would count no copy at all.
    threshold = max(np.quantile(real, CLOSEST_SHARE) - SAME, SAME)
    return Closeness(float((sampled < threshold).mean()), max(float((real < SAME).mean()), CLOSEST_SHARE))


def _nearest(rows: np.ndarray, slabs: Iterable[np.ndarray]) -> np.ndarray:
    n_rows, n_columns = rows.shape
    search = Search(n_columns=n_columns, rows=rows, nearest=np.full(n_rows, np.inf))
    for slab in slabs:
        tiles = np.resize(
            slab, (padded(len(slab)) // LANES, LANES, n_columns)
        )  # repeats rows to fill the last
        search.others, search.n_tiles = tiles.transpose(0, 2, 1), len(tiles)
        for first in range(0, n_rows, step := max(1, WORK_PER_CALL // tiles.size)):
            lower_nearest(search, first, min(first + step, n_rows))
    return search.nearest
