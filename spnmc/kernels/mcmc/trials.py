"""Trial products, which count rows in their leaves but are in no urn, and the evidence of those leaves."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2, log_gamma
from spnmc.kernels.base.simd import (
    fill_half,
    load_chunk,
    load_half,
    select,
    shifted,
    store,
    to_float64,
    total,
)
from spnmc.kernels.base.struct import CHUNK, HALF
from spnmc.kernels.network.labels import count_and_predict_labels, counts_of, lines_of, long_columns
from spnmc.kernels.network.leaves import compare_discrete, real_leaves
from spnmc.kernels.network.nodes import add_product
from spnmc.kernels.network.structs import Network, Rows
from spnmc.kernels.network.student import real_log_normaliser
from spnmc.kernels.network.wishart import joint_log_normaliser


@routine
def add_trial(net: Network, partition: int) -> int:
    product = add_product(net, partition)
    net.urn_size[net.scope_urn[net.partition_scope[partition]]] -= 1
    return product


@routine
def pool_leaves(net: Network, trial: int, first: int, second: int, sign: int) -> None:
    """Give the trial the first product's rows, with the second's (sign 1) or without (-1).

    A template has none.
    """
    net.product_count[trial] = net.product_count[first] + sign * net.product_count[second]
    for chunk in range(net.product_n_chunks[trial]):
        counts = load_chunk(net.leaf_count, (net.product_leaf[first] + chunk) * CHUNK)
        counts += load_chunk(net.leaf_count, (net.product_leaf[second] + chunk) * CHUNK) * sign
        store(net.leaf_count, (net.product_leaf[trial] + chunk) * CHUNK, counts)
    partition, moment, cross = net.product_partition[trial], net.product_moment, net.product_joint
    for place in range(3 * (net.partition_column_start[partition + 1] - net.partition_real_start[partition])):
        added = sign * net.leaf_moment[3 * moment[second] + place]
        net.leaf_moment[3 * moment[trial] + place] = net.leaf_moment[3 * moment[first] + place] + added
    for place in range(net.partition_joint[partition] * net.partition_joint[partition]):
        added = sign * net.leaf_cross[cross[second] + place]
        net.leaf_cross[cross[trial] + place] = net.leaf_cross[cross[first] + place] + added
    (longs, n_longs), n_lines = long_columns(net, partition), 0
    for entry in range(n_longs):
        n_lines += lines_of(net, longs[entry])
    pooled, ones, others = counts_of(net, trial), counts_of(net, first), counts_of(net, second)
    for place in range(0, n_lines * CHUNK, CHUNK):
        pooled[place] = ones[place] + sign * others[place]


@inline
def compare_row(net: Network, rows: Rows, slot: int, left: int, right: int) -> float:
    """log2 of the odds of a row in the right product's leaves over the left's, which do not count it."""
    value = 0.0
    if net.product_n_chunks[left]:
        one, zero = fill_half(np.float32(1.0)), fill_half(np.float32(0.0))
        mantissa, exponent = compare_discrete(net, rows, slot, left, right, 0, one, zero)
        value += np.float64(total(exponent + log2(mantissa)))
    if net.n_long:
        value += count_and_predict_labels(net, rows, slot, right, 0)
        value -= count_and_predict_labels(net, rows, slot, left, 0)
    if net.has_reals:
        value += real_leaves(net, rows, slot, right, False) - real_leaves(net, rows, slot, left, False)
    return value


@routine
def mark_totals(net: Network, partition: int, is_total: Any) -> None:
    """Into [its chunks, CHUNK]: 1 at the first feature of each discrete column, and 0 elsewhere."""
    n_chunks = net.partition_chunk_start[partition + 1] - net.partition_chunk_start[partition]
    for place in range(n_chunks * CHUNK):
        is_total[place] = 0.0
    place = 0
    for entry in range(net.partition_column_start[partition], net.partition_real_start[partition]):
        column = net.partition_column[entry]
        width = net.column_feature[column + 1] - net.column_feature[column]
        if width:
            is_total[place // HALF * CHUNK + place % HALF] = 1.0
        place += width


@routine
def _label_evidence(net: Network, product: int) -> float:
    (longs, n_longs), value = long_columns(net, net.product_partition[product]), 0.0
    counts = counts_of(net, product)
    for entry in range(n_longs):
        prior = shifted(net.label_prior, net.long_start[longs[entry]])
        value -= log_rising(prior[0], counts[0])
        for line in range(1, lines_of(net, longs[entry])):
            if counts[line * CHUNK]:
                value += log_rising(prior[line], counts[line * CHUNK])
        counts = shifted(counts, lines_of(net, longs[entry]) * CHUNK)
    return value


@routine
def log_normaliser(net: Network, product: int, is_total: Any) -> float:
    """The evidence of a product's leaves is this, less its template's, less a constant for each cell."""
    partition, value = net.product_partition[product], 0.0
    for chunk in range(net.product_n_chunks[product]):
        place = (net.product_chunk[product] + chunk) * CHUNK
        counts = shifted(net.leaf_count, (net.product_leaf[product] + chunk) * CHUNK)
        yes = to_float64(load_half(net.chunk_prior, place)) + to_float64(load_half(counts, 0))
        no = to_float64(load_half(net.chunk_prior, place + HALF)) + to_float64(load_half(counts, HALF))
        terms = log_gamma(yes) - log_gamma(yes + no) * load_half(is_total, chunk * CHUNK)
        if net.n_binary:
            terms += select(load_half(net.chunk_scored, place + HALF) == 0, 0.0, log_gamma(no))
        value += total(terms)
    if net.n_long:
        value += _label_evidence(net, product)
    if net.partition_joint[partition]:
        return value + joint_log_normaliser(net, product)
    moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
    first, last = net.partition_real_start[partition], net.partition_column_start[partition + 1]
    return value + real_log_normaliser(net, shifted(net.partition_column, first), last - first, moment)


@routine
def log_rising(start: float, n: int) -> float:
    """log of start (start + 1) ... (start + n - 1)"""
    if n > 12:
        return math.lgamma(start + n) - math.lgamma(start)
    product = 1.0
    for step in range(n):
        product *= start + step
    return math.log(product) if n else 0.0
