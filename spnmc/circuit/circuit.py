"""One draw, ready to evaluate, and the scratch memory of a thread that evaluates draws."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import CancelledError
from threading import Event

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.base.struct import HALF, LANES
from spnmc.kernels.network.structs import CellArrays, Draw, Rows, Scores, Values
from spnmc.kernels.passes.upward import prepare
from spnmc.kernels.queries.score import score_rows
from spnmc.network.pools import unpack
from spnmc.network.workspace import fit_rows, fit_values, table_of

EDGES_PER_CALL = 2**28  # rows times edges: tens of milliseconds, so that Ctrl-C is heard


class Workspace:
    """Grows to the largest circuit that it has served. Setting `stop` ends its thread's work."""

    def __init__(self) -> None:
        self.rows, self.values, self.stop = Rows(n_tiles=1), Values(), Event()

    def calls(self, circuit: Circuit, rows: range) -> Iterator[tuple[int, int]]:
        """Make room for the circuit, and cut the rows into short kernel calls of whole tiles."""
        fit_rows(self.rows, circuit.net)
        fit_values(self.values, circuit.net)
        for first in rows[:: circuit.rows_per_call]:
            if self.stop.is_set():
                raise CancelledError
            yield first, min(first + circuit.rows_per_call, rows.stop)


class Circuit:
    """Read-only once made, so threads may share it."""

    def __init__(self, draw: Draw, columns: CellLayout) -> None:
        self.net = net = unpack(draw, columns)
        prepare(net)
        work = net.n_edges + HALF * (net.n_leaves + net.n_moments + net.n_columns)
        self.rows_per_call = max(1, EDGES_PER_CALL // (work * LANES)) * LANES
        self.n_bytes = sum(array.nbytes for array in vars(net).values() if isinstance(array, np.ndarray))

    def log_prob(self, cells: Cells) -> np.ndarray:
        """Of each encoded row, in nats."""
        scores = Scores(log_prob=np.empty(cells.n_rows))
        self.score(table_of(cells), range(cells.n_rows), scores, Workspace())
        return scores.log_prob

    def score(self, table: CellArrays, rows: range, scores: Scores, space: Workspace) -> np.ndarray:
        """Write these rows' places of `scores`, and return a view of them."""
        for first, last in space.calls(self, rows):
            score_rows(self.net, table, space.rows, space.values, scores, first, last)
        return scores.log_prob[rows.start : rows.stop]
