"""Chains on executors and on Dask give the local run's bits."""

import multiprocessing.connection
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import spnmc
from bench.kill import fingerprint
from spnmc.running import remote
from tests.runs import SMALL, mixed_table

TABLE = mixed_table()
OPTIONS = SMALL | {"chains": 3, "valid": mixed_table(30, seed=1), "threads": None}
ON_LOOPBACK = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
ON_LOOPBACK["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def local():
    return fingerprint(spnmc.fit(TABLE, **OPTIONS).run)


@pytest.fixture(autouse=True)
def short_slices(monkeypatch):
    monkeypatch.setattr(remote, "SLICE_SECONDS", 0.003)


class WatchedPool(ThreadPoolExecutor):
    """Notes each slice, and calls `before(how many so far)` ahead of it."""

    def __init__(self, before=lambda count: None):
        super().__init__(2)
        self.slices, self._before = [], before

    def submit(self, task):
        self.slices.append(task)
        self._before(len(self.slices))
        return super().submit(task)


def test_the_table_travels_once_to_each_worker_and_draws_never_travel_back(local):
    with WatchedPool() as pool:
        assert fingerprint(spnmc.fit(TABLE, executor=pool, **OPTIONS).run) == local
    assert len(pool.slices) > 3 and sum(task.job is not None for task in pool.slices) == 2
    assert not any(task.start.record.draws for task in pool.slices) and not remote._jobs


def test_a_worker_that_lacks_the_table_is_sent_it(local):
    with WatchedPool(lambda count: count == 4 and remote._jobs.clear()) as pool:
        assert fingerprint(spnmc.fit(TABLE, executor=pool, **OPTIONS).run) == local
    assert sum(task.job is not None for task in pool.slices) > 2


def test_an_executor_that_breaks_leaves_a_run_to_resume(local, tmp_path):
    with WatchedPool(lambda count: count == 4 and pool.shutdown()) as pool, pytest.raises(spnmc.RunFailed):
        spnmc.fit(TABLE, executor=pool, checkpoint=tmp_path / "run.h5", **OPTIONS)
    assert any(chain.state for chain in spnmc.load(tmp_path / "run.h5").run.chains)
    assert fingerprint(spnmc.resume(tmp_path / "run.h5").run) == local


def test_ctrl_c_stops_an_executor_s_chains(local):
    pool = WatchedPool(lambda count: count == 4 and os.kill(os.getpid(), signal.SIGINT))
    with pool, pytest.raises(spnmc.Interrupted) as caught:
        spnmc.fit(TABLE, executor=pool, **OPTIONS)
    assert len(pool.slices) == 4
    assert fingerprint(spnmc.resume(caught.value.posterior).run) == local


def test_a_process_pool(local):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert fingerprint(spnmc.fit(TABLE, executor=pool, **OPTIONS).run) == local


def test_a_forked_pool_shuts_down_after_one_of_its_workers_dies():
    def kill_one_worker(now):
        if now.sweeps_done and not workers:
            workers.extend(pool._processes.values())
            workers[0].kill()

    workers, pool = [], ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
    try:
        with pytest.raises(spnmc.RunFailed, match="BrokenProcessPool"):
            spnmc.fit(TABLE, executor=pool, progress=kill_one_worker, **OPTIONS | {"sweeps": 10_000})
        assert multiprocessing.connection.wait([workers[1].sentinel], 20)
        pool.shutdown()
        assert workers[1].exitcode == -signal.SIGTERM
    finally:
        for worker in workers:
            worker.kill()


def test_a_worker_of_another_version_is_refused():
    def become_older():
        spnmc.__version__ = "0.0.1"

    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"), become_older)
    with pool, pytest.raises(spnmc.RunFailed, match=r"a worker has spnmc 0\.0\.1"):
        spnmc.fit(TABLE, executor=pool, **OPTIONS)


@pytest.mark.parametrize("closing", ["cluster", "client"])
def test_a_dask_cluster_that_closes_leaves_a_run_to_resume(local, tmp_path, closing):
    with (
        LocalCluster(
            n_workers=1, processes=False, protocol="tcp", local_directory=tmp_path, **ON_LOOPBACK
        ) as cluster,
        Client(cluster, set_as_default=False, timeout=1) as client,
    ):

        def close_midway(now):
            if now.sweeps_done:
                (cluster if closing == "cluster" else client).close()

        for _ in "midway", "beforehand":
            with pytest.raises(spnmc.RunFailed) as caught:
                spnmc.fit(TABLE, executor=client, progress=close_midway, max_time=30, **OPTIONS)
            assert fingerprint(spnmc.resume(caught.value.posterior).run) == local


def test_dask_with_a_worker_killed_midway(local, tmp_path):
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **ON_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        pids, killed_at = client.run(os.getpid), []

        def kill_a_busy_worker(now):
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if now.sweeps_done and busy and not killed_at:
                os.kill(pids[busy[0]], signal.SIGKILL)
                killed_at.append(now.sweeps_done / now.sweeps)

        path, address = tmp_path / "run.h5", cluster.scheduler_address
        spnmc.fit(TABLE, executor=client, checkpoint=path, progress=kill_a_busy_worker, **OPTIONS)
        assert 0 < killed_at[0] < 1
        assert fingerprint(spnmc.load(path).run) == local
        assert fingerprint(spnmc.fit(TABLE, executor=address, **OPTIONS).run) == local
        assert not any(
            client.run(lambda dask_worker: [p for p in dask_worker.plugins if len(p) == 32]).values()
        )
        client.run(lambda: setattr(spnmc, "__version__", "0.0.1"))
        with pytest.raises(spnmc.RunFailed, match=r"a Dask worker has spnmc 0\.0\.1"):
            spnmc.fit(TABLE, executor=client, **OPTIONS)
