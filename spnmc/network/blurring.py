"""Blur a draw's leaves, so that neither a leaf nor the difference of two gives away a row's cells.

Two draws often have products that differ by one row, whose cells would be the difference of their leaves.
"""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import changed, cross_counts
from spnmc.network.joint import joint_leaves
from spnmc.support.arrays import offsets, segment_sums, stretches
from spnmc.support.disclosure import FEWEST_ROWS

FINEST_LOG_STEP = 0.2  # of a deviation. One far value can decide it, however many rows there are.


class Tallies:
    """A draw's discrete leaves as a count of each label, zeros included, in the order of `leaf_prior`."""

    def __init__(self, draw: Draw, columns: CellLayout) -> None:
        self.draw, self.columns, anatomy = draw, columns, Anatomy(draw, columns)
        n_own = draw.partition_n_columns[draw.product_partition] - anatomy.n_reals
        self.column = draw.partition_column[stretches(anatomy.column_start[draw.product_partition], n_own)]
        self.product_rows = np.repeat(draw.product_count, n_own)
        self.sizes = np.diff(columns.prior_start)[self.column]
        self.starts = offsets(self.sizes)
        self.label = stretches(columns.prior_start[self.column], self.sizes)
        self.is_stored = (self.label >= 2 * columns.n_binary) | (self.label % 2 == 0)
        self.counts = np.empty(len(self.label), np.int64)
        self.counts[self.is_stored] = draw.leaf_count
        is_binary = self.label[self.is_stored] < 2 * columns.n_binary
        self.counts[~self.is_stored] = (anatomy.leaf_rows - draw.leaf_count)[is_binary]

    @property
    def rows(self) -> np.ndarray:
        """The observed cells of each leaf."""
        return segment_sums(self.counts, self.sizes)

    @property
    def totals(self) -> np.ndarray:
        """The rows of each label, in the whole table."""
        return np.bincount(self.label, self.counts, len(self.draw.leaf_prior))

    def redraw(self, rng: np.random.Generator) -> None:
        """Draw afresh, from what its leaf predicts, each cell of a rare label and one other of each leaf.

        The difference of two leaves is then made of at least five cells. A rare label, which can name a row,
        no longer shows which products hold that row; the prior takes over its weight.
        """
        columns, prior, rows, totals = self.columns, self.draw.leaf_prior, self.rows, self.totals
        strength = np.bincount(columns.prior_column, prior)[self.column]
        leaves = np.bincount(self.column, rows / (rows + strength), columns.n_columns)[columns.prior_column]
        prior = prior + np.where(totals < FEWEST_ROWS, totals / leaves.clip(1), 0)
        self.draw = changed(self.draw, leaf_prior=prior)
        self.counts[(totals < FEWEST_ROWS)[self.label]] = 0
        kept = self.counts.copy()
        self.counts -= self._picked(kept, self.rows.clip(max=1), rng)
        weights = (kept + prior[self.label]) * (totals > 0)[self.label]
        self.counts += self._picked(weights, rows - self.rows, rng)

    def _picked(self, weights: np.ndarray, n: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """How often each label comes up in `n` draws from each leaf, by these weights."""
        leaf, ends = np.repeat(np.arange(len(n)), n), np.append(0, np.cumsum(weights))
        low, high = ends[self.starts[leaf]], ends[self.starts[leaf + 1]]
        places = np.minimum(low + rng.random(len(leaf)) * (high - low), np.nextafter(high, 0))
        picks = (np.searchsorted(ends, places, "right") - 1).clip(
            self.starts[leaf], self.starts[leaf + 1] - 1
        )
        return np.bincount(picks, minlength=len(weights))

    def stored(self) -> Draw:
        """The draw with these counts. A leaf of too few cells is left with none."""
        rows = self.rows
        rows[rows < FEWEST_ROWS] = 0
        missing = np.repeat(self.product_rows - rows, self.columns.widths[self.column])
        counts = (self.counts * np.repeat(rows > 0, self.sizes))[self.is_stored]
        return changed(self.draw, leaf_count=counts, leaf_missing=missing if missing.any() else ())


def blurred(draw: Draw, columns: CellLayout, rng: np.random.Generator | None) -> Draw:
    """With no `rng`, the counts are taken to be blurred already."""
    tallies = Tallies(draw, columns)
    if rng is not None:
        tallies.redraw(rng)
    return _with_rounded_moments(tallies.stored(), columns)


def _with_rounded_moments(draw: Draw, columns: CellLayout) -> Draw:
    anatomy, moments, crosses = (
        Anatomy(draw, columns),
        draw.leaf_moment.reshape(-1, 3).copy(),
        draw.leaf_cross.copy(),
    )
    is_shown = moments[:, 0] >= FEWEST_ROWS
    n, total, squares = moments[is_shown].T
    blur = n * columns.resolution[anatomy.moment_real[is_shown]] ** 2 / 12
    total, squares = _rounded(n, total[:, None], squares[:, None, None], blur[:, None, None])
    moments[is_shown, 1], moments[is_shown, 2] = total.ravel(), squares.ravel()
    for leaves in joint_leaves(draw, columns):
        own, (i, j) = np.arange(len(leaves.cells)), np.triu_indices(len(leaves.cells), 1)
        total, squares = _rounded(leaves.n.clip(1), leaves.sums, leaves.squares, leaves.prior.scale)
        places = anatomy.moment_start[leaves.products, None] + own
        moments[places, 1], moments[places, 2] = total, squares[:, own, own]
        places = offsets(cross_counts(draw))[leaves.products, None] + np.arange(len(i))
        crosses[places] = squares[:, i, j] * (leaves.n >= FEWEST_ROWS)[:, None]
    moments[~is_shown] = 0
    return changed(draw, leaf_moment=moments.ravel(), leaf_cross=crosses)


def _rounded(
    n: np.ndarray, total: np.ndarray, products: np.ndarray, floor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sums [leaves, d] and sums of products [leaves, d, d], rounded to about their standard errors.

    The scatter, plus `floor`, is taken as each cell's regression on those before it. Residual deviations are
    rounded on a log scale, and slopes and means to steps that move a residual by its deviation / sqrt(n).
    So a sum moves in steps of sqrt(n) deviations: more than the one row by which two leaves may differ.
    """
    n, diagonal = n[:, None, None], np.eye(total.shape[1], dtype=bool)
    mean = total[:, :, None] / n
    scatter = products - n * mean * mean.mT
    # Rounding may have left the scatter a little short of positive.
    values, vectors = np.linalg.eigh(scatter + floor)
    values = np.maximum(values, np.maximum(1e-12 * values[:, -1:], np.linalg.eigvalsh(floor)[:, :1]))
    factor = np.linalg.cholesky(vectors * values[:, None] @ vectors.mT)
    log_step = np.maximum(1 / np.sqrt(2 * n), FINEST_LOG_STEP)
    residual, whole = (
        np.exp(log_step * np.rint(np.log(exact) / log_step))
        for exact in (factor[:, diagonal, None], np.linalg.norm(factor, axis=2)[:, None])
    )
    slopes, step = factor[:, diagonal, None] * np.linalg.inv(factor), residual / whole / np.sqrt(n)
    whitener = np.where(diagonal, 1, np.tril(step * np.rint(slopes / step))) / residual
    factor = np.linalg.inv(whitener)
    mean = factor @ np.rint(whitener @ mean * n) / n
    scatter = factor @ factor.mT - floor
    scatter[:, diagonal] = scatter[:, diagonal].clip(0)
    return (n * mean)[:, :, 0], scatter + n * mean * mean.mT
