"""Start-up: a small `spnmc score` against importing Numba and h5py, `--help`, and the first fit's compiling.

The score is of the digits' test rows under a default fit. Commands take turns, and each time is the median.
Python's bytecode is cached for all of them, as it is after `pip install`.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import spnmc
from bench.data import load_digits
from bench.markdown import publish, table
from bench.timing import SPNMC, run_command

IMPORT = '`python -c "import numba, h5py"`'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=("warm", "cold"), help="run one part")
    parser.add_argument("--repeats", type=int, default=7, help="of each warm command")
    parser.add_argument("--effort", default="medium", help="of the fit that is scored; low is a smoke test")
    parser.add_argument("--run-file", type=Path, metavar="RUN.h5", help="a fit of the digits, to spare one")


def warm(args: argparse.Namespace, train: Path, test: Path, environment: dict[str, str]) -> None:
    path = args.run_file or train.with_name("warm.h5")
    if not args.run_file:
        spnmc.fit(train, effort=args.effort, seed=0, progress=False, checkpoint=path)
    commands = {
        IMPORT: (sys.executable, "-c", "import numba, h5py"),
        "`spnmc score`": (*SPNMC, "score", path, test),
        "`spnmc score --threads 1`": (*SPNMC, "score", path, test, "--threads=1"),
        "`spnmc --help`": (*SPNMC, "--help"),
    }
    rounds = [
        [run_command(*words, environment=environment).seconds for words in commands.values()]
        for _ in range(args.repeats + 1)
    ][1:]  # the first fills the caches
    medians = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    publish(
        "startup-warm",
        f"With warm caches, scoring {len(test.read_text().splitlines()):,} digits "
        f"under {len(spnmc.load(path).run.draws)} draws:",
        table(
            ["command", "seconds", "times the import"],
            [(name, f"{time:.2f}", f"{time / medians[IMPORT]:.2f}") for name, time in medians.items()],
        ),
    )


def cold(train: Path, test: Path, environment: dict[str, str]) -> None:
    """The fit is short, so that its own time does not blur the difference. It has no pilot."""
    path = train.with_name("cold.h5")
    environment = environment | {"NUMBA_CACHE_DIR": str(train.with_name("kernels"))}
    schedule = ("--effort=low", "--chains=2", "--sweeps=6", "--seed=0")
    commands = {
        "`spnmc fit`": ("fit", train, "-o", path, "--force", *schedule),
        "then `spnmc score`": ("score", path, test),
    }
    rows = []
    for name, words in commands.items():
        first, second = (run_command(*SPNMC, *words, environment=environment).seconds for _ in range(2))
        rows.append((name, f"{first:.1f}", f"{second:.1f}", f"{first - second:.1f}"))
    publish(
        "startup-cold",
        "From an empty cache of kernels, in seconds. A default fit's pilot scores, so it compiles both.",
        table(["command", "first time", "second time", "compiling"], rows),
    )


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        for path, rows in zip((train, test), load_digits(args.data), strict=True):
            np.savetxt(path, rows, "%d", ",")
        environment = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode"))}
        if args.only != "cold":
            warm(args, train, test, environment)
        if args.only != "warm":
            cold(train, test, environment)
