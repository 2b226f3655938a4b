"""Events, quantiles and lone rows through the public calls, on a small and a large table, beside lace.

Each time is the median over calls, in CPU milliseconds on one thread. Every call gets another held-out row,
or conditions taken from one, so no answer can be remembered. Both tables are adult's: its first 1,000
training rows, and all. lace has no ranges, sets, quantiles or conditional information.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.clusters import lace_similar
from bench.comparison import load_table
from bench.fits import SEED, timed_fit
from bench.markdown import publish, table
from bench.mixed import LACE_STATES
from bench.timing import timed

if TYPE_CHECKING:
    import pandas as pd

Calls = dict[str, Sequence[Callable[[], object]]]
SMALL_ROWS, LONE_ROWS, MANY, FEW = 1000, 200, 1000, 3
EVENT, GIVEN = {"income": ">50K"}, ["sex", "education", "age"]
ASKED = ["sex", "race", "income"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effort", default="medium", help="of spnmc's fits")
    parser.add_argument("--runs", nargs=2, type=Path, metavar="RUN.h5", help="the two fits, if already made")
    parser.add_argument("--iterations", type=int, default=100, help="of lace's fits; 0 leaves lace out")
    parser.set_defaults(split="test")


def usable(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """lace refuses a label that training did not see."""
    labels = train.select_dtypes(exclude="number")
    return test[test[list(labels)].isin({name: labels[name].unique() for name in labels}).all(axis=1)]


def slabs_of(test: pd.DataFrame) -> list[pd.DataFrame]:
    return [test[j * MANY : (j + 1) * MANY] for j in range(FEW)]


def log_loss(chances: np.ndarray, rows: pd.DataFrame) -> float:
    """From each row's chance of the event."""
    return float(-np.log(np.where(rows["income"] == EVENT["income"], chances, 1 - chances)).mean())


def spnmc_calls(posterior: Any, train: pd.DataFrame, test: pd.DataFrame) -> tuple[Calls, float]:
    from spnmc import Range

    records = iter(test[FEW * MANY :].to_dict("records"))

    def on_new_rows(query: Callable[[dict], object], n: int = LONE_ROWS) -> list[Callable[[], object]]:
        return [partial(query, next(records)) for _ in range(n)]

    def values(row: dict) -> dict:
        return {name: row[name] for name in GIVEN}

    def ranges(row: dict) -> dict:
        return {"education": {"Masters", "10th", row["education"]}, "age": Range(row["age"] - 15, row["age"])}

    def on_slabs(query: Callable[..., object], *arguments: Any) -> list[Callable[[], object]]:
        return [partial(query, slab, *arguments, threads=1) for slab in slabs_of(test)]

    def information(given: str | None) -> list[Callable[[], object]]:
        return [partial(posterior.mutual_information, ASKED, given, threads=1)] * FEW

    p, long_hours, levels = posterior, {"hours.per.week": Range(50, None)}, [0.05, 0.95]
    calls = {
        "score a row, as a frame": [partial(p.log_prob, test[j : j + 1]) for j in range(LONE_ROWS)],
        "score a row, as a dict": on_new_rows(p.log_prob),
        "score 1,000 rows": on_slabs(p.log_prob),
        "predict a row's label": on_new_rows(partial(p.predict, column="income")),
        "predict a row's number": on_new_rows(partial(p.predict, column="age")),
        "predict 1,000 labels": on_slabs(p.predict, "income"),
        "predict 1,000 numbers": on_slabs(p.predict, "age"),
        "event: a label given values": on_new_rows(lambda row: p.probability(EVENT, values(row))),
        "event: a label given a set and a range": on_new_rows(
            lambda row: p.probability(EVENT, ranges(row)), 50
        ),
        "event: a range given a set and a range": on_new_rows(
            lambda row: p.probability(long_hours, ranges(row)), 50
        ),
        "marginals given a set and a range": on_new_rows(lambda row: p.marginals(ranges(row)), 10),
        "sample 1,000 given values": on_new_rows(lambda row: p.sample(MANY, values(row), threads=1), 20),
        "sample 1,000 given a set and a range": on_new_rows(
            lambda row: p.sample(MANY, ranges(row), threads=1), 10
        ),
        "quantiles of a row": on_new_rows(partial(p.quantile, column="age", levels=levels), 50),
        "quantiles of 1,000 rows": on_slabs(p.quantile, "age", levels),
        "cdf of 1,000 rows": on_slabs(p.cdf, "age"),
        "information of 3 columns": information(None),
        "the same, given labels": information("relationship"),
        "the same, given a number": information("age"),
        "similar, first call": [partial(p.similar, train[:1], threads=1)],
        "similar": [partial(p.similar, train[j : j + 1], threads=1) for j in range(1, 21)],
    }
    chances = p.predict_proba(test[:MANY], "income")[:, p.labels("income").index(EVENT["income"])]
    return calls, log_loss(chances, test[:MANY])


def lace_calls(train: pd.DataFrame, test: pd.DataFrame, iterations: int) -> tuple[Calls, float]:
    import lace
    import pandas as pd

    numbers = dict.fromkeys(train.select_dtypes("number"), float)
    engine = lace.Engine.from_df(train.astype(numbers), n_states=LACE_STATES, rng_seed=SEED)
    engine.update(iterations, quiet=True)
    test, event = test.astype(numbers), pd.DataFrame([EVENT])
    records, free = test[FEW * MANY :][:LONE_ROWS].to_dict("records"), [x for x in train if x not in GIVEN]
    givens = [{name: row[name] for name in GIVEN} for row in records]

    def predictions(column: str, rows: list[dict]) -> list[Callable[[], object]]:
        others = [{name: value for name, value in row.items() if name != column} for row in rows]
        return [partial(engine.predict, column, row, with_uncertainty=False) for row in others]

    def in_turn(column: str) -> list[Callable[[], object]]:
        """It predicts one row to a call."""
        slabs = [predictions(column, slab.to_dict("records")) for slab in slabs_of(test)]
        return [partial(lambda own: [call() for call in own], own) for own in slabs]

    calls = {
        "score a row, as a frame": [partial(engine.logp, test[j : j + 1]) for j in range(LONE_ROWS)],
        "score 1,000 rows": [partial(engine.logp, slab) for slab in slabs_of(test)],
        "predict a row's label": predictions("income", records),
        "predict a row's number": predictions("age", records),
        "predict 1,000 labels": in_turn("income"),
        "predict 1,000 numbers": in_turn("age"),
        "event: a label given values": [partial(engine.logp, event, given) for given in givens],
        "sample 1,000 given values": [partial(engine.simulate, free, given, MANY) for given in givens[:20]],
        "information of 3 columns": [partial(engine.mi, list(combinations(ASKED, 2)), mi_type="unnormed")]
        * FEW,
        "similar": [partial(lace_similar, engine, row, None) for row in range(1, 21)],
    }
    others = test[:MANY].drop(columns="income").to_dict("records")
    return calls, log_loss(np.exp([engine.logp(event, row) for row in others]), test[:MANY])


def measured(calls: Calls, loss: float) -> dict[str, float]:
    times = {name: 1000 * statistics.median(timed(call)[1] for call in own) for name, own in calls.items()}
    return times | {"log loss of the label, in nats": loss}


def run(args: argparse.Namespace) -> None:
    import spnmc

    split, columns = load_table(args, "synthesis", "adult"), {}
    for train, saved in zip((split.train[:SMALL_ROWS], split.train), args.runs or (None, None), strict=True):
        posterior = spnmc.load(saved) if saved else timed_fit(train, effort=args.effort)[0]
        test = usable(train, split.test)
        columns[f"spnmc, {len(train):,} rows"] = measured(*spnmc_calls(posterior, train, test))
        print(posterior, flush=True)
        if args.iterations:
            columns[f"lace, {len(train):,} rows"] = measured(*lace_calls(train, test, args.iterations))
    rows = [
        [
            name,
            *(
                f"{own[name]:,.{2 if own[name] < 10 else 0}f}" if name in own else ""
                for own in columns.values()
            ),
        ]
        for name in next(iter(columns.values()))
    ]
    publish("questions", "CPU milliseconds on one thread:", table(["query", *columns], rows))
