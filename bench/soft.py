"""A default run's soft circuits beside its own draws, on the validation splits of the twenty data sets."""

from __future__ import annotations

import argparse
import time
from functools import partial

from bench.cache import cached
from bench.data import TWENTY, data_set, load_split
from bench.fits import mean_log_prob, timed_fit
from bench.markdown import publish, table

COLUMNS = {
    "draws / circuits": "{draws} / {circuits}",
    "draws' likelihood": "{exact:.3f}",
    "gain": "{gain:+.2%}",
    "times smaller": "{smaller:.2f}",
    "times quicker": "{quicker:.2f}",
    "CPU s to soften": "{seconds:.1f}",
    "CPU s to fit": "{fit_seconds:.1f}",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", type=data_set, default=TWENTY, help="default: all twenty")
    parser.add_argument("--again", action="store_true", help="replace finished results")


def cpu_seconds(work: partial) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(args: argparse.Namespace, name: str) -> dict:
    from spnmc.running.softening import soften_chains
    from spnmc.running.work import Ledger

    soft, fit_seconds = timed_fit(load_split(args.data, name, "train"))
    exact, rows = soft.exact(), load_split(args.data, name, "valid")
    ours, theirs = mean_log_prob(soft, rows), mean_log_prob(exact, rows)
    quick, slow = (min(cpu_seconds(partial(mean_log_prob, p, rows)) for _ in range(3)) for p in (soft, exact))
    again = partial(soften_chains, Ledger(exact.run.chains), exact.run.cells, exact.run.settings, bool, 1)
    return {
        "draws": len(exact.mixture.draws),
        "circuits": len(soft.mixture.draws),
        "exact": theirs,
        "gain": 1 - ours / theirs,
        "smaller": exact.size / soft.size,
        "quicker": slow / quick,
        "seconds": cpu_seconds(again),
        "fit_seconds": fit_seconds,
    }


def run(args: argparse.Namespace) -> None:
    found = {name: cached(f"soft/{name}", partial(measure, args, name), args.again) for name in args.names}
    rows = [[name, *(form.format(**one) for form in COLUMNS.values())] for name, one in found.items() if one]
    publish("soft", table(["data set", *COLUMNS], rows))
