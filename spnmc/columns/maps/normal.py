"""The standard normal's distribution function and its inverse, from one table, so that they agree exactly."""

from __future__ import annotations

import math
from bisect import bisect_right

import numpy as np

_Z = np.linspace(-7.5, 7.5, 1921)
_BELOW = np.array([0.5 * math.erfc(-z / math.sqrt(2)) for z in _Z])
_LISTS = _Z.tolist(), _BELOW.tolist()


def below(z: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.interp(z, _Z, _BELOW))


def quantile(share: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.interp(share, _BELOW, _Z))


def below_one(z: float) -> float:
    return _between(z, *_LISTS)


def quantile_of_one(share: float) -> float:
    return _between(share, *_LISTS[::-1])


def _between(x: float, knots: list[float], heights: list[float]) -> float:
    """`np.interp`, which takes far longer for one number."""
    x = min(max(x, knots[0]), knots[-1])
    left = min(bisect_right(knots, x), len(knots) - 1) - 1
    return heights[left] + (heights[left + 1] - heights[left]) / (knots[left + 1] - knots[left]) * (
        x - knots[left]
    )


def log_density(z: np.ndarray) -> np.ndarray:
    return -0.5 * (z * z + math.log(math.tau))
