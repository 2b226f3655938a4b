"""Chains on a Dask cluster. Its scheduler hands the job to each worker, and reruns a lost worker's slice."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from distributed import Client, WorkerPlugin, get_worker

from spnmc.errors import SpnmcError
from spnmc.running.remote import RemoteChains, Slice
from spnmc.running.work import Job, Ledger


class JobPlugin(WorkerPlugin):
    """Dask sends a plugin once to every worker, also to one that joins or restarts later."""

    def __init__(self, job: Job) -> None:
        self.job = job


class DaskSlice(Slice):
    def kept_job(self) -> Job | None:
        plugin: Any = get_worker().plugins.get(self.key)
        return plugin and plugin.job


def connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SpnmcError(f"cannot reach a Dask scheduler at {address!r}: {error}") from error


class DaskChains(RemoteChains):
    slice_type = DaskSlice

    def __init__(self, job: Job, ledger: Ledger, should_stop: Callable[[], bool], client: Client) -> None:
        # Every chain is on offer at all times, so that workers which join later find work.
        super().__init__(job, ledger, should_stop, client.get_executor(pure=False), len(ledger.results))
        self._copies_wanted = 0
        self._undo = ExitStack()
        client.register_plugin(JobPlugin(job), name=self.key)
        self._undo.callback(client.unregister_worker_plugin, self.key)

    def _fill_slots(self) -> None:
        with warnings.catch_warnings():
            # A state goes through the scheduler on purpose: one that was scattered dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            super()._fill_slots()

    def close(self) -> None:
        super().close()
        with suppress(OSError, RuntimeError):  # the cluster is gone, and the job with it
            self._undo.close()
