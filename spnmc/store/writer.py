"""Save a run, once or as a series of checkpoints."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import h5py
import numpy as np

from spnmc.errors import SpnmcError
from spnmc.network.soft import SOFT_ARRAYS
from spnmc.run.record import TRACES, ChainState
from spnmc.run.run import Run
from spnmc.store.aside import Aside
from spnmc.store.datasets import DatasetWriter
from spnmc.store.names import DRAW_ARRAYS, FORMAT, STATE_ARRAYS, STATE_EXTRAS, TABLE_ARRAYS, VERSION
from spnmc.store.opening import opened
from spnmc.store.reader import Contents, load
from spnmc.store.settings_json import settings_to_json
from spnmc.support.disclosure import FEWEST_ROWS
from spnmc.support.files import Target

# A table, or all paths together, larger than this is not compressed, so that a stop stays prompt.
LARGEST_SQUEEZED = 32 * 2**20


def write_run(run: Run, path: str | os.PathLike[str], force: bool = False) -> None:
    with RunWriter(path, force) as writer:
        writer.save(run)


class RunWriter:
    """The only writer of a run file, while it is entered. Arrays must not change once they are saved."""

    def __init__(self, path: str | os.PathLike[str], force: bool = False) -> None:
        self._target, self._may_replace = Target(path), force
        self._lock, self._reading = ExitStack(), ExitStack()
        self._previous: h5py.File | None = None
        self._contents = Contents()

    def __enter__(self) -> RunWriter:
        try:
            with ExitStack() as stack:
                stack.enter_context(self._target.locked())
                self._refuse_to_replace()
                self._lock = stack.pop_all()
        except OSError as error:
            raise SpnmcError(f"{self._target.name}: cannot be written: {error.strerror or error}") from None
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._reading.close()

    def read(self) -> Run:
        """The run now in the file, as `read_run` gives it. Later saves copy what has not changed of it."""
        run, self._contents = load(self._reopen(), self._target.name, for_writer=True)
        return run

    def save(self, run: Run) -> None:
        """Replace the file in one step. If that fails, the file stays as it was."""
        self._refuse_to_replace()
        try:
            # Off the main thread, since Ctrl-C in one of HDF5's callbacks would leave it half closed.
            with self._target.replacement() as descriptor, ThreadPoolExecutor(1) as thread:
                aside = Aside(descriptor, "r+", closefd=False)
                contents = thread.submit(self._fill, aside, run).result()
                aside.check()
        except OSError as error:
            kept = "the last good checkpoint is kept" if self._target.path.exists() else "nothing was saved"
            raise SpnmcError(
                f"{self._target.name}: cannot be written: {error.strerror or error}; {kept}"
            ) from None
        self._may_replace = True
        self._reopen()
        self._contents = contents

    def _fill(self, aside: Aside, run: Run) -> Contents:
        # From version 1.10 on, HDF5 checksums its chunk indexes too.
        with h5py.File(aside, "w", libver=("v110", "v110")) as file:
            datasets = DatasetWriter(file, self._previous, self._contents.stored, aside.check)
            contents = _write(datasets, run, self._contents)
            manifest = json.dumps(datasets.manifest)
            _write_text(datasets, "manifest", manifest)
            file.attrs["format"], file.attrs["version"] = np.bytes_(FORMAT), VERSION
            file.attrs["sha256"] = np.bytes_(hashlib.sha256(manifest.encode()).hexdigest())
        return contents

    def _reopen(self) -> h5py.File:
        self._reading.close()
        self._previous, self._contents = None, Contents()
        self._previous = self._reading.enter_context(opened(self._target.path, self._target.name))
        return self._previous

    def _refuse_to_replace(self) -> None:
        if not self._may_replace and self._target.path.exists():
            raise SpnmcError(
                f"{self._target.name} already exists: resume it, choose another name, "
                "or replace it with --force (force=True)"
            )


def _write(datasets: DatasetWriter, run: Run, old: Contents) -> Contents:
    _write_text(datasets, "settings", settings_to_json(run.settings))
    _write_text(datasets, "schema", run.schema.to_json())
    _write_text(datasets, "provenance", json.dumps(run.provenance))
    datasets.write("chains/index", [_integers(chain.index for chain in run.chains)])
    datasets.write("chains/sweeps", [_integers(chain.sweeps_done for chain in run.chains)])
    datasets.write("chains/trace", [chain.trace for chain in run.chains] or [np.empty((0, len(TRACES)))])
    if run.folded:
        datasets.write("folded", [_integers([FEWEST_ROWS])])
    if run.weights is not None:
        datasets.write("weights", [np.asarray(run.weights, np.float64)])
    for group, cells in (("table", run.cells), ("valid", run.valid)):
        if cells is not None:
            arrays = {name: getattr(cells, name) for name in TABLE_ARRAYS}
            squeeze = sum(array.nbytes for array in arrays.values()) <= LARGEST_SQUEEZED
            for name, array in arrays.items():
                datasets.write(f"{group}/{name}", [array], squeeze)
    _write_soft_circuits(datasets, run)
    return Contents(datasets.stored, _write_draws(datasets, run, old), _write_states(datasets, run, old))


def _write_draws(datasets: DatasetWriter, run: Run, old: Contents) -> list[int]:
    """New draws go after those already saved. Returns each one's chain."""
    counts = Counter({chain.index: len(chain.draws) for chain in run.chains})
    kept = old.draw_chains if Counter(old.draw_chains) <= counts else []
    chains = [*kept, *(counts - Counter(kept)).elements()]
    queues = {chain.index: iter(chain.draws) for chain in run.chains}
    _write_records(datasets, "draws", chains, [next(queues[index]).fields() for index in chains], DRAW_ARRAYS)
    return chains


def _write_soft_circuits(datasets: DatasetWriter, run: Run) -> None:
    chains = [chain.index for chain in run.chains for _ in chain.soft]
    records = [soft.fields() for chain in run.chains for soft in chain.soft.values()]
    _write_records(datasets, "soft", chains, records, SOFT_ARRAYS)
    if chains:
        datasets.write("soft/draw", [_integers(place for chain in run.chains for place in chain.soft)])


def _write_states(datasets: DatasetWriter, run: Run, old: Contents) -> list[int]:
    """Unchanged states go first, in their old order. Returns each one's chain."""
    states = {chain.index: chain.state for chain in run.chains if chain.state is not None}

    def is_unchanged(index: int) -> bool:
        stored = old.stored.get(f"paths/{index}")
        return index in states and stored is not None and stored.shared_with([states[index].paths]) == 1

    chains = list(dict.fromkeys([*filter(is_unchanged, old.state_chains), *states]))
    _write_records(datasets, "states", chains, [_arrays_of(states[index]) for index in chains], STATE_ARRAYS)
    squeeze = sum(state.paths.nbytes for state in states.values()) <= LARGEST_SQUEEZED
    for index, state in states.items():
        datasets.write(f"paths/{index}", [state.paths], squeeze)
    return chains


def _write_records(
    datasets: DatasetWriter,
    group: str,
    chains: list[int],
    records: list[dict[str, np.ndarray]],
    names: Iterable[str],
) -> None:
    if records:
        datasets.write(f"{group}/chain", [_integers(chains)])
        datasets.write(
            f"{group}/lengths", [np.array([[len(one[name]) for name in names] for one in records])]
        )
        for name in names:
            datasets.write(f"{group}/{name}", [record[name] for record in records])


def _arrays_of(state: ChainState) -> dict[str, np.ndarray]:
    return state.network.fields() | {name: getattr(state, name) for name in STATE_EXTRAS}


def _integers(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, np.int64)


def _write_text(datasets: DatasetWriter, name: str, text: str) -> None:
    datasets.write(name, [np.frombuffer(text.encode(), np.uint8)])
