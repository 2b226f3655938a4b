"""A soft circuit: a draw's nodes, with expected counts in place of its own. Loads no Numba."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.base.struct import Float32s
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import changed
from spnmc.network.pruning import rebuilt, recount

SOFT_COUNTS = ("product_count", "edge_count", "leaf_count", "leaf_missing")
SOFT_ARRAYS = ("leaf_prior", "scope_alpha", *SOFT_COUNTS)  # its own; the others are those of its draw
EDGE_STEPS = 2**16  # in which an urn's shares are taken, before they are rounded to rows


class SoftDraw(Draw):
    """Queries read it as they do a draw. No chain can go on from it."""

    product_count: Float32s
    edge_count: Float32s
    leaf_count: Float32s
    leaf_missing: Float32s


def soft_draw(draw: Draw, **arrays: np.ndarray) -> SoftDraw:
    return SoftDraw(**draw.fields() | arrays)


def in_whole_rows(soft: Draw, draw: Draw, columns: CellLayout) -> Draw:
    """A valid draw, with the priors and the number of rows of `draw`, and about the soft circuit's counts."""
    anatomy, n_root = Anatomy(soft, columns), draw.urn_size[ROOT]
    shares = soft.edge_count / np.bincount(anatomy.edge_urn, soft.edge_count).clip(1e-30)[anatomy.edge_urn]
    steps = np.rint(shares * EDGE_STEPS).clip(1)
    steps[:n_root] = np.diff(np.rint(shares[:n_root].cumsum() * draw.edge_count[:n_root].sum()), prepend=0)
    is_kept = np.ones(len(draw.product_count), bool)
    edge_count, counts = recount(Anatomy(changed(draw, edge_count=steps), columns), is_kept)

    # A leaf's levels are rounded as one running sum, so that they still add up to its rows.
    # It starts at a random offset, since rounding to the nearest would take the rare labels from every leaf.
    rows = counts.clip(1)[anatomy.leaf_product]
    scale = rows / soft.product_count.clip(1e-30)[anatomy.leaf_product]
    seen = np.rint(anatomy.leaf_rows * scale).clip(0, rows)
    is_first = np.isin(anatomy.leaf_feature, columns.feature_start)
    leaf, scaled = is_first.cumsum() - 1, soft.leaf_count * scale
    reached = scaled.cumsum()
    reached -= ((reached - scaled)[is_first] - np.random.default_rng(0).random(is_first.sum()))[leaf]
    reached = np.minimum(np.floor(reached), seen[is_first][leaf])
    leaf_count = np.where(is_first, reached, np.diff(reached, prepend=0))
    seen = np.where(anatomy.leaf_feature < columns.n_binary, seen, np.bincount(leaf, leaf_count)[leaf])
    rounded = changed(draw, product_count=counts.clip(1), leaf_count=leaf_count, leaf_missing=rows - seen)
    return rebuilt(Anatomy(rounded, columns), edge_count, counts)
