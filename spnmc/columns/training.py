"""Read a training table: one pass to learn its columns, and one to encode them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells, concatenate, unpack_bits
from spnmc.columns.holes import fit_holes
from spnmc.columns.infer import Bounds, Kinds, column_names, declared_kinds, infer_schema, set_bounds
from spnmc.columns.profile import Profile
from spnmc.columns.reading import encode_slabs, pack_zero_one, with_header
from spnmc.columns.sample import RowSample
from spnmc.columns.schema import Schema
from spnmc.table.containers import open_source
from spnmc.table.source import Name, Slab, Source
from spnmc.table.values import ReadOptions, is_numeric

_SAMPLED_CELLS = 2**23


def read_training(
    data: Any,
    kinds: Kinds = None,
    header: bool | None = None,
    options: ReadOptions | None = None,
    bounds: Bounds = None,
) -> tuple[Schema, Cells]:
    """The table's schema and its encoded rows. `kinds` is one kind for all columns, or {column: kind}."""
    source = open_source(data, with_header(options, header))
    if not source.width:
        raise source.error("the table has no columns")
    names = column_names(source)
    declared = declared_kinds(kinds, names)
    survey = _Survey(source, names, declared)
    for slab in source.slabs():
        survey.add(slab)
    if not survey.n_rows:
        raise source.error("the table has no rows")
    profiles = survey.finish(bool(bounds))
    set_bounds(bounds, names, survey.profile)
    schema = infer_schema(source, names, declared, profiles, survey.rows)
    if survey.packed and all(column.is_zero_one for column in schema.columns):
        cells = concatenate(survey.packed)
    else:
        slabs = encode_slabs(source, schema, list(schema.positions), training=True)
        cells = concatenate([slab.cells for slab in slabs])
    return with_holes(schema, cells), cells


def with_holes(schema: Schema, cells: Cells) -> Schema:
    """The schema with its model of where these training rows have holes."""
    n_rows = min(2**15, max(2**9, _SAMPLED_CELLS // cells.n_columns))
    some = cells.take(np.linspace(0, cells.n_rows - 1, min(n_rows, cells.n_rows)).astype(int))
    if not (some.holes.any() or (some.codes < 0).any() or np.isnan(some.reals).any()):
        return schema
    return replace(schema, holes=fit_holes(schema.modelled, schema.recover(some)))


class _Survey:
    """The first pass. Columns of 0 and 1 are only counted, all at once; a table of them is packed."""

    def __init__(self, source: Source, names: list[Name], declared: list[str | None]) -> None:
        self.source, self.names, self.declared = source, names, declared
        self.profiles: dict[int, Profile] = {}
        self.packed: list[Cells] | None = []
        self.n_rows, self.rows = 0, RowSample(source.width)
        self._zeros, self._ones = np.zeros((2, source.width), np.int64)

    def add(self, slab: Slab) -> None:
        self.n_rows += len(slab.row_numbers)
        self.source.check_size(self.n_rows)
        if self.packed is not None:
            bits = pack_zero_one(slab.values) if isinstance(slab.values, np.ndarray) else None
            if bits is not None:
                self.packed.append(bits)
                return
            self._count_packed()
            self.packed = None
        self.rows.add(slab)
        if isinstance(slab.values, np.ndarray):
            positions = np.flatnonzero(~self._count(slab.values, slice(None))).tolist()
        else:
            positions = [
                j
                for j, values in enumerate(slab.values)
                if not (is_numeric(values) and self._count(np.asarray(values)[:, None], slice(j, j + 1))[0])
            ]
        for position in positions:
            if self.declared[position] != "ignore":
                self.profile(position).add(slab.column(position), slab.row_numbers)

    def _count(self, matrix: np.ndarray, columns: slice) -> np.ndarray:
        """Count the columns that hold only 0, 1 and NaN, and say which they are."""
        zeros, ones = (matrix == 0).sum(axis=0), (matrix == 1).sum(axis=0)
        is_binary = zeros + ones + np.isnan(matrix).sum(axis=0) == len(matrix)
        self._zeros[columns] += zeros * is_binary
        self._ones[columns] += ones * is_binary
        return is_binary

    def _count_packed(self) -> None:
        for cells in self.packed or ():
            ones = unpack_bits(cells.ones, cells.n_binary).sum(axis=0)
            holes = unpack_bits(cells.holes, cells.n_binary).sum(axis=0) if cells.holes.size else 0
            self._ones += ones
            self._zeros += cells.n_rows - ones - holes

    def profile(self, position: int) -> Profile:
        """The column's profile, brought up to date with the cells that were only counted."""
        if position not in self.profiles:
            sample_size = min(2**16, max(2**10, _SAMPLED_CELLS // self.source.width))
            name, declared = self.names[position], self.declared[position]
            self.profiles[position] = Profile(self.source, position, name, declared, sample_size, self.rows)
        if self._zeros[position] or self._ones[position]:
            self.profiles[position].add_zeros_and_ones(self._zeros[position], self._ones[position])
            self._zeros[position] = self._ones[position] = 0
        return self.profiles[position]

    def finish(self, has_bounds: bool) -> dict[int, Profile]:
        """The profiles of all columns but those that are plainly binary."""
        if self.packed and not has_bounds and set(self.declared) <= {None, "binary", "ignore"}:
            return {}
        self._count_packed()
        is_empty = self._zeros + self._ones == 0
        for position, kind in enumerate(self.declared):
            if position in self.profiles or is_empty[position] or kind not in (None, "binary", "ignore"):
                self.profile(position)
        return self.profiles
