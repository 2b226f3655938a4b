"""A Gibbs row update, and scoring a row, beside sparc-pc's best upward pass of the same draw.

The first chains of a default fit run on one core. All their sweeps are timed, with every move
between them, and divided by the accepted updates. sparc-pc gets each chain's last draw.

With --reals: the leaves of real cells instead, with and without holes, beside the core's arithmetic limit.
"""

from __future__ import annotations

import argparse
import itertools
import time
from dataclasses import replace
from functools import partial

import numpy as np

from bench.data import TWENTY, load_split
from bench.fits import SEED, warm_up
from bench.markdown import publish, table
from bench.sparc_peer import best_upward_seconds
from bench.timing import best_time

SCORED_ROWS = 2048
HEADER = (
    *("data set", "edges", "acceptance", "sparc-pc, µs", "update, µs", "times as fast"),
    *("scoring, µs", "times as fast"),
)
REAL_LEAVES = (("independent", 16), ("joint", 4), ("joint", 8), ("joint", 16), ("joint", 32))
REAL_HEADER = ("leaf", "cells", "holes", "multiply-adds", "scoring, ns", "times the limit", "imputing, ns")
PRODUCTS, ROWS_EACH = 128, 40
LOGARITHM, EXPONENTIAL = 8, 5  # multiply-adds of their float32 polynomials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", default=TWENTY, metavar="NAME")
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--reals", action="store_true", help="time the leaves of real cells; needs no data")


def default_settings(cells):
    from spnmc.run.plan import default_schedule
    from spnmc.run.settings import Settings
    from spnmc.sampling.pilot import choose_recipe

    settings = Settings(SEED, *default_schedule(cells, "medium", "dag", "learned"))
    return replace(settings, recipe=choose_recipe(cells, settings, lambda: False))


def time_chain(cells, settings, index: int, test: np.ndarray) -> list[float]:
    """Edges, acceptance, and the seconds a row of sparc-pc, of an accepted update and of scoring."""
    from spnmc.cells.rows import Cells
    from spnmc.circuit.circuit import Circuit
    from spnmc.network.anatomy import circuit_size
    from spnmc.run.record import TRACES, ChainRecord
    from spnmc.sampling.chain import Chain

    chain = Chain(cells, settings, ChainRecord(index))
    while chain.seating is None:
        chain.step()
    began = time.process_time()
    while not chain.finished:
        chain.step()
    seconds = time.process_time() - began
    acceptance = np.array(chain.trace)[:, TRACES.index("acceptance")]
    draw, columns = chain.draws[-1], chain.seating.columns
    circuit, scored = Circuit(draw, columns), Cells.from_matrix(test.astype(np.float32))
    return [
        circuit_size([draw], columns),
        acceptance.mean(),
        best_upward_seconds(draw, columns, test),
        seconds / (acceptance.sum() * cells.n_rows),
        best_time(lambda: circuit.log_prob(scored)) / len(test),
    ]


def multiply_adds_a_second() -> float:
    """The core's float32 limit, as a large matrix product finds it."""
    square = np.ones((1536, 1536), np.float32)
    return len(square) ** 3 / best_time(lambda: square @ square)


def table_row(name: str, figures: np.ndarray) -> list[str]:
    edges, acceptance, peer, update, scoring = figures
    times = [f"{peer * 1e6:.1f}", f"{update * 1e6:.2f}", f"{peer / update:.1f}"]
    return [
        name,
        f"{edges:,.0f}",
        f"{acceptance:.2f}",
        *times,
        f"{scoring * 1e6:.2f}",
        f"{peer / scoring:.1f}",
    ]


def flat_mixture(kind: str, size: int):
    """One scope of overlapping clusters, and rows of them."""
    from spnmc.cells.layout import CellLayout
    from spnmc.circuit.mixture import Mixture
    from spnmc.network.draw import changed, empty_draw
    from spnmc.regions.graph import RegionGraph

    rng, counts = np.random.default_rng(SEED), np.full(PRODUCTS, ROWS_EACH)
    shapes = (PRODUCTS, 1, size), (PRODUCTS, ROWS_EACH, 1), (PRODUCTS, ROWS_EACH, size)
    x = sum(rng.normal(0, 0.6, shape) for shape in shapes)
    prior = np.tile([0.0, 0.3, 2.0, 1.0], size)
    draw = changed(
        empty_draw(RegionGraph.from_tree([-1], [0] * size), size, prior, np.ones(1), np.ones(1)),
        scope_unused=[0.01],
        product_partition=np.zeros(PRODUCTS),
        product_count=counts,
        product_beta=np.full(PRODUCTS, 0.99 / PRODUCTS),
        urn_size=[PRODUCTS],
        edge_product=np.arange(PRODUCTS),
        edge_count=counts,
        leaf_moment=np.stack([(x**power).sum(axis=1) for power in range(3)], axis=2).ravel(),
    )
    if kind == "joint":
        crosses = (x.mT @ x)[:, *np.triu_indices(size, 1)].ravel()
        joint_prior = [0.3, size + 4, *np.zeros(size), *np.eye(size).ravel()]
        draw = changed(draw, partition_joint=[size], joint_prior=joint_prior, leaf_cross=crosses)
    layout = CellLayout(0, np.empty(0, np.int32), np.full(size, 0.01))
    return Mixture([draw] * 4, None, layout), rng.permutation(x.reshape(-1, size))[:SCORED_ROWS]


def multiply_adds(kind: str, is_hole: np.ndarray) -> float:
    """That one product needs for a row, on average. One in float64 counts as two."""
    holes, seen = is_hole.sum(axis=1), (~is_hole).sum(axis=1)
    if kind == "independent":
        leaves = seen * (4 + LOGARITHM)
    else:
        square, elimination = seen * (seen + 3) / 2, holes * seen + holes**3 / 6 + holes**2
        leaves = np.where(holes, 2 * (square + elimination) + 2 * LOGARITHM, square + LOGARITHM)
    return leaves.mean() + EXPONENTIAL + 2


def time_real_leaves() -> None:
    from spnmc.circuit.expectation import impute
    from spnmc.circuit.mixture import encode

    limit, rows = multiply_adds_a_second(), []
    for (kind, size), share in itertools.product(REAL_LEAVES, (0, 0.25)):
        mixture, x = flat_mixture(kind, size)
        is_hole = np.random.default_rng(SEED).random(x.shape) < share
        cells, n_visits = (
            encode(np.where(is_hole, np.nan, x), mixture.columns),
            len(x) * PRODUCTS * len(mixture.draws),
        )
        scoring, needed = (
            best_time(partial(mixture.log_prob, cells, 1)) / n_visits,
            multiply_adds(kind, is_hole),
        )
        imputing = f"{best_time(partial(impute, mixture, cells, 1)) / n_visits * 1e9:.1f}" if share else ""
        figures = f"{needed:,.0f}", f"{scoring * 1e9:.1f}", f"{scoring * limit / needed:.1f}", imputing
        rows.append([kind, size, f"{share:.0%}", *figures])
    publish(
        "real-leaves",
        table(REAL_HEADER, rows),
        f"The limit is {limit / 1e9:.0f} billion multiply-adds a second.",
    )


def run(args: argparse.Namespace) -> None:
    from spnmc.columns.training import read_training

    if args.reals:
        time_real_leaves()
        return
    warm_up()
    logs = {}
    for name in args.names:
        cells, test = (
            read_training(load_split(args.data, name, "train"))[1],
            load_split(args.data, name, "test"),
        )
        settings = default_settings(cells)
        chains = [time_chain(cells, settings, index, test[:SCORED_ROWS]) for index in range(args.chains)]
        logs[name] = np.log(chains).mean(axis=0)
    means = {"geometric mean": list(logs)}
    if {"baudio", "dna", "bbc"} < set(logs):
        means["of baudio, dna, bbc"] = ["baudio", "dna", "bbc"]
    logs |= {label: np.mean([logs[name] for name in names], axis=0) for label, names in means.items()}
    edges, _, _, update, scoring = np.exp(logs["geometric mean"])
    limit = multiply_adds_a_second()
    least = edges / limit
    publish(
        "kernels",
        table(HEADER, [table_row(name, np.exp(figures)) for name, figures in logs.items()]),
        f"At one multiply-add an edge and {limit / 1e9:.0f} billion a second, scoring takes "
        f"{scoring / least:.1f} times the arithmetic limit, and an update {update / least:.1f}.",
    )
