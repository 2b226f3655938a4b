"""One clustering from the products of many circuits.

A product is a piece of a cluster, and each circuit cuts other pieces. So the model's own samples are split in
two, again and again, wherever the products that they share leave a gap. The splits then label any rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.expectation import impute
from spnmc.circuit.gaps import Walk, explained, lines, widest_gap
from spnmc.circuit.mixture import Mixture, encode, hide, no_evidence
from spnmc.circuit.samples import sample
from spnmc.circuit.visits import FlowMatrix, Products
from spnmc.network.draw import count_rows
from spnmc.support.disclosure import FEWEST_ROWS

N_SAMPLES, MOST_CELLS, MOST_CLUSTERS, LEAST_SHARE = 4096, 256, 50, 0.01
MOST_CIRCUITS, FEWEST_CIRCUITS, MOST_REGIONS = 16, 4, 1024
CLEAR_GAP = 0.13  # its crowding
# A large split that most products keep needs only less crowding than a uniform line's slowest mode has: 0.2.
FAINT_GAP, MOSTLY_KEPT = 0.19, 0.5
CELL_GAP, NARROWEST_GAP = 0.08, 1 / 40  # in one column: its crowding, and its share of the column's range
# With its most telling label hidden, so much of a split must be retold; and so much of what that label told.
LEAST_RETOLD, LEAST_OF_LABEL = 0.8, 0.9
MOST_HIDDEN = 3


class Scale(NamedTuple):
    """How a real cell's z stands for the user's numbers."""

    curve: Callable[[np.ndarray], np.ndarray]
    step: float


class Split(NamedTuple):
    """A row is beyond it if its flows times `votes`, or else the z of its `cell`, is over the threshold."""

    threshold: float
    votes: np.ndarray | None = None
    cell: int = -1


class _Found(NamedTuple):
    split: Split
    side: np.ndarray  # which of the cluster's samples are beyond it
    crowding: float


class Consensus:
    """Split k moves some rows of cluster `parents[k]` to a new cluster, k + 1.

    `owner` is the column of each cell. A column's map closes the gaps in its numbers before any product sees
    them, so those of the cells with `scales` are looked for too.
    """

    def __init__(
        self,
        mixture: Mixture,
        owner: np.ndarray,
        scales: Mapping[int, Scale],
        threads: int | None,
    ) -> None:
        self._rng, self._owner, self._scales = np.random.default_rng(0), owner, scales
        self.products, self._threads = _some_products(mixture, owner, self._rng), threads
        self.samples = agreed_samples(self.products.mixture, self._rng, threads)
        self._cells = encode(self.samples, mixture.columns)
        self._per_row = len(self.samples) / max(count_rows(mixture.draws[0]), 1)  # samples for a training row
        self._fewest = max(LEAST_SHARE * len(self.samples), FEWEST_ROWS * self._per_row)
        self.splits, self.parents = list[Split](), list[int]()
        flows, labels, pending = (
            FlowMatrix(self.products, self._cells, threads),
            self.labels(self._cells),
            [0],
        )
        while pending and len(self.splits) + 1 < MOST_CLUSTERS:
            rows = np.flatnonzero(labels == (cluster := pending.pop(0)))
            if len(rows) < 2 * self._fewest:
                continue
            found = self._by_products(Walk(flows, self.products.weight, rows))
            if found := self._by_cells(rows, found.crowding if found else CELL_GAP) or found:
                self.splits.append(found.split)
                self.parents.append(cluster)
                labels[rows[found.side]] = len(self.splits)
                pending += [cluster, len(self.splits)]

    def labels(self, cells: Cells, threads: int | None = None) -> np.ndarray:
        labels, layout = np.zeros(cells.n_rows, np.int64), self.products.mixture.columns
        votes = [split.votes for split in self.splits if split.votes is not None]
        voted = iter(self.products.project(cells, np.hstack(votes), threads).T if votes else ())
        read = [split.cell - layout.n_discrete for split in self.splits if split.votes is None]
        z, holed = cells.reals.copy(), np.flatnonzero(np.isnan(cells.reals[:, read]).any(axis=1))
        if len(holed):
            z[holed] = impute(self.products.mixture, cells.take(holed), threads).cells[:, layout.n_discrete :]
        for new, (split, parent) in enumerate(zip(self.splits, self.parents, strict=True), 1):
            line = z[:, split.cell - layout.n_discrete] if split.votes is None else next(voted)
            labels[(labels == parent) & (line > split.threshold)] = new
        return labels

    def _by_products(self, walk: Walk) -> _Found | None:
        """Any label has a gap between its values, which makes clusters only if other columns show it too.

        Labels that fail this test are hidden, since they may mask a split that passes.
        """
        discrete = self.samples[walk.rows, : self.products.mixture.columns.n_discrete].astype(np.int16).T
        cells, searched, is_hidden = self._cells.take(walk.rows), walk, np.zeros(len(self._owner), bool)
        for _ in range(MOST_HIDDEN + 1):
            masking = []
            for side, crowding in self._sides(searched):
                votes = walk.to_products(side[:, None] - side.mean())
                if len(discrete):
                    told = np.array([explained(side, levels) for levels in discrete])
                    if told[is_hidden[: len(told)]].max(initial=0) > 0.5:
                        continue  # the hidden label's own split again
                    is_telling = self._owner == self._owner[told.argmax()]
                    voted = self.products.project(hide(cells, is_telling), votes, self._threads)[:, 0]
                    retold = explained(side, voted >= np.sort(voted)[(~side).sum()])
                    if retold < max(LEAST_RETOLD, LEAST_OF_LABEL * told.max()):
                        masking += [is_telling] if (is_telling & ~is_hidden).any() else []
                        continue
                voted = walk.flows.to_rows(walk.rows, votes)[:, 0]
                middle = float(voted[side].mean() + voted[~side].mean()) / 2
                return _Found(Split(middle, votes), side, crowding)
            if not masking:
                break
            is_hidden |= np.any(masking, axis=0)
            flows = FlowMatrix(self.products, hide(cells, is_hidden), self._threads)
            searched = Walk(flows, self.products.weight, np.arange(cells.n_rows))
        return None

    def _sides(self, walk: Walk) -> Iterator[tuple[np.ndarray, float]]:
        """For each gap, which of the walk's rows lie beyond it, and its crowding."""
        for line in lines(walk.slow_modes(self._rng)):
            gap = widest_gap(line, 0.0, self._fewest, self._per_row)
            if gap.crowding < FAINT_GAP:
                side = line > gap.place
                stepped = walk.step(side[:, None] - side.mean())[:, 0]
                kept = stepped[side].mean() - stepped[~side].mean()
                if gap.crowding < CLEAR_GAP or kept * (len(side) / len(self.samples)) ** 0.5 > MOSTLY_KEPT:
                    yield side, gap.crowding

    def _by_cells(self, rows: np.ndarray, least: float) -> _Found | None:
        """The clearest gap in one column's numbers, if its crowding is under `least`."""
        best = None
        for cell, scale in self._scales.items():
            z = self.samples[rows, cell].astype(float)
            numbers, span = scale.curve(z), np.ptp(scale.curve(np.array([-2.5, 2.5])))
            # Or a few far samples would be one of the two means.
            numbers = numbers.clip(*np.quantile(numbers, [share := self._fewest / len(rows) / 2, 1 - share]))
            for line in lines(numbers[:, None] / (np.ptp(numbers) or 1.0)):
                gap = widest_gap(numbers, numbers[line <= 0].max(), self._fewest, self._per_row)
                if gap.crowding < least and gap.width > max(scale.step, NARROWEST_GAP * span):
                    side, least = numbers > gap.place, gap.crowding
                    best = _Found(Split((z[side].min() + z[~side].max()) / 2, cell=cell), side, least)
        return best


def _some_products(mixture: Mixture, owner: np.ndarray, rng: np.random.Generator) -> Products:
    """Of few enough circuits and cells that the samples' flows fit in memory. Columns count alike."""
    weights = 1.0 / np.bincount(owner)[owner]
    weights[rng.permutation(len(owner))[MOST_CELLS:]] = 0
    n_regions = min(MOST_CELLS, max(len(draw.scope_size) for draw in mixture.draws))
    n_circuits = min(max(MOST_REGIONS // n_regions, FEWEST_CIRCUITS), MOST_CIRCUITS)
    return Products(mixture.thinned(n_circuits), weights / weights.sum())


def agreed_samples(mixture: Mixture, rng: np.random.Generator, threads: int | None) -> np.ndarray:
    """Less those that most circuits find far too unlikely: one poor chain's would fill the gaps."""
    samples = sample(mixture, no_evidence(mixture.columns), N_SAMPLES, rng, threads)[:, 0]
    by_circuit = mixture.log_prob_by_draw(encode(samples, mixture.columns), threads)
    doubt = by_circuit.max(axis=0) - np.median(by_circuit, axis=0)
    return samples[doubt <= 2 * np.median(doubt) + 2]
