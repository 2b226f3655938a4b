"""Plain numbers, and what every notation can do."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from spnmc.columns.column import BadCell, not_a_number, read_each
from spnmc.columns.maps.ruler import ROUND_STEPS
from spnmc.table.values import Spelling, Values, is_numeric, objects

LARGEST_REAL = 1e300


@dataclass(frozen=True)
class Notation:
    tag: ClassVar[str] = "plain"
    numpy_kind: ClassVar[str] = "f8"
    grain: ClassVar[int] = 1  # a step that even a few values are believed to keep to

    @property
    def kind(self) -> str:
        return "real"

    @property
    def limits(self) -> tuple[float, float]:
        """Of the numbers that can be written."""
        return -math.inf, math.inf

    @property
    def round_steps(self) -> tuple[int, ...]:
        return ROUND_STEPS

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        numbers = self._read_array(values) if isinstance(values, np.ndarray) else None
        if numbers is None:
            numbers = read_each(
                values, lambda x: math.nan if spelling.is_missing(x) else self.parse(x, spelling)
            )
        too_large = np.abs(numbers) > LARGEST_REAL
        if too_large.any():
            index = int(too_large.argmax())
            raise BadCell(index, f"{numbers[index]} is not a finite number within +-{LARGEST_REAL}")
        return numbers

    def _read_array(self, values: np.ndarray) -> np.ndarray | None:
        return np.asarray(values, np.float64) if is_numeric(values) else None

    def parse(self, value: Any, spelling: Spelling) -> float:
        """One value that is not missing. Raises `BadCell`."""
        meaning = spelling.meaning(value)
        if meaning is None or isinstance(meaning, str):
            raise BadCell(0, not_a_number(value))
        return float(meaning)

    def write(self, numbers: np.ndarray, whole: bool, like: Values | None = None) -> np.ndarray:
        """As the column was fitted, or else to go `like` these values of a query."""
        return np.rint(numbers).astype(np.int64) if whole and (abs(numbers) < 2**62).all() else numbers

    def spell(self, number: float) -> str:
        return f"{number:.6g}"

    def spell_all(self, numbers: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(numbers, return_inverse=True)
        return objects([None if math.isnan(x) else self.spell(x) for x in distinct.tolist()])[places]

    def is_valid(self) -> bool:
        return True
