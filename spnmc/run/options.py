"""The user's options, checked and turned into `Settings`."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from spnmc.cells.layout import REAL_PARAMETERS
from spnmc.columns.column import Column
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.regions.graph import RegionGraph
from spnmc.regions.spec import parse_regions
from spnmc.run.plan import Schedule
from spnmc.run.settings import MODELS, PARTITIONS, Settings
from spnmc.support.arguments import chosen_seed, one_of, whole_number
from spnmc.table.source import column_title

SMALLEST_PRIOR, LARGEST_PRIOR = 1e-6, 1e12
MOST_CHAINS, MOST_SWEEPS, LARGEST_BATCH = 100_000, 10**9, 4096
MOST_DERIVED_DRAWS = 200  # over all the default chains, when `thin` is derived for a long run
_PRIOR_FORMS = {"binary": "(a, b)", "categorical": "one for each label", "real": "(mean, kappa, shape, rate)"}

Concentration = float | Callable[[int], float] | None


def model_settings(
    schema: Schema,
    model: str = "dag",
    partitions: Any = "learned",
    alpha: Concentration = None,
    gamma: Concentration = None,
    leaf_prior: Any = None,
    seed: int | None = None,
) -> Settings:
    """The settings that state the model, with a schedule of one sweep."""
    regions = _regions(partitions, schema)
    shared = _by_size("gamma", gamma, schema)
    prior_name = partitions if regions is None else "regions"
    is_usual = model == "dag" and prior_name != "random" and alpha is None and leaf_prior is None
    return Settings(
        chosen_seed(seed),
        *Schedule(chains=1, sweeps=1, burn_in=0, thin=1),
        model=one_of("model", model, MODELS),
        partitions=prior_name,
        regions=regions,
        alpha=_by_size("alpha", alpha, schema),
        gamma=shared if model == "dag" else None,
        leaf_prior=None if leaf_prior is None else _flat_leaf_prior(leaf_prior, schema),
        sharpened=is_usual and bool(schema.layout.n_reals),
    )


def with_schedule(
    settings: Settings,
    default: Schedule,
    chains: int | None = None,
    sweeps: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
) -> Settings:
    """Fill in what is not given, in the default's proportions. Every chain gets at least one draw."""
    chains = default.chains if chains is None else whole_number("chains", chains, 1, MOST_CHAINS)
    sweeps = None if sweeps is None else whole_number("sweeps", sweeps, 1, MOST_SWEEPS)
    burn_in = None if burn_in is None else whole_number("burn_in", burn_in, 0, MOST_SWEEPS)
    thin = None if thin is None else whole_number("thin", thin, 1, MOST_SWEEPS)
    usual_draws = (default.sweeps - default.burn_in) // default.thin
    if sweeps is None:
        burn_in, thin = default.burn_in if burn_in is None else burn_in, thin or default.thin
        return replace(
            settings, chains=chains, sweeps=burn_in + usual_draws * thin, burn_in=burn_in, thin=thin
        )
    require_a_draw(sweeps, burn_in or 0, thin or 1)
    kept = sweeps - (sweeps * default.burn_in // default.sweeps if burn_in is None else burn_in)
    if thin is None:
        most_draws = max(usual_draws, MOST_DERIVED_DRAWS // default.chains)
        thin = max(min(default.thin, kept // usual_draws), -(-kept // most_draws))
    if burn_in is None:
        burn_in = sweeps - max(kept // thin, 1) * thin  # so that the last sweep gives a draw
    return replace(settings, chains=chains, sweeps=sweeps, burn_in=burn_in, thin=thin)


def require_a_draw(sweeps: int, burn_in: int, thin: int) -> None:
    if sweeps < burn_in + thin:
        raise SpnmcError(
            f"sweeps={sweeps} leaves no draw: it includes the burn-in, "
            f"and must be at least burn_in + thin = {burn_in} + {thin}"
        )


def _regions(partitions: Any, schema: Schema) -> RegionGraph | None:
    if isinstance(partitions, str) and partitions in PARTITIONS:
        return None
    if partitions is None or (isinstance(partitions, str) and not os.path.exists(partitions)):
        raise SpnmcError(
            f"partitions must be one of {', '.join(PARTITIONS)}, or regions as nested lists or a JSON file; "
            f"{partitions!r:.200} is none of these"
        )
    return parse_regions(
        partitions,
        schema.n_cells,
        lambda column: schema.cells_of[schema.index(column)],
        lambda cell: cell >= schema.layout.n_discrete,
        lambda cell: schema.names[schema.owner[cell]],
    )


def _prior_number(name: str, value: Any, least: float = SMALLEST_PRIOR) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or value < least or not value <= LARGEST_PRIOR:
        kind = "positive number" if least > 0 else "number"
        raise SpnmcError(
            f"{name} must be a {kind}, from {least:g} to {LARGEST_PRIOR:g}, not {reprlib.repr(value)}"
        )
    return float(value)


def _by_size(name: str, value: Concentration, schema: Schema) -> np.ndarray | None:
    if value is None:
        return None
    if not callable(value):
        return np.full(schema.n_cells + 1, _prior_number(name, value))
    # A function such as log(size) is not asked about a size that no scope can have.
    smallest = 1 if schema.n_cells == 1 or schema.layout.n_reals else 2
    values = [_prior_number(f"{name}({size})", value(size)) for size in range(smallest, schema.n_cells + 1)]
    return np.array(values[:1] * smallest + values)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _flat_leaf_prior(given: Any, schema: Schema) -> np.ndarray:
    by_column = _leaf_prior_by_column(given, schema)
    starts = schema.layout.prior_start
    flat = np.full(starts[-1], np.nan)
    for index, prior in by_column.items():
        if prior is not None:
            places = [j for cell in schema.cells_of[index] for j in range(starts[cell], starts[cell + 1])]
            flat[places] = _column_prior(prior, schema.modelled[index])
    return flat


def _leaf_prior_by_column(given: Any, schema: Schema) -> dict[int, Any]:
    if isinstance(given, Mapping):
        return {schema.index(column): prior for column, prior in given.items()}
    if _is_list(given) and any(entry is None or _is_list(entry) for entry in given):
        if len(given) == len(schema.columns):
            return {j: given[position] for j, position in enumerate(schema.positions)}
        raise SpnmcError(
            f"leaf_prior has {len(given)} entries, but the table has {len(schema.columns)} columns"
        )
    kinds = (
        {2: "binary", REAL_PARAMETERS: "real"}.get(len(given)) if _is_list(given) else "binary or categorical"
    )
    if kinds is None:
        raise SpnmcError(
            "leaf_prior must be a number, (a, b), (mean, kappa, shape, rate), or a list or dict "
            f"of those by column, not {reprlib.repr(given)}"
        )
    by_column = {j: given for j, column in enumerate(schema.modelled) if _prior_kind(column) in kinds}
    if not by_column:
        raise SpnmcError(f"leaf_prior={reprlib.repr(given)} is for {kinds} columns; there is none")
    return by_column


def _prior_kind(column: Column) -> str:
    last = column.cells[-1]
    return "real" if last.resolution else "categorical" if last.levels else "binary"


def _column_prior(given: Any, column: Column) -> Sequence[float]:
    kind, length = _prior_kind(column), column.n_given_priors
    name = f"leaf_prior of {column_title(column.name)}"
    values = list(given) if _is_list(given) else [given] * (1 if kind == "real" else length)
    if len(values) != length:
        raise SpnmcError(f"{name} needs {length} numbers, {_PRIOR_FORMS[kind]}, not {reprlib.repr(given)}")
    least = [-LARGEST_PRIOR if kind == "real" else SMALLEST_PRIOR] + [SMALLEST_PRIOR] * (length - 1)
    return column.leaf_prior([_prior_number(name, *pair) for pair in zip(values, least, strict=True)])
