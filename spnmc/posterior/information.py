"""Mutual information between the user's columns: exact between single cells, and else from samples."""

from __future__ import annotations

import numpy as np

from spnmc.circuit import information
from spnmc.circuit.mixture import Mixture, batches, no_evidence
from spnmc.circuit.samples import sample
from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.columns.schema import Schema

MOST_SAMPLES, FEWEST_SAMPLES, COUNTED_PAIRS = 2**16, 2**11, 2**29


def mutual_information(
    schema: Schema,
    mixture: Mixture,
    chosen: np.ndarray,
    bins: int,
    threads: int | None,
    is_rough: bool = False,
) -> np.ndarray:
    """[chosen, chosen] in nats; on the diagonal, the entropy."""
    columns = [schema.modelled[index] for index in chosen]
    last_cells = np.array([schema.cells_of[index][-1] for index in chosen], int)
    nats = information.mutual_information(mixture, last_cells, bins, threads, is_rough)
    sampled = [j for j, c in enumerate(columns) if len(c.cells) > 1 or (c.choices and c.cells[0].resolution)]
    if not sampled:
        return nats
    n = min(max(COUNTED_PAIRS // (len(sampled) * len(chosen)), FEWEST_SAMPLES), MOST_SAMPLES)
    rng, parts = np.random.default_rng(0), []
    for rows in batches(n, schema.n_cells):
        matrix = sample(mixture, no_evidence(schema.layout), rows.stop - rows.start, rng, threads)[:, 0]
        parts.append(
            [c.decode(matrix[:, schema.cells_of[j]].T) for c, j in zip(columns, chosen, strict=True)]
        )
    codes = [
        _outcomes(column, np.concatenate(own), bins)
        for column, own in zip(columns, zip(*parts, strict=True), strict=True)
    ]
    for first in sampled:
        # Against other rows' outcomes the information is 0, so what is found there is the estimate's bias.
        shifted = np.roll(codes[first], 1)
        for second in set(range(len(chosen))) - {j for j in sampled if j <= first}:
            gain = _entropy(shifted, codes[second]) - _entropy(codes[first], codes[second])
            nats[first, second] = nats[second, first] = max(gain, 0.0)
        nats[first, first] = _entropy(codes[first], codes[first])
    return nats


def _outcomes(column: Column, numbers: np.ndarray, bins: int) -> np.ndarray:
    """Each number's label, atom, or one of `bins` equally likely intervals of the rest."""
    if column.choices or not isinstance(column, Ordered):
        return np.unique(numbers, return_inverse=True)[1]
    is_atom, codes = np.isin(numbers, column.atom_numbers), np.zeros(len(numbers), int)
    codes[is_atom] = bins + np.unique(numbers[is_atom], return_inverse=True)[1]
    if len(rest := numbers[~is_atom]):
        codes[~is_atom] = np.searchsorted(np.quantile(rest, np.arange(1, bins) / bins), rest)
    return codes


def _entropy(first: np.ndarray, second: np.ndarray) -> float:
    counts = np.bincount(first * (second.max() + 1) + second)
    shares = counts[counts > 0] / len(first)
    return float(-shares @ np.log(shares))
