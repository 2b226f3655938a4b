"""The limits that Linux's control groups put on this process: its own group's, and all enclosing ones'."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_bytes() -> float:
    limits = _numbers("memory", ["memory.limit_in_bytes"], ["memory.max"])
    return min((limit for limit, *_ in limits), default=math.inf)


def cpu_quota() -> float:
    """In CPUs."""
    limits = _numbers("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min((quota / period for quota, period in limits), default=math.inf)


def _numbers(controller: str, version_1: list[str], version_2: list[str]) -> Iterator[list[int]]:
    """What these files hold, for each group that sets the limit."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        inner, names = Path(group.lstrip("/")), version_1 if controllers else version_2
        for folder in (CGROUPS / controllers / level for level in (inner, *inner.parents)):
            with suppress(OSError, ValueError):  # with no limit there is no file, or it says "max" or -1
                numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
                if min(numbers) > 0:
                    yield numbers
