"""Logarithms and exponentials of whole vectors, which Numba's own do not vectorise."""

import math

from spnmc.kernels.base.jit import inline
from spnmc.kernels.base.simd import Vec, fma, reinterpret, select, to_float32, to_float64

LOG2_E = math.log2(math.e)
ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, held in the lowest bits
NEGLIGIBLE = -100.0  # log2; smaller values are raised to it, since subnormal numbers are slow
C1, C2, C3, C4, C5 = 0.693146856, 0.240222380, 0.0555089295, 0.00967169794, 0.00132186725


@inline
def maximum(left: Vec, right: Vec) -> Vec:
    return select(left > right, left, right)


@inline
def split(x: Vec) -> tuple[Vec, Vec]:
    """Positive float32 x as (m, e), with x = m * 2**e and sqrt(1/2) <= m < sqrt(2)."""
    bits = reinterpret(x)
    exponent = (bits - 0x3F3504F3) >> 23
    return reinterpret(bits - (exponent << 23)), to_float32(exponent)


@inline
def _log2_series(s: Vec, exponent: Vec) -> Vec:
    """exponent + log2 m, by log m = 2 (s + s^3/3 + s^5/5 + ...), where s = (m - 1) / (m + 1)."""
    square = s * s
    series = fma(fma(square, 2 * LOG2_E / 7, 2 * LOG2_E / 5), square, 2 * LOG2_E / 3)
    return fma(fma(series, square, 2 * LOG2_E), s, exponent)


@inline
def log2(x: Vec) -> Vec:
    """For float32."""
    mantissa, exponent = split(x)
    return _log2_series((mantissa - 1.0) / (mantissa + 1.0), exponent)


@inline
def log2_of_ratio(top: Vec, bottom: Vec) -> Vec:
    """For positive float32, with one division. The difference of their bits gives the exponent."""
    exponent = (reinterpret(top) - reinterpret(bottom) + 2**22) >> 23
    near = reinterpret(reinterpret(top) - (exponent << 23))
    return _log2_series((near - bottom) / (near + bottom), to_float32(exponent))


@inline
def log2_of_one_plus(excess: Vec) -> Vec:
    """For float32. A large factor would magnify the rounding of 1 + excess, so its loss is added back."""
    excess = select(excess < 1e37, excess, 1e37)
    rounded = excess + 1.0
    return fma((excess - (rounded - 1.0)) / rounded, LOG2_E, log2(rounded))


@inline
def exp2_near_zero(x: Vec) -> Vec:
    """For float32 x in [-1/2, 1/2], by a least-squares polynomial."""
    return fma(fma(fma(fma(fma(x, C5, C4), x, C3), x, C2), x, C1), x, 1.0)


@inline
def exp2(x: Vec) -> Vec:
    """For float32 x below 127."""
    x = select(x > NEGLIGIBLE, x, NEGLIGIBLE)
    rounded = x + ROUNDER
    power = exp2_near_zero(x - (rounded - ROUNDER))
    return reinterpret(reinterpret(power) + (reinterpret(rounded) << 23))


@inline
def precise_log(x: Vec) -> Vec:
    """The natural logarithm of float64, by the series of `log2`."""
    bits = reinterpret(x)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = reinterpret(bits - (exponent << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = fma(fma(fma(square, 2 / 15, 2 / 13), square, 2 / 11), square, 2 / 9)
    series = fma(fma(fma(fma(series, square, 2 / 7), square, 2 / 5), square, 2 / 3), square, 2.0)
    return fma(series, s, to_float64(exponent) * math.log(2.0))


@inline
def log_gamma(x: Vec) -> Vec:
    """log Gamma(x) of float64 up to a constant, by Stirling's series at x + 4."""
    z = x + 4.0
    inverse = 1.0 / z
    square = inverse * inverse
    tail = fma(fma(fma(square, -1 / 1680, 1 / 1260), square, -1 / 360), square, 1 / 12) * inverse
    return fma(z - 0.5, precise_log(z), tail - z) - precise_log(x * (x + 1.0) * (x + 2.0) * (x + 3.0))
