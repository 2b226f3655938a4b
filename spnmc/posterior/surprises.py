"""The least probable rows of a table, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from spnmc.cells.rows import Cells, concatenate
from spnmc.circuit.expectation import impute
from spnmc.circuit.mixture import Mixture, batches, hide
from spnmc.circuit.surprise import explain
from spnmc.columns.reading import EncodedSlab
from spnmc.columns.schema import Numbers, Schema
from spnmc.errors import SpnmcError
from spnmc.posterior.answers import Surprise, SurprisingCell
from spnmc.run.run import Run

FOLDS = 8  # a training row is judged without the counts of one row in so many, its own among them
MOST_CHAINS, MOST_COUNTED_ROWS = 8, 2_000_000  # over the chains of one fold
NEW = -1  # the fold of a row that training did not see


class _Found(NamedTuple):
    rows: np.ndarray
    folds: np.ndarray
    log_probs: np.ndarray  # of the cells
    cells: Cells
    numbers: Numbers

    def take(self, places: np.ndarray) -> _Found:
        numbers = [own[places] for own in self.numbers]
        return _Found(
            self.rows[places], self.folds[places], self.log_probs[places], self.cells.take(places), numbers
        )

    def least(self, n: int) -> _Found:
        return self.take(np.argsort(self.log_probs, kind="stable")[:n])

    def joined(self, other: _Found) -> _Found:
        rows, folds, log_probs = (np.append(*pair) for pair in zip(self[:3], other[:3], strict=True))
        numbers = [np.append(*pair) for pair in zip(self.numbers, other.numbers, strict=True)]
        return _Found(rows, folds, log_probs, concatenate([self.cells, other.cells]), numbers)


def typicality(
    schema: Schema, mixture: Mixture, cells: Cells, numbers: Numbers, threads: int | None
) -> np.ndarray:
    """The log-probability of the rows' cells, with what the far end of a column's map hides put back."""
    return mixture.log_prob(cells, threads) + schema.log_remoteness(numbers).sum(axis=1)


class Surprises:
    """A gross error in a training row would explain itself, so such a row meets a model that lacks it."""

    def __init__(self, run: Run, mixture: Mixture, threads: int | None) -> None:
        self._run, self._schema, self._threads = run, run.schema, threads
        self._judges = {NEW: mixture}
        self._states = [chain.state for chain in run.chains if chain.state is not None]

    def among_training_rows(self, n: int, n_cells: int) -> list[Surprise]:
        schema, training = self._schema, self._run.cells
        if training is None:
            raise SpnmcError("a slim run has no training rows: give the rows to search")
        unasked = np.isin(np.arange(schema.n_cells), list(schema.copies))

        def parts() -> Iterator[_Found]:
            for rows in batches(training.n_rows, schema.n_cells):
                cells = hide(training.take(rows), unasked) if unasked.any() else training.take(rows)
                yield self._scored(rows.start, cells, schema.recover(cells), is_training=True)

        return self._least(parts(), n, n_cells)

    def among_slabs(self, slabs: Iterable[EncodedSlab], n: int, n_cells: int) -> list[Surprise]:
        parts = (self._scored(s.first_row, s.cells, s.numbers, self._is_training(s)) for s in slabs)
        return self._least(parts, n, n_cells)

    def _is_training(self, slab: EncodedSlab) -> bool:
        """Whether it holds the training rows of its place, but for a few that the user may have mended."""
        training, last = self._run.cells, slab.first_row + slab.cells.n_rows
        if training is None or not slab.first_row < last <= training.n_rows:
            return False
        known = self._schema.recover(training.take(slice(slab.first_row, last)))
        return bool(np.isclose(known, slab.numbers, 1e-3, 1e-6, equal_nan=True).all(axis=0).mean() > 0.9)

    def _judge(self, fold: int) -> Mixture:
        if fold not in self._judges:
            from spnmc.sampling.held_out import draw_without  # which loads the sampler

            cells = self._run.cells
            assert cells is not None
            states = self._states[: int(np.clip(MOST_COUNTED_ROWS // cells.n_rows, 1, MOST_CHAINS))]
            draws = [draw_without(state, cells, slice(fold, None, FOLDS)) for state in states]
            self._judges[fold] = Mixture(draws, None, self._schema.layout)
        return self._judges[fold]

    def _scored(self, first_row: int, cells: Cells, numbers: Numbers, is_training: bool) -> _Found:
        rows = first_row + np.arange(cells.n_rows)
        folds = rows % FOLDS if is_training and self._states else np.full(len(rows), NEW)
        log_probs = np.empty(len(rows))
        for fold in np.unique(folds).tolist():
            own = folds == fold
            part = cells.take(own), [values[own] for values in numbers]
            log_probs[own] = typicality(self._schema, self._judge(fold), *part, self._threads)
        return _Found(rows, folds, log_probs, cells, numbers)

    def _least(self, parts: Iterable[_Found], n: int, n_cells: int) -> list[Surprise]:
        found = reduce(lambda first, second: first.joined(second).least(n), (part.least(n) for part in parts))
        found.log_probs[:] -= self._schema.log_remoteness(found.numbers).sum(axis=1)
        by_row = {
            surprise.row: surprise
            for fold in np.unique(found.folds).tolist()
            for surprise in _explained(
                self._schema, self._judge(fold), found.take(found.folds == fold), n_cells, self._threads
            )
        }
        return [by_row[row] for row in found.rows.tolist()]


def _explained(
    schema: Schema, mixture: Mixture, found: _Found, n_cells: int, threads: int | None
) -> list[Surprise]:
    cell_nats, expected = explain(mixture, found.cells, threads)
    if schema.n_cells > schema.n_columns:  # an atom has no z, which another number in its place needs
        expected = np.where(np.isnan(expected), impute(mixture, found.cells, threads).cells, expected)
    guesses, numbers = schema.decode(expected), np.array(found.numbers).T
    log_probs = found.log_probs + schema.log_jacobian(found.numbers)
    remoteness, surprises = schema.log_remoteness(found.numbers), []
    for row, own in enumerate(numbers):
        nats, observed = (
            np.bincount(schema.owner, np.nan_to_num(cell_nats[row])) - remoteness[row],
            np.flatnonzero(~np.isnan(own)),
        )
        cells = [
            SurprisingCell(
                schema.names[j], _value(schema, j, own[j]), _value(schema, j, guesses[j][row]), float(nats[j])
            )
            for j in observed[np.argsort(-nats[observed], kind="stable")[:n_cells]]
        ]
        surprises.append(Surprise(int(found.rows[row]), float(log_probs[row]), cells))
    return surprises


def _value(schema: Schema, index: int, number: float) -> Any:
    return schema.modelled[index].value_of(float(number))
