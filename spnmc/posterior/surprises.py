"""The least probable rows of a table, in the user's terms."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from spnmc.cells.rows import Cells, concatenate
from spnmc.circuit.expectation import impute
from spnmc.circuit.mixture import Mixture, hide
from spnmc.circuit.surprise import explain, least_probable
from spnmc.columns.reading import EncodedSlab
from spnmc.columns.schema import Numbers, Schema
from spnmc.posterior.answers import Surprise, SurprisingCell


class _Found(NamedTuple):
    rows: np.ndarray
    log_probs: np.ndarray  # of the cells
    cells: Cells
    numbers: Numbers


def among_training_rows(
    schema: Schema, mixture: Mixture, training: Cells, n: int, n_cells: int, threads: int | None
) -> list[Surprise]:
    training = (
        hide(training, np.isin(np.arange(schema.n_cells), list(schema.copies))) if schema.copies else training
    )
    rows, log_probs, cells = least_probable(mixture, [training], n, threads)
    found = _Found(rows, log_probs, cells, schema.recover(cells))
    return _explained(schema, mixture, found, n_cells, threads)


def among_slabs(
    schema: Schema, mixture: Mixture, slabs: Iterable[EncodedSlab], n: int, n_cells: int, threads: int | None
) -> list[Surprise]:
    found = None
    for slab in slabs:
        log_probs = mixture.log_prob(slab.cells, threads) + schema.log_remoteness(slab.numbers).sum(axis=1)
        rows = np.argsort(log_probs, kind="stable")[:n]
        numbers = [own[rows] for own in slab.numbers]
        new = _Found(slab.first_row + rows, log_probs[rows], slab.cells.take(rows), numbers)
        found = new if found is None else _least(found, new, n)
    assert found is not None
    found = found._replace(log_probs=found.log_probs - schema.log_remoteness(found.numbers).sum(axis=1))
    return _explained(schema, mixture, found, n_cells, threads)


def _least(first: _Found, second: _Found, n: int) -> _Found:
    log_probs = np.append(first.log_probs, second.log_probs)
    kept = np.argsort(log_probs, kind="stable")[:n]
    return _Found(
        np.append(first.rows, second.rows)[kept],
        log_probs[kept],
        concatenate([first.cells, second.cells]).take(kept),
        [np.append(*pair)[kept] for pair in zip(first.numbers, second.numbers, strict=True)],
    )


def _explained(
    schema: Schema, mixture: Mixture, found: _Found, n_cells: int, threads: int | None
) -> list[Surprise]:
    cell_nats, expected = explain(mixture, found.cells, threads)
    if schema.n_cells > schema.n_columns:  # an atom has no z, which another number in its place needs
        expected = np.where(np.isnan(expected), impute(mixture, found.cells, threads).cells, expected)
    guesses, numbers = schema.decode(expected), np.array(found.numbers).T
    log_probs = found.log_probs + schema.log_jacobian(found.numbers)
    remoteness, surprises = schema.log_remoteness(found.numbers), []
    for row, own in enumerate(numbers):
        nats, observed = (
            np.bincount(schema.owner, np.nan_to_num(cell_nats[row])) - remoteness[row],
            np.flatnonzero(~np.isnan(own)),
        )
        cells = [
            SurprisingCell(
                schema.names[j], _value(schema, j, own[j]), _value(schema, j, guesses[j][row]), float(nats[j])
            )
            for j in observed[np.argsort(-nats[observed], kind="stable")[:n_cells]]
        ]
        surprises.append(Surprise(int(found.rows[row]), float(log_probs[row]), cells))
    return surprises


def _value(schema: Schema, index: int, number: float) -> Any:
    return schema.modelled[index].value_of(float(number))
