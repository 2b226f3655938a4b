"""A run made for sharing: no rows, no provenance, and no statistic of fewer than five rows."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import replace

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.columns.names import listed
from spnmc.columns.schema import Schema
from spnmc.kernels.network.structs import Draw
from spnmc.network.blurring import Tallies, blurred
from spnmc.network.folding import folded
from spnmc.run.run import Run
from spnmc.support.disclosure import FEWEST_ROWS


def shared(run: Run) -> Run:
    """It answers every query, but cannot be resumed."""
    if run.folded:
        return run
    columns = run.columns
    chains = tuple(
        replace(chain, state=None, draws=tuple(_shared_draw(draw, columns) for draw in chain.draws))
        for chain in run.chains
    )
    return Run(run.settings, _shared_schema(run), chains, weights=run.weights, folded=True)


def refolded(draw: Draw, columns: CellLayout) -> Draw:
    """A shared draw that has since been pruned, which can leave a product too few rows."""
    return blurred(folded(draw, columns), columns, None)


def _shared_draw(draw: Draw, columns: CellLayout) -> Draw:
    # The noise is the same each time, so that copies cannot be averaged, and no reader can make it again.
    secret = hashlib.sha256(b"".join(array.tobytes() for array in draw.fields().values())).digest()
    return blurred(folded(draw, columns), columns, np.random.default_rng(list(secret)))


def _shared_schema(run: Run) -> Schema:
    """Notices quote the table, and the type of a column that was left out may list its values."""
    schema, notices = run.schema, []
    if names := _with_rare_labels(run):
        notices.append(
            f"labels are shared as they are, and these columns have labels of fewer than {FEWEST_ROWS} rows: "
            + listed(names)
        )
        logging.getLogger("spnmc").warning("spnmc: %s", notices[0])
    columns = tuple(replace(c, dtype="") if c.kind == "ignore" else c for c in schema.columns)
    return replace(schema, columns=columns, notices=tuple(notices))


def _with_rare_labels(run: Run) -> list:
    networks = [chain.state.network for chain in run.chains if chain.state is not None]
    if not (draws := [draw for chain in run.chains for draw in chain.draws] or networks):
        return []
    totals = Tallies(draws[0], run.columns).totals
    rare = np.unique(run.columns.prior_column[(totals > 0) & (totals < FEWEST_ROWS)])
    return [run.schema.names[index] for index in np.unique(run.schema.owner[rare])]
