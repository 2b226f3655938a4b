"""What may change when a run goes on: its length, its seed and sampler, and its rows."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from spnmc.cells.rows import concatenate
from spnmc.errors import SpnmcError
from spnmc.run import options
from spnmc.run.plan import Schedule
from spnmc.run.record import COUNTERS, ChainRecord, ChainState
from spnmc.run.run import Run
from spnmc.run.settings import SAMPLERS
from spnmc.running.new_labels import read_more_rows
from spnmc.running.provenance import Provenance
from spnmc.support.arguments import chosen_seed, one_of, whole_number
from spnmc.table import ReadOptions

_RANDOM_STATE, _SPAN = COUNTERS.index("random_state"), COUNTERS.index("span")
_ROWS_ADDED = "rows_added_after_sweep"


def extended(run: Run, sweeps: int | None) -> Run:
    if sweeps is not None:
        sweeps = whole_number("sweeps", sweeps, 1, options.MOST_SWEEPS)
        begun = max(c.sweeps_done + bool(c.state and c.state.counters[_SPAN]) for c in run.chains)
        if sweeps < begun:
            raise SpnmcError(f"sweeps={sweeps} is each chain's total, and this run is already at {begun}")
        options.require_a_draw(sweeps, run.settings.burn_in, run.settings.thin)
        run = replace(run, settings=replace(run.settings, sweeps=sweeps, left_open=""))
    if all(chain.sweeps_done == run.settings.sweeps for chain in run.chains):
        message = "spnmc: all %d sweeps are done; give a larger total of sweeps to extend the run"
        logging.getLogger("spnmc").warning(message, run.settings.sweeps)
    return run


def forked(run: Run, seed: int | None, sampler: str | None) -> Run:
    """The draws so far stay: every sampler has the same posterior."""
    if sampler is not None:
        sampler = one_of("sampler", sampler, SAMPLERS)
        run = replace(run, settings=replace(run.settings, sampler=sampler))
    if seed is not None:
        seed = chosen_seed(seed)
        chains = tuple(_reseeded(chain, seed) for chain in run.chains)
        run = replace(run, settings=replace(run.settings, seed=seed), chains=chains)
    return run


def _reseeded(chain: ChainRecord, seed: int) -> ChainRecord:
    if chain.state is None:
        return chain
    stream = np.random.SeedSequence(seed, spawn_key=(chain.index, chain.sweeps_done))
    counters = chain.state.counters.copy()
    counters[_RANDOM_STATE] = np.random.default_rng(stream).integers(2**63)
    return replace(chain, state=replace(chain.state, counters=counters))


def with_more_rows(
    run: Run, rows: Any, read_options: ReadOptions | None, sweeps: int | None, provenance: Provenance
) -> Run:
    """Each chain keeps its state and its trace, and then follows the old schedule once more."""
    run, new = read_more_rows(run, rows, read_options)
    assert run.cells is not None
    settings, done = run.settings, max(chain.sweeps_done for chain in run.chains)
    earlier = max((record.get(_ROWS_ADDED, 0) for record in run.provenance), default=0)
    earlier = min(earlier, settings.burn_in)
    further = Schedule(settings.chains, settings.sweeps - earlier, settings.burn_in - earlier, settings.thin)
    if sweeps is not None:
        if whole_number("sweeps", sweeps, 1, options.MOST_SWEEPS) <= done:
            raise SpnmcError(
                f"sweeps={sweeps} is each chain's total: new rows need more than the {done} done"
            )
        given = options.with_schedule(settings, further, sweeps=int(sweeps) - done)
        further = Schedule(given.chains, given.sweeps, given.burn_in, given.thin)
    provenance.facts[_ROWS_ADDED] = done
    return replace(
        run,
        settings=replace(
            settings,
            sweeps=done + further.sweeps,
            burn_in=done + further.burn_in,
            thin=further.thin,
            left_open="",
        ),
        chains=tuple(
            replace(c, state=c.state and _lengthened(c.state, new.n_rows), draws=()) for c in run.chains
        ),
        cells=concatenate([run.cells, new]),
        weights=None,
    )


def _lengthened(state: ChainState, n_new_rows: int) -> ChainState:
    """With the new rows not yet seated, and the pass in hand dropped, since it does not visit them."""
    counters = np.zeros_like(state.counters)
    counters[_RANDOM_STATE] = state.counters[_RANDOM_STATE]
    paths = np.pad(state.paths, ((0, n_new_rows), (0, 0)))
    return replace(state, paths=paths, counters=counters, log_prob=np.zeros(1))
