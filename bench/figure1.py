"""The paper's Figure 1: one pass over the binarised digits, and the held-out likelihood on the way.

Rows arrive one at a time, in an order set by the seed. Every curve has fixed alpha = gamma and
Beta(1/2, 1/2) leaves. The learned curve starts afresh at each point: a region tree from the rows seen so far,
then one pass over them. Without --data, it uses the smaller set of digits in data/.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from bench.arrivals import arrive, empty_seating
from bench.data import IMAGES, load_digits
from bench.markdown import publish, table

GRAIN = 5  # columns in a learned region, at least
POINTS = (25, 50, 100, 200, 400, 700, 1000, 1500, 2000, 2500, 3000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--concentration", type=float, default=1.0, help="alpha and gamma")
    parser.add_argument("-o", "--output", type=Path, default=IMAGES / "figure1.png")


def stretches(n_rows: int) -> list[range]:
    """The rows between the plotted points."""
    return [range(*ends) for ends in pairwise([0, *(n for n in POINTS if n < n_rows), n_rows])]


def random_curve(model: str, sampler: str, rows: np.ndarray, concentration: float, seed: int) -> Iterator:
    """The seating at each point."""
    seating = empty_seating(rows, model, concentration, seed)
    for stretch in stretches(len(rows)):
        arrive(seating, stretch, sampler)
        yield seating


def learned_graph(rows: np.ndarray, seed: int):
    from spnmc.cells.rows import Cells
    from spnmc.regions.graph import RegionGraph
    from spnmc.sampling.start.levels import coarse_levels
    from spnmc.sampling.start.tree import chow_liu, cut_into_regions

    steps = chow_liu(coarse_levels(Cells.from_matrix(rows)), np.random.default_rng(seed))
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        tree = cut_into_regions(finished.value, GRAIN)
    return RegionGraph.from_tree(tree.parent, tree.home)


def learned_curve(rows: np.ndarray, concentration: float, seed: int) -> Iterator:
    for point in stretches(len(rows)):
        seen = rows[: point.stop]
        seating = empty_seating(seen, "dag", concentration, seed, learned_graph(seen, seed))
        for stretch in stretches(len(seen)):
            arrive(seating, stretch, "gibbs")
        yield seating


CURVES = {
    "tree, random partitions, MH": partial(random_curve, "tree", "mh"),
    "tree, random partitions, Gibbs": partial(random_curve, "tree", "gibbs"),
    "DAG, random partitions, Gibbs": partial(random_curve, "dag", "gibbs"),
    "DAG, learned partitions, Gibbs": learned_curve,
}


def measure(curve, train: np.ndarray, test: np.ndarray, concentration: float, seed: int) -> list[float]:
    """The mean over the test rows, under the single state that the sampler holds at each point."""
    from spnmc.cells.rows import Cells
    from spnmc.circuit.mixture import Mixture

    held_out = Cells.from_matrix(test)
    return [
        Mixture([seating.draw(seed)], None, seating.columns).log_prob(held_out, threads=1).mean()
        for seating in curve(np.random.default_rng(seed).permutation(train), concentration, seed)
    ]


def plot(points: list[int], scores: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for (label, by_seed), style in zip(scores.items(), ("s-", "o-", "x--", "^-"), strict=True):
        (line,) = axes.plot(points, by_seed.mean(axis=0), style, markersize=4, label=label)
        axes.fill_between(points, by_seed.min(0), by_seed.max(0), color=line.get_color(), alpha=0.15, lw=0)
    axes.set(xlabel="rows seen", ylabel="held-out log-likelihood, nats a row")
    axes.set_title(f"One pass over the digits: mean and range of {len(by_seed)} seeds")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)


def run(args: argparse.Namespace) -> None:
    (train, test), scores, rows = load_digits(args.data), {}, []
    points = [stretch.stop for stretch in stretches(len(train))]
    shown = [points.index(n) for n in (100, 1000, len(train))]
    for label, curve in CURVES.items():
        scores[label] = np.array(
            [measure(curve, train, test, args.concentration, seed) for seed in range(args.seeds)]
        )
        cells = (f"{at.mean():.2f} ({at.min():.2f} to {at.max():.2f})" for at in scores[label].T[shown])
        rows.append([label, *cells])
    plot(points, scores, args.output)
    publish("figure1", table(["curve", *(f"{points[i]:,} rows" for i in shown)], rows))
