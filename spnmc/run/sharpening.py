"""Sharpened circuits, for tables with real cells. Loads no Numba.

A draw's priors hedge as if it were to predict alone. A mixture of unlike draws hedges again, so it predicts
and samples better if each row counts several times against those priors.
"""

from __future__ import annotations

import math

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import count_rows, cross_counts, partition_shape
from spnmc.network.soft import soft_draw
from spnmc.run.run import Run
from spnmc.support.disclosure import FEWEST_ROWS

# The chains of a short table reach one posterior, whose own hedge is the right one.
UNSHARPENED_ROWS, SHARPEST, CHAIN_POWER = 200, 10.0, 1.7


def sharpness(run: Run) -> float:
    """How many times a row counts. 1 leaves the draws as they are."""
    draws = run.draws
    if not (run.settings.sharpened and draws):
        return 1.0
    n_rows = count_rows(draws[0])
    n_chains = sum(bool(chain.draws) for chain in run.chains)
    return max(1.0, min(math.sqrt(n_rows / UNSHARPENED_ROWS), SHARPEST, n_chains**CHAIN_POWER, len(draws)))


def sharpened(draw: Draw, columns: CellLayout, times: float) -> Draw:
    """A product or real leaf of few rows is left as it is, or its samples would be copies of them."""
    n_features, _, n_urns = (sizes[draw.product_partition] for sizes in partition_shape(draw, columns))
    moments = draw.leaf_moment.reshape(-1, 3)
    of_product, of_real = (
        np.where(n >= FEWEST_ROWS, times, 1.0) for n in (draw.product_count, moments[:, 0])
    )
    factors = {
        "product_count": of_product,
        "edge_count": np.append(times, of_product.repeat(n_urns)).repeat(draw.urn_size),
        "leaf_count": of_product.repeat(n_features),
        "leaf_missing": of_product.repeat(n_features * bool(len(draw.leaf_missing))),
        "leaf_moment": of_real.repeat(3),
        "leaf_cross": of_product.repeat(cross_counts(draw)),
    }
    return soft_draw(draw, **{name: getattr(draw, name) * factor for name, factor in factors.items()})
