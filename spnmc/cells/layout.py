"""The kinds of a table's columns, and where each one's leaf prior sits in the flat `leaf_prior`.

A binary column has (a, b), with a for ones; a categorical one a Dirichlet weight for each level;
a real one (mean, kappa, shape, rate).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.support.arrays import offsets

REAL_PARAMETERS = 4


@dataclass(frozen=True, eq=False)
class CellLayout:
    n_binary: int
    levels: np.ndarray
    resolution: np.ndarray

    @classmethod
    def of(cls, cells: Cells) -> CellLayout:
        return cls(cells.n_binary, cells.levels, cells.resolution)

    @property
    def n_reals(self) -> int:
        return len(self.resolution)

    @property
    def n_discrete(self) -> int:
        return self.n_binary + len(self.levels)

    @property
    def n_columns(self) -> int:
        return self.n_discrete + self.n_reals

    @cached_property
    def widths(self) -> np.ndarray:
        """Each column's features: 1 if binary, its levels if categorical, 0 if real."""
        return np.concatenate([np.ones(self.n_binary, int), self.levels, np.zeros(self.n_reals, int)])

    @cached_property
    def feature_start(self) -> np.ndarray:
        return offsets(self.widths[: self.n_discrete])

    @property
    def n_features(self) -> int:
        return int(self.feature_start[-1])

    @cached_property
    def n_levels(self) -> np.ndarray:
        """Each column's outcomes: 2 if binary, its levels if categorical, 0 if real."""
        return self.widths + (np.arange(self.n_columns) < self.n_binary)

    @cached_property
    def outcome_start(self) -> np.ndarray:
        return offsets(self.n_levels).astype(np.int32)

    @property
    def n_outcomes(self) -> int:
        return int(self.outcome_start[-1])

    @cached_property
    def prior_start(self) -> np.ndarray:
        sizes = [np.full(self.n_binary, 2), self.levels, np.full(self.n_reals, REAL_PARAMETERS)]
        return offsets(np.concatenate(sizes))

    @cached_property
    def prior_column(self) -> np.ndarray:
        """The column of each entry of `leaf_prior`."""
        return np.repeat(np.arange(self.n_columns), np.diff(self.prior_start))

    def feature_prior(self, leaf_prior: np.ndarray) -> np.ndarray:
        """[features, 2]: the prior's weight for each feature, and against it."""
        part = slice(2 * self.n_binary, self.prior_start[self.n_discrete])
        weights, column = leaf_prior[part], self.prior_column[part]
        others = np.bincount(column, weights)[column] - weights
        levels = np.column_stack([weights, np.maximum(others, 1e-12)])
        return np.vstack([leaf_prior[: 2 * self.n_binary].reshape(-1, 2), levels])

    def real_prior(self, leaf_prior: np.ndarray) -> np.ndarray:
        """[real columns, 4], a view."""
        return leaf_prior[self.prior_start[self.n_discrete] :].reshape(-1, REAL_PARAMETERS)
