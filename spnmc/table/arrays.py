"""Columns and matrices in NumPy: arrays, nested lists, and SciPy's sparse matrices."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.plain import as_array, unmasked
from spnmc.table.source import Fill, Slab, Source, row_ranges
from spnmc.table.types import TEMPORAL, ColumnType, column_type
from spnmc.table.values import Values, cast_numbers, in_unit, is_numeric, is_temporal, objects

_TYPED_OBJECTS = (datetime.date, datetime.time, datetime.timedelta, Decimal, np.datetime64, np.timedelta64)


def type_of(column: np.ndarray) -> ColumnType:
    if is_numeric(column) or is_temporal(column):
        return column_type(column.dtype.name)
    if column.dtype != object or (typed := _as_typed(unmasked(column))) is None:
        return column_type("object")
    from spnmc.table import arrow

    own = arrow.type_of(typed)._replace(name="object")
    return own._replace(storage="decimal256", digits=76) if own.digits else own


def values_of(column: np.ndarray) -> Values:
    """As numbers or times where the column holds nothing else, since those are read fastest."""
    column = unmasked(column)
    if is_numeric(column) or is_temporal(column):
        return column
    if (typed := _as_typed(column)) is not None:
        from spnmc.table import arrow

        return arrow.values_of(typed)
    cells = column.tolist()
    types = set(map(type, cells))
    return np.array(cells, np.float64) if float in types and types <= {float, type(None)} else cells


def _as_typed(column: np.ndarray) -> Any:
    """As an Arrow array, if these are Python's dates, times or decimals."""
    first = next((x for x in column if x is not None and not isinstance(x, float)), None)
    if not isinstance(first, _TYPED_OBJECTS):
        return None
    from spnmc.table import arrow

    typed = arrow.array(column)
    return None if arrow.type_of(typed).family == "text" else typed


def built(values: np.ndarray, own: ColumnType) -> np.ndarray:
    """As the column's own type, if NumPy has it and it can hold the values."""
    if own.name == "object" and (is_temporal(values) or own.digits or own.family == "text"):
        from spnmc.table import arrow

        return objects(arrow.built(values, own).to_pylist())
    if is_temporal(values):
        return in_unit(values, own.unit) if own.family in TEMPORAL else values
    if values.dtype == object and own.family in ("number", "bool"):
        values = as_array(values.tolist())
    return cast_numbers(values, own.storage) if is_numeric(values) else values


def filled(array: np.ndarray, fills: dict[Any, Fill], types: Any) -> np.ndarray:
    """A copy with new cells, of the same type if that can hold them. The keys index the last axis."""
    new = {key: built(fill.values, types[key]) for key, fill in fills.items() if len(fill.rows)}
    fits = all(
        is_numeric(values) if is_numeric(array) else values.dtype.kind == array.dtype.kind
        for values in new.values()
    )
    copy = array.copy() if fits else _as_objects(unmasked(array))
    for key, values in new.items():
        copy[fills[key].rows, key] = values if fits else _as_objects(values)
    is_text = array.dtype.kind == "U" and not np.ma.is_masked(array)
    return unmasked(copy).astype(str) if is_text else unmasked(copy)


def _as_objects(array: np.ndarray) -> np.ndarray:
    is_too_fine = is_temporal(array) and np.datetime_data(array.dtype)[0] == "ns"  # would become integers
    return (in_unit(array, "us") if is_too_fine else array).astype(object)


def open_array(data: Any, flat_is_row: bool) -> Source:
    is_sparse = hasattr(data, "tocsr")
    array: Any = data if is_sparse else as_array(data)
    if array.ndim == 1:
        array = array.reshape((1, -1) if flat_is_row or is_sparse else (-1, 1))
    if array.ndim != 2:
        what = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        raise SpnmcError(f"expected a table of rows and columns, or a file's path, not {what}")
    if array.dtype == object:
        types = list(map(type_of, array.T))
    else:
        types = [type_of(np.empty(0, array.dtype))] * array.shape[1]

    def fill(part: np.ndarray, fills: dict[int, Fill]) -> Any:
        return type(array)(filled(part, fills, types)) if is_sparse else filled(part, fills, types)

    def slabs() -> Iterator[Slab]:
        by_row = array.tocsr() if is_sparse else array
        for rows in row_ranges(*array.shape):
            part = by_row[rows.start : rows.stop]
            cells = part.toarray() if is_sparse else unmasked(part)
            values = cells if is_numeric(cells) else list(map(values_of, cells.T))
            yield Slab(values, rows, partial(fill, cells if is_sparse else part))

    dtypes = [own.dtype if array.dtype == object else own.name for own in types]
    return Source("sparse" if is_sparse else "array", None, dtypes, slabs, array.shape[0])
