"""A product's leaves: counting a row in and out, and what they then predict."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2_of_ratio, split
from spnmc.kernels.base.simd import (
    Vec,
    count_bits,
    fill_half,
    fill_lanes,
    load_chunk,
    load_half,
    load_lanes,
    lowest_bit,
    prefetch,
    rarely,
    select,
    shifted,
    store,
    swap_halves,
    to_bits,
    to_float32,
    total,
)
from spnmc.kernels.base.struct import CHUNK, HALF, LANES
from spnmc.kernels.network.labels import count_and_predict_labels, count_labels
from spnmc.kernels.network.nodes import mark_stale
from spnmc.kernels.network.rows import cell_bits, chunk_masks, lanes_of, real_place
from spnmc.kernels.network.structs import SMALLEST_SHARE, ULP, Network, Rows
from spnmc.kernels.network.student import cell_likelihood, student_of
from spnmc.kernels.network.wishart import count_joint, refresh_joint, weigh_joint


@inline
def prefetch_leaves(net: Network, product: int) -> None:
    """The first and the last chunk of its counts."""
    first = net.product_leaf[product]
    prefetch(net.leaf_count, first * CHUNK)
    prefetch(net.leaf_count, (first + net.product_n_chunks[product] - 1) * CHUNK)


@inline
def count_discrete(net: Network, rows: Rows, tile: int, lanes: int, product: int, sign: int) -> None:
    """Add these lanes' rows to a product (sign 1) or take them out (sign -1), without their real cells."""
    first, counts = net.product_chunk[product], shifted(net.leaf_count, net.product_leaf[product] * CHUNK)
    for chunk in range(net.product_n_chunks[product]):
        added = count_bits(cell_bits(rows, tile, lanes, first + chunk))
        store(counts, chunk * CHUNK, load_chunk(counts, chunk * CHUNK) + added * sign)
    if rarely(net.n_long > 0):
        count_labels(net, rows, tile, lanes & 2**LANES - 1, product, sign)
    net.product_count[product] += sign * count_bits(lanes & 2**LANES - 1)
    mark_stale(net, product)


@routine
def count_reals(net: Network, rows: Rows, slot: int, product: int, sign: float) -> None:
    if net.partition_joint[net.product_partition[product]]:
        count_joint(net, rows, slot, product, sign)
        return
    partition, moment = (
        net.product_partition[product],
        shifted(net.leaf_moment, 3 * net.product_moment[product]),
    )
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        x = np.float64(rows.real_value[real_place(net, slot, net.partition_column[entry])])
        if x == x:
            moment[0] += sign
            # An emptied leaf starts again from exact zeros, whatever rounding left.
            moment[1] = moment[1] + sign * x if moment[0] else 0.0
            moment[2] = moment[2] + sign * x * x if moment[0] else 0.0
        moment = shifted(moment, 3)


@routine
def count_row(net: Network, rows: Rows, slot: int, product: int, sign: int) -> None:
    """Into a product's leaves (sign 1), or out of them (-1)."""
    tile, lane = lanes_of(slot)
    count_discrete(net, rows, tile, lane, product, sign)
    if net.has_reals:
        count_reals(net, rows, slot, product, np.float64(sign))


@inline
def _weights(net: Network, counts: Vec, chunk: int) -> tuple[Vec, Vec]:
    """count + a, and rows + a + b"""
    weight = to_float32(counts) + load_chunk(net.chunk_prior, chunk * CHUNK)
    return weight, weight + swap_halves(weight)


@inline
def count_and_predict(
    net: Network, rows: Rows, slot: int, product: int, sign: int, mantissa: Vec, exponent: Vec
) -> tuple[Vec, Vec]:
    """`count_discrete` for one row. Also multiply running products by what the other rows predict of it."""
    first, leaves = net.product_chunk[product], shifted(net.leaf_count, net.product_leaf[product] * CHUNK)
    tile, lane = lanes_of(slot)
    for chunk in range(first, first + net.product_n_chunks[product]):
        cells, before = cell_bits(rows, tile, lane, chunk), load_chunk(leaves, 0)
        after = select(cells == 0, before, before + sign)
        store(leaves, 0, after)
        weight, whole = _weights(net, after if sign < 0 else before, chunk)
        unscored = (cells & load_chunk(net.chunk_scored, chunk * CHUNK)) == 0
        mantissa, carry = split(select(unscored, mantissa, weight / whole * mantissa))
        exponent += carry
        leaves = shifted(leaves, CHUNK)
    if rarely(net.n_long > 0):
        exponent += count_and_predict_labels(net, rows, slot, product, sign) / CHUNK
    if sign:
        net.product_count[product] += sign
        mark_stale(net, product)
    return mantissa, exponent


@inline
def _count_in_chunk(counts: Any, prior: Any, yes: Vec, no: Vec, sign: int) -> tuple[Vec, Vec]:
    """Count a row's flagged cells in or out. Returns the other rows' weight of each cell, and the whole."""
    n_yes, n_no = load_half(counts, 0), load_half(counts, HALF)
    new_yes, new_no = select(yes, n_yes + sign, n_yes), select(no, n_no + sign, n_no)
    store(counts, 0, new_yes)
    store(counts, HALF, new_no)
    of_yes = to_float32(new_yes if sign < 0 else n_yes) + load_half(prior, 0)
    of_no = to_float32(new_no if sign < 0 else n_no) + load_half(prior, HALF)
    return select(yes, of_yes, of_no), of_yes + of_no


@inline
def compare_discrete(
    net: Network, rows: Rows, slot: int, source: int, target: int, sign: int, mantissa: Vec, exponent: Vec
) -> tuple[Vec, Vec]:
    """Multiply in the odds of a row's chunks in the target over the source. It moves if sign is 1, not 0."""
    left = shifted(net.leaf_count, net.product_leaf[source] * CHUNK)
    joined = shifted(net.leaf_count, net.product_leaf[target] * CHUNK)
    (tile, lane), first = lanes_of(slot), net.product_chunk[source]
    for chunk in range(first, first + net.product_n_chunks[source]):
        masks, prior = chunk_masks(rows, tile, chunk), shifted(net.chunk_prior, chunk * CHUNK)
        ones, zeros = load_half(masks, 0) & lane, load_half(masks, HALF) & lane
        old, old_whole = _count_in_chunk(left, prior, ones == lane, zeros == lane, -sign)
        new, new_whole = _count_in_chunk(joined, prior, ones == lane, zeros == lane, sign)
        is_scored = ones + (zeros & load_half(net.chunk_scored, chunk * CHUNK + HALF)) == lane
        mantissa, carry = split(select(is_scored, (new / new_whole) / (old / old_whole), 1.0) * mantissa)
        exponent += carry
        left, joined = shifted(left, CHUNK), shifted(joined, CHUNK)
    return mantissa, exponent


@routine
def move_other_leaves(net: Network, rows: Rows, slot: int, source: int, target: int) -> float:
    """Move a row's long columns and real cells between two products. Returns log2 of the odds of that."""
    logarithm = 0.0
    if net.n_long:
        logarithm -= count_and_predict_labels(net, rows, slot, source, -1)
        logarithm += count_and_predict_labels(net, rows, slot, target, 1)
    if net.has_reals:
        count_reals(net, rows, slot, source, -1.0)
        logarithm -= real_leaves(net, rows, slot, source, False)
        logarithm += real_leaves(net, rows, slot, target, True)
        count_reals(net, rows, slot, target, 1.0)
    return logarithm


@routine
def real_leaves(net: Network, rows: Rows, slot: int, product: int, is_joining: bool) -> float:
    """log2 of the likelihood of the row's real cells. A row that is joining a joint leaf gets new fills."""
    partition, logarithm, square = net.product_partition[product], 0.0, 1.0
    if net.partition_joint[partition]:
        return weigh_joint(net, rows, slot, product, is_joining)
    moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        column = net.partition_column[entry]
        x = np.float64(rows.real_value[real_place(net, slot, column)])
        if x == x:
            squared_peak, fall = cell_likelihood(net, column - net.n_discrete, moment, x)
            logarithm, square = logarithm + fall, square * squared_peak
            if rarely(not 1e-200 < square < 1e200):
                logarithm, square = logarithm + 0.5 * math.log2(square), 1.0
        moment = shifted(moment, 3)
    return logarithm + 0.5 * math.log2(square) if square != 1.0 else logarithm


@inline
def _refresh_chunks(net: Network, product: int) -> Vec:
    """Returns the terms of its leaves' log2 value on zeros."""
    first, leaf = net.product_chunk[product], net.product_leaf[product] * CHUNK
    on_zeros = fill_half(np.float32(0.0))
    for place in range(first * CHUNK, (first + net.product_n_chunks[product]) * CHUNK, CHUNK):
        a, b = load_half(net.chunk_prior, place), load_half(net.chunk_prior, place + HALF)
        yes = to_float32(load_half(net.leaf_count, leaf)) + a
        no = to_float32(load_half(net.leaf_count, leaf + HALF)) + b
        of_yes = log2_of_ratio(yes * (a + b), (yes + no) * a)
        of_no = log2_of_ratio(no * (a + b), (yes + no) * b)
        of_no = select(load_half(net.chunk_scored, place + HALF) == 0, 0.0, of_no)
        store(net.leaf_weight, leaf, of_yes - of_no)
        store(net.leaf_weight, leaf + HALF, 0.0 - of_no)
        on_zeros += of_no
        leaf += CHUNK
    return on_zeros


@inline
def _refresh_totals(net: Network, product: int, on_zeros: Vec) -> None:
    partition = net.product_partition[product]
    count, is_shared = net.product_count[product], net.in_tree_model == 0
    bias, totals = np.float64(total(on_zeros)), 1.0
    for child in range(net.partition_child_start[partition], net.partition_child_start[partition + 1]):
        totals *= count + net.scope_alpha[net.partition_child[child]]
        if not (is_shared and 1e-12 < totals < 1e12):
            bias, totals = bias - math.log2(totals), 1.0
    net.product_bias[product], net.product_norm[product] = bias, 1.0 / totals
    net.product_share[product] = max(net.product_beta[product], SMALLEST_SHARE) * ((count > 0) & is_shared)


@routine
def refresh_stale(net: Network) -> None:
    """Bring the cached weights of every changed product up to its counts."""
    stale, first = net.stale_product, 0
    while first < net.n_products:
        n_stale = 0
        while n_stale < LANES and first < net.n_products:
            flags = to_bits(load_lanes(net.product_is_stale, first) > 0)
            store(net.product_is_stale, first, fill_lanes(np.uint8(0)))
            while flags:
                stale[n_stale], flags, n_stale = first + lowest_bit(flags), flags & flags - 1, n_stale + 1
            first += LANES
        for entry in range(n_stale):
            prefetch_leaves(net, stale[entry])
            prefetch(net.leaf_weight, net.product_leaf[stale[entry]] * CHUNK)
        for entry in range(n_stale):  # in short loops, whose turns the processor overlaps
            store(net.stale_terms, entry * HALF, _refresh_chunks(net, stale[entry]))
        for entry in range(n_stale):
            _refresh_totals(net, stale[entry], load_half(net.stale_terms, entry * HALF))
        for entry in range(n_stale if net.has_reals else 0):
            _refresh_reals(net, stale[entry])


@routine
def _refresh_reals(net: Network, product: int) -> None:
    partition, leaf = net.product_partition[product], net.product_moment[product]
    if net.partition_joint[partition]:
        refresh_joint(net, product)
        return
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        moment, student = shifted(net.leaf_moment, 3 * leaf), shifted(net.leaf_student, 4 * leaf)
        real = net.partition_column[entry] - net.n_discrete
        student[0], student[1], student[2], student[3] = student_of(
            net, real, moment[0], moment[1], moment[2]
        )
        student[2] *= -ULP
        leaf += 1
