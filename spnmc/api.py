"""`fit`, `resume` and `merge`. docs/long-runs.md is their manual."""

from __future__ import annotations

import logging
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from spnmc.cells.rows import Cells
from spnmc.columns.infer import Bounds, Kinds
from spnmc.columns.reading import read_cells
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError
from spnmc.posterior.posterior import Posterior
from spnmc.run import options, plan
from spnmc.run.early import scoreable
from spnmc.run.options import Concentration
from spnmc.run.record import ChainRecord
from spnmc.run.run import Run
from spnmc.run.settings import EFFORTS, MODELS, SAMPLERS
from spnmc.running import continuation, joining
from spnmc.running.controls import Controls
from spnmc.running.progress import Reporter
from spnmc.running.provenance import Provenance
from spnmc.running.runner import Runner
from spnmc.store import RunWriter, read_run
from spnmc.support.arguments import one_of, whole_number
from spnmc.table import ReadOptions

FilePath = str | os.PathLike[str]

log = logging.getLogger("spnmc")


def fit(
    data: Any,
    model: str = "dag",
    sampler: str = "gibbs",
    partitions: Any = "learned",
    effort: str = "medium",
    alpha: Concentration = None,
    gamma: Concentration = None,
    leaf_prior: Any = None,
    chains: int | None = None,
    sweeps: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    max_time: float | None = None,
    valid: Any = None,
    checkpoint: FilePath | None = None,
    progress: Reporter | bool | None = None,
    *,
    kinds: Kinds = None,
    bounds: Bounds = None,
    read_options: ReadOptions | None = None,
    force: bool = False,
    checkpoint_every: float | None = None,
    executor: Any = None,
    chain: int | None = None,
    batch_size: int | None = None,
) -> Posterior:
    """Learn a posterior over sum-product networks from an array, a data frame or a file.

    `alpha`, `gamma` and `leaf_prior` are inferred unless given. `chains`, `sweeps`, `burn_in` and `thin`
    follow from `effort` unless given. `valid` holds rows on which the chains are weighed. `checkpoint` is
    a run file, saved as the fit goes; only `force` overwrites one. `chain` runs one chain, for `merge`.
    `kinds` and `bounds`, as {column: (low, high)}, override what is inferred of the columns.

    After `max_time` seconds it returns the work so far. Ctrl-C and SIGTERM save it, and then raise
    `Interrupted` or `Terminated`. The last of `run.provenance` says under "stopped" what stopped it.
    """
    provenance, controls = (
        Provenance("fit"),
        Controls(threads, max_time, checkpoint_every, progress, executor),
    )
    one_of("model", model, MODELS)
    one_of("sampler", sampler, SAMPLERS)
    one_of("effort", effort, EFFORTS)
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1, options.LARGEST_BATCH)
    if chain is not None and seed is None:
        raise SpnmcError("chain needs a seed: the same one in every task, so that their files can be merged")
    with _writer(checkpoint, force) as writer:
        schema, cells = read_training(data, kinds, options=read_options, bounds=bounds)
        settings = options.model_settings(schema, model, partitions, alpha, gamma, leaf_prior, seed)
        default = plan.default_schedule(cells, effort, model, settings.partitions)
        settings = options.with_schedule(settings, default, chains, sweeps, burn_in, thin)
        settings = replace(settings, sampler=sampler, effort=effort, batch_size=batch_size)
        if sweeps is burn_in is thin is None:
            settings = replace(settings, left_open="all" if chains is chain is None else "length")
        last = settings.chains - 1
        indices = range(last + 1) if chain is None else [whole_number("chain", chain, 0, last)]
        run = Run(
            settings, schema, tuple(map(ChainRecord, indices)), cells, _valid(valid, schema, read_options)
        )
        for line in schema.describe():
            log.info("%s", line)
        for notice in schema.notices:
            log.warning("spnmc: %s", notice)
        return Runner(run, controls, provenance).run(writer, checkpoint)


def resume(
    path: FilePath | Posterior,
    sweeps: int | None = None,
    more_rows: Any = None,
    output: FilePath | None = None,
    seed: int | None = None,
    sampler: str | None = None,
    *,
    threads: int | None = None,
    max_time: float | None = None,
    progress: Reporter | bool | None = None,
    read_options: ReadOptions | None = None,
    force: bool = False,
    checkpoint_every: float | None = None,
    executor: Any = None,
) -> Posterior:
    """Finish a run, or extend it to `sweeps` in all. `path` is its file, or a posterior in memory.

    The file is updated, unless `output` names another. A new `seed` or `sampler` forks the run, and so needs
    that. `more_rows` joins the table: the old draws are dropped, and a further burn-in gives new ones.
    """
    provenance = Provenance("resume")
    controls = Controls(threads, max_time, checkpoint_every, progress, executor)
    target, in_place = output, False
    if not isinstance(path, Posterior) and (output is None or _is_same_file(path, output)):
        if seed is not None or sampler is not None:
            raise SpnmcError("a new seed or sampler forks the run: name another file with -o (output=)")
        target, in_place = path, True
    with _writer(target, force or in_place) as writer:
        run = continuation.forked(_whole_run(path, writer if in_place else None), seed, sampler)
        if more_rows is None:
            run = continuation.extended(run, sweeps)
        else:
            run = continuation.with_more_rows(run, more_rows, read_options, sweeps, provenance)
        runner = Runner(run, controls, provenance)
        del run  # so that each old state is freed when its chain moves on
        return runner.run(writer, target)


def merge(paths: Any, output: FilePath | None = None, *, force: bool = False) -> Posterior:
    """Join runs (files or posteriors) that hold different chains of one fit, and save that as `output`."""
    provenance = Provenance("merge")
    sources = [paths] if isinstance(paths, str | os.PathLike | Posterior) else list(paths)
    names = [f"run {i}" if isinstance(source, Posterior) else str(source) for i, source in enumerate(sources)]
    with _writer(output, force) as writer:
        run = joining.merged(names, map(_whole_run, sources), provenance)
        if writer is not None:
            writer.save(run)
    return Posterior(scoreable(run))


def _writer(path: FilePath | None, force: bool) -> AbstractContextManager[RunWriter | None]:
    if not isinstance(path, str | os.PathLike | None):
        raise SpnmcError(f"a run file is named by its path, not by {path!r:.60}")
    return nullcontext() if path is None else RunWriter(path, force=force)


def _is_same_file(first: FilePath, second: FilePath) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _valid(rows: Any, schema: Schema, read_options: ReadOptions | None) -> Cells | None:
    cells = None if rows is None else read_cells(rows, schema, options=read_options)
    if cells is not None and not cells.n_rows:
        raise SpnmcError("the validation table has no rows")
    return cells


def _whole_run(source: FilePath | Posterior, writer: RunWriter | None = None) -> Run:
    """A file's own writer reads it, so that it can copy what does not change."""
    run = source.run if isinstance(source, Posterior) else writer.read() if writer else read_run(source)
    if run.cells is None:
        name = "this posterior" if isinstance(source, Posterior) else os.fspath(source)
        raise SpnmcError(f"{name} holds draws only; resuming and merging need the full run file")
    return run
