"""The pilot: a short chain of each style on some training rows, judged on other training rows."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.run.plan import EFFORT, row_work
from spnmc.run.record import ChainRecord
from spnmc.run.settings import Settings
from spnmc.run.styles import Recipe, Style, candidate_styles, recipe_of
from spnmc.sampling.chain import Chain
from spnmc.support.mixing import mixture_weights

SWEEPS, BURN_IN, THIN = 10, 4, 3
FEWEST_ROWS, MOST_ROWS = 1000, 30_000
TOO_FEW_ROWS = 50
SMALLEST_SHARE = 0.1
PILOT_INDEX = 2**20  # past every chain's


def choose_recipe(
    cells: Cells, settings: Settings, should_stop: Callable[[], bool], threads: int = 1
) -> Recipe | None:
    """None if stopped first. The result depends on neither the schedule nor the threads."""
    styles = candidate_styles(cells.n_rows, cells.n_columns, len(cells.resolution) > 0)
    work = EFFORT[settings.effort].pilot_work
    if not work or settings.partitions != "learned" or cells.n_rows < TOO_FEW_ROWS:
        return recipe_of(styles[:3], np.array([0.5, 0.3, 0.2]))

    affordable = work / (len(styles) * SWEEPS * row_work(cells))
    n_rows = min(cells.n_rows, int(np.clip(affordable, FEWEST_ROWS, MOST_ROWS)))
    repeats = int(np.clip(affordable / n_rows, 1, work / 2.5))

    def held_out_scores(style: Style, repeat: int) -> np.ndarray | None:
        rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(PILOT_INDEX, repeat)))
        rows = rng.choice(cells.n_rows, n_rows, replace=False)
        held_out, training = cells.take(rows[: n_rows // 5]), cells.take(rows[n_rows // 5 :])
        alone = recipe_of([style], np.ones(1))
        trial = replace(settings, sampler="gibbs", sweeps=SWEEPS, burn_in=BURN_IN, thin=THIN, recipe=alone)
        chain = Chain(training, trial, ChainRecord(PILOT_INDEX + 1 + repeat))
        while not chain.finished:
            if should_stop():
                return None
            chain.step()
        return np.logaddexp.reduce(
            [Circuit(draw, CellLayout.of(cells)).log_prob(held_out) for draw in chain.draws]
        )

    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(held_out_scores, style, repeat) for style in styles for repeat in range(repeats)]
        scores = [job.result() for job in jobs]
    if any(score is None for score in scores):
        return None
    return recipe_of(styles, _shares(np.array(scores).reshape(len(styles), -1)))


def _shares(log_prob: np.ndarray) -> np.ndarray:
    """The styles' best mixture, sharpened, since a second chain of a good style helps too."""
    weights = mixture_weights(log_prob, rounds=100)
    shares = weights**2 / (weights**2).sum()
    return np.where(shares >= min(SMALLEST_SHARE, shares.max()), shares, 0.0)
