"""The README's picture: real rows of California's housing table beside as many samples of a default fit."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from bench.comparison import load_table
from bench.fits import SEED, timed_fit
from spnmc.report.style import MODEL, new_figure, tidy

REAL = "#b8691c"
PAIRS = (
    ("longitude", "latitude"),
    ("median_income", "median_house_value"),
    ("households", "total_rooms"),
    ("housing_median_age", "median_house_value"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/images/samples.png"), metavar="FILE")
    parser.add_argument(
        "--run", dest="fitted", type=Path, metavar="RUN.h5", help="keep the fit here, or reuse it"
    )
    parser.set_defaults(split="test")


def run(args: argparse.Namespace) -> None:
    import spnmc

    real = load_table(args, "imputation", "california").train
    if args.fitted and args.fitted.exists():
        posterior = spnmc.load(args.fitted)
    else:
        posterior, seconds = timed_fit(real, checkpoint=args.fitted)
        print(f"{len(real):,} rows of {real.shape[1]} columns, fitted in {seconds:.0f} CPU seconds")
    samples, figure = posterior.sample(len(real), seed=SEED, threads=1), new_figure(5.0)
    grid = figure.subplots(2, len(PAIRS), sharex="col", sharey="col")
    for panels, rows, title, colour in zip(
        grid, (real, samples), ("real rows", "samples"), (REAL, MODEL), strict=True
    ):
        for axes, (x, y) in zip(panels, PAIRS, strict=True):
            axes.scatter(rows[x], rows[y], 1.5, colour, alpha=0.25, linewidths=0)
            low, high = np.nanquantile(real[[x, y]], [0.0005, 0.9995], axis=0)
            low, high = low - (high - low) / 20, high + (high - low) / 20
            axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
            axes.set_ylabel(y.replace("_", " "), fontsize=9)
            axes.set_xlabel(x.replace("_", " ") * (rows is samples), fontsize=9)
            axes.locator_params(axis="x", nbins=4)
            tidy(axes, title * (axes is panels[0]))
    figure.savefig(args.output, dpi=130)
