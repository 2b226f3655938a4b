"""Accept or reject one row's proposed path, by p(new) q(old) / (p(old) q(new)) from the live counts."""

import math

import numpy as np

from spnmc.kernels.births import break_stick, complete_path, scan_vacant
from spnmc.kernels.jit import routine
from spnmc.kernels.layout import LANES, NONE, Network, Paths, Rows, Walk
from spnmc.kernels.leaves import count_row, real_leaves, times_live_leaves
from spnmc.kernels.maths import log2
from spnmc.kernels.nodes import release_product
from spnmc.kernels.paths import leads_blind, write_path
from spnmc.kernels.propose import changed_steps, fold
from spnmc.kernels.rng import uniform
from spnmc.kernels.simd import fill_chunk, shifted, total
from spnmc.kernels.urns import count_at, count_edge, drop_edge, find_edge


@routine
def _weigh(net: Network, rows: Rows, walk: Walk, slot: int, path: int, leaving: bool) -> float:
    """log2 p(path) given all other rows, without the factors of blind steps, which q has too.

    If `leaving`, the row is first taken out of the path. No two steps share a scope, so none
    changes what another reads.
    """
    first, (n_edges, n_products) = path * net.max_steps, changed_steps(net, walk, slot, path)
    factor, logarithm = 1.0, 0.0
    mantissa, exponent = fill_chunk(np.float32(1.0)), fill_chunk(np.float32(0.0))
    steps = shifted(walk.new_product_step, slot * net.max_steps)
    for entry in range(n_products):
        step = first + steps[entry]
        product = walk.step_product[step]
        if leaving:
            count_row(net, rows, slot, product, -1)
        mantissa, exponent = times_live_leaves(net, rows, slot, product, mantissa, exponent)
        if net.has_reals:
            logarithm += real_leaves(net, rows, slot, product)
        if not leads_blind(net, walk, step):
            partition = net.product_partition[product]
            for child in range(
                net.partition_child_start[partition], net.partition_child_start[partition + 1]
            ):
                urn_total = net.product_count[product] + net.scope_alpha[net.partition_child[child]]
                factor, logarithm = fold(factor / urn_total, logarithm)
    steps = shifted(walk.new_edge_step, slot * net.max_steps)
    for entry in range(n_edges):
        step = first + steps[entry]
        urn, product = walk.step_urn[step], walk.step_product[step]
        walk.step_edge[step] = place = find_edge(net, urn, product)
        if leaving:
            net.edge_count[net.urn_start[urn] + place] -= 1
        if walk.step_is_blind[step]:
            continue
        if net.product_is_vacant[product]:
            weight, _ = scan_vacant(net, urn, net.product_partition[product], math.inf)
        else:
            weight = (
                count_at(net, urn, place) + net.scope_alpha[net.urn_scope[urn]] * net.product_beta[product]
            )
        factor, logarithm = fold(factor * weight, logarithm)
    return logarithm + total(exponent + log2(mantissa)) + math.log2(factor)


@routine
def _seat(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> None:
    first, (n_edges, n_products) = path * net.max_steps, changed_steps(net, walk, slot, path)
    for entry in range(n_products):
        count_row(
            net, rows, slot, walk.step_product[first + walk.new_product_step[slot * net.max_steps + entry]], 1
        )
    for entry in range(n_edges):
        step = first + walk.new_edge_step[slot * net.max_steps + entry]
        count_edge(net, walk.step_urn[step], walk.step_product[step], walk.step_edge[step])


@routine
def _abandon(net: Network, walk: Walk, slot: int, path: int) -> None:
    """Drop the edges and products that the path which lost leaves empty."""
    first, (n_edges, _) = path * net.max_steps, changed_steps(net, walk, slot, path)
    for entry in range(n_edges):
        step = first + walk.new_edge_step[slot * net.max_steps + entry]
        urn, place = walk.step_urn[step], walk.step_edge[step]
        if count_at(net, urn, place) == 0:
            if place != NONE:
                drop_edge(net, urn, place)
            if net.product_count[walk.step_product[step]] == 0:
                release_product(net, walk.step_product[step])


@routine
def settle_row(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> None:
    """A row with no path yet takes the proposal."""
    old, new, first_newborn = 2 * slot, 2 * slot + 1, net.n_products
    log_old = _weigh(net, rows, walk, slot, old, True)
    if walk.slot_has_unborn[slot]:
        new = 2 * rows.n_blocks * LANES
        complete_path(net, rows, walk, slot, new)
    log_new = _weigh(net, rows, walk, slot, new, False)
    log_ratio = log_new - log_old + walk.slot_log_ratio[slot]
    accepted = walk.path_length[old] == 0 or math.log2(uniform(net)) < log_ratio
    _seat(net, rows, walk, slot, new if accepted else old)
    _abandon(net, walk, slot, old if accepted else new)
    if accepted:
        write_path(net, paths, rows.row[slot], walk, new)
        walk.n_accepted += 1
        for product in range(first_newborn, first_newborn if net.is_tree else net.n_products):
            break_stick(net, product)
    if walk.is_blind:
        walk.log_prob += math.log(2.0) * (log_new if accepted else log_old)
    else:
        walk.log_prob += walk.slot_log_prob[slot]
