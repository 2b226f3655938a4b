"""Propose the paths of a tile of rows from the frozen network, and find q(old) / q(new)."""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import scramble
from spnmc.kernels.base.simd import claim, rarely, shifted
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.pieces import propose_pieces
from spnmc.kernels.network.paths import begin_path, first_step, take_step
from spnmc.kernels.network.rows import tiles_of
from spnmc.kernels.network.structs import NONE, Network, Rows, Values, Walk
from spnmc.kernels.network.urns import count_at
from spnmc.kernels.passes.downward import draw_product, step_chance
from spnmc.kernels.passes.upward import evaluate_shared, upward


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
        walk.n_changes[slot] = net.max_steps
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
def _proposal_chance(net: Network, values: Values, walk: Walk, slot: int, path: int) -> tuple[float, float]:
    """q(path) as `fold` holds it, without the steps that are blind or that both of the slot's paths share."""
    chance, logarithm, lane = 1.0, 0.0, walk.slot_lane[slot]
    steps = shifted(walk.changed_step, slot * net.max_steps)
    for entry in range(min(walk.n_changes[slot], walk.path_length[path])):
        step = first_step(net, path) + steps[entry]
        if not walk.step_is_blind[step]:
            urn, product = walk.step_urn[step], walk.step_product[step]
            count = count_at(net, urn, walk.step_edge[step])
            part, whole = step_chance(net, values, net.urn_scope[urn], lane, urn, product, count)
            chance, logarithm = fold(chance * (part / whole), logarithm)
    return chance, logarithm


@routine
def _propose_path(net: Network, values: Values, walk: Walk, slot: int) -> None:
    """On a graph of regions, or under random partitions."""
    path, depth = 2 * slot + 1, 0
    first = begin_path(net, walk, path)
    while depth < walk.path_length[path]:
        step = first + depth
        lane, urn = walk.slot_lane[slot], walk.step_urn[step]
        product, place = draw_product(net, values, lane, urn)
        walk.step_edge[step] = place
        walk.slot_has_unborn[slot] |= product == NONE or net.product_is_template[product] != 0
        take_step(net, walk, path, step, product)
        depth += 1
    _list_changes(net, walk, slot)
    old, log_old = _proposal_chance(net, values, walk, slot, 2 * slot)
    new, log_new = _proposal_chance(net, values, walk, slot, path)
    walk.slot_log_ratio[slot] = log_old - log_new + math.log2(old / new)


@routine
def _propose_slots(net: Network, values: Values, walk: Walk, first: int, last: int) -> None:
    """For slots of one tile, whose rows are among the lanes of `values`."""
    for slot in range(first, last):
        walk.slot_has_unborn[slot] = 0
        walk.slot_log_prob[slot] = values.log_prob[walk.slot_lane[slot]]
        if not net.is_fixed:
            _propose_path(net, values, walk, slot)
    if net.is_fixed:
        propose_pieces(net, values, walk, first, last)


@routine
def _propose_tile(net: Network, rows: Rows, values: Values, walk: Walk, tile: int) -> None:
    """For a tile of distinct rows, and their twins."""
    upward(net, rows, tile, values)
    # A stream for each tile, so that the result does not depend on which thread took it.
    values.random_state = np.int64(scramble(walk.batch_seed + tile))  # type: ignore[assignment]
    _propose_slots(net, values, walk, tile * LANES, min(tile * LANES + LANES, walk.n_distinct))
    first, end = walk.twin_start[tile], walk.twin_start[tile + 1]
    while first < end:
        last = min((first | LANES - 1) + 1, end)
        _propose_slots(net, values, walk, first, last)
        first = last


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
