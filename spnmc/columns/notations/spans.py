"""Durations and times of day, as seconds."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import time, timedelta
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell
from spnmc.columns.notations.moments import DAY, as_temporal, seconds_of
from spnmc.columns.notations.plain import Notation
from spnmc.table.values import Spelling, Values, is_temporal, tidy

_CLOCK = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<minus>-)?(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?P<fraction>\.\d+)?))?(?P<noon> ?[AaPp][Mm])?"
)


@dataclass(frozen=True)
class Span(Notation):
    tag = "span"
    numpy_kind = "m8"
    grain = 60

    of_day: bool = False
    fields: int = 0  # in text: 2 for H:MM and 3 for H:MM:SS. A frame's own type has none
    hour_digits: int = 2
    decimals: int = 0
    has_days: bool = False
    noon: str = ""  # how AM is written after it

    @property
    def kind(self) -> str:
        return "time" if self.of_day else "duration"

    @property
    def limits(self) -> tuple[float, float]:
        return (0.0, DAY - 1e-3) if self.of_day else (-9e12, 9e12)

    @property
    def round_steps(self) -> tuple[int, ...]:
        return 60, 300, 900, 1800, 3600, DAY

    def _read_array(self, values: np.ndarray) -> np.ndarray | None:
        return seconds_of(values) if values.dtype.kind == "m" else None

    def parse(self, value: Any, spelling: Spelling) -> float:
        if isinstance(value, np.timedelta64):
            return float(seconds_of(np.array([value]))[0])
        if isinstance(value, timedelta):
            return value.total_seconds()
        if not isinstance(value, str | time) or not (found := _CLOCK.fullmatch(tidy(str(value)))):
            raise BadCell(0, f"{value!r:.60} is not a {self.kind} such as {self.spell(5400)!r}")
        hours = int(found["hours"])
        if found["noon"]:
            hours = hours % 12 + 12 * ("p" in found["noon"].lower())
        clock = 3600 * hours + 60 * int(found["minutes"]) + float(found["seconds"] or 0)
        return DAY * int(found["days"] or 0) + (-clock if found["minus"] else clock)

    def write(self, numbers: np.ndarray, whole: bool, like: Values | None = None) -> np.ndarray:
        is_text = self.fields and not (like is not None and is_temporal(like))
        return self.spell_all(numbers) if is_text else as_temporal(numbers, "m8")

    def spell(self, number: float) -> str:
        number = round(number, self.decimals) if math.isfinite(number) else 0.0
        days, rest = divmod(number, DAY) if self.has_days else (0, abs(number))
        lead = f"{days:.0f} days " if self.has_days else "-" * (number < 0)
        hours, minutes, noon = int(rest // 3600), int(rest % 3600 // 60), self.noon
        if noon:
            hours, noon = (
                (hours - 1) % 12 + 1,
                noon.replace("A", "P").replace("a", "p") if hours > 11 else noon,
            )
        width = 2 + self.decimals + bool(self.decimals)
        seconds = "" if self.fields == 2 else f":{rest % 60:0{width}.{self.decimals}f}"
        return f"{lead}{hours:0{self.hour_digits}}:{minutes:02}{seconds}{noon}"

    def is_valid(self) -> bool:
        return self.fields in (0, 2, 3) and 0 <= self.decimals <= 9 and 1 <= self.hour_digits <= 6


def find_spans(texts: list[str]) -> list[Notation]:
    matches = [found for text in texts if (found := _CLOCK.fullmatch(text))]
    if not matches:
        return []
    has_days = any(found["days"] for found in matches)
    noon = next((found["noon"] for found in matches if found["noon"]), "")
    return [
        Span(
            of_day=not has_days and all(int(found["hours"]) < 24 and not found["minus"] for found in matches),
            fields=2 + any(found["seconds"] for found in matches),
            hour_digits=min(2, *(len(found["hours"]) for found in matches)),
            decimals=min(max(len(found["fraction"] or ".") - 1 for found in matches), 9),
            has_days=has_days,
            noon=noon.replace("P", "A").replace("p", "a"),
        )
    ]
