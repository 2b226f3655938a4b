"""Queries on categorical and real columns, and in the user's kinds of table."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

from spnmc.circuit.completion import max_product
from spnmc.circuit.mixture import encode, no_evidence
from spnmc.circuit.samples import sample
from spnmc.columns.reading import read_cells, read_slabs
from spnmc.table import ReadOptions, write_table
from tests.query_models import (
    MODELS,
    assert_fits,
    mixed_frame,
    mixed_posterior,
    quick_fit,
    reference_log_prob,
)

FRAME = mixed_frame()
# Steps of angle, so that the grid reaches far into the tails.
ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 4001)[1:-1]
SIZES, WIDTHS = 60 + 10 * np.tan(ANGLES), 10 * (ANGLES[1] - ANGLES[0]) / np.cos(ANGLES) ** 2


@pytest.fixture(params=[case for case in MODELS if case[1] in ("learned", "random")], ids="-".join)
def posterior(request):
    return mixed_posterior(*request.param)


def rows_of(**cells):
    return pd.DataFrame(dict.fromkeys(("size", "colour", "ripe", "mass"), np.nan) | cells)


def size_masses(posterior, **others):
    return np.exp(posterior.log_prob(rows_of(size=SIZES, **others), given=list(others))) * WIDTHS


def test_scores_match_the_reference_with_the_jacobian(posterior):
    rows = FRAME[:40].assign(colour=FRAME.colour[:40].replace("red", "mauve"))
    (slab,) = read_slabs(rows, posterior.schema)
    expected = reference_log_prob(posterior.run, slab.cells.to_matrix()) + slab.log_jacobian()
    assert posterior.log_prob(rows[rows.columns[::-1]]) == pytest.approx(expected, abs=1e-4)


def test_a_real_columns_density_moments_and_samples_agree(posterior):
    masses = size_masses(posterior, colour="green", mass=0.7)
    assert masses.sum() == pytest.approx(1, abs=1e-3)
    mean, deviation = posterior.predict_proba(rows_of(colour=["green"], mass=0.7, size=1e4), "size")[0]
    assert mean == pytest.approx(masses @ SIZES, abs=0.02)
    assert 0 < deviation < 1.001 * np.sqrt(masses @ (SIZES - mean) ** 2)  # less if a leaf has no variance
    samples = posterior.sample(20_000, {"colour": "green", "mass": 0.7}, seed=1, missing=False)
    assert (samples.colour == "green").all() and samples.mass.to_numpy() == pytest.approx(0.7)
    below = np.cumsum(masses) - masses / 2
    assert stats.kstest(samples["size"], lambda x: np.interp(x, SIZES, below)).pvalue > 1e-4


@pytest.mark.parametrize("model", ["dag", "tree"])
def test_the_deviation_is_exact_where_every_leaf_has_one(model):
    posterior = quick_fit(FRAME, model=model, leaf_prior=(0.0, 0.3, 2.5, 0.5))
    masses, marginal = size_masses(posterior, ripe=1), posterior.marginals({"ripe": 1})["size"]
    column = posterior.schema.column("size")
    sizes = column.curve(column.encode(SIZES)[-1])  # as samples have them, with the far tails drawn in
    assert marginal.mean == pytest.approx(masses @ sizes, rel=1e-3)
    assert marginal.deviation == pytest.approx(np.sqrt(masses @ (sizes - masses @ sizes) ** 2), rel=5e-3)


def test_labels_are_predicted_and_sampled_without_the_unseen_level(posterior):
    labels = posterior.labels("colour")
    joint = np.exp(posterior.log_prob(rows_of(colour=[*labels, "mauve"], size=57.0), given="size"))
    assert joint.sum() == pytest.approx(1, abs=1e-5) and 0 < joint[-1] < 1e-3
    row = rows_of(size=[57.0]).drop(columns="colour")
    assert posterior.predict_proba(row, "colour")[0] == pytest.approx(joint[:3] / joint[:3].sum(), rel=1e-4)
    assert posterior.predict(row, "colour")[0] == labels[joint.argmax()]
    counts = posterior.sample(20_000, {"size": 57.0}, seed=2, missing=False).colour.value_counts()
    assert counts.sum() == 20_000
    assert_fits(counts[list(labels)].to_numpy(), joint[:3])


def test_a_heavy_unseen_level_is_still_never_an_answer():
    posterior = quick_fit({"a": ["x", "y"] * 2, "b": [0, 1] * 2}, kinds={"a": "categorical"})
    for draw in posterior.run.draws:
        draw.leaf_prior[-1] = 100.0
    hole = pd.DataFrame({"a": [None], "b": [1]})
    filled = posterior.impute(hole).a[0], posterior.complete(hole).a[0], *posterior.sample(200, seed=0)["a"]
    assert set(filled) == {"x", "y"}


def test_max_product_beats_every_point_of_a_grid(posterior):
    run, (evidence, *_) = posterior.run, read_cells(rows_of(size=[68.0]), posterior.schema).to_matrix()
    grid = np.array(list(itertools.product((0, 1), range(3), evidence[2:3], np.linspace(-4, 4, 41))))
    found = max_product(posterior.mixture, encode(evidence[None], run.columns))
    assert found[0, 2] == evidence[2]
    best_paths = reference_log_prob(run, np.vstack([found, grid]), np.max)
    assert best_paths[0] >= best_paths.max() - 1e-4


def test_mutual_information_is_that_of_the_binned_samples(posterior):
    columns, nats = posterior.mutual_information(bins=4)
    assert columns == ["size", "colour", "ripe", "mass"]
    rng, mixture = np.random.default_rng(3), posterior.mixture
    rows = sample(mixture, no_evidence(mixture.columns), 100_000, rng)[:, 0, [2, 1, 0, 3]]
    for real in (0, 3):
        rows[:, real] = np.searchsorted(np.quantile(rows[:, real], [0.25, 0.5, 0.75]), rows[:, real])
    codes = rows.astype(int).T
    entropy = np.array([[stats.entropy(np.bincount(4 * a + b)) for a in codes] for b in codes])
    assert nats == pytest.approx(np.diag(entropy) + np.diag(entropy)[:, None] - entropy, abs=0.02)
    assert posterior.mutual_information(["colour", "ripe"]).nats == pytest.approx(nats[1:3, 1:3], abs=1e-4)


def test_a_planted_outlier_is_the_most_surprising():
    rows = FRAME.copy()
    rows.loc[5, "size"] = 200.0
    (found,) = mixed_posterior().surprising(rows, 1)
    assert (found.row, found.cells[0].column, found.cells[0].value) == (5, "size", pytest.approx(200))
    assert 45 < found.cells[0].expected < 75
    (new,) = mixed_posterior().surprising(rows[1:], 1)  # not the training table, so judged by the whole model
    assert new.log_prob == pytest.approx(mixed_posterior().log_prob(rows)[5])
    (trained,), (given,) = mixed_posterior().surprising(n=1), mixed_posterior().surprising(FRAME, 1)
    assert trained.row == given.row
    assert all(cell.value == FRAME[cell.column][given.row] for cell in given.cells)


def test_a_change_of_unit_changes_only_the_jacobian():
    grams = FRAME.assign(mass=FRAME.mass * 1024)
    difference = mixed_posterior().log_prob(FRAME) - quick_fit(grams).log_prob(grams)
    assert difference == pytest.approx(np.log(1024) * FRAME.mass.notna().to_numpy(), abs=1e-6)


@pytest.mark.parametrize("kind", ["repeated", "mostly zero", "constant"])
def test_a_repeated_value_has_a_mass_near_its_share(kind):
    rng = np.random.default_rng(4)
    values = {
        "repeated": rng.integers(3, size=400) * 1.0,
        "mostly zero": np.where(rng.random(400) < 0.9, 0.0, rng.exponential(size=400)),
        "constant": np.zeros(400),
    }[kind]
    posterior = quick_fit({"x": values}, kinds="real", sweeps=20)
    assert np.exp(posterior.log_prob({"x": [0.0]})[0]) == pytest.approx((values == 0).mean(), abs=0.02)


def test_answers_come_in_the_users_kind_of_table(tmp_path):
    posterior, frame = mixed_posterior(), FRAME.set_index(FRAME.index + 100)
    filled, confidence = posterior.impute(frame, confidence=True)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    pd.testing.assert_frame_equal(confidence.notna(), frame.drop(columns="id").isna())
    deviation = posterior.predict_proba(frame, "mass")[frame.mass.isna(), 1]
    assert confidence.mass.dropna().to_numpy() == pytest.approx(deviation, rel=1e-5)
    assert all(isinstance(t, pl.DataFrame) for t in posterior.impute(pl.from_pandas(frame), confidence=True))
    assert posterior.sample(2**17 + 1, seed=0).index.is_unique

    frame.to_csv(tmp_path / "in.csv", index=False, na_rep="gone")
    options = ReadOptions(missing=["gone"])
    write_table(tmp_path / "out.csv", posterior.iter_impute(tmp_path / "in.csv", read_options=options))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), filled.reset_index(drop=True))
