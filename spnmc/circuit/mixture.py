"""A weighted mixture of circuits: its likelihoods, and the threads and the cache that all queries share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from threading import Event, Lock
from typing import Any, TypeVar

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells, pack_bits
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.workspace import Ensemble, Workspace, padded, score
from spnmc.errors import SpnmcError
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.structs import Draw
from spnmc.kernels.queries.structs import Totals
from spnmc.network.workspace import table_of
from spnmc.support.arguments import thread_count

CACHE_BYTES = 2**29
FEWEST_ROWS = 16 * LANES  # for a thread of its own

Job = TypeVar("Job")
_NEVER = Event()


class Mixture:
    """A row's answer depends on neither the threads nor the rows beside it. `threads=None` is every CPU.

    `make` turns a draw into its circuit, when a query first needs that.
    """

    def __init__(
        self,
        draws: Sequence[Draw],
        weights: np.ndarray | None,
        columns: CellLayout,
        make: Callable[[Draw], Circuit] | None = None,
    ) -> None:
        weights = np.ones(len(draws)) if weights is None else np.asarray(weights, float)
        self.draws = [draw for draw, weight in zip(draws, weights, strict=True) if weight > 0]
        if not self.draws:
            raise SpnmcError("the run has no draws yet: resume it until it is past its burn-in")
        self.weights, self.columns = weights[weights > 0] / weights.sum(), columns
        self.make = make or partial(Circuit, columns=columns)
        self._kept: Ensemble | None = None
        self.may_keep = True
        self._lock = Lock()
        self._idle: list[Workspace] = []

    def thinned(self, most: int) -> Mixture:
        """At most that many draws, at even steps through the weights."""
        if most >= len(self.draws):
            return self
        picks = np.searchsorted(np.cumsum(self.weights), (np.arange(most) + 0.5) / most)
        return Mixture(self.draws, np.bincount(picks, minlength=len(self.draws)), self.columns, self.make)

    @property
    def kept(self) -> Ensemble:
        """The first circuits stay. Queries cycle through all, so evicting would only miss more."""
        if self._kept is not None:
            return self._kept
        with self._lock:
            if self._kept is not None:
                return self._kept
            circuits, n_bytes = [], 0
            for draw in self.draws:
                circuits.append(self.make(draw))
                if (n_bytes := n_bytes + circuits[-1].n_bytes) > CACHE_BYTES:
                    break
            ensemble = Ensemble(circuits, np.log(self.weights[: len(circuits)]), 0)
            self._kept = ensemble if self.may_keep else None
            return ensemble

    def circuit(self, index: int) -> Circuit:
        kept = self.kept.circuits
        return kept[index] if index < len(kept) else self.make(self.draws[index])

    def alone(self, index: int) -> Mixture:
        """One of the circuits, as a mixture."""
        return self.of_one_draw(index, lambda _: self.circuit(index))

    def of_one_draw(self, index: int, make: Callable[[Draw], Circuit], may_keep: bool = True) -> Mixture:
        """It shares this mixture's workspaces. Unless it `may_keep` its circuit, each use makes that."""
        one = Mixture([self.draws[index]], None, self.columns, make)
        one._idle, one.may_keep = self._idle, may_keep
        return one

    def ensembles(self) -> Iterator[Ensemble]:
        """All the circuits, in order: those that are kept, then each of the others."""
        yield (kept := self.kept)
        for index in range(len(kept.circuits), len(self.draws)):
            yield Ensemble([self.circuit(index)], np.log(self.weights[index : index + 1]), index)

    def borrow(self, stop: Event = _NEVER) -> Workspace:
        """One that an error interrupts is not given back."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self.columns)
        space.stop = stop
        return space

    def give_back(self, space: Workspace) -> None:
        self._idle.append(space)

    def share(self, work: Callable[[Job, Workspace], Any], jobs: Sequence[Job], threads: int | None) -> None:
        """Do the jobs on threads, each with a workspace."""
        threads = 1 if threads is None and len(jobs) <= 1 else min(thread_count(threads), len(jobs))
        stop = Event() if threads > 1 else _NEVER

        def do(job: Job) -> None:
            space = self.borrow(stop)
            work(job, space)
            self.give_back(space)

        if threads <= 1:
            for job in jobs:
                do(job)
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                list(pool.map(do, jobs))
            finally:
                stop.set()

    def share_rows(self, work: Callable[[range, Workspace], Any], n_rows: int, threads: int | None) -> None:
        """Give each thread one stretch of whole tiles."""
        n_threads = 1 if threads is None and n_rows <= FEWEST_ROWS else thread_count(threads)
        step = max(FEWEST_ROWS, -(-n_rows // (n_threads * LANES)) * LANES)
        self.share(work, [range(i, min(i + step, n_rows)) for i in range(0, n_rows, step)], threads)

    def log_prob(self, cells: Cells, threads: int | None = None) -> np.ndarray:
        """Of each encoded row, in nats. A missing cell is summed out."""
        table, totals = table_of(cells), Totals(log_total=np.full(padded(cells.n_rows), -np.inf))

        def work(rows: range, space: Workspace) -> None:
            for ensemble in self.ensembles():
                score(ensemble, table, rows, totals, space)

        self.share_rows(work, cells.n_rows, threads)
        return totals.log_total[: cells.n_rows]

    def log_prob_by_draw(self, cells: Cells, threads: int | None = None) -> np.ndarray:
        """[draws, rows], without the weights. See `batches` for a long table."""
        table, by_draw = table_of(cells), np.empty((len(self.draws), padded(cells.n_rows)))

        def work(rows: range, space: Workspace) -> None:
            for ensemble in self.ensembles():
                totals = Totals(stride=by_draw.shape[1], by_circuit=by_draw[ensemble.first :])
                score(ensemble, table, rows, totals, space)

        self.share_rows(work, cells.n_rows, threads)
        return by_draw[:, : cells.n_rows]

    def spread(self, cells: Cells, given: Cells | None, threads: int | None = None) -> np.ndarray:
        """The standard deviation over draws of log p(cells), or of log p(cells) - log p(given)."""
        spreads = np.empty(cells.n_rows)
        for rows in batches(cells.n_rows, len(self.draws)):
            by_draw = self.log_prob_by_draw(cells.take(rows), threads)
            if given is not None:
                by_draw -= self.log_prob_by_draw(given.take(rows), threads)
            by_draw -= np.average(by_draw, 0, self.weights)
            spreads[rows] = np.sqrt(np.average(by_draw**2, 0, self.weights))
        return spreads


def batches(n_rows: int, width: int) -> list[slice]:
    """At least one stretch of rows, each short enough to hold `width` numbers a row."""
    step = max(LANES, 2**22 // max(width, 1))
    return [slice(first, min(first + step, n_rows)) for first in range(0, max(n_rows, 1), step)]


def hide(cells: Cells, hidden: np.ndarray) -> Cells:
    """The rows with these cells missing: a flag for each column, or for each row and column."""
    flags, first_real = np.atleast_2d(hidden), cells.n_binary + len(cells.levels)
    binary, categorical, real = (
        flags[:, : cells.n_binary],
        flags[:, cells.n_binary : first_real],
        flags[:, first_real:],
    )
    holes = pack_bits(binary) | (cells.holes if cells.holes.shape[1] else np.zeros_like(cells.ones))
    return replace(
        cells,
        ones=cells.ones & ~holes,
        holes=holes,
        codes=np.where(categorical, np.int16(-1), cells.codes),
        reals=np.where(real, np.float32(np.nan), cells.reals),
    )


def distinct(cells: Cells) -> tuple[Cells, np.ndarray]:
    """Each row once, and the place of every row among those."""
    raw = np.hstack([part.view(np.uint8) for part in (cells.codes, cells.ones, cells.holes, cells.reals)])
    varying = np.ascontiguousarray(raw[:, (raw != raw[:1]).any(axis=0) | (np.arange(raw.shape[1]) == 0)])
    keys = np.pad(varying, ((0, 0), (0, -varying.shape[1] % 8)))
    _, rows, places = np.unique(
        keys.view("u8" if keys.shape[1] == 8 else f"V{keys.shape[1]}")[:, 0], True, True
    )
    return cells.take(rows), places


def encode(matrix: np.ndarray, columns: CellLayout) -> Cells:
    return Cells.from_matrix(matrix, columns.levels, columns.resolution)


def no_evidence(columns: CellLayout) -> Cells:
    """One row, in which every cell is missing."""
    return encode(np.full((1, columns.n_columns), np.nan), columns)
