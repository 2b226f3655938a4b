"""Hard constraints: the start finds them in the data, and the fit comes close to the true distribution."""

import itertools

import numpy as np
import pytest

import spnmc
from bench.constraints import constrained_table, copies, one_hot
from spnmc.sampling.start.conditional_tree import conditional_chow_liu
from spnmc.sampling.start.ties import exclusive_groups, joined, originals
from spnmc.sampling.start.tree import chow_liu, cut_into_regions, rooted_at_centre


def result_of(steps):
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        return finished.value


def edges(parent):
    return {frozenset(edge) for edge in enumerate(parent.tolist()) if edge[1] >= 0}


def test_the_benchmark_knows_its_tables_distribution():
    rows, log_prob = constrained_table(one_hot(3) + copies(0.2, 2, 1), 20_000, seed=0)
    _, first, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    assert np.exp(log_prob[first]).sum() == pytest.approx(1)
    np.testing.assert_allclose(counts / len(rows), np.exp(log_prob[first]), atol=0.01)


@pytest.mark.parametrize(
    ("variables", "largest_gap"), [(one_hot(3, 6, 12, 20), 0.3), (copies(0.001, 2, 5, 10) * 2, 0.1)]
)
def test_held_out_likelihood_is_close_to_the_truth(variables, largest_gap):
    rows, log_prob = constrained_table(variables, 5000, seed=1)
    posterior = spnmc.fit(rows[:3000], effort="low", chains=2, sweeps=12, seed=0, threads=1, progress=False)
    assert 0 < np.mean(log_prob[3000:] - posterior.log_prob(rows[3000:])) < largest_gap


@pytest.mark.parametrize("missing", [0, 0.1])
def test_groups_are_found_among_other_columns(missing):
    rng = np.random.default_rng(0)
    blocks = [np.eye(size)[rng.integers(size, size=3000)] for size in (3, 8, 30)]
    blocks[1] = blocks[1][:, 1:]  # a dropped reference level
    levels = np.hstack([*blocks, rng.random((3000, 20)) < 0.3]).T.astype(np.int8)
    levels[rng.random(levels.shape) < missing] = -1
    groups = result_of(exclusive_groups(levels))
    expected = [list(range(*ends)) for ends in itertools.pairwise((0, 3, 10, 40))]
    assert sorted(sorted(group) for group in groups) == expected
    values, variable = joined(levels, groups)
    assert len(values) == 23
    assert all(len(set(variable[group])) == 1 for group in groups)


def test_rare_independent_columns_form_no_group():
    levels = (np.random.default_rng(0).random((300, 500)) < 0.02).astype(np.int8)
    assert result_of(exclusive_groups(levels)) == []


def test_copies_share_a_region_but_a_drifting_chain_is_cut():
    rng = np.random.default_rng(0)
    first = rng.random(4000) < 0.5
    drifting = np.logical_xor.accumulate([~first, *(rng.random((29, 4000)) < 0.02)])
    levels = np.vstack([drifting, (rng.random(4000) < 0.5) ^ (rng.random((8, 4000)) < 0.005)]).astype(np.int8)
    links = result_of(chow_liu(levels, rng))
    home = cut_into_regions(links, 2, result_of(originals(levels, *rooted_at_centre(links)))).home
    assert len(set(home[30:])) == 1
    assert len(set(home[:30])) >= 10


def test_conditional_tree_sees_past_the_clusters():
    rng = np.random.default_rng(0)
    clusters = rng.integers(2, size=4000)
    chain = np.logical_xor.accumulate(rng.random((3, 4000)) < [[0.5], [0.2], [0.2]])
    levels = np.array([chain[0] + 2 * clusters, chain[1], chain[2] + 2 * clusters], np.int8)
    levels[rng.random(levels.shape) < 0.1] = -1
    plain = edges(result_of(chow_liu(levels, rng)))
    assert frozenset((0, 2)) in plain
    assert edges(result_of(conditional_chow_liu(levels, 0 * clusters))) == plain
    assert edges(result_of(conditional_chow_liu(levels, clusters))) == {frozenset((0, 1)), frozenset((1, 2))}
