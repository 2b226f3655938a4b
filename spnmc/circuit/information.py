"""Mutual information between columns.

A row that holds one label and nothing else gives, in one backward pass, that label's joint probability with
every label of every other column. So the cost is that of imputing one row for each label.
"""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.circuit.expectation import Outcomes, expect
from spnmc.circuit.mixture import Mixture, batches, encode, no_evidence
from spnmc.circuit.samples import sample
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import Draw, Network
from spnmc.kernels.queries.intervals import Intervals, integrate_leaves
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import changed

MOST_COLUMNS = 5000
QUANTILE_SAMPLES = 4096
PSEUDO_ROWS = 2**24  # a binned leaf holds its probabilities as counts of this many rows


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
    return Mixture([_binned_draw(draw, old, cuts) for draw in mixture.draws], mixture.weights, new)


def _binned_draw(draw: Draw, columns: CellLayout, cuts: np.ndarray) -> Draw:
    """A product's real leaves follow its discrete ones, so their bins go at the end of its counts."""
    anatomy, n_reals = Anatomy(draw, columns), columns.n_reals
    reals = np.append(np.arange(n_reals), anatomy.moment_real)  # the priors first
    below = np.empty((len(reals), cuts.shape[1]))
    moments = np.append(np.zeros(3 * n_reals), draw.leaf_moment)
    integrate_leaves(
        Network(real_prior=columns.real_prior(draw.leaf_prior), real_blur=columns.resolution**2 / 12),
        Intervals(
            n_leaves=len(reals),
            n_cuts=cuts.shape[1],
            leaf_real=reals,
            leaf_moment=moments,
            cut=cuts,
            below=below,
        ),
    )
    # The last level, of unseen labels, gets nothing.
    reached = np.maximum.accumulate(np.pad(below, ((0, 0), (1, 2)), constant_values=(0, 1)), axis=1)
    prior, counts = np.diff(reached[:n_reals]), np.diff(np.rint(reached[n_reals:] * PSEUDO_ROWS))
    added = anatomy.n_reals * counts.shape[1]
    ends, rows = np.repeat(anatomy.leaf_start[1:], added), draw.product_count
    return changed(
        draw,
        leaf_prior=np.append(draw.leaf_prior[: columns.prior_start[columns.n_discrete]], prior.clip(1e-9)),
        leaf_count=np.insert(draw.leaf_count, ends, counts.ravel()),
        leaf_missing=np.insert(
            rows[anatomy.leaf_product] - anatomy.leaf_rows, ends, np.repeat(rows - PSEUDO_ROWS, added)
        ),
        leaf_moment=(),
    )
