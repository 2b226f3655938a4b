"""A Gibbs row update, and scoring a row, beside sparc-pc's best upward pass of the same draw.

The first chains of a default fit run on one core. All their sweeps are timed, with every move
between them, and divided by the accepted updates. sparc-pc gets each chain's last draw.
"""

from __future__ import annotations

import argparse
import time
from dataclasses import replace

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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", default=TWENTY, metavar="NAME")
    parser.add_argument("--chains", type=int, default=2)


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


def run(args: argparse.Namespace) -> None:
    from spnmc.columns.training import read_training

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
