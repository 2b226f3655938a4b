"""What a user may ask of a column (a value, a range or a set), as the numbers and the boxes that meet it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell, Column
from spnmc.columns.lone_rows import read_value
from spnmc.columns.ordered import Box, Ordered
from spnmc.columns.ranks import label_ranks, order_of, upper_edges
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.table.source import column_title
from spnmc.table.values import Spelling

Span = tuple[float, float]  # of numbers, with both ends
_ENDS = (-math.inf, math.inf)
_SPELLING = Spelling(None)


@dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included: numbers, dates or ordered labels. None leaves an end open."""

    low: Any = None
    high: Any = None


@dataclass(frozen=True)
class Condition:
    """Some numbers of one column."""

    column: Column
    spans: tuple[Span, ...]  # rising and disjoint
    is_value: bool = False  # as evidence, it is then a point, like a row's cell

    def __and__(self, other: Condition) -> Condition:
        pairs = itertools.product(self.spans, other.spans)
        overlaps = [(max(first[0], second[0]), min(first[1], second[1])) for first, second in pairs]
        spans = tuple((low, high) for low, high in overlaps if low <= high)
        return Condition(self.column, spans, bool(spans) and (self.is_value or other.is_value))

    def __invert__(self) -> Condition:
        lows = [-math.inf, *(_beside(self.column, high, 1) for _, high in self.spans)]
        highs = [*(_beside(self.column, low, -1) for low, _ in self.spans), math.inf]
        gaps = zip(lows, highs, strict=True)
        return Condition(
            self.column, tuple((a, b) for a, b in gaps if a <= b and a < math.inf and b > -math.inf)
        )

    def holds(self, numbers: np.ndarray) -> np.ndarray:
        lows, highs = np.array([(-math.inf, math.nan), *self.spans]).T
        return numbers <= highs[np.searchsorted(lows, numbers, "right") - 1]

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        """Brings back the numbers that rounding, of a float32 z or to a step, has carried over an end."""
        if not isinstance(column := self.column, Ordered):
            return numbers
        lows, highs = np.array(self.spans).T
        place = np.searchsorted(highs[:-1] / 2 + lows[1:] / 2, numbers)
        low, high = lows[place], highs[place]
        inside = numbers.clip(low, high)
        if column.step:
            inside = column.nearest(inside)
            inside = column.nearest(inside + column.step * ((inside < low) * 1.0 - (inside > high)))
        return np.where(self.holds(numbers), numbers, inside)

    def boxes(self) -> list[Box]:
        """Few and disjoint, by the column's own cells."""
        column = self.column
        if not isinstance(column, Ordered):
            codes = set(np.flatnonzero(self.holds(column.choice_numbers)).tolist())
            return [{0: codes}] if codes else []
        atoms: set[int] = set()
        others: list[Box] = []
        for box in (box for span in self._spans_of_cells() for box in column.boxes(*span)):
            if column.atoms and list(box) == [0]:
                atoms |= set(box[0])  # type: ignore[arg-type]
            elif others and (both := _joined(others[-1], box)):
                others[-1] = both
            else:
                others.append(box)
        if atoms and [list(box.values()) for box in others] == [[{len(column.atoms)}, _ENDS]]:
            return [{0: atoms | {len(column.atoms)}}]
        return [{0: atoms}, *others] if atoms else others

    def _spans_of_cells(self) -> Sequence[Span]:
        """Labels on a real cell share out the numbers between them."""
        if not (self.column.choices and self.column.cells[-1].resolution):
            return self.spans
        labels = np.sort(self.column.choice_numbers)
        highs = upper_edges(self.column, labels).tolist()
        lows = [-math.inf, *(_beside(self.column, high, 1) for high in highs[:-1])]
        return list(itertools.compress(zip(lows, highs, strict=True), self.holds(labels)))


def _beside(column: Column, number: float, side: int) -> float:
    """Past the number by more than a rounding error, and by less than a step."""
    step = column.step if isinstance(column, Ordered) else 0.0
    return math.nextafter(number + side * 1e-3 * step, side * math.inf) if math.isfinite(number) else number


def _joined(first: Box, second: Box) -> Box | None:
    """One box for two whose intervals meet, and which are otherwise alike."""
    last = max(first)
    (start, end), (next_start, next_end) = first[last], second[last]
    is_next = math.isclose(end, next_start, abs_tol=1e-12) and first | {last: ()} == second | {last: ()}
    return first | {last: (start, next_end)} if is_next else None


def read_conditions(schema: Schema, asked: Any, role: str) -> dict[int, Condition]:
    """By each column's index. `role` is the argument's name. A missing value is no evidence."""
    if not isinstance(asked, Mapping | None):
        raise SpnmcError(f"{role} must be a dict of {{column: value}}, not {asked!r:.60}")
    found: dict[int, Condition] = {}
    for name, wanted in (asked or {}).items():
        index = schema.index(name)
        if (condition := read_condition(schema.modelled[index], wanted, role)) is not None:
            add_condition(found, index, condition, role)
    return found


def add_condition(found: dict[int, Condition], index: int, condition: Condition, role: str) -> None:
    both = found[index] & condition if index in found else condition
    if index in found and not both.spans:
        clash = "two values" if found[index].is_value and condition.is_value else "two conditions"
        raise refusal(condition.column, role, f"{clash} that exclude each other")
    found[index] = both


def refusal(column: Column, role: str, problem: str) -> SpnmcError:
    return SpnmcError(f"{role} {column_title(column.name)}: {problem}")


def read_condition(column: Column, wanted: Any, role: str) -> Condition | None:
    if isinstance(wanted, Condition):
        return wanted
    try:
        if isinstance(wanted, Range):
            return _read_range(column, wanted)
        if not isinstance(wanted, str | bytes | int | float) and np.iterable(wanted):
            is_list = bool(column.choices) and not isinstance(wanted, tuple)  # (1, 5) may mean a range
            return _read_set(column, wanted, is_plain=is_list or isinstance(wanted, Set | range))
        number = _read_value(column, wanted, may_be_missing=role == "given")
    except BadCell as bad:
        raise refusal(column, role, str(bad)) from None
    return None if math.isnan(number) else Condition(column, ((number, number),), is_value=True)


def _read_value(
    column: Column, value: Any, may_be_missing: bool = False, may_be_unseen: bool = False
) -> float:
    number = read_value(column, value, _SPELLING)
    if not may_be_unseen and column.is_unseen(np.array([number]))[0]:
        raise BadCell(0, f"{value!r} was not seen in training ({column.describe()})")
    if math.isnan(number) and not may_be_missing:
        raise BadCell(0, f"{value!r} marks a missing cell, which is no value")
    return number


def _read_set(column: Column, values: Iterable[Any], is_plain: bool) -> Condition:
    if not is_plain:
        raise BadCell(0, f"{values!r:.60} is ambiguous: give a spnmc.Range(low, high), or a set of values")
    numbers = sorted({_read_value(column, value) for value in values})
    if not numbers:
        raise BadCell(0, "the set is empty")
    return Condition(column, tuple((number, number) for number in numbers))


def _read_range(column: Column, wanted: Range) -> Condition:
    ranks = None if isinstance(column, Ordered) else label_ranks(column)
    if ranks is None and not isinstance(column, Ordered):
        raise BadCell(0, f"its labels have no order, so give a set of them ({column.describe()})")
    low, high = _read_end(column, wanted.low, -math.inf), _read_end(column, wanted.high, math.inf)
    if low > high:
        raise BadCell(0, f"the range from {wanted.low!r} to {wanted.high!r} is empty")
    if ranks is None:
        return Condition(column, ((low, high),))
    codes = np.flatnonzero((low <= ranks) & (ranks <= high)).tolist()
    return Condition(column, tuple((code, code) for code in codes))


def _read_end(column: Column, end: Any, open_end: float) -> float:
    """As a number of an ordered column, or else as a rank among the labels."""
    if end is None or (isinstance(end, float) and math.isinf(end)):
        return open_end if end is None else end
    if categories := order_of(column):
        # The frame's order may have labels that no training row had.
        meanings = list(map(_SPELLING.meaning, categories))
        if _SPELLING.meaning(end) not in meanings:
            raise BadCell(0, f"{end!r} is none of its labels, which are in order {list(categories)!r:.200}")
        place = meanings.index(_SPELLING.meaning(end))
        if not isinstance(column, Ordered):
            return place
        before = [categories.index(label) < place for label in column.choices]
        return sum(before) - 0.5 * (categories[place] not in column.choices)
    if isinstance(column, Ordered):
        return _read_value(column, end, may_be_unseen=True)
    if not isinstance(number := _SPELLING.meaning(end), int | float) or math.isnan(number):
        raise BadCell(0, f"{end!r:.60} is not a number")
    return number
