"""The upward pass: every node's value for a tile of rows, one row to a lane.

Leaves add up as logarithms, and urns as plain numbers, scaled so that the largest product of each
scope (in the tree model, of each urn) is near 1. So no width of table underflows.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import exp2, log2, maximum, split
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    load_half,
    load_lanes,
    permute,
    store,
    to_bits,
    to_float64,
)
from spnmc.kernels.base.struct import HALF, LANES
from spnmc.kernels.network.labels import evaluate_labels
from spnmc.kernels.network.leaves import refresh_stale
from spnmc.kernels.network.nodes import children_of, first_partition, members_of, order_scopes
from spnmc.kernels.network.structs import NONE, ROOT, SMALLEST_SHARE, Network, Rows, Values
from spnmc.kernels.network.urns import urn_total
from spnmc.kernels.passes.leaves import (
    TABLED_CELLS,
    list_active_cells,
    sum_leaves,
    tabulate_leaves,
    weights_of,
)
from spnmc.kernels.passes.patterns import by_row, is_top, set_lanes

ZERO, ONE = np.float32(0.0), np.float32(1.0)
ONE_PASS_CELLS, ONE_PASS_CHILDREN = 6, 5
SUMMED = -1  # as a count of active cells: `member_exponent` already holds the leaves


@routine
def freeze(net: Network) -> None:
    """Bring everything that an upward pass reads up to the counts."""
    refresh_stale(net)
    order_scopes(net)
    for place in range(net.n_ordered):
        scope = net.scope_order[place]
        pool, product = net.scope_unused[scope], net.scope_vacant[scope]
        while product != NONE:
            pool += net.product_beta[product]
            product = net.product_next_vacant[product]
        net.scope_pool[scope] = pool = max(pool, SMALLEST_SHARE)
        members, n_members = members_of(net, scope)
        for member in range(n_members):
            product = members[member]
            if not net.product_is_template[product]:
                break
            net.product_share[product] = pool * net.partition_weight[net.product_partition[product]]


@kernel
def prepare(net: Network) -> None:
    freeze(net)


@inline
def _add_edges(net: Network, values: Values, urn: int, value: Vec) -> Vec:
    """The urn's value: what its base gives, plus count * value over its edges."""
    start = net.urn_start[urn]
    for edge in range(start, start + net.urn_size[urn]):
        child = load_lanes(values.product_value, net.edge_product[edge] * LANES)
        value = fma(child, np.float32(net.edge_count[edge]), value)
    store(values.urn_value, urn * LANES, value)
    return value


@inline
def _base(net: Network, values: Values, scope: int) -> Vec:
    return load_lanes(values.scope_mixture, scope * LANES) * net.scope_alpha[scope]


@inline
def _child_urn(net: Network, values: Values, scope: int, urn: int, base: Vec, is_shared: bool) -> Vec:
    if is_shared:
        return by_row(values, scope, load_lanes(values.urn_value, urn * LANES), True)
    return _add_edges(net, values, urn, base)


@inline
def _of_child(rows: Rows, values: Values, of_scopes: Any, scope: int) -> Vec:
    return by_row(values, scope, load_lanes(of_scopes, scope * LANES), is_top(rows, scope))


@routine
def _tree_urn(net: Network, values: Values, urn: int) -> Vec:
    """log2 of an urn whose products are its own, and hold log2 values until it rescales them."""
    start, scale = net.urn_start[urn], fill_lanes(ZERO)
    for edge in range(start, start + net.urn_size[urn]):
        if net.edge_count[edge]:
            scale = maximum(scale, load_lanes(values.product_value, net.edge_product[edge] * LANES))
    for edge in range(start, start + net.urn_size[urn]):
        place = net.edge_product[edge] * LANES
        gap = load_lanes(values.product_value, place) - scale
        store(values.product_value, place, exp2(gap) if net.edge_count[edge] else fill_lanes(ZERO))
    unborn = exp2(0.0 - scale) * net.scope_alpha[net.urn_scope[urn]]
    store(values.urn_unborn, urn * LANES, unborn)
    return scale + log2(_add_edges(net, values, urn, unborn))


@routine
def _multiply_urns(net: Network, rows: Rows, values: Values, members: Any, first: int, last: int) -> Vec:
    """Leave each product as a mantissa and an exponent, and return the largest exponent."""
    children, n_children = children_of(net, net.product_partition[members[first]])
    largest, child_scale = fill_lanes(np.float32(-np.inf)), fill_lanes(ZERO)
    for child in range(n_children):
        child_scale += _of_child(rows, values, values.scope_scale, children[child])
    for member in range(first, last):
        product = members[member]
        exponent = load_lanes(values.member_exponent, member * LANES)
        mantissa = fill_lanes(net.product_norm[product])
        for child in range(n_children):
            scope, urn = children[child], net.product_urn[product] + child
            value = _child_urn(net, values, scope, urn, _base(net, values, scope), is_top(rows, scope))
            mantissa, carry = split(mantissa * value)
            exponent += carry
        exponent += child_scale
        largest = maximum(largest, exponent)
        store(values.product_value, product * LANES, mantissa)
        store(values.member_exponent, member * LANES, exponent)
    return largest


@routine
def _add_tree_urns(net: Network, values: Values, members: Any, first: int, last: int) -> None:
    for member in range(first, last):
        exponent = load_lanes(values.member_exponent, member * LANES)
        for child in range(net.product_n_urns[members[member]]):
            exponent += _tree_urn(net, values, net.product_urn[members[member]] + child)
        store(values.product_value, members[member] * LANES, exponent)


@routine
def _mix(net: Network, values: Values, scope: int, members: Any, n_members: int, scale: Vec) -> None:
    """Bring the scope's products to one scale, and sum its shared mixture."""
    mixture = fill_lanes(ZERO)
    for member in range(n_members):
        place = members[member] * LANES
        value = exp2(load_lanes(values.member_exponent, member * LANES) - scale)
        value *= load_lanes(values.product_value, place)
        store(values.product_value, place, value)
        mixture = fma(value, net.product_share[members[member]], mixture)
    if net.is_open:
        mixture = fma(exp2(0.0 - scale), net.scope_pool[scope], mixture)
    store(values.scope_mixture, scope * LANES, mixture)
    store(values.scope_scale, scope * LANES, scale)
    store(values.scope_peak, scope * LANES, fill_lanes(ONE))


@routine
def _evaluate_in_one_pass(net: Network, rows: Rows, values: Values, scope: int, n_active: int) -> bool:
    """Most scopes can take their scale from their leaves alone, and small ones need none.

    False if some lane's values left the safe range. Each urn is divided by its scope's peak, so it is at
    most about 1, and what underflows stays negligible.
    """
    members, n_members = members_of(net, scope)
    children, n_children = children_of(net, first_partition(net, scope))
    scale = mixture = peak = largest_leaves = fill_lanes(ZERO)
    if n_active == SUMMED:
        scale = load_lanes(values.member_exponent, 0)
        for member in range(1, n_members):
            scale = maximum(scale, load_lanes(values.member_exponent, member * LANES))
    leaf_scale, tops = scale, 0
    for child in range(n_children):
        child_peak = _of_child(rows, values, values.scope_peak, children[child])
        scale += _of_child(rows, values, values.scope_scale, children[child]) + log2(child_peak)
        store(values.child_terms, 2 * child * LANES, _base(net, values, children[child]))
        store(values.child_terms, (2 * child + 1) * LANES, 1.0 / child_peak)
        tops |= is_top(rows, children[child]) << child
    store(values.scope_scale, scope * LANES, scale)
    is_tabled = 0 <= n_active <= TABLED_CELLS
    if is_tabled and to_bits(tabulate_leaves(net, values, members, n_members, n_active) > 50.0):
        return False
    for member in range(n_members):
        product = members[member]
        if is_tabled:
            table = load_half(values.member_exponent, member * HALF) * net.product_norm[product]
            value = permute(table, load_lanes(values.lane_entry, 0))
        else:
            leaves, weights = fill_lanes(net.product_bias[product]), weights_of(net, product)
            if n_active == SUMMED:
                leaves = load_lanes(values.member_exponent, member * LANES) - leaf_scale
            for active in range(n_active):
                cell = load_lanes(values.active_cell, active * LANES)
                leaves = fma(cell, weights[values.active_weight[active]], leaves)
            value = exp2(leaves) * net.product_norm[product]
            largest_leaves = maximum(largest_leaves, leaves)
        first_urn = net.product_urn[product]
        for child in range(n_children):
            base = load_lanes(values.child_terms, 2 * child * LANES)
            urn = _child_urn(net, values, children[child], first_urn + child, base, tops >> child & 1 != 0)
            value *= urn * load_lanes(values.child_terms, (2 * child + 1) * LANES)
        store(values.product_value, product * LANES, value)
        mixture = fma(value, net.product_share[product], mixture)
        peak = maximum(peak, value)
    store(values.scope_mixture, scope * LANES, mixture)
    store(values.scope_peak, scope * LANES, peak)
    is_safe = (peak > 2.0**-25) & (peak < 2.0**50) & (largest_leaves < 50.0)
    return to_bits(is_safe) == 2**LANES - 1


@routine
def _evaluate_scope(net: Network, rows: Rows, tile: int, values: Values, scope: int) -> None:
    """Take its products in runs that share a partition."""
    (members, n_members), last = members_of(net, scope), 0
    scale = fill_lanes(ZERO if net.is_open else np.float32(-np.inf))
    for member in range(n_members if net.n_long else 0):
        if not net.product_is_template[members[member]]:
            break
        evaluate_labels(net, rows, tile, values, net.product_partition[members[member]])
    while last < n_members:
        first, partition = last, net.product_partition[members[last]]
        last = n_members if net.is_fixed else first + 1
        while last < n_members and net.product_partition[members[last]] == partition:
            last += 1
        n_active = list_active_cells(net, rows, tile, values, partition)
        n_children = net.product_n_urns[members[first]]
        is_plain = net.is_fixed and not net.in_tree_model and n_children <= ONE_PASS_CHILDREN
        has_reals = net.partition_real_start[partition] < net.partition_column_start[partition + 1]
        is_small = n_active <= ONE_PASS_CELLS and not has_reals and not net.partition_shelf[partition]
        if is_plain and is_small and _evaluate_in_one_pass(net, rows, values, scope, n_active):
            return
        sum_leaves(net, rows, tile, values, members, first, last, n_active)
        if is_plain and _evaluate_in_one_pass(net, rows, values, scope, SUMMED):
            return
        if net.in_tree_model:
            _add_tree_urns(net, values, members, first, last)
        else:
            scale = maximum(scale, _multiply_urns(net, rows, values, members, first, last))
    if not net.in_tree_model:
        _mix(net, values, scope, members, n_members, scale)


@routine
def evaluate_shared(net: Network, rows: Rows, values: Values) -> None:
    """The part of `upward` that serves all tiles: the shared scopes, and the urns that lead into them."""
    for place in range(net.n_ordered):
        scope = net.scope_order[place]
        if rows.scope_top[scope] != ROOT:
            _evaluate_scope(net, rows, rows.n_tiles, values, scope)
            continue
        members, n_members = members_of(net, scope)
        children, n_children = children_of(net, first_partition(net, scope))
        for child in range(n_children):
            base = _base(net, values, children[child])
            for member in range(n_members if is_top(rows, children[child]) else 0):
                _add_edges(net, values, net.product_urn[members[member]] + child, base)


@routine
def upward(net: Network, rows: Rows, tile: int, values: Values) -> None:
    """Evaluate a frozen network on a loaded tile, up to each row's `log_prob`."""
    for place in range(net.n_ordered):
        scope = net.scope_order[place]
        set_lanes(rows, tile, values, scope)
        if rows.scope_top[scope] == ROOT:
            _evaluate_scope(net, rows, tile, values, scope)
    if net.in_tree_model:
        root = to_float64(_tree_urn(net, values, ROOT))
    else:
        root = to_float64(log2(_add_edges(net, values, ROOT, _base(net, values, ROOT))))
        root += to_float64(load_lanes(values.scope_scale, ROOT))
    base = load_lanes(rows.log_base, tile * LANES) - math.log(urn_total(net, ROOT) + net.scope_alpha[ROOT])
    store(values.log_prob, 0, fma(root, math.log(2.0), base))
