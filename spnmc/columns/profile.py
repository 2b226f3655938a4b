"""What a column holds, gathered slab by slab in bounded memory."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from spnmc.columns.column import MAX_CATEGORIES, not_a_number, override_hint
from spnmc.errors import SpnmcError
from spnmc.table.source import Name, Source, column_title
from spnmc.table.values import LEADING_ZERO, Values, factorize, is_ambiguous_number, is_numeric

FEW_NUMBERS = 20  # at most this many distinct whole numbers are categories
_MAD_TO_DEVIATION = 1.4826
_TIE_FLOOR = 0.2
_FINEST_RESOLUTION = 1e-4


class Profile:
    """All that a kind is told when it is asked to `infer` a column."""

    def __init__(
        self, source: Source, position: int, name: Name, declared: str | None, sample_size: int
    ) -> None:
        self.source, self.position, self.name, self.declared = source, position, name, declared
        self.spelling, self.dtype, self.sample_size = source.spelling, source.dtypes[position], sample_size
        is_category = declared == "categorical" or source.is_category(position)
        self.max_numbers = MAX_CATEGORIES if is_category else FEW_NUMBERS
        self.in_binary_table = False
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
        """Words, codes such as 007, or what a frame types as categories."""
        is_padded = any(
            isinstance(x, str) and x.isdigit() and LEADING_ZERO.match(x) for x in self.counts or ()
        )
        return bool(self.n_words or (is_padded and self.whole) or self.source.is_category(self.position))

    @property
    def holds_few_whole_numbers(self) -> bool:
        """Few, and they repeat or lie close together."""
        n_distinct, is_dense = self.n_distinct, self.highest - self.lowest <= FEW_NUMBERS
        return self.whole and n_distinct <= FEW_NUMBERS and (is_dense or 2 * n_distinct <= self.n_observed)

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

    def standardisation(self) -> tuple[float, float, float]:
        """Centre, scale and standardised resolution. A change of unit changes only the first two."""
        sample = self._sample[np.abs(self._sample) < 1e301]  # the rest are refused when encoded
        if not len(sample):
            return 0.0, 1.0, 1.0
        centre = float(np.median(sample))
        deviations = np.abs(sample - centre)
        deviations = deviations[deviations > 1e-14 * abs(centre)]  # of a mostly-zero column, the rest count
        span = min(self.highest - self.lowest, 1e300)
        if len(deviations):
            scale = _MAD_TO_DEVIATION * float(np.median(deviations))
        else:
            scale = span if span > 1e-14 * abs(centre) else abs(centre) or 1.0
        with np.errstate(over="ignore"):
            distinct, counts = np.unique(((sample - centre) / scale).clip(-1e15, 1e15), return_counts=True)
        gap = float(np.median(np.diff(distinct))) if len(distinct) > 1 else 1.0
        # A density is capped at 1.4 / resolution, so the floor keeps a tied value's below 1.4 / 0.2.
        floor = _TIE_FLOOR * counts.max() / len(sample)
        return centre, scale, float(np.float32(min(max(gap, floor, _FINEST_RESOLUTION), 1.0)))
