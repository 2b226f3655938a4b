"""What the kinds whose numbers are quantities share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell, Column, not_a_number, read_each
from spnmc.table.values import Spelling, Values, is_numeric

LARGEST_REAL = 1e300


@dataclass(frozen=True)
class Ordered(Column):
    """Its last cell is a real z, which rises with its number. If it has `atoms`, its first cell has a level
    for each, and then one for any other number; only those have a z.
    """

    @property
    def atom_numbers(self) -> np.ndarray:
        return np.empty(0)

    def curve(self, z: np.ndarray) -> np.ndarray:
        """The number at each z, of which a mean is taken."""
        raise NotImplementedError

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest numbers that the column could hold."""
        return numbers

    def best_guess(self, distribution: np.ndarray) -> np.ndarray:
        return super().best_guess(distribution) if self.choices else self.nearest(distribution[:, 0])

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self.nearest(self.curve(cells[-1].astype(float)))

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        if is_numeric(values):
            numbers = np.asarray(values, np.float64)
        else:
            numbers = read_each(values, lambda value: _number(value, spelling))
        too_large = np.abs(numbers) > LARGEST_REAL
        if too_large.any():
            index = int(too_large.argmax())
            raise BadCell(index, f"{numbers[index]} is not a finite number within +-{LARGEST_REAL}")
        return numbers

    def write(self, numbers: np.ndarray) -> np.ndarray:
        return numbers

    def show(self, number: float) -> str:
        """Briefly, for a person to read."""
        return f"{number:.4g}"

    @property
    def n_given_priors(self) -> int:
        return 4

    def leaf_prior(self, given: Sequence[float]) -> list[float]:
        return [*[math.nan] * sum(cell.n_priors for cell in self.cells[:-1]), *given]


def _number(value: Any, spelling: Spelling) -> float:
    if spelling.is_missing(value):
        return math.nan
    meaning = spelling.meaning(value)
    if meaning is None or isinstance(meaning, str):
        raise BadCell(0, not_a_number(value))
    return float(meaning)


def as_whole(numbers: np.ndarray) -> np.ndarray:
    """As integers, unless a hole or their size forbids it."""
    return np.rint(numbers).astype(np.int64) if (abs(numbers) < 2**62).all() else np.rint(numbers)
