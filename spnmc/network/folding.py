"""Fold the products of a few rows into others. Counts add, so the draw stays valid and normalised."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import is_tree_model
from spnmc.network.merging import joined, merging_costs, profiles
from spnmc.network.pruning import rebuilt, recount
from spnmc.support.arrays import offsets
from spnmc.support.disclosure import FEWEST_ROWS

MOST_FOLDED = 256  # small products at a time, which bounds the table of costs


def folded(draw: Draw, columns: CellLayout) -> Draw:
    """A draw whose every product has at least `FEWEST_ROWS` rows."""
    if is_tree_model(draw):
        # Only siblings may merge, and products become siblings as their parents merge.
        while not _is_identity(target := _pooled_siblings(anatomy := Anatomy(draw, columns))):
            draw = joined(anatomy, target)
    elif not _is_identity(target := _nearest_alike(anatomy := Anatomy(draw, columns))):
        draw = joined(anatomy, target)
    # What is left has too few rows in its whole partition. They go to the other products of their urns.
    while (is_small := draw.product_count < FEWEST_ROWS).any():
        anatomy = Anatomy(draw, columns)
        edge_count, counts = recount(anatomy, ~is_small)
        has_enough = draw.edge_count[: draw.urn_size[ROOT]].sum() >= FEWEST_ROWS
        draw = rebuilt(anatomy, edge_count * has_enough, counts * has_enough)
    return draw


def _is_identity(target: np.ndarray) -> bool:
    return np.array_equal(target, np.arange(len(target)))


def _nearest_alike(anatomy: Anatomy) -> np.ndarray:
    """For each product, the one of its partition that it becomes part of."""
    partition, rows = anatomy.draw.product_partition, anatomy.draw.product_count
    target, order = np.arange(len(rows)), np.argsort(partition, kind="stable")
    starts = offsets(np.bincount(partition))
    for crowded in np.unique(partition[rows < FEWEST_ROWS]):
        products = order[starts[crowded] : starts[crowded + 1]]
        if len(products) > 1:
            target[products] = products[_grouped(profiles(anatomy, products), rows[products].astype(float))]
    return target


def _grouped(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each point's group, named by a member. In rounds, each small group joins the one that costs least."""
    group, members = np.arange(len(rows)), np.arange(len(rows))
    while len(members) > 1 and len(small := np.flatnonzero(rows < FEWEST_ROWS)[:MOST_FOLDED]):
        partner = np.arange(len(members))
        partner[small] = merging_costs(points, rows, small).argmin(axis=1)
        for one in small.tolist():  # in turn, so that two which chose each other end as one
            chosen, partner[one] = partner[one], one
            while chosen < one and partner[chosen] != chosen:
                chosen = partner[chosen]
            partner[one] = chosen
        while not np.array_equal(partner, partner[partner]):
            partner = partner[partner]
        kept, new = np.unique(partner, return_inverse=True)
        order = np.argsort(new, kind="stable")
        sums = np.add.reduceat((points * rows[:, None])[order], offsets(np.bincount(new))[:-1])
        rows = np.bincount(new, rows)
        points, group, members = sums / rows[:, None], new[group], members[kept]
    return members[group]


def _pooled_siblings(anatomy: Anatomy) -> np.ndarray:
    """In each urn of a tree, the lightest products of a partition become one that has enough rows."""
    draw = anatomy.draw
    rows, urn = draw.product_count, np.empty(len(draw.product_count), np.int64)
    urn[draw.edge_product] = anatomy.edge_urn
    family = urn * len(draw.partition_scope) + draw.product_partition
    order = np.lexsort((rows, family))
    first = np.searchsorted(family[order], family[order])
    before = offsets(rows[order])[:-1]
    is_pooled = (rows[order] < FEWEST_ROWS) | (before - before[first] < FEWEST_ROWS)
    target = np.arange(len(rows))
    target[order[is_pooled]] = order[first[is_pooled]]
    return target
