"""A number's map to its cells, checked against a standard normal z with no circuit in between."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from spnmc.columns.kinds import Calendar, Number
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError

N = 3000


def payments(rng):
    amounts, size = rng.lognormal(7, 0.8, N), rng.choice([1, 10, 100, 1000], N, p=[0.4, 0.1, 0.3, 0.2])
    return np.where(rng.random(N) < 0.2, 0, np.ceil(amounts / size) * size)


STEPPED = {
    "counts": lambda rng: rng.negative_binomial(2, 0.15, N),
    "days": lambda rng: rng.integers(1, 32, N),
    "cents": lambda rng: rng.gamma(5, 10, N).round(2),
    "thousands": lambda rng: 1000 * rng.normal(60, 15, N).round() + 500,
    "payments": payments,
    "capped": lambda rng: np.minimum(rng.normal(70, 20, N).round(1), 99.9),
    "sums of gusts": lambda rng: (
        (rng.choice([0.89, 1.79, 3.13], (N, 6)) * (rng.random((N, 6)) < 0.6)).sum(1).round(2)
    ),
    "halves in float32": lambda rng: (rng.normal(20, 6, N) * 2).round().astype(np.float32) / 10,
}
SMOOTH = {
    "gaussian": lambda rng: rng.normal(3, 2, N),
    "lognormal": lambda rng: rng.lognormal(0, 1.5, N),
    "shares": lambda rng: rng.beta(0.5, 0.5, N),
    "heavy": lambda rng: rng.standard_t(2, N),
    "two groups": lambda rng: rng.normal(8 * (rng.random(N) < 0.3), 1),
    "mostly zero": lambda rng: rng.gamma(2, size=N) * (rng.random(N) < 0.3),
    "an outlier": lambda rng: np.append(rng.normal(size=N), 1e200),
}


def column_of(values, **options):
    schema, _ = read_training({"x": values}, **options)
    assert Schema.from_json(schema.to_json()) == schema
    return schema.columns[0]


def scores(column, numbers):
    """Of the numbers that are not atoms, if z is standard normal and any phases are equally likely."""
    log_phases = sum(np.log(cell.levels - 1) for cell in column.cells[bool(column.atoms) : -1])
    return np.nan_to_num(
        np.exp(stats.norm.logpdf(column.encode(numbers)[-1]) + column.log_jacobian(numbers) - log_phases)
    )


def draw(column, n, rng):
    levels = [rng.integers(cell.levels - 1, size=n) for cell in column.cells[:-1]]
    levels[: bool(column.atoms)] = [np.full(n, len(column.atoms))] * bool(column.atoms)
    return column.decode(np.array([*levels, rng.normal(size=n)]))


@pytest.mark.parametrize("name", STEPPED)
def test_masses_total_one_and_match_samples_and_the_data(name):
    rng = np.random.default_rng(0)
    values = STEPPED[name](rng)
    column = column_of(values)
    marks = column.ruler.snap(
        np.arange(-3 * values.max(), 8 * values.max(), column.step, dtype=float) + column.step / 7
    )
    masses, sampled = scores(column, marks), draw(column, 100_000, rng)
    assert masses.sum() == pytest.approx(1, abs=2e-3)
    assert np.isin(sampled, marks).all() and (sampled.min() >= 0 or values.min() < 0)
    shares = np.bincount(np.searchsorted(marks, sampled), minlength=len(marks)) / len(sampled)
    assert np.abs(np.cumsum(shares - masses)).max() < 0.006
    assert (np.abs(shares - masses) < 5 * np.sqrt(masses / len(sampled)) + 1e-4).all()
    others = column.ruler.snap(values.astype(float))
    assert stats.ks_2samp(others[~np.isin(others, column.atoms)], sampled).statistic < 0.04


@pytest.mark.parametrize("name", SMOOTH)
def test_densities_total_one_and_match_the_data(name):
    rng = np.random.default_rng(1)
    values = SMOOTH[name](rng)
    column = column_of(values)
    edges = np.unique(column.curve(np.linspace(-3.4, 3.4, 5000)))
    total = scores(column, (edges[1:] + edges[:-1]) / 2) @ np.diff(edges)
    assert total == pytest.approx(1, abs=5e-3)
    assert stats.ks_2samp(values[~np.isin(values, column.atoms)], draw(column, 50_000, rng)).statistic < 0.05


@pytest.mark.parametrize("name", STEPPED | SMOOTH)
def test_training_cells_give_their_numbers_back(name):
    values = (STEPPED | SMOOTH)[name](np.random.default_rng(2))
    schema, cells = read_training({"x": values})
    np.testing.assert_allclose(schema.recover(cells)[0], values, rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("name", STEPPED | SMOOTH)
def test_a_range_is_its_boxes(name):
    rng = np.random.default_rng(3)
    values = (STEPPED | SMOOTH)[name](rng)
    column = column_of(values)
    numbers = column.nearest(values.astype(float))
    for low, high in *np.sort(rng.choice(numbers, (5, 2))), (-np.inf, np.median(numbers)), (0.001, np.inf):
        assert_boxes_hold(column, numbers, low, high, rng)


def assert_boxes_hold(column, numbers, low, high, rng):
    cells, n_boxes = column.encode(numbers, rng.uniform(0.01, 0.99, len(numbers))), np.zeros(len(numbers))
    for box in column.boxes(low, high):
        tests = [
            np.isin(cells[cell], list(part))
            if isinstance(part, set)
            else (part[0] <= cells[cell]) & (cells[cell] <= part[1])
            for cell, part in box.items()
        ]
        n_boxes += np.all(tests, axis=0)
    np.testing.assert_array_equal(n_boxes, (low <= numbers) & (numbers <= high))


@pytest.mark.parametrize("step", [86_400, 3600, 60])
def test_a_calendar_totals_one_and_its_ranges_are_boxes(step):
    rng = np.random.default_rng(4)
    seconds = step * (rng.normal(1.6e9, 4e6, N) // step)
    column = column_of(seconds.astype("M8[s]"))
    assert isinstance(column, Calendar) and len(column.cells) == 2 + (step < 86_400)
    marks = np.arange(seconds.min() - 100 * 86_400, seconds.max() + 100 * 86_400, step)
    assert scores(column, marks).sum() == pytest.approx(1, abs=0.01)
    sampled = draw(column, 20_000, rng)
    assert not (sampled % step).any() and stats.ks_2samp(seconds, sampled).statistic < 0.04
    np.testing.assert_array_equal(column.recover(np.array(column.encode(seconds))), seconds)
    for low, high in np.sort(rng.choice(seconds, (4, 2))):
        assert_boxes_hold(column, seconds, low, high, rng)


@pytest.mark.parametrize("n", [60, 600, 60_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_gaussian_is_mapped_by_a_line_and_a_lognormal_by_a_logarithm(n, seed):
    z = np.random.default_rng(seed).normal(size=n)
    for values, rows in (170 + 10 * z, np.isfinite(z)), (np.exp(z), z < 0.9):  # its long tail is straightened
        found = column_of(values).encode(values)[-1]
        assert np.corrcoef(found[rows], z[rows])[0, 1] > (0.9999 if n > 60 else 0.99)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_is_mapped_by_nearly_a_line(sign):
    values = sign * np.random.default_rng(0).lognormal(0, 0.8, N)
    tail = np.sort(np.abs(values))[-N // 10 :] * sign
    assert np.corrcoef(column_of(values).encode(tail)[-1], tail)[0, 1] > 0.995


def test_tightly_tied_columns_keep_their_relation_straight():
    rng = np.random.default_rng(0)
    parts = rng.lognormal(0, [0.4, 0.7], (N, 2))
    table = np.column_stack([parts, parts @ [1, 2] + rng.normal(0, 0.01, N), rng.lognormal(size=N)])
    z = read_training(table)[1].reals
    straightness = [np.corrcoef(z[:, j], table[:, j])[0, 1] for j in range(4)]
    assert min(straightness[:3]) > 0.9999 and straightness[3] < 0.99


def test_round_numbers_stay_as_common():
    rng = np.random.default_rng(5)
    values = payments(rng)[:600]
    column = column_of(values)
    others, sampled = values[~np.isin(values, column.atoms)], draw(column, 20_000, rng)
    for size in 10, 100, 1000:
        assert np.mean(sampled % size == 0) == pytest.approx(np.mean(others % size == 0), abs=0.06)


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("unit", [1e-30, 2.54, 1e12])
def test_a_change_of_unit_changes_only_the_jacobian(name, unit):
    values = SMOOTH[name](np.random.default_rng(6))
    first, second = (
        column_of(values * own, bounds={"x": (0, own)} if name == "shares" else None) for own in (1, unit)
    )
    np.testing.assert_allclose(second.encode(values * unit), first.encode(values), rtol=1e-6, atol=1e-6)
    shift = np.log(unit) * ~np.isin(values, first.atoms)
    np.testing.assert_allclose(
        second.log_jacobian(values * unit), first.log_jacobian(values) - shift, atol=1e-5
    )


def test_a_mass_has_no_unit():
    cents = (100 * STEPPED["cents"](np.random.default_rng(7))).round()
    np.testing.assert_allclose(
        scores(column_of(cents / 100), cents / 100), scores(column_of(cents), cents), rtol=1e-6
    )


@pytest.mark.parametrize("name", STEPPED | SMOOTH)
def test_no_rare_value_is_stored(name):
    values = (STEPPED | SMOOTH)[name](np.random.default_rng(8))[-400:].astype(float)
    schema, _ = read_training({"x": values})
    column, counts = schema.columns[0], pd.Series(values).value_counts()
    stored = [column.centre, column.scale, *column.atoms, *column.heaps.values]
    stored += column.curve(np.array(column.warp.scores))[: 0 if column.step else None].tolist()
    assert isinstance(column, Number) and not np.isin(stored, counts.index[counts < 5]).any()
    assert not any(repr(x) in schema.to_json() for x in counts.index[counts < 5] if len(repr(x)) > 8)


@pytest.mark.parametrize(
    "change",
    [
        {"scale": 0},
        {"warp": {"knots": [1, 0]}},
        {"ruler": {"every": 1, "roundings": [[10, 2.0]]}},
        {"heaps": {"values": [1], "shares": [1.5]}},
        {"notation": {"kind": "moment", "zone": "?"}},
        {"notation": {"kind": "code"}},
        {"atoms": ["a"]},
        {"low": 5, "high": 4},
    ],
)
def test_a_damaged_map_is_refused(change):
    record = json.loads(read_training({"x": np.arange(50.5)[::-1] / 3})[0].to_json())
    record["columns"][0].update(change)
    with pytest.raises(SpnmcError, match="damaged"):
        Schema.from_json(json.dumps(record))
