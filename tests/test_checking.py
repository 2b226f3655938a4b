"""A check sees what a model gets wrong, and closeness sees copies."""

import numpy as np
import pandas as pd
import pytest

import spnmc
from spnmc import report
from spnmc.posterior.checking import Comparison, read_numbers
from spnmc.posterior.closeness import closeness
from spnmc.report.pairs import plot_pairs
from spnmc.store import slim


def table(seed, n):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    spent = np.where(rng.random(n) < 0.6, 0, rng.lognormal(3, 1, n).round(2))
    rows = pd.DataFrame({"x": x, "y": x + 0.4 * rng.normal(size=n), "spent": spent})
    return rows.assign(kind=rng.choice(["a", "b", "c", None], n))


@pytest.fixture(scope="module")
def posterior():
    return spnmc.fit(table(0, 3000), effort="low", seed=0, threads=1)


def test_a_perfect_model_shows_chance(posterior):
    found = posterior.check(posterior.sample(2000, seed=1))
    assert (found.rows, len(found.columns), len(found.pairs)) == (2000, 4, 6)
    distances, chances = np.array([own[1:] for own in found.columns + found.pairs]).T
    assert distances.sum() == pytest.approx(chances.sum(), rel=0.25)
    assert found.closeness == (pytest.approx(0.02, abs=0.012), 0.02)


def test_the_wrong_column_or_pair_comes_first(posterior):
    rows = table(1, 1000)
    worst = posterior.check(rows.assign(kind=rows.kind.fillna("new"))).columns[0]
    assert worst[:2] == (("kind",), pytest.approx(0.25, abs=0.05))
    found = posterior.check(rows.assign(y=rows.y.to_numpy()[::-1]))
    assert (
        found.pairs[0].columns == ("x", "y")
        and found.pairs[0].distance > 0.4 > 0.1 > found.columns[0].distance
    )
    assert spnmc.Posterior(slim(posterior.run)).check(rows).closeness is None
    with pytest.raises(spnmc.SpnmcError, match="at least 5"):
        posterior.check(rows[:4])


@pytest.mark.parametrize("seed", range(3))
def test_closeness_equals_brute_force(seed):
    rng, is_label = np.random.default_rng(seed), np.arange(11) < 3
    rows = np.where(is_label, rng.integers(3, size=(900, 11)), 50 * rng.normal(size=(900, 11)))
    rows[rng.random(rows.shape) < 0.05] = np.nan
    train, held_out, samples = np.split(rows, [301, 600])
    samples[:60] = train[:60] + ~is_label * 30 * rng.normal(size=(60, 11))
    span = np.where(is_label, 1, np.nanmax(train, 0) - np.nanmin(train, 0))

    def nearest(some):
        gaps = np.minimum(abs(some[:, None] - train) / span, 1)
        return np.where(np.isnan(gaps), np.isnan(some[:, None]) != np.isnan(train), gaps).sum(2).min(1)

    expected = (nearest(samples) < np.quantile(nearest(held_out), 0.02)).mean()
    assert closeness(lambda: [train[:100], train[100:]], held_out, samples, is_label) == (expected, 0.02)
    assert expected > 0.05 and closeness(lambda: [train], held_out, train, is_label).samples == 1
    repeats = np.vstack([train[:50], held_out[:150]])
    assert closeness(lambda: [train], repeats, train[:9], is_label) == (1, 0.25)


def test_the_report_leads_with_the_table_and_draws_no_square_of_few_rows(posterior, tmp_path):
    rows = table(1, 300)
    report.write_report(posterior, tmp_path / "page.html", held_out=rows, threads=1)
    page = (tmp_path / "page.html").read_text()
    headings = [part.partition("<")[0] for part in page.split("<h2>")[1:]]
    assert headings[:2] == ["Columns", "Clusters"] and headings[-1] == "Traces"
    assert "Samples beside held-out rows" in headings and "Closeness" in page
    comparison = Comparison.of(posterior, read_numbers(posterior, rows, None), 0, 1)
    counts = plot_pairs(comparison, [("x", "y")]).axes[0].images[0].get_array()
    assert counts.min() >= 5 and counts.mask.any() and 280 < counts.sum() <= 300
