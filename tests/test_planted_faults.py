"""The harnesses fail on samplers that are wrong in the ways that are easy to get wrong."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from spnmc.kernels.mcmc.hyper import count_tables, resample_beta
from spnmc.sampling.moves import columns, joint_priors, leaf_priors, weights
from tests.exactness import driver, moves
from tests.exactness.cases import reference_case
from tests.exactness.enumeration import MOST_VARIATION, run_precisely
from tests.exactness.groups import run_group_move
from tests.exactness.moves import SAMPLERS
from tests.exactness.scenarios import SCENARIOS


@pytest.mark.parametrize(
    ("fault", "name", "sampler"),
    [
        pytest.param(driver.CACHED_LIKELIHOOD, "tree-3", "mh", id="cached-likelihood"),
        pytest.param(driver.UNCORRECTED_BIRTHS, "dag-4", "gibbs-1", id="uncorrected-births"),
        pytest.param(driver.BETA_AT_BIRTHS, "dag-4", "mh", id="beta-at-births"),
    ],
)
def test_enumeration_sees_a_wrong_sampler(fault, name, sampler):
    estimate = run_precisely(reference_case(name), SAMPLERS[sampler], fault)
    assert estimate.outliers
    assert estimate.total_variation > MOST_VARIATION


def test_enumeration_sees_unborn_products_scored_as_the_prior_mean():
    estimate = run_precisely(reference_case("dag-4"), SAMPLERS["mh"], driver.PRIOR_MEAN_SCORES)
    assert "p(1, 1, 1, 1)" in estimate.outliers


def test_geweke_sees_beta_drawn_before_gamma(monkeypatch):
    def wrong_order(seating, model):
        count_tables(seating.net, seating.tally, False)
        resample_beta(seating.net, seating.tally)
        weights.resample_weights(seating, True, True)

    monkeypatch.setattr(weights, "resample_beta", lambda net, tally: None)
    scenario = replace(SCENARIOS["dag-concentrations-graph"], moves=[wrong_order], repeats=1)
    assert "lower unused mass against gamma" in scenario.run()


def test_geweke_sees_a_missing_jacobian_in_the_leaf_priors(monkeypatch):
    right = leaf_priors.hyperprior

    def times_the_parameter(columns):
        centre, spread, on_log = right(columns)
        return centre + on_log * spread**2, spread, on_log

    monkeypatch.setattr(leaf_priors, "hyperprior", times_the_parameter)
    scenario = SCENARIOS["dag-leaf-priors"]
    monkeypatch.setattr(scenario, "n_chains", 300)
    assert {"Beta prior", "Dirichlet prior", "NormalInverseGamma prior"} <= scenario.run().keys()


def test_geweke_sees_column_moves_that_ignore_resized_scopes(monkeypatch):
    monkeypatch.setattr(columns, "_log_seating", lambda *arguments: 0.0)
    assert SCENARIOS["dag-columns-by-size"].run()


def test_geweke_sees_columns_sent_to_their_best_region(monkeypatch):
    right = columns.entry_evidence
    monkeypatch.setattr(columns, "entry_evidence", lambda net: np.multiply(right(net), 1000))
    assert SCENARIOS["tree-columns-in-pairs"].run()


def test_geweke_sees_fills_set_to_a_fixed_guess():
    def sweep_and_guess(seating, model):
        SAMPLERS["gibbs-1"](seating, model)
        seating.net.real_fill *= 0.5

    scenario = replace(SCENARIOS["dag-joint-paths-gibbs-1"], moves=[sweep_and_guess], repeats=1, n_chains=200)
    assert "joint (2, 3, 4) fills" in scenario.run()


def test_geweke_sees_a_wishart_prior_with_the_wrong_freedom(monkeypatch):
    monkeypatch.setattr(joint_priors, "FREEDOM", 7.0)
    assert "joint (2, 3, 4) trace" in replace(SCENARIOS["dag-joint-priors"], n_chains=300).run()


@contextmanager
def scaled(values, factor):
    """For a moment. A power of two, so that the values come back bit for bit."""
    values *= factor
    yield
    values /= factor


def whole_edges_as_tables(seating, model):
    with scaled(seating.net.scope_alpha, 2.0**-40):
        moves.tables(seating, model)


def splits_without_gamma(seating, model):
    with scaled(seating.net.scope_gamma, 1 / model.gamma):
        moves.split_merge(seating, model)


def test_geweke_sees_whole_edges_moved_as_tables():
    scenario = replace(SCENARIOS["dag-tables-mixed"], moves=[whole_edges_as_tables], n_chains=300)
    assert "edges" in scenario.run()


def test_geweke_sees_splits_without_gamma():
    scenario = replace(SCENARIOS["dag-split_merge-mixed"], moves=[splits_without_gamma], n_chains=300)
    assert "products" in scenario.run()


@pytest.mark.parametrize("move", [whole_edges_as_tables, splits_without_gamma])
def test_enumeration_sees_wrong_moves_of_groups(move):
    assert run_group_move(move).outliers
