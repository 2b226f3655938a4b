"""The upward pass: every node's value for a block of rows, one row to a lane.

Leaves add up as logarithms, and urns as plain numbers, scaled so that the largest product of each
scope (in the tree model, of each urn) is near 1. So no width of table underflows.
"""

import math

import numpy as np

from spnmc.kernels.jit import inline, kernel, routine
from spnmc.kernels.layout import (
    CHUNK,
    HALF,
    LANES,
    NONE,
    ROOT,
    SMALLEST_SHARE,
    Network,
    Rows,
    Values,
)
from spnmc.kernels.leaves import refresh_stale
from spnmc.kernels.maths import exp2, log2, maximum, split
from spnmc.kernels.nodes import order_scopes
from spnmc.kernels.rows import real_place
from spnmc.kernels.simd import (
    Vec,
    fill_lanes,
    fma,
    lane_flags,
    load_lanes,
    select,
    shifted,
    store,
    to_float32,
    to_float64,
)
from spnmc.kernels.student import student_lanes
from spnmc.kernels.urns import urn_total

ZERO, ONE = np.float32(0.0), np.float32(1.0)


@routine
def freeze(net: Network) -> None:
    """Bring everything that an upward pass reads up to the counts."""
    refresh_stale(net)
    if not net.n_ordered:
        order_scopes(net)
    for place in range(net.n_ordered):
        scope = net.scope_order[place]
        pool, product = net.scope_unused[scope], net.scope_vacant[scope]
        while product != NONE:
            pool += net.product_beta[product]
            product = net.product_next_vacant[product]
        net.scope_pool[scope] = pool = max(pool, SMALLEST_SHARE)
        members = net.scope_urn[scope]
        for member in range(net.urn_start[members], net.urn_start[members] + net.urn_size[members]):
            product = net.edge_product[member]
            if not net.product_is_template[product]:
                break
            net.product_share[product] = pool * net.partition_weight[net.product_partition[product]]


@kernel
def prepare(net: Network) -> None:
    freeze(net)


@routine
def _list_active_cells(net: Network, rows: Rows, block: int, values: Values, partition: int) -> int:
    """The partition's cells that are a "yes", or missing, in some lane. Zeros cost nothing."""
    first, n_active = net.partition_chunk_start[partition], 0
    for chunk in range(first, net.partition_chunk_start[partition + 1]):
        masks = shifted(rows.chunk_mask, (chunk * rows.n_blocks + block) * CHUNK)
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
def _add_real_leaves(net: Network, rows: Rows, block: int, product: int, exponent: Vec) -> Vec:
    partition = net.product_partition[product]
    student = shifted(net.leaf_student, 4 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        place = real_place(net, block * LANES, net.partition_column[entry])
        x = load_lanes(rows.real_value, place)
        density = student_lanes(x, student[0], student[1], student[2], student[3])
        exponent += select(x == x, density - load_lanes(rows.real_base, place), 0.0)
        student = shifted(student, 4)
    return exponent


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
def _shared_part(net: Network, values: Values, scope: int) -> Vec:
    return load_lanes(values.scope_mixture, scope * LANES) * net.scope_alpha[scope]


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
    return scale + log2(_add_edges(net, values, urn, unborn))


@routine
def _evaluate_scope(net: Network, rows: Rows, block: int, values: Values, scope: int) -> None:
    members = shifted(net.edge_product, net.urn_start[net.scope_urn[scope]])
    n_members = net.urn_size[net.scope_urn[scope]]
    scale = fill_lanes(ZERO if net.is_open else np.float32(-np.inf))
    partition, n_active, n_children, children = NONE, 0, 0, net.partition_child
    child_scale = fill_lanes(ZERO)
    is_tree, has_reals = net.is_tree, net.n_moments

    for member in range(n_members):
        product = members[member]
        if net.product_partition[product] != partition:
            partition = net.product_partition[product]
            n_active = _list_active_cells(net, rows, block, values, partition)
            children = shifted(net.partition_child, net.partition_child_start[partition])
            n_children = net.partition_child_start[partition + 1] - net.partition_child_start[partition]
            child_scale = fill_lanes(ZERO)
            for child in range(0 if is_tree else n_children):
                child_scale += load_lanes(values.scope_scale, children[child] * LANES)

        exponent, mantissa = fill_lanes(net.product_bias[product]), fill_lanes(ONE)
        weights = shifted(net.leaf_weight, net.product_leaf[product] * CHUNK)
        for active in range(n_active):
            cell = load_lanes(values.active_cell, active * LANES)
            exponent = fma(cell, weights[values.active_weight[active]], exponent)
        if has_reals:
            exponent = _add_real_leaves(net, rows, block, product, exponent)
        first_urn = net.product_urn[product]
        if is_tree:
            for child in range(n_children):
                exponent += _tree_urn(net, values, first_urn + child)
            store(values.product_value, product * LANES, exponent)
            continue
        for child in range(n_children):
            urn = _add_edges(net, values, first_urn + child, _shared_part(net, values, children[child]))
            mantissa, carry = split(mantissa * urn)
            exponent += carry
        exponent += child_scale
        scale = maximum(scale, exponent)
        store(values.product_value, product * LANES, mantissa)
        store(values.member_exponent, member * LANES, exponent)
    if is_tree:
        return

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


@routine
def upward(net: Network, rows: Rows, block: int, values: Values) -> None:
    """Evaluate a frozen network on a loaded block, up to each row's `log_prob`."""
    for place in range(net.n_ordered):
        _evaluate_scope(net, rows, block, values, net.scope_order[place])
    if net.is_tree:
        root = to_float64(_tree_urn(net, values, ROOT))
    else:
        root = to_float64(log2(_add_edges(net, values, ROOT, _shared_part(net, values, ROOT))))
        root += to_float64(load_lanes(values.scope_scale, ROOT))
    base = load_lanes(rows.log_base, block * LANES) - math.log(urn_total(net, ROOT) + net.scope_alpha[ROOT])
    store(values.log_prob, 0, fma(root, math.log(2.0), base))
    values.round += 1
