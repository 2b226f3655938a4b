"""The pilot: a short chain of each style on some training rows, judged on other training rows."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.run.plan import EFFORT, affordable_sweeps
from spnmc.run.record import TRACES, ChainRecord
from spnmc.run.settings import Settings
from spnmc.run.styles import Recipe, Style, candidate_styles, recipe_of
from spnmc.run.work import network_work, row_work
from spnmc.sampling.chain import Chain
from spnmc.support.mixing import mixture_weights

SWEEPS, BURN_IN, THIN = 10, 4, 3
FEWEST_ROWS, MOST_ROWS = 1000, 30_000
TOO_FEW_ROWS = 50
SMALLEST_SHARE = 0.1
DOUBT, HEDGE = 0.02, 0.25  # nats a cell for each e-fold of rows that the pilot lacks; and a share
CROWDED_WORK = 0.4  # a sweep's work grows as this power of the start's clusters
PILOT_INDEX = 2**20  # past every chain's
PROBE_CHAINS, PROBE_SWEEPS = 2, 64
PROBED_FROM = 1700  # affordable sweeps; with fewer, chains could not be much longer anyway
DISCRETE_PROBED_FROM = 9600  # on a dearer discrete table, more starts are worth more than more sweeps
LEAST_RISE = 0.01  # nats a row, from a probe's second quarter to its second half


class _Stopped(Exception):
    pass


def choose_recipe(
    cells: Cells, settings: Settings, should_stop: Callable[[], bool], threads: int = 1
) -> Recipe | None:
    """None if stopped first. The result depends on neither the schedule nor the threads."""
    effort = EFFORT[settings.effort]
    styles = candidate_styles(cells, effort.work)
    if not effort.pilot_work or settings.partitions != "learned" or cells.n_rows < TOO_FEW_ROWS:
        return recipe_of(styles[:3], np.array([0.5, 0.3, 0.2]))
    try:
        with ThreadPoolExecutor(threads) as pool:
            return _Pilot(cells, replace(settings, sampler="gibbs"), should_stop, pool).recipe(styles)
    except _Stopped:
        return None


@dataclass
class _Pilot:
    cells: Cells
    settings: Settings
    should_stop: Callable[[], bool]
    pool: Executor

    def recipe(self, styles: list[Style]) -> Recipe:
        cells, effort = self.cells, EFFORT[self.settings.effort]
        work, crowding = effort.pilot_work, effort.crowding
        affordable = work / (len(styles) * SWEEPS * row_work(cells))
        n_rows = min(cells.n_rows, int(np.clip(affordable, FEWEST_ROWS, MOST_ROWS)))
        repeats = int(np.clip(affordable / n_rows, 1, work / 2.5))
        jobs = [self.pool.submit(self._trial, style, n_rows, i) for style in styles for i in range(repeats)]
        scores, works = zip(*(job.result() for job in jobs), strict=True)
        log_prob = np.reshape(scores, (len(styles), -1))
        doubt = DOUBT * cells.n_columns * np.log(cells.n_rows / n_rows)
        shares = _hedged(_shares(log_prob), styles, log_prob.mean(axis=1), doubt)
        # A table's shape tells the cost of its discrete cells well, but not that of its real ones.
        found = {}
        if len(cells.resolution):
            styles = [style._replace(clusters=crowding * style.clusters) for style in styles]
            found["work"] = np.reshape(works, (-1, repeats)).mean(axis=1) * crowding**CROWDED_WORK
        rising = np.full(len(styles), float(self._rises(recipe_of(styles, shares, **found))))
        return recipe_of(styles, shares, **found, rising=rising)

    def _trial(self, style: Style, n_rows: int, repeat: int) -> tuple[np.ndarray, float]:
        """The log-probabilities of the held-out rows, and the work of a row of the whole table."""
        seeds = np.random.SeedSequence(self.settings.seed, spawn_key=(PILOT_INDEX, repeat))
        rows = np.random.default_rng(seeds).choice(self.cells.n_rows, n_rows, replace=False)
        held_out, training = self.cells.take(rows[: n_rows // 5]), self.cells.take(rows[n_rows // 5 :])
        alone = recipe_of([style], np.ones(1))
        draws = self._run(training, repeat, sweeps=SWEEPS, burn_in=BURN_IN, thin=THIN, recipe=alone).draws
        scores = [Circuit(draw, CellLayout.of(training)).log_prob(held_out) for draw in draws]
        work = network_work(draws[-1], training, self.cells.n_rows / training.n_rows)
        return np.logaddexp.reduce(scores), work

    def _rises(self, recipe: Recipe) -> bool:
        """Whether the likelihood may rise after the usual sweeps. With real cells it nearly always does."""
        if self.settings.model != "dag":  # its sweeps grow dearer as they go
            return False
        has_reals = "work" in recipe
        least = PROBED_FROM if has_reals else DISCRETE_PROBED_FROM
        if affordable_sweeps(self.cells, self.settings.effort, recipe) < least:
            return has_reals
        schedule = {"sweeps": PROBE_SWEEPS, "burn_in": PROBE_SWEEPS, "recipe": recipe}
        jobs = [self.pool.submit(self._run, self.cells, i, **schedule) for i in range(PROBE_CHAINS)]
        traces = np.array([job.result().trace for job in jobs])[:, :, TRACES.index("log_prob")]
        _, early, *late = np.split(traces, 4, axis=1)
        # Sweeps are far from independent, so the noise of a mean is taken as half that of one sweep.
        return bool(np.mean(late) - early.mean() + np.hstack(late).std(axis=1).mean() > LEAST_RISE)

    def _run(self, cells: Cells, number: int, **changes: Any) -> Chain:
        chain = Chain(cells, replace(self.settings, **changes), ChainRecord(PILOT_INDEX + 1 + number))
        while not chain.finished:
            if self.should_stop():
                raise _Stopped
            chain.step()
        return chain


def _shares(log_prob: np.ndarray) -> np.ndarray:
    """The styles' best mixture, sharpened, since a second chain of a good style helps too."""
    weights = mixture_weights(log_prob, rounds=100)
    shares = weights**2 / (weights**2).sum()
    return np.where(shares >= min(SMALLEST_SHARE, shares.max()), shares, 0.0)


def _hedged(shares: np.ndarray, styles: list[Style], fits: np.ndarray, doubt: float) -> np.ndarray:
    """Independent leaves gain more from further rows than joint ones, so on a near miss they keep a share."""
    is_joint = np.array([style.joint > 0 for style in styles])
    best = np.flatnonzero(~is_joint)[fits[~is_joint].argmax()]
    if fits[best] <= fits.max() - doubt or shares[~is_joint].sum() >= HEDGE * shares.sum():
        return shares
    hedged = shares * is_joint * (1 - HEDGE) / shares[is_joint].sum()
    hedged[best] = HEDGE
    return hedged
