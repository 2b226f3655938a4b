"""What holds between columns, and where the holes are, survive in samples."""

import numpy as np
import pandas as pd
import pytest

import spnmc
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError

QUICK = {"effort": "low", "seed": 0, "threads": 1, "chains": 2, "sweeps": 12}
N = 1000


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    fare, tip, town = rng.gamma(4, 5, N).round(2), rng.gamma(2, 1, N).round(2), rng.integers(40, size=N)
    placed = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D")
    bill = rng.lognormal(7, 1, N).round()
    table = pd.DataFrame(
        {
            "fare": fare,
            "tip": tip,
            "total": (fare + tip).round(2),
            "town": [f"town{j}" for j in town],
            "land": [f"land{j % 8}" for j in town],
            "placed": placed,
            "shipped": placed + pd.to_timedelta(rng.integers(1, 6, N), "D"),
            "bill": bill,
            "repaid": np.where(rng.random(N) < 0.3, bill, rng.lognormal(7, 1, N).round()),
            "birth_month": placed.month.to_numpy()[::-1],
            "birth_day": placed.day.to_numpy()[::-1],
        }
    )
    return table, spnmc.fit(table, **QUICK)


def assert_related(rows):
    assert ((rows.fare + rows.tip - rows.total).abs() < 1e-9).mean() > 0.995
    assert (rows.town.str[4:].astype(int) % 8 == rows.land.str[4:].astype(int)).all()
    assert (rows.shipped - rows.placed).dt.days.between(1, 5).mean() > 0.99
    pd.to_datetime({"year": 2020, "month": rows.birth_month, "day": rows.birth_day})


def test_samples_keep_relations(orders):
    table, posterior = orders
    rows = posterior.sample(5000, seed=0)
    assert_related(rows)
    assert (rows.repaid == rows.bill).mean() == pytest.approx((table.repaid == table.bill).mean(), abs=0.04)


def test_what_is_given_stays_and_the_rest_gives_way(orders):
    given = {"total": 30.0, "land": "land3", "shipped": "2021-03-04", "birth_day": 31}
    rows = orders[1].sample(1000, given, seed=0)
    assert_related(rows)
    assert (rows.total == 30).all() and (rows.land == "land3").all() and (rows.shipped == "2021-03-04").all()


def test_one_missing_member_is_imputed_exactly(orders):
    table, posterior = orders
    holed = table[:200].assign(tip=np.nan, land=None, shipped=pd.NaT)
    filled, confidence = posterior.impute(holed, confidence=True)
    for rows in filled, posterior.complete(holed), *posterior.impute(holed, imputations=2, seed=0):
        assert_related(rows)
    assert not confidence.tip.any()
    assert posterior.predict(table, "tip") == pytest.approx(table.tip.to_numpy())


def test_sums_that_share_members_all_hold():
    net = np.random.default_rng(2).gamma(4, 40, N).round(2)
    table = pd.DataFrame({"net": net, "tax": (0.077 * net).round(2)}).eval("gross = net + tax").round(2)
    posterior = spnmc.fit(table, **QUICK)
    for given in {}, {"gross": 200.0}, {"tax": 10.0}:
        rows = posterior.sample(500, given, seed=0)
        assert (rows.net * 0.077 - rows.tax).abs().max() < 0.011
        assert (rows.net + rows.tax - rows.gross).abs().max() < 0.011
    assert len(set(posterior.sample(2000, seed=0).net.mul(100).round() % 100)) == 100


def test_a_score_sums_out_which_column_is_copied(orders):
    table, posterior = orders
    amounts = np.arange(1.0, 150_000)
    rows = pd.DataFrame(dict.fromkeys(table) | {"bill": 900.0, "repaid": amounts[::7]})
    assert 7 * np.exp(posterior.log_prob(rows, given="bill")).sum() == pytest.approx(1, abs=0.02)


def test_more_rows_can_end_a_relation(orders):
    table, posterior = orders
    longer = spnmc.resume(posterior, more_rows=table[:100].assign(tip=table.tip[:100] + 1), threads=1)
    assert [r for r in posterior.schema.relations if r.tag != "sum"] == list(longer.schema.relations)


def test_a_schema_with_relations_is_stored_and_checked(orders):
    text = orders[1].schema.to_json()
    assert Schema.from_json(text) == orders[1].schema
    for old, new in (
        ('"members": [2,', '"members": [99,'),
        ('"members": [2,', '"members": [3,'),
        ('"sum"', '"x"'),
    ):
        assert old in text
        with pytest.raises(SpnmcError, match="damaged"):
            Schema.from_json(text.replace(old, new))


@pytest.mark.parametrize("n_rows", [12, 60, 2000])
def test_nothing_is_found_by_chance(n_rows):
    rng = np.random.default_rng(n_rows)
    shared = rng.normal(size=(n_rows, 1))
    blocks = [
        shared + rng.normal(size=(n_rows, 8)),
        (10 * shared + rng.normal(0, 3, (n_rows, 8))).round(),
        rng.integers(4, size=(n_rows, 8)),
        rng.random((n_rows, 8)) < 0.05,
        rng.poisson(30, (n_rows, 8)) * (rng.random((n_rows, 8)) < 0.1),
    ]
    table = np.hstack(blocks)
    schema, _ = read_training(np.where(rng.random(table.shape) < 0.01, np.nan, table))
    assert not schema.relations and all(len(tree.nodes) == 1 for tree in schema.holes)


def test_holes_are_sampled_as_the_table_has_them():
    rng = np.random.default_rng(1)
    owns, age = rng.random(N) < 0.5, rng.normal(50, 15, N)
    table = pd.DataFrame({"owner": owns, "age": age, "loan": np.where(owns, rng.normal(200, 30, N), np.nan)})
    table["pension"] = np.where(age > 65, rng.normal(size=N), np.nan)
    table["town"] = pd.Series(rng.choice(["a", "b"], N)).mask(rng.random(N) < 0.2)
    table["street"] = pd.Series(rng.integers(30, size=N), dtype="Int64").mask(table.town.isna())
    posterior = spnmc.fit(table, **QUICK)
    rows, whole = posterior.sample(5000, seed=0), posterior.sample(5000, seed=0, missing=False)
    assert (rows.loan.notna() == rows.owner).all() and (rows.street.isna() == rows.town.isna()).all()
    assert (rows.pension.notna() == (rows.age > 65)).mean() > 0.96
    assert rows.town.isna().mean() == pytest.approx(0.2, abs=0.04)
    assert whole.notna().all(axis=None) and whole.mask(rows.isna()).equals(rows)
    assert posterior.sample(100, {"loan": 180.0, "owner": False}, seed=0).loan.eq(180).all()
