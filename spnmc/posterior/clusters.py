"""A posterior's clusters: their numbers, their sizes, and what sets each apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.consensus import Consensus, Scale
from spnmc.circuit.mixture import Mixture, hide
from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.columns.schema import Numbers, Schema
from spnmc.posterior.answers import Cluster, Trait
from spnmc.run.run import Run
from spnmc.support.disclosure import FEWEST_ROWS

MOST_COUNTED = 2**15  # training rows
N_TRAITS, LEAST_CONTRAST = 4, 0.15


class Clustering:
    """Clusters are numbered by their training rows; in a slim run, by their samples."""

    def __init__(self, run: Run, mixture: Mixture, threads: int | None) -> None:
        self.schema = schema = run.schema
        scales = {
            cells[0]: Scale(column.curve, column.step)
            for column, cells in zip(schema.modelled, schema.cells_of, strict=True)
            if isinstance(column, Ordered) and len(cells) == 1 and not column.choices
            if column.cells[0].resolution
        }
        self._consensus = Consensus(mixture, schema.owner, scales, threads)
        counted = (
            schema.pack(self._consensus.samples) if run.cells is None else spaced(run.cells, MOST_COUNTED)
        )
        found = self._consensus.labels(without_copies(schema, counted), threads)
        joined = _join_small(
            self._consensus.parents, np.bincount(found, minlength=len(self._consensus.parents) + 1)
        )
        sizes = np.bincount(joined[found], minlength=len(joined))
        by_size = np.argsort(-sizes, kind="stable")
        self._number, self.shares = (
            np.argsort(by_size)[joined],
            sizes[by_size][: np.count_nonzero(sizes)] / sizes.sum(),
        )

    def labels(self, cells: Cells, threads: int | None) -> np.ndarray:
        return self._number[self._consensus.labels(without_copies(self.schema, cells), threads)]

    def labelled(self, samples: np.ndarray | None, threads: int | None) -> tuple[np.ndarray, Numbers]:
        """The labels and the numbers of sampled cells; by default, of those that were clustered."""
        samples = self._consensus.samples if samples is None else samples
        return self.labels(self.schema.pack(samples), threads), self.schema.decode(samples)


def describe(
    schema: Schema, shares: np.ndarray, labels: np.ndarray, numbers: Numbers, n_traits: int
) -> list[Cluster]:
    clusters = []
    for label, share in enumerate(shares.tolist()):
        traits = sorted(_traits(schema, numbers, labels == label), key=lambda trait: -trait.contrast)
        clusters.append(Cluster(label, share, [t for t in traits[:n_traits] if t.contrast >= LEAST_CONTRAST]))
    return clusters


def spaced(cells: Cells, most: int) -> Cells:
    return cells.take(slice(None, None, max(1, -(-cells.n_rows // most))))


def without_copies(schema: Schema, cells: Cells) -> Cells:
    """Training rows and samples say which column a cell copies, but a query's rows do not."""
    return hide(cells, np.isin(np.arange(schema.n_cells), list(schema.copies))) if schema.copies else cells


def _join_small(parents: list[int], sizes: np.ndarray) -> np.ndarray:
    """The cluster that each joins. A split with too few rows on one side is undone."""
    joined, sizes = np.arange(len(sizes)), sizes.copy()
    for new, parent in reversed(list(enumerate(parents, 1))):
        if min(sizes[new], sizes[parent]) < FEWEST_ROWS:
            joined[joined == new], sizes[parent] = parent, sizes[parent] + sizes[new]
    return joined


def _traits(schema: Schema, numbers: Numbers, is_inside: np.ndarray) -> Iterator[Trait]:
    if is_inside.any() and not is_inside.all():
        for column, own in zip(schema.modelled, numbers, strict=True):
            inside, outside = own[is_inside], own[~is_inside]
            is_ranked = isinstance(column, Ordered) and not column.choices
            yield (_of_numbers if is_ranked else _of_labels)(column, inside, outside)


def _of_labels(column: Column, inside: np.ndarray, outside: np.ndarray) -> Trait:
    """The label whose share rises most. The contrast is the total variation distance."""
    values, places = np.unique(np.append(inside, outside), return_inverse=True)
    own, other = (
        np.bincount(part, minlength=len(values)) / len(part) for part in np.split(places, [len(inside)])
    )
    best = int((own - other).argmax())
    value = column.value_of(float(values[best]))
    text = f"{column.name} is {value} in {own[best]:.0%} (others: {other[best]:.0%})"
    return Trait(column.name, value, float(abs(own - other).sum() / 2), text)


def _of_numbers(column: Any, inside: np.ndarray, outside: np.ndarray) -> Trait:
    """The middle 80%. The contrast is Kuiper's distance: the most that an interval's shares differ by."""
    inside, outside = np.sort(inside), np.sort(outside)
    at = np.append(inside, outside)
    lead = np.searchsorted(inside, at, "right") / len(inside) - np.searchsorted(outside, at, "right") / len(
        outside
    )
    levels = [0.1, 0.5, 0.9]
    (low, median, high), others = (np.quantile(part, levels, method="nearest") for part in (inside, outside))
    text = f"{column.name} is {_span(column, low, high)} (others: {_span(column, others[0], others[2])})"
    return Trait(column.name, column.value_of(float(median)), float(lead.max() - lead.min()), text)


def _span(column: Ordered, low: float, high: float) -> str:
    if low == high:
        return column.show(low)
    digits = 2 - int(np.floor(np.log10(high - low)))
    ends = column.nearest(np.round([low, high], digits - 1))
    return " to ".join(map(column.show, ends))
