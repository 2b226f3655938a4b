"""A table that needs no data-frame library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.source import Name
from spnmc.table.values import Spelling, factorize, is_numeric, objects


@dataclass(eq=False)
class Table:
    """Columns as arrays: `table[name]`, `numpy.asarray(table)`, `pandas.DataFrame(table.to_dict())`.

    Cells that came from a text file are kept as they were spelled, and parsed when asked for.
    """

    names: list[Name] | None
    columns: list[np.ndarray]
    separator: str = ","
    spelling: Spelling = field(default_factory=Spelling)
    spelled_numbers: frozenset[int] = frozenset()  # the columns of text that stand for numbers

    @classmethod
    def from_dict(cls, columns: Mapping[Any, Any]) -> Table:
        arrays = [np.atleast_1d(as_array(values)) for values in columns.values()]
        if any(array.shape != (len(arrays[0]),) for array in arrays):
            raise SpnmcError("the columns must be flat and of one length")
        return cls([name if isinstance(name, int) else str(name) for name in columns], arrays)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    def __getitem__(self, column: Name) -> np.ndarray:
        if isinstance(column, str):
            column = {name: position for position, name in enumerate(self.names or ())}[column]
        if column not in self.spelled_numbers:
            return self.columns[column]
        distinct, places = factorize(self.columns[column])
        numbers = [None if self.spelling.is_missing(x) else self.spelling.meaning(x) for x in distinct]
        return np.array(numbers, np.float64)[places]

    def to_dict(self) -> dict[Name, np.ndarray]:
        return {name: self[j] for j, name in enumerate(self.names or range(len(self.columns)))}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(stack([self[j] for j in range(len(self.columns))]), dtype)

    def __repr__(self) -> str:
        return f"Table({len(self)} rows, columns={self.names or len(self.columns)})"


def as_array(values: Any) -> np.ndarray:
    """Lists as an array in which numbers beside text stay numbers."""
    if isinstance(values, np.ndarray):
        return values
    try:
        array = np.asarray(values)
    except ValueError:
        widths = [np.size(row) for row in values]
        row = next((row for row, width in enumerate(widths) if width != widths[0]), 0)
        raise SpnmcError(f"row {row}: {widths[row]} cells, where the first row has {widths[0]}") from None
    return array if is_numeric(array) else np.array(values, object)


def stack(columns: list[np.ndarray]) -> np.ndarray:
    return np.stack(columns if all(map(is_numeric, columns)) else list(map(objects, columns)), axis=1)
