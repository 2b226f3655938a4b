"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import spnmc
from spnmc.sklearn import SPNClassifier, SPNDensity, SPNImputer, SPNOutlierDetector, SPNRegressor

TINY = {"effort": "low", "chains": 1, "sweeps": 4, "threads": 1, "random_state": 0}


@pytest.fixture(scope="module")
def animals():
    rng = np.random.default_rng(0)
    is_cat = rng.random(150) < 0.5
    frame = pd.DataFrame(
        {
            "weight": np.where(is_cat, 4.0, 20.0) + rng.normal(size=150),
            "class": pd.Categorical(np.where(is_cat, "purr", "bark")),
            "indoor": rng.integers(2, size=150).astype(float),
        },
        index=np.arange(150) + 1000,
    )
    return frame.mask(rng.random(frame.shape) < 0.1), np.where(is_cat, "cat", "dog")


@pytest.mark.parametrize(
    "estimator", [SPNDensity, SPNImputer, SPNClassifier, SPNRegressor, SPNOutlierDetector]
)
def test_check_estimator(estimator):
    results = estimator_checks.check_estimator(estimator(**TINY), on_fail=None, on_skip=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    estimator_checks.check_dataframe_column_names_consistency(estimator.__name__, estimator(**TINY))


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_imputer_names_its_output(check):
    check("SPNImputer", SPNImputer(**TINY))


def test_density_is_that_of_fit_with_the_same_seed(animals):
    frame, _ = animals
    density = SPNDensity(**TINY).fit(frame)
    direct = spnmc.fit(frame, effort="low", chains=1, sweeps=4, seed=0).log_prob(frame)
    np.testing.assert_array_equal(density.score_samples(frame), direct)
    assert density.score(frame) == direct.mean()
    assert density.sample(5).equals(density.sample(5, random_state=0))


def test_grid_search_rejects_a_prior_that_ignores_the_data():
    rows = np.repeat(np.random.default_rng(0).integers(2, size=(90, 1)), 5, axis=1)
    search = GridSearchCV(SPNDensity(**TINY), {"leaf_prior": [1e4, 0.5]}, cv=2, error_score="raise").fit(rows)
    assert search.best_params_ == {"leaf_prior": 0.5}


def test_imputer_keeps_a_frame_and_feeds_a_pipeline(animals):
    frame, labels = animals
    filled = SPNImputer(**TINY).set_output(transform="pandas").fit_transform(frame)
    assert not filled.isna().any().any()
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    numbers = frame[["weight", "indoor"]]
    pipeline = make_pipeline(SPNImputer(**TINY), LogisticRegression()).fit(numbers, labels)
    assert pipeline.score(numbers, labels) > 0.9


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_axis([2, 0, 1], axis=1),
        lambda frame: frame.to_numpy(),
        pl.from_pandas,
        lambda frame: sparse.csr_array(frame[["weight", "indoor"]].to_numpy()),
    ],
)
def test_classifier_takes_text_labels_and_holes_in_any_table(animals, convert):
    frame, labels = animals
    classifier = SPNClassifier(**TINY).fit(convert(frame), labels)
    assert classifier.classes_.tolist() == ["cat", "dog"]
    assert classifier.score(convert(frame), labels) > 0.9


def test_probabilities_follow_the_order_of_many_classes_in_a_search():
    labels = np.random.default_rng(0).permutation(np.arange(480) % 12)
    rows = np.eye(12)[labels]
    pipeline = make_pipeline(SPNImputer(**TINY), SPNClassifier(**TINY))
    grid = {"spnclassifier__partitions": ["learned", "factorized"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(rows, labels)
    assert (search.predict_proba(rows).argmax(axis=1) == labels).mean() > 0.8


def test_the_imputer_reads_a_mask_as_holes():
    values = np.random.default_rng(0).normal(10, 1, (40, 2))
    values[::4, 0] = -999
    filled = SPNImputer(**TINY).fit_transform(np.ma.masked_equal(values, -999))
    assert abs(filled - 10).max() < 4


@pytest.mark.parametrize(
    ("library", "output"), [("pyarrow", "pandas"), ("pyarrow", "polars"), ("polars", "pandas")]
)
def test_set_output_converts_a_frame_with_its_types(library, output):
    columns = {"x": [0.5, None, 1.5, 2.5], "k": ["a", "a", None, "b"]}
    table = pa.table(columns) if library == "pyarrow" else pl.DataFrame(columns)
    filled = SPNImputer(**TINY).set_output(transform=output).fit_transform(table)
    assert type(filled).__module__.startswith(output)
    assert (str(filled["x"].dtype).lower(), filled["x"][2], filled["k"][2] in "ab") == ("float64", 1.5, True)


def test_the_classifier_takes_columns_of_several_levels():
    y = np.arange(60) % 2
    names = pd.MultiIndex.from_tuples([("class", "a"), ("size", "b")])
    X = pd.DataFrame(np.random.default_rng(0).normal(8 * y[:, None], 1, (60, 2)), columns=names)
    assert SPNClassifier(**TINY).fit(X, y).score(X, y) > 0.9


def test_regressor_follows_noise_that_grows():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 4, 2500)
    y = 3 * x + 0.2 * x**2 * rng.normal(size=len(x))
    frame = pd.DataFrame({"target": x})
    model = SPNRegressor(**TINY | {"sweeps": 20}).fit(frame[:1000], y[:1000])
    (mean, deviation), (low, high) = (
        model.predict(frame[1000:], True),
        model.predict_interval(frame[1000:], 0.8).T,
    )
    x, y = x[1000:], y[1000:]
    assert np.abs(mean - 3 * x).mean() < 0.3 and deviation[x > 3].mean() > 2.5 * deviation[x < 2].mean()
    for rows in x < 2, x > 3:
        assert ((low <= y) & (y <= high))[rows].mean() == pytest.approx(0.8, abs=0.08)
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(frame, 90)


def test_outlier_detector_flags_a_row_of_usual_cells_that_do_not_go_together(animals):
    frame, _ = animals
    detector = SPNOutlierDetector(contamination=0.1, **TINY | {"sweeps": 20})
    assert (detector.fit_predict(frame) == -1).mean() == pytest.approx(0.1, abs=0.01)
    new = pd.DataFrame({"weight": [4.0, 4.0, 400.0], "class": ["purr", "bark", "bark"], "indoor": 1.0})
    assert detector.predict(new).tolist() == [1, -1, -1]
