"""Each quicker way gives what the plain way does."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spnmc
from spnmc.circuit import flow_index
from spnmc.circuit.boxes import Interval, box_log_probs
from spnmc.circuit.expectation import impute
from spnmc.circuit.mixture import Mixture, distinct, encode, no_evidence
from spnmc.circuit.quantiles import conditional_cdf
from spnmc.circuit.samples import sample
from spnmc.circuit.visits import Products
from spnmc.network.draw import changed
from tests.made_circuits import LAYOUT, cells_of, made_draw, made_mixture, row_of
from tests.query_models import quick_fit


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    group = rng.integers(40, size=600)
    labels = pd.DataFrame((group[:, None] + rng.poisson(0.4, (600, 6))) % 40, columns=list("abcdef"))
    table = labels.map("l{}".format).assign(bit=group % 2, x=rng.normal(group, 3).round())
    return table.assign(x=table["x"].mask(rng.random(600) < 0.1))


@pytest.fixture(scope="module")
def posterior(table):
    return quick_fit(table, partitions=["a", "bit", ["b", "c", "x"], ["d", "e", "f"]], chains=2, sweeps=3)


def test_bundles_and_blank_scopes_change_no_bit(posterior):
    rng, layout = np.random.default_rng(2), posterior.schema.layout
    rows = sample(posterior.mixture, no_evidence(layout), 12, rng)[:, 0]
    rows[rng.random(rows.shape) < np.linspace(0.1, 1, 12)[:, None]] = np.nan
    together = np.where(np.isin(posterior.schema.owner, [3, 4, 5]), np.nan, rows)

    def answers(names):
        def each():
            mixture = Mixture(posterior.mixture.draws, None, layout)
            for circuit in mixture.kept.circuits:
                for name in names:
                    circuit.add_short_cut(name)
                    assert getattr(circuit.arrays, name)
            return mixture

        found = [impute(each(), encode(part, layout)) for part in (together, *rows[:, None])]
        sampled = sample(each(), encode(together, layout), 3, np.random.default_rng(0))
        boxed = box_log_probs(each(), [{1: {0, 1, 2}}, {layout.n_discrete: Interval(0, 1)}])
        return [*(part for own in found for part in own), sampled, boxed]

    for plain, quick in zip(answers([]), answers(["bundles", "back_bundles", "blanks"]), strict=True):
        np.testing.assert_array_equal(plain, quick)


def test_a_label_given_values_has_the_probability_of_its_boxes(posterior, table):
    for row in table[:5].to_dict("records"):
        given, labels = {name: row[name] for name in ("b", "x")}, {row["e"], "l7"}
        either_bit = posterior.probability({"e": labels, "bit": {0, 1}}, given)
        assert posterior.probability({"e": labels}, given) == pytest.approx(either_bit, rel=1e-4)


@pytest.mark.parametrize("shape", [0.3, 0.7, 2.0, 300.0])
def test_the_tails_of_a_t(shape):
    """With no weight on any counted product, a cell has its prior's t."""
    prior = np.concatenate([[0.5, 0.7, 0.4, 0.5, 0.6, 1e-4], np.tile([0.1, 0.3, shape, 0.4], 5)])
    draw = made_draw("independent", 0)
    draw = changed(draw, leaf_prior=prior, leaf_moment=0 * draw.leaf_moment)
    mixture = Mixture([draw], None, LAYOUT)
    centre, sharpness, power, _ = mixture.circuit(0).arrays.leaf_student[: 4 * 4 : 4].tolist()
    t = stats.t(2 * power - 1, centre, (sharpness * (2 * power - 1)) ** -0.5)
    levels = np.array([1e-6, 1e-3, 0.2, 0.5, 0.9])
    found = conditional_cdf(mixture, cells_of(row_of({})), 5, t.ppf(levels))[0]
    assert found == pytest.approx(levels, rel=5e-4 if shape < 0.5 else 5e-5)


def test_distinct_rows():
    rows = np.random.default_rng(0).choice([0, 1, np.nan], (500, 7), p=[0.8, 0.1, 0.1])
    for matrix in rows, rows[:1].repeat(3, axis=0), np.where(np.arange(7) > 1, np.nan, rows):
        once, places = distinct(cells_of(matrix))
        np.testing.assert_array_equal(once.to_matrix()[places], matrix)
        assert once.n_rows == len(np.unique(np.nan_to_num(matrix, nan=2), axis=0))


@pytest.mark.parametrize("most", [flow_index.MOST_POSTINGS, 10])
def test_an_index_bounds_every_overlap(monkeypatch, most):
    monkeypatch.setattr(flow_index, "MOST_POSTINGS", most)
    mixture = made_mixture("joint")
    products = Products(mixture, np.full(7, 1 / 7))
    cells = cells_of(sample(mixture, no_evidence(LAYOUT), 200, np.random.default_rng(0))[:, 0])
    index = flow_index.FlowIndex(products, cells, 1)
    for row in range(5):
        profile = products.profile(cells.take([row]))
        slack = index.bounds(profile) - products.overlap(cells, profile)
        assert slack.min() >= 0 and (slack.max() < 0.2) == (most > 10)


@pytest.mark.parametrize("columns", [None, ["bit", "x"]])
def test_an_index_finds_the_rows_that_a_scan_does(posterior, table, columns):
    posterior = spnmc.Posterior(posterior.run)
    for n, row in zip((1, 5, 40, 700), table.dropna()[:4].to_dict("records"), strict=True):
        scanned = posterior.similar(row, table, n, columns)
        assert posterior.similar(row, n=n, columns=columns) == scanned
    flags = np.isin(posterior.schema.names, columns or posterior.schema.names)
    assert posterior._similarity._comparison(flags.tobytes())._indexed
