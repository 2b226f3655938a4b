"""What folding a model for sharing costs in test likelihood, on the twenty data sets."""

from __future__ import annotations

import argparse
import time
from functools import partial

from bench.cache import cached
from bench.data import TWENTY, data_set, load_split
from bench.fits import mean_log_prob, timed_fit
from bench.markdown import publish, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", type=data_set, default=TWENTY, help="default: all twenty")
    parser.add_argument("--effort", choices=("low", "medium", "high"), default="low")
    parser.add_argument("--again", action="store_true", help="replace finished results")


def measure(args: argparse.Namespace, name: str) -> dict:
    from spnmc import Posterior
    from spnmc.run.sharing import shared

    full, fit_seconds = timed_fit(load_split(args.data, name, "train"), effort=args.effort)
    began = time.process_time()
    slim = Posterior(shared(full.run))
    seconds, test = time.process_time() - began, load_split(args.data, name, "test")
    return {
        "full": mean_log_prob(full, test),
        "slim": mean_log_prob(slim, test),
        "edges": slim.size / full.size,
        "seconds": seconds,
        "fit_seconds": fit_seconds,
    }


def run(args: argparse.Namespace) -> None:
    rows = []
    for name in args.names:
        if found := cached(f"sharing/{name}.{args.effort}", partial(measure, args, name), args.again):
            cost = found["full"] - found["slim"]
            figures = (
                f"{found['full']:.3f}",
                f"{cost:.3f}",
                f"{cost / -found['full']:.2%}",
                f"{found['edges']:.0%}",
            )
            rows.append([name, *figures, f"{found['seconds']:.1f}", f"{found['fit_seconds']:.1f}"])
    header = [
        "data set",
        "full run",
        "nats lost",
        "share lost",
        "edges left",
        "CPU s to fold",
        "CPU s to fit",
    ]
    publish("sharing", f"At {args.effort} effort, in nats for each test row.", table(header, rows))
