"""The memory that a run will need, against the memory that this process may have."""

from __future__ import annotations

import math
import os
import resource

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.errors import SpnmcError
from spnmc.run import plan
from spnmc.run.settings import Settings
from spnmc.support import cgroups

PROGRAM_BYTES = 150e6  # Python, NumPy and Numba
WORKING_NETWORKS = 6  # a running network has floats beside its counts, and room to grow


def needed_bytes(cells: Cells, settings: Settings, n_chains: int, n_running: int) -> float:
    """With `n_running` of the chains at work in this process. The number of products is a guess."""
    columns, steps = CellLayout.of(cells), plan.path_width(cells, settings)
    products = min(300, 1.5 * math.sqrt(cells.n_rows))  # in each region
    network = products * (4 * columns.n_features + 24 * columns.n_reals + 48 * steps)
    state = 2 * cells.n_rows * steps + network
    draws = (settings.sweeps - settings.burn_in) // settings.thin * network
    table = sum(array.nbytes for array in (cells.ones, cells.holes, cells.codes, cells.reals))
    # A running chain's state is held twice, live and as last saved; and one more while a copy is made.
    running = (n_running + 1) * state + n_running * WORKING_NETWORKS * network
    return PROGRAM_BYTES + table + n_chains * (state + draws) + running


def memory_limit() -> float:
    """The least of the machine's memory, the address-space limit, and the limits of all enclosing cgroups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in (*limits, cgroups.memory_bytes()) if limit > 0)


def require_room(cells: Cells, settings: Settings, n_chains: int, n_running: int) -> None:
    needed, limit = needed_bytes(cells, settings, n_chains, n_running), memory_limit()
    if needed > limit:
        raise SpnmcError(
            f"this run needs about {needed / 1e9:,.2f} GB of memory "
            f"({cells.n_rows:,} rows, {n_chains:,} chains), but may have only {limit / 1e9:,.2f} GB: "
            "use fewer chains, threads, draws or rows"
        )
