"""Queries: sampling beside sparc-pc, imputing against scoring, two threads against one, and compression.

Every figure is a ratio of times taken in this run, each the best of a few. Compression is judged on the
validation split.
"""

from __future__ import annotations

import argparse
import time
from functools import partial

import numpy as np

from bench.data import load_split
from bench.timing import best_time

SAMPLES, ROWS = 20_000, 2048


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", default=["baudio", "dna", "bbc"], help="of the twenty data sets")
    parser.add_argument("--effort", default="low", help="of the fits")


def sampling_speedups(posterior) -> list[float]:
    """sparc-pc's time over ours, from the last draw of each of the first chains."""
    import sparc

    from spnmc.circuit.mixture import Mixture, no_evidence
    from spnmc.circuit.samples import sample
    from spnmc.circuit.sparc import draw_json

    sparc.set_num_threads(1)
    columns, rng, ratios = posterior.run.columns, np.random.default_rng(0), []
    for chain in posterior.run.chains[:4]:
        theirs = sparc.CircuitSerializer.loads(draw_json(chain.draws[-1], columns)).compile()
        ours = partial(
            sample, Mixture(chain.draws[-1:], None, columns), no_evidence(columns), SAMPLES, rng, 1
        )
        ratios.append(best_time(partial(theirs.sample, SAMPLES, seed=0)) / best_time(ours))
    return ratios


def report(name: str, posterior, valid: np.ndarray) -> None:
    speedups = sampling_speedups(posterior)
    print(f"{name}: {len(posterior.run.draws)} draws, {posterior.size:,} edges")
    print(f"  sampling, times as fast as sparc-pc: {', '.join(f'{ratio:.1f}' for ratio in speedups)}")

    rng = np.random.default_rng(0)
    rows = valid[rng.integers(len(valid), size=ROWS)].astype(np.float32)
    whole = best_time(partial(posterior.log_prob, rows, threads=1))
    for share in (0.01, 0.2, 0.5, 1.0):
        holed = np.where(rng.random(rows.shape) < share, np.nan, rows)
        imputing = best_time(partial(posterior.impute, holed, threads=1))
        scoring = best_time(partial(posterior.log_prob, holed, threads=1))
        print(
            f"  imputing with {share:4.0%} missing: {imputing / scoring:.1f} times scoring those rows, "
            f"{imputing / whole:.1f} times scoring them whole"
        )
    many = np.tile(rows, (8, 1))
    one, two = (
        best_time(partial(posterior.log_prob, many, threads=threads), time.perf_counter) for threads in (1, 2)
    )
    print(f"  scoring on two threads: {one / two:.2f} times one")

    small = posterior.compress(0.1)
    print(
        f"  compressed to {small.size / posterior.size:.1%} of the edges: validation log-likelihood "
        f"{small.log_prob(valid).mean():.2f}, from {posterior.log_prob(valid).mean():.2f}"
    )


def run(args: argparse.Namespace) -> None:
    import spnmc

    for name in args.names:
        posterior = spnmc.fit(load_split(args.data, name, "train"), effort=args.effort, seed=0)
        report(name, posterior, load_split(args.data, name, "valid"))
