"""The commands that ask a posterior questions. Those on rows hold one slab of them at a time."""

from __future__ import annotations

import json
import logging
import math
import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.cli.conditions import parse_conditions
from spnmc.cli.files import STANDARD_OUTPUT, is_same_file, protect, protect_file, reading, write_rows
from spnmc.errors import SpnmcError
from spnmc.loading import load
from spnmc.support.arguments import chosen_seed, whole_number
from spnmc.table import Table
from spnmc.table.source import MAX_ROWS

MOST_IMPUTATIONS = 1000


@dataclass
class _Moments:
    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of deviations from the mean

    def add(self, values: np.ndarray) -> None:
        if len(values):
            shift, share = float(values.mean()) - self.mean, len(values) / (self.count + len(values))
            self.squares += float(values.var()) * len(values) + shift**2 * self.count * share
            self.mean += shift * share
            self.count += len(values)

    @property
    def standard_error(self) -> float | None:
        return math.sqrt(self.squares / (self.count - 1) / self.count) if self.count > 1 else None


def score(args: Namespace) -> None:
    if args.spread and args.output is None:
        raise SpnmcError("--spread is a figure for each row: name a file for them with -o")
    protect(args.output, args.force, args.run, args.table)
    posterior, moments = load(args.run, draws_only=True), _Moments()

    def parts() -> Iterator[dict[str, np.ndarray]]:
        for part in posterior.iter_log_prob(args.table, args.given, spread=args.spread, **reading(args)):
            columns = dict(zip(("log_prob", "spread"), part if args.spread else [part], strict=False))
            moments.add(columns["log_prob"])
            yield columns
        if not moments.count:
            raise SpnmcError(f"{args.table}: the table has no rows")

    if args.output is None:
        deque(parts(), maxlen=0)
    else:
        write_rows(args.output, parts())
    error = moments.standard_error
    summary = f"mean log-probability {moments.mean:.4f} nats over {moments.count:,} rows"
    summary += "" if error is None else f" (standard error {error:.4f})"
    if args.json:
        summary = json.dumps({"mean_log_prob": moments.mean, "rows": moments.count, "standard_error": error})
    print(summary, file=sys.stderr if args.output == "-" else sys.stdout)


def impute(args: Namespace) -> None:
    reads_again = args.confidence is not None or args.imputations is not None
    if reads_again and os.path.exists(args.table) and not os.path.isfile(args.table):
        raise SpnmcError(f"{args.table}: --confidence and --imputations need a file that can be read again")
    if args.imputations is not None:
        return _impute_several(args)
    if args.seed is not None:
        raise SpnmcError("--seed is for sampled imputations: give --imputations too")
    _protect_filled(args)
    filled = partial(load(args.run, draws_only=True).iter_impute, args.table, **reading(args))
    if args.confidence is not None:  # first, since the table may be filled in place
        protect_file(args.confidence, args.force, args.run, args.table)
        if args.output and is_same_file(args.confidence, args.output):
            raise SpnmcError(f"{args.output} is named by both -o and --confidence")
        write_rows(args.confidence, (confidence for _, confidence in filled(confidence=True)))
    write_rows(args.output, filled())


def _impute_several(args: Namespace) -> None:
    count = whole_number("--imputations", args.imputations, 1, MOST_IMPUTATIONS)
    if args.output in STANDARD_OUTPUT:
        raise SpnmcError("--imputations writes several files: give -o OUT.csv, for OUT-1.csv and so on")
    ending = Path(args.output.removesuffix(".gz")).suffix + ".gz" * args.output.endswith(".gz")
    paths = [f"{args.output.removesuffix(ending)}-{number}{ending}" for number in range(1, count + 1)]
    for path in paths:
        protect(path, args.force, args.run, args.table)
    posterior = load(args.run, draws_only=True)
    seeds = np.random.SeedSequence(chosen_seed(args.seed)).generate_state(count).tolist()
    for path, seed in zip(paths, seeds, strict=True):
        parts = posterior.iter_impute(args.table, imputations=1, seed=seed, **reading(args))
        write_rows(path, (table for (table,) in parts))


def complete(args: Namespace) -> None:
    _protect_filled(args)
    write_rows(args.output, load(args.run, draws_only=True).iter_complete(args.table, **reading(args)))


def _protect_filled(args: Namespace) -> None:
    if (
        args.output
        and not args.force
        and os.path.isfile(args.table)
        and is_same_file(args.output, args.table)
    ):
        raise SpnmcError(
            f"{args.output} would lose which cells were missing: give --force to fill it in place"
        )
    protect(args.output, args.force, args.run)


def predict(args: Namespace) -> None:
    protect(args.output, args.force, args.run, args.table)
    posterior = load(args.run, draws_only=True)
    target = posterior.schema.column(args.column)
    figures = [f"p({label})" for label in target.choices] or ["mean", "deviation"]
    names: list[Any] = figures + [f"spread of {name}" for name in figures if args.spread]
    names += [f"quantile {level}" for level in args.quantiles or ()]
    if len(set(args.quantiles or ())) < len(args.quantiles or ()):
        raise SpnmcError("--quantiles has one level twice")

    def parts() -> Iterator[Table]:
        for found, quantiles in posterior.iter_predictions(
            args.table, args.column, args.quantiles, spread=args.spread, **reading(args)
        ):
            columns = [*np.hstack(found).T, *quantiles.T]
            if target.kind == "real":
                yield Table(names, columns)
            else:
                yield Table(["prediction", *names], [target.write(target.best_guess(found[0])), *columns])

    write_rows(args.output, parts())


def surprising(args: Namespace) -> None:
    posterior = load(args.run)  # whole, since the table may hold the training rows
    found = posterior.surprising(args.table, args.n, cells=args.cells, **reading(args))
    if args.json:
        print(
            json.dumps([row._asdict() | {"cells": [cell._asdict() for cell in row.cells]} for row in found])
        )
        return
    for row in found:
        print(f"row {row.row} (from 0): log-probability {row.log_prob:.2f}")
        for cell in row.cells:
            value = "an unseen label" if cell.value is None else repr(cell.value)
            expected = f"expected {cell.expected!r}" if cell.value != cell.expected else "as expected"
            print(f"  column {cell.column!r} is {value}, {expected} ({cell.nats:.2f} nats)")


def ask(args: Namespace) -> None:
    posterior = load(args.run, draws_only=True)
    event = parse_conditions(posterior.schema, args.event, "event")
    given = parse_conditions(posterior.schema, args.given, "given")
    print(f"{posterior.probability(event, given, threads=args.threads):.5g}")


def sample(args: Namespace) -> None:
    protect(args.output, args.force, args.run)
    posterior = load(args.run, draws_only=True)
    given = parse_conditions(posterior.schema, args.given, "given")
    write_rows(
        args.output,
        posterior.iter_sample(args.n, given, args.seed, not args.no_missing, threads=args.threads),
    )


def information(args: Namespace) -> None:
    protect(args.output, args.force, args.run)
    count = whole_number("-n", args.n, 1, MAX_ROWS)
    names, nats = found = load(args.run, draws_only=True).mutual_information(
        args.columns,
        args.given,
        samples=args.samples,
        bins=args.bins,
        max_draws=args.max_draws,
        threads=args.threads,
    )
    errors = getattr(found, "error", ())
    if args.output is not None:
        titles = ["", *names, *(f"error of {name}" for name in names[: len(errors)])]
        write_rows(args.output, Table(titles, [np.array(names, object), *nats, *errors]))
        return
    firsts, seconds = np.triu_indices(len(names), 1)
    print(f"    nats{'     error' * bool(args.given)}  columns")
    for pair in np.argsort(-nats[firsts, seconds], kind="stable")[:count]:
        first, second = firsts[pair], seconds[pair]
        error = f"{errors[first][second]:10.4f}" if args.given else ""
        print(f"{nats[first, second]:8.4f}{error}  {names[first]!r}, {names[second]!r}")


def compress(args: Namespace) -> None:
    protect_file(args.output, args.force, args.run, args.table)
    posterior = load(args.run, draws_only=True)
    small = posterior.compress(
        args.fraction, max_edges=args.max_edges, rows=args.table, seed=args.seed, **reading(args)
    )
    small.save(args.output, force=args.force)
    logging.getLogger("spnmc").info(f"saved {args.output}: {small.size:,} of {posterior.size:,} edges")
