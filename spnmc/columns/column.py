"""One of the user's columns, and the coding of its values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.table.source import Name
from spnmc.table.values import (
    Label,
    Spelling,
    Values,
    factorize,
    is_ambiguous_number,
    is_numeric,
    loosely,
    objects,
    tidy,
    unique_keys,
)

MODELLED_KINDS = ("binary", "categorical", "real")
KINDS = (*MODELLED_KINDS, "ignore")
MAX_CATEGORIES = 10_000
LARGEST_REAL = 1e300
_LARGEST_STANDARDISED = 1e15  # its square still fits a float32


class BadCell(Exception):
    """A value that its column cannot hold. The caller knows the file and the column."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


def override_hint(name: Name, kind: str) -> str:
    argument = f"{name}={kind}"
    quoted = argument if argument.replace("=", "").replace("_", "").isalnum() else repr(argument)
    return f"--kind {quoted} (kinds={{{name!r}: {kind!r}}})"


def not_a_number(value: Any) -> str:
    if isinstance(value, str) and is_ambiguous_number(value.strip()):
        return f"the comma in {value!r} may mark decimals or thousands: give --decimal , or . (decimal=)"
    return f"{value!r:.60} is not a number"


@dataclass(frozen=True)
class Column:
    name: Name
    kind: str
    labels: tuple[Label, ...] = ()  # of a binary or categorical column, in the order of their codes
    centre: float = 0.0  # a real value is encoded as (value - centre) / scale
    scale: float = 1.0
    resolution: float = 1.0  # standardised
    whole: bool = False  # a real column of whole numbers
    dtype: str = ""  # in the table that was fitted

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

    @cached_property
    def is_zero_one(self) -> bool:
        return self.kind == "binary" and (self.labels == (0, 1) or list(self._code_of_meaning) == [0, 1])

    def encode(self, values: Values, spelling: Spelling) -> np.ndarray:
        """Codes or standardised values as float32, with NaN for a missing cell."""
        if self.kind == "real" and is_numeric(values):
            return self._standardise(np.asarray(values, np.float64))
        distinct, places = factorize(values)
        encoded = np.empty(len(distinct))
        problems = {}
        for place, value in enumerate(distinct):
            try:
                encoded[place] = self._encode_one(value, spelling)
            except BadCell as bad:
                problems[place] = str(bad)
        if problems:
            index = int(np.isin(places, list(problems)).argmax())
            raise BadCell(index, problems[places[index]])
        return (
            self._standardise(encoded[places]) if self.kind == "real" else encoded.astype(np.float32)[places]
        )

    def _encode_one(self, value: Any, spelling: Spelling) -> float:
        if isinstance(value, str) and (code := self._code_of_text.get(tidy(value))) is not None:
            return code
        if spelling.is_missing(value):
            return math.nan
        meaning = spelling.meaning(value)
        if meaning in self._code_of_meaning:
            return self._code_of_meaning[meaning]
        if isinstance(meaning, str) and loosely(meaning) in self._code_of_loose_text:
            return self._code_of_loose_text[loosely(meaning)]
        if self.kind == "binary":
            shown = int(value) if isinstance(value, float) and value.is_integer() else value
            raise BadCell(
                0,
                f"{shown!r:.60} in a binary column, which holds {' or '.join(map(repr, self.labels))}: "
                f"correct it, or fit with {override_hint(self.name, 'categorical')}",
            )
        if meaning is None or (isinstance(meaning, str) and not self._code_of_text):
            raise BadCell(0, not_a_number(value))
        if isinstance(meaning, float) and math.isinf(meaning):
            raise BadCell(0, f"{value!r} is not a finite number")
        return float(meaning) if self.kind == "real" else len(self.labels)

    def _standardise(self, numbers: np.ndarray) -> np.ndarray:
        too_large = np.abs(numbers) > LARGEST_REAL
        if too_large.any():
            index = int(too_large.argmax())
            raise BadCell(index, f"{numbers[index]} is not a finite number within +-{LARGEST_REAL}")
        with np.errstate(over="ignore"):
            standardised = (numbers - self.centre) / self.scale
        return standardised.clip(-_LARGEST_STANDARDISED, _LARGEST_STANDARDISED).astype(np.float32)

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """The user's values. NaN, and the level of unseen labels, become NaN or None."""
        if self.kind == "real":
            numbers = self.centre + self.scale * encoded.astype(np.float64)
            if self.whole:
                return np.rint(numbers).astype(np.int64) if (abs(numbers) < 2**62).all() else np.rint(numbers)
            decimals = 5 - math.floor(math.log10(self.scale))  # digits past these are float32's noise
            return numbers.round(decimals) if abs(decimals) < 20 else numbers
        labels = self._label_array
        known = encoded < len(labels)
        decoded = labels[np.where(known, encoded, 0).astype(np.intp)]
        if known.all():
            return decoded
        return np.where(known, decoded, np.nan if is_numeric(labels) else np.array(None))

    @cached_property
    def _label_array(self) -> np.ndarray:
        has_text = any(isinstance(label, str) for label in self.labels)
        return objects(self.labels) if has_text else np.array(self.labels)

    def describe(self) -> str:
        if self.kind == "real":
            return f"real, around {self.centre:.4g} with spread {self.scale:.3g}"
        if self.kind == "ignore":
            return "left out"
        shown = ", ".join(f"{label!r:.24}" for label in self.labels[:6])
        more = f", ... ({len(self.labels)} labels)" if len(self.labels) > 6 else ""
        return f"{self.kind}: {shown}{more}"
