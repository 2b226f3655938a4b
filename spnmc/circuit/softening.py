"""Make a soft circuit from a draw, in one pass over the training rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.workspace import Ensemble, Workspace, padded
from spnmc.kernels.network.structs import ROOT, CellArrays, Draw
from spnmc.kernels.queries.expected_counts import Expected, count_expected
from spnmc.kernels.queries.lay_out import Counts
from spnmc.network.anatomy import Anatomy
from spnmc.network.soft import SOFT_COUNTS, SoftDraw, soft_draw
from spnmc.network.workspace import table_of

SORTED_ROWS = 2**17  # at a time
LEAST_ROWS = 1e-3  # a product with no rows would lose its share of the mixture, which must sum to 1


class DistinctRows(NamedTuple):
    """In sorted order: rows that are alike visit the same products, so a tile of them visits few."""

    table: CellArrays
    counts: np.ndarray


def distinct_rows(cells: Cells) -> list[DistinctRows]:
    """Of a table with no real cells, stretch by stretch."""
    found = []
    for first in range(0, cells.n_rows, SORTED_ROWS):
        part = cells.take(slice(first, first + SORTED_ROWS))
        raw = np.hstack([np.ascontiguousarray(a).view(np.uint8) for a in (part.codes, part.ones, part.holes)])
        _, rows, counts = np.unique(raw.view(f"V{raw.shape[1]}")[:, 0], True, return_counts=True)
        spare = (0, padded(len(rows)) - len(rows))  # whole tiles, filled with a row that occurs 0 times
        found.append(DistinctRows(table_of(part.take(np.pad(rows, spare, "edge"))), np.pad(counts, spare)))
    return found


class _CircuitWithCounts(Circuit):
    def lay_out(self, counts: Counts) -> None:
        super().lay_out(counts)
        self.counts = counts


def softened(
    draw: Draw, columns: CellLayout, rows: list[DistinctRows], should_stop: Callable[[], bool]
) -> SoftDraw | None:
    """Each row counts on every path, by the path's chance under the draw. None if stopped first."""
    circuit, space = _CircuitWithCounts(draw, columns), Workspace(columns)
    ensemble = Ensemble([circuit], [0.0], 0)
    flows = space.fit_flows(ensemble.most, np.ones(columns.n_columns, bool))
    found = Expected(**{name: np.zeros(len(getattr(draw, name))) for name in SOFT_COUNTS})
    for table, found.row_count in rows:
        for _ in space.calls(ensemble, table, range(len(found.row_count)), keeps_sums=True):
            if should_stop():
                return None
            count_expected(circuit.arrays, circuit.counts, space.tiles, space.values, flows, found)
    found.product_count = found.product_count.clip(LEAST_ROWS)
    # Rows that took the shared mixture to a product with no edge in their urn are spread over its edges.
    anatomy = Anatomy(draw, columns)
    on_edges = np.bincount(anatomy.edge_urn, found.edge_count, len(draw.urn_size))
    in_urn = np.append(
        draw.edge_count[: draw.urn_size[ROOT]].sum(), found.product_count.repeat(anatomy.n_urns)
    )
    found.edge_count *= (in_urn / on_edges.clip(1e-30))[anatomy.edge_urn]
    return soft_draw(draw, **{name: getattr(found, name) for name in SOFT_COUNTS})
