"""Chains on an executor, a slice at a time. A slice can be lost or repeated without harm."""

from __future__ import annotations

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from concurrent import futures
from dataclasses import dataclass, replace

import spnmc
from spnmc.errors import SpnmcError
from spnmc.running.work import Job, Ledger, Result, ScoredChain

SLICE_SECONDS = 0.8
STATE_BYTES_PER_SECOND = 5e6  # a slice is this much longer for a large state, to be worth its journey
GRACE_SECONDS = 1.0  # once a run is to stop, slices that take longer are given up
KEPT_JOBS = 2

_jobs: dict[str, Job] = {}  # in a worker, by key


def keep_job(key: str, job: Job) -> None:
    for old in list(_jobs)[: -KEPT_JOBS + 1]:
        drop_job(old)
    _jobs[key] = job


def drop_job(key: str) -> None:
    _jobs.pop(key, None)


def require_version(who: str, theirs: str | None, ours: str) -> None:
    """Another release may sample differently, or read a state in another way."""
    if theirs != ours:
        has = f"spnmc {theirs}" if theirs else "no spnmc"
        raise SpnmcError(f"{who} has {has}, and the caller has {ours}: install the same version on both")


@dataclass(frozen=True, eq=False)
class Slice:
    """Some work on one chain. Calling it gives the chain with its new draws, or None for want of the job."""

    key: str
    job: Job | None
    start: Result
    seconds: float
    version: str  # the caller's

    def __call__(self) -> Result | None:
        require_version("a worker", spnmc.__version__, self.version)
        if self.job is not None:
            keep_job(self.key, self.job)
        job = self.job or self.kept_job()
        if job is None:
            return None
        work, deadline = ScoredChain(job, self.start), time.monotonic() + self.seconds
        work.step()
        # A start cannot be saved halfway, so the first slice sees it through.
        while not work.chain.finished and (work.chain.seating is None or time.monotonic() < deadline):
            work.step()
        return work.result()

    def kept_job(self) -> Job | None:
        return _jobs.get(self.key)


class RemoteChains:
    """Keeps up to `slots` slices in flight. The job travels with the first ones, and again on request."""

    slice_type = Slice

    def __init__(
        self,
        job: Job,
        ledger: Ledger,
        should_stop: Callable[[], bool],
        executor: futures.Executor,
        slots: int,
    ) -> None:
        self._job, self._ledger, self._should_stop, self._executor = job, ledger, should_stop, executor
        self.key, self._slots, self._copies_wanted = uuid.uuid4().hex, slots, slots
        self._waiting = deque(ledger.unfinished(job.settings.sweeps))
        self._flying: dict[futures.Future[Result | None], int] = {}

    def wait(self, seconds: float) -> bool:
        """Let the chains work for up to that long. True once all have finished, failed or stopped."""
        if self._should_stop():
            for future in self._flying:
                future.cancel()
            self._receive([future for future in self._flying if future.cancelled()])
            self._receive(futures.wait(self._flying, GRACE_SECONDS).done)
            self._flying.clear()
            return True
        self._fill_slots()
        self._receive(futures.wait(self._flying, seconds, futures.FIRST_COMPLETED).done)
        self._fill_slots()
        return not self._flying

    def collect(self) -> None:
        """The ledger already has every slice that has come back."""

    def close(self) -> None:
        drop_job(self.key)

    def _fill_slots(self) -> None:
        while self._waiting and len(self._flying) < self._slots and not self._should_stop():
            index = self._waiting.popleft()
            record, valid_log_sum = self._ledger.results[index]
            state_bytes = 0 if record.state is None else record.state.paths.nbytes
            task = self.slice_type(
                self.key,
                self._job if self._copies_wanted else None,
                Result(replace(record, draws=()), valid_log_sum),
                SLICE_SECONDS + state_bytes / STATE_BYTES_PER_SECOND,
                spnmc.__version__,
            )
            self._copies_wanted = max(self._copies_wanted - 1, 0)
            try:
                self._flying[self._executor.submit(task)] = index
            except Exception as error:  # the executor is broken or shut down; each kind has its own error
                self._ledger.errors[index] = error

    def _receive(self, done: Iterable[futures.Future[Result | None]]) -> None:
        for future in done:
            index = self._flying.pop(future)
            error = futures.CancelledError("cancelled") if future.cancelled() else future.exception()
            if error is None:
                self._enter(index, future.result())
            elif not self._should_stop():  # Ctrl-C in a terminal reaches a process pool's workers too
                self._ledger.errors[index] = error

    def _enter(self, index: int, result: Result | None) -> None:
        if result is None:
            self._copies_wanted += 1
        else:
            draws = self._ledger.results[index].record.draws + result.record.draws
            self._ledger.enter(result._replace(record=replace(result.record, draws=draws)))
        if self._ledger.results[index].record.sweeps_done < self._job.settings.sweeps:
            self._waiting.appendleft(index)
