"""Joining the files of a job array."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import fields, replace

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.run.record import ChainRecord
from spnmc.run.run import Run
from spnmc.run.settings import Settings
from spnmc.running.provenance import Provenance, data_hash
from spnmc.running.validation import add_draws, spaced_rows
from spnmc.running.work import Result, stacked


def merged(names: list[str], runs: Iterable[Run], provenance: Provenance) -> Run:
    """One run with every chain. Those that no part holds are left for a resume to run."""
    whole: Run | None = None
    records: dict[int, ChainRecord] = {}
    for name, run in zip(names, runs, strict=True):
        whole = run if whole is None else _joined(whole, run, f"{name} and {names[0]}")
        for record in run.chains:
            if record.state is not None and records.setdefault(record.index, record) is not record:
                raise SpnmcError(f"{name} holds chain {record.index}, and so does an earlier file")
    if whole is None or whole.cells is None:
        raise SpnmcError("there are no runs to merge")
    settings, weights = whole.settings, None
    chains = tuple(records.get(index, ChainRecord(index)) for index in range(settings.chains))
    if unfinished := sum(chain.sweeps_done < settings.sweeps for chain in chains):
        message = "spnmc: %d of the %d chains are missing or unfinished; resume the merged run to finish them"
        logging.getLogger("spnmc").warning(message, unfinished, settings.chains)
    if whole.valid is not None:
        valid = spaced_rows(whole.valid)
        weights = stacked([Result(chain, add_draws(None, chain.draws, valid)) for chain in chains])
    provenance.describe(whole.cells, settings.seed)
    return replace(whole, chains=chains, weights=weights, provenance=(*whole.provenance, provenance.record()))


def _joined(whole: Run, part: Run, both: str) -> Run:
    """`whole`, with what `part` adds beside its chains."""
    if whole.settings.left_open != part.settings.left_open:  # one was stopped before its pilot planned it
        planned = part.settings if whole.settings.left_open else whole.settings
        schedule = {name: getattr(planned, name) for name in ("sweeps", "burn_in", "thin", "left_open")}
        whole, part = (replace(run, settings=replace(run.settings, **schedule)) for run in (whole, part))
    recipes = [run.settings.recipe for run in (whole, part) if run.settings.recipe is not None]
    sweeps = max(whole.settings.sweeps, part.settings.sweeps)
    differences = {
        "training rows": _hash(whole, "cells") != _hash(part, "cells"),
        "columns": whole.schema.columns != part.schema.columns,
        "validation rows": _hash(whole, "valid") != _hash(part, "valid"),
    }
    for name in (field.name for field in fields(Settings) if field.name not in ("sweeps", "recipe")):
        differences[name] = not _is_same(getattr(whole.settings, name), getattr(part.settings, name))
    differences["pilot (were they run on different CPUs?)"] = any(other != recipes[0] for other in recipes)
    for what, differs in differences.items():
        if differs:
            raise SpnmcError(f"{both} are not parts of one run: they differ in {what}")
    settings = replace(whole.settings, recipe=recipes[0] if recipes else None, sweeps=sweeps)
    return replace(whole, settings=settings, provenance=whole.provenance + part.provenance)


def _hash(run: Run, table: str) -> str | None:
    cells = getattr(run, table)
    return None if cells is None else data_hash(cells)


def _is_same(first: object, second: object) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    return type(first) is type(second) and first == second
