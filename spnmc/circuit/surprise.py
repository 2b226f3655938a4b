"""The cells that make a row improbable."""

from __future__ import annotations

import math

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.expectation import Outcomes, expectations, impute
from spnmc.circuit.mixture import Mixture, batches, hide


def explain(mixture: Mixture, cells: Cells, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
    """[rows, columns] of log p(imputed) / p(cell) given the row's other cells, and of the imputed values.

    For a real cell p(imputed) is the peak of a Gaussian with the predicted deviation. That frees the ratio of
    its unit, and makes it z**2 / 2 where the prediction is Gaussian.
    """
    whole, values = mixture.log_prob(cells, threads), cells.to_matrix()
    nats, expected = np.full((2, *values.shape), np.nan)
    known, binary = ~np.isnan(values), np.s_[:, : cells.n_binary]
    if cells.n_binary:
        odds, ones = _odds_of_flips(mixture, cells, values[binary] == 1, threads), values[binary]
        nats[binary] = np.where(known[binary], np.log(odds.clip(1)), np.nan)
        expected[binary] = np.where(odds > 1, 1 - ones, ones)
        known[binary] = False
    # Each other cell is hidden in turn; by column, so that a block of lanes lacks few columns.
    columns, rows = np.nonzero(known.T)
    for part in batches(len(rows), cells.n_columns):
        row, column = rows[part], columns[part]
        imputed = impute(
            mixture, hide(cells.take(row), column[:, None] == np.arange(cells.n_columns)), threads
        )
        own = np.arange(len(row)), column
        log_confidence = np.log(imputed.confidence[own].clip(1e-30))
        is_real = column >= mixture.columns.n_discrete
        log_peak = np.where(is_real, -log_confidence - 0.5 * math.log(math.tau), log_confidence)
        nats[row, column] = log_peak - (whole[row] - imputed.log_prob)
        expected[row, column] = imputed.cells[own]
    return nats, expected


def _odds_of_flips(mixture: Mixture, cells: Cells, is_one: np.ndarray, threads: int | None) -> np.ndarray:
    """p(the row with one binary cell flipped) / p(row), for all such cells from one pass."""
    outcomes, odds = Outcomes(mixture.columns, np.arange(cells.n_binary), odds=True), np.empty(is_one.shape)
    for rows, expected in expectations(mixture, cells, outcomes, threads):
        odds[rows] = np.where(is_one[rows], expected.chance[:, ::2], expected.chance[:, 1::2])
    return odds
