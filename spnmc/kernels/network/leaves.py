"""A product's leaves: counting a row in and out, and what they then predict."""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2, split
from spnmc.kernels.base.simd import (
    Vec,
    chunk_places,
    count_bits,
    fill_chunk,
    fill_lanes,
    load_chunk,
    load_lanes,
    lowest_bit,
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
from spnmc.kernels.network.rows import cell_bits, lanes_of, real_place
from spnmc.kernels.network.structs import SMALLEST_SHARE, ULP, Network, Rows
from spnmc.kernels.network.student import cell_log_likelihood, student_of
from spnmc.kernels.network.wishart import count_joint, refresh_joint, weigh_joint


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


@routine
def real_leaves(net: Network, rows: Rows, slot: int, product: int, is_joining: bool) -> float:
    """log2 of the likelihood of the row's real cells. A row that is joining a joint leaf gets new fills."""
    partition, value = net.product_partition[product], 0.0
    if net.partition_joint[partition]:
        return weigh_joint(net, rows, slot, product, is_joining)
    moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        column = net.partition_column[entry]
        x = np.float64(rows.real_value[real_place(net, slot, column)])
        if x == x:
            value += cell_log_likelihood(net, column - net.n_discrete, moment[0], moment[1], moment[2], x)
        moment = shifted(moment, 3)
    return value


@inline
def _refresh(net: Network, product: int) -> None:
    first, leaf = net.product_chunk[product], net.product_leaf[product] * CHUNK
    partition, on_zeros = net.product_partition[product], fill_chunk(np.float32(0.0))
    for chunk in range(first, first + net.product_n_chunks[product]):
        weight, whole = _weights(net, load_chunk(net.leaf_count, leaf), chunk)
        prior = load_chunk(net.chunk_prior, chunk * CHUNK)
        odds = log2(weight * (prior + swap_halves(prior)) / (whole * prior))
        odds = select(load_chunk(net.chunk_scored, chunk * CHUNK) == 0, 0.0, odds)
        store(net.leaf_weight, leaf, select(chunk_places() < HALF, odds - swap_halves(odds), 0.0 - odds))
        on_zeros += odds
        leaf += CHUNK
    count, is_shared = net.product_count[product], net.in_tree_model == 0
    bias, totals = np.float64(total(select(chunk_places() < HALF, 0.0, on_zeros))), 1.0
    for child in range(net.partition_child_start[partition], net.partition_child_start[partition + 1]):
        totals *= count + net.scope_alpha[net.partition_child[child]]
        if not (is_shared and 1e-12 < totals < 1e12):
            bias, totals = bias - math.log2(totals), 1.0
    net.product_bias[product], net.product_norm[product] = bias, 1.0 / totals
    net.product_share[product] = max(net.product_beta[product], SMALLEST_SHARE) * ((count > 0) & is_shared)
    if net.has_reals:
        _refresh_reals(net, product)


@routine
def refresh_stale(net: Network) -> None:
    """Bring the cached weights of every changed product up to its counts."""
    for first in range(0, net.n_products, LANES):
        stale = to_bits(load_lanes(net.product_is_stale, first) > 0)
        store(net.product_is_stale, first, fill_lanes(np.uint8(0)))
        while stale:
            _refresh(net, first + lowest_bit(stale))
            stale &= stale - 1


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
