"""Mutual information between columns.

A row that holds one label and nothing else gives, in one backward pass, that label's joint probability with
every label of every other column. So the cost is that of imputing one row for each label.

A real cell's labels are bins. Two cells that share a joint leaf have no such table in closed form, so
theirs is counted in samples.
"""

from __future__ import annotations

from collections.abc import Iterator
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
from spnmc.network.draw import joint_sizes

MOST_COLUMNS = 5000
QUANTILE_SAMPLES = 4096
ROUGH_LABELS = 64  # of a column with more, in a rough answer
FEWEST_SAMPLES, MOST_SAMPLES, COUNTED_PAIRS = 2**14, 2**18, 2**29  # for cells that share a leaf


def mutual_information(
    mixture: Mixture, chosen: np.ndarray, bins: int, threads: int | None, is_rough: bool = False
) -> np.ndarray:
    """[chosen, chosen] in nats, given that no label is unseen; on the diagonal, the entropy."""
    between = _from_some_labels if is_rough else _between_labels
    if not 0 < len(chosen) <= MOST_COLUMNS:
        raise SpnmcError(f"mutual information needs 1 to {MOST_COLUMNS:,} columns, not {len(chosen):,}")
    if chosen.max() < mixture.columns.n_discrete:
        return between(mixture, chosen, threads)
    rng = np.random.default_rng(0)
    reals = np.arange(mixture.columns.n_discrete, mixture.columns.n_columns)
    values = np.concatenate(list(_sampled(mixture, reals, QUANTILE_SAMPLES, rng, threads)))
    cuts = np.quantile(values, np.arange(1, bins) / bins, axis=0).T
    nats = between(binned(mixture, cuts), chosen, threads)
    if len(pairs := _sharing_a_leaf(mixture, chosen)):
        places, ends = np.unique(pairs, return_inverse=True)
        n = min(max(COUNTED_PAIRS // len(pairs), FEWEST_SAMPLES), MOST_SAMPLES)
        own_cuts = cuts[chosen[places] - mixture.columns.n_discrete]
        parts = _sampled(mixture, chosen[places], n, rng, threads)
        codes = np.hstack(
            [np.array(list(map(np.searchsorted, own_cuts, part.T)), np.uint8) for part in parts]
        )
        for (a, b), (first, second) in zip(pairs, ends.reshape(-1, 2), strict=True):
            nats[a, b] = nats[b, a] = _counted(codes[first], codes[second], bins)
    return nats


def _sampled(
    mixture: Mixture, cells: np.ndarray, n: int, rng: np.random.Generator, threads: int | None
) -> Iterator[np.ndarray]:
    for rows in batches(n, mixture.columns.n_columns):
        yield sample(mixture, no_evidence(mixture.columns), rows.stop - rows.start, rng, threads)[:, 0, cells]


def _sharing_a_leaf(mixture: Mixture, chosen: np.ndarray) -> np.ndarray:
    """[pairs, 2] of places in `chosen`."""
    shares = np.zeros((len(chosen), len(chosen)), bool)
    for draw in mixture.draws:
        sizes, ends = joint_sizes(draw), np.cumsum(draw.partition_n_columns)
        for size, end in zip(sizes[sizes > 0], ends[sizes > 0], strict=True):
            places = np.flatnonzero(np.isin(chosen, draw.partition_column[end - size : end]))
            shares[np.ix_(places, places)] = True
    return np.argwhere(np.triu(shares, 1))


def _counted(first: np.ndarray, second: np.ndarray, bins: int) -> float:
    """The information between two samples of bins, less its bias by Miller and Madow's rule."""
    table = np.bincount(first.astype(np.intp) * bins + second, minlength=bins**2).reshape(bins, bins) / len(
        first
    )
    terms = [
        p_log_p(p).sum() - (np.count_nonzero(p) - 1) / (2 * len(first))
        for p in (table, table.sum(0), table.sum(1))
    ]
    return max(terms[0] - terms[1] - terms[2], 0.0)


def _between_labels(mixture: Mixture, chosen: np.ndarray, threads: int | None) -> np.ndarray:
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
        np.add.at(joint_terms, owner[slots], np.add.reduceat(p_log_p(joint), starts, axis=1))
        np.add.at(margin_terms, owner[slots], p_log_p(margin))
    np.fill_diagonal(mass, 1.0)
    nats = ((joint_terms - margin_terms - margin_terms.T) / mass + np.log(mass)).clip(0)
    nats = (nats + nats.T) / 2
    marginal /= np.add.reduceat(marginal, starts)[owner]
    np.fill_diagonal(nats, -np.add.reduceat(p_log_p(marginal), starts))
    place = np.argsort(np.argsort(chosen))
    return nats[np.ix_(place, place)]


def _from_some_labels(mixture: Mixture, chosen: np.ndarray, threads: int | None) -> np.ndarray:
    """I(A; B) is the mean over a of KL(B given a, B). A column of many labels takes a systematic sample."""
    outcomes, n = Outcomes(mixture.columns, np.sort(chosen)), len(chosen)
    owner, starts = np.repeat(np.arange(n), outcomes.sizes), outcomes.start[:-1]

    def chances(rows: np.ndarray) -> np.ndarray:
        chance = expect(mixture, encode(rows, mixture.columns), outcomes, threads).chance.astype(float)
        return chance / np.maximum(np.add.reduceat(chance, starts, axis=1), 1e-300)[:, owner]

    blank = np.full((1, mixture.columns.n_columns), np.nan, np.float32)
    marginal, is_sampled = chances(blank)[0], outcomes.sizes > ROUGH_LABELS
    weight, nats = marginal.copy(), np.zeros((n, n))
    for column in np.flatnonzero(is_sampled):
        slots = starts[column] + np.argsort(marginal[owner == column], kind="stable")
        reached = np.round(np.cumsum(marginal[slots]) * ROUGH_LABELS)
        weight[slots] = np.diff(reached, prepend=0) / ROUGH_LABELS
    taken, log_marginal = np.flatnonzero(weight), np.log(np.maximum(marginal, 1e-300))
    for part in batches(len(taken), outcomes.n_slots + mixture.columns.n_columns):
        slots, rows = taken[part], blank.repeat(len(taken[part]), axis=0)
        rows[np.arange(len(rows)), outcomes.discrete[owner[slots]]] = slots - starts[owner[slots]]
        given = chances(rows)
        divergence = np.add.reduceat(p_log_p(given) - given * log_marginal, starts, axis=1)
        np.add.at(nats, owner[slots], weight[slots, None] * divergence)
    # Of a pair's two means, one over all labels is exact.
    nats = np.where(is_sampled[:, None] & ~is_sampled, nats.T, nats).clip(0)
    nats = (nats + nats.T) / 2
    np.fill_diagonal(nats, -np.add.reduceat(p_log_p(marginal), starts))
    place = np.argsort(np.argsort(chosen))
    return nats[np.ix_(place, place)]


def p_log_p(p: np.ndarray) -> np.ndarray:
    return p * np.log(np.maximum(p, 1e-300))


def binned(mixture: Mixture, cuts: np.ndarray) -> Mixture:
    """The mixture with each real cell as a categorical one, independent of the others of its product."""
    old, bins = mixture.columns, cuts.shape[1] + 1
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
    result.lay_cells(columns, np.zeros_like(circuit.arrays.partition_joint))
    bins.allocate(scratch=columns.n_outcomes + LANES)
    bin_leaves(circuit.arrays, result.arrays, bins)
    return result
