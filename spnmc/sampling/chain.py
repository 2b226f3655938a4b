"""One chain: its start, its sweeps and its draws, in steps short enough to stop between."""

from __future__ import annotations

import math
import time
from concurrent.futures import Executor

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.run.record import COUNTERS, TRACES, ChainRecord, ChainState
from spnmc.run.settings import Settings
from spnmc.run.work import ROWS_TO_FILL_LANES
from spnmc.sampling.moves.schedule import MovesBetweenPasses
from spnmc.sampling.seating import Seating
from spnmc.sampling.start.clusters import start

STEP_SECONDS = 0.1
FEW_CELLS, FEWEST_BATCHES = 32, 12  # such short rows are mostly accepted even if so much of the table is out


class Chain:
    """How its work is cut into steps, saved or shared among threads never changes its result.

    The record may be of fewer rows than `cells`, if they come first; the next sweep seats the others.
    """

    def __init__(self, cells: Cells, settings: Settings, record: ChainRecord) -> None:
        self.cells, self.settings, self.index = cells, settings, record.index
        self.draws: list[Draw] = list(record.draws)
        self.trace: list[np.ndarray] = list(record.trace)
        self.seating = None if record.state is None else self._restore(record.state)
        self._starting = start(cells, settings, record.index)
        self._rows_per_step = LANES
        self._moves: MovesBetweenPasses | None = None

    @property
    def finished(self) -> bool:
        return len(self.trace) >= self.settings.sweeps

    @property
    def progress(self) -> float:
        """Sweeps done, with the fraction of the current one."""
        walk = self.seating and self.seating.walk
        return len(self.trace) + (walk.cursor / walk.span if walk and walk.span else 0.0)

    def step(self, pool: Executor | None = None, threads: int = 1) -> None:
        """Work for a fraction of a second, and never past a sweep's end.

        `pool` lends `threads - 1` idle workers, which help if the table has rows enough for large batches.
        """
        if self.seating is None:
            try:
                next(self._starting)
            except StopIteration as started:
                self.seating = started.value
            return
        walk = self.seating.walk
        if not walk.span:
            self.seating.begin_pass(self._batch_size(), self.settings.sampler == "mh")
        began, cursor = time.perf_counter(), walk.cursor
        is_over = self.seating.advance(self._rows_per_step, pool, threads)
        speed = (walk.cursor - cursor) / (time.perf_counter() - began)
        self._rows_per_step = max(1, min(int(speed * STEP_SECONDS), 4 * self._rows_per_step, walk.span))
        if is_over:
            self._end_sweep(self.seating)

    def record(self) -> ChainRecord:
        """A copy of the chain as it stands. Call it between steps."""
        state = None
        if self.seating is not None:
            net, walk = self.seating.net, self.seating.walk
            counters = [net.random_state, *(getattr(walk, name) * bool(walk.span) for name in COUNTERS[1:])]
            state = ChainState(
                *self.seating.snapshot(),
                np.array(counters, np.int64),
                np.array([walk.log_prob if walk.span else 0.0]),
                net.size_alpha.copy(),
                net.size_gamma.copy(),
                self.seating.fills(),
            )
        return ChainRecord(self.index, state, tuple(self.draws), np.reshape(self.trace, (-1, len(TRACES))))

    def _restore(self, state: ChainState) -> Seating:
        random_state, batch_size, first, span, offset, stride, cursor, n_accepted = state.counters.tolist()
        paths = np.pad(state.paths, ((0, self.cells.n_rows - len(state.paths)), (0, 0)))
        seating = Seating(self.cells, state.network, paths, random_state, state.fills)
        seating.net.size_alpha, seating.net.size_gamma = state.size_alpha.copy(), state.size_gamma.copy()
        if span == self.cells.n_rows:
            seating.resume_pass(batch_size, self.settings.sampler == "mh", first, span, offset, stride)
            seating.walk.cursor, seating.walk.n_accepted = cursor, n_accepted
            seating.walk.log_prob = state.log_prob[0]
        return seating

    def _batch_size(self) -> int:
        n_rows = self.cells.n_rows
        if self.settings.batch_size:
            return self.settings.batch_size
        if self.settings.sampler == "mh":
            return LANES
        if (
            self.settings.partitions != "random"
            and self.cells.n_columns <= FEW_CELLS
            and n_rows < ROWS_TO_FILL_LANES
        ):
            return min(max(n_rows // FEWEST_BATCHES, 1), LANES)
        if self.settings.partitions == "random" or n_rows < ROWS_TO_FILL_LANES:
            return min(max(n_rows * LANES // ROWS_TO_FILL_LANES, 1), LANES)
        # A larger batch shares more work, but its proposals are accepted less often.
        # In a long table they are accepted anyway, and a large batch finds more copies of its rows.
        return min(max(int(n_rows**0.5 / 22), n_rows // 2000), 64) * LANES

    def _end_sweep(self, seating: Seating) -> None:
        settings, walk, sweep = self.settings, seating.walk, len(self.trace) + 1
        log_prob, acceptance = walk.log_prob / walk.span, walk.n_accepted / walk.span
        walk.span = 0
        self._moves = self._moves or MovesBetweenPasses(seating, settings)
        self._moves.run(sweep)

        net, scopes = seating.net, seating.scopes()
        products = seating.tally.scope_products[scopes]
        alpha, gamma = (
            math.exp(np.log(values[scopes]).sum() / len(scopes))
            for values in (net.scope_alpha, net.scope_gamma)
        )
        self.trace.append(np.array([log_prob, acceptance, products.sum(), products[ROOT], alpha, gamma]))
        if sweep > settings.burn_in and (sweep - settings.burn_in) % settings.thin == 0:
            # The draw's own seed, so that keeping it leaves the chain as it is.
            self.draws.append(seating.draw(seed=~net.random_state * 3 % 2**63))
