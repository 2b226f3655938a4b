"""What one cell means: a number, a word, or nothing."""

from __future__ import annotations

import math
import numbers
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError

Label = str | int | float | bool
Values = np.ndarray | Sequence[Any]  # one column: an array of numbers or of times, or any sequence of objects

MISSING = ("na", "n/a", "nan", "null", "?", "<na>", "#n/a", "\\n")
MAX_HEADER_ROW = 10_000
LARGEST_EXACT_INTEGER = 2**53
LEADING_ZERO = re.compile(r"0(?<![\w.+-]0)\d")
NO_FRACTION = re.compile(r"\.0+(?!\d)")
_FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-].)", re.DOTALL)
# (33.52) and 33.52-. With no mark between the digits, (1) may be a code, and 65- an age band.
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((\d*[.,][^()]*)\)|(\d*[.,].*)-")
_TRUTH = {"false": 0, "true": 1}
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\1\d{3})*")


@dataclass(frozen=True)
class ReadOptions:
    """How a file is written. What is left as None is worked out from the file."""

    header: bool | int | None = None  # whether there is one, or its row, counted from 1
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] | None = None  # the spellings of a missing cell, besides an empty one
    sheet: str | None = None  # of a workbook

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise SpnmcError(f"the separator must be one character, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise SpnmcError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if type(self.header) is int and not 1 <= self.header <= MAX_HEADER_ROW:
            raise SpnmcError(
                f"the header's row is from 1 to {MAX_HEADER_ROW:,}, not {self.header}; "
                "if there is none, give --no-header (header=False)"
            )
        if self.missing is not None:
            marks = [self.missing] if isinstance(self.missing, str | numbers.Number) else self.missing
            object.__setattr__(self, "missing", tuple(map(str, marks)))


class Spelling:
    """How a table spells its numbers and its missing cells."""

    def __init__(self, decimal: str | None = ".", missing: Sequence[str] | None = None) -> None:
        self.decimal = decimal
        self.declared = None if missing is None else tuple(missing)
        self.missing = {"", *(word.strip().casefold() for word in (MISSING if missing is None else missing))}
        self.missing_numbers = {self._number(word) for word in self.declared or ()} - {None}

    @cached_property
    def nan_of_mark(self) -> dict[str, str]:
        """The usual ways to type each mark."""
        words = [spelled for word in self.missing for spelled in (word, word.upper(), word.title())]
        return {space + word: "nan" for word in words for space in ("", " ")}

    def _number(self, text: str) -> Any:
        text = tidy(text)
        if LEADING_ZERO.match(text):
            return None
        return parse_number(text, None if self.decimal == "," and "." in text else self.decimal)

    def is_missing(self, value: Any) -> bool:
        if isinstance(value, str):
            is_number = bool(self.missing_numbers) and self._number(value) in self.missing_numbers
            return is_number or value.strip().casefold() in self.missing
        is_number = isinstance(value, numbers.Number) and not isinstance(value, bool | np.timedelta64)
        return is_hole(value) or (is_number and value in self.missing_numbers)

    def without_marks(self, values: Values) -> Values:
        """A column of numbers, with holes where it holds one that marks a missing cell."""
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf":
            return values
        with np.errstate(over="ignore"):  # each is compared in the column's own precision
            return with_holes(values, np.any([values == mark for mark in self.missing_numbers], axis=0))

    def meaning(self, value: Any) -> float | str | None:
        """The number that `value` stands for, or else its tidied text; None for any other object."""
        if isinstance(value, str):
            text = tidy(value)
            number = parse_number(text, self.decimal)
            return _TRUTH.get(text.lower(), text) if number is None else number
        if isinstance(value, np.timedelta64):  # which NumPy counts among its integers
            return None
        if isinstance(value, numbers.Integral | np.bool_):
            return int(value)
        if isinstance(value, numbers.Number) and not isinstance(value, complex | np.complexfloating):
            return float(value)  # type: ignore[arg-type]
        return None

    def is_word(self, text: str) -> bool:
        return isinstance(self.meaning(text), str) and not self.is_missing(text)


def is_hole(value: Any) -> bool:
    """Whether it is None, NaN, or some library's object for a missing cell."""
    if isinstance(value, (float, int, numbers.Number, np.datetime64)):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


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
    if text.endswith((")", "-")) and (negative := _ACCOUNTANTS_NEGATIVE.fullmatch(text)):
        text = "-" + (negative[1] or negative[2])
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


def with_holes(values: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """With NaN, NaT or None in those cells, and every other value exact."""
    if not holes.any():
        return values
    if is_temporal(values):
        return np.where(holes, values.dtype.type("NaT"), values)
    fits = values.dtype.kind == "f" or (values.dtype.kind in "iu" and not is_large(values[~holes]))
    return np.where(holes, np.nan if fits else np.array(None), values)


def is_large(numbers: np.ndarray) -> bool:
    """Whether any is past the whole numbers that floats tell apart."""
    return bool((abs(numbers.astype(np.float64)) >= LARGEST_EXACT_INTEGER).any())


def cast_numbers(values: np.ndarray, dtype: str) -> np.ndarray:
    """As the NumPy `dtype`, if that is a numeric one. Whole numbers beside a hole stay floats."""
    kind = np.dtype(dtype).kind if dtype in np.sctypeDict else "O"
    if kind not in "biuf" or values.dtype == dtype:
        return values
    if kind in "iu" and values.dtype.kind != "b":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if values.dtype.kind == "f":  # the largest 64-bit integer would round up to a float past it
            values = np.rint(values.astype(np.float64)).clip(low, high - (high >> 53))
        else:
            values = values.clip(max(low, np.iinfo(values.dtype).min), min(high, np.iinfo(values.dtype).max))
    return values if kind != "f" and np.isnan(values).any() else values.astype(dtype)


def in_unit(times: np.ndarray, unit: str) -> np.ndarray:
    return times.astype(f"{times.dtype.kind}8[{unit}]", copy=False)


def texts(values: np.ndarray) -> np.ndarray:
    """With None for a hole, and times as 2024-03-01, 2024-03-01 08:30:00 or 8:30:00."""
    if values.dtype.kind == "M":
        stamps = np.datetime_as_string(values).tolist()
        return objects([None if x == "NaT" else NO_FRACTION.sub("", x.replace("T", " ")) for x in stamps])
    cells = (in_unit(values, "us") if is_temporal(values) else values).tolist()
    if values.dtype == object and set(map(type, cells)) == {str}:
        return values
    return objects([x if type(x) is str else None if is_hole(x) else str(x) for x in cells])


@dataclass(eq=False)
class Coded(Sequence[Any]):
    """A column as its distinct values, and each cell's place among them."""

    distinct: list[Any]
    places: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        places = self.places[index]
        return objects(self.distinct)[places] if np.ndim(places) else self.distinct[places]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])


def factorize(values: Values) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each cell's place among them."""
    if isinstance(values, Coded):
        return values.distinct, values.places
    if is_numeric(values):
        distinct, places = np.unique(values, return_inverse=True)
        return distinct.tolist(), places
    if is_temporal(values):
        distinct, places = np.unique(values, return_inverse=True)
        return list(distinct), places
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
