"""A run's settings, progress and sizes in words, for `info` and the report. Loads no Numba."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.posterior.answers import Closeness
from spnmc.posterior.posterior import Posterior
from spnmc.run.run import Run

_LATEST_RECORDS = 5


def printable(value: object) -> str:
    """With no control characters, which a file could aim at a terminal."""
    return str(value) if str(value).isprintable() else repr(value)


def progress(run: Run) -> str:
    settings, done = run.settings, [chain.sweeps_done for chain in run.chains]
    finished = sum(sweeps >= settings.sweeps for sweeps in done)
    parts = [f"{finished} of {settings.chains} chains finished"]
    if finished < len(done):
        parts.append(f"{sum(done):,} of {len(done) * settings.sweeps:,} sweeps done")
    if len(done) < settings.chains:
        parts.append(f"{settings.chains - len(done)} not in this file")
    return ", ".join([*parts, f"{sum(len(chain.draws) for chain in run.chains):,} draws"])


def facts(run: Run) -> list[tuple[str, str]]:
    settings = run.settings
    priors = ["alpha", "gamma", "leaf_prior"] if settings.model == "dag" else ["alpha", "leaf_prior"]
    rows = "none: a slim file, which cannot be resumed"
    if run.cells is None and not run.folded:
        rows += ". Its draws are exact, and can show single rows: slim it again before sharing it"
    if run.cells is not None:
        rows = f"{run.cells.n_rows:,} training rows, which the run holds"
        rows += f", and {run.valid.n_rows:,} for validation" if run.valid else ""
    found = [
        ("model", f"{settings.model}, {settings.partitions} partitions, {settings.sampler} sampler"),
        ("priors", ", ".join(f"{name} {_prior(getattr(settings, name))}" for name in priors)),
        (
            "schedule",
            f"effort {settings.effort}, {settings.chains} chains of {settings.sweeps:,} sweeps, "
            f"burn-in {settings.burn_in:,}, thin {settings.thin:,}, seed {settings.seed}",
        ),
        ("progress", progress(run)),
        ("rows", rows),
    ]
    if run.draws:
        products = np.mean([len(draw.product_count) for draw in run.draws])
        weights = "weighted equally" if run.weights is None else "with weights of their own"
        n_soft = sum(len(chain.soft) for chain in run.chains)
        edges = f"{Posterior(run).size:,} edges" + f" with {n_soft:,} soft circuits" * bool(n_soft)
        found.append(("size", f"{edges}; draws of {products:,.0f} products, {weights}"))
    if len(run.provenance) > _LATEST_RECORDS:
        found.append(("history", f"{len(run.provenance) - _LATEST_RECORDS} earlier records, then:"))
    found += [("history", _event(record)) for record in run.provenance[-_LATEST_RECORDS:]]
    return [(name, printable(fact)) for name, fact in found]


def _prior(values: np.ndarray | None) -> str:
    if values is None:
        return "inferred"
    given = np.unique(values[~np.isnan(values)])
    return f"fixed at {given[0]:g}" if len(given) == 1 and not np.isnan(values).any() else "given"


def _event(record: dict[str, Any]) -> str:
    forms = {"started": "{}", "command": "{}", "cpu_seconds": "{} CPU seconds", "stopped": "stopped by {}"}
    return "; ".join(form.format(record[key]) for key, form in forms.items() if record.get(key))


def on_closeness(found: Closeness | None) -> str:
    if found is None:
        return "Closeness is not known, since the run holds no training rows."
    near = (
        "repeat a training row"
        if found.fresh > 0.02
        else "lie nearer to a training row than 98% of held-out rows do"
    )
    return (
        f"Closeness: {found.samples:.1%} of samples {near}. "
        f"Fresh real rows give {found.fresh:.1%}, and much more than that is copying."
    )
