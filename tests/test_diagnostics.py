"""Diagnostics of traces whose mixing is known."""

import math
import sys

import numpy as np
import pytest
from arviz_stats.base import array_stats

from spnmc.columns.schema import Schema
from spnmc.diagnostics import diagnose, to_arviz, traces
from spnmc.errors import SpnmcError
from spnmc.run.record import TRACES, ChainRecord
from spnmc.run.run import Run
from spnmc.run.settings import Settings


def run_of(values, burn_in=0, **settings):
    """A run in which every trace of chain i is values[i]."""
    chains = tuple(
        ChainRecord(2 * i, trace=np.repeat(np.array(trace, float)[:, None], len(TRACES), axis=1))
        for i, trace in enumerate(values)
    )
    sweeps = max(1, *map(len, values))
    return Run(Settings(0, len(values), sweeps, burn_in, 1, **settings), Schema.binary(2), chains)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def advice(run):
    return " ".join(diagnose(run).advice)


def test_figures_are_arviz_own_after_burn_in():
    values = noise(4, 600)
    values[:, :100] -= 50
    run = run_of(values, burn_in=100, partitions="factorized")
    mixing = diagnose(run).mixing["log_prob"]
    assert mixing.ess == pytest.approx(array_stats.ess(values[:, 100:]))
    assert mixing.rhat == pytest.approx(array_stats.rhat(values[:, 100:]))
    assert "fits convergence" in advice(run)


def test_unlike_modes_are_told_from_drift():
    apart = noise(4, 200) + 10 * np.arange(4)[:, None]
    mixing = diagnose(run_of(apart)).mixing["log_prob"]
    assert mixing.rhat > 2 > 1.02 > mixing.rhat_within
    assert "unlike region trees" in advice(run_of(apart))
    assert "not settled" not in advice(run_of(apart))
    assert "do not agree" in advice(run_of(apart, partitions="random"))
    for chains in (1, 4):
        assert "not settled" in advice(run_of(apart[:chains] + np.linspace(0, 10, 200)))


def test_learned_trees_are_never_called_converged():
    assert "not converged samples" in advice(run_of(noise(4, 500)))


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (np.full((2, 20), 3.0) + 1e-15 * noise(2, 20), "constant"),
        ([[1.0] * 20, [2.0] * 20], "stuck in each chain"),
        (np.full((2, 20), np.inf), "infinite"),
        ([[-np.inf, *range(19)], range(20)], "not always finite"),
        (noise(2, 3), "too short"),
        (noise(100, 8) + np.arange(100)[:, None], "too short for ESS"),
        ([[], []], "still in burn-in"),
    ],
)
def test_a_trace_that_cannot_show_mixing_gets_no_ess(values, note):
    run = run_of(values, partitions="factorized")
    mixing = diagnose(run).mixing["products"]
    assert mixing.note == note
    assert math.isnan(mixing.ess)
    assert "chains agree" not in advice(run)


def test_ragged_chains_are_compared_over_a_common_stretch():
    values = noise(4, 50)
    run = run_of([values[0], values[1, :45], values[2, :7], []], burn_in=5)
    found = diagnose(run)
    assert (found.chains, found.sweeps) == (2, 40)
    assert found.mixing["alpha"].mean == pytest.approx(values[:2, 5:45].mean())
    assert "3 of 4 chains are unfinished" in advice(run)
    assert np.isnan(traces(run)["alpha"]).sum(axis=1).tolist() == [0, 5, 43, 50]


def test_without_arviz_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz_stats.base", None)
    run = run_of(noise(2, 20))
    assert math.isnan(diagnose(run).mixing["log_prob"].rhat)
    assert "[arviz]" in advice(run)


@pytest.mark.filterwarnings("error::UserWarning")
def test_data_tree_keeps_burn_in_apart():
    values = noise(12, 10)
    tree = to_arviz(run_of(values, burn_in=4, model="tree"))
    np.testing.assert_array_equal(tree["posterior"]["log_prob"], values[:, 4:])
    np.testing.assert_array_equal(tree["warmup_sample_stats"]["acceptance_rate"], values[:, :4])
    assert tree["posterior"]["chain"].values.tolist() == list(range(0, 24, 2))
    assert tree["posterior"]["draw"].values.tolist() == list(range(5, 11))
    assert "gamma" not in tree["posterior"]
    with pytest.raises(SpnmcError, match="no finished sweep"):
        to_arviz(run_of([[]]))


def test_chains_that_wander_in_no_common_direction_have_settled():
    wandering = noise(8, 200) + np.linspace(0, 5, 200) * np.resize([1, -1], 8)[:, None]
    assert "no common direction" in advice(run_of(wandering))
    assert "not settled" in advice(run_of(wandering + np.linspace(0, 20, 200)))
