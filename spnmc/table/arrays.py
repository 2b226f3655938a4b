"""NumPy arrays, nested lists, SciPy's sparse matrices and plain tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.plain import Table, as_array
from spnmc.table.source import Fill, Slab, Source, row_ranges
from spnmc.table.values import Values, is_numeric


def open_array(data: Any, flat_is_row: bool) -> Source:
    array = as_array(data)
    if array.ndim == 1:
        array = array.reshape((1, -1) if flat_is_row else (-1, 1))
    if array.ndim != 2:
        what = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        raise SpnmcError(f"expected a table of rows and columns, or a file's path, not {what}")

    def slabs() -> Iterator[Slab]:
        for rows in row_ranges(*array.shape):
            part = _unmasked(array[rows.start : rows.stop])
            values = part if is_numeric(part) else [column_values(column) for column in part.T]
            yield Slab(values, rows, partial(_fill_array, part))

    dtype = "str" if array.dtype.kind in "SUT" else array.dtype.name
    return Source("array", None, [dtype] * array.shape[1], slabs, len(array))


def _unmasked(part: np.ndarray) -> np.ndarray:
    if hasattr(part, "mask") and part.mask.any():
        return np.where(part.mask, np.nan if is_numeric(part) else np.array(None), np.asarray(part))
    return np.asarray(part, str if part.dtype.kind == "S" else None)


def column_values(column: np.ndarray) -> Values:
    """As numbers where the column holds nothing else, since those are read fastest."""
    if is_numeric(column):
        return column
    cells = list(column) if column.dtype.kind in "mM" else column.tolist()
    types = set(map(type, cells))
    return np.array(cells, np.float64) if float in types and types <= {float, type(None)} else cells


def _with_room(array: np.ndarray, fills: list[Fill]) -> np.ndarray:
    """A copy that can hold the new values."""
    fits = is_numeric(array) and all(is_numeric(fill.values) or not len(fill.rows) for fill in fills)
    return array.astype(array.dtype if fits else object)


def _fill_array(part: np.ndarray, fills: dict[int, Fill]) -> np.ndarray:
    filled = _with_room(part, list(fills.values()))
    for position, (rows, values) in fills.items():
        filled[rows, position] = values
    return filled.astype(str) if part.dtype.kind == "U" else filled


def open_sparse(data: Any) -> Source:
    if data.ndim == 1:
        data = data.reshape((1, -1))

    def fill(part: np.ndarray, fills: dict[int, Fill]) -> Any:
        return type(data)(_fill_array(part, fills))

    def slabs() -> Iterator[Slab]:
        by_row = data.tocsr()
        for rows in row_ranges(*data.shape):
            part = by_row[rows.start : rows.stop].toarray()
            yield Slab(part, rows, partial(fill, part))

    return Source("sparse", None, [data.dtype.name] * data.shape[1], slabs, data.shape[0])


def open_plain(table: Table) -> Source:
    def fill(columns: list[np.ndarray], fills: dict[int, Fill]) -> Table:
        columns = list(columns)
        for position, new in fills.items():
            columns[position] = _with_room(columns[position], [new])
            columns[position][new.rows] = new.values
        return replace(table, columns=columns)

    def slabs() -> Iterator[Slab]:
        for rows in row_ranges(*table.shape):
            columns = [column[rows.start : rows.stop] for column in table.columns]
            yield Slab(list(map(column_values, columns)), rows, partial(fill, columns))

    dtypes = [column.dtype.name if is_numeric(column) else "object" for column in table.columns]
    return Source("file", table.names, dtypes, slabs, len(table), spelling=table.spelling)


def cast(values: np.ndarray, dtype: str) -> np.ndarray:
    """Numbers as the NumPy `dtype`, if that is a numeric one and no cell is missing that it cannot hold."""
    name = dtype.lower().removesuffix("[pyarrow]").replace("boolean", "bool")
    if not is_numeric(values) or name not in np.sctypeDict or np.dtype(name).kind not in "biuf":
        return values
    if np.dtype(name).kind != "f" and np.isnan(values).any():
        return values
    if np.dtype(name).kind in "iu" and values.dtype.kind == "f":
        values = np.rint(values)
    if np.dtype(name).kind in "iu" and values.dtype.kind != "b":
        values = np.clip(values, np.iinfo(name).min, np.iinfo(name).max)
    return values.astype(name)
