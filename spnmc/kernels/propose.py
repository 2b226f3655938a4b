"""Propose the paths of a block of rows from the frozen network, and find q(old) / q(new)."""

import math

import numpy as np

from spnmc.kernels.downward import draw_product
from spnmc.kernels.jit import inline, kernel, routine
from spnmc.kernels.layout import LANES, NONE, Network, Rows, Values, Walk
from spnmc.kernels.maths import NEGLIGIBLE
from spnmc.kernels.paths import begin_path, take_step
from spnmc.kernels.rng import scramble
from spnmc.kernels.simd import shifted
from spnmc.kernels.upward import upward
from spnmc.kernels.urns import count_at

ALL = -1  # as a count of changed steps
SMALLEST_VALUE = 1e-37  # for a value that underflowed, or its row could never leave that product


@inline
def changed_steps(net: Network, walk: Walk, slot: int, path: int) -> tuple[int, int]:
    """How many of the path's steps are in the slot's lists of new edges and new products."""
    if walk.is_blind or walk.n_new_edges[slot] == ALL:
        return walk.path_length[path], walk.path_length[path]  # the lists are 0, 1, 2, ...
    return walk.n_new_edges[slot], walk.n_new_products[slot]


@inline
def fold(factor: float, logarithm: float) -> tuple[float, float]:
    """Move a running product into its log2 before it can overflow."""
    if 1e-100 < factor < 1e100:
        return factor, logarithm
    return 1.0, logarithm + math.log2(factor)


@routine
def _list_changes(net: Network, walk: Walk, slot: int) -> None:
    """A step that both paths share cancels from every ratio, and its counts need not move."""
    old, new, lists = 2 * slot * net.max_steps, (2 * slot + 1) * net.max_steps, slot * net.max_steps
    length, n_edges, n_products = walk.path_length[2 * slot], 0, 0
    if length != walk.path_length[2 * slot + 1] or (net.is_open and walk.slot_has_unborn[slot]):
        for step in range(net.max_steps):  # the paths do not line up
            walk.new_edge_step[lists + step] = walk.new_product_step[lists + step] = step
        walk.n_new_edges[slot] = ALL
        return
    for step in range(length):
        moved = walk.step_product[old + step] != walk.step_product[new + step]
        moved |= walk.step_is_blind[old + step] != 0
        walk.new_edge_step[lists + n_edges] = walk.new_product_step[lists + n_products] = step
        n_edges += moved | (walk.step_urn[old + step] != walk.step_urn[new + step])
        n_products += moved
    walk.n_new_edges[slot], walk.n_new_products[slot] = n_edges, n_products


@inline
def _step_probability(net: Network, values: Values, lane: int, urn: int, product: int, place: int) -> float:
    """That `draw_product` takes this product. A vacant one counts as its partition's template."""
    scope, whole = net.urn_scope[urn], values.urn_value[urn * LANES + lane]
    if product != NONE and not (net.product_is_vacant[product] | net.product_is_template[product]):
        weight = count_at(net, urn, place) + net.scope_alpha[scope] * net.product_share[product]
        return weight * max(values.product_value[product * LANES + lane], SMALLEST_VALUE) / whole
    prior = 1.0 if net.is_open else net.partition_weight[net.product_partition[product]]
    if net.is_tree:
        return prior * values.urn_unborn[urn * LANES + lane] / whole
    if net.is_open:
        value = math.exp(math.log(2.0) * max(-values.scope_scale[scope * LANES + lane], NEGLIGIBLE))
    else:
        value = max(values.product_value[product * LANES + lane], SMALLEST_VALUE)
    return net.scope_alpha[scope] * net.scope_pool[scope] * prior * value / whole


@routine
def _log_proposal(net: Network, values: Values, walk: Walk, slot: int, path: int) -> float:
    """log2 q(path), without the steps that are blind or that both of the slot's paths share."""
    factor, logarithm = 1.0, 0.0
    steps = shifted(walk.new_edge_step, slot * net.max_steps)
    for entry in range(changed_steps(net, walk, slot, path)[0]):
        step = path * net.max_steps + steps[entry]
        if not walk.step_is_blind[step]:
            urn, product, place = walk.step_urn[step], walk.step_product[step], walk.step_edge[step]
            factor *= _step_probability(net, values, slot & (LANES - 1), urn, product, place)
            factor, logarithm = fold(factor, logarithm)
    return logarithm + math.log2(factor)


@routine
def propose_block(net: Network, rows: Rows, values: Values, walk: Walk, block: int) -> None:
    upward(net, rows, block, values)
    # A stream for each block, so that the result does not depend on which thread took it.
    values.random_state = np.int64(scramble(walk.batch_seed + block))  # type: ignore[assignment]
    first_slot = block * LANES
    slots = range(first_slot, min(first_slot + LANES, rows.n_rows))
    for slot in slots:
        begin_path(net, walk, 2 * slot + 1)
        walk.slot_has_unborn[slot] = 0
        walk.slot_log_prob[slot] = values.log_prob[slot - first_slot]
    # Step by step across the lanes, which mostly visit the same scope and so the same memory.
    for depth in range(net.max_steps):
        for slot in slots:
            path = 2 * slot + 1
            if depth < walk.path_length[path]:
                step = path * net.max_steps + depth
                product, walk.step_edge[step] = draw_product(
                    net, values, slot - first_slot, walk.step_urn[step]
                )
                walk.slot_has_unborn[slot] |= product == NONE or net.product_is_template[product] != 0
                take_step(net, walk, path, step, product)
    for slot in slots:
        _list_changes(net, walk, slot)
        old = _log_proposal(net, values, walk, slot, 2 * slot)
        walk.slot_log_ratio[slot] = old - _log_proposal(net, values, walk, slot, 2 * slot + 1)


@kernel
def propose_blocks(net: Network, rows: Rows, values: Values, walk: Walk, first: int, stride: int) -> None:
    """One thread's share of the batch."""
    for block in range(first, (rows.n_rows + LANES - 1) // LANES, stride):
        propose_block(net, rows, values, walk, block)
