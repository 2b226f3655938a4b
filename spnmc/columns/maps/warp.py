"""A smooth, rising map of the whole line, under which a column is roughly standard normal."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

FAR = 20.0  # past this, z grows as a logarithm, so that a gross error cannot wreck a leaf or a float32
_FAR_SCALE = 4.0
_LARGEST = 1e290


def rooted(t: np.ndarray, slope: np.ndarray, power: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    return np.sinh(power * t) / power, slope * np.cosh(power * t)


@dataclass(frozen=True)
class Warp:
    """z is piecewise linear in t = asinh((y - left) / softness) - asinh((right - y) / softness).

    A term whose pole is None is left out; with neither, t = y. One term with little softness is a logarithm,
    and two are a logit. With a `power`, t becomes sinh(power * t) / power, which makes a logarithm a root.
    The first and the last piece go on for ever.
    """

    left: float | None = None
    right: float | None = None
    softness: float = 1.0
    power: float = 0.0
    knots: tuple[float, ...] = (0.0, 1.0)  # of t
    scores: tuple[float, ...] = (0.0, 1.0)  # z at each knot

    @cached_property
    def _pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        knots, scores = np.array(self.knots), np.array(self.scores)
        return knots, scores, np.diff(scores) / np.diff(knots)

    def bend(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """t, and its slope."""
        if self.left is None and self.right is None:
            return y, np.ones(len(y))
        t, slope = np.zeros((2, len(y)))
        for pole, sign in (self.left, 1), (self.right, -1):
            if pole is not None:
                distance = (sign * (y - pole)).clip(-_LARGEST * self.softness, _LARGEST * self.softness)
                t += sign * np.arcsinh(distance / self.softness)
                slope += 1 / np.hypot(distance, self.softness)
        return rooted(t, slope, self.power) if self.power else (t, slope)

    def _unbend(self, t: np.ndarray) -> np.ndarray:
        if self.left is None and self.right is None:
            return t
        t = (np.arcsinh(self.power * t) / self.power if self.power else t).clip(-600, 600)
        if self.left is None:
            return self.right + self.softness * np.sinh(t)
        if self.right is None:
            return self.left + self.softness * np.sinh(t)
        # sinh(a) + sinh(b) = 2 sinh((a + b) / 2) cosh((a - b) / 2), and a - b = t
        middle = np.arcsinh((self.right - self.left) / self.softness / (2 * np.cosh(t / 2)))
        return self.left + self.softness * np.sinh(middle + t / 2)

    def forward(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """z, and the logarithm of its slope."""
        (t, slope), (knots, scores, slopes) = self.bend(y.clip(-_LARGEST, _LARGEST)), self._pieces
        piece = np.searchsorted(knots[1:-1], t)
        z, log_slope = scores[piece] + (t - knots[piece]) * slopes[piece], np.log(slope * slopes[piece])
        if (is_far := np.abs(z) > FAR).any():
            beyond = np.log1p((np.abs(z[is_far]) - FAR) / _FAR_SCALE)
            z[is_far] = np.sign(z[is_far]) * (FAR + _FAR_SCALE * beyond)
            log_slope[is_far] -= beyond
        return z, log_slope

    def backward(self, z: np.ndarray) -> np.ndarray:
        knots, scores, slopes = self._pieces
        z = z.clip(-FAR, FAR) + np.sign(z) * _FAR_SCALE * np.expm1(
            ((np.abs(z) - FAR) / _FAR_SCALE).clip(0, 670)
        )
        piece = np.searchsorted(scores[1:-1], z)
        return self._unbend(knots[piece] + (z - scores[piece]) / slopes[piece])

    def is_valid(self) -> bool:
        poles = [pole for pole in (self.left, self.right) if pole is not None]
        return (
            2 <= len(self.knots) == len(self.scores)
            and all(map(math.isfinite, (*poles, self.softness, *self.knots, *self.scores)))
            and self.softness > 0
            and 0 <= self.power < 1
            and all((np.diff(rising) > 0).all() for rising in (poles, self.knots, self.scores))
        )
