"""Finding a column by its name or position."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.source import Name
from spnmc.table.values import loosely, tidy, unique_keys


class NameFinder:
    """Finds a name as it is spelled or, if only one fits, whatever its case, spaces and underscores."""

    def __init__(self, names: Sequence[Name]) -> None:
        self.names = names
        self.exact = {tidy(str(name)): position for position, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return unique_keys(dict(enumerate(map(self._key, self.names))))

    @staticmethod
    def _key(name: Name) -> str:
        return re.sub(r"[\s_]|(?<=\D)[.-](?=\D)", "", loosely(str(name)))

    def find(self, name: Name) -> int | None:
        position = self.exact.get(tidy(str(name)))
        return self._loose.get(self._key(name)) if position is None else position

    def position(self, column: Any) -> int:
        """The position of a column given by its name, or else by its position, also as text."""
        is_position = isinstance(column, int | np.integer) and int(column) not in self.names
        position = None if is_position else self.find(column)
        if position is None and re.fullmatch(r"-?\d{1,9}", str(column)):
            count = len(self.names)
            position = int(column) % count if -count <= int(column) < count else None
        if position is None:
            raise SpnmcError(f"there is no column {column!r}; the columns are {listed(self.names)}")
        return position


def listed(names: Sequence[Name]) -> str:
    return ", ".join(map(repr, names[:12])) + (f", ... ({len(names)} in all)" if len(names) > 12 else "")
