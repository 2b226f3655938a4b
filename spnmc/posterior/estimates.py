"""A column's distribution given the rest of its row, put together from those of its cells."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit import expectation, lone_row
from spnmc.circuit.curves import GRID, Curves
from spnmc.circuit.mixture import Mixture, batches, hide
from spnmc.columns.ordered import Ordered
from spnmc.columns.reading import EncodedSlab
from spnmc.columns.relations.sums import Sum
from spnmc.columns.schema import Numbers, Schema


class Estimates:
    """A *distribution* is [rows, a column's choices] of probabilities, or else [rows, (mean, deviation)]."""

    def __init__(self, schema: Schema, mixture: Mixture, exact: Mixture | None = None) -> None:
        self.schema, self.mixture, self._exact = schema, mixture, exact or mixture
        self._outcomes = lru_cache(64)(lambda cell: expectation.Outcomes(schema.layout, np.array([cell])))

    @cached_property
    def _is_direct(self) -> list[bool]:
        """Whether a column's distribution is that of its only cell."""
        return [
            len(column.cells) == 1 and bool(column.choices) != bool(column.cells[0].resolution)
            for column in self.schema.modelled
        ]

    @cached_property
    def summed(self) -> set[int]:
        """The columns that others may fix by a sum."""
        return {
            j for relation in self.schema.relations if isinstance(relation, Sum) for j in relation.members
        }

    @cached_property
    def is_plain(self) -> list[bool]:
        """Whether `of_row` serves for a column."""
        return [is_direct and index not in self.summed for index, is_direct in enumerate(self._is_direct)]

    def of_row(self, row: np.ndarray, index: int) -> np.ndarray:
        """A column's distribution given the other cells of one row, in which its own is made a hole."""
        (cell,) = self.schema.cells_of[index]
        outcomes, row[cell] = self._outcomes(cell), np.nan
        return lone_row.distribution(
            self.mixture, row, outcomes, self.curves if len(outcomes.reals) else None
        )

    @cached_property
    def curves(self) -> Curves:
        real_owners = (self.schema.modelled[j] for j in self.schema.owner[self.schema.layout.n_discrete :])
        return Curves(np.array([column.curve(GRID) for column in real_owners if isinstance(column, Ordered)]))

    def predict(
        self, slab: EncodedSlab, index: int, threads: int | None, spread: bool = False
    ) -> Iterator[list[np.ndarray]]:
        """For stretches of rows: the column's distribution given their other cells, and maybe its spread."""
        others, choices = hide(slab.cells, self.schema.owner == index), self.schema.modelled[index].choices
        is_summed = not choices and index in self.summed
        implied = self.schema.implied(index, slab.numbers) if is_summed else np.full(others.n_rows, np.nan)
        for rows in batches(others.n_rows, len(choices)):
            part, is_fixed = others.take(rows), ~np.isnan(implied[rows])
            found = [self._distribution(self.mixture, part, index, threads)]
            found += [self._spread(part, index, threads)] if spread else []
            for figures in found:
                figures[is_fixed] = 0.0
            found[0][is_fixed, 0] = implied[rows][is_fixed]
            yield found

    def _spread(self, cells: Cells, index: int, threads: int | None) -> np.ndarray:
        """The standard deviation of the distribution over draws, each weighted by weight * p(cells)."""
        log_total, mean, variance = np.full((cells.n_rows, 1), -np.inf), np.zeros(1), np.zeros(1)
        for draw, weight in enumerate(self._exact.weights):
            alone = self._exact.alone(draw)
            log_joint = alone.log_prob(cells, threads)[:, None] + np.log(weight)
            log_total = np.logaddexp(log_total, log_joint)
            share, gap = (
                np.exp(log_joint - log_total),
                self._distribution(alone, cells, index, threads) - mean,
            )
            mean, variance = mean + share * gap, (1 - share) * (variance + share * gap**2)
        return np.sqrt(variance)

    def of_cell(self, mixture: Mixture, cells: Cells, cell: int, threads: int | None) -> np.ndarray:
        """For rows that lack the cell."""
        outcomes = self._outcomes(cell)
        curves = self.curves if len(outcomes.reals) else None
        parts = expectation.expectations(mixture, cells, outcomes, threads, curves)
        return np.concatenate([outcomes.distribution(expected, 0) for _, expected in parts])

    def _distribution(self, mixture: Mixture, cells: Cells, index: int, threads: int | None) -> np.ndarray:
        """For rows that lack the column."""
        column, own = self.schema.modelled[index], self.schema.cells_of[index]
        if self._is_direct[index]:
            return self.of_cell(mixture, cells, own[0], threads)
        if column.choices:
            return self._by_trying_each(mixture, cells, index, threads)
        assert isinstance(column, Ordered)
        if not len(column.atom_numbers):
            return self.of_cell(mixture, cells, own[-1], threads)
        return self._with_atoms(mixture, cells, index, self.of_cell(mixture, cells, own[0], threads), threads)

    def _with_atoms(
        self, mixture: Mixture, cells: Cells, index: int, chances: np.ndarray, threads: int | None
    ) -> np.ndarray:
        """The moments of a mixture of the atoms and, if there can be any, the other numbers."""
        column, own = self.schema.modelled[index], self.schema.cells_of[index]
        assert isinstance(column, Ordered)
        others = None
        if column.cells[-1].resolution:
            not_atoms = cells.take(np.arange(cells.n_rows))
            not_atoms.codes[:, own[0] - cells.n_binary] = len(column.atom_numbers)
            others = self.of_cell(mixture, not_atoms, own[-1], threads)
        return pooled(chances, column.atom_numbers, others)

    def _by_trying_each(self, mixture: Mixture, cells: Cells, index: int, threads: int | None) -> np.ndarray:
        column, own = self.schema.modelled[index], self.schema.cells_of[index]
        numbers, log_probs = column.choice_numbers, []
        for rows in batches(cells.n_rows, len(numbers) * self.schema.n_cells):
            matrix = np.repeat(cells.take(rows).to_matrix()[:, None], len(numbers), axis=1)
            matrix[:, :, own] = np.transpose(column.encode(numbers))
            log_probs.append(mixture.log_prob(self.schema.pack(matrix.reshape(-1, matrix.shape[2])), threads))
        joint = np.concatenate(log_probs).reshape(-1, len(numbers)) + column.log_jacobian(numbers)
        return np.exp(joint - np.logaddexp.reduce(joint, axis=1, keepdims=True))

    def marginals(self, row: Cells) -> dict[int, np.ndarray]:
        """The distribution of each column that one row lacks."""
        by_cell, found = expectation.marginals(self.mixture, row, self.curves), {}
        for index, own in enumerate(self.schema.cells_of):
            if all(cell in by_cell for cell in own):
                is_direct = self._is_direct[index]
                found[index] = (
                    by_cell[own[0]] if is_direct else self._distribution(self.mixture, row, index, None)[0]
                )
        return found

    def impute(
        self, cells: Cells, known: Numbers, threads: int | None, confidence: bool = False
    ) -> tuple[Numbers, Numbers]:
        """Each hole's likeliest label, or the number nearest its mean; and its probability or deviation."""
        curves = self.curves if self.schema.layout.n_reals else None
        imputed = expectation.impute(self.mixture, cells, threads, curves)
        guesses, sureness = np.ascontiguousarray(imputed.cells.T), np.ascontiguousarray(imputed.confidence.T)
        numbers, confidences = [], []
        for index, (column, own) in enumerate(zip(self.schema.modelled, self.schema.cells_of, strict=True)):
            guess, sure = guesses[own[-1]], sureness[own[-1]]
            if isinstance(column, Ordered):
                rows = np.flatnonzero(np.isnan(known[index]))
                found = np.column_stack([guess[rows], sure[rows]]).astype(float)
                guess, sure = known[index].copy(), np.full(cells.n_rows, np.nan)
                if len(rows):
                    guess[rows], sure[rows] = self._impute(
                        cells.take(rows), index, found, threads, confidence
                    )
                if self.schema.relations:
                    sure[np.isnan(known[index]) & ~np.isnan(self.schema.implied(index, known))] = bool(
                        column.choices
                    )
            numbers.append(guess)
            confidences.append(sure)
        return self.schema.mended(numbers, known, {}, None), confidences

    def _impute(
        self, cells: Cells, index: int, of_last_cell: np.ndarray, threads: int | None, confidence: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        column = self.schema.modelled[index]
        assert isinstance(column, Ordered)
        if column.choices and self._is_direct[index]:
            return column.choice_numbers[of_last_cell[:, 0].astype(int)], of_last_cell[:, 1]
        if len(column.atom_numbers):
            mean, sure = self._distribution(self.mixture, cells, index, threads).T
        else:
            mean, sure = of_last_cell.T
        guess = column.nearest(mean)
        if column.choices and confidence:
            chances = self._distribution(self.mixture, cells, index, threads)
            sure = chances[guess[:, None] == column.choice_numbers]
        return guess, sure


def pooled(chances: np.ndarray, atoms: np.ndarray, others: np.ndarray | None) -> np.ndarray:
    """[rows, (mean, deviation)] of a mixture of atoms and, last, any other numbers with those moments."""
    means, deviations = np.tile(atoms, (len(chances), 1)), np.zeros(chances.shape)
    if others is not None:
        means, deviations[:, -1] = np.column_stack([means, others[:, 0]]), others[:, 1]
    mean = (chances * means).sum(axis=1)
    sizes = np.sqrt(chances) * np.hypot(means - mean[:, None], deviations)
    return np.column_stack([mean, np.hypot.reduce(sizes, axis=1, initial=0.0)])
