"""Columns of a day, a month and maybe a year, which together make real dates."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.notations.moments import days_in
from spnmc.columns.relations.relation import Draft, Relation, quantities

_PARTS = {"day": (1, 31), "month": (1, 12), "year": (1000, 9999)}
_LEAP_YEAR = 2000


@dataclass(frozen=True)
class DateParts(Relation):
    tag = "date parts"

    def last_days(self, numbers: Sequence[np.ndarray]) -> np.ndarray:
        year = numbers[self.members[2]] if len(self.members) > 2 else np.array(_LEAP_YEAR)
        month = np.nan_to_num(numbers[self.members[1]], nan=1).clip(1, 12)
        return days_in(np.nan_to_num(year, nan=_LEAP_YEAR).clip(0, 9999), month)

    def mend(self, draft: Draft) -> None:
        day, month = self.members[:2]
        last = self.last_days(draft.numbers)
        is_off = draft.numbers[day] > last
        draft.put(day, is_off, last if draft.rng is None else np.floor(1 + draft.uniform() * last))
        # The month before a short one is long.
        draft.put(month, is_off & ~draft.is_free[day], draft.nearest(month, draft.numbers[month] - 1))

    def describe(self, names: Sequence[str]) -> str:
        return f"{', '.join(names[::-1])} make a date"

    def is_valid(self) -> bool:
        return len(self.members) in (2, 3)


def find_date_parts(columns: Sequence[Column], sample: Sequence[np.ndarray]) -> list[DateParts]:
    """Their names say what they are, and differ in nothing else, as birth_day and birth_month do."""
    groups: dict[str, dict[str, int]] = {}
    for index in quantities(columns):
        name = re.sub(r"[\W_]|of.?month", "", str(columns[index].name).lower())
        for part, (least, most) in _PARTS.items():
            numbers = sample[index]
            if part in name and not ((numbers < least) | (numbers > most) | (numbers % 1 > 0)).any():
                groups.setdefault(name.replace(part, ""), {})[part] = index
    found = [
        DateParts(tuple(group[part] for part in _PARTS if part in group))
        for group in groups.values()
        if "day" in group and "month" in group and (sample[group["day"]] > 28).any()
    ]
    return [parts for parts in found if not (sample[parts.members[0]] > parts.last_days(sample)).any()]
