"""Conditions as they are typed: age<18, class=1,2 or 10<=fare<50. They are parsed, and never evaluated."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from spnmc.columns.column import BadCell, Column
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.posterior.conditions import Condition, Range, add_condition, read_condition, refusal
from spnmc.table.values import Spelling, is_ambiguous_number, loosely

_OPERATOR = re.compile(r"<=|>=|!=|[<>=]")
_BETWEEN = re.compile(r"([^<>=]+)(<=?|>=?)([^<>=]+)(<=?|>=?)([^<>=]+)")
_MIRRORED = str.maketrans("<>", "><")


def parse_conditions(schema: Schema, texts: Sequence[str] | None, role: str) -> dict[Any, Condition]:
    """By each column's name. Those on one column must all hold."""
    found: dict[int, Condition] = {}
    for text in texts or ():
        for index, operator, value in _comparisons(schema, text):
            if (condition := _condition(schema.modelled[index], operator, value, role)) is not None:
                add_condition(found, index, condition, role)
    return {schema.names[index]: condition for index, condition in found.items()}


def _comparisons(schema: Schema, text: str) -> Iterator[tuple[int, str, str]]:
    """A name or a label may itself hold an operator, so the first that follows a column's name is the one."""
    cuts = [(text[: found.start()], found[0], text[found.end() :]) for found in _OPERATOR.finditer(text)]
    between = _BETWEEN.fullmatch(text)
    if between and schema.finder.find(between[3]) is not None:
        yield schema.index(between[3]), between[2].translate(_MIRRORED), between[1].strip()
        yield schema.index(between[3]), between[4], between[5].strip()
        return
    mirrored = [(right, sign.translate(_MIRRORED), left) for left, sign, right in cuts if sign[0] in "<>"]
    named = (cut for cut in cuts + mirrored if schema.finder.find(cut[0]) is not None)
    name, operator, value = next(named, cuts[0])
    yield schema.index(name.strip()), operator, value.strip()


def _condition(column: Column, operator: str, text: str, role: str) -> Condition | None:
    if operator == "=":
        if not any(str(label).startswith("=") for label in column.choices):
            text = text.removeprefix("=").strip()  # typed as ==
        return read_condition(column, _value_or_set(column, text), role)
    if not text:
        raise refusal(column, role, f"a value must follow {operator}")
    if operator == "!=":
        values = _value_or_set(column, text)
        wanted: set[str] | Range = values if isinstance(values, set) else {values}
    else:  # x < 5 is not x >= 5
        wanted = Range(text, None) if operator in (">=", "<") else Range(None, text)
    condition = read_condition(column, wanted, role)
    assert condition is not None
    return condition if operator in ("<=", ">=") else ~condition


def _value_or_set(column: Column, text: str) -> str | set[str]:
    """Commas separate values, unless they are part of one label, number or date."""
    if "," not in text or loosely(text) in [loosely(x) for x in column.choices if isinstance(x, str)]:
        return text
    is_pair = getattr(column, "is_whole", False) and re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", text)
    if not column.choices and not is_pair:
        with suppress(BadCell):
            column.read([text], Spelling(None))
            return text
        if is_ambiguous_number(text):
            problem = f"{text!r} may be one number or two: leave the comma out, or put a space after it"
            raise refusal(column, "the condition on", problem)
    try:
        return set(next(csv.reader([text], skipinitialspace=True)))
    except csv.Error as error:
        raise SpnmcError(f"{text!r:.60} is no list of values: {error}") from None
