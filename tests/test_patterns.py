"""Evaluating a scope once for each of its patterns proposes what evaluating it for every row does."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.grid import NEW
from spnmc.kernels.mcmc.propose import propose_tiles
from spnmc.kernels.network.structs import ROOT, Values
from spnmc.network.workspace import fit_values
from tests.exactness.scenarios import SCENARIOS
from tests.exactness.states import draw_state
from tests.oracle import Beta, Dirichlet, Model, NormalInverseGamma
from tests.test_kernel_memory import assert_same, twins
from tests.test_twins import grid_of, proposed

LEAVES = [Beta(0.3, 0.4)] * 40 + [Dirichlet([0.4, 0.2, 0.3]), NormalInverseGamma(0.2, 0.3, 1.5, 0.2)]
COPIES, LABEL, REAL = range(20, 40), 40, 41
# A region lists its own columns and the regions in it. The tests tell regions by their size.
NESTED = [[0, [1, 2]], [[3], 4, 5, 6]]
MANY_CHILDREN = [[7], [8], [9], [10], [11], [12, 13, 14, 15, 16, 17, 18, 19]]
TREE = [NESTED, MANY_CHILDREN, [REAL, [LABEL, *COPIES]]]
SHARED_SIZES = {1, 2, 3, 4, 21}  # 7, 8 and 13 have too many patterns, and 22 has the real column


def regions_of(region, found):
    blocks = [regions_of(part, found) if isinstance(part, list) else {part} for part in region]
    found[scope := frozenset().union(*blocks)] = [(blocks, 1)]
    return scope


def table_of(rng, n_rows):
    """Column 1 and the label are sometimes missing."""
    table = []
    for _ in range(n_rows):
        row = [rng.randrange(2) for _ in range(20)] + [rng.randrange(2)] * len(COPIES)
        row[1] = rng.choice([0, 1, None])
        table.append([*row, rng.choice([0, 1, 2, None]), rng.gauss()])
    return table


def proposals(net, walk, n_rows):
    odds = walk.step_odds.reshape(-1, net.max_steps, LANES).transpose(0, 2, 1).reshape(-1, net.max_steps)
    return grid_of(net, walk, NEW)[:n_rows].copy(), odds[:n_rows].copy(), walk.slot_log_prob.copy()


def batch(alpha, n_rows, kind="dag"):
    regions_of(TREE, regions := {})
    table = table_of(random.Random(n_rows), n_rows + 200)
    table[5:15] = [table[0]] * 10  # twins
    return proposed(Model(LEAVES, kind, regions, alpha, 5.0), table, n_rows)


@pytest.mark.parametrize("n_rows", [100, 128, 300])
@pytest.mark.parametrize("alpha", [0.5, 1e3], ids=["from edges", "from the shared mixture"])
def test_sharing_changes_no_proposal(alpha, n_rows):
    seating, rows, walk = batch(alpha, n_rows)
    net = seating.net
    is_shared = rows.scope_top[: net.n_scopes] != ROOT
    np.testing.assert_array_equal(is_shared, np.isin(net.scope_size[: net.n_scopes], list(SHARED_SIZES)))
    paths, odds, log_prob = proposals(net, walk, n_rows)

    rows.n_marked, rows.scope_top[:], walk.next_tile[0] = 0, ROOT, 0
    walk.slot_log_prob[:] = walk.step_odds[:] = 0
    propose_tiles(net, rows, fit_values(Values(), net), walk)
    plain_paths, plain_odds, plain_prob = proposals(net, walk, n_rows)
    np.testing.assert_allclose(log_prob, plain_prob, atol=1e-4)
    is_same = (paths == plain_paths).all(axis=1)
    assert is_same.mean() > 0.98  # rounding can tip a draw
    np.testing.assert_allclose(odds[is_same], plain_odds[is_same], rtol=1e-3)


@pytest.mark.parametrize(("kind", "n_rows"), [("tree", 100), ("dag", LANES + 10)])
def test_nothing_is_shared_in_the_tree_model_or_in_one_block_of_distinct_rows(kind, n_rows):
    _, rows, _ = batch(0.5, n_rows, kind)
    assert (rows.scope_top == ROOT).all()


def test_a_geweke_scenario_shares_a_scope():
    scenario = SCENARIOS["dag-paths-two-blocks"]
    table = draw_state(scenario.model, scenario.n_rows, random.Random(0)).table
    _, rows, _ = proposed(scenario.model, table, scenario.n_rows)
    assert (rows.scope_top != ROOT).any()


def test_threads_and_repacking_change_no_bit():
    regions_of(TREE, regions := {})
    model = Model([*LEAVES[:-1], Beta(1, 1)], "dag", regions, 2.0, 5.0)
    alone, helped = twins(model, 400)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            alone.sweep(4 * LANES)
            helped.begin_pass(4 * LANES)
            while not helped.advance(1, pool, threads=3):
                helped.replace(helped.dismantle(), helped.paths)
    assert_same(alone, helped)
