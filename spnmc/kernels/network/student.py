"""A real leaf: a Gaussian under a Normal-Inverse-Gamma prior, which predicts a Student t.

A training cell is a value rounded to its column's resolution d, so it adds d**2 / 12 (the *blur*)
to the squared deviations. That keeps the variance of repeated values away from zero.
"""

import math
from typing import Any

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, log2_of_one_plus
from spnmc.kernels.base.simd import Vec, fma
from spnmc.kernels.network.structs import Network

RealPriors = Any  # a struct with a `real_prior` and a `real_blur`


@inline
def posterior_of(
    net: RealPriors, real: int, n: float, total: float, squares: float
) -> tuple[float, float, float, float]:
    """(mean, kappa, shape, rate), given the moments of the leaf's rows."""
    mean, kappa = net.real_prior[4 * real], net.real_prior[4 * real + 1]
    shape, rate = net.real_prior[4 * real + 2], net.real_prior[4 * real + 3]
    centre = (kappa * mean + total) / (kappa + n)
    spread = max(squares + kappa * mean * mean - (kappa + n) * centre * centre, 0.0)
    return centre, kappa + n, shape + 0.5 * n, rate + 0.5 * (spread + n * net.real_blur[real])


@routine
def student_of(
    net: RealPriors, real: int, n: float, total: float, squares: float
) -> tuple[float, float, float, float]:
    """log2 density(x) = peak - power * log2(1 + sharpness * (x - centre)**2)"""
    centre, kappa, shape, rate = posterior_of(net, real, n, total, squares)
    sharpness = kappa / (2.0 * rate * (kappa + 1.0))
    # Gamma(shape + 1/2) / Gamma(shape), by its series in 1 / shape once that is small.
    ratio, large = 1.0, shape
    while large < 6.0:
        ratio *= large / (large + 0.5)
        large += 1.0
    inverse = 1.0 / large
    series = inverse * (-1 / 8 + inverse * inverse * (1 / 192 - inverse * inverse / 640))
    peak = 0.5 * math.log2(ratio * ratio * large * sharpness / math.pi) + series * LOG2_E
    return centre, sharpness, shape + 0.5, peak


@inline
def student_lanes(x: Vec, centre: float, sharpness: float, power: float, peak: float) -> Vec:
    gap = x - centre
    return fma(log2_of_one_plus(gap * gap * sharpness), -power, peak)


@routine
def cell_log_likelihood(net: Network, real: int, n: float, total: float, squares: float, x: float) -> float:
    """log2 of the evidence with the training cell x, over the evidence without it."""
    centre, sharpness, power, peak = student_of(net, real, n, total, squares)
    blur = 0.5 * net.real_blur[real] / posterior_of(net, real, n, total, squares)[3]
    return peak - power * math.log2(1.0 + sharpness * (x - centre) ** 2 + blur)


@routine
def real_log_normaliser(net: Network, real: int, n: float, total: float, squares: float) -> float:
    _, kappa, shape, rate = posterior_of(net, real, n, total, squares)
    return math.lgamma(shape) - shape * math.log(rate) - 0.5 * math.log(kappa)


@routine
def real_log_evidence(net: Network, real: int, n: float, total: float, squares: float) -> float:
    gain = real_log_normaliser(net, real, n, total, squares) - real_log_normaliser(net, real, 0.0, 0.0, 0.0)
    return gain - 0.5 * n * math.log(2.0 * math.pi)
