"""A column's own type, and the string that stands for it in a run file."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import NamedTuple

from spnmc.errors import SpnmcError
from spnmc.table.values import Label

# By the names that NumPy, Arrow, pandas and Polars give their types.
_FAMILIES = {
    "number": r"(u?int|float)\d+|decimal.*",
    "bool": "bool",
    "text": r"str|(large_)?string(_view)?",
    "category": r"(categor|enum|dictionary).*",
    "date": r"date(32|64)\[.*|datetime64\[D\]",
    "timestamp": r"(timestamp|datetime64)\[.*",
    "time": r"time(32|64)\[.*",
    "duration": r"(duration|timedelta64)\[.*",
}
TEMPORAL = ("date", "timestamp", "time", "duration")
MOST_CATEGORIES = 2**16  # more than these are an identifier's, and not worth storing
_SYNONYMS = {"boolean": "bool", "double": "float64", "float": "float32", "halffloat": "float16"}


class ColumnType(NamedTuple):
    name: str = ""  # as its container spells it
    family: str = ""  # one of _FAMILIES, or none if the container does not say what the column holds
    storage: str = ""  # NumPy's or Arrow's name for the type of the values, or of the categories
    categories: tuple[Label, ...] = ()
    ordered: bool = False
    zone: str | None = None
    digits: int | None = None  # of a decimal, in all
    decimals: int | None = None  # and after the point

    @property
    def dtype(self) -> str:
        """The name, if that says it all; otherwise JSON."""
        if self == column_type(self.name):
            return self.name
        return json.dumps({k: v for k, v in self._asdict().items() if v != self._field_defaults[k]})

    @property
    def unit(self) -> str:
        """NumPy's name for the step of a date, time or duration."""
        found = re.search(r"\[(\w+)", self.storage)
        return "D" if self.family == "date" else found[1] if found else "us"


@lru_cache(1024)
def column_type(dtype: str) -> ColumnType:
    if dtype.startswith("{"):
        try:
            record = json.loads(dtype)
            return ColumnType(**record | {"categories": tuple(record.get("categories", ()))})
        except (ValueError, TypeError, RecursionError):
            raise SpnmcError("the stored type of a column is damaged") from None
    name = dtype.removesuffix("[pyarrow]").removesuffix("[python]")
    name = _SYNONYMS.get(name.lower(), name if "[" in name else name.lower())
    family = next((family for family, form in _FAMILIES.items() if re.fullmatch(form, name)), "")
    return ColumnType(dtype, family, "" if family in ("", "category") else name)
