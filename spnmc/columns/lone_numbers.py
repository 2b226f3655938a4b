"""Encode one number. NumPy spends about a hundred calls on that, each far longer than its arithmetic.

So the usual number of the usual kind follows the column's maps in plain floats, and the column does the rest.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from itertools import accumulate

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.kinds.number import WIDE, Number
from spnmc.columns.maps import normal
from spnmc.columns.maps.heaps import REACH

Encoding = tuple[list[float], float]  # a number's cells, and the log Jacobian
_LARGEST = 1e100


class NumberEncoder:
    """`Column.encode_scored`, for one number at a time."""

    def __init__(self, column: Column) -> None:
        self._column, self._maps = column, _Maps(column) if type(column) is Number else None

    def __call__(self, number: float) -> Encoding:
        if self._maps and (found := self._maps.encode(number)):
            return found
        cells, log_jacobian = self._column.encode_scored(np.array([number]))
        return [float(own[0]) for own in cells], 0.0 if math.isnan(number) else float(
            np.ravel(log_jacobian)[0]
        )


class _Maps:
    def __init__(self, column: Number) -> None:
        self.column, self.ruler, self.warp = column, column.ruler, column.warp
        self.unit, self.plain_share = 10.0**self.ruler.decimals, 1.0 - sum(s for _, s in self.ruler.roundings)
        self.special = {*column.atoms, *column.heaps.values}
        self.cuts = self.ruler.without(list(self.special)).cuts
        self.taken = [0.0, *accumulate(self._width(self._index(cut)) for cut in self.cuts)]
        self.before = [0.0, *accumulate(column.heaps.shares)]
        self.levels = [float(len(column.atoms))] * bool(column.atoms) + [math.nan] * bool(column.n_sources)

    def encode(self, number: float) -> Encoding | None:
        """None for an atom, a heap, a hole, and a number at a bound or far out."""
        if not abs(number) * self.unit < _LARGEST:
            return None
        column, mark = self.column, self._number(self._index(number)) if self.ruler.every else number
        if not column.low < mark < column.high or mark in self.special or number in self.special:
            return None
        place, width = self._span(mark)
        first = self._score(place, mark)
        last = self._score(place + width, mark) if width else first
        if first is None or last is None:
            return None
        (start, log_slope), end = first, last[0]
        z, size = start + (end - start) * 0.5, end - start
        if size > WIDE and abs(z) < 2:
            low, high = normal.below_one(start), normal.below_one(end)
            z = normal.quantile_of_one(low + (high - low) * 0.5)
            log_size = math.log(high - low) + 0.5 * (z * z + math.log(math.tau))
        else:
            log_size = math.log(size) if size > 1e-6 else log_slope + math.log((width or 1.0) / column.scale)
        return [*self.levels, z], log_size

    def _index(self, number: float) -> int:
        return round((number * self.unit - self.ruler.first) / self.ruler.every)

    def _number(self, index: float) -> float:
        return (self.ruler.first + float(index) * self.ruler.every) / self.unit

    def _width(self, index: int) -> float:
        return self.plain_share + sum(s * m * (index % m == 0) for m, s in self.ruler.roundings)

    def _span(self, mark: float) -> tuple[float, float]:
        if not self.ruler.every:
            return mark, 0.0
        index = self._index(mark)
        start = self.plain_share * index + sum(
            s * m * (math.ceil(index / m) - 0.5) for m, s in self.ruler.roundings
        )
        place = self._number(start - self.taken[bisect_left(self.cuts, mark)] - 0.5 * self.plain_share)
        return place, self._width(index) * self.ruler.step

    def _score(self, place: float, mark: float) -> tuple[float, float] | None:
        """z, and the logarithm of its slope."""
        warp, y = self.warp, (place - self.column.centre) / self.column.scale
        if not abs(y) < _LARGEST:
            return None
        t, slope = (y, 1.0) if warp.left is None and warp.right is None else self._bend(y)
        piece = bisect_left(warp.knots, t, 1, len(warp.knots) - 1) - 1
        rise = (warp.scores[piece + 1] - warp.scores[piece]) / (warp.knots[piece + 1] - warp.knots[piece])
        smooth = warp.scores[piece] + (t - warp.knots[piece]) * rise
        if not abs(smooth) < REACH:
            return None
        if not self.column.heaps.values:
            return smooth, math.log(slope * rise)
        rest, before = 1.0 - self.before[-1], self.before[bisect_left(self.column.heaps.values, mark)]
        z = normal.quantile_of_one(rest * normal.below_one(smooth) + before)
        return z, math.log(slope * rise * rest) + 0.5 * (z * z - smooth * smooth)

    def _bend(self, y: float) -> tuple[float, float]:
        warp, t, slope = self.warp, 0.0, 0.0
        for pole in warp.left, warp.right:
            if pole is not None:
                t += math.asinh((y - pole) / warp.softness)
                slope += 1 / math.hypot(y - pole, warp.softness)
        if not warp.power:
            return t, slope
        return math.sinh(warp.power * t) / warp.power, slope * math.cosh(warp.power * t)
