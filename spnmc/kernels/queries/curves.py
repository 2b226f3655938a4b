"""The mean and the mean square of a real cell's value under one leaf, where that value is a curve of z."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import maximum
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    load_lanes,
    load_quad,
    select,
    shifted,
    to_float32,
    to_float64,
    total,
)
from spnmc.kernels.base.struct import LANES, Constant, Float32s, Struct
from spnmc.kernels.queries.integrals import (
    REACH,
    degrees_of,
    gap_at,
    gauss_legendre,
    relative_density,
    to_normal,
    window,
)
from spnmc.kernels.queries.nodes import Student
from spnmc.kernels.queries.vectors import ZERO, gather, minimum, square_root, whole_part

GRID_END, GRID_STEPS = 24.0, 1536
FARTHEST = 1000.0  # scales from a leaf's centre; a t with few degrees has no moments of its own
_HERMITE = np.polynomial.hermite_e.hermegauss(4)
RULES = np.concatenate([*gauss_legendre(LANES), _HERMITE[0], _HERMITE[1] / _HERMITE[1].sum()]).astype(
    np.float32
)


class CurveArrays(Struct):
    has_curves: Constant  # otherwise a cell's value is z itself
    curve: Float32s  # [real cells, GRID_STEPS + 1]
    rule: Float32s  # RULES
    memo: Float32s  # [real leaves of some `Circuits`, (mean, deviation)]; NaN until first needed


@inline
def in_all_lanes(student: Student) -> Student:
    centre, sharpness = fill_lanes(np.float32(student[0])), fill_lanes(np.float32(student[1]))
    return centre, sharpness, fill_lanes(np.float32(student[2])), fill_lanes(np.float32(student[3]))


@routine
def curve_at(curves: CurveArrays, real: int, z: Vec) -> Vec:
    if not curves.has_curves:
        return z
    place = (z + GRID_END) * (GRID_STEPS / (2 * GRID_END))
    knot = whole_part(
        select(place > 0.5, select(place < GRID_STEPS - 0.5, place - 0.5, GRID_STEPS - 1.0), 0.0)
    )
    curve = shifted(curves.curve, real * (GRID_STEPS + 1))
    left = gather(curve, knot)
    return fma(gather(shifted(curve, 1), knot) - left, place - to_float32(knot), left)


@routine
def quadrature(curves: CurveArrays, student: Student, low: float, high: float) -> tuple[Vec, Vec]:
    """LANES gaps from the centre of one leaf, within an interval of z, and weights that total 1."""
    leaf, ends = in_all_lanes(student), (fill_lanes(np.float32(low)), fill_lanes(np.float32(high)))
    near, below, above = window(to_normal(leaf, ends[0]), to_normal(leaf, ends[1]))
    offset = (below + above) * load_lanes(curves.rule, 0) - below
    weight = relative_density(near, offset, 1.0 / degrees_of(leaf)) * load_lanes(curves.rule, LANES)
    limit = FARTHEST / square_root(leaf[1] * degrees_of(leaf))
    nearest = gap_at(leaf, near)
    limit = maximum(limit, maximum(nearest, 0.0 - nearest) * FARTHEST)
    gap = minimum(maximum(gap_at(leaf, near + offset), 0.0 - limit), limit)
    return minimum(maximum(gap, ends[0] - leaf[0]), ends[1] - leaf[0]), weight / total(weight)


@routine
def unit_quadrature(curves: CurveArrays, power: float) -> tuple[Vec, Vec]:
    """`quadrature` over the whole line, for a sharpness of 1."""
    leaf, u = in_all_lanes((0.0, 1.0, power, 0.0)), fma(load_lanes(curves.rule, 0), 2 * REACH, -REACH)
    weight = relative_density(fill_lanes(ZERO), u, 1.0 / degrees_of(leaf)) * load_lanes(curves.rule, LANES)
    limit = FARTHEST / square_root(degrees_of(leaf))
    return minimum(maximum(gap_at(leaf, u), 0.0 - limit), limit), weight * (1.0 / total(weight))


@routine
def weighted_moments(curves: CurveArrays, real: int, z: Vec, weight: Vec) -> tuple[float, float]:
    """The mean and the variance of the curve at these points."""
    value, wide = to_float64(curve_at(curves, real, z)), to_float64(weight)
    mean = total(value * wide) / total(wide)
    return mean, total((value - mean) * (value - mean) * wide)


@inline
def plain_moments(student: Student) -> tuple[float, float]:
    """Of z. A t of d degrees has the variance 1 / (sharpness * (d - 2)), with d counted as 3 or more."""
    return np.float64(student[0]), 1.0 / (student[1] * max(2.0 * student[2] - 3.0, 1.0))


@inline
def rough_moments(curves: CurveArrays, real: int, mean: float, variance: float) -> tuple[float, float]:
    """Of the curve, from four points of the Gaussian with these moments of z."""
    z = fma(load_quad(curves.rule, 2 * LANES), np.sqrt(variance), mean)
    return weighted_moments(curves, real, z, load_quad(curves.rule, 2 * LANES + 4))


@inline
def leaf_moments(curves: CurveArrays, real: int, student: Student, memo: Any) -> tuple[float, float]:
    """Threads that race to fill one memo write the same numbers."""
    if not curves.has_curves:
        return plain_moments(student)
    if memo[0] != memo[0] or memo[1] != memo[1]:
        gap, weight = unit_quadrature(curves, np.float64(student[2]))
        mean, variance = weighted_moments(
            curves, real, fma(gap, 1.0 / np.sqrt(student[1]), student[0]), weight
        )
        memo[0], memo[1] = mean, np.sqrt(variance)
    return np.float64(memo[0]), np.float64(memo[1]) ** 2
