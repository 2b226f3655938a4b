"""Every kind of column as a few levels, which is all that the start needs to see."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells, unpack_bits

MOST_LEVELS = 6


def coarse_levels(sample: Cells) -> np.ndarray:
    """int8 [columns, rows], with -1 for a missing cell. Rare labels share the last level."""
    levels = np.empty((sample.n_columns, sample.n_rows), np.int8)
    levels[: sample.n_binary] = unpack_bits(sample.ones, sample.n_binary).T
    if sample.holes.shape[1]:
        levels[: sample.n_binary][unpack_bits(sample.holes, sample.n_binary).T] = -1
    for column, codes in enumerate(sample.codes.T, sample.n_binary):
        rank = np.argsort(np.argsort(-np.bincount(codes[codes >= 0], minlength=1), kind="stable"))
        levels[column] = np.where(codes >= 0, np.minimum(rank[np.maximum(codes, 0)], MOST_LEVELS - 1), -1)
    n_bins = int(np.clip(np.sqrt(sample.n_rows / 64), 2, MOST_LEVELS))
    for column, values in enumerate(sample.reals.T, sample.n_binary + len(sample.levels)):
        levels[column] = quantile_bins(values, n_bins)
    return levels


def quantile_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Each value's bin, or -1 for NaN. Equal values share a bin, so there may be fewer."""
    seen = values[~np.isnan(values)]
    cuts = np.unique(np.quantile(seen, np.arange(1, n_bins) / n_bins)) if len(seen) else seen
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values))


def plane_counts(levels: np.ndarray) -> np.ndarray:
    """How many levels each column has, and so how many indicator planes."""
    return np.maximum(levels.max(axis=1), 0) + 1
