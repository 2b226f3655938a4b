"""Frozen dataclasses to and from JSON's dicts and lists, with each field's type checked."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

Record = TypeVar("Record")


def to_record(item: Any) -> Any:
    """Fields that have their default are left out. A class with a `tag` stores it as "kind"."""
    if is_dataclass(item):
        values = ((field, getattr(item, field.name)) for field in fields(item))
        record = {field.name: to_record(value) for field, value in values if value != field.default}
        return {"kind": item.tag} | record if hasattr(item, "tag") else record
    if isinstance(item, tuple) and item and (is_dataclass(item[0]) or isinstance(item[0], tuple)):
        return list(map(to_record, item))
    return item


def from_record(cls: type[Record], record: Any) -> Record:
    """Raises KeyError, TypeError, ValueError or AttributeError unless the record is a valid `cls`."""
    readers = _readers(cls)  # type: ignore[arg-type]
    item = cls(**{name: readers[name](value) for name, value in record.items()})
    if not item.is_valid():  # type: ignore[attr-defined]
        raise ValueError(cls)
    return item


@cache
def _readers(cls: type) -> dict[str, Callable[[Any], Any]]:
    hints = get_type_hints(cls)
    return {field.name: reader(hints[field.name]) for field in fields(cls)}


def reader(hint: Any) -> Callable[[Any], Any]:
    """What turns JSON's value into one of this type."""
    if isinstance(hint, type) and is_dataclass(hint):
        if hasattr(hint, "tag"):
            kinds = {kind.tag: kind for kind in (hint, *hint.__subclasses__())}  # type: ignore[attr-defined]
            return lambda value: from_record(kinds[value.pop("kind")], value)
        return lambda value: from_record(hint, value)
    if get_origin(hint) is tuple:
        read_item, read_list = reader(get_args(hint)[0]), reader(list)
        return lambda value: tuple(map(read_item, read_list(value)))
    types = set(get_args(hint) if isinstance(hint, UnionType) else [hint])

    def read(value: Any) -> Any:
        if type(value) is int and int not in types and float in types:
            return float(value)
        if type(value) not in types or (type(value) is float and math.isnan(value)):
            raise TypeError(value)
        return value

    return read
