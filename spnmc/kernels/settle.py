"""Accept or reject one row's proposed path, by p(new) q(old) / (p(old) q(new)) from the live counts."""

import math

import numpy as np

from spnmc.kernels.births import break_stick, complete_path, scan_vacant
from spnmc.kernels.jit import inline, routine
from spnmc.kernels.layout import LANES, NONE, ROOT, Network, Paths, Rows, Walk
from spnmc.kernels.leaves import count_discrete, count_reals, count_row, real_leaves, times_live_leaves
from spnmc.kernels.maths import LOG2_E, log2
from spnmc.kernels.nodes import release_product
from spnmc.kernels.paths import first_step, write_path
from spnmc.kernels.propose import changed_steps, fold
from spnmc.kernels.rng import uniform
from spnmc.kernels.rows import lanes_of
from spnmc.kernels.simd import fill_chunk, shifted, total
from spnmc.kernels.urns import count_at, count_edge, drop_edge, find_edge, holds


@inline
def _weigh_leaves(net: Network, rows: Rows, walk: Walk, slot: int, path: int, sign: int) -> float:
    """log2 p(row | path) at the changed steps. With sign -1, the row is first taken out of them."""
    products = shifted(walk.step_product, first_step(net, path))
    steps, n_changes = changed_steps(net, walk, slot, path)
    block, lane = lanes_of(slot)
    mantissa, exponent = fill_chunk(np.float32(1.0)), fill_chunk(np.float32(0.0))
    for entry in range(n_changes):
        if sign:
            count_discrete(net, rows, block, lane, products[steps[entry]], sign)
        mantissa, exponent = times_live_leaves(net, rows, slot, products[steps[entry]], mantissa, exponent)
    logarithm = np.float64(total(exponent + log2(mantissa)))
    for entry in range(n_changes if net.has_reals else 0):
        if sign:
            count_reals(net, rows, slot, products[steps[entry]], np.float64(sign))
        logarithm += real_leaves(net, rows, slot, products[steps[entry]])
    return logarithm


@inline
def _weigh_edges(net: Network, walk: Walk, slot: int, path: int, sign: int) -> float:
    """The same for log2 p(path), without the factors of blind steps, which q has too."""
    chance, logarithm = 1.0, 0.0
    steps, n_changes = changed_steps(net, walk, slot, path)
    for entry in range(n_changes):
        step = first_step(net, path) + steps[entry]
        urn, product, place = walk.step_urn[step], walk.step_product[step], walk.step_edge[step]
        if not holds(net, urn, place, product):
            walk.step_edge[step] = place = find_edge(net, urn, product)
        if sign:
            net.edge_count[net.urn_start[urn] + place] += sign
        if walk.step_is_blind[step]:
            continue
        alpha = net.scope_alpha[net.urn_scope[urn]]
        if net.product_is_vacant[product]:
            weight, _ = scan_vacant(net, urn, net.product_partition[product], math.inf)
        else:
            weight = count_at(net, urn, place) + alpha * net.product_beta[product]
        others = net.product_count[net.urn_owner[urn]] * (urn != ROOT)  # the root's total cancels
        chance, logarithm = fold(chance * (weight / (others + alpha)), logarithm)
    return logarithm + math.log2(chance)


@routine
def _leave(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> float:
    """Take the row out of its path, and weigh that. Leaves go first: the edges read the products' counts."""
    return _weigh_leaves(net, rows, walk, slot, path, -1) + _weigh_edges(net, walk, slot, path, -1)


@routine
def _weigh(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> float:
    """log2 p(path, row) given all other rows, up to factors that the slot's two paths share."""
    return _weigh_leaves(net, rows, walk, slot, path, 0) + _weigh_edges(net, walk, slot, path, 0)


@routine
def _seat(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> None:
    steps, n_changes = changed_steps(net, walk, slot, path)
    for entry in range(n_changes):
        step = first_step(net, path) + steps[entry]
        count_row(net, rows, slot, walk.step_product[step], 1)
        count_edge(net, walk.step_urn[step], walk.step_product[step], walk.step_edge[step])


@routine
def _abandon(net: Network, walk: Walk, slot: int, path: int) -> None:
    """Drop the edges and products that the path which lost leaves empty."""
    steps, n_changes = changed_steps(net, walk, slot, path)
    for entry in range(n_changes):
        step = first_step(net, path) + steps[entry]
        urn, place = walk.step_urn[step], walk.step_edge[step]
        if count_at(net, urn, place) == 0:
            if place != NONE:
                drop_edge(net, urn, place)
            if net.product_count[walk.step_product[step]] == 0:
                release_product(net, walk.step_product[step])


@inline
def _is_below(share: float, log_ratio: float) -> bool:
    """share < 2**log_ratio. Since log(x) <= x - 1, most calls need no logarithm."""
    return (share - 1.0) * LOG2_E < log_ratio or math.log2(share) < log_ratio


@routine
def settle_row(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> None:
    """A row with no path yet takes the proposal."""
    old, new, first_newborn = 2 * slot, 2 * slot + 1, net.n_products
    differs = walk.is_blind or walk.n_changes[slot] != 0
    log_old = _leave(net, rows, walk, slot, old) if differs else 0.0
    if walk.slot_has_unborn[slot]:
        new = 2 * rows.n_blocks * LANES
        complete_path(net, rows, walk, slot, new)
    log_new = _weigh(net, rows, walk, slot, new) if differs else 0.0
    log_ratio = log_new - log_old + walk.slot_log_ratio[slot]
    accepted = walk.path_length[old] == 0 or _is_below(uniform(net), log_ratio)
    _seat(net, rows, walk, slot, new if accepted else old)
    _abandon(net, walk, slot, old if accepted else new)
    walk.n_accepted += accepted
    if accepted and differs:
        write_path(net, paths, rows.row[slot], walk, new)
        for product in range(first_newborn, first_newborn if net.is_tree else net.n_products):
            break_stick(net, product)
    if walk.is_blind:
        walk.log_prob += math.log(2.0) * (log_new if accepted else log_old)
    else:
        walk.log_prob += walk.slot_log_prob[slot]
