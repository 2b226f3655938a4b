"""Count the old paths of a whole batch into a network, or out of it.

Rows of a tile that share a product are counted together, as a *group*. Each loop does one thing, with
branches that are easy to predict, so that the processor can overlap its turns.
"""

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import lowest_bit
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.leaves import count_discrete, count_reals, prefetch_leaves
from spnmc.kernels.network.nodes import mark_vacant
from spnmc.kernels.network.paths import first_step
from spnmc.kernels.network.rows import tiles_of
from spnmc.kernels.network.structs import Network, Rows, Walk
from spnmc.kernels.network.urns import find_edge

GROUPS_AHEAD = 8  # whose counts are on their way from memory


@inline
def join_group(net: Network, walk: Walk, n_groups: int, product: int, lane: int) -> int:
    """Returns how many groups there now are."""
    lanes = net.product_lanes[product]
    walk.group_product[n_groups], net.product_lanes[product] = product, lanes | 1 << lane
    return n_groups + (lanes == 0)


@inline
def close_groups(net: Network, walk: Walk, tile: int, n_groups: int) -> None:
    """Add the groups joined since the last call to the tile's."""
    for group in range(walk.group_start[tile + 1], n_groups):
        product = walk.group_product[group]
        walk.group_lanes[group], net.product_lanes[product] = net.product_lanes[product], 0
    walk.group_start[tile + 1] = n_groups


@routine
def group_steps(net: Network, rows: Rows, walk: Walk) -> None:
    for tile in range(tiles_of(rows.n_rows)):
        walk.group_start[tile + 1] = n_groups = walk.group_start[tile]
        for depth in range(net.max_steps):
            for slot in range(tile * LANES, min(tile * LANES + LANES, rows.n_rows)):
                if depth < walk.path_length[2 * slot]:
                    product = walk.step_product[first_step(net, 2 * slot) + depth]
                    n_groups = join_group(net, walk, n_groups, product, slot & LANES - 1)
            close_groups(net, walk, tile, n_groups)


@routine
def count_groups(net: Network, rows: Rows, walk: Walk, sign: int) -> None:
    """Add the rows to their products (sign 1) or take them out (sign -1)."""
    last = walk.group_start[tiles_of(rows.n_rows)] - 1
    for tile in range(tiles_of(rows.n_rows)):
        for group in range(walk.group_start[tile], walk.group_start[tile + 1]):
            product = walk.group_product[group]
            prefetch_leaves(net, walk.group_product[min(group + GROUPS_AHEAD, last)])
            count_discrete(net, rows, tile, walk.group_lanes[group], product, sign)
            if net.product_count[product] == 0:
                mark_vacant(net, product)
        for group in range(walk.group_start[tile], walk.group_start[tile + 1] if net.has_reals else 0):
            product, lanes = walk.group_product[group], walk.group_lanes[group] & 2**LANES - 1
            while lanes:
                count_reals(net, rows, tile * LANES + lowest_bit(lanes), product, np.float64(sign))
                lanes &= lanes - 1


@routine
def _find_edges(net: Network, rows: Rows, walk: Walk) -> None:
    for slot in range(rows.n_rows):
        first = first_step(net, 2 * slot)
        for step in range(first, first + walk.path_length[2 * slot]):
            walk.step_edge[step] = find_edge(net, walk.step_urn[step], walk.step_product[step])


@routine
def _count_edges(net: Network, rows: Rows, walk: Walk, sign: int) -> None:
    for slot in range(rows.n_rows):
        first = first_step(net, 2 * slot)
        for step in range(first, first + walk.path_length[2 * slot]):
            net.edge_count[net.urn_start[walk.step_urn[step]] + walk.step_edge[step]] += sign


@routine
def take_out(net: Network, rows: Rows, walk: Walk) -> None:
    """Emptied edges stay in their urns, and emptied products become vacant."""
    _find_edges(net, rows, walk)
    _count_edges(net, rows, walk, -1)
    group_steps(net, rows, walk)
    count_groups(net, rows, walk, -1)


@routine
def put_back(net: Network, rows: Rows, walk: Walk) -> None:
    _count_edges(net, rows, walk, 1)
    count_groups(net, rows, walk, 1)
