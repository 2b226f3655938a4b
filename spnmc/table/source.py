"""The one form in which every kind of table is read: slabs of rows, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.types import ColumnType, column_type
from spnmc.table.values import Spelling, Values

MAX_COLUMNS = 100_000
MAX_ROWS = 2**31 - 1
MAX_CELLS = 10**11
SLAB_CELLS = 2**21

Name = str | int  # a column without a name goes by its position


class Fill(NamedTuple):
    """New values for some cells of one column."""

    rows: np.ndarray
    values: np.ndarray  # has a numeric dtype, even when empty, if the column holds numbers


class Slab(NamedTuple):
    values: np.ndarray | list[Values]  # a matrix of numbers, or a list of columns
    row_numbers: Sequence[int]  # as messages name them
    fill: Callable[[dict[int, Fill]], Any]  # these rows as the user's kind of table, with new values

    def column(self, position: int) -> Values:
        return self.values[:, position] if isinstance(self.values, np.ndarray) else self.values[position]


@dataclass
class Source:
    container: str  # "array", "sparse", "pandas", "polars", "arrow" or "file"
    names: list[Name] | None
    dtypes: list[str]  # one per column, as the container names them
    slabs: Callable[[], Iterator[Slab]]  # each call starts from the first row
    n_rows: int = 0  # where that is known before reading
    path: str = ""
    spelling: Spelling = field(default_factory=Spelling)
    notices: list[str] = field(default_factory=list)

    @property
    def width(self) -> int:
        return len(self.dtypes)

    def error(self, message: str, row: int | None = None, column: int | None = None) -> SpnmcError:
        place = [self.path] if self.path else []
        if row is not None:
            place.append(f"row {row}")
        if column is not None:
            place.append(column_title(self.names[column] if self.names else column))
        return SpnmcError(f"{', '.join(place)}: {message}" if place else message)

    def check_size(self, n_rows: int) -> None:
        try:
            check_size(n_rows, self.width)
        except SpnmcError as error:
            raise self.error(str(error)) from None

    def is_category(self, position: int) -> bool:
        """Whether the frame itself types this column as categories."""
        return self.type(position).family == "category"

    def type(self, position: int) -> ColumnType:
        return column_type(self.dtypes[position])


def check_size(n_rows: int, width: int) -> None:
    limits = (width, MAX_COLUMNS, "columns"), (n_rows, MAX_ROWS, "rows"), (n_rows * width, MAX_CELLS, "cells")
    for count, limit, what in limits:
        if count > limit:
            raise SpnmcError(f"the table has {count:,} {what}; the limit is {limit:,}")


def column_title(name: Name) -> str:
    return f"column {name!r}" if isinstance(name, str) else f"column {name} (counting from 0)"


def rows_per_slab(width: int) -> int:
    return min(2**16, max(256, SLAB_CELLS // max(width, 1)))


def row_ranges(n_rows: int, width: int) -> Iterator[range]:
    """The rows of each slab. A table of no rows is one empty slab."""
    step = rows_per_slab(width)
    return (range(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step))
