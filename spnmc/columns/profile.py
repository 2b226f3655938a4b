"""What a column holds, gathered slab by slab in bounded memory."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.columns.column import MAX_CATEGORIES, BadCell, not_a_number, override_hint
from spnmc.columns.notations.finding import DATE_ORDERS, notation_of_type, notations_of_text
from spnmc.columns.notations.moments import DIGITS, Moment, are_digit_dates, as_temporal, seconds_of
from spnmc.columns.notations.plain import LARGEST_REAL, Notation
from spnmc.columns.sample import RowSample
from spnmc.errors import SpnmcError
from spnmc.table.source import Name, Source, column_title
from spnmc.table.values import (
    LEADING_ZERO,
    Spelling,
    Values,
    factorize,
    is_ambiguous_number,
    is_numeric,
    is_temporal,
)

FEW_NUMBERS = 20  # at most this many distinct whole numbers are categories
QUANTITY_KINDS = ("real", "date", "time", "duration", *DATE_ORDERS)
_TEXTS_TRIED = 2000


class Profile:
    """All that a kind is told when it is asked to `infer` a column."""

    def __init__(
        self,
        source: Source,
        position: int,
        name: Name,
        declared: str | None,
        sample_size: int,
        rows: RowSample,
    ) -> None:
        self.source, self.position, self.name, self.declared = source, position, name, declared
        self.spelling, self.dtype, self.sample_size = source.spelling, source.dtypes[position], sample_size
        is_category = declared == "categorical" or source.is_category(position)
        self.max_numbers = MAX_CATEGORIES if is_category else FEW_NUMBERS
        self.in_binary_table = False
        self.bounds: tuple[float, ...] = ()  # as the user gave them
        self.rows = rows
        self._typed: Notation | None = None  # of values that are times by their own type
        self.notices: list[str] = []
        self.counts: Counter[Any] | None = Counter()  # of each observed value; None once there are too many
        self.missing_marks: Counter[str] = Counter()
        self.n_numbers = self.n_words = self.n_zero_one = 0
        self.first_word: tuple[int, Any] | None = None  # its row, and itself
        self.first_stray: tuple[int, Any] | None = None  # the first value that is neither 0 nor 1
        self.other_type = ""  # of a value that is neither number nor text
        self.whole = self.counts_up = True
        self.lowest, self.highest, self._last = math.inf, -math.inf, math.nan
        self._sample, self._stride = np.empty(0), 1  # every stride-th number

    @property
    def n_observed(self) -> int:
        return self.n_numbers + self.n_words

    @property
    def title(self) -> str:
        return column_title(self.name)

    @property
    def is_from_text(self) -> bool:
        return not self.dtype

    @property
    def n_distinct(self) -> int:
        return len(set(map(self.spelling.meaning, self.counts))) if self.counts else MAX_CATEGORIES

    @property
    def holds_labels(self) -> bool:
        """Words, codes such as 007, digits that a frame types as text, or what it types as categories."""
        if type(self.notation) is not Notation:
            return False
        is_padded = any(
            isinstance(x, str) and x.isdigit() and LEADING_ZERO.match(x) for x in self.counts or ()
        )
        family = self.source.type(self.position).family
        return bool(self.n_words or ((is_padded or family == "text") and self.whole) or family == "category")

    @property
    def holds_few_whole_numbers(self) -> bool:
        """Few, and they repeat or lie close together."""
        n_distinct, is_dense = self.n_distinct, self.highest - self.lowest <= FEW_NUMBERS
        is_few = n_distinct <= FEW_NUMBERS and (is_dense or 2 * n_distinct <= self.n_observed)
        return self.whole and is_few and type(self.notation) is Notation

    @property
    def may_be_quantity(self) -> bool:
        return self.declared in QUANTITY_KINDS or (self.declared is None and not self.holds_labels)

    @cached_property
    def notation(self) -> Notation:
        """How its quantities are written, if it has any."""
        notation = self._typed or self._notation_of_text()
        if isinstance(notation, Moment):
            notation = notation.by_month(self._read(notation))
        if self.declared in QUANTITY_KINDS[1:] and notation.kind == "real":
            raise self.error(
                f"its values cannot be read as {self.declared}: write them as 2024-03-01 08:30:00"
            )
        return notation

    def _notation_of_text(self) -> Notation:
        are_few = self.n_distinct <= FEW_NUMBERS and 2 * self.n_distinct <= self.n_observed
        if not self.declared and (are_few or self.source.is_category(self.position)):
            return Notation()
        if not self.n_words:
            are_dates = self.whole and self.declared != "real" and are_digit_dates(self._read(Notation()))
            return Moment(DIGITS) if are_dates and (self.n_numbers >= 5 or self.declared) else Notation()
        distinct = list(self.counts or factorize(self.rows.column(self.position))[0])
        tried = [x for x in distinct[:: 1 + len(distinct) // _TEXTS_TRIED] if not self.spelling.is_missing(x)]
        found = notations_of_text(tried, self.spelling, self.declared)
        if len(found) > 1 and found[0].kind == "date":
            hints = [override_hint(self.name, order) for order in DATE_ORDERS]
            raise self.error(
                f"in {tried[0]!r}, the day or the month may come first: give {' or '.join(hints)}"
            )
        if len(found) > 1:
            raise self.error(
                f"the comma in {tried[0]!r} may mark decimals or thousands: give --decimal , or . (decimal=)"
            )
        return found[0] if found else Notation()

    @cached_property
    def numbers(self) -> np.ndarray:
        """Its observed numbers, or a sample of them."""
        return self._read(self.notation)

    def _read(self, notation: Notation) -> np.ndarray:
        """What cannot be read is passed over: encoding the table then names its row."""
        if not self.n_words:
            ends = [
                end for end in (self.lowest, self.highest) if self._stride > 1 and end not in self._sample
            ]
            numbers = np.append(self._sample, ends)
            numbers = numbers[np.abs(numbers) <= LARGEST_REAL]
            return notation.read(
                as_temporal(numbers, notation.numpy_kind) if self._typed else numbers, self.spelling
            )
        if self.counts is None:
            distinct, places = factorize(self.rows.column(self.position))
            counts = np.bincount(places, minlength=len(distinct))
        else:
            distinct, counts = list(self.counts), np.array(list(self.counts.values()))
            counts = -(-counts * self.sample_size // max(counts.sum(), self.sample_size))
        try:
            numbers = notation.read(distinct, self.spelling)
        except BadCell:
            numbers = np.array([_read_or_hole(notation, value, self.spelling) for value in distinct])
        return np.repeat(numbers, counts * ~np.isnan(numbers))

    def error(self, message: str, row: int | None = None) -> SpnmcError:
        return self.source.error(message, row, self.position)

    def refuse_words_among_numbers(self) -> None:
        if self.first_word is None:
            return
        row, word = self.first_word
        is_rare = self.n_words <= max(1, self.n_observed // 20) < self.n_numbers
        is_measured = not self.whole and self.n_words < self.n_numbers
        if is_rare or is_measured or (self.spelling.decimal is None and is_ambiguous_number(word)):
            raise self.error(
                f"{not_a_number(word)}, in a column of numbers: correct it, list it under --missing "
                f"(missing=), or give {override_hint(self.name, 'categorical')}",
                row,
            )

    def add(self, values: Values, row_numbers: Sequence[int]) -> None:
        if is_temporal(values) and len(values) and not self.n_words and self.declared != "categorical":
            self._typed = notation_of_type(values[0], self.source.type(self.position).family)
            values = seconds_of(np.asarray(values))
            self.first_stray = self.first_stray or (row_numbers[0], 0.0)
        if is_numeric(values):
            numbers = np.asarray(values, np.float64)
            is_observed = ~np.isnan(numbers)
            if self.counts is not None:
                distinct, counts = np.unique(np.asarray(values)[is_observed], return_counts=True)
                too_many = len(distinct) > self.max_numbers and not self.n_words
                self._count(None if too_many else dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        else:
            numbers, is_observed = self._add_objects(values, row_numbers)
        is_stray = is_observed & (numbers != 0) & (numbers != 1)
        self.n_zero_one += int(is_observed.sum() - is_stray.sum())
        if self.first_stray is None and is_stray.any():
            self.first_stray = row_numbers[is_stray.argmax()], values[is_stray.argmax()]
        self._add_numbers(numbers[~np.isnan(numbers)])

    def add_zeros_and_ones(self, n_zeros: int, n_ones: int) -> None:
        self.add(np.repeat(np.array([0, 1], np.uint8), [n_zeros, n_ones]), ())

    def _add_objects(self, values: Values, row_numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Count the cells, and return each one's number (or NaN) and whether it is observed."""
        distinct, places = factorize(values)
        numbers, is_word, seen = np.full(len(distinct), np.nan), np.zeros(len(distinct), bool), {}
        for place, (value, count) in enumerate(zip(distinct, np.bincount(places).tolist(), strict=True)):
            if self.spelling.is_missing(value):
                if isinstance(value, str):
                    self.missing_marks[value.strip()] += count
                continue
            meaning = self.spelling.meaning(value)
            if meaning is None and self.declared != "categorical" and (typed := notation_of_type(value, "")):
                self._typed, meaning = typed, ""  # counted like a word
            if meaning is None:
                self.other_type = type(value).__name__
                continue
            seen[value] = count
            if isinstance(meaning, str):
                is_word[place] = True
            else:
                numbers[place] = meaning
        numbers, is_word = numbers[places], is_word[places]
        self.n_words += int(is_word.sum())
        if self.first_word is None and is_word.any():
            self.first_word = row_numbers[is_word.argmax()], values[is_word.argmax()]
        self._count(seen)
        return numbers, is_word | ~np.isnan(numbers)

    def _count(self, counts: dict[Any, int] | None) -> None:
        if self.counts is not None and counts is not None:
            self.counts.update(counts)
        if counts is None or len(self.counts or ()) > MAX_CATEGORIES:
            self.counts = None

    def _add_numbers(self, numbers: np.ndarray) -> None:
        if not len(numbers):
            return
        self.whole = self.whole and bool((numbers == np.rint(numbers)).all())
        if self.counts_up:
            follows = not self.n_numbers or numbers[0] == self._last + 1
            self.counts_up = bool(follows and (numbers[1:] == numbers[:-1] + 1).all())
        self.lowest = min(self.lowest, float(numbers.min()))
        self.highest = max(self.highest, float(numbers.max()))
        self._last = numbers[-1]
        self._sample = np.concatenate([self._sample, numbers[-self.n_numbers % self._stride :: self._stride]])
        self.n_numbers += len(numbers)
        while len(self._sample) > self.sample_size:  # an odd factor, so as not to follow alternating rows
            self._sample, self._stride = self._sample[::3].copy(), 3 * self._stride

    def numbers_are_distinct(self) -> bool:
        return len(np.unique(self._sample)) == len(self._sample)


def _read_or_hole(notation: Notation, value: Any, spelling: Spelling) -> float:
    try:
        return notation.read([value], spelling)[0]
    except BadCell:
        return math.nan
