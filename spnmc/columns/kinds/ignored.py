"""A column that is left out of the model, and passes through queries."""

from __future__ import annotations

import re
from dataclasses import dataclass

from spnmc.columns.column import Cell, Column, override_hint
from spnmc.columns.notations.plain import Notation
from spnmc.columns.profile import FEW_NUMBERS, Profile

_IDENTIFIER = r"(?i:(.*[\W_])?(id|key)|index|row|unnamed: \d+|__index_level_\d+__)|.*[a-z](Id|ID)"
_MAYBE_IDENTIFIER = r"(?i).+(id|key)"  # if its numbers all differ, and it is no plain word
_PLAIN_WORDS = r"(?i).*([psl]aid|acid|lipid|steroid|valid|solid|liquid|fluid|hybrid|covid|grid|\b[abm]id)"
_ADDRESS = r"[^@\s]+@[^@\s]+\.[^@\s.]+"
_QUANTITY = r"[-+(]?[$€£¥]? ?[-+]?\d[\d.,]* ?([^\d\s]{0,6})"


@dataclass(frozen=True)
class Ignored(Column):
    tag = "ignore"

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        if profile.declared is not None:
            return cls(profile.name) if profile.declared == "ignore" else None
        found = _reason(profile)
        if found is None:
            return None
        reason, kind = found
        hint = f"; to model it, give {override_hint(profile.name, kind)}" if kind else ""
        profile.notices.append(f"{profile.title} is left out: {reason}{hint}")
        return cls(profile.name)

    @property
    def cells(self) -> tuple[Cell, ...]:
        return ()

    def describe(self) -> str:
        return "left out"


def _reason(profile: Profile) -> tuple[str, str | None] | None:
    """Why the column is left out, and a kind that could model it all the same."""
    if profile.other_type:
        return f"it holds {profile.other_type}, not numbers or text", None
    if not profile.n_observed:
        return None if profile.in_binary_table and not profile.source.names else ("it is empty", None)
    if profile.first_stray is None:
        return None
    if type(profile.notation) is not Notation:
        return None
    if not profile.source.is_category(profile.position):
        profile.refuse_words_among_numbers()
    if profile.holds_labels:
        return _reason_of_text(profile)
    return ("it looks like an identifier", "real") if _is_identifier(profile) else None


def _reason_of_text(profile: Profile) -> tuple[str, str | None] | None:
    if profile.counts is None:
        return "it has too many different values to be categories", None
    n_labels = len(profile.counts)
    if 2 * sum(bool(re.fullmatch(_ADDRESS, str(x).strip())) for x in profile.counts) > n_labels:
        return "it holds e-mail addresses", "categorical"
    are_quantities = all(re.fullmatch(_QUANTITY, str(x).strip()) for x in profile.counts)
    if are_quantities and profile.n_words and n_labels > FEW_NUMBERS:
        return "its numbers have differing units or signs", "categorical"
    all_differ = n_labels == profile.n_observed >= 10
    if all_differ or n_labels > max(FEW_NUMBERS, profile.n_observed // 2):
        return "it looks like an identifier or free text", "categorical"
    return None


def _is_identifier(profile: Profile) -> bool:
    if not profile.whole:
        return False
    name, source, is_few = profile.name, profile.source, profile.n_distinct <= FEW_NUMBERS
    named_so = bool(source.names) and (name == profile.position or re.fullmatch(_IDENTIFIER, str(name)))
    if re.fullmatch(_MAYBE_IDENTIFIER, str(name)) and not re.fullmatch(_PLAIN_WORDS, str(name)):
        named_so = named_so or (profile.n_observed >= 20 and profile.numbers_are_distinct())
    counts_rows = profile.counts_up and profile.lowest in (0, 1) and not is_few
    numbers_rows = counts_rows and (profile.is_from_text or source.names)
    return bool(numbers_rows or (named_so and (not is_few or profile.numbers_are_distinct())))
