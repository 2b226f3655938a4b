"""Labels whose order helps to predict them, such as grades or grey levels, as intervals of a real cell."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from spnmc.columns.column import MAX_CATEGORIES, Column
from spnmc.columns.kinds.categorical import Categorical
from spnmc.columns.kinds.number import Number
from spnmc.columns.kinds.tiers import Tiers, is_scale
from spnmc.columns.ordered import nearest_of
from spnmc.columns.profile import Profile
from spnmc.support.disclosure import FEWEST_ROWS
from spnmc.table.types import column_type
from spnmc.table.values import Label, Spelling, Values

_MOST_ROWS, _MOST_FEATURES = 4000, 256
_LINEAR_SHARE = 0.6


@dataclass(frozen=True)
class Ordinal(Number):
    """Its numbers are its labels or, if it `is_ranked`, their places in the order that their frame gave."""

    tag = "ordinal"
    declared_as = ()

    labels: tuple[Label, ...] = ()
    is_ranked: bool = False
    has_rare_labels: bool = False  # which its real cell cannot show, when a model is shared

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        return None  # it takes the other columns to tell: see `with_orders`

    @property
    def kind(self) -> str:
        return "categorical"

    @property
    def choices(self) -> tuple[Label, ...]:
        return self.labels

    @cached_property
    def choice_numbers(self) -> np.ndarray:  # type: ignore[override]
        return np.arange(len(self.labels), dtype=float) if self.is_ranked else np.array(self.labels, float)

    @cached_property
    def _ranks(self) -> Categorical:
        return Categorical(self.name, self.dtype, self.labels)

    def fitted(self, numbers: np.ndarray) -> Self:
        has_rare = any((numbers == number).sum() < FEWEST_ROWS for number in self.choice_numbers)
        return Number.fitted(replace(self, has_rare_labels=has_rare), np.append(numbers, self.choice_numbers))

    def _with_bounds(self, distinct: np.ndarray, counts: np.ndarray) -> Self:
        return replace(self, low=float(self.choice_numbers.min()), high=float(self.choice_numbers.max()))

    def is_outgrown_by(self, numbers: np.ndarray) -> bool:
        return bool(self.is_unseen(numbers).any())

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        return self._ranks.read(values, spelling) if self.is_ranked else super().read(values, spelling)

    def write(self, numbers: np.ndarray, like: Values | None = None) -> np.ndarray:
        return self._ranks.write(numbers) if self.is_ranked else super().write(numbers)

    def value_of(self, number: float) -> Any:
        return self._ranks.value_of(number) if self.is_ranked else super().value_of(number)

    def show(self, number: float) -> str:
        return str(self.value_of(float(self.nearest(np.array([number]))[0])))

    def decode(self, cells: np.ndarray) -> np.ndarray:
        return self.nearest(super().decode(cells))

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        return nearest_of(self.choice_numbers, numbers)

    def is_unseen(self, numbers: np.ndarray) -> np.ndarray:
        return ~np.isnan(numbers) & ~np.isin(numbers, self.choice_numbers)

    def with_unseen(self, values: Values, spelling: Spelling) -> Column:
        if self.is_ranked:
            return replace(self, labels=self._ranks.with_unseen(values, spelling).choices)
        numbers = self.read(values, spelling)
        new = [int(x) if x.is_integer() else x for x in np.unique(numbers[self.is_unseen(numbers)]).tolist()]
        return replace(self, labels=(*self.labels, *new))

    def describe(self) -> str:
        return Column.describe(self).replace(":", ", in order:", 1)

    def is_valid(self) -> bool:
        are_labels = 0 < len(set(self.labels)) == len(self.labels) <= MAX_CATEGORIES
        return (
            super().is_valid()
            and are_labels
            and not self.atoms
            and bool(np.isfinite(self.choice_numbers).all())
        )


def with_orders(columns: list[Column], sample: list[np.ndarray], free: set[int]) -> list[Column]:
    """The columns, of which those in `free` become ordinal if the sample's numbers show that order helps."""
    candidates = {j: found for j in free if (found := _candidate(columns[j], sample[j]))}
    if not candidates:
        return columns
    rows = slice(None, None, 1 + len(sample[0]) // _MOST_ROWS)
    as_ordered = [candidates.get(j, own) for j, own in enumerate(zip(columns, sample, strict=True))]
    features, owners = _features([(column, numbers[rows]) for column, numbers in as_ordered])
    columns = list(columns)
    for j, (ordinal, numbers) in candidates.items():
        observed = numbers[~np.isnan(numbers)]
        counts = np.unique(observed, return_counts=True)[1]
        if _has_one_peak(counts) and (_is_bell(counts) or _follows(numbers[rows], features, owners != j)):
            columns[j], sample[j] = ordinal.fitted(observed), numbers
    return columns


def _candidate(column: Column, numbers: np.ndarray) -> tuple[Ordinal, np.ndarray] | None:
    own = column_type(column.dtype)
    if isinstance(column, Tiers) and column.are_labels:
        ordinal = Ordinal(column.name, column.dtype, labels=column.choices)
    elif own.ordered and set(column.choices) <= set(own.categories):
        labels = tuple(label for label in own.categories if label in column.choices)
        ordinal = Ordinal(column.name, column.dtype, labels=labels, is_ranked=True)
        ranks = np.array([*map(labels.index, column.choices), math.nan])
        numbers = ranks[np.nan_to_num(numbers, nan=-1).astype(int)]
    else:
        return None
    return (
        (ordinal, numbers) if is_scale(*np.unique(numbers[~np.isnan(numbers)], return_counts=True)) else None
    )


def _has_one_peak(counts: np.ndarray) -> bool:
    """Whether no count is clearly, and by half, below one on each side of it."""
    rim = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((counts >= 0.5 * rim - 3 * np.sqrt(rim) - 0.01 * counts.sum()).all())


def _is_bell(counts: np.ndarray) -> bool:
    """Codes in no order seldom rise and then fall so smoothly."""
    is_smooth = (np.abs(np.diff(counts)) <= 0.75 * counts.max()).all()
    return len(counts) >= 8 and is_smooth and 4 * max(counts[0], counts[-1]) + 20 < counts.max()


def _features(columns: list[tuple[Column, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Standardised rows of figures, each with its column: a quantity's rank, or a flag for a common label."""
    features, owners = [], []
    for j in range(0, len(columns), 1 + len(columns) // _MOST_FEATURES):
        distinct, places, counts = np.unique(columns[j][1], return_inverse=True, return_counts=True)
        if isinstance(columns[j][0], Categorical):
            own = [places == common for common in np.argsort(-counts)[:3]]
        else:
            own = [np.where(np.isnan(distinct), len(places) / 2, np.cumsum(counts) - counts / 2)[places]]
        features += own
        owners += [j] * len(own)
    matrix = np.array(features, float)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix / matrix.std(axis=1, keepdims=True).clip(1e-9), np.array(owners)


def _follows(numbers: np.ndarray, features: np.ndarray, is_other: np.ndarray) -> bool:
    """Whether other columns differ between its labels, mostly along a line through their order."""
    observed = numbers[~np.isnan(numbers)]
    distinct, counts = np.unique(observed, return_counts=True)
    if len(distinct) < 3:
        return False
    sums = (features @ (numbers[:, None] == distinct).astype(float))[is_other]
    sums -= sums.sum(axis=1, keepdims=True) * counts / len(observed)
    slope = distinct - observed.mean()
    # Sums of squares, less what chance gives them.
    between = (sums**2 / counts).sum(axis=1) - (len(distinct) - 1)
    linear = (sums @ slope) ** 2 / (counts @ slope**2) - 1
    differs = between > 8 * math.sqrt(2 * len(distinct))
    return bool(differs.any() and linear[differs].sum() >= _LINEAR_SHARE * between[differs].sum())
