"""A column's own type, as a string that a run file can store."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import NamedTuple

from spnmc.table.values import Label


class ColumnType(NamedTuple):
    name: str = ""  # as its container spells it
    family: str = ""  # number, bool, text, category, date, timestamp, time or duration; else not typed
    categories: tuple[Label, ...] = ()
    ordered: bool = False
    zone: str | None = None
    decimals: int | None = None


@lru_cache(1024)
def column_type(dtype: str) -> ColumnType:
    if dtype.startswith("{"):
        record = json.loads(dtype)
        return ColumnType(**record | {"categories": tuple(record.get("categories", ()))})
    name = dtype.lower()
    families = {
        "category": ("categor", "enum", "dictionary"),
        "bool": "bool",
        "number": ("int", "uint", "float"),
    }
    return ColumnType(
        dtype, next((family for family, start in families.items() if name.startswith(start)), "")
    )
