"""The commands that run the sampler, or draw from its prior."""

from __future__ import annotations

import logging
from argparse import Namespace
from typing import Any

import spnmc
from spnmc import api
from spnmc.cli.files import protect, protect_file, read_options, write_rows
from spnmc.cli.flags import one_or_all
from spnmc.posterior.posterior import Posterior
from spnmc.posterior.summary import progress


def fit(args: Namespace) -> None:
    protect_file(args.output, True, args.table, args.valid, args.partitions)  # the writer guards the rest
    posterior = api.fit(
        args.table,
        checkpoint=args.output,
        kinds=dict(args.kind or ()),
        bounds={
            column: (None if low == "none" else low, None if high == "none" else high)
            for column, low, high in args.bounds or ()
        },
        **_same(args, "effort", "valid", "chains", "burn_in", "thin", "batch_size", "chain"),
        **_model(args),
        **_running(args),
    )
    _tell_saved(posterior, args.output)


def resume(args: Namespace) -> None:
    protect_file(args.output, True, args.more_rows)
    posterior = api.resume(args.run, **_same(args, "more_rows", "output", "seed"), **_running(args))
    _tell_saved(posterior, args.output or args.run)


def merge(args: Namespace) -> None:
    protect_file(args.output, True, *args.runs)
    _tell_saved(api.merge(args.runs, args.output, force=args.force), args.output)


def simulate(args: Namespace) -> None:
    protect(args.output, args.force, args.partitions)
    write_rows(args.output, spnmc.simulate(args.rows, args.columns, **_model(args)))


def _same(args: Namespace, *names: str) -> dict[str, Any]:
    """The options that Python spells as the command line does."""
    return {name: getattr(args, name) for name in names}


def _model(args: Namespace) -> dict[str, Any]:
    leaf_prior = one_or_all(args.leaf_prior) if args.leaf_prior else dict(args.column_prior or ()) or None
    return _same(args, "model", "partitions", "alpha", "gamma", "seed") | {"leaf_prior": leaf_prior}


def _running(args: Namespace) -> dict[str, Any]:
    same = _same(args, "sweeps", "sampler", "threads", "max_time", "checkpoint_every", "progress", "force")
    return same | {"executor": args.scheduler, "read_options": read_options(args)}


def _tell_saved(posterior: Posterior, path: str) -> None:
    if not posterior.run.provenance[-1].get("stopped"):  # else the last line stays the command that resumes
        logging.getLogger("spnmc").info("saved %s: %s", path, progress(posterior.run))
