"""Propose the paths of a block of rows from the frozen network, and find q(old) / q(new)."""

import math

import numpy as np

from spnmc.kernels.downward import draw_product
from spnmc.kernels.jit import inline, kernel, routine
from spnmc.kernels.layout import LANES, NONE, Network, Rows, Values, Walk
from spnmc.kernels.leaves import add_frozen_leaves, real_leaves
from spnmc.kernels.paths import begin_path, leads_blind, take_step
from spnmc.kernels.rng import scramble
from spnmc.kernels.simd import fill_chunk, shifted, total
from spnmc.kernels.upward import upward
from spnmc.kernels.urns import count_at


@inline
def changed_steps(net: Network, walk: Walk, slot: int, path: int) -> tuple[int, int]:
    """How many of the path's steps are in the slot's lists of new edges and new products."""
    if net.is_fixed and not walk.is_blind:
        seated = walk.path_length[path] > 0
        return walk.n_new_edges[slot] * seated, walk.n_new_products[slot] * seated
    return walk.path_length[path], walk.path_length[path]  # the lists stay 0, 1, 2, ...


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
    unseated, n_edges, n_products = walk.path_length[2 * slot] == 0, 0, 0
    for step in range(net.max_steps):
        moved = unseated | (walk.step_product[old + step] != walk.step_product[new + step])
        walk.new_edge_step[lists + n_edges] = walk.new_product_step[lists + n_products] = step
        n_edges += moved | (walk.step_urn[old + step] != walk.step_urn[new + step])
        n_products += moved
    walk.n_new_edges[slot], walk.n_new_products[slot] = n_edges, n_products


@routine
def _log_proposal(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> float:
    """log2 q(path), up to what both of the slot's paths share. Vacant and unborn products are alike."""
    first, (n_edges, n_products) = path * net.max_steps, changed_steps(net, walk, slot, path)
    factor, logarithm, terms = 1.0, 0.0, fill_chunk(np.float32(0.0))
    steps = shifted(walk.new_edge_step, slot * net.max_steps)
    for entry in range(n_edges):
        step = first + steps[entry]
        if walk.step_is_blind[step]:
            continue
        urn, product = walk.step_urn[step], walk.step_product[step]
        scope = net.urn_scope[urn]
        if product == NONE or net.product_is_vacant[product]:
            share = net.scope_pool[scope]
            if not net.is_open:
                share *= net.partition_weight[net.product_partition[product]]
        else:
            share = net.product_share[product]
        weight = count_at(net, urn, walk.step_edge[step]) + net.scope_alpha[scope] * share
        factor, logarithm = fold(factor * weight, logarithm)
    steps = shifted(walk.new_product_step, slot * net.max_steps)
    for entry in range(n_products):
        step = first + steps[entry]
        product = walk.step_product[step]
        if product != NONE and not leads_blind(net, walk, step):
            factor, logarithm = fold(factor * net.product_norm[product], logarithm + net.product_bias[product])
            terms = add_frozen_leaves(net, rows, slot, product, terms)
            if net.n_moments:
                logarithm += real_leaves(net, rows, slot, product, True)
    return logarithm + total(terms) + math.log2(factor)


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
        if net.is_fixed:
            _list_changes(net, walk, slot)
        old = _log_proposal(net, rows, walk, slot, 2 * slot)
        walk.slot_log_ratio[slot] = old - _log_proposal(net, rows, walk, slot, 2 * slot + 1)


@kernel
def propose_blocks(net: Network, rows: Rows, values: Values, walk: Walk, first: int, stride: int) -> None:
    """One thread's share of the batch."""
    for block in range(first, (rows.n_rows + LANES - 1) // LANES, stride):
        propose_block(net, rows, values, walk, block)
