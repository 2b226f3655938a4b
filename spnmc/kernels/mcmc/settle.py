"""Accept or reject each piece of a proposal, by p(new) q(old) / (p(old) q(new)) from the live counts."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, log2
from spnmc.kernels.base.rng import scramble, uniform
from spnmc.kernels.base.simd import fill_chunk, rarely, shifted, total
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.births import break_stick, complete_path, complete_piece, scan_vacant
from spnmc.kernels.mcmc.propose import fold
from spnmc.kernels.network.leaves import count_and_predict, count_reals, real_leaves
from spnmc.kernels.network.nodes import release_product
from spnmc.kernels.network.paths import first_step, store_product, write_path
from spnmc.kernels.network.structs import ROOT, Network, Paths, Rows, Walk
from spnmc.kernels.network.urns import count_at, drop_edge, ensure_edge, holds
from spnmc.kernels.network.wishart import redraw_fills


@inline
def _steps_of(net: Network, walk: Walk, slot: int, path: int, piece: int) -> tuple[Any, int]:
    """The changed steps from the entry `piece` on, and how many of them that piece has on this path."""
    first = slot * net.max_steps + piece
    return shifted(walk.changed_step, first), min(walk.piece_end[first], walk.path_length[path]) - piece


@inline
def _count_on_edge(net: Network, walk: Walk, step: int, sign: int) -> int:
    """Count the row into the step's edge or out of it, and return how many other rows it has."""
    urn, product, place = walk.step_urn[step], walk.step_product[step], walk.step_edge[step]
    if rarely(not holds(net, urn, place, product)):
        walk.step_edge[step] = place = ensure_edge(net, urn, product)
    edge = net.urn_start[urn] + place
    net.edge_count[edge] += sign
    return net.edge_count[edge] - (sign > 0)


@inline
def _vacant_weight(net: Network, walk: Walk, step: int) -> float:
    """What the step's urn gives to all the products that the proposal could not tell from this one."""
    return scan_vacant(net, walk.step_urn[step], net.product_partition[walk.step_product[step]], math.inf)[0]


@inline
def _count_and_weigh(
    net: Network, rows: Rows, walk: Walk, slot: int, path: int, piece: int, sign: int
) -> float:
    """Add the row to a piece of the path (sign 1), take it out of it (sign -1), or neither (0).

    Returns log2 p(path, row) given all other rows, without the factors that the slot's two paths share, or
    that a blind step has in q too. So whatever reads the counts runs before adding, and after taking out.
    """
    steps, n_changes = _steps_of(net, walk, slot, path, piece)
    mantissa, exponent = fill_chunk(np.float32(1.0)), fill_chunk(np.float32(0.0))
    chance, logarithm, is_sole = 1.0, 0.0, False
    for entry in range(n_changes):
        # An urn's total is its owner's count, so the owner is left before it, and joined after it.
        step = first_step(net, path) + steps[entry if sign < 0 else n_changes - 1 - entry]
        urn, product = walk.step_urn[step], walk.step_product[step]
        is_vacant = rarely(net.product_is_vacant[product] != 0) and not walk.step_is_blind[step]
        weight = _vacant_weight(net, walk, step) if is_vacant and sign >= 0 else 0.0
        if not walk.step_is_kept[step]:
            mantissa, exponent = count_and_predict(net, rows, slot, product, sign, mantissa, exponent)
        n_others = _count_on_edge(net, walk, step, sign)
        is_sole |= n_others == 0
        if walk.step_is_blind[step]:
            continue
        alpha = net.scope_alpha[net.urn_scope[urn]]
        if not is_vacant:
            weight = n_others + alpha * net.product_beta[product]
        elif sign < 0:
            weight = _vacant_weight(net, walk, step)
        others = net.product_count[net.urn_owner[urn]] * (urn != ROOT)  # the root's total cancels
        chance, logarithm = fold(chance * (weight / (others + alpha)), logarithm)
    for entry in range(n_changes if net.has_reals else 0):
        step = first_step(net, path) + steps[entry]
        if walk.step_is_kept[step]:
            continue
        product = walk.step_product[step]
        if sign < 0:
            count_reals(net, rows, slot, product, -1.0)
        logarithm += real_leaves(net, rows, slot, product, sign > 0)
        if sign > 0:
            count_reals(net, rows, slot, product, 1.0)
    if sign < 0:
        walk.left_empty = is_sole
    return logarithm + math.log2(chance) + np.float64(total(exponent + log2(mantissa)))


@routine
def _leave(net: Network, rows: Rows, walk: Walk, slot: int, path: int, piece: int) -> float:
    return _count_and_weigh(net, rows, walk, slot, path, piece, -1)


@routine
def _join(net: Network, rows: Rows, walk: Walk, slot: int, path: int, piece: int) -> float:
    return _count_and_weigh(net, rows, walk, slot, path, piece, 1)


@routine
def _weigh(net: Network, rows: Rows, walk: Walk, slot: int, path: int, piece: int) -> float:
    return _count_and_weigh(net, rows, walk, slot, path, piece, 0)


@routine
def _seat(net: Network, rows: Rows, walk: Walk, slot: int, path: int, piece: int) -> None:
    """`_join`, from which the compiler drops the weighing."""
    _count_and_weigh(net, rows, walk, slot, path, piece, 1)


@routine
def _abandon(net: Network, walk: Walk, slot: int, path: int, piece: int) -> None:
    """Drop the edges and products that the path which lost leaves empty."""
    steps, n_changes = _steps_of(net, walk, slot, path, piece)
    for entry in range(n_changes):
        step = first_step(net, path) + steps[entry]
        urn, place = walk.step_urn[step], walk.step_edge[step]
        if count_at(net, urn, place) == 0:
            drop_edge(net, urn, place)
            if net.product_count[walk.step_product[step]] == 0:
                release_product(net, walk.step_product[step])


@routine
def _refill_kept_steps(net: Network, rows: Rows, walk: Walk, slot: int) -> None:
    """A step that changes its product gets new fills anyway."""
    old, new = first_step(net, 2 * slot), first_step(net, 2 * slot + 1)
    for step in range(walk.path_length[2 * slot]):
        if walk.step_product[old + step] == walk.step_product[new + step]:
            redraw_fills(net, rows, slot, walk.step_product[old + step])


@inline
def _is_below(share: float, log_ratio: float) -> bool:
    """share < 2**log_ratio. Since log(x) <= x - 1, most calls need no logarithm."""
    return (share - 1.0) * LOG2_E < log_ratio or math.log2(share) < log_ratio


@inline
def _settle_piece(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int, piece: int) -> bool:
    """A row with no path yet takes the proposal."""
    old, new, first_newborn = 2 * slot, 2 * slot + 1, net.n_products
    steps, n_steps = _steps_of(net, walk, slot, new, piece)
    in_place = net.is_fixed and not walk.is_blind
    log_old = _leave(net, rows, walk, slot, old, piece)
    if walk.slot_has_unborn[slot] and in_place:
        complete_piece(net, walk, new, steps, n_steps)
    elif walk.slot_has_unborn[slot]:
        new = 2 * rows.n_tiles * LANES
        complete_path(net, rows, walk, slot, new)
    if walk.is_blind:
        log_new = _weigh(net, rows, walk, slot, new, piece)
    else:  # it will nearly always be accepted, so the row moves at once
        log_new = _join(net, rows, walk, slot, new, piece)
    log_ratio = log_new - log_old + walk.piece_log_ratio[slot * net.max_steps + piece]
    accepted = walk.path_length[old] == 0 or _is_below(uniform(net), log_ratio)
    if walk.is_blind:
        _seat(net, rows, walk, slot, new if accepted else old, piece)
        walk.log_prob += math.log(2.0) * (log_new if accepted else log_old)
    elif not accepted:
        _leave(net, rows, walk, slot, new, piece)
        _seat(net, rows, walk, slot, old, piece)
    if walk.is_blind or walk.left_empty:
        _abandon(net, walk, slot, old if accepted else new, piece)
    if not accepted:
        return False
    if in_place:
        for entry in range(n_steps):
            product = walk.step_product[first_step(net, new) + steps[entry]]
            store_product(paths, rows.row[slot] * paths.width + steps[entry], product)
    else:
        write_path(net, paths, rows.row[slot], walk, new)
    for product in range(first_newborn, first_newborn if net.in_tree_model else net.n_products):
        break_stick(net, product)
    return True


@routine
def settle_row(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> None:
    """The row counts as accepted if one changed step is, picked at random: in the mean, their share."""
    if net.has_fills and not walk.is_blind:
        _refill_kept_steps(net, rows, walk, slot)
    piece, n_changes = 0, walk.n_changes[slot]
    picked = (np.int64(scramble(walk.batch_seed - slot) >> np.uint64(32)) * n_changes) >> 32
    walk.n_accepted += n_changes == 0
    while piece < n_changes:
        end = walk.piece_end[slot * net.max_steps + piece]
        walk.n_accepted += _settle_piece(net, rows, paths, walk, slot, piece) & (piece <= picked < end)
        piece = end
    if not walk.is_blind:
        walk.log_prob += walk.slot_log_prob[slot]
