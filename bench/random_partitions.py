"""Random partitions on the digits: the cost of an MH and of a Gibbs update, and memory.

Circuits of several sizes come from a few Gibbs passes over the rows, with Beta(1/2, 1/2) leaves and
alpha = gamma fixed. The "inferred" ones go on from a chain of `fit` with its default hyperparameters.
Without --data, it uses the smaller set of digits in data/.
"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np

from bench.arrivals import empty_seating
from bench.data import load_digits
from bench.fits import timed_fit, warm_up
from bench.markdown import publish, table
from bench.sparc_peer import best_upward_seconds
from bench.timing import timed

MODELS = ("tree", "dag")
CONCENTRATIONS = (1.0, 10.0, None)
BATCH = 32
TIMED_SWEEPS, PEER_ROWS = 3, 320


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sweeps", type=int, default=50, help="of MH, while memory is watched")


def seated(rows: np.ndarray, model: str, concentration: float | None):
    from spnmc.sampling.chain import Chain

    if concentration is None:
        fitted = timed_fit(rows, model=model, partitions="random", chains=1)[0].run
        return Chain(fitted.cells, fitted.settings, fitted.chains[0]).seating
    seating = empty_seating(rows, model, concentration, seed=0)
    seating.sweep(BATCH)
    return seating


def sweep_costs(seating, blind: bool) -> tuple[float, float]:
    """Microseconds per update, with the packing that frees dead nodes, and the share that is accepted."""
    seconds, accepted, updates = 0.0, 0, TIMED_SWEEPS * seating.cells.n_rows
    for _ in range(TIMED_SWEEPS):
        seconds += timed(partial(seating.sweep, BATCH, blind))[1]
        accepted += seating.walk.n_accepted
    return 1e6 * seconds / updates, accepted / updates


def costs(rows: np.ndarray, model: str, concentration: float | None) -> list[str]:
    """sparc-pc gets the draw between the Gibbs sweeps and the MH sweeps."""
    from spnmc.network.anatomy import circuit_size

    seating = seated(rows, model, concentration)
    sweep_costs(seating, blind=False)  # the circuit first shrinks fast: no one draw would stand for it
    gibbs, acceptance = sweep_costs(seating, blind=False)
    draw, steps = seating.draw(), np.count_nonzero(seating.paths) / len(rows)
    mh, _ = sweep_costs(seating, blind=True)
    theirs = 1e6 * best_upward_seconds(draw, seating.columns, rows[:PEER_ROWS])
    return [
        f"{model}, {f'{concentration:g}' if concentration else 'inferred'}",
        f"{circuit_size([draw], seating.columns):,}",
        *(f"{figure:.1f}" for figure in (steps, mh, gibbs / acceptance, theirs)),
        *(f"{figure:.2f}" for figure in (acceptance, gibbs / acceptance / theirs)),
    ]


def memory(rows: np.ndarray, model: str, sweeps: int) -> list[list[str]]:
    """At alpha = gamma = 10 and under MH, whose rejected proposals leave the most dead nodes."""
    from spnmc.sampling.moves.weights import resample_weights

    seating, lines, most = seated(rows, model, 10.0), [], 0
    for sweep in range(1, sweeps + 1):
        seating.sweep(BATCH, blind=True)
        resample_weights(seating, infer_alpha=False, infer_gamma=False)
        n_bytes = sum(np.asarray(field).nbytes for field in seating.net.fields().values())
        most = max(most, n_bytes)
        if sweep in (1, sweeps // 10, sweeps // 2, sweeps):
            live = len(seating.snapshot()[0].product_count)
            lines.append([model, str(sweep), f"{live:,}", f"{n_bytes / 1e6:.1f}", f"{most / 1e6:.1f}"])
    return lines


def run(args: argparse.Namespace) -> None:
    rows = np.random.default_rng(0).permutation(load_digits(args.data)[0])
    warm_up()
    times = ["MH update, µs", "accepted Gibbs update, µs", "sparc-pc upward, µs"]
    publish(
        "random_partitions",
        table(
            ["model, alpha = gamma", "edges", "path length", *times, "Gibbs acceptance", "Gibbs / sparc-pc"],
            [costs(rows, model, concentration) for model in MODELS for concentration in CONCENTRATIONS],
        ),
        table(
            ["model", "MH sweep", "live products", "network, MB", "most at a sweep's end, MB"],
            [line for model in MODELS for line in memory(rows, model, args.sweeps)],
        ),
    )
