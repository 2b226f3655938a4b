"""The rows most like a given one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.mixture import Mixture, hide
from spnmc.circuit.visits import Products
from spnmc.columns.column import BadCell
from spnmc.columns.reading import read_cells
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.posterior import answers
from spnmc.posterior.answers import Neighbour
from spnmc.table import ReadOptions
from spnmc.table.containers import library_of
from spnmc.table.source import column_title
from spnmc.table.values import Spelling

MOST_CIRCUITS = 16


def one_row(schema: Schema, row: Any, options: ReadOptions | None) -> Cells:
    """From a table of one row, a mapping or a pandas Series of its values, or a list of them."""
    if isinstance(row, Cells):
        return row
    if library_of(row) == "pandas" and row.ndim == 1:
        row = row.to_frame().T.infer_objects()
    elif isinstance(row, Mapping) and not any(np.ndim(value) for value in row.values()):
        left_out = [column.name for column in schema.columns if not column.cells]
        given = {name: value for name, value in row.items() if name not in left_out}
        numbers = list(np.full((schema.n_columns, 1), np.nan))
        for name, value in given.items():
            index = schema.index(name)
            try:
                numbers[index] = schema.modelled[index].read([value], Spelling(None))
            except BadCell as bad:
                raise SpnmcError(f"{column_title(schema.names[index])}: {bad}") from None
        return schema.encode(numbers)
    elif isinstance(row, list | tuple | np.ndarray) and np.ndim(np.asarray(row, object)) == 1:
        row = row[None] if isinstance(row, np.ndarray) else [list(row)]
    cells = read_cells(row, schema, options=options)
    if cells.n_rows != 1:
        raise SpnmcError(f"give one row to compare the others with, not {cells.n_rows:,}")
    return cells


def row_at(slabs: Iterable[Cells], number: int) -> Cells:
    done = 0
    for cells in slabs:
        if number < done + cells.n_rows:
            return cells.take(np.array([number - done]))
        done += cells.n_rows
    raise SpnmcError(f"there is no row {number}: the table has {done:,}, counted from 0")


def most_similar(
    schema: Schema,
    mixture: Mixture,
    row: Cells,
    slabs: Iterable[Cells],
    n: int,
    columns: Any,
    threads: int | None,
) -> list[Neighbour]:
    chosen = np.arange(schema.n_columns) if columns is None else answers.indices(schema, columns)
    is_compared = np.isin(schema.owner, chosen)
    is_known = np.isin(schema.owner, schema.owner[~np.isnan(row.to_matrix()[0])])
    if not (is_compared := is_compared & is_known).any():
        raise SpnmcError("the row has no value in any of the columns to compare")
    weights = is_compared / np.bincount(schema.owner)[schema.owner]
    products, is_hidden = Products(mixture, weights / weights.sum()), ~is_compared
    is_hidden[list(schema.copies)] = True
    profile, done = products.profile(hide(row, is_hidden)), 0
    real_weights = is_compared[schema.layout.n_discrete :] / weights.sum()
    rows, overlaps = np.empty(0, np.int64), np.empty(0, np.float32)
    for cells in slabs:
        found = products.overlap(hide(cells, is_hidden) if is_hidden.any() else cells, profile, threads)
        found *= _nearness(cells.reals, row.reals[0], real_weights)
        rows, overlaps = np.append(rows, done + np.arange(cells.n_rows)), np.append(overlaps, found)
        kept = np.argsort(-overlaps, kind="stable")[:n]
        rows, overlaps, done = rows[kept], overlaps[kept], done + cells.n_rows
    return list(map(Neighbour, rows.tolist(), overlaps.tolist()))


def _nearness(reals: np.ndarray, own: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """exp(-mean |z - own z|), since one product, with a joint leaf above all, may span a column's range."""
    places = np.flatnonzero((weights > 0) & ~np.isnan(own))
    gaps = abs(reals[:, places] - own[places])
    gaps = np.where(
        np.isnan(gaps), np.hypot(own[places], np.sqrt(2 / np.pi)), gaps
    )  # about a Gaussian's mean
    return np.exp(-(gaps * weights[places]).sum(axis=1))
