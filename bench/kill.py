"""Kill a run with SIGKILL again and again, and check that nothing is lost.

`spnmc fit`, and then `spnmc resume`, is killed at a random moment after it has begun to save. Each time the
file must open. Whenever the run reaches its end it must equal the unbroken run bit for bit, and starts anew.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spnmc.run.run import Run

ROWS, COLUMNS = 2000, 24
LONGEST_LIFE = 0.7  # seconds from a process's first write to its death; it first has to load its kernels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--sweeps", type=int, default=400)
    parser.add_argument("--life", type=float, default=LONGEST_LIFE, help="raise it on a busy machine")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(
            json.dumps(kill_repeatedly(Path(folder), args.kills, args.sweeps, args.seed, args.life), indent=2)
        )


def fingerprint(run: Run) -> str:
    """A hash of every bit of the chains' states, draws and traces, and of the weights."""
    digest = hashlib.sha256()
    arrays = [] if run.weights is None else [run.weights]
    for chain in run.chains:
        arrays.append(chain.trace)
        networks = list(chain.draws)
        if state := chain.state:
            arrays += [state.paths, state.counters, state.log_prob, state.size_alpha, state.size_gamma]
            networks.append(state.network)
        arrays += [array for network in networks for array in network.fields().values()]
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def kill_repeatedly(
    folder: Path, kills: int, sweeps: int, seed: int, life: float = LONGEST_LIFE
) -> dict[str, int]:
    """Returns counts of what happened. Raises if a file does not open, or a result differs."""
    import numpy as np

    import spnmc

    rng, counts = random.Random(seed), Counter({"kills": 0, "kills_during_a_write": 0, "runs_compared": 0})
    table, path = folder / "table.npy", folder / "run.h5"
    clusters, noise = np.random.default_rng(seed).random((2, ROWS, COLUMNS))
    np.save(table, (clusters[np.arange(ROWS) % 5] < 0.5) ^ (noise < 0.1))
    options = {
        "effort": "low",
        "chains": 2,
        "sweeps": sweeps,
        "burn_in": 4,
        "thin": sweeps // 8,
        "seed": seed,
    }
    unbroken = fingerprint(spnmc.fit(table, threads=1, progress=False, **options).run)
    fit = ["fit", str(table), "-o", str(path), *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())]

    def compare_and_remove(finished: Run) -> None:
        if fingerprint(finished) != unbroken:
            raise AssertionError(f"the run differs from the unbroken one after {counts['kills']} kills")
        counts["runs_compared"] += 1
        path.unlink()

    saved_sweeps = 0
    while counts["kills"] < kills:
        command = ["resume", str(path)] if path.exists() else fit
        if was_writing := _kill(command, path, rng.uniform(0, life), threads=rng.choice((1, 2))):
            counts["kills_during_a_write"] += 1
        counts["kills"] += was_writing is not None
        if not path.exists():
            if command is not fit:
                raise AssertionError("the run file is gone")
            counts["kills_before_the_first_save"] += 1
            continue
        saved = spnmc.load(path).run
        before, saved_sweeps = saved_sweeps, sum(chain.sweeps_done for chain in saved.chains)
        if saved_sweeps < before:
            raise AssertionError("saved sweeps were lost")
        counts["kills_after_new_sweeps_were_saved"] += saved_sweeps > before and was_writing is not None
        if saved_sweeps == 2 * sweeps:
            compare_and_remove(saved)
            saved_sweeps = 0
    finished = spnmc.resume(path) if path.exists() else spnmc.fit(table, checkpoint=path, **options)
    compare_and_remove(finished.run)
    return {**counts, "files_left_behind": len(set(folder.iterdir()) - {table})}


def _kill(arguments: list[str], path: Path, life: float, threads: int) -> bool | None:
    """Whether the process died with a checkpoint half written; None if it ended by itself."""
    aside = path.with_name(f".{path.name}.tmp")
    before = _identity(path), _identity(aside)
    command = [sys.executable, "-m", "spnmc", *arguments, f"--threads={threads}", "--checkpoint-every=0.05"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            # Until it first writes it is only starting Python, and a kill would test nothing.
            while (
                process.poll() is None
                and _identity(path) == before[0]
                and _identity(aside) in (None, before[1])
            ):
                time.sleep(0.005)
            time.sleep(life)
        finally:
            process.kill()
        messages = process.communicate()[1].decode()
    if process.returncode > 0:
        raise AssertionError(f"spnmc {arguments[0]} failed: {messages}")
    return aside.exists() if process.returncode else None


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns
