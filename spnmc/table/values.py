"""What one cell means: a number, a word, or nothing."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError

Label = str | int | float | bool
Values = np.ndarray | Sequence[Any]  # one column: an array of numbers, or any sequence of objects

MISSING = ("na", "n/a", "nan", "null", "?", "<na>", "#n/a", "\\n")
LARGEST_EXACT_INTEGER = 2**53
LEADING_ZERO = re.compile(r"0(?<![\w.+-]0)\d")
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-].)", re.DOTALL)
_TRUTH = {"false": 0, "true": 1}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\1\d{3})*")


@dataclass(frozen=True)
class ReadOptions:
    """How a text file is written. What is left as None is worked out from the file."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] | None = None  # the spellings of a missing cell, besides an empty one

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SpnmcError(f"the separator must be one character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise SpnmcError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if isinstance(self.missing, str):
            object.__setattr__(self, "missing", (self.missing,))


class Spelling:
    """How a table spells its numbers and its missing cells."""

    def __init__(self, decimal: str | None = ".", missing: Sequence[str] | None = None) -> None:
        self.decimal = decimal
        self.declared = None if missing is None else tuple(missing)
        self.missing = {"", *(word.strip().casefold() for word in (MISSING if missing is None else missing))}

    def is_missing(self, value: Any) -> bool:
        if isinstance(value, str):
            return value.strip().casefold() in self.missing
        if isinstance(value, float | np.floating):
            return math.isnan(value)
        return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas' own

    def meaning(self, value: Any) -> float | str | None:
        """The number that `value` stands for, or else its tidied text; None for any other object."""
        if isinstance(value, str):
            text = tidy(value)
            number = parse_number(text, self.decimal)
            return _TRUTH.get(text.lower(), text) if number is None else number
        if isinstance(value, numbers.Integral | np.bool_):
            return int(value)
        if isinstance(value, numbers.Number) and not isinstance(value, complex | np.complexfloating):
            return float(value)  # type: ignore[arg-type]
        return None

    def is_word(self, text: str) -> bool:
        return not self.is_missing(text) and isinstance(self.meaning(text), str)


def tidy(text: str) -> str:
    """Without the differences that do not show: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ").replace("\0", "")).strip()


def loosely(text: str) -> str:
    """Without the differences that slip in when typing: letter case and width, spacing, a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".") or text


def unique_keys(key_of: dict[int, str]) -> dict[str, int]:
    """The inverse mapping, without the keys that are shared."""
    counts = Counter(key_of.values())
    return {key: place for place, key in key_of.items() if counts[key] == 1}


def parse_number(text: str, decimal: str | None) -> float | None:
    """`text` as a number, with or without thousands marks. With no known `decimal`, 1,234 is none."""
    if not text.isascii():
        if any(unicodedata.category(character) == "No" for character in text):
            return None  # a power or a fraction, which NFKC would turn into more digits
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if decimal is None:
        decimal = "," if "," in text and text.rfind(",") > text.rfind(".") else "."
        if is_ambiguous_number(text):
            return None
    whole, mark, fraction = text.partition(decimal)
    if grouped := _GROUPED.fullmatch(whole):
        whole = whole.replace(grouped[1], "")
    if "_" in text or "." in whole:
        return None
    try:
        if not mark and whole.lstrip("+-").isdigit() and len(whole) < 300:
            return int(whole)
        number = float(f"{whole}.{fraction}" if mark else whole)
    except ValueError:
        return None
    return None if math.isnan(number) else number


def is_ambiguous_number(text: str) -> bool:
    return text.count(",") == 1 and _GROUPED.fullmatch(text) is not None


def is_numeric(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"


def is_temporal(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "mM"


def factorize(values: Values) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each cell's place among them."""
    if is_numeric(values):
        distinct, places = np.unique(values, return_inverse=True)
        return distinct.tolist(), places
    try:
        place_of = {value: place for place, value in enumerate(dict.fromkeys(values))}
    except TypeError:  # lists and the like cannot be hashed
        return list(values), np.arange(len(values))
    return list(place_of), np.fromiter(map(place_of.__getitem__, values), np.intp, len(values))


def objects(values: Values) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run."""
    if _FORMULA.match(text) and parse_number(text, ".") is None and parse_number(text, ",") is None:
        return "'" + text
    return text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
