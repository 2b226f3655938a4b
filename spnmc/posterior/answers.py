"""A query's arguments, and the forms of its answers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.schema import Numbers, Schema
from spnmc.errors import SpnmcError
from spnmc.table import Table
from spnmc.table.containers import build, library_of


def indices(schema: Schema, columns: Any) -> np.ndarray:
    """The indices of one column, or of several, each once."""
    if isinstance(columns, Mapping):
        raise SpnmcError("give columns here, not their values: those are taken from the rows")
    names = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    return np.array(list(dict.fromkeys(map(schema.index, names))), int)


def renumbered(table: Any) -> Any:
    """Joined samples, whose slabs each had an index from 0."""
    return table.reset_index(drop=True) if library_of(table) == "pandas" else table


def confidence(schema: Schema, figures: Numbers, like: Any) -> Any:
    """A table of the same kind and rows as `like`, with the modelled columns."""
    columns = [own.astype(np.float64) for own in figures]
    containers = {"pandas": "pandas", "polars": "polars", "pyarrow": "arrow"}
    container = "file" if isinstance(like, Table) else containers.get(library_of(like), "array")
    table = build(container, schema.names, schema.named, columns, [""] * len(columns))
    return table.set_axis(like.index) if container == "pandas" else table


class Marginal(NamedTuple):
    """A discrete column's labels and their probabilities, or a real one's mean and standard deviation."""

    labels: tuple[Any, ...]
    probabilities: np.ndarray
    mean: float | None = None
    deviation: float | None = None

    @classmethod
    def of(cls, column: Column, distribution: np.ndarray) -> Marginal:
        return (
            cls(column.choices, distribution)
            if column.choices
            else cls((), np.empty(0), *distribution.tolist())
        )


class Dependence(NamedTuple):
    columns: list[Any]
    nats: np.ndarray  # [columns, columns] of mutual information


class ConditionalDependence(Dependence):
    """It unpacks as the same pair."""

    error: np.ndarray  # [columns, columns] the standard error of each entry; 0 where that is exact


class SurprisingCell(NamedTuple):
    column: Any
    value: Any  # None for a label that training did not see
    expected: Any  # given the row's other cells
    nats: float  # log p(expected) / p(value), given the other cells


class Surprise(NamedTuple):
    row: int  # counted from 0
    log_prob: float
    cells: list[SurprisingCell]


class Trait(NamedTuple):
    """How one column sets a cluster apart from the other rows."""

    column: Any
    value: Any  # the label that gains most in the cluster, or its median
    contrast: float  # 0 if the column is the same inside and outside, and 1 if it tells them apart
    text: str


class Cluster(NamedTuple):
    label: int
    share: float
    traits: list[Trait]


class Neighbour(NamedTuple):
    row: int  # counted from 0
    similarity: float  # from 0 to 1


class Difference(NamedTuple):
    """Between samples and real rows, in one column or a pair."""

    columns: tuple[Any, ...]
    distance: float  # the share of rows that would have to change bins
    chance: float  # about what a perfect model would show


class Closeness(NamedTuple):
    """The shares that lie nearer to a training row than 98% of held-out rows do."""

    samples: float
    fresh: float  # 0.02, unless more held-out rows than that repeat a training row


class Check(NamedTuple):
    rows: int  # that were compared
    columns: list[Difference]  # furthest past chance first
    pairs: list[Difference]
    closeness: Closeness | None  # None if the run holds no training rows
