"""Chains on a Dask cluster. Its scheduler hands the job to each worker, and reruns a lost worker's slice."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from distributed import Client, WorkerPlugin, get_worker

from spnmc import __version__
from spnmc.errors import SpnmcError
from spnmc.running.remote import RemoteChains, Slice, require_version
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


def _require_versions(client: Client) -> None:
    def installed() -> str | None:  # nested, so it travels whole to a machine that cannot unpickle a slice
        try:
            return __import__("spnmc").__version__
        except ImportError:
            return None

    require_version("the Dask scheduler", client.run_on_scheduler(installed), __version__)
    for version in client.run(installed, on_error="ignore").values():
        require_version("a Dask worker", version, __version__)


class DaskChains(RemoteChains):
    slice_type = DaskSlice

    def __init__(self, job: Job, ledger: Ledger, should_stop: Callable[[], bool], client: Client) -> None:
        # Every chain is on offer at all times, so that workers which join later find work.
        super().__init__(job, ledger, should_stop, client.get_executor(pure=False), len(ledger.results))
        self._copies_wanted = 0
        self._client, self._undo = client, ExitStack()
        try:
            _require_versions(client)
            client.register_plugin(JobPlugin(job), name=self.key)
        except Exception as error:  # what a closed client raises depends on how far it has closed
            self._give_up(error)
        else:
            self._undo.callback(client.unregister_worker_plugin, self.key)

    def wait(self, seconds: float) -> bool:
        is_over = super().wait(seconds)
        if not is_over and self._client.status in ("closing", "closed"):  # its futures may never be told
            self._give_up(SpnmcError("the Dask cluster has closed"))
            return True
        return is_over

    def _give_up(self, error: Exception) -> None:
        self._ledger.errors.update(dict.fromkeys([*self._waiting, *self._flying.values()], error))
        self._waiting.clear()
        self._flying.clear()

    def _fill_slots(self) -> None:
        with warnings.catch_warnings():
            # A state goes through the scheduler on purpose: one that was scattered dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            super()._fill_slots()

    def close(self) -> None:
        super().close()
        with suppress(Exception):  # the cluster is gone, and the job with it
            self._undo.close()
