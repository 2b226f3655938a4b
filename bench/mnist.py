"""Log-likelihood on binarised MNIST. As with the twenty, `high` gets the validation split as `valid=`."""

from __future__ import annotations

import argparse

import numpy as np

from bench.data import find
from bench.fits import mean_log_prob, timed_fit
from bench.markdown import publish, table
from bench.twenty import EFFORTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--effort", choices=EFFORTS, default="high")
    parser.add_argument("--split", choices=("test", "valid"), default="test", help="the rows to score")


def run(args: argparse.Namespace) -> None:
    with np.load(find(args.data, "mnist/binarized.npz")) as file:
        train, valid, scored = file["train"], file["valid"], file[args.split]
    posterior, seconds = timed_fit(train, effort=args.effort, valid=valid if args.effort == "high" else None)
    settings = posterior.run.settings
    row = [args.effort, f"{mean_log_prob(posterior, scored):.2f}", f"{seconds:.0f}"]
    row += [f"{settings.chains} x {settings.sweeps}", f"{posterior.size:,}"]
    header = ["effort", "nats a row", "CPU s", "chains x sweeps", "edges"]
    publish(f"mnist-{args.split}-{args.effort}", table(header, [row]))
