"""A probable completion of each row. The most probable one is NP-hard to find."""

from __future__ import annotations

import math

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Workspace
from spnmc.circuit.expectation import impute
from spnmc.circuit.mixture import Mixture, encode
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.queries.max_product import Completions, complete_rows
from spnmc.network.workspace import table_of


def max_product(mixture: Mixture, cells: Cells, threads: int | None = None) -> np.ndarray:
    """[rows, columns]: the missing cells of the likeliest (draw, path, missing cells)."""
    columns, table, known = mixture.columns, table_of(cells), cells.to_matrix()
    best, completed = np.full(cells.n_rows, -np.inf), np.zeros(known.shape, np.float32)

    def work(rows: range, space: Workspace) -> None:
        found = Completions(best=best, cells=completed)
        found.allocate(root_best=LANES, leaf_log=2 * columns.n_features + CHUNK)
        found.allocate(stack=columns.n_columns + columns.n_reals + 1)
        for circuit, log_weight in mixture.circuits():
            net, found.log_weight = circuit.net, log_weight / math.log(2)
            found.allocate(False, product_best=net.n_products * LANES, urn_pick=net.n_urns * LANES)
            found.allocate(False, scope_best=net.n_scopes * LANES, scope_pick=net.n_scopes * LANES)
            for first, last in space.calls(circuit, rows):
                complete_rows(net, table, space.rows, found, first, last)

    mixture.share_rows(work, cells.n_rows, threads)
    return np.where(np.isnan(known), completed, known)


def complete(mixture: Mixture, cells: Cells, threads: int | None = None) -> np.ndarray:
    """Max-product's completion, or each cell's own best guess where the mixture finds that likelier."""
    candidates = max_product(mixture, cells, threads), impute(mixture, cells, threads).cells
    first, second = (mixture.log_prob(encode(rows, mixture.columns), threads) for rows in candidates)
    return np.where((first >= second)[:, None], *candidates)
