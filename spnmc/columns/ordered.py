"""What the kinds whose numbers are quantities share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.notations.plain import Notation
from spnmc.table.values import Spelling, Values

# For some of a column's cells, by their place among them: a set of levels, or an interval of z.
Box = dict[int, set[int] | tuple[float, float]]


@dataclass(frozen=True)
class Ordered(Column):
    """Its last cell is a real z, which rises with its number.

    If it has `atoms`, its first cell has a level for each, and then one for any other number. Only those
    other numbers have a z, and a column of nothing but atoms has no such cell.
    """

    notation: Notation = Notation()  # noqa: RUF009
    atoms: tuple[float, ...] = ()

    @cached_property
    def atom_numbers(self) -> np.ndarray:
        return np.array(self.atoms, float)

    @property
    def step(self) -> float:
        """Between the numbers that it can hold, or 0."""
        return 0.0

    @property
    def is_whole(self) -> bool:
        return False

    def curve(self, z: np.ndarray) -> np.ndarray:
        """The number at each z. Means are taken of this, so it must be finite."""
        raise NotImplementedError

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest numbers that the column could hold."""
        return numbers

    def best_guess(self, distribution: np.ndarray) -> np.ndarray:
        return super().best_guess(distribution) if self.choices else self.nearest(distribution[:, 0])

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self.nearest(self.curve(cells[-1].astype(float)))

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        return self.notation.read(values, spelling)

    def write(self, numbers: np.ndarray, like: Values | None = None) -> np.ndarray:
        return self.notation.write(numbers, self.is_whole, like)

    def value_of(self, number: float) -> Any:
        return self.notation.write(np.array([number]), self.is_whole and number.is_integer()).tolist()[0]

    def show(self, number: float) -> str:
        """Briefly, for a person to read."""
        return self.notation.spell(float(number))

    def atom_levels(self, numbers: np.ndarray) -> np.ndarray:
        """The level of each number's atom, one past those if it is none, and NaN for a hole."""
        order = np.argsort(self.atom_numbers)
        found = order[np.searchsorted(self.atom_numbers[order], numbers).clip(0, len(order) - 1)]
        levels = np.where(self.atom_numbers[found] == numbers, found, len(order))
        return np.where(np.isnan(numbers), np.nan, levels)

    def boxes(self, low: float, high: float) -> list[Box]:
        """Disjoint boxes that together hold the numbers from `low` to `high`, which may be infinite."""
        inside = {level for level, atom in enumerate(self.atoms) if low <= atom <= high}
        is_other: Box = {0: {len(self.atoms)}} if self.atoms else {}
        others = self._boxes_of_others(low, high) if self.cells[-1].resolution and low <= high else []
        of_atoms: list[Box] = [{0: inside}] if inside else []
        return of_atoms + [is_other | box for box in others]

    def _boxes_of_others(self, low: float, high: float) -> list[Box]:
        ends = np.array([low, high])
        first, last = np.where(np.isinf(ends), ends, self.encode(ends)[-1]).tolist()
        return [{len(self.cells) - 1: (first, last)}]

    def z_through(self, numbers: np.ndarray) -> np.ndarray:
        """The last z that stands for at most each number."""
        return self.encode(numbers)[-1]

    def level_names(self, cell: int) -> Sequence[Any]:
        return [*map(self.show, self.atoms), "other"]

    @property
    def n_given_priors(self) -> int:
        return 4 if self.cells[-1].resolution else len(self.atoms)

    def leaf_prior(self, given: Sequence[float]) -> list[float]:
        return [*[math.nan] * sum(cell.n_priors for cell in self.cells[:-1]), *given, math.nan][
            : sum(cell.n_priors for cell in self.cells)
        ]

    def is_valid(self) -> bool:
        return len(set(self.atoms)) == len(self.atoms) and all(map(math.isfinite, self.atoms))


def nearest_of(choices: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    rising = np.sort(choices)
    found = rising[np.searchsorted(rising[:-1] / 2 + rising[1:] / 2, numbers)]
    return np.where(np.isnan(numbers), np.nan, found)


def log_falloff(distances: np.ndarray) -> np.ndarray:
    """How a small chance is shared by values that training did not see: a density on one side, of total 1."""
    return -2 * np.log1p(distances)
