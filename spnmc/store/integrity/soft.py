"""The validity rules of soft circuits. Their nodes are those of draws, which are checked already."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.soft import SOFT_ARRAYS, SOFT_COUNTS
from spnmc.store.integrity.draws import LARGEST, SMALLEST, require, within

ROUNDING = 1e-4  # of float32 counts, as a share of their product's


def check_soft(soft: Draw, draw: Draw, columns: CellLayout) -> None:
    require(not columns.n_reals, "a table with real cells has a soft circuit")
    for name in SOFT_ARRAYS:
        values, limits = getattr(soft, name), (0, 2**32) if name in SOFT_COUNTS else (SMALLEST, LARGEST)
        require(len(values) == len(getattr(draw, name)), f"a soft circuit's {name} has the wrong length")
        require(within(values, *limits), f"a soft circuit's {name} is out of range")
    require(soft.product_count.all(), "a soft circuit has a product with no rows")
    anatomy = Anatomy(soft, columns)
    counted = soft.leaf_count + (soft.leaf_missing if len(soft.leaf_missing) else 0)
    require(
        np.all(counted <= np.repeat(soft.product_count * (1 + ROUNDING), anatomy.n_features)),
        "a soft circuit's leaf counts more rows than its product",
    )
