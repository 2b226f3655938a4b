"""Random numbers by SplitMix64, whose whole state is the `random_state` field of any struct."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import Vec, fma, lane_places, to_float32

Stream = Any  # a struct with a `random_state`
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # unsigned, since LLVM assumes that signed numbers never wrap


@inline
def scramble(word: Any) -> Any:
    bits = np.uint64(word)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_bits(stream: Stream) -> Any:
    stream.random_state = np.int64(np.uint64(stream.random_state) + GOLDEN)
    return scramble(stream.random_state)


@inline
def _fraction(bits: Any) -> float:
    return (np.int64(np.uint64(bits) >> np.uint64(12)) + 0.5) * 2.0**-52  # type: ignore[return-value]


@inline
def uniform(stream: Stream) -> float:
    """Strictly between 0 and 1."""
    return _fraction(random_bits(stream))


@inline
def _scramble_lanes(bits: Vec) -> Vec:
    """MurmurHash3's finaliser, a bijection of 32 bits."""
    bits = (bits ^ (bits >> 16 & 0xFFFF)) * np.int32(0x85EBCA6B - 2**32)
    bits = (bits ^ (bits >> 13 & 0x7FFFF)) * np.int32(0xC2B2AE35 - 2**32)
    return bits ^ (bits >> 16 & 0xFFFF)


@inline
def uniform_lanes(stream: Stream) -> Vec:
    """A float32 for each lane, strictly between 0 and 1: its number, scrambled under two random keys."""
    keys = np.int64(random_bits(stream))
    bits = _scramble_lanes(_scramble_lanes(lane_places() + np.int32(keys)) + np.int32(keys >> 32))
    return fma(to_float32(bits & 2**23 - 1), 2.0**-23, 2.0**-24)


@routine
def normal(stream: Stream) -> float:
    """Marsaglia's polar method."""
    while True:
        x, y = 2.0 * uniform(stream) - 1.0, 2.0 * uniform(stream) - 1.0
        radius = x * x + y * y
        if radius < 1.0:
            return x * math.sqrt(-2.0 * math.log(radius) / radius)


@routine
def gamma_variate(stream: Stream, shape: float) -> float:
    """Marsaglia and Tsang's method, for shape >= 1."""
    d = shape - 1.0 / 3.0
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        x = normal(stream)
        root = 1.0 + c * x
        if root > 0.0:
            cube, u = root * root * root, uniform(stream)
            if u < 1.0 - 0.0331 * x**4 or math.log(u) < 0.5 * x * x + d * (1.0 - cube + math.log(cube)):
                return d * cube


@routine
def log_gamma_variate(stream: Stream, shape: float) -> float:
    """The logarithm of a Gamma(shape) draw, which for a small shape would itself underflow."""
    if shape >= 1.0:
        return math.log(gamma_variate(stream, shape))
    return math.log(gamma_variate(stream, shape + 1.0)) + math.log(uniform(stream)) / shape


@routine
def log_beta_variate(stream: Stream, shape: float, count: float) -> float:
    """The logarithm of a Beta(shape, count) draw, for count >= 1."""
    if count == 1.0:
        return math.log(uniform(stream)) / shape
    first = log_gamma_variate(stream, shape)
    return first - math.log(math.exp(first) + gamma_variate(stream, count))
