"""The work of one row's update, in about CPU seconds. It is estimated: no result may depend on a clock."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import joint_sizes

ROWS_TO_FILL_LANES = 1024  # a shorter table has smaller batches, and so about as many passes
GROWTH = 0.55  # a start's products grow as this power of the rows
# Nanoseconds, fitted to the times of sweeps: for the row's own path, and for each node of the network.
PER_STEP, PER_JOINT_PAIR = 150.0, 10.0
PER_PRODUCT, PER_EDGE, PER_FEATURE, PER_REAL, PER_PAIR, PER_HOLED_PAIR = 1.2, 0.08, 0.04, 0.45, 0.05, 0.22


def row_work(cells: Cells) -> float:
    """From the table's shape alone."""
    width = cells.n_binary + cells.levels.sum() / 2 + 4 * len(cells.resolution)
    # Past about 1,500 columns a network outgrows the processor's caches.
    return max(0.23e-6 * max(width, 4) ** 0.7, 0.002e-6 * width**1.35)


def network_work(draw: Draw, cells: Cells, times_the_rows: float = 1.0) -> float:
    """In a network of these cells, or in one started in the same way from so many times the rows."""
    sizes = joint_sizes(draw).astype(float)
    in_joint = sizes[draw.product_partition]
    per_pair = PER_HOLED_PAIR if np.isnan(cells.reals).any(axis=1).mean() > 0.02 else PER_PAIR
    nodes = (
        PER_PRODUCT * len(draw.product_count)
        + PER_EDGE * len(draw.edge_count)
        + PER_FEATURE * len(draw.leaf_count)
        + PER_REAL * (len(draw.leaf_moment) / 3 - in_joint.sum())
        + per_pair * (in_joint**2).sum()
    )
    path = PER_STEP * len(draw.scope_size) + PER_JOINT_PAIR * (sizes**2).sum()
    return 1e-9 * float(path + nodes * times_the_rows**GROWTH)
