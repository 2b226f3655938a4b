"""Move whole tables (Teh et al., 2006): rows that reached their product by one draw from beta.

An urn with a small alpha keeps its rows together, so none can leave alone. Given beta, the tables are drawn
from a Chinese restaurant process on each edge, and each then tries other products. A table is named by its
first row.
"""

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import LOG2_E
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.struct import Int32s, Struct
from spnmc.kernels.mcmc.births import break_stick
from spnmc.kernels.mcmc.groups import (
    ABOVE,
    MOVING,
    STAYING,
    Group,
    alpha_below,
    begin_step,
    forget_rows,
    move_side,
    neighbour_of,
    tally_row,
    trial_of,
    urn_above,
)
from spnmc.kernels.mcmc.settle import is_accepted
from spnmc.kernels.mcmc.trials import log_normaliser, log_rising, pool_leaves
from spnmc.kernels.network.leaves import count_row
from spnmc.kernels.network.nodes import members_of, release_product
from spnmc.kernels.network.structs import DONE, NEEDS_ROOM, NONE, Network, Paths, Rows
from spnmc.kernels.network.urns import count_at, find_edge


class Tables(Struct):
    size: Int32s  # [rows] 0 for a row that is not its table's first
    next_row: Int32s  # of its table
    next_table: Int32s  # on its edge
    row_edge: Int32s
    edge_table: Int32s  # [edges] its first table, plus 1; zeros between uses


@routine
def _draw_tables(net: Network, paths: Paths, group: Group, tables: Tables) -> None:
    for row in range(paths.n_rows):
        product, urn = group.row_product[row], urn_above(net, group, neighbour_of(paths, group, row, ABOVE))
        edge = tables.row_edge[row] = net.urn_start[urn] + find_edge(net, urn, product)
        table, weight = tables.edge_table[edge] - 1, net.scope_alpha[group.scope] * net.product_beta[product]
        while table != NONE:
            weight, table = weight + tables.size[table], tables.next_table[table]
        table, threshold = tables.edge_table[edge] - 1, uniform(net) * weight
        while table != NONE and threshold >= tables.size[table]:
            threshold, table = threshold - tables.size[table], tables.next_table[table]
        if table == NONE:
            tables.size[row], tables.next_row[row] = 1, NONE
            tables.next_table[row], tables.edge_table[edge] = tables.edge_table[edge] - 1, row + 1
        else:
            tables.size[row], tables.next_row[row], tables.next_row[table] = 0, tables.next_row[table], row
            tables.size[table] += 1
    for row in range(paths.n_rows):
        tables.edge_table[tables.row_edge[row]] = 0


@routine
def _log_fit(net: Network, group: Group, product: int, is_home: int) -> float:
    """log p(the table's cells and steps below | this product's other rows), up to a constant."""
    pooled, sign = trial_of(group, STAYING), 1 - 2 * is_home
    pool_leaves(net, pooled, product, trial_of(group, MOVING), sign)
    value = sign * (log_normaliser(net, pooled, group.is_total) - group.normaliser[product])
    for child in range(net.product_n_urns[product]):
        others = net.product_count[product] - is_home * group.n_rows
        value -= log_rising(alpha_below(net, group, child) + others, group.n_rows)
    for place in range(group.n_neighbours):
        below, child = group.neighbour[place], group.neighbour_child[place]
        if child != ABOVE:
            urn, n_rows = net.product_urn[product] + child, group.shared_rows[2 * below + MOVING]
            others = count_at(net, urn, find_edge(net, urn, below)) - is_home * n_rows
            value += log_rising(alpha_below(net, group, child) * net.product_beta[below] + others, n_rows)
    return value


@inline
def _draw_from_beta(net: Network, group: Group) -> int:
    """The template for the unused mass."""
    (members, n_members), threshold = members_of(net, group.scope), uniform(net)
    for member in range(1, n_members):
        threshold -= net.product_beta[members[member]]
        if threshold < 0.0:
            return members[member]
    return group.template


@inline
def _move_table(
    net: Network, rows: Rows, paths: Paths, group: Group, tables: Tables, table: int, n_tries: int
) -> int:
    """Metropolis steps with proposals from beta. The template stands for a product of this table alone."""
    row, source, group.n_rows = table, group.row_product[table], tables.size[table]
    for place in range(group.n_rows):
        group.row[place], group.side[place] = row, MOVING
        count_row(net, rows, row, trial_of(group, MOVING), 1)
        tally_row(net, paths, group, row, MOVING)
        row = tables.next_row[row]
    is_sole, alone = net.product_count[source] == group.n_rows, _log_fit(net, group, group.template, 0)
    home, at_home = (group.template, alone) if is_sole else (source, _log_fit(net, group, source, 1))
    current, fit = home, at_home
    for _ in range(n_tries):
        candidate, proposed = _draw_from_beta(net, group), alone
        if candidate == source:
            candidate, proposed = home, at_home
        elif candidate != group.template:
            proposed = _log_fit(net, group, candidate, 0)
        if is_accepted(net, LOG2_E * (proposed - fit)):
            current, fit = candidate, proposed
    if current == home:
        return DONE
    target = move_side(net, rows, paths, group, source, current)
    if target == NONE:
        return NEEDS_ROOM
    if is_sole:
        release_product(net, source)
    if current == group.template:
        break_stick(net, target)
    return DONE


@kernel
def move_tables(net: Network, rows: Rows, paths: Paths, group: Group, tables: Tables, n_tries: int) -> int:
    """Below the root. After NEEDS_ROOM, call it again: it repeats the move that did not fit.

    Tables go in the order of their first rows, which no move changes. Those of one row are left to the pass.
    """
    while group.cursor < (net.max_steps - 1) * paths.n_rows:
        step, row = 1 + group.cursor // paths.n_rows, group.cursor % paths.n_rows
        if step != group.step:
            if not begin_step(net, paths, group, step):
                return NEEDS_ROOM
            _draw_tables(net, paths, group, tables)
        if tables.size[row] > 1:
            random_state = net.random_state
            status = _move_table(net, rows, paths, group, tables, row, n_tries)
            forget_rows(net, group)
            if status == NEEDS_ROOM:
                net.random_state = random_state
                return NEEDS_ROOM
        group.cursor += 1
    group.cursor, group.step = 0, NONE
    return DONE
