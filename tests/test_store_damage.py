"""A bad file gets one clear line: never a crash, and never another result."""

import os
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

from spnmc.errors import SpnmcError
from spnmc.network.draw import changed
from spnmc.store import read_run, write_run
from tests.store_runs import plain, small_run


@pytest.fixture
def path(tmp_path):
    write_run(small_run(), tmp_path / "run.h5")
    return tmp_path / "run.h5"


def refused(path, cause, **options):
    with pytest.raises(SpnmcError, match=cause) as caught:
        read_run(path, **options)
    assert str(caught.value).startswith(str(path)) and "\n" not in str(caught.value)


def test_missing_empty_and_foreign_files(tmp_path):
    path = tmp_path / "other"
    refused(path, "No such file")
    refused(tmp_path, "not a regular file")
    path.touch()
    refused(path, "it is empty")
    path.write_text("0,1\n")
    refused(path, "not HDF5")
    with h5py.File(path, "w") as file:
        file.attrs["format"] = [1, 2]
    refused(path, "spnmc did not write")


def test_a_newer_format(path):
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 3
    refused(path, "newer format version 3")


@pytest.mark.parametrize("length", [100, 5000, -1])
def test_a_truncated_file(path, length):
    path.write_bytes(path.read_bytes()[:length])
    refused(path, "truncated", draws_only=True)


@pytest.mark.parametrize(
    "name", ["manifest", "settings", "draws/product_beta", "weights", "table/ones", "paths/1"]
)
def test_an_edited_or_deleted_dataset(path, name):
    with h5py.File(path, "r+") as file:
        file[name][0] += 1
    refused(path, f"{name} has changed")
    with h5py.File(path, "r+") as file:
        del file[name]
    refused(path, f"{name} is missing")


def test_draws_only_leaves_the_rows_unread(path):
    with h5py.File(path, "r+") as file:
        del file["table"], file["states"], file["paths"]
    assert plain(read_run(path, draws_only=True).draws) == plain(small_run().draws)


@pytest.mark.parametrize(
    ("trick", "cause"),
    [
        ("link", "is a link"),
        ("external", "outside the file"),
        ("virtual", "outside the file"),
        ("huge", "declares more"),
        ("text", "not a plain array"),
        ("filter", "not a plain array"),
    ],
)
def test_only_plain_datasets_inside_the_file_are_read(path, trick, cause):
    other, layout = path.with_name("other.h5"), h5py.VirtualLayout((6,), float)
    write_run(small_run(), other)
    layout[:] = h5py.VirtualSource(other, "weights", (6,))
    with h5py.File(path, "r+") as file:
        del file["weights"]
        {
            "link": lambda: file.update(weights=h5py.ExternalLink(other, "weights")),
            "external": lambda: file.create_dataset("weights", (6,), float, external=[(other, 0, 48)]),
            "virtual": lambda: file.create_virtual_dataset("weights", layout),
            "huge": lambda: file.create_dataset("weights", (2**40,), float, chunks=(2**20,)),
            "text": lambda: file.create_dataset("weights", data=["a"]),
            "filter": lambda: file.create_dataset("weights", data=np.ones(6), compression="lzf"),
        }[trick]()
    refused(path, cause)


def test_a_virtual_dataset_is_refused_before_its_sources_are_opened(path):
    """Its length depends on which of its sources exist. The first is a pipe, so opening it would block."""
    os.mkfifo(path.with_name("part0"))
    endless, layout = h5s.create_simple((6,), (h5s.UNLIMITED,)), h5p.create(h5p.DATASET_CREATE)
    endless.select_hyperslab((0,), (h5s.UNLIMITED,), (6,), (6,))
    layout.set_virtual(endless, bytes(path.with_name("part%b")), b"weights", h5s.create_simple((6,)))
    with h5py.File(path, "r+") as file:
        del file["weights"]
        h5d.create(file.id, b"weights", h5t.IEEE_F64LE, endless, layout)
    done = subprocess.run([sys.executable, "-m", "spnmc", "info", path], capture_output=True, timeout=60)
    assert b"outside the file" in done.stderr


def test_right_hashes_do_not_excuse_a_wrong_run(path):
    run = small_run()
    chain = run.chains[0]
    draw = changed(chain.draws[0], edge_product=chain.draws[0].edge_product + 10**6)
    state = replace(chain.state, paths=chain.state.paths + 1000)
    for cause, changes in {
        "edge_product points out of bounds": {"chains": (replace(chain, draws=(draw,)),)},
        "state of chain 0, a path points out of bounds": {"chains": (replace(chain, state=state),)},
        "out of order": {"chains": run.chains[::-1]},
        "weights": {"weights": np.ones(6)},
        "no table": {"cells": None},
        "columns of the schema": {"valid": replace(run.valid, reals=run.valid.reals[:, :1].copy())},
        "setting thin": {"settings": replace(run.settings, thin=0)},
        "setting alpha": {"settings": replace(run.settings, alpha=np.ones(3))},
        "setting sampler": {"settings": replace(run.settings, sampler="other")},
    }.items():
        write_run(replace(run, **{"weights": None} | changes), path, force=True)
        refused(path, cause)


def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    good, expected, rng, n_refused = path.read_bytes(), plain(small_run()), np.random.default_rng(0), 0
    for place in rng.integers(len(good), size=120):
        damaged = bytearray(good)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert plain(read_run(path)) == expected
        except SpnmcError as error:
            assert "\n" not in str(error)
            n_refused += 1
    assert n_refused > 60
