"""The user's columns, and how they map to the model's."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.columns.column import KINDS, MAX_CATEGORIES, MODELLED_KINDS, BadCell, Column
from spnmc.errors import SpnmcError
from spnmc.table.containers import CONTAINERS, build
from spnmc.table.source import Name, column_title
from spnmc.table.values import Spelling, loosely, tidy, unique_keys

_LISTED_COLUMNS = 40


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


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]  # in the user's order, those left out included
    named: bool = False  # otherwise each column's name is its position
    container: str = "array"  # the kind of table that was fitted
    notices: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None  # marks of a missing cell given in training; queries keep them

    @classmethod
    def binary(cls, n_columns: int) -> Schema:
        return cls(tuple(Column(j, "binary", (0, 1), dtype="uint8") for j in range(n_columns)))

    @cached_property
    def positions(self) -> list[int]:
        """Each model column's position in the user's table."""
        return [j for kind in MODELLED_KINDS for j, column in enumerate(self.columns) if column.kind == kind]

    @cached_property
    def modelled(self) -> list[Column]:
        """The columns in the model's order: binary, then categorical, then real."""
        return [self.columns[position] for position in self.positions]

    @property
    def n_columns(self) -> int:
        return len(self.positions)

    @cached_property
    def names(self) -> list[Name]:
        return [column.name for column in self.modelled]

    @cached_property
    def levels(self) -> np.ndarray:
        return np.array([len(c.labels) + 1 for c in self.modelled if c.kind == "categorical"], np.int32)

    @cached_property
    def resolution(self) -> np.ndarray:
        return np.array([c.resolution for c in self.modelled if c.kind == "real"], np.float64)

    @cached_property
    def log_jacobian(self) -> np.ndarray:
        """What each observed cell adds to a log density to put it in the user's unit."""
        return np.array([-math.log(c.scale) if c.kind == "real" else 0.0 for c in self.modelled])

    @cached_property
    def finder(self) -> NameFinder:
        return NameFinder([column.name for column in self.columns])

    def index(self, column: Any) -> int:
        """The model's number for the column with this name, or at this position in the user's table."""
        position = self.finder.position(column)
        if self.columns[position].kind == "ignore":
            raise SpnmcError(f"{column_title(self.columns[position].name)} was left out of the model")
        return self.positions.index(position)

    def encode_given(self, given: Mapping[Any, Any]) -> np.ndarray:
        """One encoded row, float32 [model columns], that is NaN but for the given values."""
        row = np.full(self.n_columns, np.nan, np.float32)
        for name, value in given.items():
            index = self.index(name)
            column = self.modelled[index]
            try:
                row[index] = column.encode([value], Spelling(None))[0]
            except BadCell as bad:
                raise SpnmcError(f"given {column_title(column.name)}: {bad}") from None
            if column.kind == "categorical" and row[index] == len(column.labels):
                raise SpnmcError(
                    f"given {column_title(column.name)}: {value!r} was not seen in training "
                    f"({column.describe()})"
                )
        return row

    def decode(self, matrix: np.ndarray) -> Any:
        """Encoded rows as the kind of table that was fitted, without the columns left out."""
        order = np.argsort(self.positions)
        columns = [self.modelled[index] for index in order]
        by_column = np.ascontiguousarray(matrix.T)
        values = [self.modelled[index].decode(by_column[index]) for index in order]
        return build(
            self.container, [c.name for c in columns], self.named, values, [c.dtype for c in columns]
        )

    def describe(self) -> list[str]:
        """Lines to print: the count of each kind, then the columns of a mixed table. See also `notices`."""
        counts = Counter(column.kind for column in self.columns)
        kinds = [f"{counts[kind]:,} {kind.replace('ignore', 'left out')}" for kind in KINDS if counts[kind]]
        lines = [f"columns: {', '.join(kinds)}"]
        shown = [c for c in self.columns if c.kind != "binary" or 2 * counts["binary"] <= len(self.columns)]
        titles = [str(c.name) if str(c.name).isprintable() else repr(c.name) for c in shown[:_LISTED_COLUMNS]]
        width = max(map(len, titles), default=0)
        lines += [f"  {title:<{width}}  {c.describe()}" for title, c in zip(titles, shown, strict=False)]
        if len(shown) > _LISTED_COLUMNS:
            lines.append(f"  ... and {len(shown) - _LISTED_COLUMNS:,} more")
        return lines

    def to_json(self) -> str:
        columns = [
            {f.name: getattr(column, f.name) for f in fields(Column) if getattr(column, f.name) != f.default}
            for column in self.columns
        ]
        return json.dumps({f.name: getattr(self, f.name) for f in fields(self)} | {"columns": columns})

    @classmethod
    def from_json(cls, text: str | bytes) -> Schema:
        try:
            record = json.loads(text)
            columns = tuple(Column(**{**c, "labels": tuple(c.get("labels", ()))}) for c in record["columns"])
            missing = None if record.get("missing") is None else tuple(map(str, record["missing"]))
            schema = cls(
                columns, record["named"], record["container"], tuple(map(str, record["notices"])), missing
            )
            is_valid = all(map(_is_valid, columns)) and schema.container in CONTAINERS and schema.n_columns
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            is_valid = False
        if not is_valid or len({column.name for column in columns}) < len(columns):
            raise SpnmcError("the stored description of the table's columns is damaged")
        return schema


def _is_valid(column: Column) -> bool:
    n_labels = {"binary": range(2, 3), "categorical": range(1, MAX_CATEGORIES + 1)}.get(column.kind, range(1))
    return (
        column.kind in KINDS
        and isinstance(column.name, str | int)
        and isinstance(column.dtype, str)
        and all(isinstance(label, str | int | float) for label in column.labels)
        and len(set(column.labels)) == len(column.labels)
        and len(column.labels) in n_labels
        and math.isfinite(column.centre)
        and 0 < column.scale < math.inf
        and 0 < column.resolution < math.inf
    )
