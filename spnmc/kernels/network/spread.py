"""A joint leaf's density for a tile with holes, by one Cholesky factorisation in every lane at once.

A lane skips the pivots of its missing cells. This is for proposals: it works in float32, and leaves a spread
whose cells nearly determine each other to `joint_lanes`. A leaf is a stretch of `leaf_spread`: a flag,
norm[d + 1] as in `joint` but without the determinant, and each row from its diagonal on, followed by a 0.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2, log2_of_one_plus, maximum, split
from spnmc.kernels.base.simd import Vec, fill_lanes, fma, load_lanes, select, shifted, store, to_float32
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.joint import centre_of, log_norm, row_of
from spnmc.kernels.network.structs import JointWork, Values

LEAST_PIVOT = 1e-4  # over its cell's own spread
ZERO, ONE = np.float32(0.0), np.float32(1.0)


@routine
def write_spread(work: JointWork, size: int, dof: float, spread: Any) -> None:
    """From `work.joint_matrix`."""
    norm, entries = shifted(spread, 1), shifted(spread, size + 2)
    lower, upper = 0.0, log_norm(dof, 1)
    for n_observed in range(size + 1):
        norm[n_observed] = lower
        lower, upper = upper, lower + math.log2(0.5 * (dof + n_observed) / math.pi)
    for i in range(size):
        for j in range(i, size):
            entries[j - i] = row_of(work.joint_matrix, i)[j]
        entries = shifted(entries, size - i + 1)


@routine
def judge_spread(work: JointWork, size: int, spread: Any) -> bool:
    """Whether float32 will do, now that `work.joint_matrix` is eliminated."""
    entries, is_safe = shifted(spread, size + 2), True
    for i in range(size):
        is_safe &= row_of(work.joint_matrix, i)[i] > LEAST_PIVOT * entries[0]
        entries = shifted(entries, size - i + 1)
    spread[0] = is_safe
    return is_safe


@routine
def count_observed(values: Values) -> None:
    """After `load_joint_cells`."""
    n_observed = fill_lanes(np.int32(0))
    for place in range(values.joint_size):
        x = load_lanes(values.joint_cell, place * LANES)
        n_observed = select(x == x, n_observed + 1, n_observed)
    store(values.n_observed, 0, n_observed)


@inline
def _reduce_row(values: Values, size: int, pivot: int, entries: Any) -> Any:
    """Row `pivot` of D L', from its diagonal to the gaps' column. Two entries at a time share each factor."""
    stride, factors = (size + 2) * LANES, values.joint_gap
    for above in range(pivot):
        entry = load_lanes(values.lane_matrix, above * stride + pivot * LANES)
        store(factors, above * LANES, entry * load_lanes(values.lane_inverse, above * LANES))
    for first in range(pivot, size + 1, 2):
        row = shifted(values.lane_matrix, first * LANES)
        left, right = fill_lanes(entries[first - pivot]), fill_lanes(entries[first - pivot + 1])
        for above in range(pivot):
            factor = load_lanes(factors, above * LANES)
            left, right = fma(load_lanes(row, 0), factor, left), fma(load_lanes(row, LANES), factor, right)
            row = shifted(row, stride)
        store(row, 0, left)
        store(row, LANES, right)
    return shifted(values.lane_matrix, pivot * stride)


@routine
def spread_lanes(values: Values, leaf: Any, spread: Any) -> Vec:
    """log2 of the density of each lane's observed cells, after `count_observed`."""
    size = values.joint_size
    entries, square = shifted(spread, size + 2), fill_lanes(ZERO)
    mantissa, exponent = fill_lanes(ONE), fill_lanes(ZERO)  # of the determinant
    for pivot in range(size):
        row, x = _reduce_row(values, size, pivot, entries), load_lanes(values.joint_cell, pivot * LANES)
        floor = fill_lanes(np.float32(0.5 * LEAST_PIVOT * entries[0]))
        diagonal = select(x == x, maximum(load_lanes(row, pivot * LANES), floor), 1.0)
        gap = select(x == x, load_lanes(row, size * LANES) + (x - centre_of(leaf, size)[pivot]), 0.0)
        inverse = select(x == x, -1.0 / diagonal, 0.0)
        store(row, size * LANES, gap)
        store(values.lane_inverse, pivot * LANES, inverse)
        square -= gap * inverse * gap
        mantissa, carry = split(mantissa * diagonal)
        exponent += carry
        entries = shifted(entries, size - pivot + 1)
    for lane in range(LANES):
        values.threshold[lane] = spread[1 + values.n_observed[lane]]
    power = to_float32(load_lanes(values.n_observed, 0)) + leaf[0]
    return fma(
        fma(log2_of_one_plus(square), power, exponent + log2(mantissa)), -0.5, load_lanes(values.threshold, 0)
    )
