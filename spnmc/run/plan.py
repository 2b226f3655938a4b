"""What `effort` means for a table of a given shape. Loads no Numba."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.run.settings import Settings
from spnmc.run.styles import finest_grain


class Schedule(NamedTuple):
    chains: int
    sweeps: int
    burn_in: int
    thin: int


class Effort(NamedTuple):
    work: float  # for all chains, in about a CPU second of a current core
    pilot_work: float
    sweeps: tuple[int, int]  # the fewest and the most
    chains: tuple[int, int]
    draws: int  # the most


SETTLING_SWEEPS = 12  # a shorter chain is still improving fast, so four chains get these first
ROWS_TO_FILL_LANES = 1024  # a shorter table has smaller batches, and so about as many passes

EFFORT = {
    "low": Effort(2.5, 0.0, (6, 16), (2, 4), 12),
    "medium": Effort(36.0, 5.0, (10, 28), (4, 20), 80),
    "high": Effort(130.0, 10.0, (16, 60), (6, 80), 200),
}


def row_work(cells: Cells) -> float:
    """Of one row's update. It is an estimate from the shape, since no result may depend on a clock."""
    width = cells.n_binary + cells.levels.sum() / 2 + 4 * len(cells.resolution)
    # Past about 1,500 columns a network outgrows the processor's caches.
    return max(0.23e-6 * max(width, 4) ** 0.7, 0.002e-6 * width**1.35)


def default_schedule(cells: Cells, effort: str, model: str, partitions: str) -> Schedule:
    """Many short chains predict better than a few long ones, so chains and sweeps grow together."""
    plan = EFFORT[effort]
    sweep_work = max(cells.n_rows, ROWS_TO_FILL_LANES) * row_work(cells)
    unshared = model == "tree" or partitions == "random"
    if unshared:
        sweep_work *= (
            max(4, cells.n_rows / 10) if partitions == "random" else 4
        )  # products grow with the rows
    affordable = plan.work / sweep_work
    settled = min(SETTLING_SWEEPS, affordable / 4)
    sweeps = int(np.clip(max(affordable**0.5, settled), *plan.sweeps))
    chains = int(np.clip(round(affordable / sweeps), *plan.chains))
    draws = int(np.clip(plan.draws // (4 if unshared else 1) // chains, 1, sweeps // 3))
    thin = max(1, 2 * sweeps // (3 * draws))  # early draws are worse, but less like the last ones
    return Schedule(chains, sweeps, sweeps - draws * thin, thin)


def path_width(cells: Cells, settings: Settings) -> int:
    """About how many steps each row's path will have, at most, for an estimate of memory."""
    if settings.regions:
        return min(len(settings.regions.regions), cells.n_columns + len(cells.resolution))
    learned = cells.n_columns // finest_grain(cells.n_rows) + 1
    steps = {"factorized": 1, "learned": learned, "random": cells.n_columns}
    return steps[settings.partitions] + len(cells.resolution)
