"""Make a draw smaller by dropping its lightest products. What is left is a valid draw."""

from __future__ import annotations

from bisect import bisect_right

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import changed, cross_counts, is_tree_model
from spnmc.network.merging import merged
from spnmc.support.arrays import offsets


def pruned(draw: Draw, columns: CellLayout, max_edges: int) -> Draw:
    """Merged where it can be, then the most of its heaviest products that fit; if none do, one path."""
    draw = merged(draw, columns, max_edges)
    anatomy = Anatomy(draw, columns)
    if anatomy.size <= max_edges:
        return draw
    rank = np.argsort(np.argsort(-draw.product_count, kind="stable"))

    def keeping(n_products: int) -> Draw:
        return rebuilt(anatomy, *recount(anatomy, rank < n_products))

    n_fitting = bisect_right(range(len(rank) + 1), max_edges, key=lambda n: Anatomy(keeping(n), columns).size)
    return keeping(max(n_fitting - 1, 0))


def recount(anatomy: Anatomy, is_kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """New counts of the edges and products: from the root down, an urn shares its rows among its kept edges.

    If it has none, its heaviest is kept, so that its rows have somewhere to go.
    """
    draw, edge_urn = anatomy.draw, anatomy.edge_urn
    is_edge_kept = is_kept[draw.edge_product]
    heaviest = np.lexsort((-draw.edge_count, ~is_edge_kept, edge_urn))
    is_edge_kept[heaviest[anatomy.edge_start[:-1][draw.urn_size > 0]]] = True
    reached = offsets(draw.edge_count * is_edge_kept)
    before, whole = reached[anatomy.edge_start[:-1]][edge_urn], np.diff(reached[anatomy.edge_start])[edge_urn]
    lower, upper = (reached[:-1] - before) / whole, (reached[1:] - before) / whole

    owner = np.append(-1, np.repeat(np.arange(len(is_kept)), anatomy.n_urns))[edge_urn]
    counts, edge_count = np.zeros(len(is_kept) + 1, np.int64), np.zeros(len(edge_urn), np.int64)
    counts[-1] = draw.edge_count[: draw.urn_size[ROOT]].sum()  # as if the root had an owner
    size = draw.scope_size[anatomy.urn_scope][edge_urn]
    order = np.argsort(-size, kind="stable")
    for edges in np.split(order, np.flatnonzero(np.diff(size[order])) + 1):
        rows = counts[owner[edges]]
        edge_count[edges] = np.rint(upper[edges] * rows) - np.rint(lower[edges] * rows)
        np.add.at(counts, draw.edge_product[edges], edge_count[edges])
    return edge_count, counts[:-1]


def _reachable(anatomy: Anatomy, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scopes and partitions that the root reaches through the partitions in use."""
    draw = anatomy.draw
    is_scope = np.arange(len(draw.scope_size)) == ROOT
    while True:
        is_partition = is_used & is_scope[draw.partition_scope]
        children = draw.partition_child[np.repeat(is_partition, draw.partition_n_children)]
        if is_scope[children].all():
            return is_scope, is_partition
        is_scope[children] = True


def _leaves(anatomy: Anatomy, counts: np.ndarray) -> dict[str, np.ndarray]:
    """A product's new rows count as missing in its leaves; if it loses rows, they shrink in proportion."""
    draw, columns, product = anatomy.draw, anatomy.columns, anatomy.leaf_product
    ratio = np.minimum(counts / draw.product_count, 1.0)
    leaf_count, leaf_rows = (
        np.floor(draw.leaf_count * ratio[product]),
        np.floor(anatomy.leaf_rows * ratio[product]),
    )
    leaf = np.cumsum(np.isin(anatomy.leaf_feature, columns.feature_start))
    leaf_rows = np.where(
        anatomy.leaf_feature < columns.n_binary, leaf_rows, np.bincount(leaf, leaf_count)[leaf]
    )
    moments = draw.leaf_moment.reshape(-1, 3)
    n = np.floor(moments[:, 0] * np.repeat(ratio, anatomy.n_reals))
    share, n_crosses = n / moments[:, 0].clip(1), cross_counts(draw)
    moments = np.column_stack([n, moments[:, 1:] * share[:, None]])
    crosses = draw.leaf_cross * share[np.repeat(anatomy.moment_start[:-1], n_crosses)]
    missing = (counts[product] - leaf_rows)[counts[product] > 0]
    return {
        "leaf_count": leaf_count[counts[product] > 0],
        "leaf_missing": missing if missing.any() else missing[:0],
        "leaf_moment": moments[np.repeat(counts > 0, anatomy.n_reals)].ravel(),
        "leaf_cross": crosses[np.repeat(counts > 0, n_crosses)],
    }


def rebuilt(anatomy: Anatomy, edge_count: np.ndarray, counts: np.ndarray) -> Draw:
    draw, is_product, is_edge = anatomy.draw, counts > 0, edge_count > 0
    is_used = draw.partition_weight > 0
    is_used[draw.product_partition[is_product]] = True
    is_scope, is_partition = _reachable(anatomy, is_used)
    kept = {
        "scope": is_scope,
        "partition": is_partition,
        "partition_column": np.repeat(is_partition, draw.partition_n_columns),
        "partition_child": np.repeat(is_partition, draw.partition_n_children),
        "product": is_product,
    }
    arrays = {
        name: array[kept[pool]]
        for name, array in draw.fields().items()
        if (pool := name if name in kept else name.partition("_")[0]) in kept
        and name != "partition_joint"  # where there are joint leaves, every partition stays
    }
    new_scope, new_partition, new_product = (
        np.cumsum(kept[pool]) - 1 for pool in ("scope", "partition", "product")
    )
    if not is_tree_model(draw):
        # The dropped products' beta goes to their scope's other products, or else to its unused mass.
        scope = new_scope[anatomy.product_scope[is_product]]
        left = np.bincount(scope, arrays["product_beta"], is_scope.sum())
        arrays["product_beta"] *= ((1 - arrays["scope_unused"]).clip(0) / left.clip(1e-300))[scope]
        arrays["scope_unused"][left == 0] = 1.0
    is_urn = np.append(True, np.repeat(is_product, anatomy.n_urns))
    arrays |= {
        "partition_scope": new_scope[arrays["partition_scope"]],
        "partition_child": new_scope[arrays["partition_child"]],
        "product_partition": new_partition[arrays["product_partition"]],
        "product_count": counts[is_product],
        "urn_size": np.bincount(anatomy.edge_urn[is_edge], minlength=len(is_urn))[is_urn],
        "edge_product": new_product[draw.edge_product[is_edge]],
        "edge_count": edge_count[is_edge],
    }
    return changed(draw, **arrays, **_leaves(anatomy, counts))
