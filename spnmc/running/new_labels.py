"""Reading more rows for a run, whose categorical columns gain a level for each new label."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells, concatenate
from spnmc.columns.column import MAX_CATEGORIES
from spnmc.columns.names import listed
from spnmc.columns.reading import read_slabs
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.network.draw import changed, without_counts
from spnmc.run.record import ChainState
from spnmc.run.run import Run
from spnmc.sampling.seating import Seating
from spnmc.table import ReadOptions
from spnmc.table.source import column_title


def read_more_rows(run: Run, rows: Any, read_options: ReadOptions | None) -> tuple[Run, Cells]:
    """The run with room for any new labels, and the encoded rows."""
    columns, parts = list(run.schema.columns), []
    for slab in read_slabs(rows, run.schema, options=read_options, training=True):
        cells = slab.cells
        for j in np.flatnonzero((cells.codes == cells.levels - 1).any(axis=0)).tolist():
            index = run.schema.owner[cells.n_binary + j]
            position, values = run.schema.positions[index], slab.values(index)
            columns[position] = column = columns[position].with_unseen(values, slab.spelling)
            if column.cells[0].levels > MAX_CATEGORIES + 1:
                raise SpnmcError(
                    f"more_rows would give {column_title(column.name)} over {MAX_CATEGORIES:,} labels"
                )
            cells.codes[:, j] = np.nan_to_num(column.encode(column.read(values, slab.spelling))[0], nan=-1)
        parts.append(cells)
    schema = replace(run.schema, columns=tuple(columns))
    cells = replace(concatenate(parts), levels=schema.layout.levels)
    if not cells.n_rows:
        raise SpnmcError("more_rows has no rows")
    return (run if schema == run.schema else _widened(run, schema)), cells


def _widened(run: Run, schema: Schema) -> Run:
    assert run.cells is not None
    for old, new in zip(run.schema.columns, schema.columns, strict=True):
        if added := new.choices[len(old.choices) :]:
            message = "spnmc: %s has the new labels %s"
            logging.getLogger("spnmc").warning(message, column_title(new.name), listed(added))  # type: ignore[arg-type]
    columns, cells = run.columns, replace(run.cells, levels=schema.layout.levels)
    valid, given = run.valid, run.settings.leaf_prior
    if valid is not None:
        codes = np.where(valid.codes == valid.levels - 1, schema.layout.levels - 1, valid.codes).astype(
            np.int16
        )
        valid = replace(valid, codes=codes, levels=schema.layout.levels)
    return replace(
        run,
        settings=replace(
            run.settings, leaf_prior=None if given is None else _wider_prior(given, columns, cells)
        ),
        schema=schema,
        chains=tuple(replace(c, state=c.state and _recounted(c.state, columns, cells)) for c in run.chains),
        cells=cells,
        valid=valid,
    )


def _wider_prior(leaf_prior: np.ndarray, old: CellLayout, cells: Cells) -> np.ndarray:
    """A new label comes before the level of unseen ones, with the least weight of any old label."""
    priors = np.split(leaf_prior, old.prior_start[1:-1])
    for j, n_new in enumerate(cells.levels - old.levels, start=old.n_binary):
        priors[j] = np.insert(priors[j], -1, np.full(n_new, priors[j][:-1].min()))
    return np.concatenate(priors)


def _recounted(state: ChainState, old: CellLayout, cells: Cells) -> ChainState:
    wider = changed(state.network, leaf_prior=_wider_prior(state.network.leaf_prior, old, cells))
    empty = without_counts(wider, CellLayout.of(cells), keep_edges=True)
    seating = Seating(cells, empty, state.paths.copy(), random_state=0, fills=state.fills)
    seating.count_into(seating.net)
    network, paths = seating.snapshot()
    return replace(state, network=network, paths=paths)
