"""Simulated tables against the enumerator's probabilities."""

import itertools
from functools import cache

import numpy as np
import pytest

from spnmc.errors import SpnmcError
from spnmc.simulation import simulate
from tests.oracle import Beta, Model, table_probability
from tests.query_models import assert_fits

PAIRS = [({0, 1}, {2, 3}), ({0, 2}, {1, 3}), ({0, 3}, {1, 2})]
TRIALS = 1200


def tree_of(*blocks, own=()):
    """The oracle's form of a root over these leaves and factorized regions."""
    root = frozenset(own).union(*blocks)
    return {root: [([*own, *blocks], 1.0)]} | {frozenset(block): [(block, 1.0)] for block in blocks}


# Ours, the oracle's equally likely partition priors, and the table's shape.
CASES = {
    "factorized": ("factorized", ["factorized"], (4, 2)),
    "random": ("random", ["random"], (3, 3)),
    "regions": ([0, [1, 2]], [tree_of({1, 2}, own=[0])], (3, 3)),
    "learned": (
        "learned",
        [tree_of(below, own=own) for pair in PAIRS for own, below in (pair, pair[::-1])],
        (2, 4),
    ),
}


def changes(table):
    """Where each row differs from the first. Under a symmetric leaf prior, nothing else matters."""
    return tuple((table[1:] ^ table[0]).ravel().tolist())


@pytest.mark.parametrize("model", ["dag", "tree"])
@pytest.mark.parametrize("case", CASES)
def test_tables_have_the_enumerators_probabilities(model, case):
    partitions, priors, (n_rows, n_columns) = CASES[case]
    oracles = [Model([Beta(0.1, 0.1)] * n_columns, model, prior, 2.0, 0.7) for prior in priors]
    probability = cache(lambda rows: sum(table_probability(oracle, rows) for oracle in oracles))
    outcomes = list(itertools.product((0, 1), repeat=(n_rows - 1) * n_columns))
    tables = [[(0,) * n_columns, *zip(*[iter(outcome)] * n_columns, strict=True)] for outcome in outcomes]
    expected = np.array([probability(tuple(sorted(table))) for table in tables])
    found = [
        outcomes.index(changes(simulate(n_rows, n_columns, model, partitions, 2.0, 0.7, 0.1, seed)))
        for seed in range(TRIALS)
    ]
    assert_fits(np.bincount(found, minlength=len(outcomes)), expected)


@pytest.mark.parametrize(("model", "partitions"), [("dag", "learned"), ("dag", "random"), ("tree", "random")])
def test_a_long_table_keeps_to_its_leaf_priors_and_its_seed(model, partitions):
    options = {"alpha": lambda size: 10.0 * size, "gamma": 500, "leaf_prior": {0: (9e3, 1e3), 69: (2e3, 8e3)}}
    table = simulate(1500, 70, model, partitions, **options, seed=1)
    assert table.dtype == np.uint8 and table[:, [0, 69]].mean(axis=0) == pytest.approx([0.9, 0.2], abs=0.04)
    assert np.array_equal(simulate(100, 70, model, partitions, **options, seed=1), table[:100])


def test_the_smallest_tables():
    assert simulate(0, 3).shape == (0, 3)
    assert simulate(5, 1, partitions="random").shape == (5, 1)


@pytest.mark.parametrize("bad", [{"n_rows": -1}, {"n_columns": 0}, {"alpha": 0}, {"model": "forest"}])
def test_bad_options_are_named(bad):
    with pytest.raises(SpnmcError, match=next(iter(bad))):
        simulate(**{"n_rows": 2, "n_columns": 2} | bad)
