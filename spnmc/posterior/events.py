"""Probabilities, samples and marginals under conditions, which together are a union of boxes of cells."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from spnmc.circuit.boxes import Box, Interval, box_log_probs, marginals_within, sample_within
from spnmc.circuit.mixture import Mixture
from spnmc.circuit.samples import sample
from spnmc.columns.kinds import Calendar, Number
from spnmc.columns.labels import Labelled
from spnmc.columns.lone_rows import encode_number
from spnmc.columns.ordered import Ordered
from spnmc.columns.schema import Numbers, Schema
from spnmc.errors import SpnmcError
from spnmc.posterior.conditions import Condition, read_conditions, refusal
from spnmc.posterior.estimates import Estimates, pooled
from spnmc.support.arguments import check_threads

MOST_BOXES = 4096
FEWEST_REDRAWN, MOST_TRIES = 1024, 1000  # rows at a time; rows drawn for each one that keeps the relations
DATE_SAMPLES = 2**14


class Evidence:
    """A `given` argument: its values, which are `known`, and its `limits`, which leave some choice."""

    def __init__(self, estimates: Estimates, given: Mapping[Any, Any] | None) -> None:
        self.estimates, self.schema = estimates, estimates.schema
        self.conditions = read_conditions(self.schema, given, "given")
        self.limits = {j: own for j, own in self.conditions.items() if not own.is_value}

    @cached_property
    def known(self) -> Numbers:
        known = np.full((self.schema.n_columns, 1), np.nan)
        for index in self.conditions.keys() - self.limits.keys():
            known[index] = self.conditions[index].spans[0][0]
        return list(known)

    def _cells_of_value(self, index: int) -> dict[int, float]:
        cells = encode_number(self.schema.modelled[index], self.conditions[index].spans[0][0])[0]
        return {cell: own for cell, own in zip(self.schema.cells_of[index], cells, strict=True) if own == own}

    def _row(self) -> np.ndarray:
        """The cells that are known, if there are no limits."""
        row = np.full(self.schema.n_cells, np.nan, np.float32)
        for index in self.conditions:
            for cell, own in self._cells_of_value(index).items():
                row[cell] = own
        return row

    @property
    def mixture(self) -> Mixture:
        return self.estimates.mixture

    @cached_property
    def _parts(self) -> dict[int, list[Box]]:
        """The boxes of each column."""
        parts: dict[int, list[Box]] = {}
        for index, condition in self.conditions.items():
            if index in self.limits:
                _check_mass(condition, "given")
                parts[index] = _boxes_of(self.schema, index, condition)
                if not parts[index]:
                    problem = f"no value that it can hold meets the condition ({condition.column.describe()})"
                    raise refusal(condition.column, "given", problem)
            else:
                parts[index] = [self._cells_of_value(index)]
        return parts

    def _narrowed(self, index: int, condition: Condition) -> list[Box]:
        return _boxes_of(self.schema, index, condition & self.limits.get(index, condition))

    def probability(self, event: Mapping[Any, Any], threads: int | None) -> float:
        """As in predictions, the event's columns are taken to hold labels that training saw."""
        conditions = read_conditions(self.schema, event, "event")
        if not conditions:
            raise SpnmcError("the event is empty: give a dict of {column: condition}")
        (index, condition), *others = conditions.items()
        is_label = isinstance(condition.column, Labelled) and self.estimates.is_plain[index]
        if is_label and not (others or self.limits or index in self.conditions):
            check_threads(threads)
            chances = self.estimates.of_row(self._row(), index)[0]
            return min(float(chances @ condition.holds(condition.column.choice_numbers)), 1.0)
        both, given = dict(self._parts), dict(self._parts)
        for index, condition in conditions.items():
            number = self.known[index]
            number = (
                self.schema.implied(index, self.known)
                if np.isnan(number[0]) and index in self.estimates.summed
                else number
            )
            if not np.isnan(number[0]):
                both[index] = both.get(index, [{}]) if condition.holds(number)[0] else []
                continue
            _check_mass(condition, "event")
            both[index] = self._narrowed(index, condition)
            given.setdefault(index, [_seen(self.schema, index)])
        above, below = _product(both), _product(given)
        if not above:
            return 0.0
        if below == [{}]:
            return min(float(np.exp(box_log_probs(self.mixture, above, threads)).sum()), 1.0)
        log_probs = box_log_probs(self.mixture, above + below, threads)
        joint, whole = (np.logaddexp.reduce(part) for part in np.split(log_probs, [len(above)]))
        if not math.isfinite(whole):
            raise SpnmcError("no row can meet these conditions")
        return min(math.exp(joint - whole), 1.0)

    @cached_property
    def _reaching(self) -> Schema:
        """Decoding draws far tails in. Under a limit that is itself far out, it must start beyond that."""
        columns = list(self.schema.columns)
        for index, limit in self.limits.items():
            if isinstance(limit.column, Number):
                intervals = [box.get(self.schema.cells_of[index][-1], ()) for box in self._parts[index]]
                ends = [limit.column.reach, *(z[::-1] for z in intervals if isinstance(z, Interval))]
                reach = min(end[0] for end in ends), max(end[1] for end in ends)
                if reach != tuple(limit.column.reach):
                    columns[self.schema.positions[index]] = replace(limit.column, reach=reach)
        is_same = all(new is old for new, old in zip(columns, self.schema.columns, strict=True))
        return self.schema if is_same else replace(self.schema, columns=tuple(columns))

    @property
    def fixed(self) -> Numbers:
        """One row, with a hole in each column that has no condition."""
        return [np.zeros(1) if j in self.limits else own for j, own in enumerate(self.known)]

    def sample(self, n: int, rng: np.random.Generator, threads: int | None) -> Numbers:
        """Only a row that cannot be mended within the limits is drawn again."""
        if not self.limits:
            matrix = sample(self.mixture, self.schema.pack(self._row()[None]), n, rng, threads)[:, 0]
            return self.schema.finish(matrix, self.known, rng)
        parts, n_kept, n_drawn, size = [], 0, 0, n
        while True:
            numbers, is_kept = self._mended(
                sample_within(self.mixture, _product(self._parts), size, rng, threads), rng
            )
            parts.append([own[is_kept] for own in numbers])
            n_kept, n_drawn = n_kept + int(is_kept.sum()), n_drawn + size
            if n_kept >= n:
                return [np.concatenate(own)[:n] for own in zip(*parts, strict=True)]
            if n_drawn > MOST_TRIES * (n_kept + 4):
                raise SpnmcError(f"no row can meet these conditions{self._describe_relations()}")
            size = max(FEWEST_REDRAWN, min(n, (n - n_kept) * n_drawn // (n_kept + 1)))

    @cached_property
    def _relations(self) -> list[Any]:
        return [r for r in self.schema.relations if not self.limits.keys().isdisjoint(r.members)]

    def _describe_relations(self) -> str:
        names = [repr(name) for name in self.schema.names]
        texts = [relation.describe([names[j] for j in relation.members]) for relation in self._relations]
        return f", since in every row {'; '.join(texts[:5])}" if texts else ""

    def _mended(self, matrix: np.ndarray, rng: np.random.Generator) -> tuple[Numbers, np.ndarray]:
        """The rows, and which of them meet the limits and keep the relations.

        A row is mended as any sample is. If that takes it out of a limit, the other columns give way instead.
        """
        schema = self._reaching
        drawn, sources = schema.decode(matrix), schema.sources(matrix)
        for index, limit in self.limits.items():
            drawn[index] = limit.nearest(drawn[index].astype(float))
        numbers = schema.mended(list(drawn), self.known, sources, rng)
        if not (is_met := self._is_met(numbers)).all():
            held = [
                drawn[j] if j in self.limits else own.repeat(len(matrix)) for j, own in enumerate(self.known)
            ]
            pairs = zip(numbers, schema.mended(drawn, held, sources, rng), strict=True)
            numbers = [np.where(is_met, first, second) for first, second in pairs]
            is_met = self._is_met(numbers)
        for relation in self._relations:
            is_met &= ~relation.breaches(schema.modelled, numbers)
        return numbers, is_met

    def _is_met(self, numbers: Numbers) -> np.ndarray:
        return np.logical_and.reduce([limit.holds(numbers[index]) for index, limit in self.limits.items()])

    def marginals(self) -> dict[int, np.ndarray]:
        """The distribution of each column that is not known."""
        if not self.limits:
            return self.estimates.marginals(self.schema.pack(self._row()[None]))
        by_cell, found = self._marginals_of_cells(self._parts), {}
        for index, (column, own) in enumerate(zip(self.schema.modelled, self.schema.cells_of, strict=True)):
            if not np.isnan(self.known[index][0]):
                continue
            if column.choices:
                found[index] = self._by_label(index) if column.cells[-1].resolution else by_cell[own[0]]
            elif isinstance(column, Calendar) and index in self.limits:  # its z alone gives only the week
                moments = self.sample(DATE_SAMPLES, np.random.default_rng(0), None)[index]
                found[index] = np.array([moments.mean(), moments.std()])
            else:
                found[index] = self._within_limit(index, self._moments(index, by_cell))
        return found

    @cached_property
    def _curves(self) -> Any:
        if not self.schema.layout.n_reals:
            return None
        is_same = self._reaching is self.schema
        return (self.estimates if is_same else Estimates(self._reaching, self.mixture)).curves

    def _marginals_of_cells(
        self, parts: dict[int, list[Box]], cells: list[int] | None = None
    ) -> dict[int, np.ndarray]:
        return marginals_within(self.mixture, _product(parts), self._curves, cells)

    def _by_label(self, index: int) -> np.ndarray:
        column, log_probs = self.schema.modelled[index], []
        for number in column.choice_numbers.tolist():
            own = self._narrowed(index, Condition(column, ((number, number),)))
            log_probs.append(
                np.logaddexp.reduce(box_log_probs(self.mixture, _product(self._parts | {index: own})))
            )
        return np.exp(log_probs - np.logaddexp.reduce(log_probs))

    def _within_limit(self, index: int, moments: np.ndarray) -> np.ndarray:
        """A curve runs through the whole of each step, and so a little past the ends of a range."""
        if index not in self.limits:
            return moments
        low, high = self.limits[index].spans[0][0], self.limits[index].spans[-1][1]
        return moments.clip([low, 0], [high, (high - low) / 2])

    def _moments(self, index: int, by_cell: dict[int, np.ndarray]) -> np.ndarray:
        column, own = self.schema.modelled[index], self.schema.cells_of[index]
        assert isinstance(column, Ordered)
        others = by_cell[own[-1]] if column.cells[-1].resolution else None
        if not column.atoms:
            return by_cell[own[-1]]
        level = len(column.atoms)
        if others is not None and by_cell[own[0]][level] > 0:
            boxes: list[Any] = self._parts.get(index, [{}])
            boxes = [box | {own[0]: {level}} for box in boxes if level in box.get(own[0], {level})]
            others = self._marginals_of_cells(self._parts | {index: boxes}, own[-1:])[own[-1]]
        return pooled(by_cell[own[0]][None], column.atom_numbers, None if others is None else others[None])[0]


def _check_mass(condition: Condition, role: str) -> None:
    column = condition.column
    if isinstance(column, Ordered) and column.cells[-1].resolution and not column.step:
        for low, high in condition.spans:
            if low == high and not any(map(_has_room, column.boxes(low, high))):
                problem = f"it is continuous, so exactly {column.show(low)} has no probability: give a range"
                raise refusal(column, role, problem)


def _has_room(box: Mapping[int, Any]) -> bool:
    return all(own[0] < own[1] for own in box.values() if isinstance(own, tuple))


def _boxes_of(schema: Schema, index: int, condition: Condition) -> list[Box]:
    cells = schema.cells_of[index]
    return [
        {cells[cell]: Interval(*own) if isinstance(own, tuple) else own for cell, own in box.items()}
        for box in condition.boxes()
    ]


def _seen(schema: Schema, index: int) -> Box:
    """Any value of the column but a label that training did not see."""
    cells = zip(schema.cells_of[index], schema.modelled[index].cells, strict=True)
    return {j: set(range(cell.levels - 1)) for j, cell in cells if cell.levels and j not in schema.copies}


def _product(parts: dict[int, list[Box]]) -> list[Box]:
    if (count := math.prod(map(len, parts.values()))) > MOST_BOXES:
        raise SpnmcError(
            f"these conditions make {count:,} separate cases, and the limit is {MOST_BOXES:,}: "
            "put fewer on dates and on columns with spikes, and give ranges in place of sets of numbers"
        )
    return [
        {cell: own for box in boxes for cell, own in box.items()}
        for boxes in itertools.product(*parts.values())
    ]
