"""Encode a table's rows under a schema, a slab at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells, concatenate, pack_bits
from spnmc.columns.column import BadCell
from spnmc.columns.names import NameFinder, listed
from spnmc.columns.schema import Numbers, Schema
from spnmc.table.containers import open_source
from spnmc.table.sniffing import Expected
from spnmc.table.source import Fill, Slab, Source
from spnmc.table.values import ReadOptions, Spelling, Values, loosely


@dataclass(frozen=True, eq=False)
class EncodedSlab:
    """Some consecutive rows of a table."""

    cells: Cells
    first_row: int  # the count of rows before this slab
    spelling: Spelling
    _read: list[np.ndarray | None]  # each column's numbers, unless it was read straight into bits
    _log_jacobians: dict[int, np.ndarray | float]  # of the columns that were read
    _slab: Slab
    _schema: Schema
    places: list[int | None]

    @cached_property
    def numbers(self) -> Numbers:
        by_cell, cells_of = np.ascontiguousarray(self.cells.to_matrix().T), self._schema.cells_of
        return [by_cell[cells_of[j][0]] if own is None else own for j, own in enumerate(self._read)]

    @property
    def table(self) -> Any:
        """The rows as they were given."""
        return self.filled(self.numbers)

    def values(self, index: int) -> Values:
        """One modelled column, as it was given."""
        place = self.places[index]
        return [None] * self.cells.n_rows if place is None else self._slab.column(place)

    def log_jacobian(self, given: Iterable[int] = ()) -> np.ndarray:
        """Of each row, over all columns but those with these indices."""
        total, given = np.zeros(self.cells.n_rows), set(given)
        for index, each in self._log_jacobians.items():
            if index not in given and (own := self._read[index]) is not None and (np.ndim(each) or each):
                total += np.where(np.isnan(own), 0.0, each)
        return total

    def filled(self, numbers: Numbers) -> Any:
        """The rows as they were given, with their holes filled from these numbers."""
        fills = {}
        for column, place, old, new in zip(
            self._schema.modelled, self.places, self.numbers, numbers, strict=True
        ):
            if place is not None:
                rows = np.flatnonzero(np.isnan(old) & ~np.isnan(new))
                fills[place] = Fill(rows, column.write(new[rows], self._slab.column(place)))
        return self._slab.fill(fills)


def read_slabs(
    rows: Any,
    schema: Schema,
    *,
    predicted: int | None = None,
    header: bool | None = None,
    options: ReadOptions | None = None,
    training: bool = False,
) -> Iterator[EncodedSlab]:
    """At least one slab.

    The table may lack the column whose index is `predicted`. It may then lack others too, if all its names
    are the model's, so that none can be a misspelt one. What it lacks is read as missing.
    """
    expected = Expected(len(schema.columns), partial(_is_header, schema))
    options = with_header(options, header)
    if options.missing is None:
        options = replace(options, missing=schema.missing)
    source = open_source(rows, options, expected)
    places = _match_columns(source, schema, set() if predicted is None else {predicted})
    return encode_slabs(source, schema, places, training)


def read_cells(rows: Any, schema: Schema, **keywords: Any) -> Cells:
    """All rows at once; the keywords are those of `read_slabs`."""
    return concatenate([slab.cells for slab in read_slabs(rows, schema, **keywords)])


def with_header(options: ReadOptions | None, header: bool | None) -> ReadOptions:
    options = options or ReadOptions()
    return options if header is None else replace(options, header=header)


def _is_header(schema: Schema, cells: list[str]) -> bool | None:
    """Whether a file's first row holds the schema's names or its labels, if either."""
    fitted_from_text = not any(column.dtype for column in schema.columns)
    is_same_header = fitted_from_text and cells == [column.name for column in schema.columns]
    if is_same_header or (schema.named and not set(cells) <= {"0", "1", ""}):
        found = {schema.finder.find(cell) for cell in cells} - {None}
        if 2 * len(found) > min(len(cells), schema.n_columns):
            return True
    labels = {loosely(x) for column in schema.modelled for x in column.choices if isinstance(x, str)}
    return False if labels and 2 * sum(loosely(cell) in labels for cell in cells) > len(cells) else None


def _match_columns(source: Source, schema: Schema, optional: set[int]) -> list[int | None]:
    """Where each model column is in the source."""
    is_numbered_frame = source.names is None and source.container == "pandas"
    if is_numbered_frame and schema.named and set(range(source.width)) <= set(schema.finder.names):
        source = replace(source, names=list(range(source.width)))
    if (names := source.names) and (schema.named or all(str(name) in schema.finder.exact for name in names)):
        return _match_names(source, schema, optional)
    modelled = set(schema.positions)
    for present in (set(range(len(schema.columns))), modelled):
        for kept in (present, present - {schema.positions[index] for index in optional}):
            if len(kept) == source.width:
                place_of = {position: place for place, position in enumerate(sorted(kept))}
                return [place_of.get(position) for position in schema.positions]
    raise source.error(
        f"the table has {source.width} columns, but the model was fitted to {len(schema.columns)}"
    )


def _match_names(source: Source, schema: Schema, optional: set[int]) -> list[int | None]:
    names = [place if name == "" else name for place, name in enumerate(source.names or ())]
    finder = NameFinder(names)
    places = [finder.find(name) for name in schema.names]
    for index, place in enumerate(places):
        if place is not None and schema.finder.find(names[place]) != schema.positions[index]:
            places[index] = None  # that is another of the model's columns, with a like name
    if optional and all(schema.finder.find(name) is not None for name in names):
        optional = set(range(schema.n_columns))
    lacking = [
        schema.names[index] for index, place in enumerate(places) if place is None and index not in optional
    ]
    if lacking:
        raise source.error(f"the table lacks the column(s) {listed(lacking)}; it has {listed(names)}")
    if len(finder.exact) < len(names):
        for place in places:
            if place is not None and names.count(names[place]) > 1:
                raise source.error(f"several columns are named {names[place]!r}")
    return places


def encode_slabs(
    source: Source, schema: Schema, places: list[int | None], training: bool = False
) -> Iterator[EncodedSlab]:
    layout, n_bits = schema.layout, schema.layout.n_binary
    bit_owners = schema.owner[:n_bits].tolist()
    bit_places: Any = [places[index] for index in bit_owners]
    are_direct = None not in bit_places and all(schema.modelled[index].is_zero_one for index in bit_owners)
    if bit_places == list(range(n_bits)):
        bit_places = slice(n_bits)
    done = 0
    for slab in source.slabs():
        n_rows = len(slab.row_numbers)
        source.check_size(done + n_rows)
        bits = None
        if are_direct and isinstance(slab.values, np.ndarray):
            bits = pack_zero_one(slab.values[:, bit_places])
        first = 0 if bits is None else n_bits
        by_cell = np.empty((schema.n_cells - first, n_rows), np.float32)
        numbers: list[np.ndarray | None] = [None] * schema.n_columns
        log_jacobians: dict[int, np.ndarray | float] = {}
        for index in sorted(set(schema.owner[first:].tolist())):
            column, place = schema.modelled[index], places[index]
            try:
                own = (
                    np.full(n_rows, np.nan)
                    if place is None
                    else column.read(slab.column(place), source.spelling)
                )
                if training:
                    column.check_training(own)
            except BadCell as bad:
                raise source.error(str(bad), slab.row_numbers[bad.index], place) from None
            numbers[index] = own
            spots = places_in_steps(done, n_rows, index) if training and column.cells[-1].resolution else None
            own_cells, log_jacobians[index] = column.encode_scored(own, spots)
            for cell, encoded in zip(schema.cells_of[index], own_cells, strict=True):
                by_cell[cell - first] = encoded
        for cell, copy in schema.copies.items() if training else ():
            by_cell[cell - first] = copy.levels(schema.modelled, numbers)  # type: ignore[arg-type]
        cells = Cells.from_matrix(by_cell.T, layout.levels, layout.resolution)
        if bits is not None:
            cells = replace(cells, n_binary=n_bits, ones=bits.ones, holes=bits.holes)
        yield EncodedSlab(cells, done, source.spelling, numbers, log_jacobians, slab, schema, places)
        done += n_rows


def places_in_steps(first_row: int, n_rows: int, index: int) -> np.ndarray:
    """Uniform numbers, by SplitMix64's hash of each row and the column: no seed or slab changes the cells."""
    state = (
        np.arange(first_row, first_row + n_rows, dtype=np.uint64) + np.uint64(index << 32 | 1 << 63)
    ) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return 0.001 + 0.998 * (state >> np.uint64(11)) / 2.0**53  # off the edges, which float32 might cross


def pack_zero_one(matrix: np.ndarray) -> Cells | None:
    """A matrix of numbers as binary cells, or None if it holds anything but 0, 1 and NaN."""
    ones, holes = np.ascontiguousarray(matrix == 1), np.empty((len(matrix), 0), bool)
    n_others = np.count_nonzero(matrix != 0) - np.count_nonzero(ones)
    if n_others:
        holes = np.isnan(matrix)
        if np.count_nonzero(holes) != n_others:
            return None
    no_columns = Cells.from_matrix(np.empty((len(matrix), 0), np.float32))
    return replace(no_columns, n_binary=matrix.shape[1], ones=pack_bits(ones), holes=pack_bits(holes))
