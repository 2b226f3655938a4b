"""What chains work on, and the ledger in which their work is collected."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.run.record import TRACES, ChainRecord
from spnmc.run.settings import Settings
from spnmc.running.validation import add_draws, stacking_weights
from spnmc.sampling.chain import Chain


@dataclass(frozen=True, eq=False)
class Job:
    """What all the chains of a run share."""

    settings: Settings
    cells: Cells
    valid: Cells | None


class Result(NamedTuple):
    record: ChainRecord
    valid_log_sum: np.ndarray | None = None  # for each validation row, log of the sum over the draws


class Status(NamedTuple):
    """The part of a chain that progress reports show."""

    sweeps: float
    n_draws: int
    log_prob: float | None
    valid_log_sum: np.ndarray | None

    @classmethod
    def of(cls, result: Result) -> Status:
        record = result.record
        return cls(record.sweeps_done, len(record.draws), _last_log_prob(record.trace), result.valid_log_sum)


def _last_log_prob(trace: np.ndarray | list[np.ndarray]) -> float | None:
    return float(trace[-1][TRACES.index("log_prob")]) if len(trace) else None


class ScoredChain:
    """A chain that scores each new draw on the validation rows."""

    def __init__(self, job: Job, result: Result) -> None:
        self.chain = Chain(job.cells, job.settings, result.record)
        self._valid, self._log_sum = job.valid, result.valid_log_sum

    def step(self, pool: Executor | None = None, threads: int = 1) -> None:
        n_draws = len(self.chain.draws)
        self.chain.step(pool, threads)
        if self._valid is not None:
            self._log_sum = add_draws(self._log_sum, self.chain.draws[n_draws:], self._valid)

    def result(self) -> Result:
        return Result(self.chain.record(), self._log_sum)

    def status(self) -> Status:
        chain = self.chain
        return Status(chain.progress, len(chain.draws), _last_log_prob(chain.trace), self._log_sum)


class Ledger:
    """Each chain's latest result and status, by index. Entries are replaced whole, so any thread may read."""

    def __init__(self, records: tuple[ChainRecord, ...]) -> None:
        self.results = {record.index: Result(record) for record in records}
        self.statuses = {index: Status.of(result) for index, result in self.results.items()}
        self.errors: dict[int, BaseException] = {}
        self.is_scored = False  # whether every result has its draws' validation scores

    def enter(self, result: Result) -> None:
        self.results[result.record.index] = result
        self.statuses[result.record.index] = Status.of(result)

    def unfinished(self, sweeps: int) -> list[int]:
        return [index for index, result in self.results.items() if result.record.sweeps_done < sweeps]

    def score_old_draws(self, valid: Cells, pool: Executor, should_stop: Callable[[], bool]) -> None:
        def score(result: Result) -> None:
            draws = (draw for draw in result.record.draws if not should_stop())
            self.enter(Result(result.record, add_draws(None, draws, valid)))

        list(pool.map(score, list(self.results.values())))
        self.is_scored = not should_stop()


def stacked(results: Sequence[Result]) -> np.ndarray | None:
    """The weights of the results' draws."""
    return stacking_weights([r.valid_log_sum for r in results], [len(r.record.draws) for r in results])
