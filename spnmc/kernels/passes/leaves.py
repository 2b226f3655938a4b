"""The leaves' part of an upward pass: log2 of their value in each of a run of one partition's products."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import exp2, maximum
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    half_places,
    lane_flags,
    load_lanes,
    reinterpret,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
)
from spnmc.kernels.base.struct import CHUNK, HALF, LANES
from spnmc.kernels.network.joint import joint_lanes, load_joint_cells
from spnmc.kernels.network.rows import chunk_masks, real_place
from spnmc.kernels.network.spread import count_observed, spread_lanes
from spnmc.kernels.network.structs import ULP, Network, Rows, Values

ZERO = np.float32(0.0)
TABLED_CELLS = 3  # so few active cells have eight combinations, which is fewer than the lanes
# log2(1 + t) = t + t * Q(t) on [0, 1], to a relative 6e-5. These are for t in ULPs.
Q0, Q1, Q2, Q3, Q4 = (
    coefficient * ULP**power
    for power, coefficient in enumerate((0.44260528, -0.71667659, 0.44007259, -0.22377441, 0.05777313))
)


@routine
def list_active_cells(net: Network, rows: Rows, tile: int, values: Values, partition: int) -> int:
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


@routine
def _sum_discrete_leaves(
    net: Network, values: Values, members: Any, first: int, last: int, n_active: int
) -> None:
    """Three products at a time, which share each load of the cells and still fit sixteen registers."""
    for member in range(first, last, 3):
        a, b, c = members[member], members[min(member + 1, last - 1)], members[min(member + 2, last - 1)]
        sum_a, sum_b = fill_lanes(net.product_bias[a]), fill_lanes(net.product_bias[b])
        sum_c = fill_lanes(net.product_bias[c])
        of_a, of_b, of_c = weights_of(net, a), weights_of(net, b), weights_of(net, c)
        for active in range(n_active):
            cell, place = load_lanes(values.active_cell, active * LANES), values.active_weight[active]
            sum_a, sum_b = fma(cell, of_a[place], sum_a), fma(cell, of_b[place], sum_b)
            sum_c = fma(cell, of_c[place], sum_c)
        sums = shifted(values.member_exponent, member * LANES)
        store(sums, 0, sum_a)
        store(sums, LANES, sum_b)
        store(sums, 2 * LANES, sum_c)


@inline
def weights_of(net: Network, product: int) -> Any:
    return shifted(net.leaf_weight, net.product_leaf[product] * CHUNK)


@routine
def tabulate_leaves(net: Network, values: Values, members: Any, n_members: int, n_active: int) -> Vec:
    """Into `member_exponent`: the value of each product's leaves in the eight combinations of active cells.

    `lane_entry` gets each lane's combination. Returns bounds on the logarithms of the values.
    """
    entry, places, tables = fill_lanes(np.int32(0)), values.active_weight, values.member_exponent
    for active in range(n_active):
        entry = select(load_lanes(values.active_cell, active * LANES) > 0.0, entry + (1 << active), entry)
    store(values.lane_entry, 0, entry)
    a, b, c = places[0] * (n_active > 0), places[1] * (n_active > 1), places[2] * (n_active > 2)
    combination = half_places() & (1 << n_active) - 1
    has_a, has_b = to_float32(combination & 1), to_float32(combination >> 1 & 1)
    has_c, largest = to_float32(combination >> 2), fill_lanes(ZERO)
    store(tables, n_members * HALF, largest)
    for member in range(n_members):
        weights, bias = weights_of(net, members[member]), net.product_bias[members[member]]
        store(
            tables,
            member * HALF,
            fma(has_c, weights[c], fma(has_b, weights[b], fma(has_a, weights[a], bias))),
        )
    for first in range(0, n_members * HALF, LANES):
        largest = maximum(largest, load_lanes(tables, first))
        store(tables, first, exp2(load_lanes(tables, first)))
    return largest


@inline
def _rough_log2(x: Vec) -> Vec:
    """In ULPs, for x >= 1. A float's bits are its exponent plus t, which leaves no division."""
    bits = reinterpret(x) - 0x3F800000
    t = to_float32(bits & 0x7FFFFF)
    return fma(fma(fma(fma(fma(t, Q4, Q3), t, Q2), t, Q1), t, Q0), t, to_float32(bits))


@routine
def _add_real_leaves(
    net: Network, rows: Rows, tile: int, values: Values, members: Any, first: int, last: int
) -> None:
    """A column that no lane has costs nothing."""
    partition, base, n_active = net.product_partition[members[first]], fill_lanes(ZERO), 0
    first_real = net.partition_real_start[partition]
    for entry in range(first_real, net.partition_column_start[partition + 1]):
        place = real_place(net, tile * LANES, net.partition_column[entry])
        x = load_lanes(rows.real_value, place)
        store(values.active_cell, 2 * n_active * LANES, select(x == x, x, 0.0))
        store(values.active_cell, (2 * n_active + 1) * LANES, to_float32(x == x))
        values.active_weight[n_active] = entry - first_real
        n_active += to_bits(x == x) != 0
        base += load_lanes(rows.real_base, place)
    for member in range(first, last if n_active else first):
        exponent, leaf = (
            load_lanes(values.member_exponent, member * LANES),
            net.product_moment[members[member]],
        )
        for active in range(n_active):
            student = shifted(net.leaf_student, 4 * (leaf + values.active_weight[active]))
            cell = shifted(values.active_cell, 2 * active * LANES)
            gap = load_lanes(cell, 0) - student[0]
            density = fma(_rough_log2(fma(gap * gap, student[1], 1.0)), student[2], student[3])
            exponent = fma(density, load_lanes(cell, LANES), exponent)
        store(values.member_exponent, member * LANES, exponent - base)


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
    count_observed(values)
    for place in range(size):
        base += load_lanes(rows.real_base, real_place(net, tile * LANES, cells[place]))
    for member in range(first, last):
        start = net.product_joint[members[member]]
        leaf = shifted(net.leaf_joint, start)
        if values.joint_holed_lanes and net.leaf_spread[start]:
            density = spread_lanes(values, leaf, shifted(net.leaf_spread, start))
        else:
            density = joint_lanes(values, leaf, shifted(net.leaf_root, start))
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
def sum_leaves(
    net: Network, rows: Rows, tile: int, values: Values, members: Any, first: int, last: int, n_active: int
) -> None:
    """Into `member_exponent`, after `list_active_cells`."""
    partition = net.product_partition[members[first]]
    _sum_discrete_leaves(net, values, members, first, last, n_active)
    if net.partition_shelf[partition]:
        _add_long_leaves(net, values, members, first, last)
    if net.partition_joint[partition]:
        _add_joint_leaves(net, rows, tile, values, members, first, last)
    elif net.has_reals:
        _add_real_leaves(net, rows, tile, values, members, first, last)
