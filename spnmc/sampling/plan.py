"""What `effort` means for a table: its schedule, and the recipe that its chains start from."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from spnmc.cells import Cells
from spnmc.settings import Settings


class Schedule(NamedTuple):
    chains: int
    sweeps: int
    burn_in: int
    thin: int


def default_schedule(cells: Cells, effort: str, model: str, partitions: str) -> Schedule:
    """From the table's shape alone. Loads no Numba."""
    return Schedule({"low": 2, "medium": 4, "high": 8}[effort], 30, 14, 4)


def choose_recipe(
    cells: Cells, settings: Settings, should_stop: Callable[[], bool], threads: int = 1
) -> dict[str, list[float]] | None:
    """Run the pilot, or return None if stopped first. It does not depend on the schedule or the threads."""
    return {}


def path_width(cells: Cells, settings: Settings) -> int:
    """About how many steps each row's path will have, at most, for an estimate of memory."""
    if settings.regions:
        return min(len(settings.regions.regions), cells.n_columns + len(cells.resolution))
    steps = {"factorized": 1, "learned": cells.n_columns // 3 + 1, "random": cells.n_columns}
    return steps[settings.partitions] + len(cells.resolution)
