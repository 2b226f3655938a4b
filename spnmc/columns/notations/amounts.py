"""Numbers in text with a currency, a per cent sign or a unit."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell
from spnmc.columns.notations.plain import Notation
from spnmc.table.values import Spelling, Values, is_ambiguous_number, is_numeric, parse_number, tidy

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|[A-Z]{3} )"
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+\u2212]?)(?P<prefix>{_CURRENCY} ?)?(?P<inner>[-\u2212]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' \u202f\u2019]*\d)?)(?P<suffix> ?[^\d\s().,+-]{1,8})?(?(open)\))"
)


@dataclass(frozen=True)
class Amount(Notation):
    tag = "amount"

    prefix: str = ""
    suffix: str = ""
    decimal: str = "."
    thousands: str = ""
    fewest_decimals: int = 0
    most_decimals: int = 0
    negative: str = "sign"  # or "inner", as in $-5, or "open", as in ($5)

    def parse(self, value: Any, spelling: Spelling) -> float:
        if not isinstance(value, str):
            return super().parse(value, spelling)
        found, number = _AMOUNT.fullmatch(tidy(value)), None
        own = self.prefix.strip(), self.suffix.strip()
        if found and _affixes(found) in (own, ("", "")):
            number = parse_number(found["digits"], self.decimal)
        if found is None or number is None:
            raise BadCell(0, f"{value!r:.60} is not an amount such as {self.spell(12)!r}")
        return -number if _negative(found) else number

    def write(self, numbers: np.ndarray, whole: bool, like: Values | None = None) -> np.ndarray:
        is_plain = like is not None and is_numeric(like) and not np.isnan(like).all()
        return super().write(numbers, whole) if is_plain else self.spell_all(numbers)

    def spell(self, number: float) -> str:
        whole, _, fraction = f"{abs(number):,.{self.most_decimals}f}".partition(".")
        fraction = fraction.rstrip("0").ljust(self.fewest_decimals, "0")
        digits = whole.replace(",", self.thousands) + (self.decimal + fraction if fraction else "")
        forms = {"sign": "-{}{}{}", "inner": "{}-{}{}", "open": "({}{}{})"}
        return (forms[self.negative] if number < 0 else "{}{}{}").format(self.prefix, digits, self.suffix)

    def is_valid(self) -> bool:
        are_decimals = 0 <= self.fewest_decimals <= self.most_decimals <= 30
        return are_decimals and self.decimal in (".", ",") and self.negative in ("sign", "inner", "open")


def _affixes(found: re.Match[str]) -> tuple[str, str]:
    return (found["prefix"] or "").strip(), (found["suffix"] or "").strip()


def _negative(found: re.Match[str]) -> str | None:
    return next((form for form in ("open", "sign", "inner") if found[form] not in (None, "", "+")), None)


def find_amounts(texts: list[str], decimal: str | None) -> list[Notation]:
    """The notations that these texts may be in. There are two if 1,234 could be read either way."""
    matches = [found for text in texts if (found := _AMOUNT.fullmatch(text))]
    affixes = Counter((m["prefix"] or "", m["suffix"] or "") for m in matches if any(_affixes(m)))
    if not affixes:
        return []
    (prefix, suffix), _ = affixes.most_common(1)[0]
    digits = [found["digits"] for found in matches]
    marks = [".", ","]
    if not any("," in text or "." in text for text in digits):
        marks = ["."]
    elif all(is_ambiguous_number(x.replace(".", ",")) or x.isdigit() for x in digits):
        is_thousands = prefix.strip()[-1:] in ("$", "£", "¥")
        has_comma = any("," in text for text in digits)
        marks = ["."] if is_thousands else [decimal] if decimal else marks if has_comma else ["."]
    negative = next(filter(None, map(_negative, matches)), "sign")
    notations: list[Notation] = []
    for mark in marks:
        wholes, _, fractions = zip(*(text.partition(mark) for text in digits), strict=True)
        thousands = next((char for whole in wholes for char in whole if not char.isdigit()), "")
        lengths = [min(len(fraction), 30) for fraction in fractions]
        notations.append(Amount(prefix, suffix, mark, thousands, min(lengths), max(lengths), negative))
    return notations
