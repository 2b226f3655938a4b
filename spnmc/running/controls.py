"""The options that say how a run is carried out. None of them changes its result."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, Protocol

from spnmc.errors import SpnmcError
from spnmc.running.progress import Reporter
from spnmc.running.remote import RemoteChains
from spnmc.running.stopping import Stop
from spnmc.running.threads import ThreadedChains
from spnmc.running.work import Job, Ledger
from spnmc.support.arguments import seconds, thread_count
from spnmc.support.extras import require


class Chains(Protocol):
    """Chains at work. `ThreadedChains` documents the methods."""

    def wait(self, seconds: float) -> bool: ...
    def collect(self) -> None: ...
    def close(self) -> None: ...


class Controls:
    def __init__(
        self,
        threads: int | None,
        max_time: float | None,
        checkpoint_every: float | None,
        progress: Reporter | bool | None,
        executor: Any,
    ) -> None:
        self.threads = thread_count(threads)
        self.stop = Stop(seconds("max_time", max_time))
        self.checkpoint_every = seconds("checkpoint_every", checkpoint_every)
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise SpnmcError(f"progress must be True, False or a function, not {reprlib.repr(progress)}")
        if not (
            executor is None or isinstance(executor, Executor | str) or hasattr(executor, "get_executor")
        ):
            raise SpnmcError(
                "executor must be a concurrent.futures.Executor, a Dask client or a scheduler's address, "
                f"not {reprlib.repr(executor)}"
            )
        self.progress, self.executor, self._slots = progress, executor, threads and self.threads

    @contextmanager
    def launcher(self) -> Iterator[Callable[[Job, Ledger], Chains]]:
        """A function that sets chains to work. A scheduler's address is connected to first."""
        executor, stop = self.executor, self.stop
        if executor is None:
            yield lambda job, ledger: ThreadedChains(job, ledger, stop, self.threads)
        elif isinstance(executor, Executor):
            slots = self._slots or getattr(executor, "_max_workers", None)
            yield lambda job, ledger: RemoteChains(job, ledger, stop, executor, slots or len(ledger.results))
        else:
            require("distributed", "dask")
            from spnmc.running.dask_chains import DaskChains, connect

            if isinstance(executor, str):
                with connect(executor) as client:
                    yield lambda job, ledger: DaskChains(job, ledger, stop, client)
            else:
                yield lambda job, ledger: DaskChains(job, ledger, stop, executor)
