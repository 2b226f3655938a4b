"""One leaf's missing cells as a *cascade*: each has a t, given those before it, and maybe an interval.

Following it with evenly spread points, each kept within its intervals and weighted for that, gives the
intervals' probability, the cells' moments and samples. This is Genz's separation of variables.
"""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, exp2, log2, maximum
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import Vec, fill_lanes, fma, load_lanes, select, shifted, store
from spnmc.kernels.base.struct import CHUNK, LANES, Float32s, Float64s, Int32s, Struct
from spnmc.kernels.network.structs import MOST_JOINT
from spnmc.kernels.queries.integrals import (
    degrees_of,
    gap_at,
    is_narrow,
    log_density,
    log_height,
    log_mass,
    relative_density,
    to_normal,
    window,
)
from spnmc.kernels.queries.joint import joint_of, matrix_row, order_of
from spnmc.kernels.queries.nodes import Student, reals_of
from spnmc.kernels.queries.structs import CircuitArrays, Pass
from spnmc.kernels.queries.vectors import ZERO, minimum

MOST_BLOCKS = 32  # of LANES points


def kronecker_steps() -> np.ndarray:
    """Multiples of these, less their whole parts, fill a cube evenly."""
    primes = [n for n in range(2, 140) if all(n % factor for factor in range(2, n))]
    return np.sqrt(primes[:MOST_JOINT]) % 1


class Cascade(Struct):
    random_state: int
    low: Float32s  # [columns] the box's interval of each
    high: Float32s
    stride: Float64s  # `kronecker_steps`

    n_steps: int
    power: float  # of the first step; each next one has a half more
    width: float  # 1 + q, before the first step
    step_column: Int32s
    step_shift: Float32s  # its centre, if the earlier values are 0
    step_slope: Float32s  # [steps, MOST_JOINT] what each earlier value adds
    step_precision: Float32s
    step_norm: Float32s  # log2 of its peak, at a sharpness of 1
    step_offset: Float64s  # of its points

    point: Float32s  # [steps, LANES] in (0, 1)
    value: Float32s  # [blocks, MOST_JOINT, LANES]
    log_weight: Float32s  # [blocks, LANES] log2


@routine
def start_single(cascade: Cascade, column: int, student: Student) -> None:
    cascade.n_steps, cascade.power, cascade.width, cascade.step_column[0] = 1, student[2], 1.0, column
    cascade.step_shift[0], cascade.step_precision[0] = student[0], student[1]
    cascade.step_norm[0] = student[3] - 0.5 * math.log2(student[1])


@routine
def start_joint(circuit: CircuitArrays, values: Pass, cascade: Cascade, partition: int, member: int) -> None:
    """After `condition`: the first lane's holes, from its last to its first."""
    (columns, size), order, n_holes = (
        reals_of(circuit, partition),
        order_of(values, 0),
        values.joint_n_holes[0],
    )
    slot, leaf = member % CHUNK, joint_of(circuit, partition, member)
    cascade.n_steps, cascade.power = n_holes, 0.5 * (leaf[0] + size - n_holes + 1)
    cascade.width = min(1.0 + values.joint_square[slot], 1e30)
    for step in range(n_holes):
        hole = n_holes - 1 - step
        row, norms = shifted(matrix_row(values, n_holes, hole), slot), shifted(leaf, (size - hole) * CHUNK)
        cascade.step_column[step] = columns[order[hole]]
        cascade.step_shift[step] = -row[n_holes * CHUNK] * row[hole * CHUNK]
        cascade.step_precision[step], cascade.step_norm[step] = (
            1.0 / row[hole * CHUNK],
            norms[CHUNK] - norms[0],
        )
        for earlier in range(step):
            cascade.step_slope[step * MOST_JOINT + earlier] = (
                -row[(n_holes - 1 - earlier) * CHUNK] * row[hole * CHUNK]
            )


@inline
def values_of(cascade: Cascade, block: int, step: int) -> Float32s:
    return shifted(cascade.value, (block * MOST_JOINT + step) * LANES)


@routine
def shuffle(cascade: Cascade) -> None:
    """Move all the points by one random offset."""
    for step in range(cascade.n_steps):
        cascade.step_offset[step] = uniform(cascade)


@routine
def spread_points(cascade: Cascade, block: int, n_blocks: int, n_steps: int) -> None:
    """One block of them. The first step is cut into equal strata; folding the others hides their seam."""
    for lane in range(LANES):
        number = block * LANES + lane
        cascade.point[lane] = (number + cascade.step_offset[0]) / (n_blocks * LANES)
        for step in range(1, n_steps):
            place = number * cascade.stride[step - 1] + cascade.step_offset[step]
            cascade.point[step * LANES + lane] = abs(2.0 * (place - np.floor(place)) - 1.0)


@inline
def _logistic(x: Vec) -> Vec:
    return 1.0 / (1.0 + exp2(x * -LOG2_E))


@routine
def _place(student: Student, low: Vec, high: Vec, point: Vec) -> tuple[Vec, Vec]:
    """A value in the interval, by a logistic about its likeliest point; and log2 of t over that logistic."""
    near, below, above = window(to_normal(student, low), to_normal(student, high))
    rate = fma(maximum(near, 0.0 - near), 0.9, 1.5)
    start = _logistic(0.0 - below * rate)
    span = _logistic(above * rate) - start
    p = fma(point, span, start)
    offset = log2(p / (1.0 - p)) / (rate * LOG2_E)
    ratio = relative_density(near, offset, 1.0 / degrees_of(student)) * span / (p * (1.0 - p) * rate)
    log_weight = fma(near * near, -0.5 * LOG2_E, log2(ratio + 1e-37) + log_height(student))
    value = minimum(maximum(student[0] + gap_at(student, near + offset), low), high)
    is_even, even = is_narrow(near, below + above, high - low), fma(point, high - low, low)
    log_even = log_density(student, even) + log2(high - low + 1e-37)
    return select(is_even, even, value), select(is_even, log_even, log_weight)


@routine
def follow(cascade: Cascade, block: int, n_placed: int, sums_next: bool) -> Vec:
    """Place the loaded points' first steps. Return their log2 weights, maybe with the next step's mass."""
    log_weight, width = fill_lanes(ZERO), fill_lanes(np.float32(cascade.width))
    for step in range(n_placed + sums_next):
        centre = fill_lanes(cascade.step_shift[step])
        for earlier in range(step):
            value = load_lanes(values_of(cascade, block, earlier), 0)
            centre = fma(value, cascade.step_slope[step * MOST_JOINT + earlier], centre)
        sharpness = cascade.step_precision[step] / width + 1e-36
        power = fill_lanes(np.float32(cascade.power + 0.5 * step))
        student = centre, sharpness, power, fma(log2(sharpness), 0.5, cascade.step_norm[step])
        column = cascade.step_column[step]
        low, high = fill_lanes(cascade.low[column]), fill_lanes(cascade.high[column])
        if step == n_placed:
            return log_weight + log_mass(student, low, high)
        value, log_ratio = _place(student, low, high, load_lanes(cascade.point, step * LANES))
        store(values_of(cascade, block, step), 0, value)
        width = fma((value - centre) * (value - centre), cascade.step_precision[step], width)
        log_weight, width = log_weight + log_ratio, select(width < 1e30, width, 1e30)
    return log_weight
