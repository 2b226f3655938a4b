"""A table that needs no data-frame library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.source import Name
from spnmc.table.values import Spelling, factorize, is_large, is_numeric, is_temporal, objects, with_holes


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
    dtypes: Sequence[str] = ()  # each column's own type, where its array cannot show that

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
            return unmasked(self.columns[column])
        distinct, places = factorize(self.columns[column])
        numbers = [None if self.spelling.is_missing(x) else self.spelling.meaning(x) for x in distinct]
        floats = np.array(numbers, np.float64)
        return (objects(numbers) if is_large(floats) else floats)[places]

    def to_dict(self) -> dict[Name, np.ndarray]:
        return {name: self[j] for j, name in enumerate(self.names or range(len(self.columns)))}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(stack([self[j] for j in range(len(self.columns))]), dtype)

    def __repr__(self) -> str:
        return f"Table({len(self)} rows, columns={self.names or len(self.columns)})"


def as_array(values: Any) -> np.ndarray:
    """Lists as an array in which numbers beside text stay numbers."""
    if isinstance(values, np.ndarray):
        return values if hasattr(values, "mask") else np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError:
        widths = [np.size(row) for row in values]
        row = next((row for row, width in enumerate(widths) if width != widths[0]), 0)
        raise SpnmcError(f"row {row}: {widths[row]} cells, where the first row has {widths[0]}") from None
    if array.ndim == 2 and isinstance(values, list | tuple) and any(map(np.ma.is_masked, values)):
        return np.ma.stack(values)
    is_rounded = array.dtype.kind == "f" and is_large(array)  # big integers, beside a NaN
    return array if (is_numeric(array) and not is_rounded) or is_temporal(array) else np.array(values, object)


def unmasked(array: np.ndarray) -> np.ndarray:
    """A plain array, with holes for masked cells, and text for bytes."""
    plain = np.asarray(array, str if array.dtype.kind == "S" else None)
    return with_holes(plain, array.mask) if hasattr(array, "mask") else plain


def _alike(arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """As objects, unless NumPy can give them one type and change no value."""
    kinds = {array.dtype.kind for array in arrays}
    integers = (array for array in arrays if array.dtype.kind in "iu")
    if len(kinds) == 1 or (kinds <= set("biuf") and not any(map(is_large, integers))):
        return arrays
    return [objects(array) if is_temporal(array) else array.astype(object) for array in arrays]


def stack(columns: list[np.ndarray]) -> np.ndarray:
    return np.stack(_alike(columns), axis=1)


def concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate(_alike(parts))
