"""What every relation between columns can do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered

SCREENED_ROWS = 2048
_COMPARISONS = 2**26


class Draft(NamedTuple):
    """Rows that the circuit has completed. All but `rng` go by a column's index."""

    columns: Sequence[Column]
    numbers: list[np.ndarray]  # mended in place
    is_free: list[np.ndarray]  # the circuit chose it, so it may be changed
    sources: dict[int, np.ndarray]  # the cell that says which column it copies, if that was drawn
    rng: np.random.Generator | None  # None for best guesses

    def nearest(self, index: int, numbers: np.ndarray) -> np.ndarray:
        column = self.columns[index]
        return column.nearest(numbers) if isinstance(column, Ordered) else numbers

    def put(self, index: int, where: np.ndarray, numbers: np.ndarray) -> None:
        self.numbers[index] = np.where(where & self.is_free[index], numbers, self.numbers[index])

    def uniform(self) -> np.ndarray:
        n_rows = len(self.numbers[0])
        return np.full(n_rows, 0.5) if self.rng is None else self.rng.random(n_rows)


@dataclass(frozen=True)
class Relation:
    tag: ClassVar[str] = "relation"

    members: tuple[int, ...]  # columns, by index

    def mend(self, draft: Draft) -> None:
        raise NotImplementedError

    def holds(self, columns: Sequence[Column], numbers: Sequence[np.ndarray]) -> bool:
        """Whether there is nothing to mend in these rows."""
        is_whole = ~np.isnan([numbers[j] for j in self.members]).any(axis=0)
        return not self.breaches(columns, [own[is_whole] for own in numbers]).any()

    def breaches(self, columns: Sequence[Column], numbers: Sequence[np.ndarray]) -> np.ndarray:
        """Which rows break it. They have no hole in its members."""
        after = list(numbers)
        self.mend(Draft(columns, after, [np.array(True)] * len(after), {}, None))
        return np.any([numbers[j] != after[j] for j in self.members], axis=0)

    def describe(self, names: Sequence[str]) -> str:
        """`names` are those of its members."""
        raise NotImplementedError

    def is_valid(self) -> bool:
        return False

    def suits(self, columns: Sequence[Column]) -> bool:
        """Whether a file could rightly hold it beside these columns, which are its members."""
        return all(isinstance(column, Ordered) for column in columns)


def quantities(columns: Sequence[Column]) -> list[int]:
    """The columns whose numbers can be added and compared."""
    return [j for j, c in enumerate(columns) if isinstance(c, Ordered) and not getattr(c, "is_ranked", False)]


def pairs(matrix: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Of [columns, rows]: a distance, and the pairs that far apart. Wide tables get only near ones."""
    for distance in range(1, min(len(matrix), 2 + _COMPARISONS // max(matrix.size, 1))):
        yield distance, matrix[:-distance], matrix[distance:]


def screened(sample: Sequence[np.ndarray], chosen: Sequence[int]) -> np.ndarray:
    """[chosen, some evenly spaced rows]: enough to find the few candidates that all rows then test."""
    rows = slice(None, None, 1 + len(sample[0]) // SCREENED_ROWS)
    return np.array([sample[j][rows] for j in chosen], float).reshape(len(chosen), len(sample[0][rows]))
