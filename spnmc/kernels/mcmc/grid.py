"""A batch's paths on a fixed tree of regions, where step i of every path has the same scope.

They lie in a *grid*, step by step with a lane for each slot, so that one loop serves a tile's rows in a
scope. An edge is held by its place in the pool. The root's parent is a row of zeros, which spares it a test.
"""

from typing import Any

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import shifted
from spnmc.kernels.base.struct import LANE_BITS, LANES
from spnmc.kernels.mcmc.batch import close_groups, count_groups, join_group
from spnmc.kernels.network.nodes import children_of, first_partition
from spnmc.kernels.network.paths import stored_product
from spnmc.kernels.network.rows import tiles_of
from spnmc.kernels.network.structs import GRID_ROW, NONE, ROOT, Network, Paths, Rows, Walk
from spnmc.kernels.network.urns import locate_edge

# The fields of a step. NEXT is the following changed step of its piece, and FIRST at step i starts piece i.
OLD, OLD_EDGE, NEW, NEW_EDGE, NEXT, FIRST = range(0, GRID_ROW, LANES)
EDGE = OLD_EDGE - OLD


@inline
def cell_of(net: Network, walk: Walk, slot: int, step: int) -> Any:
    """The fields of a slot's step. Those of the tile's later slots follow each of them."""
    row = (slot >> LANE_BITS) * (net.max_steps + 1) + step + 1
    return shifted(walk.grid, row * GRID_ROW + (slot & LANES - 1))


@inline
def odds_of(net: Network, walk: Walk, slot: int) -> Any:
    """q(old) / q(new) of the slot's changed steps, LANES apart."""
    return shifted(walk.step_odds, (slot >> LANE_BITS) * net.max_steps * LANES + (slot & LANES - 1))


@inline
def urn_at(net: Network, walk: Walk, cells: Any, step: int, path: int) -> int:
    """On the OLD or the NEW path of the slot whose root is at `cells`."""
    return net.product_urn[cells[walk.tree_parent[step] * GRID_ROW + path]] + walk.tree_child[step]


@routine
def list_steps(net: Network, walk: Walk) -> None:
    """The tree in the order of a path, and then depth first."""
    walk.tree_scope[0], walk.tree_parent[0], walk.tree_child[0] = ROOT, NONE, ROOT - net.product_urn[0]
    step, end = 0, 1
    while step < end:
        children, n_children = children_of(net, first_partition(net, walk.tree_scope[step]))
        for child in range(n_children):
            walk.tree_scope[end], walk.tree_parent[end], walk.tree_child[end] = children[child], step, child
            end += 1
        walk.tree_size[step], step = 1, step + 1
    walk.n_steps = end
    for step in range(end - 1, 0, -1):
        walk.tree_size[walk.tree_parent[step]] += walk.tree_size[step]
    free = walk.tree_size  # once a step is placed, where its next child goes
    walk.tree_order[0], free[0] = 0, 1
    for step in range(1, end):
        place = free[walk.tree_parent[step]]
        free[walk.tree_parent[step]] += walk.tree_size[step]
        walk.tree_order[place], free[step] = step, place + 1


@routine
def _read_step(net: Network, rows: Rows, paths: Paths, walk: Walk, tile: int, step: int) -> None:
    """Its products, edges and groups. A loop that also changed counts could not overlap its turns."""
    here = cell_of(net, walk, tile * LANES, step)
    above, child = cell_of(net, walk, tile * LANES, walk.tree_parent[step]), walk.tree_child[step]
    row, n_lanes = shifted(rows.row, tile * LANES), min(rows.n_rows - tile * LANES, LANES)
    for lane in range(n_lanes):
        here[OLD + lane] = product = stored_product(paths, row[lane] * paths.width + step)
        if product != NONE:
            here[OLD_EDGE + lane] = locate_edge(net, net.product_urn[above[OLD + lane]] + child, product)
    n_groups = walk.group_start[tile + 1]
    for lane in range(n_lanes):
        if here[OLD + lane] != NONE:
            n_groups = join_group(net, walk, n_groups, here[OLD + lane], lane)
    close_groups(net, walk, tile, n_groups)


@routine
def count_grid(net: Network, rows: Rows, walk: Walk, sign: int) -> None:
    """Take the old paths out (sign -1), or put them back (sign 1). Emptied edges stay in their urns."""
    for slot in range(rows.n_rows):
        cell = cell_of(net, walk, slot, 0)
        for step in range(walk.n_steps if cell[OLD] != NONE else 0):
            net.edge_count[cell[step * GRID_ROW + OLD_EDGE]] += sign
    count_groups(net, rows, walk, sign)


@routine
def read_grid(net: Network, rows: Rows, paths: Paths, walk: Walk) -> None:
    for tile in range(tiles_of(rows.n_rows)):
        walk.group_start[tile + 1] = walk.group_start[tile]
        for step in range(walk.n_steps):
            _read_step(net, rows, paths, walk, tile, step)
