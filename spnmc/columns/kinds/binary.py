"""A column of two labels, as one bit."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spnmc.columns.column import BadCell, Cell, Column, override_hint
from spnmc.columns.labels import Labelled, find_labels
from spnmc.columns.profile import Profile
from spnmc.table.source import Name
from spnmc.table.types import column_type
from spnmc.table.values import Label

_ONE_BIT = (Cell(),)


@dataclass(frozen=True)
class Binary(Labelled):
    tag = "binary"

    @classmethod
    def zero_one(cls, name: Name, dtype: str) -> Binary:
        return cls(name, dtype, (False, True) if column_type(dtype).family == "bool" else (0, 1))

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        if profile.declared != "binary" and (profile.declared or profile.first_stray):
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

    def _read_other(self, value: Any, meaning: Any) -> float:
        shown = int(value) if isinstance(value, float) and value.is_integer() else value
        raise BadCell(
            0,
            f"{shown!r:.60} in a binary column, which holds {' or '.join(map(repr, self.labels))}: "
            f"correct it, or fit with {override_hint(self.name, 'categorical')}",
        )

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
