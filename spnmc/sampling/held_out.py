"""A chain's state without some of its rows, which it can then judge as if they were new."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import changed, without_counts
from spnmc.run.record import ChainState
from spnmc.sampling.seating import Seating


def draw_without(state: ChainState, cells: Cells, rows: slice | np.ndarray) -> Draw:
    """The draw that the other rows' paths give. An emptied product's beta returns to the unused mass."""
    paths = np.pad(state.paths, ((0, cells.n_rows - len(state.paths)), (0, 0)))
    paths[rows] = 0
    network = state.network
    counts = np.bincount(paths.ravel(), minlength=len(network.product_count) + 1)[1:]
    is_kept, scopes = counts > 0, network.partition_scope[network.product_partition]
    freed = np.bincount(scopes, network.product_beta * ~is_kept, len(network.scope_size))
    kept = changed(
        network,
        product_partition=network.product_partition[is_kept],
        product_beta=network.product_beta[is_kept],
        scope_unused=network.scope_unused + freed,
    )
    paths = np.append(0, np.cumsum(is_kept)).astype(paths.dtype)[paths]
    seating = Seating(
        cells, without_counts(kept, CellLayout.of(cells), keep_edges=False), paths, 0, state.fills
    )
    seating.net.size_alpha, seating.net.size_gamma = state.size_alpha, state.size_gamma
    seating.count_into(seating.net, with_edges=True)
    return seating.draw()
