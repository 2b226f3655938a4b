"""Make a draw of the DAG model smaller by merging like products. Their counts add, so it stays valid."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import changed, cross_counts, is_tree_model
from spnmc.support.arrays import offsets, stretches

MERGED_PER_ROUND = 0.1  # of the products. Rounds matter, since parents grow alike as their children merge.
MOST_COMPARED = 1024  # products at a time


def merged(draw: Draw, columns: CellLayout, max_edges: int) -> Draw:
    """Merge the cheapest pairs until the draw fits, or each partition has one product.

    The tree model and random partitions have too few products that may merge, and are left as they are.
    """
    if is_tree_model(draw) or not draw.partition_weight.all():
        return draw
    while (size := (anatomy := Anatomy(draw, columns)).size) > max_edges:
        order = np.argsort(draw.product_partition, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(draw.product_partition[order])) + 1)
        parts = (
            group[i : i + MOST_COMPARED] for group in groups for i in range(0, len(group), MOST_COMPARED)
        )
        pairs = sorted(pair for part in parts if len(part) > 1 for pair in _nearest(anatomy, part))
        if not pairs:
            break
        n_products = len(draw.product_count)
        left = 1 + int(n_products * min(MERGED_PER_ROUND, 1 - max_edges / size))
        target, taken = np.arange(n_products), set[int]()
        for _, first, second in pairs[: 3 * left]:
            if len(taken) < 2 * left and not taken & {first, second}:
                target[second] = first
                taken |= {first, second}
        draw = joined(anatomy, target)
    return draw


def profiles(anatomy: Anatomy, products: np.ndarray) -> np.ndarray:
    """A point for each product of a partition, at about the Hellinger distances of their leaves and urns."""
    draw, first, n = anatomy.draw, products[0], len(products)
    leaves = anatomy.leaf_start[products, None] + np.arange(anatomy.n_features[first])
    chance = anatomy.leaf_chance[leaves]
    is_binary = anatomy.leaf_feature[leaves[0]] < anatomy.columns.n_binary

    urns = (anatomy.urn_start[products, None] + np.arange(anatomy.n_urns[first])).ravel()
    edges = stretches(anatomy.edge_start[urns], draw.urn_size[urns])
    owner = np.repeat(np.repeat(np.arange(n), anatomy.n_urns[first]), draw.urn_size[urns])
    children, child = np.unique(draw.edge_product[edges], return_inverse=True)
    alpha, rows = draw.scope_alpha[anatomy.product_scope[children]], draw.product_count[products, None]
    weight = np.tile(alpha * draw.product_beta[children], (n, 1))
    weight[owner, child] += draw.edge_count[edges]

    # Gaussians of one deviation d are at the distance (difference of means) / 2d.
    moments = draw.leaf_moment.reshape(-1, 3)[
        anatomy.moment_start[products, None] + np.arange(anatomy.n_reals[first])
    ]
    seen, total, squares = moments.transpose(2, 0, 1)
    mean = total / seen.clip(1)
    variance = ((squares - total * mean).sum(axis=0).clip(0) + 0.1) / (seen.sum(axis=0) + 1)
    chances = np.hstack([chance, 1 - chance[:, is_binary], weight / (rows + alpha)])
    return np.hstack([np.sqrt(chances), mean / (2 * np.sqrt(variance))])


def merging_costs(points: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[chosen, points]: Ward's cost, which is infinite for a point with itself."""
    norms = (points**2).sum(axis=1)
    cost = (norms + norms[chosen, None] - 2 * points[chosen] @ points.T) / (1 / rows + 1 / rows[chosen, None])
    cost[np.arange(len(chosen)), chosen] = np.inf
    return cost


def _nearest(anatomy: Anatomy, products: np.ndarray) -> list[tuple[float, int, int]]:
    """(cost, product, its cheapest partner): Ward's cost, for each edge that the merge would save."""
    rows = anatomy.draw.product_count[products].astype(float)
    cost = merging_costs(profiles(anatomy, products), rows, np.arange(len(products)))
    partition = anatomy.draw.product_partition[products[0]]
    n_edges = 2 + len(anatomy.columns_of(partition)) + 3 * len(anatomy.children_of(partition))
    partners = products[cost.argmin(axis=1)]
    return list(zip((cost.min(axis=1) / n_edges).tolist(), products.tolist(), partners.tolist(), strict=True))


def joined(anatomy: Anatomy, target: np.ndarray) -> Draw:
    """The draw in which each product is part of its target."""
    draw = anatomy.draw
    kept, new = np.unique(target, return_inverse=True)

    def places(sizes: np.ndarray) -> np.ndarray:
        return stretches(offsets(sizes[kept])[new], sizes)

    urn, leaf = np.append(0, 1 + places(anatomy.n_urns)), places(anatomy.n_features)
    keys, edge = np.unique(urn[anatomy.edge_urn] * len(kept) + new[draw.edge_product], return_inverse=True)
    return changed(
        draw,
        product_partition=draw.product_partition[kept],
        product_count=np.bincount(new, draw.product_count),
        product_beta=np.bincount(new, draw.product_beta),
        urn_size=np.bincount(keys // len(kept)),
        edge_product=keys % len(kept),
        edge_count=np.bincount(edge, draw.edge_count),
        leaf_count=np.bincount(leaf, draw.leaf_count),
        leaf_missing=np.bincount(leaf, draw.leaf_missing) if len(draw.leaf_missing) else (),
        leaf_moment=np.bincount(places(3 * anatomy.n_reals), draw.leaf_moment),
        leaf_cross=np.bincount(places(cross_counts(draw)), draw.leaf_cross),
    )
