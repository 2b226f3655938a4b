"""Dates and timestamps, as seconds since 1970, or as months since then if they fall once a month."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell
from spnmc.columns.notations.plain import Notation
from spnmc.table.values import Spelling, Values, is_temporal, tidy

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
DIGITS = "%Y%m%d"
_LIMITS = (datetime(1, 1, 2) - EPOCH).total_seconds(), (datetime(9999, 12, 31) - EPOCH).total_seconds()

_DATE_AND_TIME = re.compile(
    r"(?P<date>[\w ,./-]{6,20}?)(?:(?P<gap>T|,? )(?P<hour>\d\d?):\d\d(?P<seconds>:\d\d)?(?P<fraction>\.\d+)?"
    r"(?P<noon> ?[AaPp][Mm])?(?P<zone> ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?"
)
_NAMED_MONTHS = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%b %Y", "%b-%Y")
_NUMBERED = re.compile(r"(\d{4}|\d\d?)([-/.])(\d\d?)(?:\2(\d{4}|\d\d?))?")
_TOKEN = re.compile(r"%(-?[dmHI]|[1-9]f|Y)")


@dataclass(frozen=True)
class Moment(Notation):
    tag = "moment"
    numpy_kind = "M8"
    grain = DAY

    pattern: str = ""  # of text, as for strftime, with %-d for no padding and %3f for milliseconds
    zone: str = ""  # written after it
    monthly: str = ""  # "first" or "last": the day of the month on which all fall

    @property
    def kind(self) -> str:
        return "date"

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self._from_seconds(np.array(_LIMITS)).tolist()
        return low, high

    @property
    def round_steps(self) -> tuple[int, ...]:
        return ()

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        return self._from_seconds(super().read(values, spelling))

    def _read_array(self, values: np.ndarray) -> np.ndarray | None:
        return seconds_of(values) if values.dtype.kind == "M" else None

    def parse(self, value: Any, spelling: Spelling) -> float:
        if isinstance(value, np.datetime64):
            return float(seconds_of(np.array([value]))[0])
        moment = value if isinstance(value, date) else self._parse_text(value)
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        return (moment - (EPOCH.replace(tzinfo=UTC) if moment.tzinfo else EPOCH)).total_seconds()

    def _parse_text(self, value: Any) -> datetime:
        text = tidy(f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value))
        with suppress(ValueError):
            return datetime.fromisoformat(text.replace(" UTC", "Z"))
        pattern = re.sub(r"%[-1-9]", "%", self.pattern)
        for ending in ("%z", " %z") if self.zone else ("",):
            with suppress(ValueError, re.error):
                return datetime.strptime(text, pattern + ending)
        raise BadCell(0, f"{value!r:.60} is not a date such as {replace(self, monthly='').spell(1.7e9)!r}")

    def _from_seconds(self, seconds: np.ndarray) -> np.ndarray:
        if not self.monthly:
            return seconds
        days = as_temporal(seconds + DAY * (self.monthly == "last"), "M8").astype("M8[D]")
        months = days.astype("M8[M]")
        into = (days - months.astype("M8[D]")).astype(float) / 31
        return np.where(np.isnan(seconds), np.nan, months.astype(float) + into - (self.monthly == "last"))

    def _to_seconds(self, numbers: np.ndarray) -> np.ndarray:
        if not self.monthly:
            return numbers
        is_last = self.monthly == "last"
        months = (np.rint(np.nan_to_num(numbers)).astype(np.int64) + is_last).astype("M8[M]")
        return np.where(np.isnan(numbers), np.nan, seconds_of(months) - DAY * is_last)

    def write(self, numbers: np.ndarray, whole: bool, like: Values | None = None) -> np.ndarray:
        if self.pattern and not (like is not None and is_temporal(like)):
            texts = self.spell_all(numbers)
            if self.pattern != DIGITS:
                return texts
            return super().write(np.array([math.nan if x is None else int(x) for x in texts], float), True)
        return as_temporal(self._to_seconds(numbers), "M8")

    def spell(self, number: float) -> str:
        seconds = float(self._to_seconds(np.array([number]))[0]) if self.monthly else number
        offset = datetime.fromisoformat(
            f"2000-01-01T00:00{self.zone.strip().replace('UTC', 'Z')}"
        ).utcoffset()
        seconds += offset.total_seconds() if offset else 0
        moment = EPOCH + timedelta(seconds=min(max(seconds, _LIMITS[0]), _LIMITS[1]))
        return (
            format_moment(moment, self.pattern or "%Y-%m-%d" + " %H:%M:%S" * bool(seconds % DAY)) + self.zone
        )

    def by_month(self, seconds: np.ndarray) -> Moment:
        """The same notation, counting in months if these moments allow it."""
        if len(np.unique(seconds)) >= 3 and not (seconds % DAY).any():
            for monthly in ("first", "last"):
                if not (replace(self, monthly=monthly)._from_seconds(seconds) % 1).any():
                    return replace(self, monthly=monthly)
        return self

    def is_valid(self) -> bool:
        return self.monthly in ("", "first", "last") and len(self.pattern) < 60 and bool(self.spell(0.0))


def format_moment(moment: datetime, pattern: str) -> str:
    """strftime, with the tokens that it lacks on some systems."""

    def field(token: re.Match[str]) -> str:
        if token[1] == "Y":
            return f"{moment.year:04}"
        if token[1].endswith("f"):
            return f"{moment.microsecond:06}000"[: int(token[1][0])]
        padded = moment.strftime(f"%{token[1][-1]}")
        return str(int(padded)) if "-" in token[1] else padded

    return moment.strftime(_TOKEN.sub(field, pattern))


def seconds_of(values: np.ndarray) -> np.ndarray:
    """Of datetime64 since 1970, or of timedelta64, with NaN for NaT."""
    unit = "us" if np.datetime_data(values.dtype)[0] in ("ms", "us", "ns", "ps") else "s"
    counts = values.astype(f"{values.dtype.kind}8[{unit}]").astype(np.int64)
    return np.where(np.isnat(values), np.nan, counts / (1e6 if unit == "us" else 1))


def as_temporal(seconds: np.ndarray, kind: str) -> np.ndarray:
    microseconds = np.rint(np.nan_to_num(seconds).clip(-9e12, 9e12) * 1e6).astype(np.int64)
    return np.where(np.isnan(seconds), np.array("NaT", f"{kind}[us]"), microseconds.astype(f"{kind}[us]"))


def are_digit_dates(numbers: np.ndarray) -> bool:
    """Whether all are YYYYMMDD, in years that tables speak of."""
    if not len(numbers) or numbers.min() < 1800_01_01 or numbers.max() > 2200_12_31:
        return False
    whole = numbers.astype(np.int64)
    month, day = whole // 100 % 100, whole % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= days_in(whole // 10_000, month))).all())


def days_in(year: np.ndarray, month: np.ndarray) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    return ((months + 1).astype("M8[D]") - months.astype("M8[D]")).astype(int)


def find_moments(texts: list[str]) -> list[Notation]:
    """The notations that these texts may be in. There are two if the day or the month could come first."""
    matches = [
        found for text in texts if (found := _DATE_AND_TIME.fullmatch(text)) and re.search(r"\d", text)
    ]
    if 2 * len(matches) <= len(texts):
        return []
    fullest = max(matches, key=lambda found: len(found[0]) - len(found["date"]))
    time = ""
    if fullest["hour"]:
        is_padded = all(len(found["hour"] or "00") == 2 for found in matches)
        time = f"{fullest['gap']}%{'' if is_padded else '-'}{'I' if fullest['noon'] else 'H'}:%M"
        time += ":%S" * bool(fullest["seconds"])
        time += f".%{min(len(fullest['fraction']) - 1, 9)}f" if fullest["fraction"] else ""
        time += fullest["noon"][:-2] + "%p" if fullest["noon"] else ""
    patterns = _date_patterns([found["date"] for found in matches])
    return [Moment(pattern + time, fullest["zone"] or "") for pattern in patterns]


def _date_patterns(dates: list[str]) -> list[str]:
    is_padded = not any(re.search(r"(?<!\d)\d(?!\d)", text) for text in dates)
    numbered = next(filter(None, map(_NUMBERED.fullmatch, dates[:20])), None)
    if numbered is None:
        is_long = any(re.search(r"[^\W\d]{4}", text) for text in dates)
        patterns = [pattern.replace("%b", "%B" if is_long else "%b") for pattern in _NAMED_MONTHS]
        patterns = patterns if any(re.search(r"[^\W\d]{3}", text) for text in dates[:20]) else []
    else:
        first, mark, _, last = numbered.groups()
        year = "%Y" if len(last or "") == 4 else "%y"
        if len(first) == 4:
            orders = [("%Y", "%m", "%d")] if last else [("%Y", "%m")] * (mark == "-" and is_padded)
        elif last and (year == "%Y" or mark == "/" or is_padded):  # else it may be a version, as 1.2.10
            orders = [("%d", "%m", year), ("%m", "%d", year)][: 1 if mark == "." else 2]
        else:
            orders = []
        patterns = [mark.join(order) for order in orders]
    return patterns if is_padded else [re.sub("%([dm])", r"%-\1", pattern) for pattern in patterns]
