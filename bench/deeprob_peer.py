"""Two learners of deeprob-kit, each fitted in a process of its own under a limit on CPU time."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from bench.data import ROOT, distinct_rows, find, load_split

CPU_LIMIT = 60  # seconds, for the fit alone
SCORED_VALUES = 2**26  # deeprob-kit holds a value for each node and row
LEARNERS = {
    "XPC": {
        "method": "ensemble-xpc",
        "ensemble_dim": 40,
        "det": False,
        "sd_level": 0,
        "min_part_inst": 128,
        "conj_len": 2,
        "arity": 4,
        "alpha": 0.1,
        "random_seed": 42,
    },
    "LearnSPN": {
        "split_cols": "gvs",
        "learn_leaf": "binary-clt",
        "learn_leaf_kwargs": {"to_pc": False},
        "min_rows_slice": 1024,
        "random_state": 42,
        "verbose": False,
    },
}


def measure(directory: Path | None, name: str, learner: str) -> dict:
    """The fit's `cpu_seconds` and its `test` log-likelihood, or why there are none under `failure`."""
    folder = find(directory, f"{name}.train.data").resolve().parent
    command = [sys.executable, "-m", __name__, str(folder), name, learner]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if done.returncode == -signal.SIGPROF:
        return {"failure": f"over {CPU_LIMIT} s"}
    if done.returncode < 0:
        raise SystemExit(f"{learner} on {name} was killed by {signal.Signals(-done.returncode).name}")
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def _fit_and_score(directory: Path, name: str, learner: str) -> dict:
    from deeprob.context import ContextState
    from deeprob.spn.algorithms.inference import log_likelihood
    from deeprob.spn.learning.wrappers import learn_estimator
    from deeprob.spn.structure.leaf import Bernoulli
    from deeprob.spn.structure.node import topological_order

    train = load_split(directory, name, "train").astype(np.float32)
    width, began = train.shape[1], time.process_time()
    signal.setitimer(signal.ITIMER_PROF, CPU_LIMIT)
    try:
        root = learn_estimator(train, [Bernoulli] * width, [[0, 1]] * width, **LEARNERS[learner])
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {error}"[:200]}
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = time.process_time() - began

    distinct, counts = distinct_rows(load_split(directory, name, "test"))
    n_parts = -(-len(distinct) * len(topological_order(root)) // SCORED_VALUES)
    with ContextState(check_spn=False):
        scores = [log_likelihood(root, rows.astype(np.float32)) for rows in np.array_split(distinct, n_parts)]
    mean = float(np.average(np.concatenate(scores).ravel().astype(float), weights=counts))
    return {"cpu_seconds": seconds, "test": mean} if np.isfinite(mean) else {"failure": f"scores {mean}"}


if __name__ == "__main__":
    print(json.dumps(_fit_and_score(Path(sys.argv[1]), *sys.argv[2:])))
