"""Integrals of a Student t, in float32 vectors.

With x = u**2 / degrees, the substitution sharpness * gap**2 = exp(x) - 1 turns any t into a near-Gaussian:
its density in u is proportional to exp(-u**2 / 2) * sqrt(x / (1 - exp(-x))). So one short Gauss-Legendre
rule serves every number of degrees, and every distance from the centre.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, exp2, log2, maximum
from spnmc.kernels.base.simd import Vec, fma, select
from spnmc.kernels.queries.nodes import Student
from spnmc.kernels.queries.vectors import log2_above_one, minimum, square_root

REACH = 5.4  # in u; less than 1e-7 of the mass lies beyond
FAR = 1e6  # the u of an open end


def gauss_legendre(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return (nodes + 1) / 2, weights / 2


NODES, WEIGHTS = (part.astype(np.float32) for part in gauss_legendre(16))


def _tail_rule(n_nodes: int = 4, degree: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's rule in s = v**2 - u**2 for the weight exp(-s / 2) dv, over v > u, by Golub and Welsch.

    Its nodes, and its weights over t, are [nodes, coefficients] of polynomials in t = 3 / (3 + u).
    """
    t = (1 - np.cos(np.pi * (np.arange(24) + 0.5) / 24)) / 2
    u, (places, shares) = (3 / t - 3)[:, None], gauss_legendre(48)
    reach = 100 / (np.sqrt(u * u + 100) + u)
    s = reach * places * (2 * u + reach * places)
    weights, powers = reach * shares * np.exp(-s / 2), s[:, :, None] ** np.arange(n_nodes)
    basis = np.linalg.inv(np.linalg.cholesky(powers.mT @ (powers * weights[:, :, None]))) @ powers.mT
    nodes, vectors = np.linalg.eigh(basis @ (basis.mT * (weights * s)[:, :, None]))
    parts = nodes, vectors[:, 0] ** 2 * (weights.sum(axis=1) / t)[:, None]
    first, second = (np.polyfit(t, part, degree).T.astype(np.float32, "C") for part in parts)
    return first, second


TAIL_NODES, TAIL_WEIGHTS = _tail_rule()
FEWEST_DEGREES = 1.25  # for that rule, whose error is then under 5e-5


@inline
def degrees_of(student: Student) -> Vec:
    return maximum(fma(student[2], 2.0, -1.0), student[2] * 1e-6)


@inline
def log_density(student: Student, z: Any) -> Vec:
    """log2"""
    gap = z - student[0]
    return student[3] - student[2] * log2_above_one(gap * gap * student[1])


@routine
def to_normal(student: Student, z: Vec) -> Vec:
    """The u of z, which may be infinite."""
    gap = z - student[0]
    excess = gap * gap * student[1]
    size = square_root(log2_above_one(excess) * degrees_of(student) * math.log(2.0))
    size = select(excess < 1e37, size, FAR)
    return select(gap < 0.0, 0.0 - size, size)


@routine
def excess_at(student: Student, u: Vec) -> Vec:
    """sharpness * gap**2"""
    x = u * u / degrees_of(student)
    series = fma(fma(fma(fma(x, 1 / 120, 1 / 24), x, 1 / 6), x, 0.5), x, 1.0) * x
    return select(x < 0.2, series, exp2(select(x < 69.0, x, 69.0) * LOG2_E) - 1.0)


@inline
def gap_at(student: Student, u: Vec) -> Vec:
    """The inverse of `to_normal`, less the centre."""
    size = square_root(excess_at(student, u)) / square_root(student[1])
    return select(u < 0.0, 0.0 - size, size)


@inline
def tilt(x: Vec) -> Vec:
    """sqrt(x / (1 - exp(-x)))"""
    return square_root(select(x < 0.2, fma(fma(x, 1 / 12, 0.5), x, 1.0), x / (1.0 - exp2(x * -LOG2_E))))


@inline
def log_height(student: Student) -> Vec:
    """log2 of the density in u, at 0."""
    return student[3] - 0.5 * (log2(student[1]) + log2(degrees_of(student)))


@inline
def window(low: Vec, high: Vec) -> tuple[Vec, Vec, Vec]:
    """Of an interval of u: its point nearest 0, and how far below and above that point its mass reaches."""
    near = select(low > 0.0, low, select(high < 0.0, high, 0.0))
    reach = REACH**2 / (square_root(fma(near, near, REACH**2)) + maximum(near, 0.0 - near))
    return near, minimum(near - low, reach), minimum(high - near, reach)


@inline
def relative_density(near: Vec, offset: Vec, inverse_degrees: Vec) -> Vec:
    """The density in u at near + offset, over 2**log_height * exp(-near**2 / 2)."""
    u = near + offset
    return exp2(offset * (u + near) * (-0.5 * LOG2_E)) * tilt(u * u * inverse_degrees)


@inline
def is_narrow(near: Vec, width: Vec, length: Vec) -> Vec:
    """Then an interval's width in u is mostly rounding, but the density over it is a straight line."""
    return select(length < 1e15, width * (maximum(near, 0.0 - near) + 1.0), 1.0) < 0.02


@routine
def log_mass(student: Student, low: Vec, high: Vec) -> Vec:
    """log2 of the probability between two values of z, to about five digits however small it is."""
    near, below, above = window(to_normal(student, low), to_normal(student, high))
    inverse_degrees, width, total = 1.0 / degrees_of(student), below + above, near * 0.0
    for node in range(len(NODES)):
        total = fma(
            relative_density(near, width * NODES[node] - below, inverse_degrees), WEIGHTS[node], total
        )
    whole = fma(near * near, -0.5 * LOG2_E, log2(fma(total, width, 1e-37)) + log_height(student))
    narrow = log_density(student, (low + high) * 0.5) + log2(high - low + 1e-37)
    return select(is_narrow(near, width, high - low), narrow, whole)


@inline
def _polynomial(c: Any, node: int, t: Vec) -> Vec:
    high = fma(fma(fma(fma(t, c[node, 0], c[node, 1]), t, c[node, 2]), t, c[node, 3]), t, c[node, 4])
    return fma(fma(fma(fma(high, t, c[node, 5]), t, c[node, 6]), t, c[node, 7]), t, c[node, 8])


@inline
def tail_and_density(student: Student, gap: Vec) -> tuple[Vec, Vec]:
    """The probability beyond a gap from the centre, and the density there. See FEWEST_DEGREES."""
    degrees, excess = degrees_of(student), gap * gap * student[1]
    logarithm, inverse_degrees = log2_above_one(excess), 1.0 / degrees
    x, falloff = logarithm * math.log(2.0), exp2(fma(logarithm * degrees, -0.5, student[3]))
    t, total = 3.0 / (square_root(x * degrees) + 3.0), gap * 0.0
    for node in range(len(TAIL_NODES)):
        own = tilt(fma(_polynomial(TAIL_NODES, node, t), inverse_degrees, x))
        total = fma(own, _polynomial(TAIL_WEIGHTS, node, t), total)
    return falloff * total * t * square_root(inverse_degrees / student[1]), falloff / square_root(
        excess + 1.0
    )
