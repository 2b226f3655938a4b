"""Accepting each piece of a proposal alone is exact, and is what lets long paths move."""

import random
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from spnmc.kernels.base.struct import LANES
from spnmc.network import workspace
from tests.exactness.cases import COINS, KINDS, mixed_leaves, structured_case
from tests.exactness.enumeration import run_compiled
from tests.exactness.geweke import Scenario
from tests.exactness.moves import Sampler
from tests.exactness.states import draw_state, seat
from tests.oracle import Beta, Model
from tests.test_patterns import regions_of

BATCH = 4  # of eight rows. With all of them out, no product would be kept


def model_of(leaves, tree, kind="dag", alpha=1.5, gamma=2.0):
    regions_of(tree, regions := {})
    return Model(leaves, kind, regions, alpha, gamma)


def forked(kind):
    """The root has few products, so that most proposals keep it and fall into pieces."""
    tree = [0, [1, [2, 3]], [4, [5, 6], [7]], [8]]
    return model_of([*COINS, *mixed_leaves()], tree, kind, alpha=lambda scope: 0.15 if 0 in scope else 2.0)


@pytest.fixture
def smallest_pieces(monkeypatch):
    monkeypatch.setattr(workspace, "PIECE_STEPS", 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_lone_rows_pieces_are_all_accepted(smallest_pieces, kind):
    """Its proposal is its conditional, so each piece's p and q must cancel."""
    seating, most = seat(draw_state(forked(kind), 40, random.Random(0)), random.Random(1)), 0
    for _ in range(50):
        seating.sweep(1)
        most = max(most, seating.walk.n_pieces[0])
        assert seating.walk.n_accepted >= 39  # a real leaf's proposal is rounded
    assert most >= 3


@pytest.mark.parametrize("kind", KINDS)
def test_the_joint_distribution_is_kept(smallest_pieces, kind):
    assert not Scenario(forked(kind), [Sampler(BATCH)], "products", repeats=5, n_chains=500).run()


def test_geweke_sees_later_steps_that_ignore_their_proposal(smallest_pieces):
    def sweep(seating, model):
        def propose_wrongly(propose, *share):
            propose(*share)
            seating.walk.step_odds.reshape(-1, seating.net.max_steps, LANES)[:, 2:] = 1.0
            (done := Future()).set_result(None)
            return done

        seating.begin_pass(2 * LANES)  # room for two threads
        seating.walk.batch_size = BATCH
        while not seating.advance(LANES, SimpleNamespace(submit=propose_wrongly), threads=2):
            pass

    assert Scenario(forked("dag"), [sweep], "products", repeats=5, n_chains=500).run()


@pytest.mark.parametrize("name", ["region-tree", "mixed-own-sum-node"])
def test_the_posterior_is_reached(smallest_pieces, name):
    case = structured_case(name, "dag")
    assert not run_compiled(case, Sampler(2), count_error=0.003, margin=0.04).outliers


def test_a_path_of_many_regions_is_accepted_more_often_in_pieces(monkeypatch):
    model = model_of([Beta(0.3, 0.3)] * 200, [[first, first + 1] for first in range(0, 200, 2)], alpha=3.0)
    state = draw_state(model, 100, random.Random(0))

    def acceptance():
        seating = seat(state, random.Random(1))
        seating.sweep(LANES)
        return seating.walk.n_accepted / 100

    in_pieces = acceptance()
    monkeypatch.setattr(workspace, "PIECE_STEPS", 1000)
    assert in_pieces > acceptance() + 0.15
