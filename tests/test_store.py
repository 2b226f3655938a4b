"""Saving and loading: nothing is changed, lost or done twice."""

import errno
import os
import re
import resource
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from spnmc.errors import SpnmcError
from spnmc.network.draw import changed
from spnmc.run.record import ChainRecord
from spnmc.store import RunWriter, datasets, read_run, slim, write_run
from spnmc.store.names import STATE_ARRAYS
from tests.store_runs import RECIPE, finished, plain, small_run

FORMAT_PAGE = Path(__file__).parents[1] / "docs" / "format.md"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def with_draws(run, *counts):
    chains = tuple(replace(c, draws=c.draws[:n]) for c, n in zip(run.chains, counts, strict=True))
    return replace(run, chains=chains, weights=None)


@pytest.mark.parametrize("model", ["dag", "tree"])
@pytest.mark.parametrize("partitions", ["learned", "factorized", "random", "regions"])
def test_a_run_comes_back_and_resumes_bit_for_bit(path, model, partitions):
    run = small_run(model, "gibbs", partitions)
    write_run(run, path)
    loaded, longer = read_run(path), replace(run.settings, sweeps=5)
    assert plain(loaded) == plain(run)
    assert plain(finished(loaded.cells, longer, loaded.chains[1])) == plain(
        finished(run.cells, longer, run.chains[1])
    )
    assert os.listdir(path.parent) == ["run.h5"]


def test_settings_are_exact(path):
    run = small_run()
    leaf_prior = np.where(np.arange(25) % 2, np.nan, 0.1 + 0.2)
    settings = replace(
        run.settings,
        alpha=np.arange(1, 11) / 3,
        leaf_prior=leaf_prior,
        recipe=RECIPE | {"clusters": [1 / 3, 0.7]},
    )
    write_run(replace(run, settings=settings), path)
    assert plain(read_run(path).settings) == plain(settings)


@pytest.mark.parametrize("chains", [(), (ChainRecord(3), ChainRecord(7))])
def test_a_run_that_has_not_started(path, chains):
    run = replace(small_run(), chains=chains, weights=None, valid=None)
    write_run(run, path)
    assert plain(read_run(path)) == plain(run)


def test_large_arrays_are_stored_without_squeezing(path, monkeypatch):
    monkeypatch.setattr("spnmc.store.writer.LARGEST_SQUEEZED", 0)
    monkeypatch.setattr(datasets, "CHUNK_VALUES", 50)
    write_run(small_run(), path)
    assert plain(read_run(path)) == plain(small_run())


def test_slim_and_draws_only_hold_no_rows(path):
    run = small_run()
    write_run(run, path)
    chains = tuple(replace(chain, state=None) for chain in run.chains)
    assert plain(read_run(path, draws_only=True)) == plain(
        replace(run, chains=chains, cells=None, valid=None)
    )
    write_run(slim(run), path, force=True)
    assert plain(read_run(path)) == plain(slim(run))
    with h5py.File(path) as file:
        assert not {"table", "valid", "states", "paths"} & set(file)


def test_any_series_of_checkpoints_gives_its_last_run(path, monkeypatch):
    monkeypatch.setattr(datasets, "CHUNK_VALUES", 64)
    rng, run, other = np.random.default_rng(0), small_run(), small_run("dag", "mh")
    with RunWriter(path) as writer:
        for _ in range(15):
            chains = tuple((run if rng.random() < 0.7 else other).chains[index] for index in range(2))
            saved = with_draws(replace(run, chains=chains), *rng.integers(4, size=2))
            writer.save(saved)
            assert plain(read_run(path)) == plain(saved)


def test_a_dataset_widens_when_a_later_draw_needs_it(path):
    run = with_draws(small_run(), 1, 0)
    draw = run.draws[0]
    counts = {
        name: getattr(draw, name) * 100_000
        for name in ("product_count", "edge_count", "leaf_count", "leaf_missing")
    }
    later = replace(run, chains=(run.chains[0], replace(run.chains[1], draws=(changed(draw, **counts),))))
    with RunWriter(path) as writer:
        writer.save(run)
        writer.save(later)
    assert plain(read_run(path)) == plain(later)


@pytest.mark.parametrize("resumed", [False, True])
def test_what_is_saved_is_not_hashed_or_compressed_again(path, monkeypatch, resumed):
    monkeypatch.setattr(datasets, "CHUNK_VALUES", 64)
    whole, hashed, squeezed = small_run(), [], []
    run = with_draws(whole, 2, 3)
    write_run(run, path)
    add, squeeze = datasets.Stored.add, datasets._squeezed
    with RunWriter(path, force=True) as writer:
        if resumed:
            run = writer.read()
        else:
            writer.save(run)
        new = whole.chains[0].draws[2]
        run = replace(run, chains=(replace(run.chains[0], draws=(*run.chains[0].draws, new)), run.chains[1]))
        monkeypatch.setattr(datasets.Stored, "add", lambda *a: hashed.append(a[1]) or add(*a))
        monkeypatch.setattr(datasets, "_squeezed", lambda block: squeezed.append(block) or squeeze(block))
        writer.save(run)
    old = [run.cells.ones, run.cells.reals, run.chains[1].state.paths, run.chains[0].state.network.edge_count]
    old += [draw.edge_count for draw in run.draws if draw is not new]
    assert not {id(array) for array in old} & {id(array) for array in hashed}
    assert not any(block.dtype in (np.uint64, np.float32) for block in squeezed)  # the tables
    n_new = sum(len(array) + 2 * 64 for array in new.fields().values() if array.dtype == np.float64)
    assert sum(block.size for block in squeezed if block.dtype == np.float64) <= n_new
    assert plain(read_run(path)) == plain(run)


def test_the_writer_keeps_no_old_state_alive(path):
    write_run(small_run(), path)
    with RunWriter(path, force=True) as writer:
        paths = weakref.ref(writer.read().chains[0].state.paths)
        assert paths() is None


def test_an_existing_file_needs_force_and_outlives_a_failed_fit(path):
    path.write_text("precious")
    with pytest.raises(SpnmcError, match=r"already exists.*--force"):
        write_run(small_run(), path)
    with pytest.raises(KeyboardInterrupt), RunWriter(path, force=True):
        raise KeyboardInterrupt
    assert path.read_text() == "precious" and os.listdir(path.parent) == ["run.h5"]


def test_a_file_that_appears_during_the_fit_is_kept(path):
    with RunWriter(path) as writer, pytest.raises(SpnmcError, match="already exists"):
        path.write_text("precious")
        writer.save(small_run())


@pytest.mark.parametrize("name", ["absent/run.h5", "."])
def test_an_unwritable_target_is_found_on_entry(tmp_path, name):
    with pytest.raises(SpnmcError, match="cannot be written"), RunWriter(tmp_path / name, force=True):
        pytest.fail("entered")


def test_links_permissions_and_open_readers_survive(tmp_path):
    path, link = tmp_path / ("long" * 62 + ".h5"), tmp_path / "link.h5"
    write_run(small_run(), path)
    path.chmod(0o640)
    link.symlink_to(path)
    with h5py.File(path) as reader:
        write_run(slim(small_run()), link, force=True)
        assert np.array_equal(reader["table/ones"], small_run().cells.ones)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640 and read_run(path).cells is None


def test_a_second_writer_is_refused_until_the_first_is_killed(path):
    holder = (
        "import sys, spnmc.store as store\n"
        "assert 'numba' not in sys.modules\n"
        "with store.RunWriter(sys.argv[1]) as writer, writer._target.replacement():\n"
        "    print(flush=True), input()"
    )
    with subprocess.Popen([sys.executable, "-c", holder, path], stdin=-1, stdout=-1) as first:
        try:
            assert first.stdout.readline()
            with pytest.raises(SpnmcError, match="another fit or resume is writing"):
                write_run(small_run(), path)
        finally:
            first.kill()
    with RunWriter(path) as writer:
        with pytest.raises(SpnmcError, match="another fit or resume is writing"):
            write_run(small_run(), path)
        writer.save(small_run())
    assert os.listdir(path.parent) == ["run.h5"]


@pytest.mark.parametrize("fraction", [0, 0.1, 0.5, 0.9, 0.9999])
def test_a_full_disk_keeps_the_last_checkpoint(path, fraction):
    run, limits = small_run(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with RunWriter(path) as writer:
        writer.save(with_draws(run, 1, 1))
        good = path.read_bytes()
        with pytest.raises(SpnmcError, match="too large; the last good checkpoint is kept"):
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(fraction * len(good)), limits[1]))
            try:
                writer.save(run)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == good and not list(path.parent.glob(".*.tmp"))
        writer.save(run)
    assert plain(read_run(path)) == plain(run)


def test_a_failed_sync_publishes_nothing(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(SpnmcError, match="No space left on device; nothing was saved"):
        write_run(small_run(), path)
    assert not os.listdir(path.parent)


def test_the_format_page_lists_every_array_and_its_example_runs(path, monkeypatch):
    page, names = FORMAT_PAGE.read_text(), {}
    but_soft_circuits = re.sub(r"## A soft circuit.*?\n## ", "", page, flags=re.S)
    assert re.findall(r"^\| \d+ \| `(\w+)`", but_soft_circuits, re.M) == list(STATE_ARRAYS)
    write_run(small_run(), path)
    monkeypatch.chdir(path.parent)
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert np.array_equal(names["last"]["edge_count"], small_run().draws[-1].edge_count)
    assert np.array_equal(names["bits"][:, :5], small_run().cells.to_matrix()[:, :5] == 1)
