"""How well four chains on one fixed region tree agree, and their effective samples a CPU second.

Concentrations and leaf priors are inferred. A trial fit finds how many sweeps fit the time, of which the
first fifth are burn-in. The time is that of the whole `fit`.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import find
from bench.markdown import publish, table
from bench.timing import timed

CHAINS, TRIAL_SWEEPS, WINE_ROWS = 4, 200, 400
SHARE_PLANNED = 0.9  # of the time, since the trial is only an estimate
REGIONS = {
    "penguins": [
        "species",
        ["island", "year"],
        ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", ["body_mass_g", "sex"]],
    ],
    "wine": [
        "quality",
        "alcohol",
        ["fixed acidity", "volatile acidity", "citric acid", "pH"],
        ["free sulfur dioxide", "total sulfur dioxide", "sulphates"],
        ["residual sugar", "chlorides", "density"],
    ],
}


def rows_of(directory: Path | None, name: str) -> Any:
    import pandas as pd

    if name == "penguins":
        return pd.read_csv(find(directory, "penguins.csv"))
    wine = pd.read_csv(find(directory, "winequality-red.csv"), sep=";")
    return wine.iloc[np.sort(np.random.default_rng(0).choice(len(wine), WINE_ROWS, replace=False))]


def measure(rows: Any, regions: list[Any], seconds: float, seed: int) -> list[str]:
    import spnmc
    from spnmc.diagnostics import diagnose

    def fit(sweeps: int) -> spnmc.Posterior:
        burn_in = sweeps // 5
        schedule = {"chains": CHAINS, "sweeps": sweeps, "burn_in": burn_in, "thin": sweeps - burn_in}
        return spnmc.fit(rows, partitions=regions, seed=seed, threads=1, progress=False, **schedule)

    fit(5)  # compiles
    sweeps = int(TRIAL_SWEEPS * SHARE_PLANNED * seconds / timed(partial(fit, TRIAL_SWEEPS))[1])
    posterior, spent = timed(partial(fit, sweeps))
    mixing = diagnose(posterior.run).mixing
    line = [f"{sweeps:,}", f"{spent:.0f}"]
    for trace in ("log_prob", "products"):
        line += [f"{mixing[trace].rhat:.3f}", f"{mixing[trace].ess / spent:.2f}"]
    return line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tables", nargs="+", choices=list(REGIONS), default=list(REGIONS))
    parser.add_argument("--seconds", type=float, default=60.0, help="CPU seconds for each fit")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])


def run(args: argparse.Namespace) -> None:
    lines = [
        [name, str(seed), *measure(rows_of(args.data, name), REGIONS[name], args.seconds, seed)]
        for name in args.tables
        for seed in args.seeds
    ]
    headings = ["sweeps", "CPU s", "likelihood: R-hat", "ESS/s", "products: R-hat", "ESS/s"]
    publish("mixing", table(["table", "seed", *headings], lines))
