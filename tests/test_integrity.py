"""The integrity checks pass every real chain, and refuse every corruption that a recount can show."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import concatenate
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import changed, empty_draw
from spnmc.regions.graph import Partition, Region, RegionGraph
from spnmc.run.record import COUNTERS, ChainRecord
from spnmc.sampling.chain import Chain
from spnmc.store.integrity import paths as integrity_paths
from spnmc.store.integrity import runs as integrity
from spnmc.store.integrity.runs import check_cells, check_draw, check_draws, check_state
from tests.store_runs import finished, mixed_cells, settings_for, small_run

PRIORS = ("learned", "factorized", "random", "regions")
# Any positive value of these is a valid state.
FREE = ("leaf_prior", "scope_alpha", "scope_gamma")


def with_entry(array, place, value):
    copy = array.copy()
    copy.flat[place] = value
    return copy


def state_of(partitions="learned", model="dag"):
    run = small_run(model, "gibbs", partitions)
    return run.chains[0].state, run.cells, run.settings


@pytest.mark.parametrize(
    ("model", "sampler", "partitions"), list(product(("dag", "tree"), ("gibbs", "mh"), PRIORS))
)
def test_real_chains_pass_at_every_step(model, sampler, partitions, monkeypatch):
    monkeypatch.setattr("spnmc.sampling.chain.STEP_SECONDS", 0.0)
    monkeypatch.setattr(integrity_paths, "CELLS_AT_ONCE", 1)
    cells, settings = mixed_cells(), settings_for(model, sampler, partitions, sweeps=2, batch_size=16)
    chain, n_mid_sweep = Chain(cells, settings, ChainRecord(0)), 0
    while not chain.finished:
        chain.step()
        if state := chain.record().state:
            check_state(state, cells, settings)
            n_mid_sweep += state.counters[COUNTERS.index("span")] > 0
    check_draws(chain.draws, CellLayout.of(cells))
    assert n_mid_sweep and chain.draws


@pytest.mark.parametrize("partitions", PRIORS[:3])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 1), (9, 1), (1, 3), (20, 130)])
def test_odd_shapes_pass(partitions, n_rows, n_columns):
    cells = mixed_cells().from_matrix(
        np.random.default_rng(0).integers(2, size=(n_rows, n_columns)).astype(float)
    )
    settings = settings_for(partitions=partitions, sweeps=2)
    record = finished(cells, settings, ChainRecord(0))
    check_cells(cells)
    check_state(record.state, cells, settings)
    check_draw(record.draws[0], CellLayout.of(cells))
    assert record.state.paths.any(axis=1).all()


def corruptions(array, rng, is_free=False):
    yield np.append(array, 1).astype(array.dtype)
    if len(array):
        yield array[:-1]
        for place in rng.integers(array.size, size=2):
            old = array[place].item()
            if array.dtype.kind == "i":
                values = [old + 1, old - 1, -1, 2**31 - 1, -(2**31)]
            else:
                values = [np.nan, -np.inf, 1e300, -1e300] + [old + 0.25] * (not is_free)
            yield from (with_entry(array, place, value) for value in values if value != old)


@pytest.mark.parametrize(("model", "partitions"), list(product(("dag", "tree"), PRIORS)))
def test_every_corrupted_array_of_a_state_is_refused(model, partitions):
    (state, cells, settings), rng = state_of(partitions, model), np.random.default_rng(1)
    for name, array in state.network.fields().items():
        for corrupt in corruptions(array, rng, name in FREE):
            with pytest.raises(SpnmcError):
                check_state(
                    replace(state, network=changed(state.network, **{name: corrupt})), cells, settings
                )
                pytest.fail(f"{name} passed")


@pytest.mark.parametrize("partitions", PRIORS)
def test_every_corrupted_path_is_refused(partitions):
    (state, cells, settings), rng = state_of(partitions), np.random.default_rng(2)
    for place in rng.integers(state.paths.size, size=30):
        for value in {0, 65535, rng.integers(len(state.network.product_count)) + 1} - {
            state.paths.flat[place]
        }:
            with pytest.raises(SpnmcError):
                check_state(replace(state, paths=with_entry(state.paths, place, value)), cells, settings)
    for paths in (
        state.paths[:, :-1],
        np.pad(state.paths, ((0, 1), (0, 0))),
        state.paths[::-1],
        state.paths * 1.0,
    ):
        with pytest.raises(SpnmcError):
            check_state(replace(state, paths=paths), cells, settings)


@pytest.mark.parametrize("name", [name for name in Draw.FIELDS if name not in ("leaf_count", "leaf_missing")])
def test_a_corrupted_draw_is_found_among_others(name, monkeypatch):
    monkeypatch.setattr(integrity, "STACK_VALUES", 1000)
    draws = [small_run(model, "gibbs", prior).draws[0] for model in ("dag", "tree") for prior in PRIORS]
    columns, rng = small_run().columns, np.random.default_rng(3)
    check_draws(draws, columns)
    for place in (0, 2, len(draws) - 1):
        for corrupt in corruptions(getattr(draws[place], name), rng, name in (*FREE, "leaf_moment")):
            with pytest.raises(SpnmcError):
                check_draws(
                    [*draws[:place], changed(draws[place], **{name: corrupt}), *draws[place + 1 :]], columns
                )


@pytest.mark.parametrize(("name", "value"), list(product(("leaf_count", "leaf_missing"), (-1, 71))))
def test_leaves_stay_within_their_products(name, value):
    draw = small_run().draws[0]
    with pytest.raises(SpnmcError, match="leaf"):
        check_draw(changed(draw, **{name: with_entry(getattr(draw, name), 0, value)}), small_run().columns)


def test_blocks_of_the_right_size_must_not_overlap():
    def prior(second):
        parts = [Partition((), (1, 2), 1.0), Partition((0, 1), (), 1.0), Partition(second, (), 1.0)]
        graph = RegionGraph(tuple(Region((part,)) for part in parts))
        return empty_draw(graph, 4, np.ones(8), np.ones(3), np.ones(3))

    columns = CellLayout(4, np.empty(0, np.int32), np.empty(0))
    check_draw(prior((2, 3)), columns)
    with pytest.raises(SpnmcError, match="cover"):
        check_draw(prior((1, 2)), columns)


def test_an_edge_split_in_two_is_refused():
    draw = small_run().draws[0]
    heavy = draw.edge_count[: draw.urn_size[0]].argmax()
    split = changed(
        draw,
        urn_size=with_entry(draw.urn_size, 0, draw.urn_size[0] + 1),
        edge_product=np.insert(draw.edge_product, 0, draw.edge_product[heavy]),
        edge_count=np.insert(with_entry(draw.edge_count, heavy, draw.edge_count[heavy] - 1), 0, 1),
    )
    with pytest.raises(SpnmcError, match="two edges"):
        check_draw(split, small_run().columns)


def test_a_live_random_network_is_not_a_draw():
    network, columns = state_of("random")[0].network, small_run().columns
    check_draw(network, columns, closed=False)
    with pytest.raises(SpnmcError, match="partition_weight"):
        check_draw(network, columns)


@pytest.mark.parametrize("other", [{"model": "tree"}, {"partitions": "random"}, {"partitions": "regions"}])
def test_a_state_must_be_of_the_runs_model(other):
    state, cells, _ = state_of()
    with pytest.raises(SpnmcError):
        check_state(state, cells, settings_for(**other))


@pytest.mark.parametrize(
    "wrong",
    [
        {"batch_size": 0},
        {"batch_size": 2**40},
        {"first": 1},
        {"span": 71},
        {"offset": -1},
        {"stride": 35},
        {"cursor": 71},
        {"n_accepted": 9},
        {"span": 0},
    ],
)
def test_counters_must_describe_a_pass(wrong):
    state, cells, settings = state_of()
    counters = dict(zip(COUNTERS, (-5, 4, 0, 70, 69, 3, 8, 8), strict=True))
    check_state(replace(state, counters=np.array([*counters.values()])), cells, settings)
    with pytest.raises(SpnmcError, match="counters"):
        check_state(replace(state, counters=np.array([*(counters | wrong).values()])), cells, settings)


def test_a_state_is_recounted_from_the_first_rows():
    state, cells, settings = state_of()
    check_state(state, concatenate([cells, mixed_cells(5)]), settings)
    for name in ("ones", "holes", "codes", "reals"):
        with pytest.raises(SpnmcError, match="paths give"):
            check_state(state, replace(cells, **{name: getattr(cells, name)[::-1].copy()}), settings)


@pytest.mark.parametrize(
    ("name", "value"), [("ones", 32), ("holes", 31), ("codes", 4), ("codes", -2), ("reals", np.inf)]
)
def test_impossible_cells_are_refused(name, value):
    cells = mixed_cells()
    array = getattr(cells, name).copy()
    array[:, 0] = value
    with pytest.raises(SpnmcError, match="cannot hold"):
        check_cells(replace(cells, **{name: array}))
