"""Decide each column's kind from its profile."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.columns.column import BadCell, Column, override_hint
from spnmc.columns.kinds import KINDS, Binary, Ignored
from spnmc.columns.kinds.ordinal import with_orders
from spnmc.columns.names import NameFinder
from spnmc.columns.profile import Profile
from spnmc.columns.relations import find_relations
from spnmc.columns.relations.copies import Copy
from spnmc.columns.sample import RowSample
from spnmc.columns.schema import Schema
from spnmc.columns.straightening import straightened
from spnmc.errors import SpnmcError
from spnmc.table.source import Name, Source
from spnmc.table.values import Spelling

Kinds = Mapping[Any, str] | str | None
Bounds = Mapping[Any, tuple[Any, Any]] | None


def column_names(source: Source) -> list[Name]:
    """A name for each column: its position where it has none."""
    given = source.names or [""] * source.width
    names: list[Name] = [position if name == "" else name for position, name in enumerate(given)]
    for name, count in Counter(names).items():
        if count > 1:
            raise source.error(f"{count} columns are named {name!r}")
    return names


def declared_kinds(kinds: Kinds, names: list[Name]) -> list[str | None]:
    """The kind that the user gave each column, if any. The key None stands for all other columns."""
    if not isinstance(kinds, Mapping | str | None):
        raise SpnmcError("kinds must be one kind, or a dict from columns to kinds")
    by_column = {None: kinds} if isinstance(kinds, str) else dict(kinds or {})
    known = sorted(
        {name for cls in KINDS for name in ((cls.tag,) if cls.declared_as is None else cls.declared_as)}
    )
    for kind in by_column.values():
        if kind not in known:
            raise SpnmcError(f"--kind (kinds=) must be one of {', '.join(known)}, not {kind!r}")
    declared, finder = [by_column.pop(None, None)] * len(names), NameFinder(names)
    for column, kind in by_column.items():
        declared[finder.position(column)] = kind
    return declared


def set_bounds(bounds: Bounds, names: list[Name], profiles: Callable[[int], Profile]) -> None:
    """Read the user's bounds, each in its column's notation."""
    if not isinstance(bounds, Mapping | None):
        raise SpnmcError("bounds must be a dict of {column: (low, high)}")
    for column, pair in (bounds or {}).items():
        profile = profiles(NameFinder(names).position(column))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise profile.error(
                f"its bounds must be (low, high), with None for an open end, not {pair!r:.60}"
            )
        if not profile.may_be_quantity:
            raise profile.error("only numbers, dates and times have bounds")
        try:
            ends = profile.notation.read(
                [None if x in (-math.inf, math.inf) else x for x in pair], Spelling()
            )
        except BadCell as bad:
            raise profile.error(f"in its bounds, {bad}") from None
        low, high = profile.bounds = tuple(np.where(np.isnan(ends), [-math.inf, math.inf], ends).tolist())
        outside = profile.numbers[(profile.numbers < low) | (profile.numbers > high)]
        if len(outside) or low >= high:
            problem = (
                f"it holds {profile.notation.spell(outside[0])}, outside"
                if len(outside)
                else "nothing is within"
            )
            raise profile.error(f"{problem} its bounds {tuple(pair)!r}")


def infer_schema(
    source: Source,
    names: list[Name],
    declared: list[str | None],
    profiles: dict[int, Profile],
    rows: RowSample,
) -> Schema:
    """`profiles` lacks the columns that are declared "ignore", and those of numbers that are all 0 or 1."""
    is_binary_table = not any(profile.first_stray for profile in profiles.values())
    columns: list[Column] = []
    for position, (name, dtype) in enumerate(zip(names, source.dtypes, strict=True)):
        if profile := profiles.get(position):
            profile.in_binary_table = is_binary_table
            columns.append(next(filter(None, (cls.infer(profile) for cls in KINDS))))
        else:
            columns.append(Ignored(name) if declared[position] == "ignore" else Binary.zero_one(name, dtype))
    _refuse_strays(columns, profiles)
    notices = (*source.notices, *(notice for j in sorted(profiles) for notice in profiles[j].notices))
    if not any(column.cells for column in columns):
        raise source.error("; ".join(["no column is left to model", *notices[-1:]]))
    schema = Schema(tuple(columns), bool(source.names), source.container, notices, source.spelling.declared)
    if not rows.n_seen or all(isinstance(column, Binary) for column in schema.modelled):
        return schema
    sample = [_read(source, rows, columns[position], position) for position in schema.positions]
    free = {index for index, position in enumerate(schema.positions) if declared[position] is None}
    modelled = straightened(with_orders(list(schema.modelled), sample, free), sample)
    relations = find_relations(modelled, sample)
    for target, *sources in (relation.members for relation in relations if isinstance(relation, Copy)):
        modelled[target] = replace(modelled[target], n_sources=len(sources))  # type: ignore[call-arg]
    for index, (position, column) in enumerate(zip(schema.positions, modelled, strict=True)):
        columns[position] = column.as_count() if isinstance(column, Binary) and index in free else column
    return replace(schema, columns=tuple(columns), relations=relations)


def _read(source: Source, rows: RowSample, column: Column, position: int) -> np.ndarray:
    try:
        return column.read(rows.column(position), source.spelling)
    except BadCell as bad:
        raise source.error(str(bad), rows.row_numbers[bad.index], position) from None


def _refuse_strays(columns: list[Column], profiles: dict[int, Profile]) -> None:
    """In a table of 0 and 1, a rare other value is likelier a slip than a third category."""
    others = [
        profile
        for position, profile in sorted(profiles.items())
        if columns[position].kind not in ("binary", "ignore") and not profile.declared
    ]
    for profile in others:
        n_strays = profile.n_observed - profile.n_zero_one
        if n_strays > max(1, profile.n_observed // 20) or n_strays > profile.n_zero_one:
            return
    for profile in others[:1]:
        row, value = profile.first_stray or (0, "")
        shown = repr(value) if isinstance(value, str) else f"{value:g}"
        raise profile.error(
            f"{shown} in a table of 0 and 1: correct it, or give "
            f"{override_hint(profile.name, columns[profile.position].kind)}, or one kind for all columns",
            row,
        )
