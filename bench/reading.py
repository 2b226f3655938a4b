"""Readers of delimited text: their start-up, and their speed on long and wide files.

Times are CPU seconds. spnmc's are of one pass over the slabs, with the layout worked out and numbers parsed.
The last column turns off its fast paths: Arrow's reader, and its own for lines of single digits.
The last table does a whole job with and without each of the other fast paths.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench import synthetic
from bench.markdown import publish, table
from bench.timing import run_command, timed
from spnmc.columns.training import read_training
from spnmc.table import ReadOptions, frames, text, write, write_table
from spnmc.table.containers import open_source


def floats(n_rows: int, n_columns: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n_rows, n_columns)).round(3)


TABLES = {
    "floats": (floats, 100_000, 20),
    "mixed": (synthetic.mixed, 1_000_000, 9),
    "binary": (synthetic.dense, 100_000, 100),
    "wide floats": (floats, 100, 10_000),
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


def shortcuts(folder: Path, size: float) -> list[tuple[str, str, str]]:
    import pandas as pd

    def by_column(kind: frames.Frames, part: Any) -> list[Any]:
        return list(map(frames.values_of, kind.columns(part)))

    def by_csv(columns: list[np.ndarray], separator: str) -> bytes:
        spelled = (write._spelled(column, write.ColumnType()) for column in columns)
        return write._lines(zip(*spelled, strict=True), separator)

    wide, long = synthetic.dense(300, round(5000 * size)), synthetic.dense(round(20_000 * size), 100)
    write_table(parquet := folder / "wide.parquet", wide)
    jobs = {
        "a wide pandas frame's matrix, read for a fit": (
            partial(read_training, pd.DataFrame(wide)),
            mock.patch.object(frames.Pandas, "values", frames.Frames.values),
        ),
        "a wide Parquet file's columns as a matrix, read for a fit": (
            partial(read_training, parquet),
            mock.patch.object(frames.Frames, "values", by_column),
        ),
        "lines of single digits, written": (
            partial(write_table, folder / "long.csv", long),
            mock.patch.object(write, "_digit_lines", by_csv),
        ),
    }
    rows = []
    for name, (job, without) in jobs.items():
        quick = min(timed(job)[1] for _ in range(2))
        with without:
            rows.append((name, f"{quick:.2f}", f"{timed(job)[1]:.2f}"))
    return rows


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
        jobs = shortcuts(Path(folder), args.size)
    publish(
        "reading",
        "CPU seconds to import a reader and read a small file, beyond NumPy's import:",
        table(["reader", "seconds"], first_reads),
        "CPU seconds for one pass over a file, in bounded memory:",
        table(["file", *readers], rows),
        "CPU seconds for a whole job:",
        table(["fast path", "with it", "without"], jobs),
    )
