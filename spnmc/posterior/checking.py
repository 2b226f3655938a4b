"""Samples beside real rows: by column, by pair of columns, and by how near they lie to the training rows."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.columns.reading import read_slabs
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.posterior.answers import Check, Difference
from spnmc.posterior.closeness import closeness
from spnmc.posterior.streaming import RowStreams
from spnmc.support.arrays import offsets
from spnmc.support.disclosure import FEWEST_ROWS
from spnmc.table import ReadOptions, assemble
from spnmc.table.source import row_ranges

MOST_ROWS, MOST_CELLS = 20_000, 2**23  # of the samples, and of the real rows
COLUMN_BINS, PAIR_BINS, MOST_PAIRED = 20, 6, 200


@dataclass(frozen=True)
class Bins:
    """Of one column, from its samples alone: equally likely intervals or the commonest labels, then holes."""

    column: Column
    marks: np.ndarray  # rising: where each interval but the first starts, or the labels' numbers
    are_labels: bool

    @classmethod
    def of(cls, column: Column, sampled: np.ndarray, most: int) -> Bins:
        values, counts = np.unique(sampled := sampled[~np.isnan(sampled)], return_counts=True)
        if not isinstance(column, Ordered) or len(values) <= most:
            commonest = np.argsort(-counts, kind="stable")[: most - (len(values) > most)]
            return cls(column, values[np.sort(commonest)], True)
        # A value that fills a bin ends it too, so that it shares the bin with nothing rarer.
        places = np.searchsorted(values, np.quantile(sampled, np.arange(1, most) / most, method="nearest"))
        places = np.union1d(places, np.flatnonzero(counts * most > len(sampled)) + 1)
        return cls(column, values[places[(places > 0) & (places < len(values))]], False)

    @property
    def size(self) -> int:
        return len(self.marks) + 2

    def codes(self, numbers: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.marks, numbers, "left" if self.are_labels else "right")
        if self.are_labels:
            places = np.where(np.isin(numbers, self.marks), places, len(self.marks))
        return np.where(np.isnan(numbers), len(self.marks) + 1, places)

    def names(self) -> list[str]:
        if self.are_labels:
            return [
                *(str(self.column.value_of(mark)) for mark in self.marks.tolist()),
                "(other)",
                "(missing)",
            ]
        assert isinstance(self.column, Ordered)
        starts = list(map(self.column.show, self.marks))
        return [f"< {starts[0]}" if starts else "any", *(f"≥ {start}" for start in starts), "(missing)"]


@dataclass(frozen=True)
class Comparison:
    """Matrices [rows, columns] of numbers."""

    posterior: RowStreams
    real: np.ndarray
    sampled: np.ndarray

    @classmethod
    def of(
        cls, posterior: RowStreams, real: Iterable[np.ndarray], seed: int | None, threads: int | None
    ) -> Comparison:
        """`real` is slabs of such rows."""
        most = min(MOST_ROWS, max(MOST_CELLS // posterior.schema.n_columns, 1000))
        kept = _at_most(real, most)
        require_rows(len(kept))
        samples = assemble(posterior.iter_sample(most, seed=seed, threads=threads))
        return cls(posterior, kept, np.vstack(list(read_numbers(posterior, samples, None))))

    def bins(self, index: int, most: int) -> Bins:
        return Bins.of(self.posterior.schema.modelled[index], self.sampled[:, index], most)

    def check(self) -> Check:
        schema, training, near = self.posterior.schema, self.posterior.run.cells, None
        if training is not None:
            is_label = np.array([not isinstance(column, Ordered) for column in schema.modelled])
            near = closeness(partial(recovered, schema, training), self.real, self.sampled, is_label)
        return Check(len(self.real), _worst_first(self.columns()), _worst_first(self.pairs()), near)

    def columns(self) -> Iterator[Difference]:
        for index, name in enumerate(self.posterior.schema.names):
            bins = self.bins(index, COLUMN_BINS)
            real, sampled = (
                np.bincount(bins.codes(rows[:, index]), minlength=bins.size)
                for rows in (self.real, self.sampled)
            )
            yield Difference((name,), *(float(part.sum()) for part in self._distances(real, sampled)))

    def pairs(self) -> Iterator[Difference]:
        names = self.posterior.schema.names
        chosen = np.unique(np.linspace(0, len(names) - 1, MOST_PAIRED).round().astype(int))
        bins = [self.bins(index, PAIR_BINS) for index in chosen]
        starts = offsets(np.array([own.size for own in bins]))
        counts = (count_pairs(bins, rows[:, chosen]) for rows in (self.real, self.sampled))
        distance, chance = (
            np.add.reduceat(np.add.reduceat(part, starts[:-1]), starts[:-1], axis=1).tolist()
            for part in self._distances(*counts)
        )
        for i, j in itertools.combinations(range(len(chosen)), 2):
            yield Difference((names[chosen[i]], names[chosen[j]]), distance[i][j], chance[i][j])

    def _distances(self, real: np.ndarray, sampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each bin's part of the total variation, and its mean were the real rows samples too."""
        n, m = len(self.real), len(self.sampled)
        share = sampled / m
        variance = share * (1 - share)
        # A Gaussian's mean absolute error, or that of a bin which is mostly empty.
        chance = np.minimum(np.sqrt(2 / np.pi * variance * (1 / n + 1 / m)), 2 * variance)
        return abs(real / n - share) / 2, chance / 2


def count_pairs(bins: list[Bins], rows: np.ndarray) -> np.ndarray:
    """[all the bins, all the bins]: the rows that fall in both."""
    starts = offsets(np.array([own.size for own in bins]))
    places = np.array([own.codes(numbers) for own, numbers in zip(bins, rows.T, strict=True)]).T + starts[:-1]
    counts = np.zeros((starts[-1], starts[-1]))
    for some in np.array_split(places, -(-len(places) // 4096)):
        flags = np.zeros((len(some), starts[-1]), np.float32)
        np.put_along_axis(flags, some, 1, axis=1)
        counts += flags.T @ flags
    return counts


def read_numbers(posterior: RowStreams, rows: Any, options: ReadOptions | None) -> Iterator[np.ndarray]:
    for slab in read_slabs(rows, posterior.schema, options=options):
        yield np.array(slab.numbers, float).T


def recovered(schema: Schema, cells: Cells) -> Iterator[np.ndarray]:
    for rows in row_ranges(cells.n_rows, cells.n_columns):
        yield np.array(schema.recover(cells.take(slice(rows.start, rows.stop))), float).T


def require_rows(n_rows: int) -> None:
    if n_rows < FEWEST_ROWS:
        raise SpnmcError(f"a check needs at least {FEWEST_ROWS} held-out rows, and the table has {n_rows}")


def _at_most(slabs: Iterable[np.ndarray], most: int) -> np.ndarray:
    """That many rows at random, since a long table may be sorted."""
    rng, kept, keys = np.random.default_rng(0), list[np.ndarray](), np.empty(0)
    for slab in slabs:
        keys = np.append(keys, rng.random(len(slab)))
        lowest = np.argsort(keys)[:most]
        kept, keys = [np.vstack([*kept, slab])[lowest]], keys[lowest]
    return kept[0]


def _worst_first(differences: Iterable[Difference]) -> list[Difference]:
    return sorted(differences, key=lambda found: found.chance - found.distance)
