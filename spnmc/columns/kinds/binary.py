"""A column of two labels, as one bit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell, Cell, Column, override_hint
from spnmc.columns.labels import Labelled, find_labels
from spnmc.columns.notations.plain import LARGEST_REAL
from spnmc.columns.ordered import log_falloff
from spnmc.columns.profile import Profile
from spnmc.table.source import Name
from spnmc.table.types import column_type
from spnmc.table.values import Label

OTHER_COUNTS = 1e-5
_ONE_BIT = (Cell(),)


@dataclass(frozen=True)
class Binary(Labelled):
    """A count that happened to be 0 or 1 scores any other number as the nearer one, times a small chance."""

    tag = "binary"

    is_count: bool = False

    @classmethod
    def zero_one(cls, name: Name, dtype: str) -> Binary:
        return cls(name, dtype, (False, True) if column_type(dtype).family == "bool" else (0, 1))

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        if profile.declared != "binary" and (profile.declared or profile.first_stray or profile.bounds):
            return None
        has_strays = profile.n_zero_one and profile.first_stray and len(profile.counts or ()) != 2
        if profile.counts is None or has_strays:
            return cls(profile.name, profile.dtype, (0, 1))  # encoding then names the first stray
        labels = find_labels(profile)
        if profile.first_stray is None:
            labels = _zero_and_one(labels, profile)
        if len(labels) != 2:
            raise profile.error(f"{len(labels)} different values cannot be binary")
        return cls(profile.name, profile.dtype, tuple(labels))

    @property
    def cells(self) -> tuple[Cell, ...]:
        return _ONE_BIT

    @cached_property
    def is_zero_one(self) -> bool:
        return self.labels == (0, 1) or list(self._code_of_meaning) == [0, 1]

    def as_count(self) -> Binary:
        return replace(self, is_count=True) if list(map(repr, self.labels)) == ["0", "1"] else self

    def _read_other(self, value: Any, meaning: Any) -> float:
        if self.is_count and isinstance(meaning, int | float) and abs(meaning) <= LARGEST_REAL:
            return meaning
        raise self._refusal(0, value)

    def _refusal(self, index: int, value: Any) -> BadCell:
        shown = int(value) if isinstance(value, float) and value.is_integer() else value
        return BadCell(
            index,
            f"{shown!r:.60} in a binary column, which holds {' or '.join(map(repr, self.labels))}: "
            f"correct it, or fit with {override_hint(self.name, 'categorical')}",
        )

    def check_training(self, numbers: np.ndarray) -> None:
        for index in np.flatnonzero(self.is_unseen(numbers))[:1].tolist():
            raise self._refusal(index, float(numbers[index]))

    def log_remoteness(self, numbers: np.ndarray) -> np.ndarray | float:
        return self.log_jacobian(numbers)

    def is_unseen(self, numbers: np.ndarray) -> np.ndarray:
        return np.abs(numbers - np.rint(numbers.clip(0, 1))) > 0

    def encode(self, numbers: np.ndarray, place: np.ndarray | None = None) -> Sequence[np.ndarray]:
        return [np.rint(numbers.clip(0, 1)) if self.is_count else numbers]

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray | float:
        if not self.is_count:
            return 0.0
        distances = np.abs(numbers - self.encode(numbers)[0])
        return np.where(distances > 0, math.log(OTHER_COUNTS) + log_falloff(distances), 0.0)

    def value_of(self, number: float) -> Any:
        if number in (0, 1):
            return super().value_of(number)
        return int(number) if number.is_integer() else number

    def is_valid(self) -> bool:
        return super().is_valid() and len(self.labels) == 2


def _zero_and_one(labels: list[Label], profile: Profile) -> list[Label]:
    """Both labels of a binary column, of which only one may have been seen."""
    if len(labels) == 2:
        return labels
    if labels and isinstance(labels[0], str):
        pair: list[Label] = ["0", "1"] if labels[0][0].isdigit() else ["false", "true"]
        pair[profile.spelling.meaning(labels[0]) == 1] = labels[0]
        return pair
    return [False, True] if labels and isinstance(labels[0], bool) else [0, 1]
