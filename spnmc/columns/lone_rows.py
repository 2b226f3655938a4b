"""A short cut for one row in memory, as a service scores them.

The libraries of tables take far longer to describe a column than to give one cell of it. So the row is taken
as plain values, and what each value encodes to is remembered. Anything unusual takes the general way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from spnmc.columns.column import BadCell, Column
from spnmc.columns.kinds import Number
from spnmc.columns.labels import Labelled
from spnmc.columns.notations.plain import Notation
from spnmc.columns.reading import EncodedSlab, read_slabs
from spnmc.columns.schema import Schema
from spnmc.table.containers import library_of
from spnmc.table.source import Slab
from spnmc.table.values import LARGEST_EXACT_INTEGER, ReadOptions, Spelling

MOST_COLUMNS, MOST_REMEMBERED, LONGEST_REMEMBERED = 1024, 2**15, 256
_NUMPY_NUMBERS = {np.dtype(code).type for code in "?bBhHiIlLqQefd"}


class _Encoded(NamedTuple):
    number: float
    cells: list[float]
    log_jacobian: float


class EncodedRow(NamedTuple):
    cells: np.ndarray  # float32, with NaN in a hole
    log_jacobian: float


def read_value(column: Column, value: Any, spelling: Spelling) -> float:
    """`Column.read`, for one value."""
    if type(value) is str and isinstance(column, Labelled):
        return float(column.read_one(value, spelling))
    is_number = (
        type(value) in (int, float) and abs(value) < LARGEST_EXACT_INTEGER and not spelling.missing_numbers
    )
    if is_number and type(column) is Number and type(column.notation) is Notation:
        return float(value)
    return float(column.read(np.array([value]) if is_number else [value], spelling)[0])


def encode_number(column: Column, number: float) -> tuple[list[float], float]:
    """`Column.encode_scored`, for one number."""
    cells, log_jacobian = column.encode_scored(np.array([number]))
    return [float(own[0]) for own in cells], 0.0 if np.isnan(number) else float(np.ravel(log_jacobian)[0])


class RowReader:
    """`read_slabs`, for queries that do not give the rows back."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.spelling = schema, Spelling(missing=schema.missing)
        is_all_bits = all(column.is_zero_one for column in schema.modelled)  # which are read at once
        self._is_useful = schema.n_columns <= MOST_COLUMNS and not is_all_bits
        self._is_useful &= not self.spelling.missing_numbers  # each is compared in its column's own precision
        self._order = np.argsort([cell for own in schema.cells_of for cell in own])
        self._encoded = lru_cache(MOST_REMEMBERED, typed=True)(self._encode)
        self._places: dict[Any, list[int | None]] = {}  # of the columns, in each form of row that was read

    def row(self, rows: Any, predicted: int | None, options: ReadOptions | None) -> EncodedRow | None:
        """If they are one plain row, of a form that `slabs` has read."""
        form, values = self._form(rows, predicted, options)
        if (found := self._encode_all(form, values)) is None:
            return None
        return EncodedRow(self._cells(found), sum([own.log_jacobian for own in found]))

    def slabs(self, rows: Any, predicted: int | None, options: ReadOptions | None) -> Iterator[EncodedSlab]:
        form, values = self._form(rows, predicted, options)
        if form is None:
            return read_slabs(rows, self.schema, predicted=predicted, options=options)
        if (found := self._encode_all(form, values)) is not None:
            return iter([self._slab(values, self._places[form], found)])
        (slab,) = read_slabs(rows, self.schema, predicted=predicted)
        if len(self._places) < MOST_COLUMNS:
            self._places[form] = slab.places
        return iter([slab])

    def _form(self, rows: Any, predicted: int | None, options: ReadOptions | None) -> tuple[Any, list[Any]]:
        """What decides where the columns are, if the table is one row of plain values; and those."""
        if not self._is_useful or options is not None:
            return None, []
        names, values = _names_and_values(rows, takes_series=len(self.schema.columns) > 1)
        values = [value.item() if type(value) in _NUMPY_NUMBERS else value for value in values]
        if not values or not all(map(_is_plain, values)):
            return None, []
        return (type(rows), names, len(values), predicted), [
            None if value != value else value for value in values
        ]

    def _encode_all(self, form: Any, values: list[Any]) -> list[_Encoded] | None:
        if (places := self._places.get(form)) is None:
            return None
        try:
            return [
                self._encoded(j, None if place is None else values[place]) for j, place in enumerate(places)
            ]
        except BadCell:
            return None

    def _encode(self, index: int, value: Any) -> _Encoded:
        number = read_value(self.schema.modelled[index], value, self.spelling)
        return _Encoded(number, *encode_number(self.schema.modelled[index], number))

    def _cells(self, found: list[_Encoded]) -> np.ndarray:
        return np.array([cell for own in found for cell in own.cells], np.float32)[self._order]

    def _slab(self, values: Sequence[Any], places: list[int | None], found: list[_Encoded]) -> EncodedSlab:
        return EncodedSlab(
            self.schema.pack(self._cells(found)[None]),
            0,
            self.spelling,
            list(np.array([own.number for own in found])[:, None]),
            {j: own.log_jacobian for j, own in enumerate(found) if own.log_jacobian},
            Slab([[value] for value in values], range(1), lambda _: NotImplemented),
            self.schema,
            places,
        )


def _is_plain(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= LONGEST_REMEMBERED
    if type(value) in (int, float):  # a row of numbers may have rounded a larger integer
        return not abs(value) >= LARGEST_EXACT_INTEGER
    return value is None or type(value) is bool or isinstance(value, date)


def _names_and_values(rows: Any, takes_series: bool) -> tuple[tuple[Any, ...] | None, list[Any]]:
    if type(rows) is list and len(rows) == 1 and type(rows[0]) is dict:
        rows = rows[0]
    if type(rows) is list and len(rows) == 1 and type(rows[0]) is list:
        return None, rows[0]
    if type(rows) is dict:
        return tuple(rows), list(rows.values())
    if type(rows) is np.ndarray and rows.shape[:-1] == (1,) and rows.dtype.kind in "biufO":
        return None, rows[0].tolist()
    library, shape = library_of(rows), getattr(rows, "shape", ())
    if library == "pandas" and shape[:-1] == (1,):
        return tuple(rows.columns.tolist()), rows.iloc[0].tolist()
    if (
        library == "pandas"
        and takes_series
        and hasattr(rows, "index")
        and len(shape) == 1
        and len(rows) <= MOST_COLUMNS
    ):
        return tuple(rows.index.tolist()), rows.tolist()
    if library == "polars" and shape[:-1] == (1,):
        return tuple(rows.columns), list(rows.row(0))
    return None, []
