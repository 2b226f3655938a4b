"""One column: its type, its values, and new values in its type.

A frame holds a column in NumPy, in Arrow or as `Coded`. Whatever goes into a frame is first a NumPy array.
"""

from __future__ import annotations

import datetime
from decimal import Decimal, localcontext
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from spnmc.table.plain import as_array, concatenate, unmasked
from spnmc.table.source import Fill
from spnmc.table.types import TEMPORAL, ColumnType, column_type
from spnmc.table.values import Coded, Values, cast_numbers, in_unit, is_numeric, is_temporal, objects, texts

_TYPED_OBJECTS = (datetime.date, datetime.time, datetime.timedelta, Decimal, np.datetime64, np.timedelta64)


@cache
def arrow() -> Any:
    """`spnmc.table.arrow`, which is slow to import, and which plain numbers and words do not need."""
    return import_module("spnmc.table.arrow")


def type_of(column: Any) -> ColumnType:
    if not isinstance(column, np.ndarray):
        return arrow().type_of(column)
    if is_numeric(column) or is_temporal(column):
        return column_type(column.dtype.name)
    if column.dtype != object or (typed := _as_typed(unmasked(column))) is None:
        return column_type("object")
    own = type_of(typed)._replace(name="object")
    return own._replace(storage="decimal256", digits=76) if own.digits else own


def values_of(column: Any) -> Values:
    """As numbers or times where the column holds nothing else, since those are read fastest."""
    if not isinstance(column, np.ndarray):
        return column if isinstance(column, Coded) else arrow().values_of(column)
    column = unmasked(column)
    if is_numeric(column) or is_temporal(column):
        return column
    if (typed := _as_typed(column)) is not None:
        return values_of(typed)
    cells = column.tolist()
    types = set(map(type, cells))
    return np.array(cells, np.float64) if float in types and types <= {float, type(None)} else cells


def _as_typed(column: np.ndarray) -> Any:
    """As an Arrow array, if these are Python's dates, times or decimals."""
    first = next((x for x in column if x is not None and not isinstance(x, float)), None)
    if not isinstance(first, _TYPED_OBJECTS):
        return None
    typed = arrow().array(column)
    return None if type_of(typed).family == "text" else typed


def cells_of(column: Any, own: ColumnType) -> np.ndarray:
    """With nothing lost, so that the column can be built again from these and its type."""
    if isinstance(column, np.ndarray):
        return unmasked(column)
    values = column.to_pylist() if own.digits else values_of(column)
    return objects(values) if isinstance(values, list) else np.asarray(values[:])


def filled(column: Any, fill: Fill, own: ColumnType) -> np.ndarray:
    """Its cells, with the new ones. They are objects if no other type holds both."""
    old, new = cells_of(column, own), conformed(fill.values, own)
    if is_temporal(new) and not is_temporal(old):  # Python's own times have no nanoseconds
        new = (in_unit(new, "us") if np.datetime_data(new.dtype)[0] == "ns" else new).astype(object)
    cells = concatenate([old, new])
    cells[fill.rows], cells = cells[len(old) :], cells[: len(old)]
    may_be_integers = own.storage.startswith(("int", "uint"))  # which were floats beside the holes
    return conformed(cells, own) if may_be_integers or own.family == "bool" else cells


def conformed(values: np.ndarray, own: ColumnType) -> np.ndarray:
    """Rounded, clipped or spelled for a column of this type. What that cannot hold stays as it is."""
    inner = column_type(own.storage) if own.family == "category" else own
    if inner.family == "text" or (own.family == "category" and is_temporal(values)):
        return texts(values)
    if own.family == "category":  # a model may know its category 2 as "2"
        known = {str(x): x for x in own.categories} | {x: x for x in own.categories}
        return objects([known.get(x, x) for x in _exact(conformed(values, inner), inner)])
    if own.digits:
        return _decimals(values, own.digits, own.decimals or 0)
    if own.family in TEMPORAL and is_temporal(times := values_of(values)):
        values = in_unit(np.asarray(times), own.unit)
        if own.family == "time" and values.dtype.kind == "m":
            values = values.clip(np.timedelta64(0), np.timedelta64(1, "D") - np.ones((), values.dtype))
    if is_temporal(values):
        return objects(arrow().built(values, own).to_pylist()) if own.name == "object" else values
    if values.dtype == object and own.family in ("number", "bool"):
        values = as_array(_exact(values, own))
    return cast_numbers(values, own.storage) if is_numeric(values) else values


def _exact(values: np.ndarray, own: ColumnType) -> list[Any]:
    """With an integer type's numbers as Python's integers, which a hole beside them does not round."""
    is_whole = own.family == "number" and "int" in own.storage
    return [int(x) if is_whole and isinstance(x, float) and x.is_integer() else x for x in values.tolist()]


def _decimals(values: np.ndarray, digits: int, decimals: int) -> np.ndarray:
    try:
        with localcontext(prec=digits + 1):
            step = Decimal(1).scaleb(-decimals)
            largest = (10**digits - 1) * step
            cells = (text and Decimal(text) for text in texts(values))
            return objects([x if x is None else max(-largest, min(x, largest)).quantize(step) for x in cells])
    except (ArithmeticError, TypeError):  # words
        return values
