"""Large fits, on synthetic tables. Each part can run alone.

threads: two against one, across chains, in scoring, and inside one chain of a million rows.
memory: the peak of a fit of ten million rows of 100 columns, with two chains and a checkpoint.
growth: a sweep's time and memory for ten times the rows or the columns, at a fixed number of products.
defaults: the default fit of a million rows, against that of a tenth of them.
checkpoints: their share of the time of a run with a million rows and 200 draws.
stop: the delay from SIGTERM, inside a sweep of a million rows, to the exit.

`threads`, `checkpoints` and `stop` read the wall clock, and need two idle cores. `memory` needs Linux.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import spnmc
from bench import synthetic
from bench.markdown import publish, table
from bench.timing import SPNMC, best_time, timed
from spnmc.run.record import COUNTERS

MILLION, COLUMNS = 1_000_000, 100
CHECKPOINTS_COLUMNS = 12  # few, since that part needs 200 sweeps
TEST_ROWS = 20_000
WALL = time.perf_counter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="run these parts")
    parser.add_argument("--size", type=float, default=1.0, help="times the rows; 0.01 is a smoke test")
    parser.add_argument("--sweeps", type=int, default=1, help="that `memory` runs, and that `threads` times")
    parser.add_argument("--columns", type=int, default=20, help="of the table of `defaults`")
    parser.add_argument("--effort", default="medium", help="of the fits of `defaults` and `memory`")


def fit(rows: Any, effort: str = "low", **options: Any) -> spnmc.Posterior:
    return spnmc.fit(rows, effort=effort, seed=0, progress=False, **options)


def scaled(n_rows: int, args: argparse.Namespace) -> int:
    return max(100, round(n_rows * args.size))


def threads(args: argparse.Namespace, folder: Path) -> str:
    rows = synthetic.dense(scaled(MILLION, args), COLUMNS)
    few, many = rows[: scaled(10_000, args)], rows[: scaled(50_000, args)]
    chains = partial(fit, few, chains=4, sweeps=6)
    posterior, seated = chains(), fit(rows, chains=1, sweeps=1)
    posterior.log_prob(few)
    cases: dict[str, tuple[Callable[..., object], int]] = {
        f"a default fit of {len(few):,} rows": (partial(fit, few, "medium"), 1),
        f"four chains of six sweeps of {len(few):,} rows": (chains, 2),
        f"scoring {len(many):,} rows": (partial(posterior.log_prob, many), 2),
        f"resuming one chain of {len(rows):,} rows for {args.sweeps} sweep(s)": (
            partial(spnmc.resume, seated, 1 + args.sweeps, progress=False),
            1,
        ),
    }
    lines = []
    for name, (work, repeat) in cases.items():
        one, two = (best_time(partial(work, threads=count), WALL, repeat) for count in (1, 2))
        lines.append([name, f"{one:.2f}", f"{two:.2f}", f"**{one / two:.2f}**"])
    return table([f"{COLUMNS} columns", "seconds on one thread", "on two", "ratio"], lines)


def _fit_and_find_peak(path: Path, **options: Any) -> tuple[float, float]:
    """Seconds and bytes. Linux's VmHWM starts afresh in a new program, which `ru_maxrss` does not."""
    seconds = timed(partial(fit, path, **options), WALL)[1]
    return seconds, 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def memory(args: argparse.Namespace, folder: Path) -> str:
    n_rows, path = scaled(10 * MILLION, args), folder / "run.h5"
    rows = synthetic.write_dense(folder / "rows.npy", n_rows, COLUMNS)
    options = {"effort": args.effort, "chains": 2, "sweeps": args.sweeps, "threads": 2, "checkpoint": path}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        seconds, peak = process.submit(_fit_and_find_peak, rows, **options).result()
    sizes = f"**{peak / 1e9:.2f}**", f"{path.stat().st_size / 1e9:.2f}"
    return table(
        [".npy file", "chains x sweeps", "seconds on two threads", "peak resident GB", "run file GB"],
        [[f"{n_rows:,} x {COLUMNS}", f"2 x {args.sweeps}", f"{seconds:.0f}", *sizes]],
    )


def growth(args: argparse.Namespace, folder: Path) -> str:
    from bench.growth import report

    return report(args.size)


def defaults(args: argparse.Namespace, folder: Path) -> str:
    rows = synthetic.dense(scaled(MILLION, args), args.columns)
    test, lines, scores = synthetic.dense(TEST_ROWS, args.columns, seed=1), [], []
    for train in rows[: len(rows) // 10], rows:
        (posterior, cpu), seconds = timed(partial(timed, partial(fit, train, args.effort)), WALL)
        scores.append(posterior.log_prob(test))
        settings, score = posterior.run.settings, f"{scores[-1].mean():.3f}"
        shape, schedule = f"{len(train):,} x {args.columns}", f"{settings.chains} x {settings.sweeps}"
        lines.append([shape, schedule, f"{seconds:.0f}", f"{cpu:.0f}", score])
    gain = scores[1] - scores[0]
    return (
        table(["table", "chains x sweeps", "seconds", "CPU seconds", "test log-likelihood"], lines)
        + f"\n\nAt {args.effort} effort, ten times the rows gain **{gain.mean():.3f}** nats a row "
        f"(standard error {gain.std() / np.sqrt(TEST_ROWS):.3f})."
    )


def checkpoints(args: argparse.Namespace, folder: Path) -> str:
    """All the time inside a save is charged, though the chains go on working through most of it.

    The sampler is MH, whose sweeps are the cheapest, so that the saves weigh the most.
    """
    from spnmc.running.checkpoints import Checkpoints

    rows, path = synthetic.dense(scaled(MILLION, args), CHECKPOINTS_COLUMNS), folder / "run.h5"
    save, costs = Checkpoints.save, []

    def timed_save(*arguments: Any) -> None:
        costs.append(timed(partial(save, *arguments), WALL)[1])

    with patch.object(Checkpoints, "save", timed_save):
        schedule = {"chains": 2, "sweeps": 100, "burn_in": 0, "thin": 1}
        work = partial(fit, rows, sampler="mh", threads=2, checkpoint=path, **schedule)
        posterior, seconds = timed(work, WALL)
    shape, share = f"{len(rows):,} x {CHECKPOINTS_COLUMNS}", f"**{sum(costs) / seconds:.1%}**"
    return table(
        ["table, under MH", "draws", "seconds", "saves", "seconds in saves", "share"],
        [[shape, len(posterior.run.draws), f"{seconds:.0f}", len(costs), f"{sum(costs):.2f}", share]],
    )


def stop(args: argparse.Namespace, folder: Path) -> str:
    """The signal goes when the progress bar says that the chains are well into their second sweep of four."""
    n_rows, path = scaled(MILLION, args), folder / "run.h5"
    rows = synthetic.write_dense(folder / "rows.npy", n_rows, COLUMNS)
    options = "--effort=low --chains=2 --sweeps=4 --threads=2 --seed=0 --progress".split()  # noqa: SIM905
    with subprocess.Popen(
        [*SPNMC, "fit", rows, "-o", path, *options], stderr=subprocess.PIPE, text=True
    ) as job:
        for line in job.stderr:
            if (bar := re.match(r"\s*(\d+)%", line)) and int(bar[1]) >= 30:
                break
        job.terminate()
        (_, messages), delay = timed(job.communicate, WALL)
    if "spnmc resume" not in messages:
        raise SystemExit(f"the fit was not stopped midway (is --size too small?): {messages}")
    cursor = COUNTERS.index("cursor")
    saved = [
        chain.sweeps_done + chain.state.counters[cursor] / n_rows for chain in spnmc.load(path).run.chains
    ]
    return table(
        ["table", "sweeps saved of each chain", "seconds from SIGTERM to exit"],
        [[f"{n_rows:,} x {COLUMNS}", ", ".join(f"{sweeps:.2f}" for sweeps in saved), f"**{delay:.2f}**"]],
    )


PARTS = {part.__name__: part for part in (threads, memory, growth, defaults, checkpoints, stop)}


def run(args: argparse.Namespace) -> None:
    fit(synthetic.dense(200, COLUMNS), chains=1, sweeps=2)  # loads the kernels
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            publish(f"scale-{name}", PARTS[name](args, Path(folder)))
