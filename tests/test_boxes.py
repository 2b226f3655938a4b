"""Sets, intervals, distribution functions and quantiles, against quadrature of the density."""

import numpy as np
import pytest
from scipy import stats

from spnmc.cells.layout import CellLayout
from spnmc.circuit.boxes import Interval, box_log_probs, marginals_within, sample_within
from spnmc.circuit.curves import GRID, Curves
from spnmc.circuit.mixture import Mixture, no_evidence
from spnmc.circuit.quantiles import conditional_cdf, conditional_quantiles
from spnmc.errors import SpnmcError
from spnmc.network.draw import empty_draw
from spnmc.regions.graph import RegionGraph
from tests.made_circuits import KINDS, cells_of, made_mixture, moments, on_grid, row_of, rule
from tests.query_models import assert_fits

INF = np.inf
BOXES = {
    "a set and a tail": {1: {0, 2}, 2: Interval(0.5, INF)},
    "beside a value": {0: 1, 3: 0.4, 2: Interval(-1, 0.2)},
    "rare": {4: Interval(9, 12), 5: Interval(-INF, -7)},
    "narrow": {2: Interval(0.25, 0.25 + 2**-14), 3: Interval(0, 1)},
    "two in a leaf": {2: Interval(-INF, 0), 4: Interval(0.3, 2)},
    "two rare in a leaf": {3: 0.1, 2: Interval(-1, INF), 4: Interval(5, INF)},
    "three in a leaf": {2: Interval(-1, 0.5), 3: Interval(0, INF), 4: Interval(-INF, 0.7)},
}


@pytest.fixture(params=KINDS)
def mixture(request):
    return made_mixture(request.param)


def integrate(mixture, box, free=None):
    """`on_grid` over the box, and over all of one more cell."""
    box = box | (
        {} if free is None or free in box else {free: Interval(-INF, INF) if free > 1 else {0, 1, 2}}
    )
    n = {1: 200, 2: 80, 3: 32, 4: 18}[max(1, sum(isinstance(c, Interval) for c in box.values()))]
    rules = {cell: rule(*c, n) for cell, c in box.items() if isinstance(c, Interval)}
    rules |= {cell: (sorted(c), np.ones(len(c))) for cell, c in box.items() if isinstance(c, set)}
    return on_grid(mixture, {cell: c for cell, c in box.items() if cell not in rules}, rules)


@pytest.mark.parametrize("name", BOXES)
def test_a_boxs_probability(mixture, name):
    expected = np.log(integrate(mixture, BOXES[name])[1].sum())
    assert box_log_probs(mixture, [BOXES[name]])[0] == pytest.approx(
        expected, abs=1e-3 if "three" in name else 1e-4
    )


@pytest.mark.parametrize("name", BOXES)
def test_marginals_and_samples_within_a_box(mixture, name):
    box = BOXES[name]
    found, drawn = (
        marginals_within(mixture, [box]),
        sample_within(mixture, [box], 3000, np.random.default_rng(0)),
    )
    rows, masses = integrate(mixture, box, 1)
    chances = np.bincount(rows[:, 1].astype(int), masses, 3) / masses.sum()
    assert found[1] == pytest.approx(chances, abs=1e-3)
    assert_fits(np.bincount(drawn[:, 1].astype(int), minlength=3)[chances > 0], chances[chances > 0])
    for cell in (2, 3, 4):
        rows, masses = integrate(mixture, box, cell)
        mean, deviation = moments(rows[:, cell], masses)
        assert found[cell] == pytest.approx((mean, deviation), abs=0.02 * deviation + 1e-5)
        assert drawn[:, cell].mean(dtype=float) == pytest.approx(
            mean, abs=4 * deviation / np.sqrt(3000) + 1e-6
        )
        if isinstance(condition := box.get(cell), Interval):
            assert condition.low <= drawn[:, cell].min() and drawn[:, cell].max() <= condition.high


def test_samples_of_a_union_follow_the_probabilities_of_its_parts(mixture):
    quarters = [Interval(-INF, -0.5), Interval(-0.5, 0), Interval(0, 0.6), Interval(0.6, INF)]
    union = [{0: 0, 2: Interval(1, INF)}, {0: 1, 2: Interval(-INF, 0), 4: Interval(0, 1)}]
    parts = [box | {3: quarter} for box in union for quarter in quarters]
    drawn = sample_within(mixture, union, 20_000, np.random.default_rng(1))
    half, chances = drawn[:, 0].astype(int), np.exp(box_log_probs(mixture, parts))
    quarter = np.searchsorted([-0.5, 0, 0.6], drawn[:, 3])
    assert_fits(np.bincount(4 * half + quarter), chances)
    with pytest.raises(AssertionError):  # a sampler that forgot which box each row is in
        assert_fits(np.bincount(4 * half + np.roll(quarter, 1)), chances)
    found = marginals_within(mixture, union, Curves(np.tile(10 + 3 * np.tanh(GRID), (5, 1))))
    assert found[0][1] == pytest.approx(drawn[:, 0].mean(), abs=0.015)
    for cell in range(2, 7):
        values = 10 + 3 * np.tanh(drawn[:, cell])
        assert found[cell] == pytest.approx((values.mean(), values.std()), abs=0.06)


def test_empty_and_whole_boxes(mixture):
    empty = [{2: Interval(1, 1)}, {1: set()}, {2: Interval(2, 1)}]
    whole = [{}, {0: {0, 1}, 1: {0, 1, 2, 3}, 2: Interval(-INF, INF)}, {2: Interval(-1e30, 1e300)}]
    assert box_log_probs(mixture, empty + whole) == pytest.approx([-INF] * 3 + [0] * 3, abs=1e-5)
    with pytest.raises(SpnmcError, match="no row"):
        sample_within(mixture, empty, 1, np.random.default_rng(0))
    for box in ({7: 0.0}, {1: 4}, {1: Interval(0, 1)}, {2: Interval(np.nan, 1)}):
        with pytest.raises(ValueError, match="cell"):
            box_log_probs(mixture, [box])


@pytest.mark.parametrize("dof", [0.6, 1, 3, 30, 1e5])
def test_one_student_t_far_into_its_tails(dof):
    layout = CellLayout(0, np.empty(0, np.int32), np.full(1, 0.01))
    prior = np.array([0.0, 1.0, dof / 2, dof / 4])
    draw = empty_draw(RegionGraph.from_tree([-1], [0]), 1, prior, np.ones(1), np.ones(1))
    mixture, t = Mixture([draw], None, layout), stats.t(dof)
    ends = [(-INF, -30), (-2, 0.1), (-50, 50), (0, INF), (3, 3.5), (8, 1e4)]
    expected = [np.log(t.cdf(high) - t.cdf(low) if low < 0 else t.sf(low) - t.sf(high)) for low, high in ends]
    found = box_log_probs(mixture, [{0: Interval(*pair)} for pair in ends])
    assert found == pytest.approx(expected, rel=1e-5, abs=5e-4 if dof < 1 else 3e-5)
    levels = np.array([1e-5, 0.05, 0.5, 0.7, 0.999])
    assert conditional_quantiles(mixture, no_evidence(layout), 0, levels)[0] == pytest.approx(
        t.ppf(levels), rel=2e-4, abs=1e-4
    )


def test_distribution_functions_and_their_quantiles(mixture):
    knowns = [{}, {0: 1, 2: 0.4}, {1: 2, 2: -1.0, 4: 0.2, 6: 1.5}, {2: 30.0}] * 9
    rows, z = np.array([row_of(known | {3: 99.0}) for known in knowns]), np.array([-4, -0.3, 0.8])
    found = conditional_cdf(mixture, cells_of(rows), 3, z)
    for known, own in zip(knowns[:3], found, strict=False):
        below = [on_grid(mixture, known, {3: rule(high=high)})[1].sum() for high in (*z, INF)]
        assert own == pytest.approx(np.divide(below[:3], below[3]), rel=2e-4, abs=1e-6)
    assert np.array_equal(found[:4], found[32:])
    levels = np.random.default_rng(2).random((len(rows), 5)) ** 3
    quantiles = conditional_quantiles(mixture, cells_of(rows), 3, levels)
    assert conditional_cdf(mixture, cells_of(rows), 3, quantiles) == pytest.approx(levels, rel=1e-4)
    ends = conditional_cdf(mixture, cells_of(rows[:1]), 3, [-INF, INF, np.nan])
    assert np.array_equal(ends, [[0, 1, np.nan]], equal_nan=True)
