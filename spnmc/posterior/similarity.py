"""The rows most like a given one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from spnmc.cells.rows import Cells, concatenate
from spnmc.circuit.flow_index import FlowIndex
from spnmc.circuit.mixture import Mixture, distinct, hide
from spnmc.circuit.visits import Products
from spnmc.circuit.workspace import padded
from spnmc.columns.column import BadCell
from spnmc.columns.lone_rows import RowReader, encode_number, read_value
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.posterior import answers
from spnmc.posterior.answers import Neighbour
from spnmc.table import ReadOptions
from spnmc.table.containers import library_of
from spnmc.table.source import column_title
from spnmc.table.values import Spelling

MOST_CIRCUITS = 16
MOST_INDEXED, MOST_COMPARISONS = 2**18, 4  # training rows; sets of columns whose index is kept


def one_row(reader: RowReader, row: Any, options: ReadOptions | None) -> Cells:
    """From a table of one row, a mapping or a pandas Series of its values, or a list of them."""
    schema = reader.schema
    if isinstance(row, Cells):
        return row
    if library_of(row) == "pandas" and row.ndim == 1 and len(schema.columns) == 1:
        row = row.to_frame().T.infer_objects()
    elif isinstance(row, Mapping) and all(
        type(x) in (str, int, float) or not np.ndim(x) for x in row.values()
    ):
        spelling = Spelling(None)
        left_out = [column.name for column in schema.columns if not column.cells]
        given = {name: value for name, value in row.items() if name not in left_out}
        matrix = np.full((1, schema.n_cells), np.nan, np.float32)
        for name, value in given.items():
            index = schema.index(name)
            try:
                number = read_value(schema.modelled[index], value, spelling)
            except BadCell as bad:
                raise SpnmcError(f"{column_title(schema.names[index])}: {bad}") from None
            matrix[0, schema.cells_of[index]] = encode_number(schema.modelled[index], number)[0]
        return schema.pack(matrix)
    elif isinstance(row, list | tuple | np.ndarray) and np.ndim(np.asarray(row, object)) == 1:
        row = row[None] if isinstance(row, np.ndarray) else [list(row)]
    cells = concatenate([slab.cells for slab in reader.slabs(row, None, options)])
    if cells.n_rows != 1:
        raise SpnmcError(f"give one row to compare the others with, not {cells.n_rows:,}")
    return cells


def centred(schema: Schema, training: Cells) -> Cells:
    """A training row's numbers lie anywhere in their steps, but those of any other row lie in the middle."""
    is_stepped = np.array([bool(getattr(column, "step", 0)) for column in schema.modelled])
    if not (is_moved := is_stepped[schema.owner[schema.layout.n_discrete :]]).any():
        return training
    middles = schema.encode(schema.recover(training)).reals
    return replace(
        training, reals=np.where(is_moved & ~np.isnan(middles + training.reals), middles, training.reals)
    )


def row_at(slabs: Iterable[Cells], number: int) -> Cells:
    done = 0
    for cells in slabs:
        if number < done + cells.n_rows:
            return cells.take(np.array([number - done]))
        done += cells.n_rows
    raise SpnmcError(f"there is no row {number}: the table has {done:,}, counted from 0")


class Similarity:
    def __init__(self, schema: Schema, mixture: Mixture, n_training_rows: int) -> None:
        self.schema, self._may_index = schema, n_training_rows <= MOST_INDEXED
        self._comparison = lru_cache(MOST_COMPARISONS)(partial(_Comparison, schema, mixture))

    def most_similar(
        self,
        row: Cells,
        slabs: Iterable[Cells],
        are_training: bool,
        n: int,
        columns: Any,
        threads: int | None,
    ) -> list[Neighbour]:
        """The training rows get an index, which serves later searches by the same columns."""
        schema = self.schema
        is_compared = np.bincount(schema.owner, ~np.isnan(row.to_matrix()[0])) > 0
        if columns is not None:
            is_compared &= np.bincount(answers.indices(schema, columns), minlength=schema.n_columns) > 0
        if not is_compared.any():
            raise SpnmcError("the row has no value in any of the columns to compare")
        comparison = self._comparison(is_compared.tobytes())
        probe = comparison.probe(row)
        if are_training and self._may_index:
            return _best(comparison.search(probe, slabs, n, threads), n)
        found: list[Neighbour] = []
        done = 0
        for cells in (cells for cells in slabs if cells.n_rows):
            rows, places = distinct(comparison.compared(cells))
            found += _best(comparison.similarities(probe, rows, threads)[places], n, done)
            found, done = sorted(found, key=lambda own: -own.similarity)[:n], done + cells.n_rows
        return found


def _best(similarities: np.ndarray, n: int, first_row: int = 0) -> list[Neighbour]:
    """Ties go to the earlier row."""
    rows = np.flatnonzero(similarities >= 0)
    if n < len(rows):
        rows = rows[similarities[rows] >= np.partition(similarities[rows], -n)[-n]]
    rows = rows[np.argsort(-similarities[rows], kind="stable")[:n]]
    return list(map(Neighbour, (rows + first_row).tolist(), similarities[rows].tolist()))


class _Probe(NamedTuple):
    """The row that others are compared with."""

    profile: np.ndarray
    reals: np.ndarray


class _Comparison:
    """By one set of columns, given as a flag for each."""

    def __init__(self, schema: Schema, mixture: Mixture, flags: bytes) -> None:
        is_compared = np.frombuffer(flags, bool)[schema.owner]
        weights = is_compared / np.bincount(schema.owner)[schema.owner]
        self.products, self.is_hidden = Products(mixture, weights / weights.sum()), ~is_compared
        self.is_hidden[list(schema.copies)] = True
        self.real_weights = is_compared[schema.layout.n_discrete :] / weights.sum()
        self._indexed: tuple[Cells, np.ndarray, np.ndarray, FlowIndex] | None = None

    def compared(self, cells: Cells) -> Cells:
        return hide(cells, self.is_hidden) if self.is_hidden.any() else cells

    def probe(self, row: Cells) -> _Probe:
        return _Probe(self.products.profile(self.compared(row)), row.reals[0])

    def similarities(self, probe: _Probe, rows: Cells, threads: int | None) -> np.ndarray:
        found = self.products.overlap(rows, probe.profile, threads)
        return found * _nearness(rows.reals.T, probe.reals, self.real_weights)

    def search(self, probe: _Probe, training: Iterable[Cells], n: int, threads: int | None) -> np.ndarray:
        """The training rows' `similarities`, but -1 where a bound keeps one from the best n."""
        if self._indexed is None:
            rows, places = distinct(self.compared(concatenate(list(training))))
            self._indexed = rows, places, rows.reals.T.copy(), FlowIndex(self.products, rows, threads)
        rows, places, reals, index = self._indexed
        bounds = index.bounds(probe.profile) * _nearness(reals, probe.reals, self.real_weights)
        found, size = np.full(rows.n_rows, -1, np.float32), padded(n)
        best, left = np.empty(0, np.float32), np.arange(rows.n_rows)
        while len(left):
            taken = np.argpartition(bounds, -size)[-size:] if size < len(left) else np.arange(len(left))
            found[left[taken]], bounds[taken] = self.similarities(probe, rows.take(left[taken]), threads), -1
            best = np.sort(np.append(best, found[left[taken]]))[-n:]
            kept = np.flatnonzero(bounds >= best[0])
            left, bounds, size = left[kept], bounds[kept], 2 * size
        return found.take(places)


def _nearness(reals: np.ndarray, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """exp(-mean |z - own z|) of [cells, rows], since one product may span much of a column's range."""
    total = np.zeros(reals.shape[1], np.float32)
    for place, (z, weight) in enumerate(zip(own.tolist(), weights.tolist(), strict=True)):
        if weight and not math.isnan(z):
            gaps = abs(reals[place] - z)
            np.putmask(gaps, gaps != gaps, math.hypot(z, math.sqrt(2 / math.pi)))  # about a Gaussian's mean
            total -= gaps * weight
    return np.exp(total)
