"""Values that are far commoner than their neighbours, each with a stretch of z as wide as its share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spnmc.columns.maps import normal
from spnmc.columns.maps.ruler import Ruler
from spnmc.support.disclosure import FEWEST_ROWS

MOST_HEAPS = 1000
SPIKE_SHARE, LARGE_SPIKE_SHARE, LARGE_SPIKE_ROWS = 0.02, 0.2, 200
CAP_SHARE, CAP_ROWS = 0.002, 20
SPIKE_HEIGHT = 8  # times what its neighbours suggest
_NEIGHBOURS = 4  # on each side
REACH = 6.0  # of z: further out, a normal's tail has no room for a heap


@dataclass(frozen=True)
class Heaps:
    """A mixture of these values and of the others, whose *smooth* scores are standard normal.

    z is the normal quantile of the mixture's distribution function.
    """

    values: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array(self.values)

    @cached_property
    def _before(self) -> np.ndarray:
        return np.append(0.0, np.cumsum(self.shares))

    @property
    def _rest(self) -> float:
        return 1.0 - float(self._before[-1])

    def forward(self, smooth: np.ndarray, n_below: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """z of smooth scores that have this many heaps below them, and the logarithm of its slope."""
        near = smooth.clip(-REACH, REACH)
        z = normal.quantile(self._rest * normal.below(near) + self._before[n_below])
        is_outside = n_below == np.where(smooth < 0, 0, len(self.values))
        log_slope = math.log(self._rest) + 0.5 * (z * z - np.where(is_outside, near, smooth) ** 2)
        return z + is_outside * (smooth - near), np.where(is_outside & (smooth != near), 0.0, log_slope)

    def backward(self, z: np.ndarray, own_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each z's smooth score, and the heaps on either side, which are the same if it is in one.

        `own_scores` are the heaps' smooth scores.
        """
        share = normal.below(z)
        starts = self._rest * normal.below(own_scores.clip(-REACH, REACH)) + self._before[:-1]
        n_started = np.searchsorted(starts, share, "right")
        is_heap = share < np.append(0.0, starts + self.shares)[n_started]
        smooth = normal.quantile((share - self._before[n_started]) / self._rest)
        first, last = self.forward(np.array([-REACH, REACH]), np.array([0, len(self.values)]))[0]
        smooth = np.where(z < first, z - first - REACH, np.where(z > last, z - last + REACH, smooth))
        sides = np.r_[-np.inf, self.numbers, np.inf]
        return smooth, sides[n_started], sides[n_started + ~is_heap]

    def reweighted(self, log_factors: np.ndarray, own_scores: np.ndarray) -> Heaps:
        """With their shares times these factors, and without those whose smooth scores are out of reach."""
        kept = np.abs(own_scores) < REACH - 1
        shares = np.array(self.shares) * np.exp(log_factors.clip(-20, 0))
        return Heaps(tuple(self.numbers[kept].tolist()), tuple(shares[kept].tolist()))

    def is_valid(self) -> bool:
        return (
            len(self.values) == len(self.shares)
            and bool(np.isfinite(self.numbers).all() and (np.diff(self.numbers) > 0).all())
            and all(share > 0 for share in self.shares)
            and self._rest > 0
        )


def expected_counts(ruler: Ruler, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The rows that each value would have if it were like its neighbours, of which a few may be heaps."""
    if not ruler.every or len(distinct) < 2:
        return np.zeros(len(distinct))
    (starts, widths), places = ruler.span(distinct), np.arange(len(distinct))
    first, last = (places - _NEIGHBOURS).clip(0), (places + _NEIGHBOURS).clip(0, len(distinct) - 1)
    windows = sliding_window_view(np.pad(counts, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
    typical = np.median(np.delete(windows, _NEIGHBOURS, axis=1), axis=1)
    room = np.maximum(starts[last] + widths[last] - starts[first] - widths, ruler.step)
    smooth = typical * (last - first) * widths / room
    # On a steep slope, or a narrow peak, the next marks say more than the median does.
    beside = np.where(np.diff(distinct) < 1.5 * ruler.step, 1, 0)
    before, after = np.append(0, beside * counts[:-1]), np.append(beside * counts[1:], 0)
    before[0], after[-1] = after[0], before[-1]
    return np.maximum(smooth, np.sqrt(before * after))


def surplus(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Each count's log Poisson likelihood ratio, less what the luckiest value would get by chance."""
    ratio = np.maximum(counts / np.maximum(expected, 1e-9), 1)
    gain = counts * (np.log(ratio) - 1 + 1 / ratio) - math.log(len(counts)) - 2
    return np.where(counts >= FEWEST_ROWS, gain, -np.inf)


def fit_heaps(ruler: Ruler, distinct: np.ndarray, counts: np.ndarray) -> Heaps:
    if counts.max() < FEWEST_ROWS:
        return Heaps()
    expected = expected_counts(ruler, distinct, counts)
    gain = np.where(counts > 1.5 * expected, surplus(counts, expected), -np.inf)
    chosen = np.sort(np.argsort(-gain, kind="stable")[: min((gain > 0).sum(), MOST_HEAPS)])
    return Heaps(tuple(distinct[chosen].tolist()), tuple((counts[chosen] / (counts.sum() + 1)).tolist()))


def find_spikes(ruler: Ruler, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Values so common, and so unlike their neighbours, that they are cases of their own."""
    expected, shares = expected_counts(ruler, distinct, counts), counts / counts.sum()
    is_special = (distinct == 0) | (distinct == distinct[0]) | (distinct == distinct[-1])  # a floor or a cap
    # An atom has no z to follow a slope by, so an ordinary value needs rows enough to do without.
    is_large = (shares >= LARGE_SPIKE_SHARE) | (counts >= LARGE_SPIKE_ROWS)
    is_spike = (shares >= SPIKE_SHARE) & (counts >= SPIKE_HEIGHT * expected) & (is_special | is_large)
    is_spike |= is_special & (shares >= 0.3) & (counts >= 3 * expected)
    # A cap far out in a tail holds few of the rows, but much of the mean.
    is_spike |= (
        is_special & (shares >= CAP_SHARE) & (counts >= CAP_ROWS) & (counts >= SPIKE_HEIGHT * expected)
    )
    return distinct[is_spike & (surplus(counts, expected) > 0)]
