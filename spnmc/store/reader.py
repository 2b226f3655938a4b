"""Load a run, and refuse any that could crash a kernel or give a wrong score."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field, replace

import h5py
import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import Draw
from spnmc.network.soft import SOFT_ARRAYS, SoftDraw, soft_draw
from spnmc.run.record import TRACES, ChainRecord, ChainState
from spnmc.run.run import Run
from spnmc.store.datasets import Stored
from spnmc.store.integrity.draws import require
from spnmc.store.integrity.runs import check_cells, check_draws, check_state
from spnmc.store.integrity.soft import check_soft
from spnmc.store.names import DRAW_ARRAYS, SINCE_VERSION_2, STATE_ARRAYS, STATE_EXTRAS, TABLE_ARRAYS
from spnmc.store.opening import Source, opened, reporting_damage
from spnmc.store.settings_json import settings_from_json


@dataclass
class Contents:
    """Which arrays in memory a file holds, and the chain of each of its draws and states."""

    stored: dict[str, Stored] = field(default_factory=dict)
    draw_chains: list[int] = field(default_factory=list)
    state_chains: list[int] = field(default_factory=list)


def read_run(path: str | os.PathLike[str], draws_only: bool = False) -> Run:
    """Read and verify a run. With `draws_only`, its tables and its chains' states are left unread."""
    with opened(path, os.fspath(path)) as file:
        return load(file, os.fspath(path), draws_only)[0]


def load(
    file: h5py.File, name: str, draws_only: bool = False, for_writer: bool = False
) -> tuple[Run, Contents]:
    with reporting_damage(name):
        source = Source(file, for_writer)
        run, draw_chains = _read_posterior(source)
        run, state_chains = (run, []) if draws_only else _add_states(source, run)
        return run, Contents(source.stored, draw_chains, state_chains)


def _read_posterior(source: Source) -> tuple[Run, list[int]]:
    schema = Schema.from_json(source.text("schema"))
    columns = schema.layout
    settings = settings_from_json(source.text("settings"), columns)
    provenance = json.loads(source.text("provenance"))
    require(
        isinstance(provenance, list) and all(isinstance(record, dict) for record in provenance),
        "provenance is not a list of records",
    )
    indexes = source.array("chains/index", np.int64).tolist()
    traces = source.parts("chains/trace", np.float64, source.array("chains/sweeps", np.int64), ndim=2)
    require(indexes == sorted(set(indexes)) and min(indexes, default=0) >= 0, "chains/index is out of order")
    require(
        len(traces) == len(indexes) and all(trace.shape[1] == len(TRACES) for trace in traces),
        "chains/trace does not match the chains",
    )
    draw_chains, records = _read_records(source, "draws", DRAW_ARRAYS, indexes)
    draws: dict[int, list[Draw]] = {index: [] for index in indexes}
    for index, arrays in zip(draw_chains, records, strict=True):
        draws[index].append(Draw(**arrays))
    chains = tuple(
        ChainRecord(index, None, tuple(draws[index]), trace)
        for index, trace in zip(indexes, traces, strict=True)
    )
    weights = source.array("weights", np.float64) if "weights" in source else None
    if weights is not None:
        require(
            len(weights) == len(records)
            and ((weights >= 0) & (weights <= 1)).all()
            and abs(weights.sum() - 1) < 1e-6,
            "weights are not one probability for each draw",
        )
    run = Run(
        settings, schema, chains, weights=weights, provenance=tuple(provenance), folded="folded" in source
    )
    check_draws(run.draws, columns)
    _add_soft_circuits(source, run)
    return run, draw_chains


def _add_soft_circuits(source: Source, run: Run) -> None:
    chains = {chain.index: chain for chain in run.chains}
    dtypes = {name: SoftDraw.FIELDS[name][1] for name in SOFT_ARRAYS}
    indexes, records = _read_records(source, "soft", dtypes, list(chains))
    places = source.array("soft/draw", np.int64).tolist() if indexes else []
    require(len(places) == len(indexes), "soft/draw does not match")
    for index, place, arrays in zip(indexes, places, records, strict=True):
        draws, soft = chains[index].draws, chains[index].soft
        require(max(soft, default=-1) < place < len(draws), "soft/draw is out of order or of range")
        soft[place] = soft_draw(draws[place], **arrays)
        check_soft(soft[place], draws[place], run.columns)


def _add_states(source: Source, run: Run) -> tuple[Run, list[int]]:
    cells, valid = (_read_cells(source, group, run.columns) for group in ("table", "valid"))
    state_chains, records = _read_records(source, "states", STATE_ARRAYS, [c.index for c in run.chains])
    require(len(set(state_chains)) == len(state_chains), "a chain has two states")
    states = {}
    for index, arrays in zip(state_chains, records, strict=True):
        if cells is None:
            raise SpnmcError("it has the state of a chain, but no table")
        extras = {name: arrays.pop(name) for name in STATE_EXTRAS}
        paths = source.array(f"paths/{index}", None, ndim=2)
        if paths.dtype != np.uint16:
            paths = paths.astype(np.int32, casting="safe", copy=False)
        states[index] = ChainState(Draw(**arrays), paths, **extras)
        try:
            check_state(states[index], cells, run.settings)
        except SpnmcError as error:
            raise SpnmcError(f"in the state of chain {index}, {error}") from None
    chains = tuple(replace(chain, state=states.get(chain.index)) for chain in run.chains)
    return replace(run, chains=chains, cells=cells, valid=valid), state_chains


def _read_records(
    source: Source, group: str, dtypes: dict[str, type], indexes: list[int]
) -> tuple[list[int], list[dict[str, np.ndarray]]]:
    """The chain and the arrays of each draw, or of each state."""
    if f"{group}/chain" not in source:
        return [], []
    absent: dict[str, np.ndarray] = {
        name: np.empty(0, dtypes[name]) for name in dtypes if name in SINCE_VERSION_2 and source.version < 2
    }
    dtypes = {name: dtype for name, dtype in dtypes.items() if name not in absent}
    chains = source.array(f"{group}/chain", np.int64).tolist()
    lengths = source.array(f"{group}/lengths", np.int64, ndim=2)
    require(set(chains) <= set(indexes), f"{group}/chain names a chain that does not exist")
    require(
        lengths.shape == (len(chains), len(dtypes)) and lengths[:, 0].all(), f"{group}/lengths does not match"
    )
    parts = [
        source.parts(f"{group}/{name}", dtype, sizes)
        for (name, dtype), sizes in zip(dtypes.items(), lengths.T, strict=True)
    ]
    return chains, [dict(zip(dtypes, arrays, strict=True)) | absent for arrays in zip(*parts, strict=True)]


def _read_cells(source: Source, group: str, columns: CellLayout) -> Cells | None:
    if f"{group}/ones" not in source:
        return None
    arrays = {name: source.array(f"{group}/{name}", dtype, ndim=2) for name, dtype in TABLE_ARRAYS.items()}
    cells = Cells(columns.n_binary, levels=columns.levels, resolution=columns.resolution, **arrays)
    check_cells(cells)
    return cells
