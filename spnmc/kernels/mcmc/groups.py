"""What the moves of several rows at once share. They run in the DAG on a tree of regions.

Such a move changes its rows' product at one step of their paths, and keeps the other steps. The rows are
on two *sides*, of which the second moves. A *neighbour* is a product that one of them has just above that
step, or just below it.
"""

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.struct import Bytes, Float64s, Int32s, Struct
from spnmc.kernels.mcmc.trials import add_trial, log_normaliser, mark_totals, pool_leaves
from spnmc.kernels.network.leaves import count_row
from spnmc.kernels.network.nodes import add_product, children_of, has_room, members_of
from spnmc.kernels.network.paths import store_product, stored_product
from spnmc.kernels.network.rows import gather_all, load_tile
from spnmc.kernels.network.structs import NONE, ROOT, CellArrays, Network, Paths, Rows
from spnmc.kernels.network.urns import drop_edge, ensure_edge

STAYING, MOVING = 0, 1  # the sides
N_TRIALS = 2
ABOVE = -1  # as a neighbour's child number


class Group(Struct):
    cursor: int  # how far the move has come, when it returns NEEDS_ROOM
    step_scope: Int32s
    step_parent: Int32s  # the step above
    step_child: Int32s  # the first step below; the others follow
    step_trial: Int32s  # [steps, N_TRIALS] NONE until they are needed; empty between moves

    step: int  # the one that moves, or NONE. The rest are of this step
    scope: int
    template: int
    row_product: Int32s  # [rows], padded with NONE to whole tiles
    is_total: Float64s  # see `mark_totals`
    normaliser: Float64s  # [products] see `log_normaliser`

    n_rows: int
    row: Int32s
    side: Bytes
    n_neighbours: int
    neighbour: Int32s  # the root's template stands for what is above the root
    neighbour_child: Int32s
    shared_rows: Int32s  # [products, sides] how many of each side's rows have that neighbour


@kernel
def load_table(net: Network, table: CellArrays, rows: Rows, group: Group) -> None:
    """For a new network: load each row into the slot of its number, and lay out the steps."""
    for tile in range(rows.n_tiles):
        load_tile(net, table, rows, tile)
        gather_all(net, rows, tile)
    group.step_scope[0], group.step_parent[0], group.step, end = ROOT, NONE, NONE, 1
    for step in range(net.max_steps):
        template = members_of(net, group.step_scope[step])[0][0]
        children, n_children = children_of(net, net.product_partition[template])
        group.step_child[step] = end
        for child in range(n_children):
            group.step_scope[end], group.step_parent[end] = children[child], step
            end += 1
        for which in range(N_TRIALS):
            group.step_trial[N_TRIALS * step + which] = NONE


@inline
def trial_of(group: Group, which: int) -> int:
    return group.step_trial[N_TRIALS * group.step + which]


@routine
def forget_rows(net: Network, group: Group) -> None:
    """Empty the trials and the tally of neighbours."""
    for which in range(N_TRIALS):
        pool_leaves(net, trial_of(group, which), group.template, group.template, 1)
    for place in range(group.n_neighbours):
        group.shared_rows[2 * group.neighbour[place]] = group.shared_rows[2 * group.neighbour[place] + 1] = 0
    group.n_neighbours = 0


@routine
def begin_step(net: Network, paths: Paths, group: Group, step: int) -> bool:
    """False if the network has no room for its trials."""
    members, n_members = members_of(net, group.step_scope[step])
    partition = net.product_partition[members[0]]
    for place in range(N_TRIALS * step, N_TRIALS * (step + 1)):
        if group.step_trial[place] == NONE:
            if not has_room(net):
                return False
            group.step_trial[place] = add_trial(net, partition)
    group.step, group.scope, group.template = step, group.step_scope[step], members[0]
    mark_totals(net, partition, group.is_total)
    for member in range(n_members):
        group.normaliser[members[member]] = log_normaliser(net, members[member], group.is_total)
    for row in range(paths.n_rows):
        group.row_product[row] = stored_product(paths, row * paths.width + step)
    return True


@inline
def neighbour_of(paths: Paths, group: Group, row: int, child: int) -> int:
    if child == ABOVE and group.step == 0:
        return group.template
    step = group.step_parent[group.step] if child == ABOVE else group.step_child[group.step] + child
    return stored_product(paths, row * paths.width + step)


@inline
def urn_above(net: Network, group: Group, neighbour: int) -> int:
    if group.step == 0:
        return ROOT
    return net.product_urn[neighbour] + group.step - group.step_child[group.step_parent[group.step]]


@inline
def alpha_below(net: Network, group: Group, child: int) -> float:
    return net.scope_alpha[group.step_scope[group.step_child[group.step] + child]]


@routine
def tally_row(net: Network, paths: Paths, group: Group, row: int, side: int) -> None:
    for child in range(ABOVE, net.product_n_urns[group.template]):
        neighbour = neighbour_of(paths, group, row, child)
        group.neighbour[group.n_neighbours], group.neighbour_child[group.n_neighbours] = neighbour, child
        group.n_neighbours += group.shared_rows[2 * neighbour] + group.shared_rows[2 * neighbour + 1] == 0
        group.shared_rows[2 * neighbour + side] += 1


@routine
def _has_room_to_move(net: Network, group: Group, target: int) -> bool:
    """An urn above, and the scope's list, each double once at most; an urn below doubles until it fits."""
    needed = 2 * net.urn_size[net.scope_urn[group.scope]] + 1
    for child in range(net.product_n_urns[target]):
        needed += 4 * net.urn_size[net.product_urn[target] + child]
    for place in range(group.n_neighbours):
        is_above = group.neighbour_child[place] == ABOVE
        needed += 2 * net.urn_size[urn_above(net, group, group.neighbour[place])] + 1 if is_above else 6
    return has_room(net) and net.n_edges + needed <= net.max_edges


@routine
def move_side(net: Network, rows: Rows, paths: Paths, group: Group, source: int, target: int) -> int:
    """Move the second side's rows; for the template as target, to a new product with no beta.

    Returns where they went, or NONE if there is no room. The caller releases a source that is left empty.
    """
    if not _has_room_to_move(net, group, target):
        return NONE
    if target == group.template:
        target = add_product(net, net.product_partition[target])
    for sign in range(-1, 2, 2):
        product = source if sign < 0 else target
        for place in range(group.n_neighbours):
            neighbour, child = group.neighbour[place], group.neighbour_child[place]
            if group.shared_rows[2 * neighbour + MOVING]:
                urn = urn_above(net, group, neighbour) if child == ABOVE else net.product_urn[product] + child
                edge = ensure_edge(net, urn, product if child == ABOVE else neighbour)
                net.edge_count[net.urn_start[urn] + edge] += sign * group.shared_rows[2 * neighbour + MOVING]
                if not net.edge_count[net.urn_start[urn] + edge]:
                    drop_edge(net, urn, edge)
        for place in range(group.n_rows):
            if group.side[place] == MOVING:
                row = group.row[place]
                count_row(net, rows, row, product, sign)
                group.row_product[row] = product
                store_product(paths, row * paths.width + group.step, product)
        group.normaliser[product] = log_normaliser(net, product, group.is_total)
    return target
