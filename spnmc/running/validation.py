"""Weights for the chains, by stacking on validation rows (Yao, Vehtari and Gelman 2022)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.kernels.network.structs import Draw
from spnmc.support.mixing import mixture_weights

PSEUDO_COUNT = 1.0  # validation rows credited to every chain beforehand: a Dirichlet(1 + this) prior
EM_ROUNDS = 100
MOST_ROWS = 40_000


def spaced_rows(cells: Cells) -> Cells:
    """At most MOST_ROWS rows, evenly spaced: plenty to weigh chains, and quick enough to stop between."""
    if cells.n_rows <= MOST_ROWS:
        return cells
    return cells.take(np.arange(MOST_ROWS) * cells.n_rows // MOST_ROWS)


def add_draws(log_sum: np.ndarray | None, draws: Iterable[Draw], valid: Cells) -> np.ndarray | None:
    """Add the draws' probabilities of each row, in order, so that a resume rounds as an unbroken run does."""
    for draw in draws:
        log_prob = Circuit(draw, CellLayout.of(valid)).log_prob(valid)
        log_sum = log_prob if log_sum is None else np.logaddexp(log_sum, log_prob)
    return log_sum


def stacking_weights(log_sums: Sequence[np.ndarray | None], n_draws: Sequence[int]) -> np.ndarray | None:
    """One weight for each draw, equal within a chain. Both arguments go by chain."""
    counts = np.array([count for count in n_draws if count])
    if not len(counts):
        return None
    log_prob = np.array([log_sum for log_sum in log_sums if log_sum is not None]) - np.log(counts)[:, None]
    return np.repeat(mixture_weights(log_prob, EM_ROUNDS, PSEUDO_COUNT) / counts, counts)
