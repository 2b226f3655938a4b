"""The standard normal's distribution function and its inverse, from one table, so that they agree exactly."""

from __future__ import annotations

import math

import numpy as np

_Z = np.linspace(-7.5, 7.5, 1921)
_BELOW = np.array([0.5 * math.erfc(-z / math.sqrt(2)) for z in _Z])


def below(z: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.interp(z, _Z, _BELOW))


def quantile(share: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.interp(share, _BELOW, _Z))


def log_density(z: np.ndarray) -> np.ndarray:
    return -0.5 * (z * z + math.log(math.tau))
