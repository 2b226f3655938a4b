"""A probable completion of each row. The most probable one is NP-hard to find."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.expectation import impute
from spnmc.circuit.mixture import Mixture, encode
from spnmc.circuit.workspace import Workspace
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.max_product import Completions, complete_tiles
from spnmc.network.workspace import table_of


def max_product(mixture: Mixture, cells: Cells, threads: int | None = None) -> np.ndarray:
    """[rows, columns]: the missing cells of the likeliest (draw, path, missing cells)."""
    table, known = table_of(cells), cells.to_matrix()
    best, completed = np.full(cells.n_rows, -np.inf), np.zeros(known.shape, np.float32)

    def work(rows: range, space: Workspace) -> None:
        found = Completions(best=best, cells=completed)
        for ensemble in mixture.ensembles():
            most = ensemble.most
            found.allocate(
                False, sum_pick=most.sums * LANES, scope_pick=most.scopes * LANES, path=most.scopes + 1
            )
            for first, last in space.calls(ensemble, table, rows):
                space.values.at_mode = True
                complete_tiles(ensemble.arrays, space.tiles, space.values, found, first, last)

    mixture.share_rows(work, cells.n_rows, threads)
    return np.where(np.isnan(known), completed, known)


def complete(mixture: Mixture, cells: Cells, threads: int | None = None) -> np.ndarray:
    """Max-product's completion, or each cell's own best guess where the mixture finds that likelier."""
    candidates = max_product(mixture, cells, threads), impute(mixture, cells, threads).cells
    first, second = (mixture.log_prob(encode(rows, mixture.columns), threads) for rows in candidates)
    return np.where((first >= second)[:, None], *candidates)
