"""Signals, failures, checkpoints, progress, validation weights and the memory check."""

import json
import math
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import spnmc
from bench.kill import fingerprint
from spnmc.running import checkpoints, memory, validation
from spnmc.store import RunWriter
from spnmc.support import arguments, cgroups
from tests.runs import SMALL, after_step, binary_table, mixed_table

TABLE = binary_table()
ENDLESS = SMALL | {"sweeps": 10**6, "thin": 10**5}


@pytest.fixture(scope="module")
def unbroken():
    return fingerprint(spnmc.fit(TABLE, **SMALL).run)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def once_under_way(action):
    """A progress callback."""
    return lambda now: action() if now.sweeps_done else None


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_says_how_to_resume_and_reaches_the_caller(number, raised, path, caplog):
    calls = []
    previous = signal.signal(number, handler := lambda *_: calls.append(path.stat().st_size))
    try:
        with pytest.raises(raised) as caught:
            twice = once_under_way(lambda: [os.kill(os.getpid(), number) for _ in range(2)])
            spnmc.fit(TABLE, checkpoint=path, progress=twice, **ENDLESS)
        assert signal.getsignal(number) is handler
    finally:
        signal.signal(number, previous)
    saved = spnmc.load(path).run
    assert calls == [path.stat().st_size]
    assert saved.chains[0].state and fingerprint(saved) == fingerprint(caught.value.posterior.run)
    assert saved.provenance[-1]["stopped"] == number.name and f"spnmc resume {path}" in caplog.text


def test_max_time_returns_the_work_so_far_also_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        posterior = pool.submit(spnmc.fit, TABLE, max_time=0.2, **ENDLESS).result()
    assert posterior.run.provenance[-1]["stopped"] == "max_time"


def test_an_error_in_the_callback_loses_nothing(path):
    with pytest.raises(ZeroDivisionError) as caught:
        spnmc.fit(TABLE, checkpoint=path, progress=once_under_way(lambda: 1 / 0), **ENDLESS)
    saved = spnmc.load(path).run
    assert saved.chains[0].state and fingerprint(saved) == fingerprint(caught.value.posterior.run)


def test_a_failed_chain_costs_only_its_own_work(path, unbroken):
    def fail(_, chain):
        if chain.index == 0 and chain.progress > 3:
            raise MemoryError("no room")

    with after_step(fail), pytest.raises(spnmc.RunFailed, match=r"chain 0 failed \(MemoryError: no room"):
        spnmc.fit(TABLE, checkpoint=path, **SMALL)
    assert spnmc.load(path).run.chains[1].sweeps_done == 6
    assert fingerprint(spnmc.resume(path).run) == unbroken


def test_failed_saves_lose_neither_the_file_nor_the_work(path, unbroken, monkeypatch, caplog):
    save = RunWriter.save

    def save_once(writer, run):
        if path.exists():
            raise spnmc.SpnmcError("the disk is full")
        save(writer, run)

    monkeypatch.setattr(RunWriter, "save", save_once)
    dawdling = after_step(lambda *_: time.sleep(0.02 * ("will try again" not in caplog.text)))
    with dawdling, pytest.raises(spnmc.RunFailed, match="disk is full") as caught:
        spnmc.fit(TABLE, checkpoint=path, checkpoint_every=0, **SMALL)
    assert "will try again" in caplog.text and fingerprint(caught.value.posterior.run) == unbroken
    assert fingerprint(spnmc.resume(spnmc.load(path)).run) == unbroken


def test_checkpoints_can_be_scored_and_resumed_while_the_run_goes_on(path):
    options, seen = SMALL | {"valid": binary_table(seed=1), "threads": 2}, []

    def look(_):
        if (posterior := spnmc.load(path)).run.provenance[-1] not in [p.run.provenance[-1] for p in seen]:
            seen.append(posterior)

    def dawdle(_, chain):
        time.sleep(0.02 * (chain.progress > 4 and not any(p.run.draws for p in seen[-1:])))

    with after_step(dawdle):
        whole = spnmc.fit(TABLE, checkpoint=path, checkpoint_every=0, progress=look, **options)
    halfway = next(posterior for posterior in seen if posterior.run.draws)
    assert np.isfinite(halfway.log_prob(TABLE)).all()
    assert fingerprint(spnmc.resume(halfway).run) == fingerprint(whole.run)


def test_the_interval_follows_the_cost_of_a_save(monkeypatch):
    class SlowWriter:
        now = 0.0

        def save(self, run):
            self.now += 5

    writer = SlowWriter()
    monkeypatch.setattr(checkpoints, "time", type("Clock", (), {"monotonic": lambda: writer.now}))
    for every, expected in ((None, range(5, 21)), (60, range(100, 167))):
        saver, n_saves, end = checkpoints.Checkpoints(writer, every), 0, writer.now + 10_000
        while (now := writer.now + 1) < end:
            writer.now = now
            if saver.due:
                saver.save(lambda: None)
                n_saves += 1
        assert n_saves in expected


def test_an_existing_or_unwritable_target_is_refused_before_the_table_is_read(path):
    path.write_text("precious")
    for target, message in ((path, "already exists"), (path.parent / "absent" / "x.h5", "cannot be written")):
        with pytest.raises(spnmc.SpnmcError, match=message):
            spnmc.fit("no-such-table.csv", checkpoint=target)
    assert path.read_text() == "precious"
    spnmc.fit(TABLE, checkpoint=path, force=True, **SMALL)
    assert len(spnmc.load(path).run.draws) == 4


def test_progress_ends_with_the_likelihoods_in_the_user_s_units():
    records, train, valid = [], mixed_table(), mixed_table(40, seed=1)
    posterior = spnmc.fit(train, valid=valid, progress=records.append, **SMALL)
    last, equal_weights = records[-1], spnmc.Posterior(replace(posterior.run, weights=None))
    assert (last.sweeps_done, last.sweeps, last.chains_done, last.draws, last.seconds_left) == (
        12,
        12,
        2,
        4,
        0,
    )
    assert last.valid_log_prob == pytest.approx(equal_weights.log_prob(valid).mean(), abs=1e-4)
    assert last.log_prob == pytest.approx(posterior.log_prob(train).mean(), abs=1.0)


@pytest.mark.parametrize(
    ("progress", "terminal", "shown"), [(None, False, 0), (None, True, 1), (False, True, 0), (True, False, 1)]
)
def test_the_bar_is_for_terminals(progress, terminal, shown, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    spnmc.fit(TABLE, valid=TABLE, progress=progress, **SMALL)
    output = capsys.readouterr()
    assert not output.out and all(
        (word in output.err) == shown for word in ("100%", "left", "log-lik", "valid")
    )


def test_stacking_finds_the_share_of_rows_that_each_chain_explains():
    first = np.where(np.arange(1000) < 800, -2000.0, -2100.0)
    weights = validation.stacking_weights([first, None, -4100 - first + math.log(3)], [1, 0, 3])
    share = (800 + validation.PSEUDO_COUNT) / (1000 + 2 * validation.PSEUDO_COUNT)
    np.testing.assert_allclose(weights, [share, *[(1 - share) / 3] * 3])


def test_a_run_too_large_for_its_cgroup_is_refused(path, tmp_path, monkeypatch):
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text("9000000000\n")
    monkeypatch.setattr(cgroups, "CGROUPS", tmp_path)
    monkeypatch.setattr(cgroups, "OWN_CGROUPS", tmp_path / "own")
    with pytest.raises(spnmc.SpnmcError, match=r"needs about [\d.,]+ GB .* only 9.00 GB"):
        spnmc.fit(binary_table(200_000), checkpoint=path, **SMALL | {"chains": 20_000})
    assert not path.exists()
    assert spnmc.fit(TABLE, **SMALL).run.draws


@pytest.mark.parametrize(
    ("own", "files", "threads"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "4:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_the_default_threads_respect_a_cpu_quota(tmp_path, monkeypatch, own, files, threads):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cgroups, "CGROUPS", tmp_path)
    monkeypatch.setattr(cgroups, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(arguments, "_cpu_quota", cgroups.cpu_quota)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert arguments.thread_count(None) == threads


def test_provenance_names_no_folder_or_host(monkeypatch):
    words = [
        "fit",
        "/home/someone/t.csv",
        "--valid=/home/someone/v.csv",
        "--scheduler",
        "head:8786",
        "--seed=1",
    ]
    monkeypatch.setattr(sys, "argv", ["/home/someone/bin/spnmc", *words])
    fitted = spnmc.fit(TABLE, **SMALL)
    monkeypatch.setattr(sys, "argv", ["script.py", "--password=secret"])
    first, second = records = spnmc.resume(fitted, more_rows=TABLE[:2]).run.provenance
    assert first["command"] == "spnmc fit t.csv --valid=v.csv --scheduler ADDRESS --seed=1"
    assert "secret" not in json.dumps(records) and first["data_sha256"] != second["data_sha256"]
    assert first["cpu_seconds"] > 0 and first["versions"]["numpy"] == np.__version__


def test_the_estimate_of_memory_counts_the_compiler_until_it_is_not_needed(monkeypatch):
    run = spnmc.fit(TABLE, **SMALL).run
    compiled = memory.needed_bytes(run.cells, run.settings, 1, 1)
    monkeypatch.setattr(memory, "is_compiled", lambda kernel: False)
    assert memory.needed_bytes(run.cells, run.settings, 1, 1) > compiled + 200e6
