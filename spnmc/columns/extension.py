"""Reading more training rows: columns gain labels, outgrown maps are fitted again, and relations may end."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells, concatenate
from spnmc.columns.column import MAX_CATEGORIES
from spnmc.columns.kinds import Binary
from spnmc.columns.reading import places_in_steps, read_slabs
from spnmc.columns.schema import Schema
from spnmc.columns.training import with_holes
from spnmc.errors import SpnmcError
from spnmc.table.source import column_title
from spnmc.table.values import ReadOptions

_FITTED_ROWS = 2**16


def extend(schema: Schema, old: Cells, rows: Any, options: ReadOptions | None) -> tuple[Schema, Cells]:
    """The schema for all rows, with the same cells but maybe more levels, and the new rows under it."""
    columns, parts, relations = list(schema.columns), [], schema.relations
    numbers: dict[int, list[np.ndarray]] = {
        j: [] for j, c in enumerate(schema.modelled) if not isinstance(c, Binary)
    }
    for slab in read_slabs(rows, schema, options=options, training=True):
        parts.append(slab.cells)
        relations = tuple(relation for relation in relations if relation.holds(schema.modelled, slab.numbers))
        for index, read in numbers.items():
            position, own = schema.positions[index], slab.numbers[index]
            if schema.modelled[index].is_unseen(own).any():
                columns[position] = column = columns[position].with_unseen(slab.values(index), slab.spelling)
                if max(len(column.choices), column.cells[0].levels - 1) > MAX_CATEGORIES:
                    title = column_title(column.name)
                    raise SpnmcError(f"more_rows would give {title} over {MAX_CATEGORIES:,} labels")
                own = column.read(slab.values(index), slab.spelling)
            read.append(own)
    new, joined = concatenate(parts), {index: np.concatenate(read) for index, read in numbers.items()}
    if not new.n_rows:
        raise SpnmcError("more_rows has no rows")
    for index, own in joined.items():
        position = schema.positions[index]
        if schema.modelled[index].is_outgrown_by(own):
            every = np.append(_recovered(schema, old, index), own)
            every = np.sort(every[~np.isnan(every)])
            spaced = np.linspace(0, len(every) - 1, min(len(every), _FITTED_ROWS)).astype(int)
            columns[position] = columns[position].fitted(every[spaced])
    extended = replace(schema, columns=tuple(columns), relations=relations)
    new = _with_numbers(new, extended, {j: joined[j] for j in _changed(schema, extended)}, old.n_rows)
    return with_holes(extended, concatenate([recoded(old, schema, extended), new])), new


def recoded(cells: Cells, old: Schema, new: Schema, training: bool = True) -> Cells:
    """Rows under the extended schema. What was an unseen label stays one."""
    codes = np.where(cells.codes == cells.levels - 1, new.layout.levels - 1, cells.codes).astype(np.int16)
    refitted = [j for j in _changed(old, new) if new.modelled[j].cells[-1].resolution]
    numbers = {index: _recovered(old, cells, index) for index in refitted}
    return _with_numbers(replace(cells, codes=codes), new, numbers, 0 if training else None)


def _changed(old: Schema, new: Schema) -> list[int]:
    return [index for index, column in enumerate(old.modelled) if column != new.modelled[index]]


def _recovered(schema: Schema, cells: Cells, index: int) -> np.ndarray:
    levels = [cells.codes[:, cell - cells.n_binary] for cell in schema.cells_of[index][:-1]]
    z = cells.reals[:, schema.cells_of[index][-1] - schema.layout.n_discrete]
    return schema.modelled[index].recover(np.array([*(np.where(c < 0, np.nan, c) for c in levels), z]))


def _with_numbers(
    cells: Cells, schema: Schema, numbers: dict[int, np.ndarray], first_row: int | None
) -> Cells:
    """With these columns encoded again: as training rows, if they have a `first_row`."""
    codes, reals, layout = cells.codes.copy(), cells.reals.copy() if numbers else cells.reals, schema.layout
    for index, own in numbers.items():
        place = None if first_row is None else places_in_steps(first_row, cells.n_rows, index)
        for cell, encoded in zip(
            schema.cells_of[index], schema.modelled[index].encode(own, place), strict=True
        ):
            if cell >= layout.n_discrete:
                reals[:, cell - layout.n_discrete] = encoded
            elif cell not in schema.copies:
                codes[:, cell - layout.n_binary] = np.nan_to_num(encoded, nan=-1)
    return replace(cells, codes=codes, reals=reals, levels=layout.levels)
