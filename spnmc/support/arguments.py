"""Checks of the plain arguments that many functions take."""

import math
import os
import reprlib
import secrets
from functools import cache
from numbers import Integral, Real
from typing import Any

from spnmc.errors import SpnmcError
from spnmc.support import cgroups

MOST_THREADS, LARGEST_SEED = 4096, 2**63 - 1
_cpu_quota = cache(cgroups.cpu_quota)  # every small query asks


def one_of(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise SpnmcError(f"{name} must be one of {', '.join(choices)}, not {reprlib.repr(value)}")
    return value


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise SpnmcError(f"{name} must be a whole number from {least} to {most:,}, not {reprlib.repr(value)}")
    return int(value)


def seconds(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise SpnmcError(f"{name} must be a number of seconds, 0 or more, not {reprlib.repr(value)}")
    return float(value)


def thread_count(threads: Any) -> int:
    """By default, the CPUs that this process may use, and has the quota for."""
    if threads is None:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return math.ceil(min(cpus, _cpu_quota()))
    return whole_number("threads", threads, 1, MOST_THREADS)


def check_threads(threads: Any) -> None:
    """For work that needs only one."""
    if threads is not None:
        thread_count(threads)


def chosen_seed(seed: Any) -> int:
    """The seed, or for None a fresh one."""
    return secrets.randbits(32) if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)
