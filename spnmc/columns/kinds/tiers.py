"""A column of a few numbers, or of one, as one cell with a level for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spnmc.columns.column import MAX_CATEGORIES, Cell, Column
from spnmc.columns.ordered import Ordered, log_falloff, nearest_of
from spnmc.columns.profile import Profile
from spnmc.support.disclosure import FEWEST_ROWS
from spnmc.table.values import Label, Spelling, Values, is_large

MOST_TIERS = 50


@dataclass(frozen=True)
class Tiers(Ordered):
    """Whole numbers may be codes, so they are labels. Of other tiers, a mean makes sense."""

    tag = "tiers"
    declared_as = ()

    are_labels: bool = False

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        if not profile.may_be_quantity:
            return None
        if profile.declared is None and not profile.bounds and profile.holds_few_whole_numbers:
            numbers = np.unique(profile.notation.read(list(profile.counts or ()), profile.spelling))
            return (
                None
                if is_large(numbers)
                else cls(profile.name, profile.dtype, atoms=tuple(numbers.tolist()), are_labels=True)
            )
        distinct, counts = np.unique(profile.numbers, return_counts=True)
        if not 0 < len(distinct) <= MOST_TIERS or counts.min() < FEWEST_ROWS or is_scale(distinct, counts):
            return None
        return cls(profile.name, profile.dtype, profile.notation, tuple(distinct.tolist()))

    @property
    def kind(self) -> str:
        return "categorical" if self.are_labels else self.notation.kind

    @property
    def cells(self) -> tuple[Cell, ...]:
        return (Cell(levels=len(self.atoms) + 1),)

    @cached_property
    def is_whole(self) -> bool:
        return all(atom.is_integer() for atom in self.atoms)

    @cached_property
    def choices(self) -> tuple[Label, ...]:  # type: ignore[override]
        return tuple(int(x) if x.is_integer() else x for x in self.atoms) if self.are_labels else ()

    @property
    def choice_numbers(self) -> np.ndarray:
        return self.atom_numbers

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        numbers = super().read(values, spelling)
        if self.is_whole:
            return numbers
        nearest = self.nearest(numbers)  # a float32 holds 9.99 only nearly
        is_same = (np.abs(nearest - numbers) <= 1.2e-7 * np.abs(numbers)) & (nearest % 1 != 0)
        return np.where(is_same, nearest, numbers)

    def encode(self, numbers: np.ndarray, place: np.ndarray | None = None) -> Sequence[np.ndarray]:
        return [self.atom_levels(numbers)]

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return np.append(self.atom_numbers, np.nan)[np.nan_to_num(cells[0], nan=-1).astype(int)]

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        return nearest_of(self.atom_numbers, numbers)

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray:
        """Unseen numbers share their level's chance, as a density that falls away from each tier."""
        gaps, distances = np.diff(np.sort(self.atom_numbers)), self._distances(numbers)
        total = self._unit * (2 + (2 * gaps / (2 * self._unit + gaps)).sum())
        return np.where(distances > 0, log_falloff(distances) - np.log(total), 0.0)

    def encode_scored(
        self, numbers: np.ndarray, place: np.ndarray | None = None
    ) -> tuple[Sequence[np.ndarray], np.ndarray | float]:
        levels = self.atom_levels(numbers)
        return [levels], self.log_jacobian(numbers) if (levels == len(self.atoms)).any() else 0.0

    @cached_property
    def _unit(self) -> float:
        gaps = np.diff(np.sort(self.atom_numbers))
        return float(np.median(gaps)) if len(gaps) else abs(self.atoms[0]) or 1.0

    def _distances(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (np.abs(numbers - self.nearest(numbers)) / self._unit).clip(0, 1e300)

    def log_remoteness(self, numbers: np.ndarray) -> np.ndarray | float:
        return log_falloff(self._distances(numbers))

    def is_unseen(self, numbers: np.ndarray) -> np.ndarray:
        return self.atom_levels(numbers) == len(self.atoms)

    def with_unseen(self, values: Values, spelling: Spelling) -> Column:
        numbers = self.read(values, spelling)
        return replace(self, atoms=(*self.atoms, *np.unique(numbers[self.is_unseen(numbers)]).tolist()))

    def describe(self) -> str:
        if self.are_labels:
            return super().describe()
        more = f", ... ({len(self.atoms)} values)" if len(self.atoms) > 6 else ""
        return f"{self.kind}, only {', '.join(map(self.show, self.atoms[:6]))}{more}"

    def is_valid(self) -> bool:
        return super().is_valid() and 0 < len(self.atoms) <= MAX_CATEGORIES


def is_scale(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether these are five or more points of an even scale, none of which holds nearly half the rows."""
    if len(distinct) < 5 or counts.max() > 0.45 * counts.sum():
        return False
    return bool(distinct[-1] - distinct[0] <= 1.4 * (len(distinct) - 1) * np.diff(distinct).min())
