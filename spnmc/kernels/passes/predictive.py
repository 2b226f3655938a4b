"""What one product's leaves predict for a cell that is not known."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import Stream, log_gamma_variate, normal, uniform
from spnmc.kernels.base.simd import Vec, load_chunk, shifted, swap_halves, to_float32
from spnmc.kernels.base.struct import CHUNK, HALF
from spnmc.kernels.network.structs import Network

LARGEST_REAL = 1e15  # standardised, as a table's cells are


@inline
def yes_place(feature: int) -> int:
    """Where a partition's feature (counted from its first) has its "yes" among the chunks."""
    return (feature >> 3) * CHUNK + (feature & 7)


@inline
def chunk_chances(net: Network, product: int, chunk: int) -> Vec:
    """(count + a) / (rows + a + b), for the "yes" and the "no" of the product's chunk, counted from 0."""
    first = net.partition_chunk_start[net.product_partition[product]]
    counts = load_chunk(net.leaf_count, (net.product_leaf[product] + chunk) * CHUNK)
    weight = to_float32(counts) + load_chunk(net.chunk_prior, (first + chunk) * CHUNK)
    return weight / (weight + swap_halves(weight))


@inline
def _weight(counts: Any, prior: Any, place: int) -> float:
    return np.float64(counts[place]) + np.float64(prior[place])


@routine
def _choose_level(stream: Stream, counts: Any, prior: Any, first: int, n_known: int, at_mode: bool) -> int:
    total, heaviest, mode = 0.0, 0.0, 0
    for level in range(n_known):
        weight = _weight(counts, prior, yes_place(first + level))
        total += weight
        if weight > heaviest:
            heaviest, mode = weight, level
    if not at_mode:
        threshold = uniform(stream) * total
        for level in range(n_known):
            threshold -= _weight(counts, prior, yes_place(first + level))
            if threshold < 0.0:
                return level
    return mode


@routine
def fill_cells(net: Network, stream: Stream, product: int, cells: Any, at_mode: bool) -> None:
    """Write each of the product's own columns in a row: a draw from its leaf, or the leaf's mode.

    The last level of a categorical column, which stands for unseen labels, is left out.
    """
    partition, feature = net.product_partition[product], 0
    counts = shifted(net.leaf_count, net.product_leaf[product] * CHUNK)
    prior = shifted(net.chunk_prior, net.partition_chunk_start[partition] * CHUNK)
    n_binary, first_real = net.n_binary, net.partition_real_start[partition]
    for entry in range(net.partition_column_start[partition], first_real):
        column = net.partition_column[entry]
        if column < n_binary:
            place = yes_place(feature)
            yes, no = _weight(counts, prior, place), _weight(counts, prior, place + HALF)
            cells[column] = np.float32(yes > (0.5 if at_mode else uniform(stream)) * (yes + no))
            feature += 1
        else:
            n_levels = net.column_feature[column + 1] - net.column_feature[column]
            cells[column] = _choose_level(stream, counts, prior, feature, n_levels - 1, at_mode)
            feature += n_levels
    student = shifted(net.leaf_student, 4 * net.product_moment[product])
    for entry in range(first_real, net.partition_column_start[partition + 1]):
        value = np.float64(student[0])
        if not at_mode:
            # centre + z / sqrt(sharpness * chi-square), with 2 * power - 1 degrees of freedom
            log_half_square = max(log_gamma_variate(stream, student[2] - 0.5), -600.0)
            value += normal(stream) / math.sqrt(2.0 * student[1] * math.exp(log_half_square))
        cells[net.partition_column[entry]] = min(max(value, -LARGEST_REAL), LARGEST_REAL)
        student = shifted(student, 4)


@inline
def push_urns(net: Network, product: int, stack: Any, height: int) -> int:
    """Put the product's urns after the first `height`, and return the new length."""
    n_children = net.product_n_urns[product]
    for child in range(n_children):
        stack[height + child] = net.product_urn[product] + child
    return height + n_children
