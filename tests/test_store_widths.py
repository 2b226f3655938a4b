"""Integers are stored as narrowly as their values allow. Whatever the writer chooses, the reader opens."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import spnmc
from spnmc.network.draw import changed
from spnmc.run.record import ChainRecord
from spnmc.store import RunWriter, read_run, write_run
from spnmc.store.datasets import _narrowest
from spnmc.store.opening import _fits
from tests.runs import SMALL
from tests.store_runs import finished, plain

EDGES = [value for bits in (7, 8, 15, 16, 31) for value in (2**bits - 1, 2**bits)]
SHORT = SMALL | {"sweeps": 2, "burn_in": 1, "thin": 1, "partitions": "factorized"}


def labelled(n_labels, has_hole=False):
    labels = [f"label {number}" for number in range(n_labels)] * 3
    return {"label": labels + [None] * has_hole, "bit": [row % 2 for row in range(len(labels) + has_hole)]}


def comes_back(run, path):
    write_run(run, path, force=True)
    return plain(read_run(path)) == plain(run)


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_every_stored_type_fits_the_type_in_memory_and_no_other_value_does(dtype):
    values = [sign * edge for edge in EDGES for sign in (1, -1) if edge <= np.iinfo(dtype).max]
    for first, later in itertools.product([0, -1, *values], repeat=2):
        old = _narrowest([np.array([first], dtype)], np.dtype(dtype))
        stored = _narrowest([np.array([later], dtype)], np.dtype(dtype), at_least=old)
        assert _fits(np.array([first, later], stored), np.dtype(dtype))
    assert not _fits(np.array([np.iinfo(dtype).max + 1], np.uint64), np.dtype(dtype))
    assert not _fits(np.array([1.0]), np.dtype(dtype))


@pytest.mark.parametrize("has_hole", [False, True])
@pytest.mark.parametrize("n_labels", [128, 129, 256, 257])
def test_labels_through_more_rows_merge_and_slim(n_labels, has_hole, tmp_path):
    table, parts = labelled(n_labels, has_hole), [tmp_path / f"{chain}.h5" for chain in range(2)]
    for chain, path in enumerate(parts):
        spnmc.fit(table, chain=chain, checkpoint=path, valid=table, **SHORT)
    spnmc.merge(parts, output=tmp_path / "run.h5")
    grown = spnmc.resume(tmp_path / "run.h5", more_rows={"label": ["one more"], "bit": [1]}, threads=1)
    assert plain(read_run(tmp_path / "run.h5")) == plain(grown.run)
    grown.save(tmp_path / "slim.h5", slim=True)
    assert len(spnmc.load(tmp_path / "slim.h5").labels("label")) == n_labels + 1


def one_product_for(run, groups):
    """The run of a table of ones, with the rows seated in these groups."""
    counts, state = np.bincount(groups), run.chains[0].state
    draw = changed(
        state.network,
        scope_unused=[0.5],
        product_partition=0 * counts,
        product_count=counts,
        product_beta=np.full(len(counts), 0.5 / len(counts)),
        urn_size=[len(counts)],
        edge_product=np.arange(len(counts)),
        edge_count=counts,
        leaf_count=counts.repeat(2),
    )
    paths = (groups[:, None] + 1).astype(np.uint16 if len(counts) < 2**16 else np.int32)
    chain = ChainRecord(0, replace(state, network=draw, paths=paths), (draw,), run.chains[0].trace)
    return replace(run, chains=(chain,), cells=run.cells.take(0 * groups))


@pytest.fixture(scope="module")
def ones():
    return spnmc.fit(np.array([[1, 1], [0, 0]]), **SHORT | {"chains": 1}).run


@pytest.mark.parametrize("grows", ["products", "counts"])
def test_products_counts_and_paths_across_a_series_of_checkpoints(ones, grows, tmp_path):
    draws = ()
    with RunWriter(tmp_path / "run.h5") as writer:
        for size in sorted({*EDGES[:8], *(edge + 1 for edge in EDGES[:8])}):
            run = one_product_for(ones, np.arange(size) * (grows == "products"))
            draws += run.chains[0].draws
            run = replace(run, chains=(replace(run.chains[0], draws=draws),))
            writer.save(run)
            assert plain(read_run(tmp_path / "run.h5")) == plain(run)


@pytest.mark.parametrize("n_products", [255, 256, 257])
def test_such_a_run_resumes_and_slims(ones, n_products, tmp_path):
    run = one_product_for(ones, np.arange(5 * n_products) // 5)
    assert comes_back(run, tmp_path / "run.h5") and comes_back(spnmc.store.slim(run), tmp_path / "slim.h5")
    longer, loaded = replace(run.settings, sweeps=3), read_run(tmp_path / "run.h5")
    assert plain(finished(loaded.cells, longer, loaded.chains[0])) == plain(
        finished(run.cells, longer, run.chains[0])
    )
