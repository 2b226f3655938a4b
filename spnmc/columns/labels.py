"""What the kinds with labels share: finding a column's labels, and reading and writing their codes."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.columns.column import MAX_CATEGORIES, BadCell, Column, not_a_number, override_hint, read_each
from spnmc.columns.profile import Profile
from spnmc.table.values import (
    LEADING_ZERO,
    Label,
    Spelling,
    Values,
    is_numeric,
    loosely,
    objects,
    tidy,
    unique_keys,
)


@dataclass(frozen=True)
class Labelled(Column):
    """Its numbers are the codes of its labels."""

    labels: tuple[Label, ...] = ()

    @property
    def choices(self) -> tuple[Label, ...]:
        return self.labels

    @cached_property
    def _code_of_meaning(self) -> dict[Any, int]:
        spelling = Spelling()
        return {spelling.meaning(label): code for code, label in enumerate(self.labels)}

    @cached_property
    def _code_of_text(self) -> dict[str, int]:
        return {tidy(label): code for code, label in enumerate(self.labels) if isinstance(label, str)}

    @cached_property
    def _code_of_loose_text(self) -> dict[str, int]:
        return unique_keys({code: loosely(text) for text, code in self._code_of_text.items()})

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        return read_each(values, lambda value: self.read_one(value, spelling))

    def read_one(self, value: Any, spelling: Spelling) -> float:
        if isinstance(value, str) and (code := self._code_of_text.get(tidy(value))) is not None:
            return code
        if spelling.is_missing(value):
            return math.nan
        meaning = spelling.meaning(value)
        if meaning in self._code_of_meaning:
            return self._code_of_meaning[meaning]
        if isinstance(meaning, str) and loosely(meaning) in self._code_of_loose_text:
            return self._code_of_loose_text[loosely(meaning)]
        return self._read_other(value, meaning)

    def _read_other(self, value: Any, meaning: Any) -> float:
        """The number of a value that is none of the labels: one past their codes."""
        if meaning is None or (isinstance(meaning, str) and not self._code_of_text):
            raise BadCell(0, not_a_number(value))
        if isinstance(meaning, float) and math.isinf(meaning):
            raise BadCell(0, f"{value!r} is not a finite number")
        return len(self.labels)

    def is_unseen(self, numbers: np.ndarray) -> np.ndarray:
        return numbers == len(self.labels)

    def value_of(self, number: float) -> Any:
        return (*self.labels, None)[int(number)]

    def write(self, numbers: np.ndarray, like: Values | None = None) -> np.ndarray:
        """A hole, and the code of unseen labels, become NaN or None."""
        labels = self._label_array
        known = numbers < len(labels)
        values = labels[np.where(known, numbers, 0).astype(np.intp)]
        if known.all():
            return values
        return np.where(
            known, values, np.nan if labels.dtype.kind == "f" or _is_small(labels) else np.array(None)
        )

    @cached_property
    def _label_array(self) -> np.ndarray:
        is_exact = not any(isinstance(x, str) or abs(x) >= 2**63 for x in self.labels)
        return np.array(self.labels) if is_exact else objects(self.labels)

    def is_valid(self) -> bool:
        return 0 < len(set(self.labels)) == len(self.labels) <= MAX_CATEGORIES


def _is_small(labels: np.ndarray) -> bool:
    """Whether float64, which can hold a hole, holds each of these too."""
    return is_numeric(labels) and np.abs(labels.astype(float)).max() < 2**53


def find_labels(profile: Profile) -> list[Label]:
    """One label for each meaning, in its commonest spelling: numbers in order, then words."""
    if profile.counts is None:
        raise profile.error(f"more categories than the limit of {MAX_CATEGORIES:,}")
    label_of: dict[Any, Label] = {}
    totals: Counter[Any] = Counter()
    for value, count in (profile.counts + _marks_that_are_labels(profile)).most_common():
        is_word = profile.n_words and isinstance(value, str)  # among words, 1.10 is not 1.1
        meaning = tidy(value) if is_word else profile.spelling.meaning(value)
        label_of.setdefault(meaning, _label(value, meaning, profile.is_from_text))
        totals[meaning] += count
    if profile.declared is None:
        for slip in _slips(profile, totals):
            del label_of[slip]
    return [label_of[meaning] for meaning in sorted(label_of, key=lambda x: (isinstance(x, str), x))]


def _label(value: Any, meaning: Any, is_from_text: bool) -> Label:
    if isinstance(value, str):
        is_code = value.strip().isalpha() or (value.strip().isdigit() and LEADING_ZERO.match(value.strip()))
        if not is_from_text:
            return str(value)
        if isinstance(meaning, str) or is_code:
            return tidy(value)
    elif type(value).__name__ == "bool":
        return bool(value)
    is_whole = isinstance(meaning, float) and meaning.is_integer() and abs(meaning) < 2**53
    return int(meaning) if is_whole else meaning


def _marks_that_are_labels(profile: Profile) -> Counter[str]:
    """Among words, NA or ? is a label if a frame holds it as text, or if it is one code of many."""
    marks: Counter[str] = Counter()
    if profile.n_words and profile.spelling.declared is None:
        if not profile.is_from_text:
            marks.update({x: n for x, n in profile.missing_marks.items() if x not in ("", "nan")})
        elif all(re.fullmatch("[A-Z]{2}", str(x)) for x in profile.counts or ()):
            marks.update({x: n for x, n in profile.missing_marks.items() if x == "NA"})
    for mark in marks:
        profile.notices.append(
            f"{profile.title}: {mark!r} is taken as a label; "
            f"if it marks a missing cell, give --missing {mark!r} (missing=[{mark!r}])"
        )
    return marks


def _slips(profile: Profile, totals: Counter[Any]) -> list[str]:
    """Words that are a commoner word typed another way. Short codes like Aa and AA may well differ."""
    groups = defaultdict(list)
    for meaning, _ in totals.most_common():
        if isinstance(meaning, str):
            groups[loosely(meaning)].append(meaning)
    slips = []
    for text, (usual, *others) in groups.items():
        if others and (len(text) > 2 or text == "no" or 10 * totals[others[0]] <= totals[usual]):
            slips += others
            profile.notices.append(
                f"{profile.title}: {others[0]!r} is read as {usual!r}; "
                f"to keep them apart, give {override_hint(profile.name, 'categorical')}"
            )
        elif others:
            profile.notices.append(f"{profile.title}: {usual!r} and {others[0]!r} are kept apart")
    return slips
