"""A number or a date that is never before another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.kinds.calendar import Calendar
from spnmc.columns.ordered import Ordered
from spnmc.columns.relations.relation import Draft, Relation, pairs, quantities, screened
from spnmc.support.disclosure import FEWEST_ROWS

MOST_ORDERS = 200
_CHANCE_BREACHES = 15  # rows that would be out of order if the two columns were independent
_GAP_GROUPS = 32


@dataclass(frozen=True)
class Order(Relation):
    """Its members are the earlier and the later. `gaps` are the means of equal groups of the sorted gaps."""

    tag = "order"

    gaps: tuple[float, ...] = ()
    least: float = 0.0  # gap: 0, or one step
    is_tight: bool = False  # gaps are finer than the cells can follow, so all are drawn from `gaps`

    def mend(self, draft: Draft) -> None:
        earlier, later = self.members
        gap = draft.numbers[later] - draft.numbers[earlier]
        if self.is_tight:
            is_off, gap = np.ones(len(gap), bool), self._drawn_gaps(draft, gap)
        else:
            is_off, gap = gap < self.least / 2, np.maximum(-gap * (draft.rng is not None), self.least)
        draft.put(later, is_off, draft.nearest(later, draft.numbers[earlier] + gap))
        is_off &= ~draft.is_free[later] | (draft.numbers[later] - draft.numbers[earlier] < self.least / 2)
        draft.put(earlier, is_off, draft.nearest(earlier, draft.numbers[later] - gap))

    def breaches(self, columns: Sequence[Column], numbers: Sequence[np.ndarray]) -> np.ndarray:
        return numbers[self.members[1]] - numbers[self.members[0]] < self.least / 2

    def _drawn_gaps(self, draft: Draft, found: np.ndarray) -> np.ndarray:
        places = draft.uniform() * len(self.gaps) - 0.5
        drawn = np.interp(places, np.arange(len(self.gaps)), self.gaps).clip(self.least)
        column = draft.columns[self.members[1]]
        if draft.rng is None or not isinstance(column, Calendar) or np.median(self.gaps) < 2 * column.slot:
            return drawn
        in_phase = found + column.period * np.rint(
            (drawn - found) / column.period
        )  # keeps the weekday and hour
        is_likely = (in_phase >= max(self.gaps[0] - column.step / 2, self.least)) & (
            in_phase <= self.gaps[-1]
        )
        return np.where(is_likely, in_phase, drawn)

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[0]} {'<' if self.least else '<='} {names[1]}"

    def is_valid(self) -> bool:
        are_finite = all(map(math.isfinite, (*self.gaps, self.least)))
        return len(self.members) == 2 and are_finite and self.is_tight == bool(self.gaps)


def find_orders(
    columns: Sequence[Column], sample: Sequence[np.ndarray], tied: set[tuple[int, int]]
) -> list[Order]:
    chosen = quantities(columns)
    found: list[Order] = []
    for distance, first, second in pairs(screened(sample, chosen)):
        for sign, is_kept in (1, ~(first > second).any(axis=1)), (-1, ~(first < second).any(axis=1)):
            by_chance = (
                sign * first[is_kept] > sign * np.roll(second[is_kept], first.shape[1] // 2 - 1, 1)
            ).any(1)
            for place in np.flatnonzero(is_kept)[by_chance]:
                earlier, later = (chosen[place], chosen[place + distance])[::sign]
                if len(found) < MOST_ORDERS and (earlier, later) not in tied:
                    found += _checked(earlier, later, columns, sample)
    # A column is mended only after those that it must follow.
    return sorted(found, key=lambda order: [np.nanmean(sample[j]) for j in order.members[::-1]])


def _checked(
    earlier: int, later: int, columns: Sequence[Column], sample: Sequence[np.ndarray]
) -> list[Order]:
    is_seen = ~np.isnan(sample[earlier] + sample[later])
    first, second, own = sample[earlier][is_seen], sample[later][is_seen], (columns[earlier], columns[later])
    if len(gaps := np.sort(second - first)) < _CHANCE_BREACHES:
        return []
    breaches = np.searchsorted(np.sort(second), first).mean()
    if gaps[0] < 0 or gaps[-1] == 0 or breaches < max(_CHANCE_BREACHES, len(gaps) / 50):
        return []
    is_tight = any(isinstance(c, Calendar) and np.median(gaps) < 2 * c.period for c in own)
    # Gaps that thin out well before zero, as in a Gaussian's tail, show no barrier there.
    if not is_tight and gaps[FEWEST_ROWS // 2] > 0.5 * np.median(gaps):
        return []
    step = min(column.step for column in own if isinstance(column, Ordered))
    least = step if gaps[0] > 0 and gaps[FEWEST_ROWS] < 2.5 * step else 0.0
    groups = np.array_split(gaps, min(_GAP_GROUPS, len(gaps) // FEWEST_ROWS)) if is_tight else []
    return [Order((earlier, later), tuple(float(group.mean()) for group in groups), least, is_tight)]
