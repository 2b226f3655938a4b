"""Each row's distance to the nearest of some others."""

import numpy as np

from spnmc.kernels.base.jit import kernel
from spnmc.kernels.base.maths import maximum
from spnmc.kernels.base.simd import fill_lanes, load_lanes, to_bits
from spnmc.kernels.base.struct import LANES, Constant, Float32s, Struct
from spnmc.kernels.queries.vectors import ZERO, largest, minimum


class Search(Struct):
    n_columns: Constant
    n_tiles: Constant
    others: Float32s  # [tiles, columns, LANES]
    rows: Float32s  # [rows, columns]
    nearest: Float32s  # [rows] so far


@kernel
def lower_nearest(search: Search, first: int, last: int) -> None:
    """Of rows first to last, in L1, to which a column adds at most 1."""
    n_columns, one = search.n_columns, fill_lanes(np.float32(1.0))
    for row in range(first, last):
        nearest = search.nearest[row]
        for tile in range(search.n_tiles):
            total = fill_lanes(ZERO)
            for column in range(n_columns):
                others = load_lanes(search.others, (tile * n_columns + column) * LANES)
                gap = others - search.rows[row * n_columns + column]
                total += minimum(maximum(gap, 0.0 - gap), one)
                if column % 8 == 7 and not to_bits(total < nearest):
                    break
            if to_bits(total < nearest):
                nearest = -largest(0.0 - total)
        search.nearest[row] = nearest
