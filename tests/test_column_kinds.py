"""What a column is taken to be, how it is spelled, and what a fitted model then says of it."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest

import spnmc
import spnmc.report
from spnmc.cli import main
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError
from spnmc.table.values import Spelling

QUICK = {"effort": "low", "seed": 0, "threads": 1, "chains": 2, "sweeps": 16}
RNG, N = np.random.default_rng(0), 600
MOMENTS = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 400 * 86_400, N), "s")
AMOUNTS = RNG.normal(500, 900, N)


def european(x):
    return f"{x:,.2f} €".translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "iso date": (MOMENTS.strftime("%Y-%m-%d"), "date"),
    "iso with zone": (MOMENTS.strftime("%Y-%m-%dT%H:%M:%S+02:00"), "date"),
    "milliseconds": ([f"{x:%Y-%m-%d %H:%M:%S}.{j * 7 % 1000:03}Z" for j, x in enumerate(MOMENTS)], "date"),
    "day first": (MOMENTS.strftime("%d/%m/%Y %H:%M"), "date"),
    "american": ([f"{x.month}/{x.day}/{x:%y} {(x.hour - 1) % 12 + 1}:{x:%M %p}" for x in MOMENTS], "date"),
    "dotted": (MOMENTS.strftime("%d.%m.%Y"), "date"),
    "named month": ([f"{x:%B} {x.day}, {x.year}" for x in MOMENTS], "date"),
    "months": ([f"{1990 + j % 30}-{1 + j % 12:02}" for j in RNG.integers(999, size=N)], "date"),
    "month ends": (pd.date_range("1990", periods=N, freq="ME").strftime("%Y-%m-%d"), "date"),
    "digits": (MOMENTS.strftime("%Y%m%d").astype(int), "date"),
    "clock": (MOMENTS.strftime("%H:%M"), "time"),
    "hours": ([f"{x.day * 2}:{x:%M:%S}" for x in MOMENTS], "duration"),
    "days": ([str(x - MOMENTS[0]).replace("+", "") for x in MOMENTS], "duration"),
    "dollars": ([f"{'-' * int(x < 0)}${abs(x):,.2f}" for x in AMOUNTS], "real"),
    "accounts": ([f"(£{-x:,.0f})" if x < -1 else f"£{abs(x):,.0f}" for x in AMOUNTS], "real"),
    "euros": (list(map(european, AMOUNTS)), "real"),
    "per cent": ([f"{abs(x) / 40:.1f}%" for x in AMOUNTS], "real"),
    "unit": ([f"{abs(x):.0f} kg" for x in AMOUNTS], "real"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_comes_back_in_its_own_spelling(name):
    values, kind = np.array(list(SPELLINGS[name][0])), SPELLINGS[name][1]
    (column,) = read_training({"x": values})[0].columns
    numbers = column.read(values if values.dtype.kind == "i" else values.tolist(), Spelling())
    assert column.kind == kind
    assert column.write(numbers).tolist() == values.tolist()
    assert (np.abs(column.nearest(numbers) - numbers) < 1e-6).all()


def test_an_ambiguous_date_needs_its_order():
    texts = [f"{1 + j % 12:02}/{1 + j % 11:02}/2020" for j in range(100)]
    with pytest.raises(SpnmcError, match="x=day-first"):
        read_training({"x": texts})
    for order, day in ("day-first", "2020-02-01"), ("month-first", "2020-01-02"):
        (column,) = read_training({"x": texts}, {"x": order})[0].columns
        assert len(set(column.read(["01/02/2020", day, datetime.date.fromisoformat(day)], Spelling()))) == 1


def test_a_stray_among_dates_is_named():
    with pytest.raises(SpnmcError, match=r"row 7.*'soon' is not a date"):
        read_training({"x": [*SPELLINGS["iso date"][0][:7], "soon", *SPELLINGS["iso date"][0]]})


def test_what_is_no_quantity():
    codes = RNG.integers(10_000, 99_999, 40)
    table = pd.DataFrame(
        {
            "zip": pd.array(RNG.choice(codes, N).astype(str), "string"),
            "version": [f"1.{j % 7}.{j % 11}" for j in range(N)],
            "PERSONID": RNG.permutation(10**5)[:N],
            "customerid": 70_001 + np.arange(N),
            "mail": [f"user{j % 9}@example.org" for j in range(N)],
            "paid": RNG.permutation(10**5)[:N],
        }
    )
    kinds = [column.kind for column in read_training(table)[0].columns]
    assert kinds == ["categorical", "ignore", "ignore", "ignore", "ignore", "real"]


def test_order_is_used_only_where_it_helps():
    z = RNG.normal(size=N)
    grade = (3 + 1.2 * z + 0.5 * RNG.normal(size=N)).round().clip(0, 6).astype(int)
    names = np.array(list("gfedcba"))
    table = pd.DataFrame(
        {
            "z": z,
            "grade": grade,
            "named": pd.Categorical(names[(grade + (RNG.random(N) < 0.1)).clip(0, 6)], names, ordered=True),
            "code": np.array([2, 5, 0, 3, 6, 1, 4])[
                (z + RNG.normal(3, 1.5, N)).round().clip(0, 6).astype(int)
            ],
            "noise": RNG.integers(7, size=N),
        }
    )
    posterior = spnmc.fit(table, **QUICK)
    assert [bool(c.cells[-1].resolution) for c in posterior.schema.columns[1:]] == [True, True, False, False]
    assert posterior.labels("grade") == tuple(range(7)) and posterior.labels("named") == tuple(names)
    chances = posterior.predict_proba(table[["z"]], "grade")
    assert chances.sum(axis=1) == pytest.approx(1) and chances[np.arange(N), grade].mean() > 0.4
    filled, confidence = posterior.impute(table.assign(named=None), confidence=True)
    assert (filled.named == table.named).mean() > 0.8 and confidence.named.between(0.2, 1).all()
    assert posterior.sample(50, seed=0).dtypes.equals(table.dtypes)


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(1)
    is_truck = rng.random(N) < 0.3
    days = pd.bdate_range("2022-01-03", periods=200)[rng.integers(200, size=N)]
    table = pd.DataFrame(
        {
            "truck": is_truck,
            "toll": np.where(rng.random(N) < 0.1 + 0.7 * is_truck, rng.lognormal(2, 0.5, N).round(2), 0),
            "tier": rng.choice([9.99, 19.99, 49.99], N),
            "rate": 2.5,
            "claims": (rng.random(N) < 0.1).astype(int),
            "doors": rng.choice([2, 4], N),
            "share": rng.beta(0.5, 0.5, N),
            "weight": rng.lognormal(is_truck, 1),
            "when": days + pd.to_timedelta(rng.integers(9 * 60, 17 * 60, N), "min"),
        }
    )
    return table, spnmc.fit(table, **QUICK)


def test_samples_are_values_that_the_columns_could_hold(shop):
    table, posterior = shop
    rows = posterior.sample(20_000, seed=0)
    assert rows.dtypes.equals(table.dtypes)
    assert (rows.toll == 0).mean() == pytest.approx((table.toll == 0).mean(), abs=0.03)
    assert (rows.toll >= 0).all() and (rows.toll.round(2) == rows.toll).all()
    assert set(rows.tier) == set(table.tier) and set(rows.rate) == {2.5} and rows.share.between(0, 1).all()
    assert (rows.when.dt.weekday < 5).mean() > 0.99 and rows.when.dt.hour.between(9, 16).mean() > 0.98
    assert not rows.when.dt.second.any()
    assert (
        0.3 < (rows.weight > table.weight.nlargest(5).min()).mean() * N / 5 < 3
        and rows.weight.max() < 8 * table.weight.max()
    )


def test_means_and_deviations_agree_with_samples(shop):
    posterior = shop[1]
    rows, marginals = posterior.sample(40_000, {"truck": True}, seed=0), posterior.marginals({"truck": True})
    for name in "toll", "tier", "weight", "share":
        assert marginals[name].mean == pytest.approx(rows[name].mean(), rel=0.03)
        assert marginals[name].deviation == pytest.approx(rows[name].std(), rel=0.08)
        found, spread = posterior.predict_proba({"truck": [True]}, name, spread=True)
        assert found[0] == pytest.approx(marginals[name][2:], rel=1e-4) and (spread > 0).all()
    filled = posterior.impute(shop[0][:1].assign(toll=np.nan, tier=np.nan, rate=np.nan, when=pd.NaT))
    assert filled.toll[0] == round(filled.toll[0], 2) and filled.tier[0] == 19.99 and filled.rate[0] == 2.5
    assert filled.when[0].year == 2022


@pytest.mark.parametrize("name", ["toll", "tier", "rate", "claims", "doors", "share", "weight"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_every_number_scores_finitely_and_lower_further_out(shop, name, sign):
    table, posterior = shop
    edge = table[name].max() if sign > 0 else table[name].min()
    rows = table.iloc[[0] * 7].assign(**{name: edge + sign * np.array([0, 2, 5, 100, 1e6, 1e30, 1e200])})
    scores = posterior.log_prob(rows)
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


@pytest.mark.parametrize("name", ["claims", "doors", "weight"])
def test_a_far_number_is_the_most_surprising(shop, name):
    table, posterior = shop
    rows = table.assign(**{name: table[name].mask(table.index == 5, 10**9)})
    (odd,) = posterior.surprising(rows, 1)
    assert (odd.row, odd.cells[0].column, odd.cells[0].value) == (5, name, 10**9) and odd.cells[0].nats > 15
    (new,) = posterior.surprising(rows[1:], 1)  # not the training table, so judged by the whole model
    assert new.log_prob == pytest.approx(posterior.log_prob(rows)[5], abs=1e-3)


def test_a_number_is_less_typical_the_further_out_it_is(shop):
    table, posterior = shop
    rows = table.iloc[[5] * 4].assign(weight=[1e3, 1e6, 1e9, 1e12])
    assert (np.diff(posterior.typicality(rows)) < -np.log(1e3)).all()


def test_only_a_plainly_binary_column_refuses_a_two(shop):
    table, posterior = shop
    declared = spnmc.fit(table[["claims", "toll"]], kinds={"claims": "binary"}, **QUICK)
    for model, name in (posterior, "truck"), (declared, "claims"):
        with pytest.raises(SpnmcError, match="binary"):
            model.log_prob(table.assign(**{name: 2}))


def test_columns_of_several_cells_go_wherever_columns_do(shop, tmp_path):
    table = shop[0][["truck", "toll", "when", "tier"]]
    options = {"partitions": [["truck", "toll"], ["when"], "tier"], "leaf_prior": {"toll": (0, 1, 2, 1)}}
    posterior = spnmc.fit(table, **options, **QUICK)
    whole, others = posterior.log_prob(table), posterior.log_prob(table.assign(truck=np.nan))
    assert posterior.log_prob(table, given=["toll", "when", "tier"]) == pytest.approx(
        whole - others, abs=1e-4
    )
    names, nats = posterior.mutual_information()
    assert names == list(table) and 0.15 < nats[0, 1] < 0.35 and nats[2, 3] < 0.02
    (odd,) = posterior.surprising(table.assign(toll=table.toll.mask(table.index == 3, 98_765.43)), 1)
    assert (odd.row, odd.cells[0].column, odd.cells[0].value) == (3, "toll", 98_765.43)
    posterior.export(tmp_path / "a.dot", "dot")
    assert re.search(r"day: \d+%", (tmp_path / "a.dot").read_text())
    assert len(spnmc.report.plot_marginals(posterior).axes) == 4


def test_prediction_may_lack_columns_unless_a_name_is_unknown(shop):
    table, posterior = shop
    holed = table.assign(**dict.fromkeys(table.columns.drop("toll")))
    assert posterior.predict_proba(table[["toll"]], "truck") == pytest.approx(
        posterior.predict_proba(holed, "truck")
    )
    with pytest.raises(SpnmcError, match="lacks"):
        posterior.predict(table[["toll", "tier"]].rename(columns={"tier": "teir"}), "truck")
    with pytest.raises(SpnmcError, match="lacks"):
        posterior.log_prob(table[["toll"]])


def test_numbered_columns_are_matched_by_name():
    table = pd.DataFrame(RNG.normal([0, 100, 1000], 1, (80, 3)))
    posterior = spnmc.fit(table[[2, 0, 1]], **QUICK)
    assert posterior.log_prob(table).tolist() == posterior.log_prob(table[[2, 0, 1]]).tolist()


def test_bounds_override_what_is_inferred(tmp_path):
    table = pd.DataFrame({"x": RNG.normal(0, 1, 60).clip(-1.9, 5), "y": RNG.random(60)})
    table.to_csv(tmp_path / "a.csv", index=False)
    assert (
        main(
            [
                "fit",
                f"{tmp_path}/a.csv",
                "-o",
                f"{tmp_path}/a.h5",
                "--effort",
                "low",
                "--bounds",
                "x",
                "-2",
                "none",
            ]
        )
        == 0
    )
    assert spnmc.load(tmp_path / "a.h5").sample(20_000, seed=0)["x"].min() >= -2
    assert read_training(table, bounds={"y": (None, None)})[0].columns[1].low == -np.inf
    for bounds in {"x": (0, 1)}, {"x": 3}, {"x": ("low", 9)}, {"z": (0, 1)}, [0, 1]:
        with pytest.raises(SpnmcError, match=r"bounds|no column"):
            read_training(table, bounds=bounds)


def test_more_rows_may_pass_the_old_range(shop):
    table, posterior = shop
    later = table.assign(when=table.when + pd.Timedelta(weeks=40), share=table.share + 1, tier=5.0)
    rows = spnmc.resume(posterior, more_rows=later, threads=1).sample(4000, seed=0)
    is_later = rows.when > table.when.max()
    assert is_later.mean() == pytest.approx(0.5, abs=0.06) and (rows.tier[is_later] == 5).mean() > 0.75
    assert (rows.share[is_later] > 1).mean() > 0.75
