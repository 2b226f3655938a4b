"""Chains on this process's threads."""

from __future__ import annotations

import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from spnmc.running.work import Job, Ledger, ScoredChain

WAKE_SECONDS = 0.1  # a wait on a lock may not notice a signal that went to another thread


class ThreadedChains:
    """Each thread takes one chain after another. When none is left for it, it helps the others."""

    def __init__(self, job: Job, ledger: Ledger, should_stop: Callable[[], bool], threads: int) -> None:
        self._job, self._ledger, self._should_stop, self._threads = job, ledger, should_stop, threads
        self._waiting = deque(ledger.unfinished(job.settings.sweeps))
        self._running: set[int] = set()
        self._asked: set[int] = set()  # running chains that are to enter their result in the ledger
        self._changed = threading.Condition()
        self._copying = threading.Lock()
        self._n_workers = min(threads, len(self._waiting))
        self._pool = ThreadPoolExecutor(threads, "spnmc")
        for _ in range(self._n_workers):
            self._pool.submit(self._work)

    def wait(self, seconds: float) -> bool:
        """Let the chains work for that long. True once all have finished, failed or stopped."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._n_workers, seconds)

    def collect(self) -> None:
        """Bring the ledger up to date, while the chains go on."""
        with self._changed:
            self._asked = set(self._running)
            while self._asked and not self._should_stop():
                self._changed.wait(WAKE_SECONDS)

    def close(self) -> None:
        """Wait for the steps in hand. Chains that have not finished must have been told to stop."""
        self._pool.shutdown()

    def _work(self) -> None:
        while (index := self._take()) is not None:
            try:
                self._run(index)
            except BaseException as error:
                traceback.clear_frames(error.__traceback__)  # they hold the chain's working memory
                self._ledger.errors[index] = error
            with self._changed:
                self._running.discard(index)
                self._asked.discard(index)
                self._changed.notify_all()

    def _take(self) -> int | None:
        with self._changed:
            if self._waiting and not self._should_stop():
                self._running.add(self._waiting[0])
                return self._waiting.popleft()
            self._n_workers -= 1
            self._changed.notify_all()
            return None

    def _run(self, index: int) -> None:
        work = ScoredChain(self._job, self._ledger.results[index])
        while not (work.chain.finished or self._should_stop()):
            if index in self._asked:
                self._enter(work)
            work.step(self._pool, self._threads // self._n_workers)
            self._ledger.statuses[index] = work.status()
        self._enter(work)

    def _enter(self, work: ScoredChain) -> None:
        # In turn, so that only one chain at a time holds both an old copy of its paths and a new one.
        with self._copying:
            self._ledger.enter(work.result())
        with self._changed:
            self._asked.discard(work.chain.index)
            self._changed.notify_all()
