"""One draw, ready to evaluate, and the scratch memory of a thread that evaluates draws."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import CancelledError
from threading import Event

import numpy as np

from spnmc.cells import Cells
from spnmc.kernels.layout import HALF, LANES, Draw, Rows, Scores, Table, Values
from spnmc.kernels.score import score_rows
from spnmc.kernels.upward import prepare
from spnmc.model.columns import Columns
from spnmc.model.network import unpack
from spnmc.model.workspace import fit_rows, fit_values, table_of

EDGES_PER_CALL = 2**28  # rows times edges: tens of milliseconds, so that Ctrl-C is heard


class Workspace:
    """Grows to the largest circuit that it has served. Setting `stop` ends its thread's work."""

    def __init__(self) -> None:
        self.rows, self.values, self.stop = Rows(n_blocks=1), Values(), Event()

    def calls(self, circuit: Circuit, rows: range) -> Iterator[tuple[int, int]]:
        """Make room for the circuit, and cut the rows into short kernel calls of whole blocks."""
        fit_rows(self.rows, circuit.net)
        fit_values(self.values, circuit.net)
        for first in rows[:: circuit.rows_per_call]:
            if self.stop.is_set():
                raise CancelledError
            yield first, min(first + circuit.rows_per_call, rows.stop)


class Circuit:
    """Read-only once made, so threads may share it."""

    def __init__(self, draw: Draw, columns: Columns) -> None:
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

    def score(self, table: Table, rows: range, scores: Scores, space: Workspace) -> np.ndarray:
        """Write these rows' places of `scores`, and return a view of them."""
        for first, last in space.calls(self, rows):
            score_rows(self.net, table, space.rows, space.values, scores, first, last)
        return scores.log_prob[rows.start : rows.stop]
