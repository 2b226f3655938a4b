"""The values that a column can hold, laid end to end on a line, each with a width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spnmc.support.disclosure import FEWEST_ROWS

ROUND_STEPS = tuple(first * 10**power for power in range(13) for first in (5, 10))
STRAYS = 1e-3  # the share of values that may be off the step
_MOST_STEPS = 1e13  # from zero to a value; past this, float64 cannot tell whether it is on a step
_ROUNDNESS_GAIN = 7.0  # nats


@dataclass(frozen=True)
class Ruler:
    """Its marks are (first + k * every) / 10**decimals, or all numbers if `every` is 0.

    A mark's width is one step, but for `roundings`: pairs (m, share) by which that share of the line is given
    to the marks whose k is a multiple of m. The marks in `cuts` are taken out, and the line closes up.
    """

    every: int = 0
    decimals: int = 0
    first: int = 0
    roundings: tuple[tuple[float, ...], ...] = ()
    cuts: tuple[float, ...] = ()

    @property
    def step(self) -> float:
        return self.every / 10.0**self.decimals

    def _index(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.rint((numbers * 10.0**self.decimals - self.first) / self.every).clip(-1e300, 1e300)

    def _number(self, index: np.ndarray) -> np.ndarray:
        return (self.first + index * self.every) / 10.0**self.decimals

    def snap(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest marks."""
        return self._number(self._index(numbers)) + 0.0 if self.every else numbers

    def floor(self, numbers: np.ndarray) -> np.ndarray:
        """The last mark that is at most each number."""
        marks = self.snap(numbers)
        return self.snap(marks - self.step * (marks > numbers + 1e-6 * self.step))

    def inside(self, low: float, high: float) -> tuple[float, float]:
        """The first and the last mark of a closed range."""
        first, last = self.snap(np.array([low, high]).clip(-1e300, 1e300)).tolist()
        slack = 1e-6 * self.step
        ends = [first + self.step * (first < low - slack), last - self.step * (last > high + slack)]
        first, last = self.snap(np.array(ends)).tolist()
        return first if math.isfinite(low) else low, last if math.isfinite(high) else high

    def without(self, numbers: Sequence[float]) -> Ruler:
        on_marks = [x for x, mark in zip(numbers, self.snap(np.array(numbers)), strict=True) if x == mark]
        return replace(self, cuts=tuple(sorted({*self.cuts, *on_marks}))) if self.every else self

    @cached_property
    def _plain_share(self) -> float:
        return 1.0 - sum(share for _, share in self.roundings)

    def _start(self, index: np.ndarray) -> np.ndarray:
        """In steps, before any cut."""
        return self._plain_share * index + sum(s * m * (np.ceil(index / m) - 0.5) for m, s in self.roundings)

    def _width(self, index: np.ndarray) -> np.ndarray:
        plain = np.full(len(index), self._plain_share)
        return plain + sum(share * m * (index % m == 0) for m, share in self.roundings)

    @cached_property
    def _closing(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cut marks' indices, the width of those before each, and where each was on the closed line."""
        index = self._index(np.array(self.cuts))
        taken = np.append(0.0, np.cumsum(self._width(index)))
        return index, taken, self._start(index) - taken[:-1]

    def span(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each number's nearest mark starts on the line, and its width, in the column's unit."""
        if not self.every:
            return numbers, np.zeros(len(numbers))
        index, (cut, taken, _) = self._index(numbers), self._closing
        n_cut = np.searchsorted(cut, index)
        width = self._width(index) * (np.append(cut, np.nan)[n_cut] != index)
        return self._number(self._start(index) - taken[n_cut] - 0.5 * self._plain_share), width * self.step

    def at(self, places: np.ndarray) -> np.ndarray:
        """The number at each place on the line. It rises smoothly, and snaps to the mark that is there."""
        if not self.cuts and not self.roundings:
            return places
        _, taken, closed_at = self._closing
        steps = (places * 10.0**self.decimals - self.first) / self.every + 0.5 * self._plain_share
        steps = steps + taken[np.searchsorted(closed_at, steps, "right")]
        reach = 2 ** math.ceil(math.log2(2 + sum(m * share for m, share in self.roundings)))
        index = np.floor(steps) - reach
        for jump in 2.0 ** np.arange(math.log2(reach), -1, -1):
            index += jump * (self._start(index + jump) <= steps)
        return self._number(
            index + ((steps - self._start(index)) / self._width(index)).clip(0.01, 0.99) - 0.5
        )

    def is_valid(self) -> bool:
        are_pairs = all(len(pair) == 2 and 2 <= pair[0] <= 1e15 and pair[1] > 0 for pair in self.roundings)
        is_plain = not (self.roundings or self.cuts)
        return (
            0 <= self.every < 2**63
            and abs(self.first) < 2**63
            and 0 <= self.decimals <= 290
            and are_pairs
            and self._plain_share > 0
            and bool(self.every or is_plain)
            and bool(np.isfinite(self.cuts).all() and (np.diff(self.cuts) > 0).all())
        )


def fit_step(distinct: np.ndarray, counts: np.ndarray, grain: int = 1) -> Ruler:
    """The coarsest marks that hold nearly all values. Few values are believed to keep only to `grain`."""
    typical = float(np.abs(distinct[[len(distinct) // 10, -1 - len(distinct) // 10]]).max()) or 1.0
    is_float32 = typical < 1e30 and bool((distinct.clip(-1e38, 1e38).astype(np.float32) == distinct).all())
    fewest = max(0, -math.ceil(math.log10(typical)))
    some = distinct[:: 1 + len(distinct) // 16]
    for decimals in range(fewest, min(math.floor(math.log10(_MOST_STEPS) - math.log10(typical)), 290) + 1):
        error = 1.2e-7 if is_float32 and typical * 10.0**decimals < 1e5 else 1e-15
        if 2 * _is_whole(some, decimals, error).sum() < len(some):
            continue
        is_on = _is_whole(distinct, decimals, error)
        if counts[~is_on].sum() <= STRAYS * counts.sum():
            is_on &= np.abs(distinct) < 2**53 / 10.0**decimals
            whole = np.rint(distinct[is_on] * 10.0**decimals).astype(np.int64)
            return _coarsest(whole, counts[is_on], decimals, grain)
    return Ruler()


def _coarsest(whole: np.ndarray, counts: np.ndarray, decimals: int, grain: int) -> Ruler:
    if len(whole) < 8:
        return Ruler(int(np.gcd.reduce(np.append(whole, grain))), decimals)
    common = whole[counts >= FEWEST_ROWS]
    every = int(np.gcd.reduce(np.diff(common))) if len(common) >= 8 else 0
    if not every or counts[(whole - common[0]) % every != 0].sum() > STRAYS * counts.sum():
        every, common = int(np.gcd.reduce(np.diff(whole))), whole
    return Ruler(every, decimals, int(common[0]) % every) if every else Ruler(1, decimals)


def _is_whole(numbers: np.ndarray, decimals: int, error: float) -> np.ndarray:
    scaled = numbers.clip(-1e17 / 10.0**decimals, 1e17 / 10.0**decimals) * 10.0**decimals
    return np.abs(scaled - np.rint(scaled)) <= error * np.abs(scaled) + 1e-9


def with_roundings(
    ruler: Ruler, distinct: np.ndarray, weights: np.ndarray, round_steps: Sequence[int]
) -> Ruler:
    """Widen the multiples of each round number that values favour."""
    if not ruler.every or ruler.first or len(distinct) < 20:
        return ruler
    index = ruler._index(distinct)
    spread = index[-1 - len(index) // 10] - index[len(index) // 10]
    multiples, totals = [1], [float(weights.sum())]
    for m in (size // ruler.every for size in round_steps if size % ruler.every == 0):
        if m > multiples[-1] and m % multiples[-1] == 0 and 2 * m <= spread:
            total, chance = float(weights[index % m == 0].sum()), multiples[-1] / m
            is_favoured = total > max(1.3 * chance * totals[-1], FEWEST_ROWS)
            # Repeats of a value are not independent evidence.
            evidence = totals[-1] * len(index) / totals[0]
            if is_favoured and evidence * divergence(total / totals[-1], chance) > _ROUNDNESS_GAIN:
                multiples.append(m)
                totals.append(total)
    sizes = np.array(multiples, float)
    # Rows for each mark that is a multiple of one size, and not of the next.
    rates = np.maximum.accumulate((0.5 - np.diff(totals, append=0)) / -np.diff(1 / sizes, append=0))
    shares = np.diff(rates, prepend=0) / sizes
    pairs = zip(sizes[1:].tolist(), (shares[1:] / shares.sum()).tolist(), strict=True)
    return replace(ruler, roundings=tuple((m, share) for m, share in pairs if share > 0))


def divergence(share: np.ndarray | float, chance: np.ndarray | float) -> np.ndarray:
    """Kullback and Leibler's, of one coin from another."""
    p, q = np.clip(share, 1e-12, 1 - 1e-12), np.clip(chance, 1e-12, 1 - 1e-12)
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
