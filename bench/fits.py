"""Timed fits through the public interface: one thread, one seed, kernels already loaded."""

from __future__ import annotations

import time
from functools import cache

import numpy as np

from bench.data import distinct_rows

SEED = 0


@cache
def warm_up() -> None:
    """Compile the kernels, or load them from their cache."""
    import spnmc

    rows = np.random.default_rng(SEED).integers(2, size=(200, 24), dtype=np.uint8)
    for table in rows, np.random.default_rng(SEED).normal(size=(200, 3)).cumsum(axis=1):
        spnmc.fit(table, effort="low", chains=2, seed=SEED, threads=1, valid=table, progress=False)


def timed_fit(train: np.ndarray, **options):
    """The posterior, and the CPU seconds of the whole call."""
    import spnmc

    warm_up()
    began = time.process_time()
    posterior = spnmc.fit(train, **{"seed": SEED, "threads": 1, "progress": False, **options})
    return posterior, time.process_time() - began


def mean_log_prob(posterior, rows: np.ndarray) -> float:
    distinct, counts = distinct_rows(rows)
    return float(np.average(posterior.log_prob(distinct, threads=1), weights=counts))
