"""One column as an Arrow array. Every frame's typed columns are read, filled and built this way."""

from __future__ import annotations

import re
from decimal import Decimal, localcontext
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spnmc.table.source import Fill
from spnmc.table.types import TEMPORAL, ColumnType, column_type
from spnmc.table.values import (
    Coded,
    Values,
    cast_numbers,
    in_unit,
    is_large,
    is_numeric,
    is_temporal,
    objects,
    spelled_times,
)

MISFIT = (pa.ArrowException, ValueError, TypeError, ArithmeticError)
_AS_IN_NUMPY = {pa.from_numpy_dtype(np.dtype(code)).id for code in "?bBhHiIqQefd"}
_MOST_CATEGORIES = 2**16  # more than these are an identifier's, and not worth storing


def type_of(column: Any) -> ColumnType:
    kind = column.type
    if pa.types.is_dictionary(kind):
        inner = described(kind.value_type)
        if inner.family not in ("text", "number", "bool") or inner.digits:
            return inner
        labels = column.dictionary[:_MOST_CATEGORIES].drop_null().to_pylist()
        return ColumnType(str(kind), "category", inner.storage, tuple(labels), kind.ordered)
    return described(kind)


@lru_cache(1024)
def described(kind: Any) -> ColumnType:
    zone, digits, decimals = (getattr(kind, field, None) for field in ("tz", "precision", "scale"))
    return column_type(str(kind))._replace(zone=zone, digits=digits, decimals=decimals)


def values_of(column: Any) -> Values:
    if column.type.id in _AS_IN_NUMPY and not column.null_count:
        return column.to_numpy(zero_copy_only=False)
    column = _plain(column)
    own = described(column.type)
    if own.family == "text":  # so that each distinct text becomes a Python object only once
        coded = column.dictionary_encode("encode")
        return Coded(coded.dictionary.to_pylist(), coded.indices.to_numpy())
    if own.family == "time":
        column = column.cast(f"int{column.type.bit_width}").cast("int64").cast(pa.duration(own.unit))
    if own.family in TEMPORAL:
        return in_unit(column.to_numpy(zero_copy_only=False), own.unit)
    if own.family == "number":
        # By way of text, a decimal becomes the nearest float.
        numbers = (column.cast("string").cast("float64") if own.digits else column).to_numpy(False)
        is_whole = pa.types.is_integer(column.type) or own.decimals == 0
        if is_whole and numbers.dtype.kind == "f" and is_large(numbers):
            return [None if cell is None else int(cell) for cell in column.to_pylist()]
        return numbers
    if own.family == "bool":
        return column.to_numpy(zero_copy_only=False)
    try:
        return column.to_pylist()
    except ValueError:  # such as lists of nanoseconds, which Python has no object for
        return list(column)


def filled(column: Any, fill: Fill) -> Any:
    """With the new cells, and of the same type, unless that cannot hold them."""
    plain = _plain(column)
    new = _converted(fill.values, type_of(plain), plain.type)
    if new.type != plain.type:
        cells = objects(plain.to_pylist())
        cells[fill.rows] = objects(new.to_pylist())
        return array(cells)
    places = np.arange(len(plain))
    places[fill.rows] = len(plain) + np.arange(len(new))
    plain = pa.concat_arrays([plain, new]).take(places)
    if pa.types.is_dictionary(column.type):
        return _coded(plain, column.dictionary, column.type.index_type, column.type.ordered)
    return plain.cast(column.type)


def built(values: np.ndarray, own: ColumnType) -> Any:
    """A column of the described type, unless that cannot hold the values."""
    if own.family != "category":
        return _converted(values, own, _arrow_type(own))
    inner = column_type(own.storage)
    kind = _arrow_type(inner) if inner.family in ("text", "number", "bool") else None
    plain = _plain(_converted(values, inner, kind))
    categories = _converted(objects(own.categories), inner, kind or plain.type)
    index = re.search(r"indices=(u?int(8|16|32|64))", own.name)
    return _coded(plain, categories, pa.type_for_alias(index[1] if index else "int32"), own.ordered)


def array(values: np.ndarray) -> Any:
    """Of whatever type fits. Arrow wants one for all cells, so a mixture becomes text."""
    if is_temporal(values) and np.datetime_data(values.dtype)[0] not in ("s", "ms", "us", "ns"):
        values = in_unit(values, "D" if values.dtype == "M8[D]" else "s")
    try:
        return pa.array(values, from_pandas=True)
    except MISFIT:
        return _texts(values)


def _texts(values: np.ndarray) -> Any:
    if is_temporal(values):
        return pa.array(spelled_times(values), pa.string())
    return pa.array([None if x is None or x != x else str(x) for x in values.tolist()], pa.string())


def _plain(column: Any) -> Any:
    """Without the layouts that few of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        return _plain(column.dictionary).take(column.indices)
    return column.cast("large_string") if pa.types.is_string_view(column.type) else column


def _arrow_type(own: ColumnType) -> Any:
    try:
        if own.digits:
            bits = own.storage.partition("(")[0]
            return getattr(pa, bits if re.fullmatch(r"decimal\d+", bits) else "")(own.digits, own.decimals)
        return pa.timestamp(own.unit, own.zone) if own.zone else pa.type_for_alias(own.storage)
    except (*MISFIT, AttributeError):
        return None


def _converted(values: np.ndarray, own: ColumnType, kind: Any) -> Any:
    """As the type `kind` that `own` describes, rounded and clipped to it; or as whatever type fits."""
    try:
        if own.family == "text":
            return _texts(values).cast(kind)
        if own.digits:
            return pa.array(_decimals(values, own.digits, own.decimals or 0), kind)
        if is_temporal(values) and own.family == "time":
            day = in_unit(np.array(1, "m8[D]"), own.unit).view(np.int64)
            ticks = in_unit(values, own.unit).view(np.int64).clip(0, day - 1).astype(f"int{kind.bit_width}")
            return pa.array(ticks, mask=np.isnat(values)).cast(kind)
        if is_temporal(values) and own.family in TEMPORAL:
            return array(in_unit(values, own.unit)).cast(kind)
        if is_numeric(values) and own.family in ("number", "bool"):
            holes = np.isnan(values)
            return pa.array(cast_numbers(np.where(holes, 0, values), own.storage), kind, mask=holes)
        if values.dtype == object and kind is not None:
            return array(values).cast(kind)
    except MISFIT:
        pass
    return array(values)


def _decimals(values: np.ndarray, digits: int, decimals: int) -> list[Decimal | None]:
    with localcontext(prec=digits + 1):
        step = Decimal(1).scaleb(-decimals)
        largest = (10**digits - 1) * step
        cells = (None if x is None or x != x else Decimal(str(x)) for x in values.tolist())
        return [None if x is None else max(-largest, min(x, largest)).quantize(step) for x in cells]


def _coded(plain: Any, dictionary: Any, index: Any, ordered: bool) -> Any:
    """In the order of `dictionary`, with any further labels after it."""
    known = _plain(dictionary).drop_null()
    if known.type != plain.type:
        return plain
    labels = pc.unique(pa.concat_arrays([known, plain.drop_null()]))
    codes = pc.index_in(plain, labels)
    if len(labels) <= np.iinfo(str(index)).max + 1:
        codes = codes.cast(index)
    return pa.DictionaryArray.from_arrays(codes, labels.cast(dictionary.type), ordered=ordered)
