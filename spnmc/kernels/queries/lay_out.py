"""From counts to a circuit's weights and leaves: their posterior means, or one draw from their posterior."""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import log2
from spnmc.kernels.base.rng import log_gamma_variate, normal
from spnmc.kernels.base.simd import load_chunk, shifted, store
from spnmc.kernels.base.struct import CHUNK, Constant, Float32s, Float64s, Int32s, Int64s, Struct
from spnmc.kernels.network.student import posterior_of, student_of
from spnmc.kernels.queries.nodes import (
    Student,
    chances_of,
    children_of,
    discretes_of,
    levels_of,
    members_of,
    outcomes_of,
    partitions_of,
    reals_of,
    students_of,
    sum_of,
    weights_of,
)
from spnmc.kernels.queries.structs import CircuitArrays

GAUSSIAN_POWER = 2.0**22  # a Student t with so many degrees of freedom is a Gaussian, in float32
LEAST_DRAWN = 1e-12  # a floor on a drawn count, and on a drawn precision


class Counts(Struct):
    """A draw's numbers, which need not be whole, and where each of its nodes has its own."""

    random_state: int
    is_drawn: Constant
    has_missing: Constant
    leaf_prior: Float64s
    real_prior: Float64s
    real_blur: Float64s
    scope_alpha: Float64s  # in the circuit's order
    product_count: Float64s
    product_new: Int32s  # its number in the circuit
    product_urn: Int64s
    product_leaf: Int64s
    product_moment: Int64s
    urn_edge_start: Int64s
    edge_product: Int32s
    edge_count: Float32s
    leaf_count: Float32s
    leaf_missing: Float32s
    leaf_moment: Float64s
    scratch: Float32s  # [outcomes]


@inline
def _weight(counts: Counts, count: float, is_drawn: bool) -> float:
    """Normalised, these are a Dirichlet's mean, or a draw from it."""
    if is_drawn:
        return max(math.exp(log_gamma_variate(counts, count)), LEAST_DRAWN)
    return count


@routine
def _write_sum(circuit: CircuitArrays, counts: Counts, node: int, scope: int, urn: int) -> None:
    """Sums are written in order. That of an unborn product has no urn, and no edges."""
    first = last = circuit.sum_edge_start[node]
    total = rest = _weight(counts, counts.scope_alpha[scope], counts.is_drawn != 0)
    if urn >= 0:
        for edge in range(counts.urn_edge_start[urn], counts.urn_edge_start[urn + 1]):
            count = np.float64(counts.edge_count[edge])
            weight = _weight(counts, count, counts.is_drawn != 0) if count else 0.0
            circuit.edge_product[last] = counts.product_new[counts.edge_product[edge]]
            circuit.edge_weight[last] = weight
            last, total = last + 1, total + weight
    inverse = 1.0 / total
    for edge in range(first, last):
        circuit.edge_weight[edge] *= inverse
    circuit.sum_edge_start[node + 1], circuit.sum_rest[node] = last, rest * inverse


@routine
def _write_chances(circuit: CircuitArrays, counts: Counts, partition: int, member: int, origin: int) -> None:
    (columns, n_columns), chances = discretes_of(circuit, partition), chances_of(circuit, partition, member)
    is_born = origin >= 0
    leaf, rows = (counts.product_leaf[origin], counts.product_count[origin]) if is_born else (0, 0.0)
    is_drawn = is_born and counts.is_drawn != 0
    for place in range(n_columns):
        prior = shifted(counts.leaf_prior, circuit.column_outcome_start[columns[place]])
        if columns[place] < circuit.n_binary:
            ones = counts.leaf_count[leaf] if is_born else 0.0
            zeros = rows - ones - (counts.leaf_missing[leaf] if is_born and counts.has_missing else 0.0)
            yes = _weight(counts, ones + prior[0], is_drawn)
            no = _weight(counts, max(zeros, 0.0) + prior[1], is_drawn)
            inverse = 1.0 / (yes + no)
            chances[0], chances[1] = no * inverse, yes * inverse
            chances, leaf = shifted(chances, 2), leaf + 1
            continue
        n_levels, total = levels_of(circuit, columns[place])[0], 0.0
        for level in range(n_levels):
            weight = _weight(
                counts, prior[level] + (counts.leaf_count[leaf + level] if is_born else 0.0), is_drawn
            )
            chances[level] = weight
            total += weight
        inverse = 1.0 / total
        for level in range(n_levels):
            chances[level] *= inverse
        chances, leaf = shifted(chances, n_levels), leaf + n_levels


@routine
def _drawn_gaussian(counts: Counts, real: int, n: float, total: float, squares: float) -> Student:
    centre, kappa, shape, rate = posterior_of(counts, real, n, total, squares)
    precision = max(math.exp(log_gamma_variate(counts, shape)) / rate, LEAST_DRAWN)
    centre += normal(counts) / math.sqrt(precision * kappa)
    return centre, 0.5 * precision / GAUSSIAN_POWER, GAUSSIAN_POWER, 0.5 * math.log2(precision / math.tau)


@routine
def _write_students(circuit: CircuitArrays, counts: Counts, partition: int, member: int, origin: int) -> None:
    (columns, n_reals), n = reals_of(circuit, partition), members_of(circuit, partition)[1]
    for place in range(n_reals):
        real, rows, total, squares = columns[place] - circuit.n_discrete, 0.0, 0.0, 0.0
        if origin >= 0:
            moment = shifted(counts.leaf_moment, 3 * (counts.product_moment[origin] + place))
            rows, total, squares = moment[0], moment[1], moment[2]
        if origin >= 0 and counts.is_drawn:
            student = _drawn_gaussian(counts, real, rows, total, squares)
        else:
            student = student_of(counts, real, rows, total, squares)
        leaf = shifted(students_of(circuit, partition, place), member)
        leaf[0], leaf[n], leaf[2 * n], leaf[3 * n] = student


@routine
def weigh_leaves(circuit: CircuitArrays, partition: int, member: int, logs: Float32s) -> None:
    """A product's bias and `leaf_weight`, from its chances."""
    (first, n), (outcomes, n_outcomes) = members_of(circuit, partition), outcomes_of(circuit, partition)
    chances, weights = chances_of(circuit, partition, member), shifted(weights_of(circuit, partition), member)
    for place in range(0, n_outcomes, CHUNK):
        store(logs, place, log2(load_chunk(chances, place) + 1e-37))
    place, bias = 0, 0.0
    while place < n_outcomes and outcomes[place] < 2 * circuit.n_binary:
        weights[place * n], weights[(place + 1) * n] = -logs[place], logs[place + 1] - logs[place]
        place, bias = place + 2, bias + logs[place]
    for level in range(place, n_outcomes):
        weights[level * n] = logs[level]
    circuit.product_bias[first + member] = bias


@kernel
def lay_out(circuit: CircuitArrays, counts: Counts) -> None:
    """Fill the sums and the leaves of a circuit whose partitions and products are in place."""
    for partition in range(partitions_of(circuit, circuit.n_scopes - 1)[1]):
        (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
        origins = shifted(circuit.product_origin, first)
        for member in range(n):
            _write_chances(circuit, counts, partition, member, origins[member])
            weigh_leaves(circuit, partition, member, counts.scratch)
            if not circuit.partition_joint[partition]:
                _write_students(circuit, counts, partition, member, origins[member])
        for child in range(n_children):
            for member in range(n):
                urn = counts.product_urn[origins[member]] + child if origins[member] >= 0 else -1
                _write_sum(circuit, counts, sum_of(circuit, partition, member, child), children[child], urn)
    _write_sum(circuit, counts, circuit.root_sum, circuit.n_scopes - 1, 0)
