"""A column of labels in no order, as one cell with a level for each, and one for all unseen labels."""

from __future__ import annotations

from dataclasses import dataclass, replace

from spnmc.columns.column import Cell, Column
from spnmc.columns.labels import Labelled, find_labels
from spnmc.columns.profile import Profile
from spnmc.table.values import Spelling, Values, factorize, tidy


@dataclass(frozen=True)
class Categorical(Labelled):
    tag = "categorical"

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        suits = profile.holds_labels or (profile.holds_few_whole_numbers and not profile.bounds)
        if profile.declared != "categorical" and (profile.declared or not suits):
            return None
        labels = find_labels(profile)
        if not labels:
            raise profile.error("0 different values cannot be categorical")
        return cls(profile.name, profile.dtype, tuple(labels))

    @property
    def cells(self) -> tuple[Cell, ...]:
        return (Cell(levels=len(self.labels) + 1),)

    def with_unseen(self, values: Values, spelling: Spelling) -> Column:
        distinct = factorize(values)[0]
        labels = {}  # by meaning, so that 7 and 7.0 are one
        for value, is_new in zip(distinct, self.is_unseen(self.read(distinct, spelling)), strict=True):
            if is_new:
                meaning = spelling.meaning(value)
                labels[meaning] = tidy(value) if isinstance(value, str) else meaning
        return replace(self, labels=(*self.labels, *labels.values()))  # type: ignore[arg-type]
