"""The plain circuit's queries of encoded cells, with joint leaves and curves, against quadrature."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from spnmc.cells.layout import CellLayout
from spnmc.circuit import samples
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.completion import max_product
from spnmc.circuit.curves import GRID, Curves
from spnmc.circuit.expectation import Outcomes, expect, impute, marginals
from spnmc.circuit.information import mutual_information
from spnmc.circuit.mixture import Mixture, encode, no_evidence
from spnmc.circuit.samples import parameter_draws, sample
from spnmc.network.draw import changed, empty_draw
from spnmc.regions.graph import RegionGraph
from tests.made_circuits import (
    KINDS,
    LAYOUT,
    cells_of,
    made_draw,
    made_mixture,
    moments,
    on_grid,
    row_of,
    rule,
)
from tests.query_models import quick_fit, reference_log_prob

SHAPES = [
    lambda z: np.exp(z.clip(None, 8) / 2) * (1 + (z - 8).clip(0) / 2),
    lambda z: 1.7e18 + 1e12 * z,
    lambda z: np.clip(z, -0.5, 1),
    np.zeros_like,
    lambda z: z.clip(-8, 8) ** 3 + 192 * (z - z.clip(-8, 8)),
]
CURVES = Curves([shape(GRID) for shape in SHAPES])


@pytest.fixture(params=KINDS)
def mixture(request):
    return made_mixture(request.param)


def holed_rows(mixture, n=100, seed=0):
    rng = np.random.default_rng(seed)
    rows = sample(mixture, no_evidence(mixture.columns), n, rng)[:, 0]
    return np.where(rng.random(rows.shape) < rng.choice([0, 0.3, 0.7], (n, 1)), np.nan, rows)


def test_scores_match_the_reference_with_any_holes(mixture):
    rows = holed_rows(mixture)
    rows[:4, 2:] *= [[10], [1e3], [1e8], [1e14]]
    assert mixture.log_prob(cells_of(rows)) == pytest.approx(
        reference_log_prob(mixture, rows), rel=3e-6, abs=3e-5
    )


def test_a_row_gets_the_same_bits_alone_as_among_others(mixture):
    rows = holed_rows(mixture, 70)
    together = impute(mixture, cells_of(rows), curves=CURVES)
    for index, row in enumerate(rows):
        for alone, among in zip(impute(mixture, cells_of(row), curves=CURVES), together, strict=True):
            assert np.array_equal(alone[0], among[index], equal_nan=True)


@pytest.mark.parametrize("size", [2, 7, 32])
def test_a_wide_leaf_with_a_nearly_exact_sum(size):
    rng, layout = np.random.default_rng(size), CellLayout(0, np.empty(0, np.int32), np.full(size, 0.01))
    x = rng.normal(size=(300, size))
    x[:, -1] = x[:, :-1].sum(axis=1) / np.sqrt(size) + rng.normal(0, 1e-3, 300)
    prior = empty_draw(
        RegionGraph.from_tree([-1], [0] * size), size, np.ones(4 * size), np.ones(1), np.ones(1)
    )
    draw = changed(
        prior,
        **{"scope_unused": [0.1], "product_partition": [0], "product_count": [300], "product_beta": [0.9]},
        **{"urn_size": [1], "edge_product": [0], "edge_count": [300], "partition_joint": [size]},
        leaf_moment=np.column_stack([np.full(size, 300), x.sum(0), (x * x).sum(0)]).ravel(),
        joint_prior=[1, size + 2, *np.zeros(size), *1e-5 * np.eye(size).ravel()],
        leaf_cross=(x.T @ x)[np.triu_indices(size, 1)],
    )
    mixture, rows = Mixture([draw], None, layout), x[:40].astype(np.float32)
    holed = np.where(rng.random(rows.shape) < np.linspace(0, 0.8, 40)[:, None], np.nan, rows)
    assert mixture.log_prob(encode(holed, layout)) == pytest.approx(
        reference_log_prob(mixture, holed), abs=2e-3
    )
    last, others = Outcomes(layout, np.array([size - 1])), np.where(np.arange(size) < size - 1, rows, np.nan)
    found = last.distribution(expect(mixture, encode(others, layout), last), 0)
    assert found[:, 0] == pytest.approx(rows[:, -1], abs=5e-3)
    assert np.median(found[:, 1]) == pytest.approx(1e-3, rel=0.3)
    drawn = sample(mixture, no_evidence(layout), 2000, rng)[:, 0]
    assert np.median(np.abs(drawn[:, -1] - drawn[:, :-1].sum(axis=1) / np.sqrt(size))) < 1e-3


@pytest.mark.parametrize("known", [{}, {0: 1, 2: 0.4}, {1: 2, 3: -1.0, 4: 0.2, 6: 1.5}])
def test_moments_and_samples_match_quadrature(mixture, known):
    row, rng = cells_of(row_of(known)), np.random.default_rng(1)
    plain, curved = marginals(mixture, row), marginals(mixture, row, CURVES)
    shared, own = (
        sample(mixture, row, 4000, rng)[:, 0],
        sample(mixture, row.take(np.zeros(4000, int)), 1, rng)[0],
    )
    for cell in set(range(2, 7)) - set(known):
        rows, masses = on_grid(mixture, known, {cell: rule(n=600)})
        z, below = rows[:, cell], (np.cumsum(masses) - masses / 2) / masses.sum()
        assert plain[cell] == pytest.approx(moments(z, masses), abs=2e-4)
        ends = SHAPES[cell - 2](GRID[[0, 1, -2, -1]])
        beyond = (
            np.where(z < 0, ends[1] - ends[0], ends[3] - ends[2])
            * (z - z.clip(GRID[0], GRID[-1]))
            / (GRID[1] - GRID[0])
        )
        mean, deviation = moments(SHAPES[cell - 2](z.clip(GRID[0], GRID[-1])) + beyond, masses)
        assert curved[cell] == pytest.approx((mean, deviation), rel=0, abs=0.02 * deviation)
        for drawn in (shared, own):
            assert stats.kstest(drawn[:, cell], lambda x: np.interp(x, z, below)).pvalue > 1e-4  # noqa: B023


@pytest.mark.parametrize("known", [{}, {2: 0.4}])
def test_samples_keep_a_joint_leafs_dependence(known):
    mixture = made_mixture("joint")
    rows, masses = on_grid(mixture, known, {3: rule(n=100), 4: rule(n=100)})
    drawn = sample(mixture, cells_of(row_of(known)), 20_000, np.random.default_rng(2))[:, 0]
    exact = np.average(np.cos(3 * (rows[:, 3, None] + [1, -1] * rows[:, 4, None])), 0, masses)

    def error(first, second):
        return np.abs(np.cos(3 * (first[:, None] + [1, -1] * second[:, None])).mean(axis=0) - exact).max()

    assert error(drawn[:, 3], drawn[:, 4]) < 0.02 < error(drawn[:, 3], np.roll(drawn[:, 4], 1))


def test_max_product_is_at_a_peak_that_no_sample_beats(mixture):
    known, rng = row_of({0: 1, 3: -0.8, 5: 0.3}), np.random.default_rng(3)
    found = max_product(mixture, cells_of(known))
    nearby = found + rng.normal(0, 0.02, (30, 7)) * np.isnan(known) * (np.arange(7) > 1)
    rivals = np.vstack([found, nearby, sample(mixture, cells_of(known), 100, rng)[:, 0]])
    assert reference_log_prob(mixture, rivals, np.max).argmax() == 0


def test_mutual_information_within_a_joint_leaf():
    mixture, chosen = made_mixture("joint"), np.array([6, 2, 3, 5])
    drawn = sample(mixture, no_evidence(LAYOUT), 100_000, np.random.default_rng(4))[:, 0, chosen].T
    codes = [np.searchsorted(np.quantile(z, [0.25, 0.5, 0.75]), z) for z in drawn]
    entropy = np.array([[stats.entropy(np.bincount(4 * a + b)) for a in codes] for b in codes])
    expected = np.diag(entropy) + np.diag(entropy)[:, None] - entropy
    assert expected[0, 3] > 0.05
    assert mutual_information(mixture, chosen, 4, 1) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("n_levels", [3, 70])
def test_many_products_and_labels_in_tiles_and_alone(n_levels):
    """Rare labels are summed by row, and an ensemble bundles its sums once it has seen some lone rows."""
    rng = np.random.default_rng(n_levels)
    frame = pd.DataFrame(
        (rng.integers(n_levels, size=(900, 1)) + rng.poisson(0.3, (900, 8))) % n_levels
    ).astype(str)
    mixture = quick_fit(
        frame, kinds="categorical", partitions=[0, 1, 2, [3, 4, 5], [6, 7]], chains=1, sweeps=3
    ).mixture
    rows = holed_rows(mixture, 40)
    cells = encode(rows, mixture.columns)
    assert mixture.log_prob(cells) == pytest.approx(reference_log_prob(mixture, rows), abs=3e-5)
    together = impute(mixture, cells)
    for index in range(len(rows)):
        for alone, among in zip(impute(mixture, cells.take([index])), together, strict=True):
            assert np.array_equal(alone[0], among[index], equal_nan=True)
    assert mixture.circuit(0).arrays.bundles


def test_counts_need_not_be_whole():
    fields, rows = made_draw("joint", 0).fields(), holed_rows(made_mixture("joint"))
    counted = ("product_count", "edge_count", "leaf_count", "leaf_moment", "leaf_cross")
    soft = SimpleNamespace(**fields | {name: fields[name] * 0.37 for name in counted})
    expected = reference_log_prob(SimpleNamespace(draws=[soft], weights=None, columns=LAYOUT), rows)
    assert Circuit(soft, LAYOUT).log_prob(cells_of(rows)) == pytest.approx(expected, abs=3e-5)


def test_drawn_parameters_are_the_same_for_every_slab_even_if_not_kept(monkeypatch):
    mixture = made_mixture("joint")
    cells, kept = cells_of(holed_rows(mixture)), parameter_draws(mixture, 2, np.random.default_rng(7))
    monkeypatch.setattr(samples, "CACHE_BYTES", 0)
    for one, remade in zip(kept, parameter_draws(mixture, 2, np.random.default_rng(7)), strict=True):
        slabs = [remade.log_prob(cells.take(rows)) for rows in (slice(40), slice(40, None))]
        assert np.array_equal(np.concatenate(slabs), one.log_prob(cells))
        assert remade.circuit(0) is not remade.circuit(0)


def test_drawn_parameters_vary_and_average_to_the_predictive(mixture):
    """Each probability is linear in every sum's weights and in every leaf."""
    cells = cells_of(
        np.array([row_of(known) for known in ({0: 1, 1: 2}, {2: 0.3, 3: -0.2}, {5: 0.5, 6: 0}, {4: 2})])
    )
    drawn = np.exp([one.log_prob(cells) for one in parameter_draws(mixture, 300, np.random.default_rng(5))])
    ratios = drawn / np.exp(mixture.log_prob(cells))
    assert (np.abs(ratios.mean(axis=0) - 1) < 4 * stats.sem(ratios)).all()
    alone = [one.log_prob(cells) for one in parameter_draws(mixture.alone(0), 20, np.random.default_rng(6))]
    assert np.std(alone, axis=0).min() > 0.03
