"""Mutual information between two columns, given others: summed over labels, or else averaged over samples."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.expectation import Outcomes, expect, expectations
from spnmc.circuit.information import p_log_p
from spnmc.circuit.mixture import Mixture, batches, distinct, encode, hide, no_evidence
from spnmc.circuit.samples import sample
from spnmc.columns.labels import Labelled
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.table.source import column_title

MOST_ROWS, MOST_ENTRIES = 2**16, 2**24  # that the exact sum may pass through the circuits, and hold
FEWEST_SAMPLES, MOST_SAMPLES, SCORED_ROWS = 2**11, 2**15, 2**18
MOST_SAMPLED_COLUMNS = 100


def conditional_information(
    schema: Schema,
    mixture: Mixture,
    chosen: np.ndarray,
    given: np.ndarray,
    n_samples: int | None,
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """[chosen, chosen] in nats, with conditional entropies on the diagonal; and their standard errors."""
    for index in np.intersect1d(chosen, given)[:1]:
        raise SpnmcError(f"{column_title(schema.names[index])} is both asked about and given")
    if not len(chosen):
        raise SpnmcError("mutual information needs a column that is not given")
    nats, errors = np.zeros((2, len(chosen), len(chosen)))
    is_exact = _can_be_summed(schema, chosen, given)
    if not is_exact.all():
        if len(chosen) > MOST_SAMPLED_COLUMNS:
            raise SpnmcError(
                f"sampled information takes at most {MOST_SAMPLED_COLUMNS} columns, not {len(chosen):,}"
            )
        pairs = [
            (a, b) for a in range(len(chosen)) for b in range(a + 1) if not (is_exact[a] and is_exact[b])
        ]
        n = n_samples or min(max(SCORED_ROWS // (len(pairs) + len(chosen)), FEWEST_SAMPLES), MOST_SAMPLES)
        first, second = np.array(pairs).T
        means, deviations = _averaged(schema, mixture, chosen[np.array(pairs)], given, n, threads)
        nats[first, second] = nats[second, first] = np.where(first == second, means, means.clip(0))
        errors[first, second] = errors[second, first] = deviations / math.sqrt(n - 1)
    if is_exact.any():
        cells, known = (np.array([schema.cells_of[j][0] for j in own]) for own in (chosen[is_exact], given))
        nats[np.ix_(is_exact, is_exact)] = _summed(mixture, cells, known, threads)
    return nats, errors


def _can_be_summed(schema: Schema, chosen: np.ndarray, given: np.ndarray) -> np.ndarray:
    def n_labels(index: int) -> int:
        cell = schema.modelled[index].cells[-1]
        return 0 if cell.resolution else cell.levels - 1 if cell.levels else 2

    n_cases, sizes = math.prod(map(n_labels, given)), np.array([n_labels(index) for index in chosen])
    n_rows = n_cases * int(sizes.sum())
    return (sizes > 0) & (0 < n_rows <= MOST_ROWS and n_rows * int(sizes.max()) <= MOST_ENTRIES)


def _summed(mixture: Mixture, cells: np.ndarray, given: np.ndarray, threads: int | None) -> np.ndarray:
    """I(a; b | c) = H(a, c) + H(b, c) - H(a, b, c) - H(c), given that no label is unseen.

    A row that holds c and a gives their joint probability with every label of every other cell.
    """
    layout, order = mixture.columns, np.argsort(cells)
    outcomes, known = Outcomes(layout, cells[order]), np.sort(given)
    cases = np.array(list(itertools.product(*map(range, Outcomes(layout, known).sizes))))
    starts, nats = outcomes.start[:-1], np.empty((len(cells), len(cells)))
    for place, (cell, size) in enumerate(zip(outcomes.discrete, outcomes.sizes.tolist(), strict=True)):
        mass, terms, entropy = np.zeros((3, len(cells)))
        for part in batches(len(cases), size * (outcomes.n_slots + layout.n_columns)):
            rows = np.full((len(cases[part]), size, layout.n_columns), np.nan, np.float32)
            rows[:, :, known], rows[:, :, cell] = cases[part, None], np.arange(size)
            found = expect(mixture, encode(rows.reshape(-1, layout.n_columns), layout), outcomes, threads)
            margin = np.exp(found.log_prob).reshape(-1, size, 1)
            joint = found.chance.reshape(-1, size, outcomes.n_slots) * margin
            joint[:, :, starts[place] : starts[place] + size] = np.eye(size) * margin
            with_a, with_b = np.add.reduceat(joint, starts, axis=2), joint.sum(axis=1)
            by_slot = p_log_p(joint).sum(axis=(0, 1)) - p_log_p(with_b).sum(axis=0)
            terms += np.add.reduceat(by_slot, starts)
            entropy += p_log_p(with_a.sum(axis=1)).sum(axis=0) - p_log_p(with_a).sum(axis=(0, 1))
            mass += with_a.sum(axis=(0, 1))
        nats[order[place], order] = (entropy + terms) / mass
    return ((nats + nats.T) / 2).clip(0)


def _scores(
    schema: Schema, mixture: Mixture, cells: Cells, known: Any, labels: list[int], threads: int | None
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """log p(known columns) of each row; and from the same pass, that of each of its labels given those."""
    rows, places = distinct(hide(cells, ~np.isin(schema.owner, known)))
    if not labels:
        return mixture.log_prob(rows, threads)[places], {}
    labels = sorted(labels, key=schema.cells_of.__getitem__)
    outcomes = Outcomes(schema.layout, np.array([schema.cells_of[j][0] for j in labels]))
    slots = outcomes.start[:-1] + cells.to_matrix()[:, outcomes.discrete].astype(int)
    log_prob, chances = np.empty(rows.n_rows), np.empty(slots.shape)
    for part, found in expectations(mixture, rows, outcomes, threads):
        log_prob[part], own = found.log_prob, (part.start <= places) & (places < part.stop)
        chances[own] = found.chance[places[own, None] - part.start, slots[own]]
    return log_prob[places], dict(zip(labels, np.log(chances.T.clip(1e-30)), strict=True))


def _averaged(
    schema: Schema, mixture: Mixture, pairs: np.ndarray, given: np.ndarray, n: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation over samples of log p(a, b | c) / p(a | c) p(b | c), or of -log p(a | c)."""
    rng, totals, squares = np.random.default_rng(0), *np.zeros((2, len(pairs)))
    asked = np.unique(pairs).tolist()
    labels = [j for j in asked if isinstance(schema.modelled[j], Labelled) and len(schema.cells_of[j]) == 1]
    others = [j for j in asked if j not in labels]
    pairs = np.where(np.isin(pairs[:, :1], labels) & np.isin(pairs[:, 1:], others), pairs[:, ::-1], pairs)
    for rows in batches(n, schema.n_cells):
        matrix = sample(mixture, no_evidence(schema.layout), rows.stop - rows.start, rng, threads)[:, 0]
        numbers = schema.decode(matrix)
        cells = schema.encode(numbers)
        evidence, alone = _scores(schema, mixture, cells, given, labels, threads)
        alone |= {j: _scores(schema, mixture, cells, [*given, j], [], threads)[0] - evidence for j in others}
        leader, beside = -1, {}
        for place in np.argsort(pairs[:, 0], kind="stable").tolist():
            a, b = pairs[place].tolist()
            if a == b:
                terms = -alone[a] - schema.modelled[a].log_jacobian(numbers[a])
            elif b in labels:
                if leader != a:
                    partners = [j for j in pairs[pairs[:, 0] == a, 1].tolist() if j in labels and j != a]
                    leader, beside = a, _scores(schema, mixture, cells, [*given, a], partners, threads)[1]
                terms = beside[b] - alone[b]
            else:
                both = _scores(schema, mixture, cells, [*given, a, b], [], threads)[0]
                terms = both - evidence - alone[a] - alone[b]
            totals[place], squares[place] = totals[place] + terms.sum(), squares[place] + terms @ terms
    return totals / n, np.sqrt((squares / n - (totals / n) ** 2).clip(0))
