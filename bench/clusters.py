"""Clusters and similar rows: planted clusters, penguins without their species, and speed, beside lace.

The score is the adjusted Rand index. lace has no consensus, so its clusters are cut from its matrix of row
similarities by average linkage: at a similarity of one half, and also into the true number. Its fit fails on
penguins' holes, so both systems get the 333 whole rows. Times are CPU milliseconds on one thread.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bench import synthetic
from bench.data import find
from bench.fits import timed_fit
from bench.markdown import publish, table
from bench.mixed import LACE_ITERATIONS, LACE_STATES
from bench.timing import best_time, timed

if TYPE_CHECKING:
    import pandas as pd

PARTS = ("planted", "penguins", "speed")
APART = 7  # standard deviations between the nearest two Gaussian centres
TIMED_ROWS, TIMED_COLUMNS, MOST_LINKED, SEARCHES = (1000, 10_000), 12, 1000, 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--effort", default="medium", help="of spnmc's fits")
    parser.add_argument("--seeds", type=int, default=1, help="how many of each table, and of each fit")


def gaussians(rng: np.random.Generator, labels: np.ndarray, n_columns: int) -> np.ndarray:
    from scipy.spatial.distance import pdist

    centres = rng.normal(size=(labels.max() + 1, n_columns))
    return centres[labels] * APART / pdist(centres).min() + rng.normal(size=(len(labels), n_columns))


def planted(rng: np.random.Generator) -> Iterator[tuple[str, Any, np.ndarray]]:
    import pandas as pd

    three, five, one = (
        rng.integers(3, size=1000),
        rng.choice(5, 1000, p=[0.4, 0.3, 0.15, 0.1, 0.05]),
        np.zeros(1000),
    )
    yield "3 Gaussians in 2 columns", gaussians(rng, three, 2), three
    yield "5 unequal Gaussians in 6 columns", gaussians(rng, five, 6), five
    noise = rng.normal(size=(1000, 9))
    yield "3 Gaussians in 3 columns, and 9 of noise", np.hstack([gaussians(rng, three, 3), noise]), three
    bits = rng.integers(2, size=(5, 40))[five] ^ (rng.random((1000, 40)) < 0.1)
    yield "5 unequal patterns of 40 bits, a tenth flipped", bits, five
    mixed = pd.DataFrame(gaussians(rng, three, 3), columns=list("abc")).assign(
        count=rng.poisson(2 + 4 * three),
        label=np.array(list("xyz"))[np.where(rng.random(1000) < 0.8, three, rng.permutation(three))],
        coin=rng.choice(["heads", "tails"], 1000),
    )
    yield "3 mixed, with 5% holes", mixed.mask(rng.random(mixed.shape) < 0.05), three
    shuffled = mixed.apply(rng.permutation)
    yield "the same, each column shuffled, which keeps its own gaps", shuffled, one
    yield (
        "the same, with one mode in each number",
        shuffled.assign(a=noise[:, 0], b=noise[:, 1], c=noise[:, 2]),
        one,
    )
    yield "independent bits", rng.integers(2, size=(1000, 20)), one
    yield "one correlated Gaussian", noise[:, :1] + 0.3 * noise[:, 1:5], one


def scored(truth: Any, labels: np.ndarray) -> str:
    from sklearn.metrics import adjusted_rand_score

    return f"{adjusted_rand_score(truth, labels):.3f} ({len(set(labels))})"


def spnmc_clusters(rows: Any, effort: str, seed: int) -> np.ndarray:
    return timed_fit(rows, effort=effort, seed=seed)[0].clusters(rows, threads=1)


def lace_engine(rows: pd.DataFrame, iterations: int, seed: int) -> Any:
    import lace

    engine = lace.Engine.from_df(rows.reset_index(drop=True), n_states=LACE_STATES, rng_seed=seed)
    engine.update(iterations, quiet=True)
    return engine


def lace_tree(engine: Any) -> np.ndarray:
    from scipy.cluster.hierarchy import linkage

    pairs = np.transpose(np.triu_indices(engine.n_rows, 1)).tolist()
    return linkage(1 - np.asarray(engine.rowsim(list(map(tuple, pairs)))), "average")


def on_planted(args: argparse.Namespace) -> None:
    scores: dict[str, list[str]] = {}
    for seed in range(args.seeds):
        for name, rows, truth in planted(np.random.default_rng(seed)):
            scores.setdefault(name, []).append(scored(truth, spnmc_clusters(rows, args.effort, seed)))
    rows = [[name, ", ".join(own)] for name, own in scores.items()]
    publish("clusters-planted", table(["1,000 rows of", "index (clusters found)"], rows))


def on_penguins(args: argparse.Namespace) -> None:
    import pandas as pd
    from scipy.cluster.hierarchy import fcluster

    rows = pd.read_csv(find(args.data, "penguins.csv")).dropna()
    species, seeds = rows.pop("species"), range(args.seeds)
    typed = rows.astype({"year": str})
    trees = [lace_tree(lace_engine(typed, LACE_ITERATIONS, seed)) for seed in seeds]
    found = {
        "spnmc": [spnmc_clusters(rows, args.effort, seed) for seed in seeds],
        "lace, cut at one half": [fcluster(tree, 0.5, "distance") for tree in trees],
        "lace, told the number": [fcluster(tree, 3, "maxclust") for tree in trees],
    }
    lines = [[name, ", ".join(scored(species, labels) for labels in own)] for name, own in found.items()]
    publish("clusters-penguins", table(["penguins", "index (clusters found)"], lines))


def lace_similar(engine: Any, row: int, columns: list[str] | None) -> np.ndarray:
    pairs = [(row, other) for other in range(engine.n_rows)]
    return np.argsort(-np.asarray(engine.rowsim(pairs, columns)))[:10]


def median_time(calls: Iterable[Callable[[], object]]) -> float:
    return statistics.median(timed(call)[1] for call in calls)


def on_speed(args: argparse.Namespace) -> None:
    lines = []
    for n_rows in TIMED_ROWS:
        rows = synthetic.mixed(n_rows, TIMED_COLUMNS)
        posterior, columns = timed_fit(rows, effort=args.effort)[0], list(rows)[:3]
        labels = {name: object for name in rows if name.startswith("label")}
        engine = lace_engine(rows.astype(labels).where(rows.notna(), None), 20, 0)
        warm = timed_fit(rows[:200], effort="low")[0]
        warm.similar(rows[:1]), warm.clusters()  # loads the kernels
        linked = timed(partial(lace_tree, engine))[1] if n_rows <= MOST_LINKED else None
        times = {"clusters, first call": (timed(partial(posterior.clusters, threads=1))[1], linked)}
        times["clusters, again"] = best_time(partial(posterior.clusters, threads=1)), None
        whole = np.flatnonzero(rows.notna().all(axis=1))[:SEARCHES].tolist()
        for name, some in ("similar", None), ("similar in 3 columns", columns):
            ours = [partial(posterior.similar, rows[j : j + 1], columns=some, threads=1) for j in whole]
            theirs = [partial(lace_similar, engine, j, some) for j in whole[1:]]
            times[f"{name}, first call"] = timed(ours[0])[1], None
            times[f"{name}, another row"] = median_time(ours[1:]), median_time(theirs)
        lines += [
            [f"{n_rows:,}", name, *("" if time is None else f"{1000 * time:,.1f}" for time in pair)]
            for name, pair in times.items()
        ]
    publish("clusters-speed", table(["training rows", "query of them", "spnmc", "lace"], lines))


def run(args: argparse.Namespace) -> None:
    for name, part in zip(PARTS, (on_planted, on_penguins, on_speed), strict=True):
        if args.only in (None, name):
            part(args)
