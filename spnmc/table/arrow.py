"""One column as an Arrow array, and back. The typed columns of every frame go this way."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from spnmc.table.plain import concatenate
from spnmc.table.types import MOST_CATEGORIES, TEMPORAL, ColumnType, column_type
from spnmc.table.values import Coded, Values, in_unit, is_large, is_temporal, objects, texts

MISFIT = (pa.ArrowException, ValueError, TypeError, ArithmeticError)


def whole(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def type_of(column: Any) -> ColumnType:
    kind = column.type
    if not isinstance(kind, pa.DictionaryType):
        return _described(kind)
    inner = _described(kind.value_type)
    if inner.family not in ("text", "number", "bool") or inner.digits:
        return inner._replace(name=str(kind))
    labels = whole(column[:1]).dictionary[:MOST_CATEGORIES].drop_null().to_pylist()
    return ColumnType(str(kind), "category", inner.storage, tuple(labels), kind.ordered)


@lru_cache(1024)
def _described(kind: Any) -> ColumnType:
    zone, digits, decimals = (getattr(kind, field, None) for field in ("tz", "precision", "scale"))
    return column_type(str(kind))._replace(zone=zone, digits=digits, decimals=decimals)


def values_of(column: Any) -> Values:
    column = _plain(column)
    own = _described(column.type)
    if own.family == "text":  # so that each distinct text becomes a Python object only once
        coded = column.dictionary_encode("encode")
        return Coded(coded.dictionary.to_pylist(), coded.indices.to_numpy())
    if own.family == "time":
        column = column.cast(f"int{column.type.bit_width}").cast("int64").cast(pa.duration(own.unit))
    if own.family in TEMPORAL:
        return in_unit(column.to_numpy(zero_copy_only=False), own.unit)
    if own.family in ("number", "bool"):
        # By way of text, a decimal becomes the nearest float.
        numbers = (column.cast("string").cast("float64") if own.digits else column).to_numpy(False)
        is_whole = pa.types.is_integer(column.type) or own.decimals == 0
        if is_whole and numbers.dtype.kind == "f" and is_large(numbers):
            return [None if cell is None else int(cell) for cell in column.to_pylist()]
        return numbers
    try:
        return column.to_pylist()
    except ValueError:  # such as lists of nanoseconds, which Python has no object for
        return list(column)


def _plain(column: Any) -> Any:
    """Without the layouts that few of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    return column.cast("large_string") if pa.types.is_string_view(column.type) else column


def built(values: np.ndarray, own: ColumnType) -> Any:
    """A column of the described type, unless that cannot hold the values."""
    index = re.search(r"indices=(u?int(8|16|32|64))", own.name)
    if not (index or own.family == "category"):
        return _typed(values, own)
    if own.categories:  # they come first, so they keep their order
        values = concatenate([objects(own.categories), values])
    inner = column_type(own.storage) if own.family == "category" else own
    coded = _typed(values, inner).dictionary_encode()[len(own.categories) :]
    with suppress(*MISFIT):  # the index may be too narrow for further labels
        coded = coded.cast(pa.dictionary(index[1] if index else "int32", coded.type.value_type, own.ordered))
    return coded


def _typed(values: np.ndarray, own: ColumnType) -> Any:
    column, kind = array(values), _arrow_type(own)
    if kind is None or kind == column.type:
        return column
    with suppress(*MISFIT):
        if own.family == "time" and pa.types.is_duration(column.type):
            return column.cast(pa.duration(own.unit)).cast("int64").cast(f"int{kind.bit_width}").cast(kind)
        if own.family in TEMPORAL or _described(column.type).family not in TEMPORAL:  # a date is no integer
            return column.cast(kind)
    return column


@lru_cache(1024)
def _arrow_type(own: ColumnType) -> Any:
    with suppress(*MISFIT, AttributeError):
        if own.digits and (bits := re.match(r"(decimal\d+)\(", own.storage)):
            return getattr(pa, bits[1])(own.digits, own.decimals)
        return pa.timestamp(own.unit, own.zone) if own.zone else pa.type_for_alias(own.storage)
    return None


def array(values: np.ndarray) -> Any:
    """Of whatever type fits. Arrow wants one for all cells, so a mixture becomes text."""
    if is_temporal(values) and np.datetime_data(values.dtype)[0] not in ("s", "ms", "us", "ns"):
        values = in_unit(values, "D" if values.dtype == "M8[D]" else "s")
    try:
        return pa.array(values, from_pandas=True)
    except MISFIT:
        return pa.array(texts(values), pa.string())
