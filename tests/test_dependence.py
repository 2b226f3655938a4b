"""Fits follow slopes, impute properly, and judge a training row without its own counts."""

import numpy as np
import pandas as pd
import pytest

import spnmc
from bench.kill import fingerprint
from spnmc.network.draw import joint_sizes

QUICK = {"seed": 0, "effort": "low", "threads": 1}


def factor_table(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(2, n_columns))
    return rng.normal(size=(n_rows, 2)) @ loadings + 0.1 * rng.normal(size=(n_rows, n_columns))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(30, 4), (300, 70)])
def test_a_hole_is_imputed_about_as_well_as_the_noise_allows(n_rows, n_columns):
    table = factor_table(n_rows + 200, n_columns)
    posterior, asked = spnmc.fit(table[:n_rows], **QUICK), table[n_rows:].copy()
    asked[:, 0] = np.nan
    assert any(joint_sizes(draw).any() for draw in posterior.run.draws)
    assert np.median(np.abs(posterior.impute(asked)[:, 0] - table[n_rows:, 0])) < 0.15


def test_a_prior_given_for_real_columns_keeps_their_leaves_apart():
    posterior = spnmc.fit(factor_table(100, 4), leaf_prior=(0, 1, 2, 1), **QUICK)
    assert not any(joint_sizes(draw).any() for draw in posterior.run.draws)


def test_multiple_imputation_keeps_a_slope():
    rng, slopes = np.random.default_rng(0), []
    x = rng.normal(size=3000)
    y = x + rng.normal(size=len(x))
    table = np.column_stack([np.where(rng.random(len(x)) < 0.2 + 0.4 * (y > 0), np.nan, x), y])
    for filled in spnmc.fit(table, **QUICK).impute(table, imputations=10, seed=0):
        slopes.append(np.polyfit(*filled.T, 1)[0])
    assert np.mean(slopes) == pytest.approx(np.polyfit(x, y, 1)[0], abs=0.04)


def test_joint_leaves_with_holes_resume_bit_for_bit(tmp_path):
    table = factor_table(150, 5)
    table[np.random.default_rng(1).random(table.shape) < 0.2] = np.nan
    options = QUICK | {"chains": 2, "burn_in": 2, "thin": 2}
    spnmc.fit(table, sweeps=4, checkpoint=tmp_path / "run.h5", **options)
    resumed, whole = spnmc.resume(tmp_path / "run.h5", sweeps=8), spnmc.fit(table, sweeps=8, **options)
    assert len(whole.run.chains[0].state.fills) and fingerprint(resumed.run) == fingerprint(whole.run)
    spnmc.resume(tmp_path / "run.h5", more_rows=table[:40])
    assert spnmc.load(tmp_path / "run.h5").run.cells.n_rows == 190


@pytest.mark.parametrize("error", [-690_500.0, 95_000_000.0])
def test_a_gross_error_in_a_training_row_is_found_and_blamed(error):
    rng = np.random.default_rng(0)
    area = rng.lognormal(4.5, 0.3, 600).round()
    price = (3000 * area * rng.lognormal(0, 0.1, 600)).round(-2)
    table = pd.DataFrame({"area": area, "price": price, "town": rng.choice(list("abc"), 600)})
    table.loc[123, "price"] = error
    posterior = spnmc.fit(table, **QUICK)
    for (first,) in posterior.surprising(n=1), posterior.surprising(table, n=1):
        assert (first.row, first.cells[0].column) == (123, "price") and first.cells[0].nats > 5
        assert first.log_prob < posterior.log_prob(table[123:124])[0] - 2


def test_a_rare_cap_far_out_in_a_tail_is_sampled():
    rng = np.random.default_rng(0)
    gains = np.where(rng.random(6000) < 0.9, 0, rng.choice(rng.lognormal(8.5, 0.5, 60).round(), 6000))
    gains[:30] = 99_999
    sampled = spnmc.fit({"gain": gains}, **QUICK).sample(40_000, seed=0)["gain"]
    assert np.mean(sampled == 99_999) == pytest.approx(0.005, abs=0.002)
    assert sampled.mean() == pytest.approx(gains.mean(), rel=0.15)
