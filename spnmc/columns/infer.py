"""Decide each column's kind and labels from its profile."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from spnmc.columns.column import KINDS, MAX_CATEGORIES, Column, not_a_number, override_hint
from spnmc.columns.profile import FEW_NUMBERS, Profile
from spnmc.columns.schema import NameFinder, Schema
from spnmc.errors import SpnmcError
from spnmc.table.source import Name, Source, column_title
from spnmc.table.values import LEADING_ZERO, Label, is_ambiguous_number, loosely, tidy

Kinds = Mapping[Any, str] | str | None

_IDENTIFIER = r"(?i:(.*[\W_])?(id|key)|index|row|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
_QUANTITY = r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,]* ?([^\d\s]{0,6})"


def column_names(source: Source) -> list[Name]:
    """A name for each column: its position where it has none."""
    given = source.names or [""] * source.width
    names: list[Name] = [position if name == "" else name for position, name in enumerate(given)]
    for name, count in Counter(names).items():
        if count > 1:
            raise source.error(f"{count} columns are named {name!r}")
    return names


def declared_kinds(kinds: Kinds, names: list[Name]) -> list[str | None]:
    """The kind that the user gave each column, if any. The key None stands for all other columns."""
    if not isinstance(kinds, Mapping | str | None):
        raise SpnmcError("kinds must be one kind, or a dict from columns to kinds")
    by_column = {None: kinds} if isinstance(kinds, str) else dict(kinds or {})
    for kind in by_column.values():
        if kind not in KINDS:
            raise SpnmcError(f"--kind (kinds=) must be one of {', '.join(KINDS)}, not {kind!r}")
    declared, finder = [by_column.pop(None, None)] * len(names), NameFinder(names)
    for column, kind in by_column.items():
        declared[finder.position(column)] = kind
    return declared


class Inference:
    """`profiles` lacks the columns of numbers that hold nothing but 0 and 1."""

    def __init__(self, source: Source, names: list[Name], profiles: dict[int, Profile]) -> None:
        self.source, self.names, self.profiles = source, names, profiles
        self.notices = list(source.notices)
        self.is_text = not any(source.dtypes)

    def schema(self, declared: list[str | None]) -> Schema:
        kinds = [kind or self._infer_kind(position) for position, kind in enumerate(declared)]
        self._refuse_strays(kinds, declared)
        if set(kinds) <= {"ignore"}:
            raise self.source.error("; ".join(["no column is left to model", *self.notices[-1:]]))
        columns = [self._column(j, kind, declared[j] is not None) for j, kind in enumerate(kinds)]
        source = self.source
        return Schema(
            tuple(columns),
            bool(source.names),
            source.container,
            tuple(self.notices),
            source.spelling.declared,
        )

    def _leave_out(self, position: int, reason: str, kind: str | None = "categorical") -> str:
        name = self.names[position]
        hint = f"; to model it, give {override_hint(name, kind)}" if kind else ""
        self.notices.append(f"{column_title(name)} is left out: {reason}{hint}")
        return "ignore"

    def _infer_kind(self, position: int) -> str:
        profile = self.profiles.get(position)
        if profile is None:
            return "binary"
        if profile.other_type:
            return self._leave_out(position, f"it holds {profile.other_type}, not numbers or text", None)
        if not profile.n_observed:
            if self.source.names is None and not any(p.first_stray for p in self.profiles.values()):
                return "binary"
            return self._leave_out(position, "it is empty", None)
        if profile.first_stray is None:
            return "binary"
        if profile.first_word is not None:
            self._refuse_words_among_numbers(position, profile)
        is_padded = any(
            isinstance(x, str) and x.isdigit() and LEADING_ZERO.match(x) for x in profile.counts or ()
        )
        if profile.n_words or (is_padded and profile.whole) or self.source.is_category(position):
            return self._kind_of_text(position, profile)
        return self._kind_of_numbers(position, profile)

    def _refuse_words_among_numbers(self, position: int, profile: Profile) -> None:
        assert profile.first_word is not None
        row, word = profile.first_word
        is_rare = profile.n_words <= max(1, profile.n_observed // 20) < profile.n_numbers
        is_measured = not profile.whole and profile.n_words < profile.n_numbers
        if is_rare or is_measured or (self.source.spelling.decimal is None and is_ambiguous_number(word)):
            raise self.source.error(
                f"{not_a_number(word)}, in a column of numbers: correct it, list it under --missing "
                f"(missing=), or give {override_hint(self.names[position], 'categorical')}",
                row,
                position,
            )

    def _kind_of_text(self, position: int, profile: Profile) -> str:
        if profile.counts is None:
            return self._leave_out(position, "it has too many different values to be categories", None)
        n_labels = len(profile.counts)
        are_quantities = all(re.fullmatch(_QUANTITY, str(x).strip()) for x in profile.counts)
        if are_quantities and profile.n_words and n_labels > FEW_NUMBERS:
            return self._leave_out(position, "its numbers have units or signs, which must be taken off")
        all_differ = n_labels == profile.n_observed >= 10
        if all_differ or n_labels > max(FEW_NUMBERS, profile.n_observed // 2):
            return self._leave_out(position, "it looks like an identifier or free text")
        return "categorical"

    def _kind_of_numbers(self, position: int, profile: Profile) -> str:
        if not profile.whole:
            return "real"
        name = self.names[position]
        n_distinct = (
            len(set(map(profile.spelling.meaning, profile.counts))) if profile.counts else MAX_CATEGORIES
        )
        is_few = n_distinct <= FEW_NUMBERS
        named_so = bool(self.source.names) and (name == position or re.fullmatch(_IDENTIFIER, str(name)))
        counts_rows = profile.counts_up and profile.lowest in (0, 1) and not is_few
        numbers_rows = counts_rows and (self.is_text or self.source.names)
        if numbers_rows or (named_so and (not is_few or profile.numbers_are_distinct())):
            return self._leave_out(position, "it looks like an identifier", "real")
        is_dense = profile.highest - profile.lowest <= FEW_NUMBERS
        return "categorical" if is_few and (is_dense or 2 * n_distinct <= profile.n_observed) else "real"

    def _refuse_strays(self, kinds: list[str], declared: list[str | None]) -> None:
        """In a table of 0 and 1, a rare other value is likelier a slip than a third category."""
        others = [j for j, kind in enumerate(kinds) if kind not in ("binary", "ignore") and not declared[j]]
        for position in others:
            profile = self.profiles[position]
            n_strays = profile.n_observed - profile.n_zero_one
            if n_strays > max(1, profile.n_observed // 20) or n_strays > profile.n_zero_one:
                return
        for position in others[:1]:
            row, value = self.profiles[position].first_stray or (0, "")
            shown = repr(value) if isinstance(value, str) else f"{value:g}"
            raise self.source.error(
                f"{shown} in a table of 0 and 1: correct it, or give "
                f"{override_hint(self.names[position], kinds[position])}, or one kind for all columns",
                row,
                position,
            )

    def _column(self, position: int, kind: str, is_declared: bool) -> Column:
        name, dtype, profile = self.names[position], self.source.dtypes[position], self.profiles.get(position)
        if kind == "ignore":
            return Column(name, kind)
        if profile is None:
            return Column(
                name, kind, (False, True) if dtype.lower().startswith("bool") else (0, 1), dtype=dtype
            )
        if kind == "real":
            centre, scale, resolution = profile.standardisation()
            return Column(name, kind, (), centre, scale, resolution, profile.whole, dtype)
        has_strays = profile.n_zero_one and profile.first_stray and len(profile.counts or ()) != 2
        if kind == "binary" and (profile.counts is None or has_strays):
            return Column(name, kind, (0, 1), dtype=dtype)  # encoding then names the first stray
        if profile.counts is None:
            raise self.source.error(f"more categories than the limit of {MAX_CATEGORIES:,}", column=position)
        labels = self._labels(position, profile, merge=not is_declared)
        if kind == "binary" and profile.first_stray is None:
            labels = _zero_and_one(labels, profile)
        if not labels or (kind == "binary" and len(labels) != 2):
            raise self.source.error(f"{len(labels)} different values cannot be {kind}", column=position)
        return Column(name, kind, tuple(labels), dtype=dtype)

    def _labels(self, position: int, profile: Profile, merge: bool) -> list[Label]:
        """One label for each meaning, in its commonest spelling: numbers in order, then words."""
        counts = (profile.counts or Counter()) + self._marks_that_are_labels(position, profile)
        label_of: dict[Any, Label] = {}
        totals: Counter[Any] = Counter()
        for value, count in counts.most_common():
            is_word = profile.n_words and isinstance(value, str)  # among words, 1.10 is not 1.1
            meaning = tidy(value) if is_word else profile.spelling.meaning(value)
            label_of.setdefault(meaning, self._label(value, meaning))
            totals[meaning] += count
        if merge:
            for slip in self._slips(position, totals):
                del label_of[slip]
        return [label_of[meaning] for meaning in sorted(label_of, key=lambda x: (isinstance(x, str), x))]

    def _label(self, value: Any, meaning: Any) -> Label:
        if isinstance(value, str):
            is_code = value.strip().isalpha() or (
                value.strip().isdigit() and LEADING_ZERO.match(value.strip())
            )
            if not self.is_text:
                return str(value)
            if isinstance(meaning, str) or is_code:
                return tidy(value)
        elif type(value).__name__ == "bool":
            return bool(value)
        is_whole = isinstance(meaning, float) and meaning.is_integer() and abs(meaning) < 2**53
        return int(meaning) if is_whole else meaning

    def _marks_that_are_labels(self, position: int, profile: Profile) -> Counter[str]:
        """Among words, NA or ? is a label if a frame holds it as text, or if it is one code of many."""
        marks: Counter[str] = Counter()
        if profile.n_words and profile.spelling.declared is None:
            if not self.is_text:
                marks.update({x: n for x, n in profile.missing_marks.items() if x not in ("", "nan")})
            elif all(re.fullmatch("[A-Z]{2}", str(x)) for x in profile.counts or ()):
                marks.update({x: n for x, n in profile.missing_marks.items() if x == "NA"})
        for mark in marks:
            self.notices.append(
                f"{column_title(self.names[position])}: {mark!r} is taken as a label; "
                f"if it marks a missing cell, give --missing {mark!r} (missing=[{mark!r}])"
            )
        return marks

    def _slips(self, position: int, totals: Counter[Any]) -> list[str]:
        """Words that are a commoner word typed another way. Short codes like Aa and AA may well differ."""
        groups = defaultdict(list)
        for meaning, _ in totals.most_common():
            if isinstance(meaning, str):
                groups[loosely(meaning)].append(meaning)
        slips, name = [], self.names[position]
        for text, (usual, *others) in groups.items():
            if others and (len(text) > 2 or text == "no" or 10 * totals[others[0]] <= totals[usual]):
                slips += others
                self.notices.append(
                    f"{column_title(name)}: {others[0]!r} is read as {usual!r}; "
                    f"to keep them apart, give {override_hint(name, 'categorical')}"
                )
            elif others:
                self.notices.append(f"{column_title(name)}: {usual!r} and {others[0]!r} are kept apart")
        return slips


def _zero_and_one(labels: list[Label], profile: Profile) -> list[Label]:
    """Both labels of a binary column, of which only one may have been seen."""
    if len(labels) == 2:
        return labels
    if labels and isinstance(labels[0], str):
        pair: list[Label] = ["0", "1"] if labels[0][0].isdigit() else ["false", "true"]
        pair[profile.spelling.meaning(labels[0]) == 1] = labels[0]
        return pair
    return [False, True] if labels and isinstance(labels[0], bool) else [0, 1]
