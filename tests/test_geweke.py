"""Every move keeps the joint distribution of the state and the table."""

import random

import numpy as np
import pytest

from spnmc.kernels.network.structs import Draw
from tests.exactness.scenarios import SCENARIOS
from tests.exactness.states import draw_state, network_of, read, seat


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_joint_distribution_is_kept(name):
    assert not SCENARIOS[name].run()


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_counts_after_a_move_are_those_of_its_paths(name):
    scenario, rng = SCENARIOS[name], random.Random(1)
    for _ in range(10):
        state = draw_state(scenario.model, scenario.n_rows, rng)
        seating = seat(state, rng)
        for move in scenario.moves * 2:
            move(seating, scenario.model)
        kept, recounted = seating.snapshot()[0], network_of(read(seating, state))
        for field in Draw.FIELDS.keys() - {"leaf_missing", "edge_product", "edge_count"}:
            np.testing.assert_allclose(
                getattr(kept, field), getattr(recounted, field), atol=1e-8, err_msg=field
            )
        assert edges(kept) == edges(recounted)


def edges(draw):
    urns = np.repeat(np.arange(len(draw.urn_size)), draw.urn_size)
    return sorted(zip(urns, draw.edge_product, draw.edge_count, strict=True))
