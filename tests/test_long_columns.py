"""A column of many levels gives the same chain on shelves as in chunks, which the exactness tests cover."""

import random
from unittest import mock

import numpy as np
import pytest

import spnmc
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.network import pools
from spnmc.report import dependence
from spnmc.sampling.moves.leaf_priors import entry_evidence
from tests.exactness import moves
from tests.exactness.cases import KINDS, REGION_TREE, WEIGHTED_GRAPH, mixed_leaves
from tests.exactness.states import draw_state, seat
from tests.oracle import Beta, Dirichlet, Learned, Model
from tests.test_kernel_memory import assert_same

LONG, LONGER = (Dirichlet(np.linspace(0.01, 0.3, n).tolist()) for n in (17, 40))
SHORT, REAL = mixed_leaves()[1:3]
STRUCTURES = {
    "tree": ([Beta(0.3, 0.5), LONG, SHORT, LONGER], REGION_TREE),
    "graph": ([LONG, SHORT, LONGER, REAL], WEIGHTED_GRAPH),
    "learned": ([Beta(0.3, 0.5), LONG, LONG, SHORT, LONGER, REAL], Learned([-1, 0])),
    "flat": ([LONG] * 18, {frozenset(range(18)): [([{column} for column in range(18)], 1)]}),
}


def in_chunks():
    return mock.patch.object(pools, "MOST_CHUNKED_LEVELS", 1000)


def holed_state(structure, kind, n_rows=150):
    rng, (leaves, partitions) = random.Random(0), STRUCTURES[structure]
    model = Model(leaves, kind, partitions, 12.0, 20.0)
    state = draw_state(model, n_rows, rng)
    state.table = [[None if rng.random() < 0.1 else cell for cell in row] for row in state.table]
    return model, state


@pytest.mark.parametrize("sampler", [moves.Sampler(2 * LANES), moves.SAMPLERS["mh"]], ids=["gibbs", "mh"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_shelves_and_chunks_make_the_same_moves(structure, kind, sampler):
    model, state = holed_state(structure, kind)
    schedule = [sampler, moves.weights, moves.leaf_priors] + [moves.columns] * (structure == "learned")
    schedule += [moves.tables, moves.split_merge] * (kind == "dag" and structure != "graph")

    def run():
        seating = seat(state, random.Random(1))
        for move in schedule * 3:
            move(seating, model)
        return seating

    shelved = run()
    with in_chunks():
        chunked = run()
    assert shelved.net.n_long and not chunked.net.n_long
    assert_same(shelved, chunked)
    np.testing.assert_allclose(shelved.walk.log_prob, chunked.walk.log_prob, rtol=1e-6)
    np.testing.assert_allclose(entry_evidence(shelved.net), entry_evidence(chunked.net), atol=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_products_place_on_its_shelf_changes_no_bit(structure):
    _, state = holed_state(structure, "dag")
    seldom, often = seat(state, random.Random(1)), seat(state, random.Random(1))
    assert np.bincount(often.draw().product_partition).max() > CHUNK
    for _ in range(10):
        for seating in seldom, often:
            seating.sweep(LANES)
        often.replace(often.dismantle(), often.paths)
        np.testing.assert_array_equal(entry_evidence(seldom.net), entry_evidence(often.net))
        assert seldom.walk.log_prob == often.walk.log_prob
    assert_same(seldom, often)


def test_a_dead_product_leaves_its_place_to_the_next():
    _, state = holed_state("tree", "dag", n_rows=6)
    seating = seat(state, random.Random(1))
    net, n_lines = seating.net, seating.net.n_lines
    for _ in range(10):
        seating.sweep(1)
    assert np.bincount(net.product_partition[: net.n_products]).min() > CHUNK
    assert net.n_lines == n_lines


def test_the_reports_rough_information_is_near_the_exact(monkeypatch):
    rng = np.random.default_rng(0)
    group = rng.integers(4, size=1500)
    labels = {name: 50 * group + rng.zipf(1.2, len(group)) % 50 for name in "ab"}
    labels |= {"free": rng.integers(100, size=len(group)), "half": group // 2}
    table = {name: [f"L{code}" for code in codes] for name, codes in labels.items()}
    posterior = spnmc.fit(table, effort="low", chains=1, sweeps=4, seed=0, threads=1, progress=False)
    exact = dependence.find_dependence(posterior, list(table)).nats
    monkeypatch.setattr(dependence, "MOST_LABELS", 0)
    rough = dependence.find_dependence(posterior, list(table)).nats
    assert exact[0, 1] > 0.5 and abs(rough[0, 1] - exact[0, 1]) > 1e-6
    np.testing.assert_allclose(rough, exact, rtol=0.1, atol=0.01)
    np.testing.assert_allclose(rough[-1], exact[-1], atol=1e-3)
