"""Events, quantiles and lone rows through the public calls, on a small and a large table, beside lace.

Each time is the median over calls, in CPU milliseconds on one thread. A query of one row gets another
held-out row each time. Both tables are adult's: its first 1,000 training rows, and all. lace has no ranges,
sets, quantiles or conditional information.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.comparison import load_table
from bench.fits import SEED, timed_fit
from bench.markdown import publish, table
from bench.mixed import LACE_STATES
from bench.timing import timed

if TYPE_CHECKING:
    import pandas as pd

Calls = dict[str, Sequence[Callable[[], object]]]
SMALL_ROWS, LONE_ROWS, MANY, REPEATS = 1000, 200, 1000, 3
EVENT, GIVEN = {"income": ">50K"}, {"sex": "Female", "education": "Masters", "age": 40}
ASKED = ["sex", "race", "income"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effort", default="medium", help="of spnmc's fits")
    parser.add_argument("--run", dest="fitted", type=Path, metavar="RUN.h5", help="a fit of all rows, to use")
    parser.add_argument("--iterations", type=int, default=100, help="of lace's fits; 0 leaves lace out")
    parser.set_defaults(split="test")


def spnmc_calls(posterior: Any, test: pd.DataFrame) -> Calls:
    from spnmc import Range

    frames, records = [test[j : j + 1] for j in range(LONE_ROWS)], iter(test[MANY:].to_dict("records"))

    def on_new_rows(query: Callable[..., object], *arguments: Any) -> list[Callable[[], object]]:
        """A posterior remembers the values that it has read, so no row serves twice."""
        return [partial(query, next(records), *arguments) for _ in range(LONE_ROWS)]

    ranges = {"education": {"Masters", "Doctorate"}, "age": Range(30, 45)}
    two_ranges = partial(posterior.probability, {"hours.per.week": Range(50, None)}, ranges)
    many = {
        "sample 1,000 given values": partial(posterior.sample, MANY, GIVEN, SEED),
        "sample 1,000 given a set and a range": partial(posterior.sample, MANY, ranges, SEED),
        "quantiles of 1,000 rows": partial(posterior.quantile, test[:MANY], "age", [0.05, 0.95]),
        "cdf of 1,000 rows": partial(posterior.cdf, test[:MANY], "age"),
        "information of 3 columns given labels": partial(posterior.mutual_information, ASKED, "relationship"),
        "information of 3 columns given a number": partial(posterior.mutual_information, ASKED, "age"),
    }
    return {
        "score a row, as a frame": [partial(posterior.log_prob, row) for row in frames],
        "score a row, as a dict": on_new_rows(posterior.log_prob),
        "predict a row's label": on_new_rows(posterior.predict, "income"),
        "predict a row's number": on_new_rows(posterior.predict, "age"),
        "quantiles of a row": on_new_rows(posterior.quantile, "age", [0.05, 0.95]),
        "event: a label given values": [partial(posterior.probability, EVENT, GIVEN)] * LONE_ROWS,
        "event: a label given a set and a range": [partial(posterior.probability, EVENT, ranges)] * LONE_ROWS,
        "event: a range given a set and a range": [two_ranges] * 20,
        "marginals given a set and a range": [partial(posterior.marginals, ranges)] * REPEATS,
    } | {name: [partial(call, threads=1)] * REPEATS for name, call in many.items()}


def lace_calls(train: pd.DataFrame, test: pd.DataFrame, iterations: int) -> Calls:
    import lace
    import pandas as pd

    numbers = dict.fromkeys(train.select_dtypes("number"), float)
    engine = lace.Engine.from_df(train.astype(numbers), n_states=LACE_STATES, rng_seed=SEED)
    engine.update(iterations, quiet=True)
    labels = train.drop(columns=list(numbers))
    test = test[
        test[list(labels)].isin({name: labels[name].dropna().unique() for name in labels}).all(axis=1)
    ]
    test = test.astype(numbers)  # it refuses an unseen label, and a hole among the given values
    records, given = test[-LONE_ROWS:].to_dict("records"), GIVEN | {"age": float(GIVEN["age"])}

    def predictions(column: str) -> list[Callable[[], object]]:
        others = [{name: value for name, value in row.items() if name != column} for row in records]
        return [partial(engine.predict, column, row, with_uncertainty=False) for row in others]

    free = [name for name in train if name not in given]
    return {
        "score a row, as a frame": [partial(engine.logp, test[j : j + 1]) for j in range(LONE_ROWS)],
        "predict a row's label": predictions("income"),
        "predict a row's number": predictions("age")[:20],
        "event: a label given values": [partial(engine.logp, pd.DataFrame([EVENT]), given)] * LONE_ROWS,
        "sample 1,000 given values": [partial(engine.simulate, free, given, MANY)] * REPEATS,
    }


def milliseconds(calls: Calls) -> dict[str, float]:
    return {name: 1000 * statistics.median(timed(call)[1] for call in own) for name, own in calls.items()}


def run(args: argparse.Namespace) -> None:
    import spnmc

    split, columns = load_table(args, "synthesis", "adult"), {}
    for train in split.train[:SMALL_ROWS], split.train:
        is_saved = args.fitted and train is split.train
        posterior = spnmc.load(args.fitted) if is_saved else timed_fit(train, effort=args.effort)[0]
        columns[f"spnmc, {len(train):,} rows"] = ours = milliseconds(spnmc_calls(posterior, split.test))
        print(posterior, ours, flush=True)
        if args.iterations:
            columns[f"lace, {len(train):,} rows"] = milliseconds(
                lace_calls(train, split.test, args.iterations)
            )
    rows = [
        [name, *(f"{own[name]:.2f}" if name in own else "" for own in columns.values())]
        for name in next(iter(columns.values()))
    ]
    publish("questions", "CPU milliseconds on one thread:", table(["query", *columns], rows))
