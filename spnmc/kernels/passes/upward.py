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
    lane_flags,
    load_lanes,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
    to_float64,
)
from spnmc.kernels.base.struct import CHUNK, HALF, LANES
from spnmc.kernels.network.joint import joint_lanes, load_joint_cells
from spnmc.kernels.network.labels import evaluate_labels
from spnmc.kernels.network.leaves import refresh_stale
from spnmc.kernels.network.nodes import children_of, first_partition, members_of, order_scopes
from spnmc.kernels.network.rows import chunk_masks, real_place
from spnmc.kernels.network.structs import NONE, ROOT, SMALLEST_SHARE, Network, Rows, Values
from spnmc.kernels.network.student import student_lanes
from spnmc.kernels.network.urns import urn_total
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


@routine
def _list_active_cells(net: Network, rows: Rows, tile: int, values: Values, partition: int) -> int:
    """The partition's cells that are a "yes", or missing, in some lane. Zeros cost nothing."""
    first, n_active = net.partition_chunk_start[partition], 0
    for chunk in range(first, net.partition_chunk_start[partition + 1]):
        masks = chunk_masks(rows, tile, chunk)
        for lane in range(HALF):
            feature = net.chunk_feature[chunk * HALF + lane]
            if feature == net.n_features:
                break
            missing = ~(masks[lane] | masks[lane + HALF]) if feature < net.n_binary else 0
            for half in range(1 + (missing != 0)):
                mask = missing if half else masks[lane]
                store(values.active_cell, n_active * LANES, to_float32(lane_flags(mask)))
                values.active_weight[n_active] = (chunk - first) * CHUNK + half * HALF + lane
                n_active += mask != 0
    return n_active


@inline
def _add_real_leaves(net: Network, rows: Rows, tile: int, product: int, exponent: Vec) -> Vec:
    partition = net.product_partition[product]
    student = shifted(net.leaf_student, 4 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        place = real_place(net, tile * LANES, net.partition_column[entry])
        x = load_lanes(rows.real_value, place)
        density = student_lanes(x, student[0], student[1], student[2], student[3])
        exponent += select(x == x, density - load_lanes(rows.real_base, place), 0.0)
        student = shifted(student, 4)
    return exponent


@routine
def _add_joint_leaves(
    net: Network, rows: Rows, tile: int, values: Values, members: Any, first: int, last: int
) -> None:
    partition, tile_start = (
        net.product_partition[members[first]],
        real_place(net, tile * LANES, net.n_discrete),
    )
    cells = shifted(net.partition_column, net.partition_real_start[partition])
    size, base = net.partition_joint[partition], fill_lanes(ZERO)
    load_joint_cells(values, shifted(rows.real_value, tile_start), cells, net.n_discrete, size)
    for place in range(size):
        base += load_lanes(rows.real_base, real_place(net, tile * LANES, cells[place]))
    for member in range(first, last):
        start = net.product_joint[members[member]]
        density = joint_lanes(values, shifted(net.leaf_joint, start), shifted(net.leaf_root, start))
        exponent = load_lanes(values.member_exponent, member * LANES)
        store(values.member_exponent, member * LANES, exponent + (density - base))


@routine
def _add_long_leaves(net: Network, values: Values, members: Any, first: int, last: int) -> None:
    """From where `evaluate_labels` left them."""
    for member in range(first, last):
        exponent = load_lanes(values.member_exponent, member * LANES)
        exponent += load_lanes(values.product_value, members[member] * LANES)
        store(values.member_exponent, member * LANES, exponent)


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
def _sum_discrete_leaves(
    net: Network, values: Values, members: Any, first: int, last: int, n_active: int
) -> None:
    """Four products at a time, which share each load of the cells. The last is repeated to make up four."""
    for member in range(first, last, 4):
        a, b = members[member], members[min(member + 1, last - 1)]
        c, d = members[min(member + 2, last - 1)], members[min(member + 3, last - 1)]
        sum_a, sum_b = fill_lanes(net.product_bias[a]), fill_lanes(net.product_bias[b])
        sum_c, sum_d = fill_lanes(net.product_bias[c]), fill_lanes(net.product_bias[d])
        of_a, of_b, of_c, of_d = _weights(net, a), _weights(net, b), _weights(net, c), _weights(net, d)
        for active in range(n_active):
            cell, place = load_lanes(values.active_cell, active * LANES), values.active_weight[active]
            sum_a, sum_b = fma(cell, of_a[place], sum_a), fma(cell, of_b[place], sum_b)
            sum_c, sum_d = fma(cell, of_c[place], sum_c), fma(cell, of_d[place], sum_d)
        sums = shifted(values.member_exponent, member * LANES)
        store(sums, 0, sum_a)
        store(sums, LANES, sum_b)
        store(sums, 2 * LANES, sum_c)
        store(sums, 3 * LANES, sum_d)


@inline
def _weights(net: Network, product: int) -> Any:
    return shifted(net.leaf_weight, net.product_leaf[product] * CHUNK)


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
    for member in range(n_members):
        product = members[member]
        leaves, weights = fill_lanes(net.product_bias[product]), _weights(net, product)
        if n_active == SUMMED:
            leaves = load_lanes(values.member_exponent, member * LANES) - leaf_scale
        for active in range(n_active):
            leaves = fma(
                load_lanes(values.active_cell, active * LANES), weights[values.active_weight[active]], leaves
            )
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
    return to_bits(peak > 2.0**-25) & to_bits(peak < 2.0**50) & to_bits(largest_leaves < 50.0) == 2**LANES - 1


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
        n_active = _list_active_cells(net, rows, tile, values, partition)
        n_children = net.product_n_urns[members[first]]
        is_plain = net.is_fixed and not net.in_tree_model and n_children <= ONE_PASS_CHILDREN
        is_small = n_active <= ONE_PASS_CELLS and not net.has_reals and not net.partition_shelf[partition]
        if is_plain and is_small and _evaluate_in_one_pass(net, rows, values, scope, n_active):
            return
        _sum_discrete_leaves(net, values, members, first, last, n_active)
        if net.partition_shelf[partition]:
            _add_long_leaves(net, values, members, first, last)
        is_joint = net.has_reals and net.partition_joint[partition] > 0
        if is_joint:
            _add_joint_leaves(net, rows, tile, values, members, first, last)
        for member in range(first, last if net.has_reals and not is_joint else first):
            exponent = load_lanes(values.member_exponent, member * LANES)
            store(
                values.member_exponent,
                member * LANES,
                _add_real_leaves(net, rows, tile, members[member], exponent),
            )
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
        values.scope_unspent[scope] = 0
    if net.in_tree_model:
        root = to_float64(_tree_urn(net, values, ROOT))
    else:
        root = to_float64(log2(_add_edges(net, values, ROOT, _base(net, values, ROOT))))
        root += to_float64(load_lanes(values.scope_scale, ROOT))
    base = load_lanes(rows.log_base, tile * LANES) - math.log(urn_total(net, ROOT) + net.scope_alpha[ROOT])
    store(values.log_prob, 0, fma(root, math.log(2.0), base))
