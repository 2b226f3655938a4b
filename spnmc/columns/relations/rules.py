"""Labels that fix another column: each town its land, or a man the answer to "pregnant"."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.columns.relations.relation import Draft, Relation, screened
from spnmc.support.disclosure import FEWEST_ROWS

MOST_RULES = 200
_SURPRISE = 20.0  # nats: how unlikely the agreement must be for independent columns
_COMPARISONS = 2**25
_FEWEST_OF_A_PART = 100  # rows of a label that fixes a column which other labels leave free


@dataclass(frozen=True)
class Rule(Relation):
    """Where its first member is one of `keys`, its second is that key's value."""

    tag = "rule"

    keys: tuple[float, ...] = ()
    values: tuple[float, ...] = ()
    is_whole: bool = False  # every label of the first fixes the second

    def mend(self, draft: Draft) -> None:
        (parent, child), keys, values = self.members, np.array(self.keys), np.array(self.values)
        place = np.searchsorted(keys, draft.numbers[parent]).clip(0, len(keys) - 1)
        is_off = (keys[place] == draft.numbers[parent]) & (values[place] != draft.numbers[child])
        draft.put(child, is_off, values[place])
        if self.is_whole:
            order = np.argsort(values, kind="stable")
            first, end = (
                np.searchsorted(values[order], draft.numbers[child], side) for side in ("left", "right")
            )
            fitting = order[(first + draft.uniform() * (end - first)).astype(int).clip(0, len(keys) - 1)]
            draft.put(parent, is_off & ~draft.is_free[child] & (end > first), keys[fitting])

    def describe(self, names: Sequence[str]) -> str:
        return f"{names[0]} {'fixes' if self.is_whole else 'sometimes fixes'} {names[1]}"

    def is_valid(self) -> bool:
        are_numbers = bool(np.isfinite(self.keys + self.values).all() and (np.diff(self.keys) > 0).all())
        return len(self.members) == 2 and 0 < len(self.keys) == len(self.values) and are_numbers

    def suits(self, columns: Sequence[Column]) -> bool:
        return all(
            isinstance(column, Ordered) or set(numbers) <= set(range(len(column.choices)))
            for column, numbers in zip(columns, (self.keys, self.values), strict=True)
        )


def find_rules(columns: Sequence[Column], sample: Sequence[np.ndarray]) -> list[Rule]:
    matrix = screened(sample, range(len(columns)))
    parents = [j for j, column in enumerate(columns) if column.choices or getattr(column, "atoms", ())]
    parents.sort(key=lambda j: -len(columns[j].choices))  # a town is settled before its land
    # The chance that another row agrees, by which an agreement is weighed.
    agreement = np.mean(matrix == np.roll(matrix, matrix.shape[1] // 2, 1), axis=1)
    rules: dict[tuple[int, int], Rule] = {}
    for parent in parents[: 1 + _COMPARISONS // max(matrix.size, 1)]:
        keys, counts, least, most = _ranges(_keys(columns[parent], matrix[parent]), matrix)
        surprise = ((counts - 1) * (least == most)).sum(axis=1) * -np.log(agreement.clip(1e-3, 0.95))
        for child in np.flatnonzero(surprise > _SURPRISE / 4).tolist() if len(keys) else ():
            is_mutual = (child, parent) in rules and rules[child, parent].is_whole
            is_wanted = child != parent and len(rules) < MOST_RULES and not is_mutual
            if is_wanted and (rule := _checked(parent, child, columns, sample)):
                rules[parent, child] = rule
    return sorted(rules.values(), key=lambda rule: not rule.is_whole)


def _keys(column: Column, numbers: np.ndarray) -> np.ndarray:
    return (
        numbers
        if column.choices
        else np.where(np.isin(numbers, getattr(column, "atoms", ())), numbers, np.nan)
    )


def _ranges(parent: np.ndarray, children: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each key, and as [children, keys] the count, least and most of the observed numbers beside it."""
    rows = np.argsort(parent, kind="stable")[: np.count_nonzero(~np.isnan(parent))]
    (keys, starts), children = np.unique(parent[rows], return_index=True), children[:, rows]
    counts = np.add.reduceat(~np.isnan(children), starts, axis=1, dtype=int)
    return (
        keys,
        counts,
        np.fmin.reduceat(children, starts, axis=1),
        np.fmax.reduceat(children, starts, axis=1),
    )


def _checked(parent: int, child: int, columns: Sequence[Column], sample: Sequence[np.ndarray]) -> Rule | None:
    keys, *found = _ranges(_keys(columns[parent], sample[parent]), sample[child][None])
    counts, values, most = (own[0] for own in found)
    observed = np.sort(sample[child][~np.isnan(sample[child])])
    shares = (np.searchsorted(observed, values, "right") - np.searchsorted(observed, values)) / len(observed)
    is_fixed = values == most
    surprise = is_fixed * (counts - 1) * -np.log(shares.clip(1e-9))
    is_whole = bool(is_fixed[counts > 0].all() and counts.sum() >= 0.9 * len(observed))
    if is_whole and surprise.sum() > _SURPRISE + math.log(len(columns)):
        is_kept = counts >= FEWEST_ROWS
    else:
        is_kept = (surprise > _SURPRISE + math.log(len(columns) * len(keys))) & (counts >= _FEWEST_OF_A_PART)
    if not is_kept.any():
        return None
    return Rule((parent, child), tuple(keys[is_kept].tolist()), tuple(values[is_kept].tolist()), is_whole)
