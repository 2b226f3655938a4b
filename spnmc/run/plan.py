"""What `effort` means for a table of a given shape. Loads no Numba."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.run.settings import Settings
from spnmc.run.styles import Recipe, finest_grain
from spnmc.run.work import ROWS_TO_FILL_LANES, row_work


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
    long_chains: int  # the most of each, where the traces still rise
    long_sweeps: int
    crowding: float = 1.0  # with real cells, times the pilot's clusters: many chains can smooth finer ones


START_SWEEPS = 3  # what a chain's start costs
SETTLING_SWEEPS = 12  # a shorter chain is still improving fast, so four chains get these first

EFFORT = {
    "low": Effort(2.5, 0.0, (6, 16), (2, 4), 12, 4, 16),
    "medium": Effort(36.0, 5.0, (10, 28), (4, 20), 80, 8, 600),
    "high": Effort(130.0, 10.0, (16, 60), (6, 80), 200, 16, 1200, 3.0),
}

CIRCUITS_PER_DRAW = {"medium": 3 / 8, "high": 1 / 2}  # of soft ones
# Among few chains every draw counts, unless the table is so long that a chain's draws hardly differ.
FEWEST_CHAINS, LONG_TABLE = 8, 50_000
MORE_CHAINS = 1.5  # a soft circuit stands for several draws of its chain, but not for another chain


def has_soft_circuits(cells: Cells, settings: Settings) -> bool:
    return (
        settings.effort in CIRCUITS_PER_DRAW
        and settings.model == "dag"
        and settings.partitions != "random"
        and not len(cells.resolution)
        and (settings.chains >= FEWEST_CHAINS or cells.n_rows >= LONG_TABLE)
    )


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
    return _with_draws(chains, sweeps, plan.draws // (4 if unshared else 1))


def _with_draws(chains: int, sweeps: int, most_draws: int, kept: float = 2 / 3) -> Schedule:
    draws = int(np.clip(most_draws // chains, 1, sweeps // 3))
    thin = max(1, int(kept * sweeps / draws + 1e-9))  # early draws are worse, but less like the last ones
    return Schedule(chains, sweeps, sweeps - draws * thin, thin)


def affordable_sweeps(cells: Cells, effort: str, recipe: Recipe) -> float:
    """Of all chains together, by the work that the pilot found for each style."""
    work = np.dot(recipe["share"], recipe["work"]) if "work" in recipe else row_work(cells)
    return EFFORT[effort].work / (max(cells.n_rows, ROWS_TO_FILL_LANES) * work)


def after_the_pilot(settings: Settings, cells: Cells, recipe: Recipe) -> Settings:
    """With the recipe. What the user left open goes to longer chains if traces rose, or else to more."""
    plan, is_open = EFFORT[settings.effort], settings.left_open
    settings = replace(settings, recipe=recipe, left_open="")
    if not is_open:
        return settings
    if not any(recipe.get("rising", ())):
        is_spread = (
            is_open == "all" and settings.chains >= FEWEST_CHAINS and has_soft_circuits(cells, settings)
        )
        return replace(settings, **_over_more_chains(settings)._asdict()) if is_spread else settings
    affordable = affordable_sweeps(cells, settings.effort, recipe)
    chains = int(np.clip(round(affordable**0.5 / 2), plan.chains[0], plan.long_chains))
    sweeps = int(np.clip(affordable / chains - START_SWEEPS, plan.sweeps[0], plan.long_sweeps))
    draws = _with_draws(chains, sweeps, plan.draws * min(sweeps, 60) // 60, kept=1 / 2)
    return replace(
        settings, **draws._replace(chains=chains if is_open == "all" else settings.chains)._asdict()
    )


def _over_more_chains(settings: Settings) -> Schedule:
    """The same work, and about as many draws."""
    chains = round(MORE_CHAINS * settings.chains)
    sweeps = round((settings.sweeps + START_SWEEPS) / MORE_CHAINS) - START_SWEEPS
    n_draws = settings.chains * ((settings.sweeps - settings.burn_in) // settings.thin)
    return _with_draws(chains, sweeps, max(2 * chains, n_draws), kept=1 / 2)


def path_width(cells: Cells, settings: Settings) -> int:
    """About how many steps each row's path will have, at most, for an estimate of memory."""
    if settings.regions:
        return min(len(settings.regions.regions), cells.n_columns + len(cells.resolution))
    learned = cells.n_columns // finest_grain(cells.n_rows) + 1
    steps = {"factorized": 1, "learned": learned, "random": cells.n_columns}
    return steps[settings.partitions] + len(cells.resolution)
