"""The enumerator against reference figures and quadrature, and the simulator against the enumerator."""

import ast
import itertools
import math
import random
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, stats

from tests import oracle
from tests.oracle import (
    REFERENCE_CASES,
    Beta,
    Dirichlet,
    GammaPrior,
    Learned,
    Model,
    NormalInverseGamma,
    Posterior,
    binary_rows,
    redraw_table,
    reference_model,
    simulate,
    table_probability,
)

COIN = Beta(0.2, 0.3)
REAL = NormalInverseGamma(mean=0.5, kappa=0.7, shape=2.5, rate=1.5)
# {2, 3} has two parents; column 3 is a region of its own in one partition and a leaf in another.
GRAPH = {
    frozenset({0, 1, 2, 3}): [([0, {1, 2, 3}], 3.0), ([{0, 1}, {2, 3}], 2.0)],
    frozenset({1, 2, 3}): [([1, {2, 3}], 0.7), ([1, 2, 3], 0.3)],
    frozenset({0, 1}): [([0, 1], 1.0)],
    frozenset({2, 3}): [([2, {3}], 1.0)],
    frozenset({3}): [([3], 1.0)],
}
PARTITIONS = {
    "random": "random",
    "factorized": "factorized",
    "graph": GRAPH,
    "learned": Learned([-1, 0, 1], mixtures=[3]),
}
every_model = pytest.mark.parametrize(
    ("kind", "partitions"), list(itertools.product(("tree", "dag"), PARTITIONS))
)


def four_columns(kind, partitions, leaves=(COIN,) * 4):
    return Model(leaves, kind, PARTITIONS[partitions], lambda s: 0.6 * len(s), lambda s: 3 / len(s))


def assert_frequencies(outcomes, probabilities):
    counts = Counter(outcomes)
    assert counts.keys() <= probabilities.keys()
    expected = [counts.total() * probability for probability in probabilities.values()]
    assert stats.chisquare([counts[key] for key in probabilities], expected).pvalue > 1e-3


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4 * stats.sem(values)


def test_the_oracle_shares_no_code_with_spnmc():
    imported = set()
    for path in Path(oracle.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                imported.add(node.module)
    assert imported and imported <= sys.stdlib_module_names | {"numpy", "scipy"}


@pytest.mark.parametrize("name", REFERENCE_CASES)
def test_the_reference_cases(name):
    case = REFERENCE_CASES[name]
    posterior = Posterior(reference_model(case), case["rows"])
    assert posterior.log_evidence == pytest.approx(case["log_evidence"], abs=1e-9)
    predictive = posterior.predictive(binary_rows(len(case["rows"][0])))
    assert predictive == pytest.approx(case["predictive"], rel=1e-9)


@every_model
def test_the_rules_of_probability_hold(kind, partitions):
    model = four_columns(kind, partitions, [COIN, Dirichlet([0.3, 1.0, 0.5]), COIN, REAL])
    rows = [[1, 2, None, 0.3], [0, math.nan, 1, -1.2]]
    posterior = Posterior(model, rows)
    queries = [[None] * 4, [1, None, 0, 2.0], *([1, value, 0, 2.0] for value in range(3))]
    nothing, marginal, *joints = posterior.predictive(queries)
    assert nothing == pytest.approx(1)
    assert marginal == pytest.approx(sum(joints))
    chained = math.exp(posterior.log_evidence) * marginal
    assert table_probability(model, [queries[1], *reversed(rows)]) == pytest.approx(chained, rel=1e-9)


@pytest.mark.parametrize("partitions", PARTITIONS)
def test_the_dag_tends_to_the_tree_as_gamma_grows(partitions):
    rows = [[1, 1, 0, 0], [1, 1, 1, None], [0, 0, 1, 1]]
    tree = Posterior(four_columns("tree", partitions), rows)
    dag = Posterior(replace(four_columns("dag", partitions), gamma=1e12), rows)
    assert dag.log_evidence == pytest.approx(tree.log_evidence, abs=1e-9)
    assert dag.joint == pytest.approx(tree.joint)


def test_root_products_are_not_tables():
    # Two rows share a product at one table, or at two tables that serve the same one.
    posterior = Posterior(Model([COIN], "dag", "random", alpha=2.0, gamma=1.5), [[None], [None]])
    assert posterior.root_products[1] == pytest.approx(1 / 3 + 2 / 3 / 2.5)


def test_learned_is_the_mixture_over_its_placings():
    rows, query = [[1, 1, 0], [1, 1, 1], [0, 0, 1]], [[1, 1, None]]
    model = Model([COIN] * 3, "dag", Learned([-1, 0]), alpha=len, gamma=1.5)
    fixed = {}
    for alone in range(3):
        pair = model.root - {alone}
        graph = {model.root: [([alone, pair], 1.0)], pair: [(pair, 1.0)]}
        fixed[tuple(int(c in pair) for c in range(3))] = Posterior(replace(model, partitions=graph), rows)
    evidence = {placing: math.exp(one.log_evidence) for placing, one in fixed.items()}
    weights = {placing: value / sum(evidence.values()) for placing, value in evidence.items()}
    posterior = Posterior(model, rows)
    assert posterior.placings == pytest.approx(weights)
    assert math.exp(posterior.log_evidence) == pytest.approx(sum(evidence.values()) / 3)
    mixed = sum(weights[placing] * one.predictive(query)[0] for placing, one in fixed.items())
    assert posterior.predictive(query) == pytest.approx([mixed])


@pytest.mark.parametrize("resolution", [0.0, 2.0])
def test_a_real_leaf_matches_quadrature(resolution):
    cells, query = [0.3, 0.3, 1.9], -0.4
    log_variances, means = np.linspace(-6, 10, 400), np.linspace(-40, 40, 2000)
    variance = np.exp(log_variances)[:, None]
    density = stats.invgamma.pdf(variance, REAL.shape, scale=REAL.rate) * variance
    density = density * stats.norm.pdf(means, REAL.mean, np.sqrt(variance / REAL.kappa))
    for cell in cells:
        density *= stats.norm.pdf(cell, means, np.sqrt(variance)) * np.exp(-(resolution**2) / (24 * variance))
    evidence, joint = (
        integrate.trapezoid(integrate.trapezoid(values, means), log_variances)
        for values in (density, density * stats.norm.pdf(query, means, np.sqrt(variance)))
    )
    # With so small an alpha, all rows share one leaf.
    model = Model([replace(REAL, resolution=resolution)], "tree", alpha=1e-12)
    posterior = Posterior(model, [[cell] for cell in cells])
    assert posterior.log_evidence == pytest.approx(math.log(evidence), abs=1e-6)
    assert posterior.predictive([[query]]) == pytest.approx([joint / evidence], rel=1e-6)


@every_model
def test_simulated_tables_have_the_enumerated_probabilities(kind, partitions):
    model, rng = four_columns(kind, partitions), random.Random(1)
    probabilities = {}
    for first in binary_rows(4):
        seconds = Posterior(model, [first]).predictive(binary_rows(4))
        for second, probability in zip(binary_rows(4), seconds, strict=True):
            probabilities[first, second] = table_probability(model, [first]) * probability
    assert_frequencies(
        (tuple(map(tuple, simulate(model, 2, rng).table)) for _ in range(15_000)), probabilities
    )


@every_model
def test_simulated_paths_weighted_by_likelihood_give_the_posterior(kind, partitions):
    leaves = [COIN, Dirichlet([0.3, 1.0, 0.5]), COIN, REAL]
    rows = [[1, 2, 0, 0.3], [1, 2, 1, 2.4], [0, 2, 1, 2.5], [1, 0, 0, 0.1]]
    model, rng = four_columns(kind, partitions, leaves), random.Random(2)
    likelihoods, n_products = np.zeros((2, 4000))
    for i in range(len(likelihoods)):
        draw = simulate(model, len(rows), rng)
        cells = {}
        for row, path in zip(rows, draw.paths, strict=True):
            for product, columns in path:
                for column in columns:
                    cells.setdefault((product, column), []).append(row[column])
        likelihoods[i] = math.exp(sum(leaves[c].log_marginal(held) for (_, c), held in cells.items()))
        n_products[i] = draw.n_root_products
    posterior = Posterior(model, rows)
    # Rare paths carry much of the weight, so the sample understates its error: enumerate the variance.
    squared = [SimpleNamespace(log_marginal=lambda x, leaf=leaf: 2 * leaf.log_marginal(x)) for leaf in leaves]
    squares = Posterior(replace(model, leaves=squared), rows)
    for count, probability in posterior.root_products.items():
        mean = probability * math.exp(posterior.log_evidence)
        variance = squares.root_products[count] * math.exp(squares.log_evidence) - mean**2
        error = np.mean(likelihoods * (n_products == count)) - mean
        assert abs(error) < 4 * math.sqrt(variance / len(likelihoods))


def test_simulated_placings_and_root_counts_follow_the_prior():
    model, rng = four_columns("dag", "learned"), random.Random(3)
    draws = (simulate(model, 4, rng) for _ in range(8000))
    assert_frequencies(
        ((d.placing, d.n_root_products) for d in draws), Posterior(model, [[None] * 4] * 4).joint
    )


def test_simulated_beta_is_a_draw_of_the_shared_process():
    model = replace(four_columns("dag", "graph"), alpha=GammaPrior(3.0, 2.0), gamma=GammaPrior(2.0, 0.5))
    rng = random.Random(4)
    draws = [simulate(model, 5, rng) for _ in range(4000)]
    for scope in GRAPH:
        assert_mean([draw.alpha[scope] for draw in draws], 1.5)
        gamma = np.array([draw.gamma[scope] for draw in draws])
        unused = np.array([draw.unused_mass[scope] for draw in draws])
        assert_mean(gamma, 4.0)
        assert [sum(draw.beta[scope].values()) for draw in draws] == pytest.approx(1 - unused)
        # Two draws from a DP(gamma) coincide with probability 1 / (1 + gamma).
        squares = np.array([sum(weight**2 for weight in draw.beta[scope].values()) for draw in draws])
        assert_mean((1 + gamma) * squares + unused**2, 1.0)


def test_the_unused_mass_gives_the_chance_of_a_new_root_product():
    model, rng = Model([COIN] * 2, "dag", "factorized", alpha=2.0, gamma=1.5), random.Random(5)
    three, four = (
        sum(count * p for count, p in Posterior(model, [[None] * 2] * n_rows).root_products.items())
        for n_rows in (3, 4)
    )
    assert_mean([2 / 5 * simulate(model, 3, rng).unused_mass[model.root] for _ in range(8000)], four - three)


def test_leaf_priors_can_be_drawn():
    model, rng = Model([lambda rng: Beta(rng.choice([0.1, 5.0]), 1.0)]), random.Random(6)
    draws = (simulate(model, 1, rng) for _ in range(4000))
    expected = {(a, cell): (a if cell else 1) / (a + 1) / 2 for a in (0.1, 5.0) for cell in (0, 1)}
    assert_frequencies(((draw.leaves[0].a, draw.table[0][0]) for draw in draws), expected)


def test_a_redrawn_table_follows_its_paths():
    leaves, rng = [Dirichlet([0.3, 1.0, 0.5]), REAL], random.Random(7)
    paths = [[("a", (0,)), ("c", (1,))], [("a", (0,)), ("d", (1,))], [("b", (0,)), ("c", (1,))]]
    tables = np.array([redraw_table(paths, leaves, rng) for _ in range(10_000)])
    expected = {
        cells: math.exp(leaves[0].log_marginal(cells[:2]) + leaves[0].log_marginal(cells[2:]))
        for cells in itertools.product(range(3), repeat=3)
    }
    assert_frequencies(map(tuple, tables[:, :, 0].tolist()), expected)
    for row, earlier in ((0, []), (1, []), (2, [0])):
        given = [REAL.given(table[earlier, 1].tolist()) for table in tables]
        mean, kappa, shape, rate = np.array([(g.mean, g.kappa, g.shape, g.rate) for g in given]).T
        ranks = stats.t.cdf(tables[:, row, 1], 2 * shape, mean, np.sqrt(rate * (1 + 1 / kappa) / shape))
        assert stats.kstest(ranks, "uniform").pvalue > 1e-3


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ValueError, match="each column once"):
        redraw_table([[(0, (0,))]], [COIN, COIN], random.Random(0))
    with pytest.raises(ValueError, match="not normalised"):
        simulate(Model([replace(REAL, resolution=1.0)]), 1, random.Random(0))
    with pytest.raises(ValueError, match="not a partition"):
        simulate(Model([COIN] * 2, partitions={frozenset({0, 1}): [([0], 1.0)]}), 1, random.Random(0))
