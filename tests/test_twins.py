"""Copies of a row share one lane of a batch's upward pass, and nothing else."""

import random

import numpy as np
import pytest
from scipy import stats

from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.grid import NEW
from spnmc.kernels.mcmc.propose import propose_tiles
from spnmc.kernels.mcmc.reassign import reassign_pieces
from spnmc.kernels.network.structs import GRID_ROW, NEEDS_PROPOSALS, Rows, Scores, Values, Walk
from spnmc.network.workspace import fit_rows, fit_values, fit_walk
from spnmc.sampling.seating import Seating, paths_of
from tests.exactness.cases import KINDS, MIXTURE_TREE, mixed_leaves
from tests.exactness.scoring import score_rows
from tests.exactness.states import cells_of, draw_state, network_of
from tests.oracle import Model


def proposed(model, table, n_rows):
    """A seating of the table, stopped when the paths of its first rows have been proposed as one batch."""
    prior = network_of(draw_state(model, 0, random.Random(0)))
    seating = Seating(cells_of(model.leaves, table), prior, None, 0)
    seating.sweep(1, blind=True)
    net, rows = seating.net, fit_rows(Rows(n_tiles=-(-n_rows // LANES)), seating.net)
    walk = fit_walk(Walk(is_threaded=1, batch_size=n_rows, span=len(table), stride=1, stop=1), net, rows)
    values = fit_values(Values(), net)
    assert reassign_pieces(net, seating.table, rows, values, paths_of(seating.paths), walk) == NEEDS_PROPOSALS
    propose_tiles(net, rows, values, walk)
    return seating, rows, walk


def grid_of(net, walk, field):
    """[slots, steps]"""
    grid = walk.grid.reshape(-1, 1 + net.max_steps, GRID_ROW)[:, 1:, field : field + LANES]
    return grid.transpose(0, 2, 1).reshape(-1, net.max_steps)


def mixed_rows(rng, n_rows):
    """Rows that often differ in one cell alone, of any kind."""
    choices = [(0, 1, None), (0, 1, 2, None), (-1.0, 0.5, None), (-0.5, 0.25, 2.0, None)]
    return [[rng.choice(cells) for cells in choices] for _ in range(n_rows)]


@pytest.mark.parametrize("n_rows", [1, 31, 33, 100, 400])
@pytest.mark.parametrize("kind", KINDS)
def test_every_row_is_visited_once_and_proposed_from_its_own_cells(kind, n_rows):
    table = mixed_rows(random.Random(n_rows), n_rows + 100)
    seating, rows, walk = proposed(Model(mixed_leaves(), kind, MIXTURE_TREE, 2.0, 2.0), table, n_rows)
    assert sorted(rows.row[:n_rows]) == list(range(n_rows))
    n_distinct = len(set(map(tuple, table[:n_rows])))
    assert n_distinct <= walk.n_distinct <= 1.2 * n_distinct

    net, scores = seating.net, Scores(log_prob=np.zeros(n_rows))
    score_rows(
        net, seating.table, fit_rows(Rows(n_tiles=1), net), fit_values(Values(), net), scores, 0, n_rows
    )
    np.testing.assert_allclose(walk.slot_log_prob[:n_rows], scores.log_prob[rows.row[:n_rows]], atol=1e-4)


@pytest.mark.parametrize("alpha", [1.0, 1e9], ids=["from edges", "from the shared mixture"])
def test_twins_draw_their_paths_independently(alpha):
    """Blank rows in one lane must choose root products as the urn does."""
    n_rows = 1000
    table = [[None] * 4] * n_rows + mixed_rows(random.Random(0), 300)
    seating, _, walk = proposed(Model(mixed_leaves(), "dag", MIXTURE_TREE, alpha, 10.0), table, n_rows)
    net = seating.net
    assert walk.n_distinct == 1
    roots = grid_of(net, walk, NEW)[:n_rows, 0]
    weight = (net.product_count + alpha * net.product_share.astype(float))[: net.n_products]
    weight *= net.product_partition[: net.n_products] == 0
    likeliest = weight.argmax()
    assert 0.05 < (chance := weight[likeliest] / weight.sum()) < 0.95
    assert stats.binomtest(int((roots == likeliest).sum()), n_rows, chance).pvalue > 1e-5
