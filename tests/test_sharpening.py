from dataclasses import replace

import numpy as np
import pytest

import spnmc
from spnmc.circuit.circuit import Circuit
from spnmc.network.draw import changed
from spnmc.run.sharpening import sharpened, sharpness

SCHEDULE = {"effort": "low", "seed": 0, "chains": 4, "sweeps": 6, "burn_in": 3, "thin": 1, "threads": 1}
COUNTED = "product_count", "edge_count", "leaf_count", "leaf_missing", "leaf_moment", "leaf_cross"


def curved_rows(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    rows = np.column_stack(
        [x, np.sin(3 * x) + 0.1 * rng.normal(size=n), rng.random(n) < 0.5 + 0.4 * np.sign(x)]
    )
    return np.where(rng.random(rows.shape) < 0.05, np.nan, rows)


@pytest.fixture(scope="module")
def posterior():
    return spnmc.fit(curved_rows(3200, 0), **SCHEDULE)


def test_it_is_the_draw_of_a_table_that_repeats_every_row(posterior):
    run = posterior.run
    for draw in run.draws[::3]:
        large = changed(draw, **{name: getattr(draw, name) * 5 for name in COUNTED})
        thrice = changed(large, **{name: getattr(large, name) * 3 for name in COUNTED})
        sharp, plain = (Circuit(own, run.columns) for own in (sharpened(large, run.columns, 3), thrice))
        np.testing.assert_allclose(sharp.log_prob(run.cells), plain.log_prob(run.cells), atol=1e-4)


def test_products_and_leaves_of_few_rows_are_left_alone(posterior):
    n_small = 0
    for draw in posterior.run.draws:
        sharp = sharpened(draw, posterior.run.columns, 4)
        for before, after in (
            (draw.product_count, sharp.product_count),
            (draw.leaf_moment[::3], sharp.leaf_moment[::3]),
        ):
            np.testing.assert_array_equal(after, np.where(before < 5, before, 4 * before))
            n_small += ((before > 0) & (before < 5)).sum()
    assert n_small


def test_it_is_normalised_and_predicts_new_rows_better_than_the_draws(posterior):
    grid = np.linspace(-6, 6, 2001)
    rows = np.column_stack([np.full_like(grid, 0.3), grid, np.full_like(grid, np.nan)])
    assert np.trapezoid(np.exp(posterior.log_prob(rows, given=[0])), grid) == pytest.approx(1, abs=5e-3)
    new = curved_rows(4000, 1)
    assert posterior.log_prob(new).mean() > posterior.exact().log_prob(new).mean()


def test_sharpness_grows_with_rows_and_chains(posterior):
    run = posterior.run
    assert sharpness(run) == 4
    assert sharpness(replace(run, chains=run.chains[:1])) == sharpness(run.exact()) == 1
    assert 1 < sharpness(replace(run, chains=run.chains[:2])) < 4
    assert sharpness(spnmc.fit(curved_rows(150, 0), **SCHEDULE).run) == 1


@pytest.mark.parametrize("given", [{"alpha": 2.0}, {"model": "tree"}])
def test_a_given_prior_or_another_model_is_not_sharpened(given):
    fitted = spnmc.fit(curved_rows(400, 0), **SCHEDULE, **given)
    assert fitted.exact() is fitted


def test_a_saved_run_stays_sharpened(posterior, tmp_path):
    rows = curved_rows(50, 2)
    posterior.save(tmp_path / "run.h5")
    np.testing.assert_array_equal(spnmc.load(tmp_path / "run.h5").log_prob(rows), posterior.log_prob(rows))
