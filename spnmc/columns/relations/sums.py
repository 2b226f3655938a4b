"""A column that is a sum, a difference, a multiple or a copy of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.columns.relations.relation import SCREENED_ROWS, Draft, Relation, quantities

MOST_COLUMNS = 200
_SPARE_ROWS = 15  # different rows that must agree, beyond one for each member
_LARGEST_ROUNDING = 0.02  # of the total's deviation


@dataclass(frozen=True)
class Sum(Relation):
    """The sum of weight * member is `constant`. The first member that can takes up any error."""

    tag = "sum"

    weights: tuple[float, ...] = ()
    constant: float = 0.0
    tolerance: float = 0.0

    def solve(self, place: int, numbers: Sequence[np.ndarray]) -> np.ndarray:
        """The member at that place, from the others."""
        terms = [weight * numbers[j] for j, weight in zip(self.members, self.weights, strict=True)]
        return (self.constant - np.sum(terms[:place] + terms[place + 1 :], axis=0)) / self.weights[place]

    def mend(self, draft: Draft) -> None:
        for place, (index, weight) in enumerate(zip(self.members, self.weights, strict=True)):
            solved = self.solve(place, draft.numbers)
            is_off = np.abs((solved - draft.numbers[index]) * weight) > self.tolerance
            is_off |= not place and draft.rng is not None  # within a rounded total's tolerance is not enough
            draft.put(index, is_off, draft.nearest(index, solved))
        for index in self.members:  # a later sum must not undo this one
            draft.is_free[index] = np.zeros_like(draft.is_free[index])

    def settle(self, draft: Draft) -> None:
        """Where only one member is free, it is as good as given."""
        is_alone = np.sum([draft.is_free[index] for index in self.members], axis=0) == 1
        for place, index in enumerate(self.members):
            draft.put(index, is_alone, draft.nearest(index, self.solve(place, draft.numbers)))
            draft.is_free[index] = draft.is_free[index] & ~is_alone

    def describe(self, names: Sequence[str]) -> str:
        terms = [(-weight, f" {name}") for weight, name in zip(self.weights[1:], names[1:], strict=True)]
        terms = [*sorted(terms, reverse=True), *[(self.constant, "")] * bool(self.constant)]
        parts = [f"{'+-'[w < 0]}{'' if name and abs(w) == 1 else f' {abs(w):g}'}{name}" for w, name in terms]
        return f"{names[0]} = {' '.join(parts).removeprefix('+ ')}"

    def is_valid(self) -> bool:
        are_finite = all(map(math.isfinite, (*self.weights, self.constant, self.tolerance)))
        return 2 <= len(self.members) == len(self.weights) and are_finite and all(self.weights)


def find_sums(columns: Sequence[Column], sample: Sequence[np.ndarray]) -> list[Sum]:
    """By Gram and Schmidt: a column that leaves no residual on the earlier ones is a sum of them."""
    chosen, rows = _complete(quantities(columns), sample)
    if len(chosen) < 2:
        return []
    matrix = np.array([sample[j][rows] for j in chosen]).clip(-1e100, 1e100)
    matrix -= matrix.mean(axis=1, keepdims=True)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-300)
    basis, triangle = np.zeros(matrix.shape), np.zeros((len(chosen), len(chosen)))
    kept: list[int] = []
    found = []
    for index, column in zip(chosen, matrix, strict=True):
        n = len(kept)
        along = basis[:n] @ column
        along += basis[:n] @ (column - along @ basis[:n])  # a second time, for precision
        residual = column - along @ basis[:n]
        size = float(np.linalg.norm(residual))
        if n and size < _LARGEST_ROUNDING:
            inverse = np.linalg.inv(triangle[:n, :n])
            errors = np.linalg.norm(inverse, axis=1) * max(size, 1e-13) / math.sqrt(len(rows) - n)
            terms = [kept[place] for place in np.flatnonzero(np.abs(inverse @ along) > 6 * errors)]
            if terms and (relation := _checked([index, *terms], columns, sample)):
                found.append(relation)
                continue
        if size > 1e-9:
            basis[n], triangle[:n, n], triangle[n, n] = residual / size, along, size
            kept.append(index)
    return found


def _complete(candidates: list[int], sample: Sequence[np.ndarray]) -> tuple[list[int], np.ndarray]:
    """As many columns as leave enough rows without a hole, and some of those rows."""
    chosen: list[int] = []
    is_whole = np.ones(len(sample[0]), bool)
    for index in sorted(candidates, key=lambda j: np.isnan(sample[j]).sum())[:MOST_COLUMNS]:
        left = is_whole & ~np.isnan(sample[index])
        if left.sum() >= 2 * len(chosen) + _SPARE_ROWS + 5:
            chosen, is_whole = [*chosen, index], left
    rows = np.flatnonzero(is_whole)
    return sorted(chosen), rows[:: 1 + len(rows) // (4 * SCREENED_ROWS)]


def _checked(members: list[int], columns: Sequence[Column], sample: Sequence[np.ndarray]) -> Sum | None:
    """The first member as a sum of the rest, in the roundest weights that hold for every row."""
    matrix = np.array([sample[j] for j in members])
    matrix = np.unique(matrix[:, ~np.isnan(matrix).any(axis=0)], axis=1)
    if matrix.shape[1] < len(members) + _SPARE_ROWS or np.abs(matrix).max() > 1e100:
        return None
    spreads = matrix.std(axis=1)
    standard = (matrix - matrix.mean(axis=1, keepdims=True)) / spreads[:, None]
    fitted = np.append(1, -np.linalg.lstsq(standard[1:].T, standard[0])[0]) / spreads
    steps = np.array([column.step for j in members if isinstance(column := columns[j], Ordered)])
    # A total has a step that can explain the errors, the finest such, and the widest spread. Of members alike
    # in all that, it is likeliest the last.
    sizes, widths = (
        np.abs(fitted * steps),
        np.abs(fitted * spreads) * (1 + 1e-3 * np.argsort(np.argsort(members))),
    )
    error = (fitted @ matrix).std() - 1e-6 * widths.max()
    sizes[sizes < 3 * min(error, sizes.max() / 3)] = np.inf  # rounding's deviation is a step over 3.46
    order = np.lexsort((-widths, sizes > 1.05 * sizes.min()))
    matrix, steps, spreads = matrix[order], steps[order], spreads[order]
    members, fitted = [members[j] for j in order], fitted[order] / fitted[order[0]]
    is_float32 = (matrix.clip(-1e38, 1e38).astype(np.float32) == matrix).all(axis=1) & (steps == 0)
    noise = np.where(is_float32, 2e-7, 1e-14) * np.abs(matrix).max(axis=1)
    for slack in noise, noise + steps / 2:
        for digits in 1, 2, 3, 4, 6, 9, 15:
            weights = np.array([float(f"{weight:.{digits}g}") for weight in fitted])
            totals, tolerance = weights @ matrix, float(np.abs(weights) @ slack)
            for constant in 0.0, *(float(f"{totals.mean():.{places}g}") for places in (2, 4, 6, 15)):
                if np.abs(totals - constant).max() <= tolerance < 0.2 * np.abs(weights * spreads).min():
                    return Sum(
                        tuple(members), tuple(weights.tolist()), constant, float(f"{1.06 * tolerance:.1e}")
                    )
    return None
