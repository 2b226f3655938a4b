"""Timing calls and commands."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")
Clock = Callable[[], float]

SPNMC = (sys.executable, "-m", "spnmc")


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: str


def timed(work: Callable[[], Result], clock: Clock = time.process_time) -> tuple[Result, float]:
    began = clock()
    return work(), clock() - began


def best_time(work: Callable[[], object], clock: Clock = time.process_time, repeat: int = 4) -> float:
    return min(timeit.repeat(work, timer=clock, number=1, repeat=repeat))


def run_command(*words: object, environment: Mapping[str, str] | None = None) -> Usage:
    """Run a command to its end. `environment` adds to this process's."""
    before, began = _children_cpu(), time.perf_counter()
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, env={**os.environ, **(environment or {})}
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(done.args)} failed:\n{done.stderr}")
    return Usage(time.perf_counter() - began, _children_cpu() - before, done.stdout)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
