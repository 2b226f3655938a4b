"""One draw, ready to evaluate."""

from __future__ import annotations

import numpy as np

from spnmc.cells import Cells
from spnmc.kernels.layout import Draw, Rows, Scores, Values
from spnmc.kernels.score import score_rows
from spnmc.kernels.upward import prepare
from spnmc.model.columns import Columns
from spnmc.model.network import unpack
from spnmc.model.workspace import fit_rows, fit_values, table_of


class Circuit:
    """Read-only once made, so threads may share it."""

    def __init__(self, draw: Draw, columns: Columns) -> None:
        self.net = unpack(draw, columns)
        prepare(self.net)

    def log_prob(self, cells: Cells) -> np.ndarray:
        """Of each encoded row, in nats."""
        rows, values = fit_rows(Rows(n_blocks=1), self.net), fit_values(Values(), self.net)
        scores = Scores(log_prob=np.empty(cells.n_rows))
        score_rows(self.net, table_of(cells), rows, values, scores, 0, cells.n_rows)
        return scores.log_prob
