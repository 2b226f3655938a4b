"""The training cells as a chain's joint leaves count them. Loads no Numba."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import joint_sizes

# No direction of a leaf is narrower than this, so float32 can evaluate it, even if columns copy each other.
FINEST_JOINT_RESOLUTION = 1e-3
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


def joint_reals(draw: Draw, layout: CellLayout) -> np.ndarray:
    """For each real cell, whether it is in joint leaves."""
    is_joint = np.zeros(layout.n_columns, bool)
    is_joint[draw.partition_column[np.repeat(joint_sizes(draw) > 0, draw.partition_n_columns)]] = True
    return is_joint[layout.n_discrete :]


def dequantised(cells: Cells, is_joint: np.ndarray) -> Cells:
    """Those real cells spread uniformly over their resolution, so that no tie makes a covariance singular.

    The noise is a hash of a cell's row and column: it needs no storing, and more rows do not change it.
    """
    if not is_joint.any():
        return cells
    reals, rows = cells.reals.copy(), np.arange(cells.n_rows, dtype=np.uint64)
    for real in np.flatnonzero(is_joint & (cells.resolution > 0)).tolist():
        bits = rows + np.uint64(real + 1 << 32)
        for mixer in _MIXERS:
            bits *= mixer
            bits ^= bits >> np.uint64(29)
        reals[:, real] += (bits * 2.0**-64 - 0.5) * max(cells.resolution[real], FINEST_JOINT_RESOLUTION)
    return replace(cells, reals=reals)


def filled_places(cells: Cells, is_joint: np.ndarray) -> np.ndarray:
    """The flat places in `cells.reals` of the holes that have fills, in the order in which they are saved."""
    return np.flatnonzero(np.isnan(cells.reals) & is_joint) if is_joint.any() else np.empty(0, int)
