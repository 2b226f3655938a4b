"""The estimate of a fit's memory, beside its peak: on the matrix's tables, and on columns of many labels.

Each fit has a process of its own, with the kernels already compiled but in the last two. The peak is resident
memory after the table is read, so this needs Linux.
"""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import spnmc
from bench import synthetic
from bench.markdown import publish, table
from bench.matrix import KINDS, SCHEDULE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def measure(make: Any, shape: tuple[int, int], options: dict[str, Any]) -> list[str]:
    from spnmc.running import memory

    estimates, estimate = [], memory.needed_bytes

    def noted(*arguments: Any) -> float:
        if not estimates:
            Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        estimates.append(estimate(*arguments))
        return estimates[-1]

    with mock.patch.object(memory, "needed_bytes", noted):
        spnmc.fit(make(*shape), progress=False, **options)
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return [f"{estimates[-1] / 1e6:,.0f}", f"{peak / 1e6:,.0f}", f"{estimates[-1] / peak:.2f}"]


def measure_compiling(*case: Any) -> list[str]:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        return measure(*case)


def run(args: argparse.Namespace) -> None:
    cases = [(kind, make, shape, SCHEDULE) for kind, (make, *shapes) in KINDS.items() for shape in shapes]
    cases.append(("1,000 labels, defaults", synthetic.labels, (5000, 20), {"seed": 0, "threads": 1}))
    firsts = [(f"{kind}, compiling", KINDS[kind][0], KINDS[kind][1], SCHEDULE) for kind in ("dense", "mixed")]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = [
            [f"{kind}, {shape[0]:,} x {shape[1]:,}", *pool.submit(way, make, shape, options).result()]
            for way, listed in ((measure, cases), (measure_compiling, firsts))
            for kind, make, shape, options in listed
        ]
    publish("memory", table(["table", "estimate, MB", "peak, MB", "ratio"], rows))
