"""Evidence that is a box: one row of known cells, and a set of levels or an interval for some of its holes.

Each such *bounded* cell multiplies a product by the probability that its leaf gives to the bound.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import exp2, log2, maximum
from spnmc.kernels.base.rng import scramble
from spnmc.kernels.base.simd import fill_lanes, load_lanes, lowest_bit, shifted, store, total
from spnmc.kernels.base.struct import CHUNK, LANES, Bytes, Float32s, Int32s
from spnmc.kernels.network.structs import MOST_JOINT
from spnmc.kernels.queries.cascade import MOST_BLOCKS, Cascade, follow, spread_points, start_joint
from spnmc.kernels.queries.integrals import gauss_legendre, log_mass
from spnmc.kernels.queries.joint import eliminate_holes, joint_of, last_hole, load_cells, move_last
from spnmc.kernels.queries.joint_leaves import condition
from spnmc.kernels.queries.nodes import (
    discretes_of,
    levels_of,
    members_of,
    partitions_of,
    reals_of,
    student_lanes,
    weights_of,
)
from spnmc.kernels.queries.score import record
from spnmc.kernels.queries.short_cuts import mark_blank
from spnmc.kernels.queries.structs import STUDENT, CircuitArrays, Circuits, Pass, Tiles, Totals
from spnmc.kernels.queries.upward import upward_marked, width_for
from spnmc.kernels.queries.vectors import IMPOSSIBLE, ZERO, circuit_at, largest

# For two intervals in one leaf: (nodes, weights) of a rule of one block, and then of one of two blocks.
PAIR_RULE = np.hstack([gauss_legendre(LANES), gauss_legendre(2 * LANES)]).ravel()
STEEP = 3.0  # r**2 / (1 - r**2) for the correlation r above which two blocks are needed


class BoxArrays(Cascade):
    is_bounded: Bytes  # [columns]
    is_allowed: Float32s  # [outcomes] 0 or 1
    is_free: Int32s  # [columns] missing, and not bounded
    pair_rule: Float32s  # PAIR_RULE
    bounded_place: Int32s  # among one partition's real cells
    factor: Float32s  # [products] log2
    bounded_mass: Float32s  # [bounded cells of a joint leaf, LANES] log2, each alone, for some members
    scratch: Float32s  # [STUDENT, LANES]


@inline
def _add(array: Any, place: int, vector: Any) -> None:
    store(array, place, load_lanes(array, place) + vector)


@routine
def allowed_mass(circuit: CircuitArrays, box: BoxArrays, column: int, chances: Any) -> float:
    is_allowed, mass = shifted(box.is_allowed, circuit.column_outcome_start[column]), 0.0
    for level in range(levels_of(circuit, column)[0]):
        mass += chances[level] * is_allowed[level]
    return mass


@routine
def _add_sets(circuit: CircuitArrays, box: BoxArrays, partition: int, out: Any) -> None:
    """The set of a binary cell holds both its values."""
    (columns, n_columns), n, start = discretes_of(circuit, partition), members_of(circuit, partition)[1], 0
    for place in range(n_columns):
        column, logs = columns[place], shifted(weights_of(circuit, partition), start * n)
        is_allowed = shifted(box.is_allowed, circuit.column_outcome_start[column])
        for first in range(0, n if box.is_bounded[column] and column >= circuit.n_binary else 0, LANES):
            mass = fill_lanes(ZERO)
            for level in range(levels_of(circuit, column)[0]):
                if is_allowed[level]:
                    mass += exp2(load_lanes(logs, level * n + first))
            _add(out, first, log2(mass))
        start += levels_of(circuit, columns[place])[0]


@routine
def list_bounded(circuit: CircuitArrays, box: BoxArrays, partition: int) -> int:
    """Into `bounded_place`: the partition's real cells that have an interval."""
    (columns, n_reals), n_bounded = reals_of(circuit, partition), 0
    for place in range(n_reals):
        box.bounded_place[n_bounded] = place
        n_bounded += box.is_bounded[columns[place]]
    return n_bounded


@routine
def _weigh_bounded(
    circuit: CircuitArrays, box: BoxArrays, partition: int, first: int, n_bounded: int
) -> None:
    """Fill `bounded_mass`, from this member on."""
    for bounded in range(n_bounded):
        place = box.bounded_place[bounded]
        column, students = (
            reals_of(circuit, partition)[0][place],
            student_lanes(circuit, partition, first, place),
        )
        store(
            box.bounded_mass,
            bounded * LANES,
            log_mass(students, fill_lanes(box.low[column]), fill_lanes(box.high[column])),
        )


@routine
def _order_bounded(values: Pass, box: BoxArrays, lane: int, n_bounded: int) -> int:
    """Make the least likely interval the last hole, which leads the cascade, so that few points miss.

    Return a key that differs between orders.
    """
    masses, left, key = shifted(box.bounded_mass, lane), (1 << n_bounded) - 1, np.uint64(0)
    while left:
        likeliest = lowest_bit(left)
        for bounded in range(likeliest + 1, n_bounded):
            if left >> bounded & 1 and masses[bounded * LANES] > masses[likeliest * LANES]:
                likeliest = bounded
        move_last(values, 0, box.bounded_place[likeliest])
        left, key = left ^ (1 << likeliest), scramble(key + np.uint64(likeliest + 1))
    return np.int64(key)  # type: ignore[return-value]


@routine
def start_bounded(
    circuit: CircuitArrays, values: Pass, box: BoxArrays, partition: int, member: int, n_bounded: int
) -> None:
    """After `load_cells`: a joint leaf's cascade, in which the bounded cells come first."""
    if n_bounded > 1:
        _weigh_bounded(circuit, box, partition, member, n_bounded)
    _order_bounded(values, box, 0, n_bounded)
    condition(circuit, values, partition, member, 0)
    start_joint(circuit, values, box, partition, member)


@routine
def to_weights(box: BoxArrays, n_blocks: int) -> tuple[float, float]:
    """Turn `log_weight` into weights of which the largest is 1. Return log2 of their scale, and their sum."""
    tops, sums = fill_lanes(IMPOSSIBLE), fill_lanes(ZERO)
    for block in range(n_blocks):
        tops = maximum(tops, load_lanes(box.log_weight, block * LANES))
    top = largest(tops)
    for block in range(n_blocks):
        weight = exp2(load_lanes(box.log_weight, block * LANES) - top)
        store(box.log_weight, block * LANES, weight)
        sums += weight
    return np.float64(top), np.float64(total(sums))


@routine
def _log_integral(box: BoxArrays, n_bounded: int) -> float:
    """log2 of the probability of a cascade's first two or more intervals."""
    n_blocks = MOST_BLOCKS
    if n_bounded == 2:
        n_blocks = 1 + (
            box.step_slope[MOST_JOINT] ** 2 * box.step_precision[1] > STEEP * box.step_precision[0]
        )
    for step in range(n_bounded):
        box.step_offset[step] = 0.5
    for block in range(n_blocks):
        if n_bounded == 2:
            store(box.point, 0, load_lanes(box.pair_rule, (n_blocks - 1 + block) * LANES))
            share = load_lanes(box.pair_rule, (n_blocks + 2 + block) * LANES)
        else:
            spread_points(box, block, n_blocks, n_bounded - 1)
            share = fill_lanes(np.float32(1 / (n_blocks * LANES)))
        store(box.log_weight, block * LANES, follow(box, block, n_bounded - 1, True) + log2(share))
    scale, whole = to_weights(box, n_blocks)
    return scale + math.log2(whole)


@routine
def _add_several(
    circuit: CircuitArrays, values: Pass, box: BoxArrays, partition: int, n_bounded: int, out: Any
) -> None:
    """The members of a group that order their intervals alike share one elimination."""
    n = members_of(circuit, partition)[1]
    for first in range(0, n, CHUNK):
        if first % LANES == 0:
            _weigh_bounded(circuit, box, partition, first, n_bounded)
        pending = (1 << min(CHUNK, n - first)) - 1
        while pending:
            key = _order_bounded(values, box, first % LANES + lowest_bit(pending), n_bounded)
            condition(circuit, values, partition, first, 0)
            for slot in range(CHUNK):
                if (
                    pending >> slot & 1
                    and _order_bounded(values, box, first % LANES + slot, n_bounded) == key
                ):
                    start_joint(circuit, values, box, partition, first + slot)
                    out[first + slot] += _log_integral(box, n_bounded)
                    pending ^= 1 << slot


@routine
def _add_joint_intervals(
    circuit: CircuitArrays, values: Pass, box: BoxArrays, partition: int, n_bounded: int, out: Any
) -> None:
    (columns, size), n, lanes = reals_of(circuit, partition), members_of(circuit, partition)[1], box.scratch
    if n_bounded > 1:
        _add_several(circuit, values, box, partition, n_bounded, out)
        return
    column = columns[box.bounded_place[0]]
    move_last(values, 0, box.bounded_place[0])
    for first in range(0, n, LANES):
        for member in range(first, min(first + LANES, n), CHUNK):
            eliminate_holes(values, joint_of(circuit, partition, member), size, 0)
            student = last_hole(values, joint_of(circuit, partition, member), size, 0)
            for part in range(STUDENT):
                store(lanes, part * LANES + member - first, student[part])
        students = (
            load_lanes(lanes, 0),
            load_lanes(lanes, LANES),
            load_lanes(lanes, 2 * LANES),
            load_lanes(lanes, 3 * LANES),
        )
        _add(out, first, log_mass(students, fill_lanes(box.low[column]), fill_lanes(box.high[column])))


@routine
def _add_intervals(
    circuit: CircuitArrays, tiles: Tiles, values: Pass, box: BoxArrays, partition: int, out: Any
) -> None:
    (columns, size), n_bounded = reals_of(circuit, partition), list_bounded(circuit, box, partition)
    if n_bounded and circuit.partition_joint[partition]:
        n_holes = load_cells(circuit, tiles, 0, values, partition, 0)
        if n_bounded > 1 or n_holes < size:
            _add_joint_intervals(circuit, values, box, partition, n_bounded, out)
            return
    for bounded in range(n_bounded):
        place = box.bounded_place[bounded]
        low, high = fill_lanes(box.low[columns[place]]), fill_lanes(box.high[columns[place]])
        for first in range(0, members_of(circuit, partition)[1], LANES):
            _add(out, first, log_mass(student_lanes(circuit, partition, first, place), low, high))


@routine
def upward_within(circuit: CircuitArrays, tiles: Tiles, values: Pass, box: BoxArrays) -> None:
    """`upward`, for the box whose known cells are the one loaded row."""
    is_lone = width_for(circuit, tiles) == 1
    factors = values.product_factor if is_lone else box.factor
    for partition in range(partitions_of(circuit, circuit.n_scopes - 1)[1]):
        first, n = members_of(circuit, partition)
        for product in range(first, first + n, LANES):
            store(factors, product, fill_lanes(ZERO))
        _add_sets(circuit, box, partition, shifted(factors, first))
        _add_intervals(circuit, tiles, values, box, partition, shifted(factors, first))
        for product in range(first, first if is_lone else first + n):
            store(values.product_factor, product * LANES, fill_lanes(factors[product]))
    mark_blank(circuit, values, box.is_free, 1)
    upward_marked(circuit, tiles, 0, values)


@kernel
def score_box(
    circuits: Circuits, tiles: Tiles, values: Pass, box: BoxArrays, totals: Totals, first: int, last: int
) -> None:
    """Under circuits first to last, as `score_tiles` does."""
    for index in range(first, last):
        upward_within(circuit_at(circuits.address[index]), tiles, values, box)
        record(circuits, values, totals, index, 0)
