"""Reading more rows for a run, whose chains are counted again if a column gains labels or a new map."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.columns.extension import extend, recoded
from spnmc.columns.names import listed
from spnmc.columns.schema import Schema
from spnmc.network.draw import changed, without_counts
from spnmc.run.record import ChainState
from spnmc.run.run import Run
from spnmc.sampling.seating import Seating
from spnmc.table import ReadOptions
from spnmc.table.source import column_title


def read_more_rows(run: Run, rows: Any, read_options: ReadOptions | None) -> tuple[Run, Cells]:
    """The run with room for any new labels and ranges, and the encoded rows."""
    assert run.cells is not None
    schema, new = extend(run.schema, run.cells, rows, read_options)
    if schema.columns == run.schema.columns:
        return replace(run, schema=schema), new
    return _widened(run, schema), new


def _widened(run: Run, schema: Schema) -> Run:
    assert run.cells is not None
    for old, new in zip(run.schema.columns, schema.columns, strict=True):
        if added := new.choices[len(old.choices) :]:
            message = "spnmc: %s has the new labels %s"
            logging.getLogger("spnmc").warning(message, column_title(new.name), listed(added))  # type: ignore[arg-type]
    columns, cells, given = run.columns, recoded(run.cells, run.schema, schema), run.settings.leaf_prior
    valid = None if run.valid is None else recoded(run.valid, run.schema, schema, training=False)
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
