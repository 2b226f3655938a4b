"""Accept or reject a whole proposed path, by p(new) q(old) / (p(old) q(new)) from the live counts."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, log2
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import fill_chunk, rarely, shifted, total
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.births import break_sticks, complete_path, drop_if_empty, vacant_weight
from spnmc.kernels.mcmc.propose import fold
from spnmc.kernels.network.leaves import count_and_predict, count_reals, real_leaves
from spnmc.kernels.network.paths import first_step, write_path
from spnmc.kernels.network.structs import ROOT, Network, Paths, Rows, Walk
from spnmc.kernels.network.urns import ensure_edge, holds


@inline
def _steps_of(net: Network, walk: Walk, slot: int, path: int) -> tuple[Any, int]:
    """The slot's changed steps, and how many of them this path has."""
    return shifted(walk.changed_step, slot * net.max_steps), min(walk.n_changes[slot], walk.path_length[path])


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
def _count_and_weigh(net: Network, rows: Rows, walk: Walk, slot: int, path: int, sign: int) -> float:
    """Add the row to the path (sign 1), take it out of it (sign -1), or neither (0).

    Returns log2 p(path, row) given all other rows, without the factors that the slot's two paths share, or
    that a blind step has in q too. So whatever reads the counts runs before adding, and after taking out.
    """
    steps, n_changes = _steps_of(net, walk, slot, path)
    mantissa, exponent = fill_chunk(np.float32(1.0)), fill_chunk(np.float32(0.0))
    chance, logarithm, is_sole = 1.0, 0.0, False
    for entry in range(n_changes):
        # An urn's total is its owner's count, so the owner is left before it, and joined after it.
        step = first_step(net, path) + steps[entry if sign < 0 else n_changes - 1 - entry]
        urn, product = walk.step_urn[step], walk.step_product[step]
        is_vacant = rarely(net.product_is_vacant[product] != 0) and not walk.step_is_blind[step]
        weight = vacant_weight(net, urn, product) if is_vacant and sign >= 0 else 0.0
        mantissa, exponent = count_and_predict(net, rows, slot, product, sign, mantissa, exponent)
        n_others = _count_on_edge(net, walk, step, sign)
        is_sole |= n_others == 0
        if walk.step_is_blind[step]:
            continue
        alpha = net.scope_alpha[net.urn_scope[urn]]
        if not is_vacant:
            weight = n_others + alpha * net.product_beta[product]
        elif sign < 0:
            weight = vacant_weight(net, urn, product)
        others = net.product_count[net.urn_owner[urn]] * (urn != ROOT)  # the root's total cancels
        chance, logarithm = fold(chance * (weight / (others + alpha)), logarithm)
    for entry in range(n_changes if net.has_reals else 0):
        product = walk.step_product[first_step(net, path) + steps[entry]]
        if sign < 0:
            count_reals(net, rows, slot, product, -1.0)
        logarithm += real_leaves(net, rows, slot, product, sign > 0)
        if sign > 0:
            count_reals(net, rows, slot, product, 1.0)
    if sign < 0:
        walk.left_empty = is_sole
    return logarithm + math.log2(chance) + np.float64(total(exponent + log2(mantissa)))


@routine
def _leave(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> float:
    return _count_and_weigh(net, rows, walk, slot, path, -1)


@routine
def _join(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> float:
    return _count_and_weigh(net, rows, walk, slot, path, 1)


@routine
def _weigh(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> float:
    return _count_and_weigh(net, rows, walk, slot, path, 0)


@routine
def _seat(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> None:
    """`_join`, from which the compiler drops the weighing."""
    _count_and_weigh(net, rows, walk, slot, path, 1)


@routine
def _abandon(net: Network, walk: Walk, slot: int, path: int) -> None:
    """Drop the edges and products that the path which lost leaves empty."""
    steps, n_changes = _steps_of(net, walk, slot, path)
    for entry in range(n_changes):
        step = first_step(net, path) + steps[entry]
        drop_if_empty(net, walk.step_urn[step], walk.step_edge[step])


@inline
def is_accepted(net: Network, log_ratio: float) -> bool:
    """With the chance 2**log_ratio. Since 1 - 1 / x <= log(x) <= x - 1, most calls need no logarithm."""
    share = uniform(net)
    if (share - 1.0) * LOG2_E < log_ratio:
        return True
    return (share - 1.0) * LOG2_E < log_ratio * share and math.log2(share) < log_ratio


@inline
def _settle_path(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> bool:
    """A row with no path yet takes the proposal."""
    old, new, first_newborn = 2 * slot, 2 * slot + 1, net.n_products
    log_old = _leave(net, rows, walk, slot, old)
    if walk.slot_has_unborn[slot]:
        new = 2 * rows.n_tiles * LANES
        complete_path(net, rows, walk, slot, new)
    # Unless it is blind, it will nearly always be accepted, so the row moves at once.
    log_new = _weigh(net, rows, walk, slot, new) if walk.is_blind else _join(net, rows, walk, slot, new)
    accepted = walk.path_length[old] == 0 or is_accepted(net, log_new - log_old + walk.slot_log_ratio[slot])
    if walk.is_blind:
        _seat(net, rows, walk, slot, new if accepted else old)
        walk.log_prob += math.log(2.0) * (log_new if accepted else log_old)
    elif not accepted:
        _leave(net, rows, walk, slot, new)
        _seat(net, rows, walk, slot, old)
    if walk.is_blind or walk.left_empty:
        _abandon(net, walk, slot, old if accepted else new)
    if accepted:
        write_path(net, paths, rows.row[slot], walk, new)
        break_sticks(net, first_newborn)
    return accepted


@routine
def settle_row(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> None:
    walk.n_accepted += walk.n_changes[slot] == 0 or _settle_path(net, rows, paths, walk, slot)
    if not walk.is_blind:
        walk.log_prob += walk.slot_log_prob[slot]
