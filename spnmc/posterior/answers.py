"""Between the user's columns and a mixture's encoded ones: a query's arguments, and its answers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.columns.column import Column
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.table import Table
from spnmc.table.containers import build, library_of


def indices(schema: Schema, columns: Any) -> np.ndarray:
    """The model's numbers for one column, or for several, each once."""
    if isinstance(columns, Mapping):
        raise SpnmcError("give columns here, not their values: those are taken from the rows")
    names = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    return np.array(list(dict.fromkeys(map(schema.index, names))), int)


def evidence(schema: Schema, given: Mapping[Any, Any] | None) -> Cells:
    """One row that holds only the given values."""
    if not isinstance(given, Mapping | None):
        raise SpnmcError(f"given must be a dict of {{column: value}}, not {given!r:.60}")
    return Cells.from_matrix(schema.encode_given(given or {})[None], schema.levels, schema.resolution)


def in_users_unit(column: Column, distribution: np.ndarray) -> np.ndarray:
    """Only a real column's (mean, deviation) changes."""
    return distribution * column.scale + [column.centre, 0.0] if column.kind == "real" else distribution


def renumbered(table: Any) -> Any:
    """Joined samples, whose chunks each had an index from 0."""
    return table.reset_index(drop=True) if library_of(table) == "pandas" else table


def confidence(schema: Schema, encoded: np.ndarray, like: Any) -> Any:
    """A table of the same kind and rows as `like`, with the modelled columns in the user's order."""
    order = np.argsort(schema.positions)
    columns = [encoded[:, j].astype(np.float64) * schema.modelled[j].scale for j in order]
    containers = {"pandas": "pandas", "polars": "polars", "pyarrow": "arrow"}
    container = "file" if isinstance(like, Table) else containers.get(library_of(like), "array")
    table = build(container, [schema.names[j] for j in order], schema.named, columns, [""] * len(order))
    return table.set_axis(like.index) if container == "pandas" else table


class Marginal(NamedTuple):
    """A discrete column's labels and their probabilities, or a real one's mean and standard deviation."""

    labels: tuple[Any, ...]
    probabilities: np.ndarray
    mean: float | None = None
    deviation: float | None = None

    @classmethod
    def of(cls, column: Column, distribution: np.ndarray) -> Marginal:
        if column.kind == "real":
            return cls((), np.empty(0), *in_users_unit(column, distribution).tolist())
        return cls(column.labels, distribution)


class Dependence(NamedTuple):
    columns: list[Any]
    nats: np.ndarray  # [columns, columns] of mutual information


class SurprisingCell(NamedTuple):
    column: Any
    value: Any  # None for a label that training did not see
    expected: Any  # given the row's other cells
    nats: float  # log p(expected) / p(value), given the other cells


class Surprise(NamedTuple):
    row: int  # counted from 0
    log_prob: float
    cells: list[SurprisingCell]

    @classmethod
    def of(
        cls,
        schema: Schema,
        n_cells: int,
        row: int,
        log_prob: float,
        values: np.ndarray,
        expected: np.ndarray,
        nats: np.ndarray,
    ) -> Surprise:
        observed, cells = np.flatnonzero(~np.isnan(values)), []
        for j in observed[np.argsort(-nats[observed], kind="stable")[:n_cells]]:
            column = schema.modelled[j]
            value, guess = (_decoded(column, cell) for cell in (values[j], expected[j]))
            cells.append(SurprisingCell(column.name, value, guess, float(nats[j])))
        return cls(int(row), float(log_prob + schema.log_jacobian[observed].sum()), cells)


def _decoded(column: Column, cell: float) -> Any:
    if column.kind == "real":
        return column.decode(np.array([cell])).item()
    return (*column.labels, None)[int(cell)]
