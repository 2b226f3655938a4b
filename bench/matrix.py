"""Every operation on dense, sparse, wide and mixed tables, small and large, in Python and as commands.

Times are CPU seconds on one thread, the best of up to three. A large table has ten times the cells of its
small one, and so gets a larger model too. Each fit is one chain of four sweeps, and queries ask its two draws
about as many rows as were fitted. Commands run inside this process: `startup` measures what a new one adds.
"""

from __future__ import annotations

import argparse
import io
import itertools
import json
import platform
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import spnmc
from bench import synthetic
from bench.data import RESULTS
from bench.markdown import publish, table
from bench.timing import best_time, timed
from spnmc import cli
from spnmc.columns.training import read_training
from spnmc.posterior.clusters import Clustering
from spnmc.run.settings import MODELS, SAMPLERS
from spnmc.table import write_table

Case = tuple[str, Callable[[], object]]
Times = dict[str, dict[str, float]]  # by table, and then by operation

# Each kind's maker, and its small and large shapes.
KINDS = {
    "dense": (synthetic.dense, (1000, 100), (10_000, 100)),
    "sparse": (synthetic.sparse, (500, 500), (5000, 500)),
    "wide": (synthetic.dense, (300, 500), (300, 5000)),
    "mixed": (synthetic.mixed, (1000, 24), (10_000, 24)),
}
SCHEDULE = {"effort": "low", "chains": 1, "sweeps": 4, "burn_in": 2, "thin": 1, "seed": 0, "threads": 1}
ASKED_COLUMNS = 20  # for mutual information, whose answer is quadratic in them
WORTH_REPEATING = 0.1  # seconds
NOTABLE_CHANGE = 1.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--match", default="", metavar="TEXT", help="only operations with this in their name")
    parser.add_argument("--size", type=float, default=1.0, help="times the rows; 0.1 is a smoke test")
    parser.add_argument("-o", "--output", type=Path, default=RESULTS / "matrix.json", metavar="FILE.json")
    parser.add_argument("--compare", nargs=2, type=Path, metavar=("A", "B"), help="two such files")


def with_holes(rows: Any) -> Any:
    """A fifth of the cells missing; of a sparse table, a fifth of the ones."""
    rng = np.random.default_rng(0)
    if hasattr(rows, "nnz"):
        holed = rows.astype(np.float32)
        holed.data[rng.random(holed.nnz) < 0.2] = np.nan
        return holed
    hidden = rng.random(rows.shape) < 0.2
    return rows.mask(hidden) if hasattr(rows, "mask") else np.where(hidden, np.float32("nan"), rows)


def python_cases(rows: Any, holed: Any, posterior: spnmc.Posterior, folder: Path) -> Iterator[Case]:
    yield "read from memory", partial(read_training, rows)
    for suffix in ("csv", "csv.gz", "parquet"):
        path = folder / f"rows.{suffix}"
        write_table(path, rows)
        yield f"write {suffix}", partial(write_table, path, rows)
        yield f"read {suffix}", partial(read_training, path)
    for model, sampler in itertools.product(MODELS, SAMPLERS):
        yield f"fit {model} {sampler}", partial(spnmc.fit, rows, model, sampler, progress=False, **SCHEDULE)
    queries = {
        "log_prob": partial(posterior.log_prob, rows),
        "log_prob with holes": partial(posterior.log_prob, holed),
        "log_prob given": partial(posterior.log_prob, rows, [0, 1, 2]),
        "sample": partial(posterior.sample, rows.shape[0], seed=0),
        "sample given": partial(posterior.sample, rows.shape[0], {2: 1}, seed=0),
        "impute": partial(posterior.impute, holed),
        "impute with confidence": partial(posterior.impute, holed, confidence=True),
        "impute by sampling": partial(posterior.impute, holed, imputations=1, seed=0),
        "complete": partial(posterior.complete, holed),
        "predict_proba": partial(posterior.predict_proba, rows, 1),
        "mutual_information": partial(posterior.mutual_information, list(range(ASKED_COLUMNS))),
        "information given": partial(posterior.mutual_information, [0, 1, 3], 2),
        "probability": partial(posterior.probability, {1: posterior.labels(1)[0]}, {0: spnmc.Range(0, 1)}),
        "sample within": partial(posterior.sample, rows.shape[0], {0: spnmc.Range(0, 1)}, seed=0),
        "quantile": partial(posterior.quantile, rows, 0, [0.05, 0.95]),
        "cdf": partial(posterior.cdf, rows, 0),
        "surprising": partial(posterior.surprising, rows),
        "clusters, found afresh": lambda threads: Clustering(posterior.run, posterior.mixture, threads),
        "clusters": partial(posterior.clusters, rows),
        "similar": partial(posterior.similar, rows[:1], rows),
        "similar in training": partial(posterior.similar, rows[1:2]),
        "log_prob of one row": partial(posterior.log_prob, rows[:1]),
        "predict of one row": partial(posterior.predict, rows[:1], 1),
        "check": partial(posterior.check, rows),
        "compress": partial(posterior.compress, 0.25),
    }
    yield from ((name, partial(query, threads=1)) for name, query in queries.items())
    yield "marginals", posterior.marginals
    yield "marginals within", partial(posterior.marginals, {0: spnmc.Range(0, 1)})
    yield "save", partial(posterior.save, folder / "copy.h5", force=True)
    yield "load", partial(spnmc.load, folder / "run.h5")
    yield "load draws only", partial(spnmc.load, folder / "run.h5", draws_only=True)


def command(*words: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        status = cli.main(list(map(str, words)))
    if status:
        raise SystemExit(f"spnmc {words[0]} failed: {messages.getvalue()}")


def command_cases(n_rows: int, folder: Path) -> Iterator[Case]:
    path, rows, holed, out = (folder / name for name in ("run.h5", "rows.csv", "holed.csv", "out.csv"))
    schedule = [f"--{name.replace('_', '-')}={value}" for name, value in SCHEDULE.items()]
    arguments = {
        "fit": (rows, "-o", folder / "copy.h5", "--force", *schedule),
        "score": (path, rows),
        "sample": (path, "-n", n_rows, "--seed=0", "-o", out),
        "ask": (path, "2=1", "--given", "0>=0"),
        "impute": (path, holed, "-o", out),
        "complete": (path, holed, "-o", out),
        "predict": (path, rows, "--column=1", "-o", out),
        "surprising": (path, rows),
        "clusters": (path, rows, "-o", out),
        "similar": (path, rows, "--row=0"),
        "check": (path, rows),
        "information": (path, "--columns", *range(ASKED_COLUMNS)),
    }
    for name, words in arguments.items():
        yield f"spnmc {name}", partial(command, name, *words, "--threads=1")


def cases(rows: Any, folder: Path) -> Iterator[Case]:
    holed = with_holes(rows)
    write_table(folder / "holed.csv", holed)
    posterior = spnmc.fit(rows, checkpoint=folder / "run.h5", progress=False, **SCHEDULE)
    posterior.log_prob(rows[:1])  # unpacks the draws, which the first query should not pay for
    yield from python_cases(rows, holed, posterior, folder)
    yield from command_cases(rows.shape[0], folder)


def seconds(work: Callable[[], object]) -> float:
    first = timed(work)[1]
    return min(first, best_time(work, repeat=2)) if first < WORTH_REPEATING else first


def measure(rows: Any, match: str, timer: Callable[..., Any] = seconds) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return {name: timer(work) for name, work in cases(rows, Path(folder)) if match in name}


def report(times: Times, cell: Callable[[float], str]) -> str:
    operations = dict.fromkeys(name for column in times.values() for name in column)
    return table(
        ["operation", *times],
        [[name, *(cell(c[name]) if name in c else "" for c in times.values())] for name in operations],
    )


def compare(first: Path, second: Path) -> None:
    old, new = (json.loads(path.read_text())["seconds"] for path in (first, second))
    ratios = {
        title: {name: time / old[title][name] for name, time in column.items() if old[title].get(name)}
        for title, column in new.items()
        if title in old
    }
    every = [ratio for column in ratios.values() for ratio in column.values()]
    if not every:
        raise SystemExit(f"{first} and {second} have no case in common")

    def cell(ratio: float) -> str:
        return f"{ratio:.2f}" if 1 / NOTABLE_CHANGE < ratio < NOTABLE_CHANGE else f"**{ratio:.2f}**"

    publish(
        "matrix-compare",
        f"Time in {second} over time in {first}: {statistics.geometric_mean(every):.2f} in geometric mean.",
        report(ratios, cell),
    )


def run(args: argparse.Namespace) -> None:
    if args.compare:
        return compare(*args.compare)
    measure(synthetic.mixed(100, ASKED_COLUMNS), args.match, timed)  # loads every kernel
    times: Times = {}
    for kind in args.kinds:
        make, *shapes = KINDS[kind]
        for n_rows, n_columns in shapes:
            rows = make(max(30, round(n_rows * args.size)), n_columns)
            times[f"{kind} {rows.shape[0]:,} x {n_columns:,}"] = measure(rows, args.match)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    facts = {"spnmc": spnmc.__version__, "python": platform.python_version(), "platform": platform.platform()}
    args.output.write_text(json.dumps(facts | {"seconds": times}, indent=1))
    publish("matrix", "CPU milliseconds on one thread:", report(times, lambda time: f"{1000 * time:,.1f}"))
