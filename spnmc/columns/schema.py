"""The user's columns, and where their cells are in the model."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.columns.column import Column
from spnmc.columns.holes import HoleTree
from spnmc.columns.kinds import KINDS, Binary
from spnmc.columns.names import NameFinder
from spnmc.columns.ordered import Ordered
from spnmc.columns.records import from_record, reader, to_record
from spnmc.columns.relations.copies import Copy
from spnmc.columns.relations.relation import Draft, Relation
from spnmc.columns.relations.sums import Sum
from spnmc.errors import SpnmcError
from spnmc.table.containers import CONTAINERS, build
from spnmc.table.source import Name, column_title

_LISTED_COLUMNS, _LISTED_RELATIONS = 40, 15

Numbers = list[np.ndarray]  # of some rows: an array for each modelled column


@dataclass(frozen=True)
class Schema:
    """A column's *position* counts all the user's columns, and its *index* only the modelled ones."""

    columns: tuple[Column, ...]  # in the user's order, those left out included
    named: bool = False  # otherwise each column's name is its position
    container: str = "array"  # the kind of table that was fitted
    notices: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None  # marks of a missing cell given in training; queries keep them
    relations: tuple[Relation, ...] = ()
    holes: tuple[HoleTree, ...] = ()

    @classmethod
    def binary(cls, n_columns: int) -> Schema:
        return cls(tuple(Binary.zero_one(j, "uint8") for j in range(n_columns)))

    @cached_property
    def positions(self) -> list[int]:
        return [position for position, column in enumerate(self.columns) if column.cells]

    @cached_property
    def modelled(self) -> list[Column]:
        return [self.columns[position] for position in self.positions]

    @property
    def n_columns(self) -> int:
        return len(self.positions)

    @cached_property
    def names(self) -> list[Name]:
        return [column.name for column in self.modelled]

    @cached_property
    def _cells(self) -> list[tuple[int, Any]]:
        """Each cell with its column's index, in the model's order: bits, then levels, then reals."""
        cells = [(index, cell) for index, column in enumerate(self.modelled) for cell in column.cells]
        return sorted(cells, key=lambda pair: 2 if pair[1].resolution else pair[1].levels > 0)

    @property
    def n_cells(self) -> int:
        return len(self._cells)

    @cached_property
    def owner(self) -> np.ndarray:
        """The index of each cell's column."""
        return np.array([index for index, _ in self._cells], int)

    @cached_property
    def cells_of(self) -> list[list[int]]:
        """The numbers of each column's cells, which it must list in the model's order."""
        cells_of: list[list[int]] = [[] for _ in self.modelled]
        for cell, (index, _) in enumerate(self._cells):
            cells_of[index].append(cell)
        return cells_of

    @cached_property
    def layout(self) -> CellLayout:
        levels = np.array([cell.levels for _, cell in self._cells if cell.levels], np.int32)
        resolution = np.array([cell.resolution for _, cell in self._cells if cell.resolution], np.float64)
        return CellLayout(self.n_cells - len(levels) - len(resolution), levels, resolution)

    @cached_property
    def finder(self) -> NameFinder:
        return NameFinder([column.name for column in self.columns])

    def index(self, column: Any) -> int:
        """The index of the column with this name, or at this position."""
        position = self.finder.position(column)
        if not self.columns[position].cells:
            raise SpnmcError(f"{column_title(self.columns[position].name)} was left out of the model")
        return self.positions.index(position)

    def column(self, column: Any) -> Column:
        return self.modelled[self.index(column)]

    def pack(self, matrix: np.ndarray) -> Cells:
        """A matrix [rows, cells], in which NaN is missing."""
        return Cells.from_matrix(matrix, self.layout.levels, self.layout.resolution)

    def encode(self, numbers: Numbers) -> Cells:
        by_cell = np.empty((self.n_cells, len(numbers[0])), np.float32)
        for column, cells, own in zip(self.modelled, self.cells_of, numbers, strict=True):
            by_cell[cells] = column.encode(own)
        return self.pack(by_cell.T)

    def decode(self, matrix: np.ndarray) -> Numbers:
        """A matrix [rows, cells] that the circuit made, as numbers."""
        return [column.decode(cells) for column, cells in self._by_column(matrix)]

    def recover(self, cells: Cells) -> Numbers:
        """The numbers of encoded rows, to float32's precision."""
        return [column.recover(own) for column, own in self._by_column(cells.to_matrix())]

    def _by_column(self, matrix: np.ndarray) -> Iterator[tuple[Column, np.ndarray]]:
        by_cell = np.ascontiguousarray(matrix.T)
        for column, cells in zip(self.modelled, self.cells_of, strict=True):
            yield column, by_cell[cells[0], None] if len(cells) == 1 else by_cell[cells]

    @cached_property
    def copies(self) -> dict[int, Copy]:
        """By the cell that says which column is copied."""
        return {self.cells_of[r.members[0]][-2]: r for r in self.relations if isinstance(r, Copy)}

    def finish(self, matrix: np.ndarray, known: Numbers, rng: np.random.Generator | None = None) -> Numbers:
        """Rows that the circuit completed, as numbers. `known` has what it was given: one row, or each."""
        return self.mended(self.decode(matrix), known, self.sources(matrix), rng)

    def sources(self, matrix: np.ndarray) -> dict[int, np.ndarray]:
        """For each column that may copy another, the cell that says which."""
        return {copy.members[0]: matrix[:, cell] for cell, copy in self.copies.items()}

    def mended(
        self,
        numbers: Numbers,
        known: Numbers,
        sources: dict[int, np.ndarray],
        rng: np.random.Generator | None,
    ) -> Numbers:
        """With what is `known` exactly as it was, and the rest changed so that the relations hold."""
        if not self.layout.n_reals and not self.relations:
            return numbers
        is_free = list(map(np.isnan, known))
        numbers = list(map(np.where, is_free, numbers, known))
        draft, sums = (
            Draft(self.modelled, numbers, is_free, sources, rng),
            [r for r in self.relations if isinstance(r, Sum)],
        )
        for total in sums + sums[::-1]:
            total.settle(draft)
        for relation in self.relations:
            relation.mend(draft)
        return numbers

    def implied(self, index: int, known: Numbers) -> np.ndarray:
        """The column's number in each row whose other numbers fix it by a sum, and NaN elsewhere."""
        column, implied = self.modelled[index], np.full(len(known[index]), np.nan)
        for relation in self.relations:
            if isinstance(relation, Sum) and index in relation.members and isinstance(column, Ordered):
                solved = column.nearest(relation.solve(relation.members.index(index), known))
                implied = np.where(np.isnan(implied), solved, implied)
        return implied

    def log_jacobian(self, numbers: Numbers) -> np.ndarray:
        """What turns each row's log density of cells into that of its values."""
        pairs = zip(self.modelled, numbers, strict=True)
        return np.sum(
            [np.where(np.isnan(own), 0.0, column.log_jacobian(own)) for column, own in pairs], axis=0
        )

    def log_remoteness(self, numbers: Numbers) -> np.ndarray:
        """[rows, columns]: how far out each number is, where its cells do not say."""
        remoteness = np.zeros((len(numbers[0]), self.n_columns), np.float32)
        for index, (column, own) in enumerate(zip(self.modelled, numbers, strict=True)):
            if np.ndim(each := column.log_remoteness(own)):
                remoteness[:, index] = np.nan_to_num(each)
        return remoteness

    def table(self, numbers: Numbers) -> Any:
        """The kind of table that was fitted, without the columns left out."""
        values = [column.write(own) for column, own in zip(self.modelled, numbers, strict=True)]
        return build(self.container, self.names, self.named, values, [c.dtype for c in self.modelled])

    def describe(self) -> list[str]:
        """Lines to print: the count of each kind, then the columns of a mixed table. See also `notices`."""
        counts = Counter(column.kind for column in self.columns)
        in_order = sorted(counts, key=lambda kind: (kind == "ignore", kind))
        kinds = [f"{counts[kind]:,} {kind.replace('ignore', 'left out')}" for kind in in_order]
        lines = [f"columns: {', '.join(kinds)}"]
        shown = [c for c in self.columns if c.kind != "binary" or 2 * counts["binary"] <= len(self.columns)]
        titles = [str(c.name) if str(c.name).isprintable() else repr(c.name) for c in shown[:_LISTED_COLUMNS]]
        width = max(map(len, titles), default=0)
        lines += [f"  {title:<{width}}  {c.describe()}" for title, c in zip(titles, shown, strict=False)]
        if len(shown) > _LISTED_COLUMNS:
            lines.append(f"  ... and {len(shown) - _LISTED_COLUMNS:,} more")
        for relation in self.relations[:_LISTED_RELATIONS]:
            lines.append(
                f"  kept in samples: {relation.describe([repr(self.names[j]) for j in relation.members])}"
            )
        if len(self.relations) > _LISTED_RELATIONS:
            lines.append(f"  ... and {len(self.relations) - _LISTED_RELATIONS:,} more relations")
        return lines

    def to_json(self) -> str:
        return json.dumps({field.name: to_record(getattr(self, field.name)) for field in fields(self)})

    @classmethod
    def from_json(cls, text: str | bytes) -> Schema:
        kinds = {kind.tag: kind for kind in KINDS}
        try:
            record = json.loads(text)
            schema = cls(
                tuple(from_record(kinds[column.pop("kind")], column) for column in record["columns"]),
                record["named"],
                record["container"],
                tuple(map(str, record["notices"])),
                None if record.get("missing") is None else tuple(map(str, record["missing"])),
                reader(tuple[Relation, ...])(record.get("relations", [])),
                reader(tuple[HoleTree, ...])(record.get("holes", [])),
            )
            is_valid = schema._is_valid()
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            is_valid = False
        if not is_valid:
            raise SpnmcError("the stored description of the table's columns is damaged")
        return schema

    def _is_valid(self) -> bool:
        are_distinct = len({column.name for column in self.columns}) == len(self.columns)
        members = [j for r in self.relations for j in r.members] + [j for t in self.holes for j in t.members]
        return (
            are_distinct
            and self.container in CONTAINERS
            and self.n_columns > 0
            and all(0 <= index < self.n_columns for index in members)
            and all(r.suits([self.modelled[index] for index in r.members]) for r in self.relations)
        )
