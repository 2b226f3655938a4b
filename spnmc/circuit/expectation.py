"""The distribution of each missing cell given the rest of its row, from one pass up and one back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Workspace
from spnmc.circuit.mixture import Mixture, batches, hide
from spnmc.kernels.base.struct import CHUNK, LANES, aligned_zeros
from spnmc.kernels.network.structs import NONE
from spnmc.kernels.queries.flows import Flows, expect_rows
from spnmc.network.workspace import table_of
from spnmc.support.arrays import offsets, stretches


class Outcomes:
    """The slots of some columns, in the model's order: one for each label that training saw.

    With `ones_only`, a binary column has no slot for 0. That is faster, but 1 - p loses small chances.
    With `odds`, the slot of a binary value holds p(row with that value) / p(row), if it has the other.
    """

    def __init__(
        self, columns: CellLayout, chosen: np.ndarray, ones_only: bool = False, odds: bool = False
    ) -> None:
        self.odds = odds
        self.discrete, self.reals = chosen[chosen < columns.n_discrete], chosen[chosen >= columns.n_discrete]
        self.n_binary = int((chosen < columns.n_binary).sum())
        self.sizes = columns.widths[self.discrete] - 1
        self.sizes[: self.n_binary] = 1 if ones_only else 2
        self.start = offsets(self.sizes)
        self.n_slots = int(self.start[-1])

        self.feature_slot = np.full((columns.n_features + 1, 2), NONE, np.int32)
        binary, categorical = np.split(self.discrete, [self.n_binary])
        self.feature_slot[binary, 0] = self.start[1 : self.n_binary + 1] - 1
        self.feature_slot[binary, 1] = NONE if ones_only else self.start[: self.n_binary]
        levels = stretches(columns.feature_start[categorical], self.sizes[self.n_binary :])
        self.feature_slot[levels, 0] = np.arange(self.start[self.n_binary], self.n_slots)
        self.real_slot = np.full(columns.n_reals, NONE, np.int32)
        self.real_slot[self.reals - columns.n_discrete] = np.arange(len(self.reals))

    def distribution(self, expected: Expectation, place: int) -> np.ndarray:
        """A chosen column's [rows, labels], renormalised without unseen ones, or [rows, (mean, sd)]."""
        if (real := place - len(self.discrete)) >= 0:
            return np.column_stack([expected.mean[:, real], expected.deviation[:, real]])
        chances = expected.chance[:, self.start[place] : self.start[place + 1]].astype(np.float64)
        return chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)


class Expectation(NamedTuple):
    """Only a missing cell's entries mean anything."""

    log_prob: np.ndarray  # [rows]
    chance: np.ndarray  # float32 [rows, slots]
    mean: np.ndarray  # [rows, real columns chosen]
    deviation: np.ndarray


def expect(mixture: Mixture, cells: Cells, outcomes: Outcomes, threads: int | None = None) -> Expectation:
    n_tiles, n_reals, table = -(-cells.n_rows // LANES), len(outcomes.reals), table_of(cells)
    log_total = np.full(n_tiles * LANES, -np.inf)
    chance = aligned_zeros(len(log_total) * outcomes.n_slots, np.float32)
    moment = aligned_zeros(len(log_total) * 3 * n_reals, np.float64)

    def work(rows: range, space: Workspace) -> None:
        flows = Flows(log_total=log_total, chance=chance, moment=moment, wants_odds=outcomes.odds)
        flows.n_slots, flows.feature_slot = outcomes.n_slots, outcomes.feature_slot
        flows.n_real_slots, flows.real_slot = n_reals, outcomes.real_slot
        n_cells = 2 * mixture.columns.n_features + CHUNK
        flows.allocate(wanted_place=n_cells, wanted_slot=n_cells, leaf_chance=n_cells)
        flows.allocate(kept=LANES, root_flow=LANES)
        for circuit, flows.log_weight in mixture.circuits():
            net = circuit.net
            flows.allocate(False, product_pull=net.n_products * LANES, scope_pull=net.n_scopes * LANES)
            for first, last in space.calls(circuit, rows):
                expect_rows(net, table, space.rows, space.values, flows, first, last)

    def by_row(lanes: np.ndarray, width: int) -> np.ndarray:
        tiles = lanes.reshape(n_tiles, width, LANES).transpose(0, 2, 1)
        return tiles.reshape(len(log_total), width)[: cells.n_rows]

    mixture.share_rows(work, cells.n_rows, threads)
    flow, total, squares = by_row(moment, 3 * n_reals).reshape(cells.n_rows, n_reals, 3).transpose(2, 0, 1)
    mean, square = total / np.maximum(flow, 1e-300), squares / np.maximum(flow, 1e-300)
    deviation = np.sqrt(np.maximum(square - mean**2, 0.0))
    return Expectation(log_total[: cells.n_rows], by_row(chance, outcomes.n_slots), mean, deviation)


def expectations(
    mixture: Mixture, cells: Cells, outcomes: Outcomes, threads: int | None
) -> Iterator[tuple[slice, Expectation]]:
    """`expect` in bounded memory, however many labels the columns have."""
    for rows in batches(cells.n_rows, outcomes.n_slots + 6 * len(outcomes.reals)):
        yield rows, expect(mixture, cells.take(rows), outcomes, threads)


class Imputed(NamedTuple):
    cells: np.ndarray  # [rows, columns]: the likeliest label, or the mean, where a cell was missing
    confidence: np.ndarray  # that label's probability, or the standard deviation; NaN where it was not
    log_prob: np.ndarray  # of the rows as they were


def impute(mixture: Mixture, cells: Cells, threads: int | None = None) -> Imputed:
    columns, known = mixture.columns, cells.to_matrix()
    outcomes = Outcomes(columns, np.arange(columns.n_columns), ones_only=True)
    guess, confidence, log_prob = np.empty_like(known), np.empty_like(known), np.empty(cells.n_rows)
    binary, real = slice(columns.n_binary), slice(columns.n_discrete, None)
    for rows, expected in expectations(mixture, cells, outcomes, threads):
        ones, log_prob[rows] = expected.chance[:, binary], expected.log_prob
        guess[rows, binary], confidence[rows, binary] = ones > 0.5, np.maximum(ones, 1 - ones).clip(0, 1)
        for column in range(columns.n_binary, columns.n_discrete):
            chances = outcomes.distribution(expected, column)
            guess[rows, column], confidence[rows, column] = chances.argmax(axis=1), chances.max(axis=1)
        guess[rows, real], confidence[rows, real] = expected.mean, expected.deviation
    is_missing = np.isnan(known)
    return Imputed(np.where(is_missing, guess, known), np.where(is_missing, confidence, np.nan), log_prob)


def marginals(mixture: Mixture, row: Cells) -> dict[int, np.ndarray]:
    """The distribution of each column that one row lacks."""
    missing = np.flatnonzero(np.isnan(row.to_matrix()[0]))
    outcomes = Outcomes(mixture.columns, missing)
    expected = expect(mixture, row, outcomes)
    return {int(column): outcomes.distribution(expected, place)[0] for place, column in enumerate(missing)}


def predict(
    mixture: Mixture, cells: Cells, column: int, threads: int | None = None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Stretches of rows, the column's distribution given their other cells, and those cells' log_prob."""
    outcomes = Outcomes(mixture.columns, np.array([column]))
    others = hide(cells, np.arange(cells.n_columns) == column)
    for rows, expected in expectations(mixture, others, outcomes, threads):
        yield rows, outcomes.distribution(expected, 0), expected.log_prob


def prediction_spread(mixture: Mixture, cells: Cells, column: int, threads: int | None = None) -> np.ndarray:
    """The standard deviation of `predict` over draws, each weighted by weight * p(other cells)."""
    log_total, mean, variance = np.full((cells.n_rows, 1), -np.inf), np.zeros(1), np.zeros(1)
    for draw, weight in zip(mixture.draws, mixture.weights, strict=True):
        _, parts, log_probs = zip(
            *predict(Mixture([draw], None, mixture.columns), cells, column, threads), strict=True
        )
        log_joint = np.concatenate(log_probs)[:, None] + np.log(weight)
        log_total = np.logaddexp(log_total, log_joint)
        share, gap = np.exp(log_joint - log_total), np.concatenate(parts) - mean
        mean, variance = mean + share * gap, (1 - share) * (variance + share * gap**2)
    return np.sqrt(variance)
