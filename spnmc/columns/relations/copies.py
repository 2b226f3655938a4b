"""A number that in some rows is exactly another column's, as when a bill is paid in full."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.kinds.number import Number
from spnmc.columns.relations.relation import Draft, Relation, pairs, screened

MOST_SOURCES = 3
LEAST_SHARE, _FEWEST_COPIES, _TIMES_CHANCE = 0.01, 12, 4


@dataclass(frozen=True)
class Copy(Relation):
    """Its first member has one more cell: 0, or the place of the first later member that it equals.

    Training sees that cell and samples obey it. Every other query sums it out.
    """

    tag = "copy"

    def levels(self, columns: Sequence[Column], numbers: Sequence[np.ndarray]) -> np.ndarray:
        """That cell of training rows. An atom is no copy: its own cell says as much."""
        own = _without_atoms(columns[self.members[0]], numbers[self.members[0]])
        levels = np.where(np.isnan(numbers[self.members[0]]), np.nan, 0)
        for place, source in list(enumerate(self.members))[:0:-1]:
            levels[(levels == 0) & np.isnan(numbers[source])] = np.nan
            levels[own == numbers[source]] = place
        return levels

    def mend(self, draft: Draft) -> None:
        target = self.members[0]
        if target not in draft.sources:
            return
        has_z = ~np.isnan(_without_atoms(draft.columns[target], draft.numbers[target]))
        for place, source in enumerate(self.members[1:], 1):
            copied = draft.numbers[source]
            is_usable = draft.nearest(target, copied) == _without_atoms(draft.columns[target], copied)
            draft.put(target, has_z & is_usable & (draft.sources[target] == place), copied)

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[0]} often equals {' or '.join(names[1:])}"

    def is_valid(self) -> bool:
        return len(self.members) >= 2

    def suits(self, columns: Sequence[Column]) -> bool:
        return super().suits(columns) and getattr(columns[0], "n_sources", 0) == len(columns) - 1


def _without_atoms(column: Column, numbers: np.ndarray) -> np.ndarray:
    return np.where(np.isin(numbers, getattr(column, "atoms", ())), np.nan, numbers)


def find_copies(
    columns: Sequence[Column], sample: Sequence[np.ndarray], tied: set[tuple[int, int]]
) -> list[Copy]:
    """A column copies only earlier ones, so there is no cycle."""
    chosen = [j for j, column in enumerate(columns) if type(column) is Number]
    candidates = defaultdict(list)
    for distance, first, second in pairs(screened(sample, chosen)):
        least = max(LEAST_SHARE * first.shape[1] / 2, _FEWEST_COPIES / 2)
        equal, by_chance = (
            (first == np.roll(second, shift, 1)).sum(axis=1) for shift in (0, first.shape[1] // 2)
        )
        for place in np.flatnonzero(equal - by_chance > least + 3 * np.sqrt(by_chance)):
            if (chosen[place], chosen[place + distance]) not in tied:
                candidates[chosen[place + distance]].append(chosen[place])
    copies = [_sources(target, sources, columns, sample) for target, sources in sorted(candidates.items())]
    return [copy for copy in copies if copy.is_valid()]


def _sources(
    target: int, candidates: list[int], columns: Sequence[Column], sample: Sequence[np.ndarray]
) -> Copy:
    """Each next source is the one that explains most of the rows that are left."""
    own, members = _without_atoms(columns[target], sample[target]), [target]
    step = getattr(columns[target], "step", 0.0)
    for source in sorted(candidates, key=lambda j: -np.count_nonzero(own == sample[j]))[: 3 * MOST_SOURCES]:
        gaps = np.abs(own - sample[source])
        # Columns that merely move together are as often a step apart as equal.
        by_chance = np.count_nonzero((gaps > 0) & (gaps < 1.5 * step)) / 2
        by_chance += np.count_nonzero(own == np.roll(sample[source], len(own) // 2))
        enough = max(LEAST_SHARE * len(own), _FEWEST_COPIES, _TIMES_CHANCE * by_chance)
        if np.count_nonzero(gaps == 0) >= enough and len(members) <= MOST_SOURCES:
            members.append(source)
            own = np.where(gaps == 0, np.nan, own)
    return Copy(tuple(members))
