"""The distribution of each missing cell given the rest of its row, from one pass up and one back."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.curves import Curves, curve_arrays
from spnmc.circuit.mixture import Mixture, batches
from spnmc.circuit.workspace import Table, Workspace, padded
from spnmc.kernels.base.struct import LANES, aligned_zeros
from spnmc.kernels.network.structs import NONE
from spnmc.kernels.queries.expect import Averages, expect_tiles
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
        self.is_wanted = np.zeros(columns.n_columns, np.uint8)
        self.is_wanted[chosen] = 1
        is_binary = self.discrete < columns.n_binary
        skipped = is_binary & ones_only
        self.sizes = columns.n_levels[self.discrete] - (skipped | ~is_binary)
        self.start = offsets(self.sizes)
        self.n_slots = int(self.start[-1])
        self.outcome_slot = np.full(columns.n_outcomes, NONE, np.int32)
        self.outcome_slot[stretches(columns.outcome_start[self.discrete] + skipped, self.sizes)] = np.arange(
            self.n_slots
        )
        self.real_cells = self.reals - columns.n_discrete
        self.real_slot = np.full(columns.n_reals, NONE, np.int32)
        self.real_slot[self.real_cells] = np.arange(len(self.reals))

    def distribution(self, expected: Expectation, place: int) -> np.ndarray:
        """A chosen column's [rows, labels], renormalised without unseen ones, or [rows, (mean, sd)]."""
        if (real := place - len(self.discrete)) >= 0:
            return np.concatenate([expected.mean[:, real, None], expected.deviation[:, real, None]], axis=1)
        chances = expected.chance[:, self.start[place] : self.start[place + 1]].astype(np.float64)
        return chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)


class Expectation(NamedTuple):
    """Only a missing cell's entries mean anything."""

    log_prob: np.ndarray  # [rows]
    chance: np.ndarray  # float32 [rows, slots]
    mean: np.ndarray  # [rows, real columns chosen]
    deviation: np.ndarray


def new_averages(outcomes: Outcomes, n_rows: int) -> Averages:
    n_lanes, n_reals = padded(n_rows), len(outcomes.reals)
    return Averages(
        log_total=np.full(n_lanes, -np.inf),
        wants_odds=outcomes.odds,
        n_slots=outcomes.n_slots,
        outcome_slot=outcomes.outcome_slot,
        chance=aligned_zeros(n_lanes * outcomes.n_slots, np.float32),
        n_real_slots=n_reals,
        real_slot=outcomes.real_slot,
        moment=aligned_zeros(n_lanes * 3 * n_reals, np.float64),
    )


def read_averages(averages: Averages, outcomes: Outcomes, n_rows: int, curves: Curves | None) -> Expectation:
    n_lanes, n_reals = len(averages.log_total), len(outcomes.reals)

    def by_row(lanes: np.ndarray, width: int) -> np.ndarray:
        if n_rows == 1:
            return lanes[None, ::LANES]
        return (
            lanes.reshape(n_lanes // LANES, width, LANES).transpose(0, 2, 1).reshape(n_lanes, width)[:n_rows]
        )

    log_prob, chance = averages.log_total[:n_rows], by_row(averages.chance, outcomes.n_slots)
    if not n_reals:
        return Expectation(log_prob, chance, chance[:, :0], chance[:, :0])
    flow, total, squares = by_row(averages.moment, 3 * n_reals).reshape(n_rows, n_reals, 3).transpose(2, 0, 1)
    flow = np.maximum(flow, 1e-300)
    mean = total / flow
    deviation = np.sqrt(np.maximum(squares / flow - mean**2, 0.0))
    if curves is not None:
        unit = curves.unit[outcomes.real_cells]
        mean, deviation = curves.origin[outcomes.real_cells] + unit * mean, unit * deviation
    return Expectation(log_prob, chance, mean, deviation)


def add_expectations(
    mixture: Mixture,
    table: Table,
    outcomes: Outcomes,
    curves: Curves | None,
    averages: Averages,
    rows: range,
    space: Workspace,
) -> None:
    for ensemble in mixture.ensembles():
        flows, shapes = space.fit_flows(ensemble.most, outcomes.is_wanted), curve_arrays(curves, ensemble)
        for first, last in space.calls(ensemble, table, rows, keeps_sums=True):
            expect_tiles(ensemble.arrays, space.tiles, space.values, flows, averages, shapes, first, last)


def expect(
    mixture: Mixture,
    cells: Cells,
    outcomes: Outcomes,
    threads: int | None = None,
    curves: Curves | None = None,
) -> Expectation:
    """With `curves`, a real cell's mean and deviation are those of its curve, and not of z."""
    table, averages = table_of(cells), new_averages(outcomes, cells.n_rows)
    work = partial(add_expectations, mixture, table, outcomes, curves, averages)
    mixture.share_rows(work, cells.n_rows, threads)
    return read_averages(averages, outcomes, cells.n_rows, curves)


def expectations(
    mixture: Mixture, cells: Cells, outcomes: Outcomes, threads: int | None, curves: Curves | None = None
) -> Iterator[tuple[slice, Expectation]]:
    """`expect` in bounded memory, however many labels the columns have."""
    parts = batches(cells.n_rows, outcomes.n_slots + 6 * len(outcomes.reals))
    for rows in parts:
        yield rows, expect(mixture, cells.take(rows) if parts[1:] else cells, outcomes, threads, curves)


class Imputed(NamedTuple):
    cells: np.ndarray  # [rows, columns]: the likeliest label, or the mean, where a cell was missing
    confidence: np.ndarray  # that label's probability, or the standard deviation; NaN where it was not
    log_prob: np.ndarray  # of the rows as they were


def impute(
    mixture: Mixture, cells: Cells, threads: int | None = None, curves: Curves | None = None
) -> Imputed:
    """With `curves`, a filled real cell is in the user's unit, as float64. A known one is still z."""
    columns, known = (
        mixture.columns,
        cells.to_matrix().astype(np.float32 if curves is None else np.float64, copy=False),
    )
    outcomes = Outcomes(columns, np.arange(columns.n_columns), ones_only=True)
    guess, confidence, log_prob = np.empty_like(known), np.empty_like(known), np.empty(cells.n_rows)
    binary, real = slice(columns.n_binary), slice(columns.n_discrete, None)
    for rows, expected in expectations(mixture, cells, outcomes, threads, curves):
        ones, log_prob[rows] = expected.chance[:, binary], expected.log_prob
        guess[rows, binary], confidence[rows, binary] = ones > 0.5, np.maximum(ones, 1 - ones).clip(0, 1)
        for column in range(columns.n_binary, columns.n_discrete):
            chances = outcomes.distribution(expected, column)
            guess[rows, column], confidence[rows, column] = chances.argmax(axis=1), chances.max(axis=1)
        guess[rows, real], confidence[rows, real] = expected.mean, expected.deviation
    is_missing = np.isnan(known)
    return Imputed(np.where(is_missing, guess, known), np.where(is_missing, confidence, np.nan), log_prob)


def marginals(mixture: Mixture, row: Cells, curves: Curves | None = None) -> dict[int, np.ndarray]:
    """The distribution of each column that one row lacks."""
    missing = np.flatnonzero(np.isnan(row.to_matrix()[0]))
    outcomes = Outcomes(mixture.columns, missing)
    expected = expect(mixture, row, outcomes, curves=curves)
    return {int(column): outcomes.distribution(expected, place)[0] for place, column in enumerate(missing)}
