"""Mutual information between columns.

A row that holds one label and nothing else gives, in one backward pass, that label's joint probability with
every label of every other column. So the cost is that of imputing one row for each label.
"""

from __future__ import annotations

from copy import copy

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.expectation import Outcomes, expect
from spnmc.circuit.mixture import Mixture, batches, encode, no_evidence
from spnmc.circuit.samples import sample
from spnmc.errors import SpnmcError
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.bins import Bins, bin_leaves
from spnmc.kernels.queries.structs import CircuitArrays

MOST_COLUMNS = 5000
QUANTILE_SAMPLES = 4096


def mutual_information(mixture: Mixture, chosen: np.ndarray, bins: int, threads: int | None) -> np.ndarray:
    """[chosen, chosen] in nats, given that no label is unseen; on the diagonal, the entropy."""
    if not 0 < len(chosen) <= MOST_COLUMNS:
        raise SpnmcError(f"mutual information needs 1 to {MOST_COLUMNS:,} columns, not {len(chosen):,}")
    if chosen.max() >= mixture.columns.n_discrete:
        mixture = binned(mixture, bins, threads)
    outcomes, n = Outcomes(mixture.columns, np.sort(chosen)), len(chosen)
    owner, starts = np.repeat(np.arange(n), outcomes.sizes), outcomes.start[:-1]
    label, marginal = np.arange(outcomes.n_slots) - starts[owner], np.empty(outcomes.n_slots)
    # For each pair of columns, sums over their labels: of p(a, b), p(a, b) log p(a, b), and p(a) log p(a).
    mass, joint_terms, margin_terms = np.zeros((3, n, n))
    for slots in batches(outcomes.n_slots, outcomes.n_slots + mixture.columns.n_columns):
        rows = np.full((len(owner[slots]), mixture.columns.n_columns), np.nan, np.float32)
        rows[np.arange(len(rows)), outcomes.discrete[owner[slots]]] = label[slots]
        expected = expect(mixture, encode(rows, mixture.columns), outcomes, threads)
        marginal[slots] = np.exp(expected.log_prob)
        joint = expected.chance * marginal[slots, None]
        margin = np.add.reduceat(joint, starts, axis=1)
        np.add.at(mass, owner[slots], margin)
        np.add.at(joint_terms, owner[slots], np.add.reduceat(_p_log_p(joint), starts, axis=1))
        np.add.at(margin_terms, owner[slots], _p_log_p(margin))
    np.fill_diagonal(mass, 1.0)
    nats = ((joint_terms - margin_terms - margin_terms.T) / mass + np.log(mass)).clip(0)
    nats = (nats + nats.T) / 2
    marginal /= np.add.reduceat(marginal, starts)[owner]
    np.fill_diagonal(nats, -np.add.reduceat(_p_log_p(marginal), starts))
    place = np.argsort(np.argsort(chosen))
    return nats[np.ix_(place, place)]


def _p_log_p(p: np.ndarray) -> np.ndarray:
    return p * np.log(np.maximum(p, 1e-300))


def binned(mixture: Mixture, bins: int, threads: int | None) -> Mixture:
    """The mixture with each real column as a categorical one, cut at the quantiles of its own samples."""
    old, rng = mixture.columns, np.random.default_rng(0)
    values = [
        sample(mixture, no_evidence(old), rows.stop - rows.start, rng, threads)[:, 0, old.n_discrete :].copy()
        for rows in batches(QUANTILE_SAMPLES, old.n_columns)
    ]
    cuts = np.quantile(np.concatenate(values), np.arange(1, bins) / bins, axis=0).T
    new = CellLayout(old.n_binary, np.append(old.levels, np.full(old.n_reals, bins + 1)), np.empty(0))
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    numbers = {id(draw): index for index, draw in enumerate(mixture.draws)}
    return Mixture(
        mixture.draws,
        mixture.weights,
        new,
        lambda draw: _binned(mixture.circuit(numbers[id(draw)]), new, edges),
    )


def _binned(circuit: Circuit, columns: CellLayout, edges: np.ndarray) -> Circuit:
    """It shares the circuit's sums."""
    result, bins = copy(circuit), Bins(n_bins=edges.shape[1] - 1, edge=edges)
    fields = circuit.arrays.fields().items()
    result.arrays = CircuitArrays(
        **{name: field for name, field in fields if not name.startswith(("leaf_", "product_bias"))}
    )
    result.lay_cells(columns)
    bins.allocate(scratch=columns.n_outcomes + LANES)
    bin_leaves(circuit.arrays, result.arrays, bins)
    return result
