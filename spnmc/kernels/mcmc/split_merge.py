"""Split a product in two, or merge two.

Two rows are drawn as *anchors*. If they share a product, its other rows are dealt to their two sides one by
one, each by what the sides so far predict of it, and its beta is cut in the shares u and 1 - u. Otherwise
their products are merged, which is the reverse.
"""

import math

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import gamma_variate, uniform
from spnmc.kernels.base.simd import load_lanes, lowest_bit, to_bits
from spnmc.kernels.base.struct import LANES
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
)
from spnmc.kernels.mcmc.trials import compare_row, log_normaliser, log_rising, pool_leaves
from spnmc.kernels.network.leaves import count_row
from spnmc.kernels.network.nodes import release_product
from spnmc.kernels.network.structs import DONE, NEEDS_ROOM, NONE, Network, Paths, Rows

SUREST = 2.0**40  # the odds with which a row is dealt, at most


@inline
def _bounded(odds: float) -> float:
    return min(odds, SUREST) if odds > 1.0 / SUREST else 1.0 / SUREST


@routine
def _list_rows(paths: Paths, group: Group, first: int, second: int) -> None:
    """Those of the anchors' products, anchors first, with the sides that they are on if those differ."""
    left, right, n_rows = group.row_product[first], group.row_product[second], 2
    group.row[0], group.side[0], group.row[1], group.side[1] = first, STAYING, second, MOVING
    for start in range(0, paths.n_rows, LANES):
        products = load_lanes(group.row_product, start)
        lanes = to_bits(products == left) | to_bits(products == right)
        while lanes:
            row, lanes = start + lowest_bit(lanes), lanes & (lanes - 1)
            group.row[n_rows], group.side[n_rows] = row, group.row_product[row] == right
            n_rows += (row != first) & (row != second)
    group.n_rows = n_rows


@routine
def _deal(net: Network, rows: Rows, paths: Paths, group: Group, strength: float, floor: float) -> float:
    """Deal the rows to the sides' trials in a random order, and return the log of the chance of doing so.

    `strength` is alpha times their whole beta. With a finite `floor`, rows go to the sides that they are on,
    until that logarithm has fallen below it.
    """
    left, right, shared = trial_of(group, STAYING), trial_of(group, MOVING), group.shared_rows
    chance, log_chance = 1.0, 0.0  # the first is moved into the second now and then
    for place in range(group.n_rows):
        row, side = group.row[place], group.side[place]
        if place >= 2:
            other = place + int(uniform(net) * (group.n_rows - place))
            group.row[other], row = row, group.row[other]
            group.side[other], side = side, group.side[other]
            n_left, n_right = net.product_count[left], net.product_count[right]
            above, each = 2 * neighbour_of(paths, group, row, ABOVE), strength / place
            odds = (shared[above + 1] + each * n_right) / (shared[above] + each * n_left)
            for child in range(net.product_n_urns[left]):
                below, alpha = neighbour_of(paths, group, row, child), alpha_below(net, group, child)
                unseen = alpha * net.product_beta[below]
                on_left, on_right = shared[2 * below] + unseen, shared[2 * below + 1] + unseen
                odds = _bounded(odds * (on_right * (n_left + alpha)) / (on_left * (n_right + alpha)))
            odds = _bounded(odds * math.exp(math.log(2.0) * compare_row(net, rows, row, left, right)))
            if floor == -math.inf:
                side = uniform(net) * (1.0 + odds) < odds
            group.row[place], group.side[place] = row, side
            chance *= (odds if side else 1.0) / (1.0 + odds)
            if chance < 1e-2:
                chance, log_chance = 1.0, log_chance + math.log(chance)
                if log_chance < floor:
                    break
        count_row(net, rows, row, right if side else left, 1)
        tally_row(net, paths, group, row, side)
    return log_chance + math.log(chance)


@routine
def _tables(group: Group, side: int, strength: float) -> float:
    """About how many tables a side has, if alpha * beta is `strength`. Given those, u is Beta distributed."""
    tables = 0.0
    for place in range(group.n_neighbours):
        n_rows = group.shared_rows[2 * group.neighbour[place] + side]
        if group.neighbour_child[place] == ABOVE and n_rows:
            tables += 1.0 + strength * math.log1p((n_rows - 1) / (strength + 0.5))
    return tables


@routine
def _log_urn_ratio(net: Network, group: Group, n_left: int, strength: float, u: float, v: float) -> float:
    """log p(paths, beta) of the split over that of the merger, with the Jacobian. v is 1 - u."""
    value, n_right = math.log(net.scope_gamma[group.scope] / (u * v)), group.n_rows - n_left
    for child in range(net.product_n_urns[group.template]):
        alpha = alpha_below(net, group, child)
        value += log_rising(alpha + n_left, n_right) - log_rising(alpha, n_right)
    for place in range(group.n_neighbours):
        neighbour, child = group.neighbour[place], group.neighbour_child[place]
        on_left, on_right = group.shared_rows[2 * neighbour], group.shared_rows[2 * neighbour + 1]
        if child == ABOVE:
            value += log_rising(strength * u, on_left) + log_rising(strength * v, on_right)
            value -= log_rising(strength, on_left + on_right)
        elif on_left and on_right:
            unseen = alpha_below(net, group, child) * net.product_beta[neighbour]
            value += log_rising(unseen, on_right) - log_rising(unseen + on_left, on_right)
    return value


@inline
def _log_beta_density(u: float, v: float, a: float, b: float) -> float:
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return (a - 1.0) * math.log(u) + (b - 1.0) * math.log(v) - log_beta


@routine
def _attempt(net: Network, rows: Rows, paths: Paths, group: Group, left: int, right: int) -> int:
    is_split, (staying, moving) = left == right, (trial_of(group, STAYING), trial_of(group, MOVING))
    beta = net.product_beta[left] + (0.0 if is_split else net.product_beta[right])
    strength, log_chance = net.scope_alpha[group.scope] * beta, 0.0
    if is_split:
        log_chance, n_left = _deal(net, rows, paths, group, strength, -math.inf), net.product_count[staying]
        gain = log_normaliser(net, staying, group.is_total) + log_normaliser(net, moving, group.is_total)
        gain -= group.normaliser[left]
    else:
        for place in range(group.n_rows):
            tally_row(net, paths, group, group.row[place], group.side[place])
        pool_leaves(net, staying, left, right, 1)
        gain, n_left = group.normaliser[left] + group.normaliser[right], net.product_count[left]
        gain -= log_normaliser(net, staying, group.is_total)
    a = _tables(group, STAYING, strength * n_left / group.n_rows)
    b = _tables(group, MOVING, strength * (group.n_rows - n_left) / group.n_rows)
    u, v = net.product_beta[left], net.product_beta[right]
    if is_split:
        u, v = gamma_variate(net, a), gamma_variate(net, b)
    u, v = u / (u + v), v / (u + v)
    # log of the split's Metropolis-Hastings ratio, but for the chance of its deal.
    log_ratio = gain - group.normaliser[group.template] + _log_urn_ratio(net, group, n_left, strength, u, v)
    log_ratio -= _log_beta_density(u, v, a, b)
    threshold = math.log(uniform(net))
    if is_split:
        is_accepted = threshold < log_ratio - log_chance
    else:  # most are refused before any row is dealt
        forget_rows(net, group)
        floor = threshold + log_ratio
        is_accepted = -math.inf < floor < 0.0 and _deal(net, rows, paths, group, strength, floor) >= floor
    if not is_accepted:
        return DONE
    target = move_side(net, rows, paths, group, right, group.template if is_split else left)
    if target == NONE:
        return NEEDS_ROOM
    if is_split:
        net.product_beta[left], net.product_beta[target] = beta * u, beta * v
    else:
        net.product_beta[left], net.product_beta[right] = beta, 0.0
        release_product(net, right)
    return DONE


@kernel
def split_and_merge(
    net: Network, rows: Rows, paths: Paths, group: Group, n_attempts: int, cheap_rows: float
) -> int:
    """So many attempts at each step. One on more than `cheap_rows` goes ahead with the chance of their ratio.

    After NEEDS_ROOM, call it again: it repeats the attempt that did not fit, with the same numbers.
    """
    while group.cursor < n_attempts * net.max_steps:
        step = group.cursor // n_attempts
        if step != group.step and not begin_step(net, paths, group, step):
            return NEEDS_ROOM
        random_state = net.random_state
        first, second = int(uniform(net) * paths.n_rows), int(uniform(net) * (paths.n_rows - 1))
        second += second >= first
        left, right = group.row_product[first], group.row_product[second]
        if uniform(net) * (net.product_count[left] + net.product_count[right] * (left != right)) < cheap_rows:
            _list_rows(paths, group, first, second)
            status = _attempt(net, rows, paths, group, left, right)
            forget_rows(net, group)
            if status == NEEDS_ROOM:
                net.random_state = random_state
                return NEEDS_ROOM
        group.cursor += 1
    group.cursor, group.step = 0, NONE
    return DONE
