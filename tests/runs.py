"""Small runs, ways to stop them at a chosen step, and a comparison of them bit for bit."""

from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import numpy as np

from spnmc.running.stopping import Stop
from spnmc.sampling import chain

SMALL = {"effort": "low", "chains": 2, "sweeps": 6, "burn_in": 2, "thin": 2, "seed": 1, "threads": 1}
GRAPH = {
    "partitions": [[["a", "b", "c"], ["d", "colour", "size"]], [["a", "b"], "c", ["d", "colour", "size"]]],
    "weights": [2, 1],
}


def binary_table(n_rows=100, n_columns=8, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(0).random((3, n_columns)) < 0.5
    return (centres[rng.integers(3, size=n_rows)] ^ (rng.random((n_rows, n_columns)) < 0.1)).astype(np.uint8)


def mixed_table(n_rows=100, seed=0):
    """Binary, categorical and real columns, with a tenth of the cells missing."""
    rng, bits = np.random.default_rng(seed), binary_table(n_rows, 4, seed)
    columns = dict(zip("abcd", bits.T.tolist(), strict=True))
    columns["colour"] = np.array(["red", "green", "blue"])[bits[:, 0] + bits[:, 2]].tolist()
    columns["size"] = (3 * bits[:, 1] + rng.normal(size=n_rows)).tolist()
    return {name: [None if rng.random() < 0.1 else cell for cell in cells] for name, cells in columns.items()}


@contextmanager
def after_step(action):
    """Call `action(steps so far, chain)` after each step, which is then one batch on any machine."""
    step, steps = chain.Chain.step, count(1)

    def counted_step(self, *arguments):
        step(self, *arguments)
        action(next(steps), self)

    with patch.object(chain.Chain, "step", counted_step), patch.object(chain, "STEP_SECONDS", 0.0):
        yield


@contextmanager
def out_of_time_when(condition):
    """The time limit passes after the first step at which `condition(steps so far, chain)` holds."""
    reached = []

    def should_stop(self):
        if reached:
            self.request("max_time")
        return self.reason is not None

    def note(steps, running):
        if condition(steps, running):
            reached.append(steps)

    with after_step(note), patch.object(Stop, "__call__", should_stop):
        yield


def out_of_time_at(sweeps, index=0):
    return out_of_time_when(lambda _, running: running.index == index and running.progress >= sweeps)
