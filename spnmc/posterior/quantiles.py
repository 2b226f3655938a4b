"""The distribution function and the quantiles of an ordered column, given each row's other cells."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.mixture import batches, hide
from spnmc.circuit.quantiles import conditional_cdf, conditional_quantiles
from spnmc.columns.kinds import Calendar
from spnmc.columns.ordered import Ordered
from spnmc.columns.ranks import label_ranks, upper_edges
from spnmc.columns.reading import EncodedSlab
from spnmc.errors import SpnmcError
from spnmc.posterior.estimates import Estimates
from spnmc.table.source import column_title

MOST_LEVELS = 10_000
FLOAT32_SLACK = 0.02  # of a step: a float32 may hold a little less than the number that it stands for


def checked_levels(levels: Any) -> np.ndarray:
    """One level, or a list of them."""
    found = np.asarray(levels if np.iterable(levels) and not isinstance(levels, str) else [levels], object)
    are_numbers = found.ndim == 1 and all(isinstance(x, int | float | np.floating) for x in found)
    if not are_numbers or not 0 < len(found) <= MOST_LEVELS or not all(0 < x < 1 for x in found):
        raise SpnmcError(
            f"quantiles must be 1 to {MOST_LEVELS:,} numbers above 0 and below 1, "
            f"such as 0.05 and 0.95, not {levels!r:.60}"
        )
    return found.astype(float)


class Quantiles:
    """A column is a mixture of *points* (its labels or atoms) and, if it has a real cell, *other* numbers."""

    def __init__(self, estimates: Estimates, index: int, threads: int | None) -> None:
        self.estimates, self.index, self.threads = estimates, index, threads
        self.schema, self.mixture = estimates.schema, estimates.mixture
        self.column, self.own = self.schema.modelled[index], self.schema.cells_of[index]
        self.has_others = bool(self.column.cells[-1].resolution)
        if isinstance(self.column, Ordered):
            self.points = ranks = self.column.atom_numbers
        elif (found := label_ranks(self.column)) is not None:
            self.points, ranks = self.column.choice_numbers, found
        else:
            raise SpnmcError(
                f"{column_title(self.column.name)} has labels in no order, so it has no quantiles "
                f"({self.column.describe()})"
            )
        self.order = np.argsort(ranks)

    def cdf(self, slab: EncodedSlab) -> np.ndarray:
        """The probability of at most each row's own value."""
        numbers = slab.numbers[self.index].astype(float)
        is_placed = isinstance(self.column, Ordered) and not getattr(self.column, "is_ranked", False)
        is_unknown = np.isnan(numbers) | (False if is_placed else self.column.is_unseen(numbers))
        numbers += FLOAT32_SLACK * getattr(self.column, "step", 0.0)
        cells, found = hide(slab.cells, self.schema.owner == self.index), np.empty(len(numbers))
        for rows in batches(len(numbers), len(self.points) + self._width):
            if not (part := cells.take(rows)).n_rows:
                continue
            asked = numbers[rows, None]
            chances, rest = self._chances(part)
            found[rows] = (chances * self._are_reached(asked)).sum(axis=1)
            if self.has_others:
                found[rows] += rest * self._cdf_of_others(self._as_others(part), asked)[:, 0]
        implied = self._implied(slab)
        found = np.where(np.isnan(implied), found.clip(0, 1), implied <= numbers)
        return np.where(is_unknown, np.nan, found)

    def quantiles(self, slab: EncodedSlab, levels: np.ndarray) -> np.ndarray:
        """[rows, levels]: the least number whose distribution function reaches each level."""
        cells = hide(slab.cells, self.schema.owner == self.index)
        found = np.empty((cells.n_rows, len(levels)))
        for rows in batches(cells.n_rows, (len(self.points) + self._width) * len(levels)):
            part = cells.take(rows)
            if part.n_rows:
                found[rows] = self._quantiles(part, np.broadcast_to(levels, (part.n_rows, len(levels))))
        implied = self._implied(slab)[:, None]
        return np.where(np.isnan(implied), found, implied)

    def values(self, numbers: np.ndarray) -> np.ndarray:
        """As `predict` gives them, but that an amount such as $1,200 stays a number."""
        values = self.column.write(numbers.ravel()).reshape(numbers.shape)
        return numbers if self.column.kind == "real" and values.dtype == object else values

    @property
    def _width(self) -> int:
        return self.schema.n_cells * len(self.column.slot_levels) if isinstance(self.column, Calendar) else 1

    def _implied(self, slab: EncodedSlab) -> np.ndarray:
        if not any(self.index in relation.members for relation in self.schema.relations):
            return np.full(slab.cells.n_rows, np.nan)
        return self.schema.implied(self.index, slab.numbers)

    def _are_reached(self, numbers: np.ndarray) -> np.ndarray:
        """[rows, points in rising order]."""
        rising = self.points[self.order]
        if isinstance(self.column, Ordered):
            return rising <= numbers
        return np.cumsum((rising == numbers)[:, ::-1], axis=1)[:, ::-1] > 0

    def _chances(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Of the points in rising order, and of all other numbers."""
        if not len(self.points):
            return np.empty((cells.n_rows, 0)), np.ones(cells.n_rows)
        chances = self.estimates.of_cell(self.mixture, cells, self.own[0], self.threads)
        return chances[:, self.order], chances[:, len(self.points) :].sum(axis=1)

    def _with_levels(self, cells: Cells, first: int, levels: np.ndarray) -> Cells:
        """With [rows, k] levels in k cells of the column, from its `first`."""
        codes, places = cells.codes.copy(), np.array(self.own[first : first + levels.shape[1]])
        codes[:, places - cells.n_binary] = levels
        return replace(cells, codes=codes)

    def _as_others(self, cells: Cells) -> Cells:
        return self._with_levels(cells, 0, np.array([[len(self.points)]])) if len(self.points) else cells

    def _quantiles(self, cells: Cells, levels: np.ndarray) -> np.ndarray:
        if not len(self.points):
            return self._quantiles_of_others(cells, levels)
        (chances, rest), rising = self._chances(cells), self.points[self.order]
        reached = passed = np.cumsum(chances, axis=1)
        if self.has_others:
            cells = self._as_others(cells)
            reached = passed + rest[:, None] * self._cdf_of_others(
                cells, np.broadcast_to(rising, chances.shape)
            )
        n_passed = (reached[:, None, :] < levels[:, :, None]).sum(axis=2)
        following = n_passed.clip(0, len(rising) - 1)
        if not self.has_others:
            return rising[following]
        is_point = (n_passed < len(rising)) & (np.take_along_axis(reached - chances, following, 1) < levels)
        left = levels - np.take_along_axis(np.pad(passed, ((0, 0), (1, 0))), n_passed, 1)
        others = self._quantiles_of_others(
            cells, _inner(np.where(is_point, 0.5, left / rest[:, None].clip(1e-300)))
        )
        fences = np.r_[-np.inf, rising, np.inf]
        return np.where(is_point, rising[following], others.clip(fences[n_passed], fences[n_passed + 1]))

    def _cdf_of_others(self, cells: Cells, numbers: np.ndarray) -> np.ndarray:
        column, flat = self.column, np.nan_to_num(numbers.ravel())
        assert isinstance(column, Ordered)
        if isinstance(column, Calendar):
            z = column.z_through_by_slot(flat).reshape(*numbers.shape, -1)
            chances, below = self._by_slot(column, cells, z)
            return (chances * below).sum(axis=2)
        z = column.z_through(upper_edges(column, flat) if column.choices else flat).reshape(numbers.shape)
        return conditional_cdf(self.mixture, cells, self.own[-1], z, self.threads)

    def _quantiles_of_others(self, cells: Cells, levels: np.ndarray) -> np.ndarray:
        column, z = (
            self.column,
            conditional_quantiles(self.mixture, cells, self.own[-1], levels, self.threads),
        )
        assert isinstance(column, Ordered)
        if isinstance(column, Calendar):
            return self._moments_at(column, cells, levels, z)
        by_cell = np.full((len(self.own), z.size), float(len(self.points)))
        by_cell[-1] = z.ravel()
        return column.decode(by_cell).reshape(z.shape)

    def _by_slot(self, column: Calendar, cells: Cells, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each slot's chance [rows, 1, slots], and under each the chance of at most z [rows, k, slots]."""
        n_rows, n_slots = cells.n_rows, len(column.slot_levels)
        each = cells.take(np.arange(n_rows).repeat(n_slots))
        each = self._with_levels(each, bool(column.atoms), np.tile(column.slot_levels, (n_rows, 1)))
        joint = self.mixture.log_prob(each, self.threads).reshape(n_rows, 1, n_slots)
        asked = z.transpose(0, 2, 1).reshape(n_rows * n_slots, z.shape[1])
        below = conditional_cdf(self.mixture, each, self.own[-1], asked, self.threads)
        chances = np.exp(joint - np.logaddexp.reduce(joint, axis=2, keepdims=True))
        return chances, below.reshape(n_rows, n_slots, z.shape[1]).transpose(0, 2, 1)

    def _moments_at(self, column: Calendar, cells: Cells, levels: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The quantile of z gives the period. The slots' shares of that give the slot, and then its own z."""
        start, end = (edge.reshape(z.shape) for edge in column.period_around(z.ravel()))
        asked = np.hstack([start, end])[:, :, None].repeat(len(column.slot_levels), axis=2)
        chances, below = self._by_slot(column, cells, asked)
        before, through = np.split(chances * below, 2, axis=1)
        reached = before.sum(axis=2, keepdims=True) + np.cumsum(through - before, axis=2)
        slot = (reached[:, :, :-1] < levels[:, :, None]).sum(axis=2, keepdims=True)
        reached, through, chance = (
            np.take_along_axis(x, slot, 2)[:, :, 0] for x in (reached, through, chances)
        )
        within = _inner((through - reached + levels) / chance.clip(1e-300)).reshape(-1, 1)
        each = cells.take(np.arange(cells.n_rows).repeat(levels.shape[1]))
        each = self._with_levels(each, bool(column.atoms), column.slot_levels[slot.ravel()])
        z = conditional_quantiles(self.mixture, each, self.own[-1], within, self.threads).reshape(z.shape)
        margin = 1e-7 * (end - start)
        return column.moments_at(z.clip(start + margin, end - margin).ravel(), slot.ravel()).reshape(z.shape)


def _inner(levels: np.ndarray) -> np.ndarray:
    return levels.clip(1e-9, 1 - 1e-9)
