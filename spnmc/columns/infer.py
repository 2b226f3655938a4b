"""Decide each column's kind from its profile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from spnmc.columns.column import Column, override_hint
from spnmc.columns.kinds import KINDS, Binary, Ignored
from spnmc.columns.names import NameFinder
from spnmc.columns.profile import Profile
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.table.source import Name, Source

Kinds = Mapping[Any, str] | str | None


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
    known = sorted({cls.declared_as or cls.tag for cls in KINDS})
    for kind in by_column.values():
        if kind not in known:
            raise SpnmcError(f"--kind (kinds=) must be one of {', '.join(known)}, not {kind!r}")
    declared, finder = [by_column.pop(None, None)] * len(names), NameFinder(names)
    for column, kind in by_column.items():
        declared[finder.position(column)] = kind
    return declared


def infer_schema(
    source: Source, names: list[Name], declared: list[str | None], profiles: dict[int, Profile]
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
    return Schema(tuple(columns), bool(source.names), source.container, notices, source.spelling.declared)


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
