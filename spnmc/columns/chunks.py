"""Encode a table's rows under a schema, a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells, concatenate, pack_bits
from spnmc.columns.column import BadCell
from spnmc.columns.schema import NameFinder, Schema, listed
from spnmc.table.containers import open_source
from spnmc.table.sniffing import Expected
from spnmc.table.source import Block, Fill, Source
from spnmc.table.values import ReadOptions, Values, loosely


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some consecutive rows of a table."""

    cells: Cells
    first_row: int  # the count of rows before this chunk
    _block: Block
    _schema: Schema
    _places: list[int | None]

    @property
    def table(self) -> Any:
        """The rows as they were given."""
        return self.filled(self.cells.to_matrix())

    def values(self, index: int) -> Values:
        """The cells of the model's column `index`, as they were given."""
        place = self._places[index]
        return [None] * self.cells.n_rows if place is None else self._block.column(place)

    def filled(self, matrix: np.ndarray) -> Any:
        """The rows as they were given, with the missing cells taken from the encoded `matrix`."""
        is_new = (np.isnan(self.cells.to_matrix()) & ~np.isnan(matrix)).T
        fills = {}
        for index, (column, place) in enumerate(zip(self._schema.modelled, self._places, strict=True)):
            if place is not None:
                rows = np.flatnonzero(is_new[index])
                if column.kind == "categorical":
                    rows = rows[matrix[rows, index] < len(column.labels)]
                fills[place] = Fill(rows, column.decode(matrix[rows, index]))
        return self._block.fill(fills)


def read_chunks(
    rows: Any,
    schema: Schema,
    *,
    may_lack: Iterable[Any] = (),
    header: bool | None = None,
    options: ReadOptions | None = None,
) -> Iterator[Chunk]:
    """At least one chunk. The columns in `may_lack` are read as missing if the table has none such."""
    expected = Expected(len(schema.columns), partial(_is_header, schema))
    options = with_header(options, header)
    if options.missing is None:
        options = replace(options, missing=schema.missing)
    source = open_source(rows, options, expected)
    places = _match_columns(source, schema, {schema.index(column) for column in may_lack})
    return encode_blocks(source, schema, places)


def read_cells(rows: Any, schema: Schema, **keywords: Any) -> Cells:
    """All rows at once; the keywords are those of `read_chunks`."""
    return concatenate([chunk.cells for chunk in read_chunks(rows, schema, **keywords)])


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
    labels = {loosely(x) for column in schema.modelled for x in column.labels if isinstance(x, str)}
    return False if labels and 2 * sum(loosely(cell) in labels for cell in cells) > len(cells) else None


def _match_columns(source: Source, schema: Schema, optional: set[int]) -> list[int | None]:
    """Where each model column is in the source."""
    names = source.names
    if names and (schema.named or all(str(name) in schema.finder.exact for name in names)):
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


def encode_blocks(source: Source, schema: Schema, places: list[int | None]) -> Iterator[Chunk]:
    n_binary = schema.n_columns - len(schema.levels) - len(schema.resolution)
    is_direct = None not in places[:n_binary] and all(c.is_zero_one for c in schema.modelled[:n_binary])
    in_order = places[:n_binary] == list(range(n_binary))
    binary_places: Any = slice(n_binary) if in_order else places[:n_binary]
    done = 0
    for block in source.blocks():
        n_rows = len(block.row_numbers)
        source.check_size(done + n_rows)
        bits = None
        if is_direct and isinstance(block.values, np.ndarray):
            bits = pack_zero_one(block.values[:, binary_places])
        first = 0 if bits is None else n_binary
        encoded = np.full((schema.n_columns - first, n_rows), np.nan, np.float32)
        for row, column, place in zip(encoded, schema.modelled[first:], places[first:], strict=True):
            try:
                if place is not None:
                    row[:] = column.encode(block.column(place), source.spelling)
            except BadCell as bad:
                raise source.error(str(bad), block.row_numbers[bad.index], place) from None
        cells = Cells.from_matrix(encoded.T, schema.levels, schema.resolution)
        if bits is not None:
            cells = replace(cells, n_binary=n_binary, ones=bits.ones, holes=bits.holes)
        yield Chunk(cells, done, block, schema, places)
        done += n_rows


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
