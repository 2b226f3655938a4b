"""Dates and timestamps, with a cell for the weekday and one for the hour beside the real cell."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.kinds.number import Number
from spnmc.columns.maps.ruler import fit_step
from spnmc.columns.notations.moments import DAY, Moment
from spnmc.columns.ordered import Box
from spnmc.columns.profile import Profile

HOUR, WEEK = 3600, 7 * DAY
FEWEST_PERIODS = 8
WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from 1970-01-01


@dataclass(frozen=True)
class Calendar(Number):
    """Time is cut into periods, and those into slots. A moment's *phase* is its slot's place in a period.

    The real cell holds the rest: which period, and how far into the slot, stretched to a period's length.
    """

    tag = "calendar"

    period: int = WEEK  # or a day
    slot: int = DAY  # or whole hours

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        if (
            not profile.may_be_quantity
            or not isinstance(profile.notation, Moment)
            or profile.notation.monthly
        ):
            return None
        outline = cls.outline(profile)
        distinct, counts = np.unique(np.setdiff1d(profile.numbers, outline.atoms), return_counts=True)
        if len(distinct) < 30:
            return None
        step, span = fit_step(distinct, counts).step, distinct[-3] - distinct[2]
        period, slot = WEEK if span >= FEWEST_PERIODS * WEEK else DAY, round(max(step, HOUR))
        if (
            span < FEWEST_PERIODS * DAY
            or slot >= period
            or DAY % slot
            or (step and round(slot / step, 6) % 1)
        ):
            return None
        return replace(outline, period=period, slot=slot).fitted(profile.numbers)

    def _with_heaps(self, distinct: np.ndarray, counts: np.ndarray) -> Self:
        return self

    @cached_property
    def _origin(self) -> float:
        """The start of a period: of the first one, if there is a bound."""
        offset = self.ruler.first / 10**self.ruler.decimals
        return offset + (self.slot * ((self.low - offset) // self.slot) if math.isfinite(self.low) else 0)

    @property
    def _n_slots(self) -> int:
        return self.period // self.slot

    @property
    def _phase_counts(self) -> list[int]:
        return [count for count in (self.period // DAY, DAY // self.slot) if count > 1]

    def _phases(self, numbers: np.ndarray) -> list[np.ndarray]:
        return list(np.unravel_index((numbers // self.slot % self._n_slots).astype(int), self._phase_counts))

    def _offset(self, phase: np.ndarray) -> np.ndarray:
        """From the start of a period to that of each phase's slot."""
        return (phase - self._origin // self.slot) % self._n_slots * self.slot

    def _span(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        since = numbers - self._origin
        starts = self._origin + since // self.period * self.period + since % self.slot * self._n_slots
        return starts, np.full(len(numbers), self.step * self._n_slots)

    @cached_property
    def _ends(self) -> np.ndarray:
        periods = (self.high - self._origin) // self.period + 1 if math.isfinite(self.high) else math.inf
        return np.array(
            [self._origin if math.isfinite(self.low) else -math.inf, self._origin + periods * self.period]
        )

    @property
    def _log_stretch(self) -> float:
        return 0.0 if self.step else math.log(self._n_slots)

    def curve(self, z: np.ndarray) -> np.ndarray:
        return (self._place_at(z) - self.step / 2).clip(self.low, self.high)

    def _decode_others(self, cells: np.ndarray) -> np.ndarray:
        counts, first = self._phase_counts, bool(self.atoms)
        phase = np.ravel_multi_index(
            tuple(np.nan_to_num(cells[first : first + len(counts)]).astype(int)), counts, "clip"
        )
        numbers = self._moments(self._place_at(cells[-1].astype(float)), self._offset(phase))
        numbers += self.period * np.ceil((self.low - numbers).clip(0) / self.period)
        return numbers - self.period * np.ceil((numbers - self.high).clip(0) / self.period)

    def _moments(self, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        periods, into = np.divmod(places - self._origin, self.period)
        start = self._origin + periods * self.period + offsets
        return self.ruler.snap(start + into / self._n_slots - 0.499 * self.step)

    def _z_before(self, edges: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """[edges, slots]: the z below which the moments in each slot of a period come before each edge."""
        periods, into = np.divmod(edges[:, None] - self._origin, self.period)
        places = self._origin + periods * self.period + (into - offsets).clip(0, self.slot) * self._n_slots
        return self._smooth(places.ravel())[0].reshape(places.shape)

    @cached_property
    def slot_levels(self) -> np.ndarray:
        """[slots, phase cells]: the levels of each slot of a period, in the order of time."""
        return np.transpose(self._phases(self._origin + self.slot * np.arange(self._n_slots)))

    def z_through_by_slot(self, numbers: np.ndarray) -> np.ndarray:
        """[numbers, slots]: `z_through`, for the moments in each slot of a period."""
        marks = self.ruler.floor(numbers)
        z = self._z_before(marks + self.step, self.slot * np.arange(self._n_slots))
        return np.where(marks[:, None] < self.low, -np.inf, np.where(marks[:, None] >= self.high, np.inf, z))

    def _untamed_place_at(self, z: np.ndarray) -> np.ndarray:
        return replace(self, reach=(-math.inf, math.inf))._place_at(z).clip(*self.notation.limits)

    def period_around(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The z of the start and of the end of each z's period."""
        start = self._origin + (self._untamed_place_at(z) - self._origin) // self.period * self.period
        return self._smooth(start)[0], self._smooth(start + self.period)[0]

    def moments_at(self, z: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Unlike `decode`, this never falls as z rises."""
        return self._moments(self._untamed_place_at(z), self.slot * slots).clip(self.low, self.high)

    def _boxes_of_others(self, low: float, high: float) -> list[Box]:
        """Within one phase z rises with time, so each has an interval. Phases that agree share a box."""
        low, high = self.ruler.inside(max(low, self.low), min(high, self.high))
        offsets, ends = self._offset(np.arange(self._n_slots)), []
        for edge, is_open, side in (low, low <= self.low, -1), (high + self.step, high >= self.high, 1):
            open_ends = np.full(len(offsets), side * math.inf)
            ends.append(open_ends if is_open else self._z_before(np.array([edge]), offsets)[0])
        groups: dict[Any, set[int]] = defaultdict(
            set
        )  # of phases, then by their last cell, then by the first
        for phase, interval in enumerate(zip(ends[0].tolist(), ends[1].tolist(), strict=True)):
            if low <= high and interval[0] < interval[1]:
                groups[interval, phase // self._phase_counts[-1]].add(phase % self._phase_counts[-1])
        days: dict[Any, set[int]] = defaultdict(set)
        for (interval, day), levels in groups.items():
            days[interval, frozenset(levels)].add(day)
        first, n_cells = bool(self.atoms), len(self._phase_counts)
        return [
            {**dict(enumerate([own, set(levels)][-n_cells:], first)), len(self.cells) - 1: interval}
            for (interval, levels), own in days.items()
        ]

    def level_names(self, cell: int) -> Sequence[Any]:
        hours = [f"{start // HOUR}:00" for start in range(0, DAY, self.slot)]
        names = [WEEKDAYS] * (self.period == WEEK) + [hours] * (self.slot < DAY)
        place = cell - bool(self.atoms)
        return names[place] if 0 <= place < len(names) else super().level_names(cell)

    def is_valid(self) -> bool:
        are_slots = HOUR <= self.slot < self.period and DAY % self.slot == 0 and self.period in (DAY, WEEK)
        return super().is_valid() and are_slots and not self.heaps.values
