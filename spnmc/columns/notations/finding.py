"""Which notation a column's values are in."""

from __future__ import annotations

from datetime import date, time, timedelta
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell
from spnmc.columns.notations.amounts import find_amounts
from spnmc.columns.notations.moments import Moment, find_moments
from spnmc.columns.notations.plain import Notation
from spnmc.columns.notations.spans import Span, find_spans
from spnmc.table.values import Spelling, tidy

DATE_ORDERS = {"day-first": "d", "month-first": "m"}
_FIRST_TRIED = 20
_LEAST_SHARE = 0.9  # of distinct texts; any others are then refused by their row, as words among numbers are


def notation_of_type(value: Any, family: str) -> Notation | None:
    """Of a value that is a date, a time or a duration by its own type."""
    if isinstance(value, date | np.datetime64):
        return Moment()
    if isinstance(value, time | timedelta | np.timedelta64):
        return Span(of_day=isinstance(value, time) or family == "time")
    return None


def notations_of_text(values: list[Any], spelling: Spelling, declared: str | None) -> list[Notation]:
    """Those that read most of these distinct values. More than one means that the text is ambiguous."""
    texts = [tidy(value) for value in values if isinstance(value, str)]
    if 2 * sum(any(map(str.isdigit, text)) for text in texts[:_FIRST_TRIED]) <= len(texts[:_FIRST_TRIED]):
        return []
    candidates = [*find_moments(texts), *find_spans(texts), *find_amounts(texts, spelling.decimal)]
    if declared in DATE_ORDERS:
        other = "m" if DATE_ORDERS[declared] == "d" else "d"
        candidates = [c for c in candidates if isinstance(c, Moment) and c.pattern.lstrip("%-")[0] != other]
    candidates = [c for c in candidates if _count_read(c, texts[:_FIRST_TRIED], spelling)]
    counts = [_count_read(candidate, texts, spelling) for candidate in candidates]
    enough = max([*counts, _LEAST_SHARE * len(texts)])
    return [candidate for candidate, count in zip(candidates, counts, strict=True) if count >= enough]


def _count_read(notation: Notation, texts: list[str], spelling: Spelling) -> int:
    count = 0
    for text in texts:
        try:
            notation.parse(text, spelling)
        except BadCell:
            continue
        count += 1
    return count
