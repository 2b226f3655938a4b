"""A run made for sharing: no rows, no provenance, and no statistic of fewer than five rows."""

from __future__ import annotations

import hashlib
import logging
import math
from dataclasses import replace

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.columns.kinds.affine import Affine
from spnmc.columns.kinds.ordinal import Ordinal
from spnmc.columns.names import listed
from spnmc.columns.schema import Schema
from spnmc.kernels.network.structs import Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.blurring import Tallies, blurred
from spnmc.network.draw import changed
from spnmc.network.folding import folded
from spnmc.run.run import Run
from spnmc.support.disclosure import FEWEST_ROWS


def shared(run: Run) -> Run:
    """It answers every query, but cannot be resumed. It has no soft circuit: a fraction can be one row's."""
    if run.folded:
        return run
    columns, (schema, shifts) = run.columns, _recentred(run)
    chains = tuple(
        replace(chain, state=None, draws=tuple(_shared_draw(draw, columns, shifts) for draw in chain.draws))
        for chain in run.without_soft_circuits().chains
    )
    schema = replace(schema, notices=_notices(run))  # the fit's own quote the table
    return Run(run.settings, schema, chains, weights=run.weights, folded=True)


def refolded(draw: Draw, columns: CellLayout) -> Draw:
    """A shared draw that has since been pruned, which can leave a product too few rows."""
    return blurred(folded(draw, columns), columns, None)


def _shared_draw(draw: Draw, columns: CellLayout, shifts: np.ndarray) -> Draw:
    # The noise is the same each time, so that copies cannot be averaged, and no reader can make it again.
    secret = hashlib.sha256(b"".join(array.tobytes() for array in draw.fields().values())).digest()
    if shifts.any():
        (n, total, squares), shift = (
            draw.leaf_moment.reshape(-1, 3).T,
            shifts[Anatomy(draw, columns).moment_real],
        )
        moments = n, total + n * shift, squares + 2 * shift * total + n * shift**2
        draw = changed(draw, leaf_moment=np.column_stack(moments).ravel())
    return blurred(folded(draw, columns), columns, np.random.default_rng(list(secret)))


def _recentred(run: Run) -> tuple[Schema, np.ndarray]:
    """Format 1 centres a real column on its median, which is a row's value. A round number takes its place.

    Also what that adds to each real cell. It is under 0.05, so the priors stay, and do not give it away.
    """
    schema, shifts = run.schema, np.zeros(run.columns.n_reals)
    if any(len(draw.leaf_cross) for chain in run.chains for draw in chain.draws):  # no such run is so old
        return schema, shifts
    columns = list(schema.columns)
    for position, column, cells in zip(schema.positions, schema.modelled, schema.cells_of, strict=True):
        if isinstance(column, Affine):
            centre = round(column.centre, 1 - math.floor(math.log10(column.scale)))
            shifts[cells[0] - run.columns.n_discrete] = (column.centre - centre) / column.scale
            columns[position] = replace(column, centre=centre)
    return replace(schema, columns=tuple(columns)), shifts


def _notices(run: Run) -> tuple[str, ...]:
    if not (names := _with_rare_labels(run)):
        return ()
    notice = (
        f"labels are shared as they are, and these columns have labels of fewer than {FEWEST_ROWS} rows: "
    )
    logging.getLogger("spnmc").warning("spnmc: %s%s", notice, listed(names))
    return (notice + listed(names),)


def _with_rare_labels(run: Run) -> list:
    networks = [chain.state.network for chain in run.chains if chain.state is not None]
    if not (draws := [draw for chain in run.chains for draw in chain.draws] or networks):
        return []
    totals = Tallies(draws[0], run.columns).totals
    rare = np.unique(run.columns.prior_column[(totals > 0) & (totals < FEWEST_ROWS)])
    owners = set(run.schema.owner[rare].tolist())
    return [
        column.name
        for index, column in enumerate(run.schema.modelled)
        if (column.has_rare_labels if isinstance(column, Ordinal) else column.choices and index in owners)
    ]
