"""Events, quantiles and conditional information, against sums and quadrature of `log_prob`, and samples."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import spnmc
from spnmc import Range, SpnmcError
from spnmc.cli import main

QUICK = {"effort": "low", "seed": 0, "threads": 1, "chains": 2, "sweeps": 12, "progress": False}
N, SAMPLES = 1200, 20_000
SIZES = ["tiny", "small", "medium", "large", "huge"]


def at(text):
    return pd.Timestamp(text)


@pytest.fixture(scope="module")
def table():
    """A column of every kind, all of which follow one hidden number."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=N)

    def noisy(spread=0.6):
        return hidden + spread * rng.normal(size=N)

    def graded(labels, **keywords):
        return pd.qcut(noisy(), len(labels), labels).astype(pd.CategoricalDtype(labels, **keywords))

    days = np.rint(200 + 50 * noisy()) // 7 * 7 + rng.choice(7, N, p=[0.3, 0.25, 0.2, 0.1, 0.05, 0.05, 0.05])
    hours = np.rint(100 + 20 * noisy()) * 24 + rng.normal(14, 3, N).clip(0, 23.9)
    return pd.DataFrame(
        {
            "mass": np.exp(0.5 * noisy()),
            "age": np.rint(400 + 80 * noisy()).astype(int),
            "gain": np.where(noisy() < 0.2, 0, np.rint(np.exp(5.3 + 0.7 * noisy()))).astype(int),
            "size": graded(SIZES, ordered=True),
            "risk": graded(["low", "mid", "high"], ordered=True),
            "pet": graded(["cat", "dog, big", ">fish"]),
            "class": graded([1, 2, 3]).astype(int),
            "fee": graded([0.5, 2.25, 9.99]).astype(float),
            "flag": noisy() > 0,
            "day": at("2021-01-04") + pd.to_timedelta(days, "D"),
            "time": at("2021-01-04") + pd.to_timedelta(np.rint(hours * 60), "min"),
        }
    )


@pytest.fixture(scope="module")
def posterior(table):
    fitted = spnmc.fit(table, **QUICK)
    tags = "number number number ordinal categorical categorical tiers tiers binary calendar calendar"
    assert [column.tag for column in fitted.schema.columns] == tags.split()
    assert fitted.schema.column("gain").atoms == (0,) and not fitted.schema.relations
    return fitted


def chances(posterior, **columns):
    """exp(log_prob) of rows that hold only these columns."""
    rows = pd.DataFrame(columns).reindex(columns=posterior.schema.names)
    return np.exp(posterior.log_prob(rows, threads=1))


def meets(rows, conditions):
    is_met = np.ones(len(rows), bool)
    for name, wanted in conditions.items():
        if isinstance(wanted, Range):
            is_met &= True if wanted.low is None else rows[name] >= wanted.low
            is_met &= True if wanted.high is None else rows[name] <= wanted.high
        else:
            is_met &= rows[name].isin(wanted if isinstance(wanted, set) else [wanted])
    return is_met


def test_labels_equal_a_sum_over_rows(posterior):
    grid = pd.DataFrame(
        itertools.product(["low", "mid", "high"], [1, 2, 3], [0.5, 2.25, 9.99], [False, True]),
        columns=["risk", "class", "fee", "flag"],
    ).astype({"risk": pd.CategoricalDtype(["low", "mid", "high"], True)})
    joint = chances(posterior, **grid, mass=1.3)
    event, given = {"risk": Range("mid", None), "fee": Range(1, 10), "flag": True}, {"class": {1, 3}}
    expected = joint[meets(grid, event | given)].sum() / joint[meets(grid, given)].sum()
    assert posterior.probability(event, given | {"mass": 1.3}) == pytest.approx(expected, rel=1e-4)


def test_ranges_equal_quadrature(posterior):
    masses, ages = np.linspace(0.8, 1.5, 71), np.arange(380, 431)
    density = chances(posterior, mass=masses.repeat(len(ages)), age=np.tile(ages, len(masses)))
    by_mass = density.reshape(len(masses), -1).sum(axis=1)
    box = {"mass": Range(0.8, 1.5), "age": Range(379.5, 430)}
    assert posterior.probability(box) == pytest.approx(np.trapezoid(by_mass, masses), rel=3e-3)
    mean = np.trapezoid(by_mass * masses, masses) / np.trapezoid(by_mass, masses)
    assert posterior.marginals(box)["mass"].mean == pytest.approx(mean, rel=1e-3)


def test_a_spike_and_a_range_of_days_equal_sums(posterior):
    assert posterior.probability({"gain": Range(None, 150)}) == pytest.approx(
        chances(posterior, gain=np.arange(151)).sum(), rel=3e-3
    )
    days = pd.date_range("2021-06-09", "2021-08-01")
    assert posterior.probability({"day": Range("2021-06-09", days[-1])}) == pytest.approx(
        chances(posterior, day=days).sum(), rel=0.01
    )


CONDITIONS = [
    {"mass": Range(1.2, 2.0), "age": Range(None, 450)},
    {"gain": Range(0, 140), "size": Range("small", "large")},
    {"day": Range(at("2021-05-05"), at("2021-08-14")), "pet": {"cat", ">fish"}},
    {"time": Range(at("2021-04-02 15:30"), at("2021-04-20 11:00")), "fee": Range(1, None)},
    {"age": {380, 381, 382, 420, 455}, "risk": Range(None, "mid"), "flag": False},
    {"size": {"tiny", "huge"}, "class": Range(2, None), "gain": 0},
]


def disagreements(posterior, rows, given):
    """The events whose share of the rows is far from their probability."""
    events = [{name: wanted} for other in CONDITIONS for name, wanted in other.items()] + CONDITIONS
    expected = np.array([posterior.probability(event, given) for event in events])
    gaps = np.abs([meets(rows, event).mean() for event in events] - expected)
    return list(
        itertools.compress(events, gaps > 4.5 * np.sqrt(expected * (1 - expected) / len(rows)) + 2e-3)
    )


@pytest.mark.parametrize("given", CONDITIONS, ids=lambda given: "-".join(given))
def test_samples_meet_their_conditions_and_agree_with_probabilities(posterior, given):
    rows = posterior.sample(SAMPLES, given, seed=0, threads=1)
    assert len(rows) == SAMPLES and meets(rows, given).all()
    assert disagreements(posterior, rows, given) == []
    found = posterior.marginals(given)
    assert set(rows) - set(found) == {name for name in given if not isinstance(given[name], Range | set)}
    for name, marginal in found.items():
        if marginal.labels:
            shares = [(rows[name] == label).mean() for label in marginal.labels]
            np.testing.assert_allclose(marginal.probabilities, shares, atol=0.015, err_msg=name)
        else:
            own = (rows[name] - at("1970")).dt.total_seconds() if name in ("day", "time") else rows[name]
            assert marginal.mean == pytest.approx(own.mean(), abs=0.05 * own.std()), name
            assert marginal.deviation == pytest.approx(own.std(), rel=0.05), name


def test_a_sampler_that_clips_into_the_range_fails_that_check(posterior):
    rows, given = posterior.sample(SAMPLES, seed=0, threads=1), {"mass": Range(1.2, 2.0)}
    assert len(disagreements(posterior, rows.assign(mass=rows.mass.clip(1.2, 2.0)), given)) > 3


def test_the_rules_of_probability_hold(posterior, table):
    rng = np.random.default_rng(1)
    for name in table:
        labels = posterior.labels(name)
        if labels:
            assert sum(posterior.probability({name: x}, {"mass": 0.9}) for x in labels) == pytest.approx(
                1, 1e-4
            )
        if name != "pet":
            cut = table[name].iloc[rng.integers(N)]
            below, above = ({name: Range(*ends)} for ends in ((None, cut), (cut, None)))
            overlap = 0 if name == "mass" else posterior.probability({name: cut})
            assert posterior.probability(below) + posterior.probability(above) - overlap == pytest.approx(
                1, 1e-4
            )
    event, given = CONDITIONS[0], {"day": CONDITIONS[2]["day"]}
    product = posterior.probability(event, given) * posterior.probability(given)
    assert product == pytest.approx(posterior.probability(event | given), rel=5e-3)


def test_an_event_on_a_given_column(posterior):
    assert posterior.probability({"age": Range(400, None)}, {"age": 410}) == pytest.approx(1)
    assert posterior.probability({"age": Range(400, None)}, {"age": Range(None, 399)}) == 0
    assert posterior.probability({"class": 1}, {"class": 2}) == 0
    assert posterior.marginals({"age": {410}})["age"][2:] == (410, 0)
    assert posterior.probability({"gain": Range(None, -1)}) == 0


@pytest.mark.parametrize(
    "given",
    [
        {"mass": Range(40, None)},
        {"mass": Range(1, 1 + 1e-9)},
        {"age": Range(1500, 1600)},
        {"time": Range(at("2021-04-02 03:30"), at("2021-04-02 03:30"))},
    ],
)
def test_rare_conditions_are_sampled(posterior, given):
    ((name, wanted),) = given.items()
    rows = posterior.sample(200, given, seed=0)
    assert meets(rows, given).all() and posterior.probability(given) < 1e-3
    if name != "time" and wanted.low > 1:
        assert rows[name].nunique() > 20 and posterior.marginals(given)[name].mean > wanted.low


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"age": Range(5, 3)}, "empty"),
        ({"pet": set()}, "empty"),
        ({"pet": {"cat", "cow"}}, "'cow' was not seen"),
        ({"pet": Range("cat", None)}, "no order"),
        ({"size": Range("vast", None)}, "none of its labels"),
        ({"age": (300, 400)}, "ambiguous"),
        ({"age": Range(400.2, 400.8)}, "no value that it can hold"),
        ({"class": Range(7, None)}, "no value that it can hold"),
        ({"age": Range("old", None)}, "not a number"),
        ({"age": Range(np.nan, 3)}, "missing"),
        ({"day": Range("soon", None)}, "not a date"),
        ({"mass": {1.0, 2.0}}, "continuous"),
        ({"wings": 2}, "no column"),
        (["age"], "must be a dict"),
    ],
)
def test_bad_conditions_name_their_cause(posterior, given, cause):
    for query in (
        posterior.marginals,
        lambda x: posterior.sample(1, x),
        lambda x: posterior.probability({"flag": 1}, x),
    ):
        with pytest.raises(SpnmcError, match=cause):
            query(given)


def test_bad_events_name_their_cause(posterior):
    for event, cause in ({}, "empty"), ({"mass": 1.5}, "continuous"), ({"pet": None}, "missing"):
        with pytest.raises(SpnmcError, match=cause):
            posterior.probability(event)


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    fare, tip, town = rng.gamma(4, 5, N).round(2), rng.gamma(2, 1, N).round(2), rng.integers(20, size=N)
    placed = at("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D")
    columns = {"fare": fare, "tip": tip, "total": (fare + tip).round(2), "placed": placed}
    columns |= {"shipped": placed + pd.to_timedelta(rng.integers(1, 6, N), "D")}
    columns |= {"town": [f"t{j}" for j in town], "land": [f"l{j % 4}" for j in town]}
    return spnmc.fit(
        pd.DataFrame(columns | {"note": np.where(town < 9, np.nan, rng.normal(size=N))}), **QUICK
    )


def test_conditions_and_relations_hold_together(orders):
    given = {"total": Range(20, 22), "fare": Range(17, 21), "tip": Range(1, 3), "land": {"l0", "l1"}}
    given |= {"shipped": Range(at("2021-03-01"), at("2021-03-10")), "note": Range(0, None)}
    rows = orders.sample(2000, given, seed=0)
    assert len(rows) == 2000 and meets(rows, given).all()
    assert (rows.fare + rows.tip - rows.total).abs().max() < 1e-9
    assert (rows.town.str[1:].astype(int) % 4 == rows.land.str[1:].astype(int)).all()
    assert (rows.shipped - rows.placed).dt.days.between(1, 5).mean() > 0.99
    with pytest.raises(SpnmcError, match=r"no row can meet .* 'total' ="):
        orders.sample(5, {"total": Range(None, 10), "fare": Range(15, None)})


def test_a_total_follows_from_its_parts(orders):
    assert orders.probability({"total": Range(12, 12.5)}, {"fare": 10, "tip": 2.25}) == 1
    assert orders.quantile({"fare": [10], "tip": [2.25]}, "total", [0.1, 0.9]).tolist() == [[12.25, 12.25]]


ORDERED = ["mass", "age", "gain", "size", "risk", "class", "fee", "flag", "day", "time"]


@pytest.mark.parametrize("name", ORDERED)
def test_cdf_and_quantiles_agree_with_events(posterior, table, name):
    rows, levels = table[:5], [0.03, 0.3, 0.5, 0.7, 0.97]
    below, quantiles = posterior.cdf(rows, name), posterior.quantile(rows.drop(columns=name), name, levels)
    assert quantiles.shape == (5, 5)
    np.testing.assert_array_equal(posterior.quantile(rows, name, 0.3), quantiles[:, 1])
    for row, own, values in zip(rows.to_dict("records"), below, quantiles, strict=True):
        value = row.pop(name)
        assert own == pytest.approx(posterior.probability({name: Range(None, value)}, row), abs=1e-3)
        for level, value in zip(levels, values, strict=True):
            assert posterior.probability({name: Range(None, value)}, row) > level - 1e-3
            assert posterior.probability({name: Range(value, None)}, row) > 1 - level - 1e-3


def test_cdf_equals_quadrature_and_is_uniform_on_samples(posterior, table):
    masses = np.geomspace(1e-3, table.mass[0], 2000)
    rows = table.loc[[0] * len(masses)].assign(mass=masses)
    density = np.exp(posterior.log_prob(rows, given=list(table)[1:]))
    assert posterior.cdf(table[:1], "mass")[0] == pytest.approx(np.trapezoid(density, masses), abs=1e-3)
    assert stats.kstest(posterior.cdf(posterior.sample(2000, seed=0), "mass"), "uniform").pvalue > 0.01


def test_quantiles_of_odd_input(posterior, table):
    assert np.isnan(posterior.cdf(table[:2].assign(gain=[np.nan, 3]), "gain")).tolist() == [True, False]
    assert posterior.quantile(table[:0], "day", [0.1, 0.9]).shape == (0, 2)
    assert posterior.cdf(table[:0], "day").shape == (0,)
    with pytest.raises(SpnmcError, match="no order"):
        posterior.quantile(table, "pet", 0.5)
    for levels in [], [5, 95], [0.0], "0.5", [[0.5]], [np.nan], None:
        with pytest.raises(SpnmcError, match="above 0 and below 1"):
            posterior.quantile(table, "mass", levels)


def information_of(joint):
    """Between the first two axes, given the last."""
    joint = joint / joint.sum()
    apart = joint.sum(0, keepdims=True) * joint.sum(1, keepdims=True) / joint.sum((0, 1))
    return (joint * np.log(joint / apart)).sum()


def test_conditional_information_equals_brute_force(posterior):
    names = ["pet", "flag", "class", "risk"]
    grid = pd.DataFrame(itertools.product(*map(posterior.labels, names)), columns=names)
    joint = chances(posterior, **grid).reshape(3, 2, 9)
    columns, nats = found = posterior.mutual_information(["pet", "mass", "flag"], given=["class", "risk"])
    assert columns == ["pet", "mass", "flag"] and found.error[0, 2] == 0 < found.error[0, 1]
    assert nats[0, 2] == nats[2, 0] == pytest.approx(information_of(joint), abs=1e-5)
    margin = joint.sum(axis=1) / joint.sum()
    assert nats[0, 0] == pytest.approx(stats.entropy(margin.ravel()) - stats.entropy(margin.sum(0)), abs=1e-4)


def test_sampled_information_is_within_its_error(posterior):
    masses = np.geomspace(0.02, 50, 300)
    grid = pd.DataFrame(
        itertools.product([False, True], [1, 2, 3], masses), columns=["flag", "class", "mass"]
    )
    expected = information_of(chances(posterior, **grid).reshape(2, 3, -1) * masses)
    found = posterior.mutual_information(["flag", "class"], given="mass", samples=20_000)
    assert abs(found.nats[0, 1] - expected) < 4 * found.error[0, 1] < 0.3 * expected


def test_information_tells_direct_dependence_from_indirect():
    first = np.random.default_rng(0).normal(size=(3, 1000)).cumsum(axis=0).T
    fitted = spnmc.fit(first, **QUICK)
    assert fitted.mutual_information([0, 2]).nats[0, 1] > 0.15
    assert fitted.mutual_information(given=[1]).nats[0, 1] < 0.02
    assert fitted.mutual_information(given=[0]).nats[0, 1] == pytest.approx(0.5 * np.log(2), abs=0.06)
    with pytest.raises(SpnmcError, match="both"):
        fitted.mutual_information([0, 1], given=[1])


@pytest.fixture
def run_file(posterior, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    posterior.save("run.h5")
    table[:20].to_csv("rows.csv", index=False)


@pytest.mark.parametrize(
    ("words", "event"),
    [
        (["age<400"], {"age": Range(None, 399)}),
        (["age > 400", "age<=450"], {"age": Range(401, 450)}),
        (["1<=mass<2"], {"mass": Range(1, 2)}),
        (["400>age"], {"age": Range(None, 399)}),
        (["gain>0"], {"gain": Range(1, None)}),
        (["gain!=0"], {"gain": Range(1, None)}),
        (["class=1,2", "flag=1,0"], {"class": {1, 2}}),
        (["age=400, 401"], {"age": Range(400, 401)}),
        (["pet=dog, big"], {"pet": "dog, big"}),
        (['pet="dog, big",cat'], {"pet": {"dog, big", "cat"}}),
        (["pet=>fish"], {"pet": ">fish"}),
        (["pet!=cat"], {"pet": {"dog, big", ">fish"}}),
        (["size>small", "risk<high"], {"size": Range("medium", None), "risk": {"low", "mid"}}),
        (["day<2021-07-01"], {"day": Range(None, "2021-06-30")}),
    ],
)
def test_typed_conditions(posterior, run_file, capsys, words, event):
    assert main(["ask", "run.h5", *words, "--given", "fee>=2"]) == 0
    expected = posterior.probability(event, {"fee": Range(2, None)})
    assert float(capsys.readouterr().out) == pytest.approx(expected, rel=2e-4)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["age"], "COLUMN=VALUE"),
        (["age<"], "a value must follow"),
        (["age=400,401"], "one number or two"),
        (["age<3", "age>5"], "exclude each other"),
        (["age<1+1"], "not a number"),
        (["len('a')>0"], "no column"),
    ],
)
def test_badly_typed_conditions(run_file, capsys, words, cause):
    assert main(["ask", "run.h5", *words]) in (1, 2)
    assert cause in capsys.readouterr().err


def test_commands_give_the_answers_of_python(posterior, table, run_file, capsys):
    assert main(["sample", "run.h5", "-n", "50", "--given", "age<300", "class=1,3", "-o", "out.csv"]) == 0
    assert meets(pd.read_csv("out.csv"), {"age": Range(None, 299), "class": {1, 3}}).all()
    assert (
        main(["predict", "run.h5", "rows.csv", "--column=gain", "--quantiles", "0.05", "0.95", "-o", "q.csv"])
        == 0
    )
    written = pd.read_csv("q.csv")
    assert list(written) == ["mean", "deviation", "quantile 0.05", "quantile 0.95"]
    np.testing.assert_array_equal(written.iloc[:, 2:], posterior.quantile(table[:20], "gain", [0.05, 0.95]))
    assert main(["information", "run.h5", "--columns", "pet", "flag", "--given", "class"]) == 0
    nats = posterior.mutual_information(["pet", "flag"], ["class"]).nats[0, 1]
    assert capsys.readouterr().out.split()[:5] == ["nats", "error", "columns", f"{nats:.4f}", "0.0000"]


@pytest.mark.parametrize("form", ["pandas", "series", "polars", "dict", "records", "list", "array"])
def test_lone_rows_get_the_answers_of_a_table(posterior, table, form):
    rows = table[:12].mask(np.random.default_rng(0).random((12, table.shape[1])) < 0.2)
    rows = rows.astype({"pet": object, "flag": object})
    rows.loc[3, "pet"], rows.loc[4, "age"], rows.loc[5, "class"] = "cow", 1e9, 7
    make = {
        "pandas": lambda row: row,
        "series": lambda row: row.iloc[0],
        "polars": pl.from_pandas,
        "dict": lambda row: row[row.columns[::-1]].to_dict("records")[0],
        "records": lambda row: row.to_dict("records"),
        "list": lambda row: row.to_numpy().tolist(),
        "array": lambda row: row.to_numpy(),
    }[form]
    posterior = spnmc.Posterior(posterior.run)
    for query in (
        posterior.log_prob,
        lambda x: posterior.predict_proba(x, "gain"),
        lambda x: posterior.cdf(x, "age"),
    ):
        alone = np.concatenate([query(make(rows[j : j + 1])) for j in range(len(rows))])
        np.testing.assert_allclose(alone, query(rows), rtol=1e-6)
    assert posterior._reader._encoded.cache_info().hits > 100
    with pytest.raises(SpnmcError, match=r"row 0, column .*'old' is not a number"):
        posterior.log_prob(make(rows[:1].assign(age="old")))
