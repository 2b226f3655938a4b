"""A network's size, its packing and its threads change nothing that a chain can see."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spnmc.circuit.circuit import Circuit
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.network.structs import Draw
from spnmc.sampling.moves.groups import GroupMoves
from spnmc.sampling.seating import NARROW_PRODUCTS, Seating
from tests.exactness import moves
from tests.exactness.cases import COINS, KINDS, REGION_TREE, WEIGHTED_GRAPH, joint_model, mixed_leaves
from tests.exactness.states import cells_of, draw_state, network_of, read, seat
from tests.oracle import Beta, Model, binary_rows

PARTITIONS = {"random": "random", "tree": REGION_TREE, "graph": WEIGHTED_GRAPH}


def assert_same(first, second):
    (draw, paths), (other, other_paths) = first.snapshot(), second.snapshot()
    np.testing.assert_array_equal(paths, other_paths)
    for field in Draw.FIELDS:
        np.testing.assert_array_equal(getattr(draw, field), getattr(other, field), err_msg=field)


def twins(model, n_rows):
    state = draw_state(model, n_rows, random.Random(0))
    return seat(state, random.Random(1)), seat(state, random.Random(1))


@pytest.mark.parametrize("sampler", ["gibbs-1", "gibbs-all", "mh"])
@pytest.mark.parametrize("partitions", PARTITIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_when_the_network_is_repacked_changes_nothing(kind, partitions, sampler):
    model = Model(mixed_leaves(), kind, PARTITIONS[partitions], 5.0, 5.0)
    (seldom, often), sampler = twins(model, 70), moves.SAMPLERS[sampler]
    for _ in range(40):
        sampler(seldom, model)
        often.begin_pass(*sampler)
        while not often.advance(LANES):
            often.replace(often.dismantle(), often.paths)
        for seating in seldom, often:
            moves.weights(seating, model)
    assert_same(seldom, often)


@pytest.mark.parametrize("pool", ["products", "edges"])
@pytest.mark.parametrize("model", [Model(mixed_leaves(), "dag", REGION_TREE, 2.0, 5.0), joint_model()])
def test_a_group_that_waits_for_room_moves_as_if_it_had_not(model, pool):
    roomy, cramped = twins(model, 70)
    groups, n_repacked = [GroupMoves(roomy), GroupMoves(cramped)], 0
    for turn in range(60):
        net = cramped.net
        setattr(net, f"max_{pool}", getattr(net, f"n_{pool}") + turn % 8)
        for moved in groups:
            moved.move_tables(4) if turn % 2 else moved.split_and_merge(20, 50)
        n_repacked += cramped.net is not net
    assert n_repacked > 10
    assert_same(roomy, cramped)


@pytest.mark.parametrize("partitions", PARTITIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_threads_change_nothing(kind, partitions):
    alone, helped = twins(Model(mixed_leaves(), kind, PARTITIONS[partitions], 5.0, 5.0), 300)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            alone.sweep(4 * LANES)
            helped.begin_pass(4 * LANES)
            while not helped.advance(300, pool, threads=3):
                pass
    assert_same(alone, helped)


def test_growth_past_the_numbers_that_narrow_paths_hold():
    n_rows, rng = NARROW_PRODUCTS // 3 + 500, random.Random(0)
    model = Model(COINS[:4], "tree", REGION_TREE, alpha=1e12)  # nearly every row has three products to itself
    table = np.random.default_rng(0).integers(2, size=(n_rows, 4))
    seating = Seating(cells_of(model.leaves, table), network_of(draw_state(model, 0, rng)), None, 0)
    assert seating.paths.dtype == np.uint16
    seating.sweep(LANES, blind=True)
    draw, paths = seating.snapshot()
    assert paths.max() == len(draw.product_count) > NARROW_PRODUCTS
    np.testing.assert_array_equal(np.bincount(paths.ravel())[1:], draw.product_count)
    assert draw.leaf_count.sum() == table.sum()


@pytest.mark.parametrize("sampler", ["gibbs-all", "mh"])
@pytest.mark.parametrize("kind", KINDS)
def test_scopes_wider_than_one_word(kind, sampler):
    model, rng = Model([Beta(0.5, 0.5)] * 150, kind, "random", 2.0, 2.0), random.Random(0)
    state = draw_state(model, 12, rng)
    seating = seat(state, rng)
    for _ in range(20):
        moves.SAMPLERS[sampler](seating, model)
        moves.weights(seating, model)
    draw, after = seating.snapshot()[0], read(seating, state)
    assert set(after.products) != set(state.products)
    assert [len(scope) for scope in after.scopes] == draw.scope_size.tolist(), (
        "a scope is missized or made twice"
    )
    for path in after.paths:
        assert sorted(column for product in path for column in after.products[product][1]) == list(range(150))
    np.testing.assert_array_equal(draw.leaf_count, network_of(after).leaf_count)

    queries = np.full((4, 150), np.nan)
    queries[:, [63, 130]] = binary_rows(2)
    log_prob = Circuit(seating.draw(), seating.columns).log_prob(cells_of(model.leaves, queries))
    assert np.exp(log_prob).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("sampler", ["gibbs-all", "mh"])
@pytest.mark.parametrize("n_children", [CHUNK, CHUNK + 1, 2 * CHUNK + 3])
def test_more_children_than_are_queued_at_once(n_children, sampler):
    pairs = [{2 * child, 2 * child + 1} for child in range(n_children)]
    star = {frozenset(range(2 * n_children)): [(pairs, 1)]}
    star |= {frozenset(pair): [([{column} for column in pair], 1)] for pair in pairs}
    model, rng = Model([Beta(5, 5)] * 2 * n_children, "dag", star, 2.0, 2.0), random.Random(0)
    state = draw_state(model, 12, rng)
    seating = seat(state, rng)
    for _ in range(10):
        moves.SAMPLERS[sampler](seating, model)
    kept, after = seating.snapshot()[0], read(seating, state)
    assert after.paths != state.paths
    for path in after.paths:
        assert [set(after.products[product][0]) for product in path[1:]] == pairs
    np.testing.assert_array_equal(kept.leaf_count, network_of(after).leaf_count)
