"""Reading a run's progress off its ledger."""

from __future__ import annotations

import math
import time
from statistics import fmean

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.columns.schema import Schema
from spnmc.run.run import Run
from spnmc.running.progress import Progress
from spnmc.running.validation import spaced_rows
from spnmc.running.work import Ledger, Status

JACOBIAN_CELLS = 2**22  # of a larger table, evenly spaced rows stand for all


class Meter:
    def __init__(self, ledger: Ledger, run: Run, cells: Cells, valid: Cells | None) -> None:
        self._ledger, self._sweeps = ledger, run.settings.sweeps
        self._to_user_units = _mean_log_jacobian(spaced_rows(cells), run.schema)
        self._valid_to_user_units = 0.0 if valid is None else _mean_log_jacobian(valid, run.schema)
        self._at_start = sum(status.sweeps for status in ledger.statuses.values())
        self._first_move: tuple[float, float] | None = None  # the time and the sweeps, once compiling is over
        self._n_scored, self._next_scoring = 0, 0.0
        self._valid_log_prob: float | None = None

    def read(self, seconds: float) -> Progress:
        statuses = list(self._ledger.statuses.values())
        done, total = sum(status.sweeps for status in statuses), len(statuses) * self._sweeps
        log_probs = [status.log_prob for status in statuses if status.log_prob is not None]
        n_draws = sum(status.n_draws for status in statuses)
        has_time = done == total or time.monotonic() > self._next_scoring
        if self._ledger.is_scored and n_draws > self._n_scored and has_time:
            self._score(statuses, n_draws)
        return Progress(
            sweeps_done=done,
            sweeps=total,
            chains_done=sum(status.sweeps >= self._sweeps for status in statuses),
            chains=len(statuses),
            draws=n_draws,
            seconds=seconds,
            seconds_left=self._seconds_left(seconds, done, total),
            log_prob=fmean(log_probs) + self._to_user_units if log_probs else None,
            valid_log_prob=self._valid_log_prob,
        )

    def _seconds_left(self, seconds: float, done: float, total: int) -> float | None:
        if done == total:
            return 0.0
        if self._first_move is None and done > self._at_start:
            self._first_move = seconds, done
        if self._first_move is None or done <= self._first_move[1]:
            return None
        return (total - done) * (seconds - self._first_move[0]) / (done - self._first_move[1])

    def _score(self, statuses: list[Status], n_draws: int) -> None:
        began = time.monotonic()
        log_sums = [status.valid_log_sum for status in statuses if status.valid_log_sum is not None]
        mean = float(np.logaddexp.reduce(log_sums).mean()) - math.log(n_draws)
        self._valid_log_prob, self._n_scored = mean + self._valid_to_user_units, n_draws
        self._next_scoring = began + 100 * (time.monotonic() - began)  # at most 1% of the time


def _mean_log_jacobian(cells: Cells, schema: Schema) -> float:
    if not len(cells.resolution):
        return 0.0
    spaced = cells.take(slice(None, None, 1 + cells.n_rows * cells.n_columns // JACOBIAN_CELLS))
    return float(schema.log_jacobian(schema.recover(spaced)).mean())
