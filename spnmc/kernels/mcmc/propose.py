"""Propose the paths of a tile of rows from the frozen network, and find q(old) / q(new)."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import NEGLIGIBLE
from spnmc.kernels.base.rng import fill_uniform, scramble
from spnmc.kernels.base.simd import claim, rarely, shifted
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.paths import begin_path, first_step, take_step
from spnmc.kernels.network.rows import tiles_of
from spnmc.kernels.network.structs import NONE, Network, Rows, Values, Walk
from spnmc.kernels.network.urns import count_at
from spnmc.kernels.passes.downward import draw_product, first_edge
from spnmc.kernels.passes.patterns import lane_in
from spnmc.kernels.passes.upward import evaluate_shared, upward

ALL = -1  # as a count of changed steps
SMALLEST_VALUE = 1e-37  # for a value that underflowed, or its row could never leave that product


@inline
def changed_steps(net: Network, walk: Walk, slot: int, path: int) -> tuple[Any, int]:
    """The slot's list of changed steps, and how many of them this path has."""
    steps = shifted(walk.changed_step, slot * net.max_steps)
    if walk.is_blind or walk.n_changes[slot] == ALL:
        return steps, walk.path_length[path]  # the list is 0, 1, 2, ...
    return steps, walk.n_changes[slot]


@inline
def fold(chance: float, logarithm: float) -> tuple[float, float]:
    """Move a running product of probabilities into its log2 before it can underflow."""
    if rarely(chance < 2.0**-300):
        return chance * 2.0**300, logarithm - 300.0
    return chance, logarithm


@routine
def _list_changes(net: Network, walk: Walk, slot: int) -> None:
    """A step that both paths share cancels from every ratio, and its counts need not move."""
    old, new = first_step(net, 2 * slot), first_step(net, 2 * slot + 1)
    steps, length, n_changes = shifted(walk.changed_step, slot * net.max_steps), walk.path_length[2 * slot], 0
    if length != walk.path_length[2 * slot + 1] or (net.is_open and walk.slot_has_unborn[slot]):
        for step in range(net.max_steps):  # the paths do not line up
            steps[step] = step
        walk.n_changes[slot] = ALL
        return
    for step in range(length):
        steps[n_changes] = step
        n_changes += (
            (walk.step_product[old + step] ^ walk.step_product[new + step])
            | (walk.step_urn[old + step] ^ walk.step_urn[new + step])
            | walk.step_is_blind[old + step]
        ) != 0
    walk.n_changes[slot] = n_changes


@inline
def _step_probability(net: Network, values: Values, lane: int, urn: int, product: int, place: int) -> float:
    """That `draw_product` takes this product. A vacant one counts as its partition's template."""
    scope = net.urn_scope[urn]
    lane = lane_in(values, scope, lane)
    whole = values.urn_value[urn * LANES + lane]
    if not rarely(product == NONE or net.product_count[product] == 0):
        weight = count_at(net, urn, place) + net.scope_alpha[scope] * net.product_share[product]
        return weight * max(values.product_value[product * LANES + lane], SMALLEST_VALUE) / whole
    prior = 1.0 if net.is_open else net.partition_weight[net.product_partition[product]]
    if net.in_tree_model:
        return prior * values.urn_unborn[urn * LANES + lane] / whole
    if net.is_open:
        value = math.exp(math.log(2.0) * max(-values.scope_scale[scope * LANES + lane], NEGLIGIBLE))
    else:
        value = max(values.product_value[product * LANES + lane], SMALLEST_VALUE)
    return net.scope_alpha[scope] * net.scope_pool[scope] * prior * value / whole


@inline
def _proposal_chance(net: Network, values: Values, walk: Walk, slot: int, path: int) -> tuple[float, float]:
    """q(path) as `fold` holds it, without the steps that are blind or that both of the slot's paths share."""
    chance, logarithm, lane = 1.0, 0.0, walk.slot_lane[slot]
    steps, n_changes = changed_steps(net, walk, slot, path)
    for entry in range(n_changes):
        step = first_step(net, path) + steps[entry]
        if not walk.step_is_blind[step]:
            urn, product, place = walk.step_urn[step], walk.step_product[step], walk.step_edge[step]
            chance *= _step_probability(net, values, lane, urn, product, place)
            chance, logarithm = fold(chance, logarithm)
    return chance, logarithm


@routine
def _draw_steps(net: Network, values: Values, walk: Walk, first: int, last: int, depth: int) -> None:
    """Most draws end at an urn's first edge. Trying that for every slot first takes no branch."""
    fill_uniform(values, values.uniform)
    share, n_pending = shifted(values.uniform, -first), 0
    for slot in range(first, last):
        if depth < walk.path_length[2 * slot + 1]:
            step = first_step(net, 2 * slot + 1) + depth
            product, is_drawn = first_edge(
                net, values, walk.slot_lane[slot], walk.step_urn[step], share[slot]
            )
            walk.step_edge[step], walk.step_product[step] = 0, product
            values.pending[n_pending] = slot
            n_pending += not is_drawn
    for entry in range(n_pending):
        slot = values.pending[entry]
        step = first_step(net, 2 * slot + 1) + depth
        product, place = draw_product(net, values, walk.slot_lane[slot], walk.step_urn[step], share[slot])
        walk.step_edge[step], walk.step_product[step] = place, product
        walk.slot_has_unborn[slot] |= product == NONE or net.product_is_template[product] != 0
    if net.is_fixed and not net.product_n_urns[walk.step_product[first_step(net, 2 * first + 1) + depth]]:
        return  # no path has an urn to queue
    for slot in range(first, last):
        if depth < walk.path_length[2 * slot + 1]:
            step = first_step(net, 2 * slot + 1) + depth
            take_step(net, walk, 2 * slot + 1, step, walk.step_product[step])


@routine
def _propose_slots(net: Network, values: Values, walk: Walk, first: int, last: int) -> None:
    """For up to LANES slots, whose rows are among the lanes of `values`."""
    for slot in range(first, last):
        begin_path(net, walk, 2 * slot + 1)
        walk.slot_has_unborn[slot] = 0
        walk.slot_log_prob[slot] = values.log_prob[walk.slot_lane[slot]]
    # Step by step across the slots, which mostly visit the same scope and so the same memory.
    for depth in range(net.max_steps):
        _draw_steps(net, values, walk, first, last, depth)
    for slot in range(first, last):
        _list_changes(net, walk, slot)
        old, log_old = _proposal_chance(net, values, walk, slot, 2 * slot)
        new, log_new = _proposal_chance(net, values, walk, slot, 2 * slot + 1)
        walk.slot_log_ratio[slot] = log_old - log_new + math.log2(old / new)


@routine
def _propose_tile(net: Network, rows: Rows, values: Values, walk: Walk, tile: int) -> None:
    """For a tile of distinct rows, and their twins."""
    upward(net, rows, tile, values)
    # A stream for each tile, so that the result does not depend on which thread took it.
    values.random_state = np.int64(scramble(walk.batch_seed + tile))  # type: ignore[assignment]
    _propose_slots(net, values, walk, tile * LANES, min(tile * LANES + LANES, walk.n_distinct))
    for first in range(walk.twin_start[tile], walk.twin_start[tile + 1], LANES):
        _propose_slots(net, values, walk, first, min(first + LANES, walk.twin_start[tile + 1]))


@routine
def propose_unclaimed(net: Network, rows: Rows, values: Values, walk: Walk) -> None:
    """Take one tile after another, so that a thread which starts late or runs slowly takes fewer."""
    if rows.n_marked:
        evaluate_shared(net, rows, values)
    tile = claim(walk.next_tile)
    while tile < tiles_of(walk.n_distinct):
        _propose_tile(net, rows, values, walk, tile)
        tile = claim(walk.next_tile)


@kernel
def propose_tiles(net: Network, rows: Rows, values: Values, walk: Walk) -> None:
    propose_unclaimed(net, rows, values, walk)
