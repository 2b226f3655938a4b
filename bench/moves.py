"""What each ingredient of a chain is worth: the change in validation likelihood when it is left out.

Every line mixes the same three short chains, one of each of the first three styles, with no pilot.
The line for another seed shows how large a change is noise.
"""

from __future__ import annotations

import argparse
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np

from bench.data import data_set, load_split
from bench.fits import SEED, warm_up
from bench.markdown import publish, table

DATA_SETS = ("dna", "accidents", "pumsb_star", "plants", "ad", "cr52")
CHAINS, SWEEPS, BURN_IN, THIN = 3, 12, 6, 3


class Variant(NamedTuple):
    constants: tuple[tuple[str, object], ...] = ()  # of modules in spnmc.sampling
    patterns: bool = True
    leaf_prior: float | None = None
    concentrations: tuple[float, float] | None = None
    seed: int = SEED


VARIANTS = {
    "another seed": Variant(seed=SEED + 1),
    "no patterns in the start": Variant(patterns=False),
    "no tied columns": Variant((("start.ties.MOST_SEEDS", 0), ("start.ties.MOST_DOUBT", -1))),
    "no tree within clusters": Variant((("start.tree.FEW_CLUSTERS", -1),)),
    "leaf priors not settled in the start": Variant(
        (("start.clusters.ROUNDS_AFTER_EACH_PASS", (0, 0, 0, 0)), ("start.clusters.ROUNDS_WHEN_SEATED", 0))
    ),
    "no column moves": Variant((("moves.schedule.MOST_CELLS_MOVED", 0),)),
    "leaf priors fixed at Beta(1/2, 1/2)": Variant(leaf_prior=0.5),
    "alpha fixed at 5, gamma at 10": Variant(concentrations=(5.0, 10.0)),
}


def measure(train: np.ndarray, valid: np.ndarray, variant: Variant) -> tuple[float, float]:
    """The mixture's mean log-likelihood, and the CPU seconds of its chains."""
    from spnmc.cells.layout import CellLayout
    from spnmc.cells.rows import Cells
    from spnmc.circuit.circuit import Circuit
    from spnmc.run.plan import EFFORT
    from spnmc.run.record import ChainRecord
    from spnmc.run.settings import Settings
    from spnmc.run.styles import candidate_styles, recipe_of
    from spnmc.sampling.chain import Chain

    cells, held_out = Cells.from_matrix(train), Cells.from_matrix(valid)
    settings, draws = Settings(variant.seed, CHAINS, SWEEPS, BURN_IN, THIN), []
    if variant.leaf_prior:
        settings = replace(settings, leaf_prior=np.full(2 * cells.n_columns, variant.leaf_prior))
    if variant.concentrations:
        alpha, gamma = (np.full(cells.n_columns + 1, value) for value in variant.concentrations)
        settings = replace(settings, alpha=alpha, gamma=gamma)
    with ExitStack() as patches:
        for name, value in variant.constants:
            patches.enter_context(mock.patch(f"spnmc.sampling.{name}", value))
        began = time.process_time()
        for index, style in enumerate(candidate_styles(cells, EFFORT["medium"].work)[:CHAINS]):
            recipe = recipe_of([style._replace(patterns=style.patterns * variant.patterns)], np.ones(1))
            chain = Chain(cells, replace(settings, recipe=recipe), ChainRecord(index))
            while not chain.finished:
                chain.step()
            draws += chain.draws
        seconds = time.process_time() - began
    scores = [Circuit(draw, CellLayout.of(cells)).log_prob(held_out) for draw in draws]
    return float(np.logaddexp.reduce(scores).mean() - np.log(len(draws))), seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", type=data_set, help=f"default: {' '.join(DATA_SETS)}")


def run(args: argparse.Namespace) -> None:
    names = args.names or DATA_SETS
    splits = [[load_split(args.data, name, split) for split in ("train", "valid")] for name in names]
    warm_up()
    full, seconds = np.transpose([measure(*rows, Variant()) for rows in splits])
    lines = [["everything (nats per row)", *(f"{score:.2f}" for score in full), f"{seconds.sum():.1f}"]]
    for label, variant in VARIANTS.items():
        scores, seconds = np.transpose([measure(*rows, variant) for rows in splits])
        lines.append([label, *(f"{change:+.2f}" for change in scores - full), f"{seconds.sum():.1f}"])
    publish("moves", table(["", *names, "CPU s"], lines))
