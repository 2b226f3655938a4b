"""Readers of delimited text: their start-up, and their speed on long and wide files.

Times are CPU seconds. spnmc's are of one pass over the slabs, with the layout worked out and numbers parsed.
The last column turns off its fast paths: Arrow's reader, and its own for lines of single digits.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import deque
from pathlib import Path
from unittest import mock

import numpy as np

from bench import synthetic
from bench.markdown import publish, table
from bench.timing import run_command, timed
from spnmc.table import ReadOptions, text, write_table
from spnmc.table.containers import open_source


def floats(n_rows: int, n_columns: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(3)


TABLES = {
    "floats": (floats, 100_000, 20),
    "mixed": (synthetic.mixed, 1_000_000, 9),
    "binary": (synthetic.dense, 100_000, 100),
    "wide binary": (synthetic.dense, 20, 100_000),
}
FIRST_READS = {
    "spnmc": "from spnmc.table.containers import *; list(open_source(path, ReadOptions()).slabs())",
    "pyarrow": "import pyarrow.csv; pyarrow.csv.read_csv(path)[0].to_numpy()",
    "pandas": "import pandas; pandas.read_csv(path)",
    "polars": "import polars; polars.read_csv(path)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--size", type=float, default=1.0, help="times the rows; 0.01 is a smoke test")


def by_spnmc(path: Path) -> None:
    deque(open_source(path, ReadOptions()).slabs(), maxlen=0)


def by_csv_alone(path: Path) -> None:
    with mock.patch.object(text, "read_in_bulk", return_value=None):
        by_spnmc(path)


def by_pyarrow(path: Path) -> None:
    from pyarrow import csv

    deque(csv.open_csv(path, csv.ReadOptions(use_threads=False, block_size=2**22)), maxlen=0)


def start_up(path: Path) -> list[tuple[str, str]]:
    def seconds(program: str) -> float:
        words = sys.executable, "-c", f"import numpy; path = {str(path)!r}; {program}"
        return min(run_command(*words).cpu_seconds for _ in range(3))

    write_table(path, synthetic.dense(100, 10))
    bare = seconds("")
    return [(name, f"{seconds(program) - bare:.2f}") for name, program in FIRST_READS.items()]


def run(args: argparse.Namespace) -> None:
    readers = {"pyarrow": by_pyarrow, "spnmc": by_spnmc, "spnmc, by csv alone": by_csv_alone}
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder, "rows.csv"), []
        first_reads = start_up(path)
        by_pyarrow(path)  # imports it
        for name, (make, n_rows, n_columns) in TABLES.items():
            n_rows = max(2, round(n_rows * args.size))
            write_table(path, make(n_rows, n_columns))
            times = [timed(lambda read=read: read(path))[1] for read in readers.values()]
            rows.append([f"{name}, {n_rows:,} x {n_columns:,}", *(f"{time:.2f}" for time in times)])
    publish(
        "reading",
        "CPU seconds to import a reader and read a small file, beyond NumPy's import:",
        table(["reader", "seconds"], first_reads),
        "CPU seconds for one pass over a file, in bounded memory:",
        table(["file", *readers], rows),
    )
