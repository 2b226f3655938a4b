"""A real leaf: a Gaussian under a Normal-Inverse-Gamma prior, which predicts a Student t.

A training cell is a value rounded to its column's resolution d, so it adds d**2 / 12 (the *blur*)
to the squared deviations. That keeps the variance of repeated values away from zero.
"""

import math
from typing import Any

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2_of_one_plus, log_gamma, precise_log
from spnmc.kernels.base.simd import Vec, fma, quad, select, shifted
from spnmc.kernels.base.simd import total as sum_of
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


@inline
def squared_gamma_ratio(shape: float) -> tuple[float, float]:
    """(Gamma(shape + 1/2) / Gamma(shape))**2 as a fraction, by Brouncker's continued one at shape + 4."""
    w = 8.0 * shape + 30.0
    below = (w * w + 83.0) * w * w + 441.0
    whole = shape * (shape + 1.0) * (shape + 2.0) * (shape + 3.0)
    half = (shape + 0.5) * (shape + 1.5) * (shape + 2.5) * (shape + 3.5)
    return whole * whole * w * (below + 2.0 * (w * w + 74.0)), half * half * 8.0 * below


@inline
def _width_and_height(kappa: float, shape: float, rate: float) -> tuple[float, float]:
    """The Student t's sharpness, and the square of its peak density."""
    sharpness, (above, below) = kappa / (2.0 * rate * (kappa + 1.0)), squared_gamma_ratio(shape)
    return sharpness, sharpness * (above / (math.pi * below))


@inline
def student_of(
    net: RealPriors, real: int, n: float, total: float, squares: float
) -> tuple[float, float, float, float]:
    """log2 density(x) = peak - power * log2(1 + sharpness * (x - centre)**2)"""
    centre, kappa, shape, rate = posterior_of(net, real, n, total, squares)
    sharpness, squared_peak = _width_and_height(kappa, shape, rate)
    return centre, sharpness, shape + 0.5, 0.5 * math.log2(squared_peak)


@inline
def student_lanes(x: Vec, centre: float, sharpness: float, power: float, peak: float) -> Vec:
    gap = x - centre
    return fma(log2_of_one_plus(gap * gap * sharpness), -power, peak)


@inline
def cell_likelihood(net: Network, real: int, moment: Any, x: float) -> tuple[float, float]:
    """The evidence with the training cell x, over the evidence without it, is sqrt(first) * 2**second."""
    centre, kappa, shape, rate = posterior_of(net, real, moment[0], moment[1], moment[2])
    sharpness, squared_peak = _width_and_height(kappa, shape, rate)
    blur = 0.5 * net.real_blur[real] / rate
    return squared_peak, -(shape + 0.5) * math.log2(1.0 + sharpness * (x - centre) ** 2 + blur)


@routine
def real_log_normaliser(net: Network, columns: Any, n_columns: int, moment: Any) -> float:
    """The evidence of these columns' leaves is this, less the same of no rows, less a constant."""
    value, lanes = 0.0, quad(0.0, 1.0, 2.0, 3.0)
    for first in range(0, n_columns, 4):
        kappas = shapes = rates = quad(1.0, 1.0, 1.0, 1.0)
        for lane in range(min(n_columns - first, 4)):
            real, is_here = columns[first + lane] - net.n_discrete, lanes == lane
            _, kappa, shape, rate = posterior_of(net, real, moment[0], moment[1], moment[2])
            kappas, shapes = select(is_here, kappa, kappas), select(is_here, shape, shapes)
            rates, moment = select(is_here, rate, rates), shifted(moment, 3)
        value += sum_of(log_gamma(shapes) - shapes * precise_log(rates) - 0.5 * precise_log(kappas))
    return value


@routine
def real_log_evidence(net: Network, real: int, n: float, total: float, squares: float) -> float:
    _, kappa, shape, rate = posterior_of(net, real, n, total, squares)
    _, prior_kappa, prior_shape, prior_rate = posterior_of(net, real, 0.0, 0.0, 0.0)
    gain = math.lgamma(shape) - math.lgamma(prior_shape) + prior_shape * math.log(prior_rate)
    return gain - shape * math.log(rate) - 0.5 * (math.log(kappa / prior_kappa) + n * math.log(2.0 * math.pi))
