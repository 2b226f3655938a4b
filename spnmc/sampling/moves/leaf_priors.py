"""Metropolis-Hastings on every column's leaf prior at once: given the paths, columns are independent."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.base.struct import CHUNK
from spnmc.kernels.mcmc.evidence import apply_priors, leaf_evidence
from spnmc.kernels.network.structs import Network, Tally
from spnmc.network.pools import set_leaf_prior
from spnmc.sampling.seating import Seating

# Inferred parameters have normal priors: a real column's mean directly, the others on their logarithm.
DISCRETE_CENTRE, DISCRETE_SPREAD = -1.0, 2.5
REAL_CENTRE, REAL_SPREAD = (0.0, -1.0, 0.5, -1.0), (1.0, 2.0, 1.0, 2.5)
SMALLEST, LARGEST = 1e-6, 1e6


def hyperprior(columns: CellLayout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each entry of `leaf_prior`: its normal's centre and spread, and whether it is on the logarithm."""
    n_discrete = columns.prior_start[columns.n_discrete]
    return tuple(  # type: ignore[return-value]
        np.concatenate([np.full(n_discrete, discrete), np.tile(real, columns.n_reals)])
        for discrete, real in [
            (DISCRETE_CENTRE, REAL_CENTRE),
            (DISCRETE_SPREAD, REAL_SPREAD),
            (True, (False, True, True, True)),
        ]
    )


def entry_evidence(net: Network) -> np.ndarray:
    """log p(cells | paths) of each entry of `net.partition_column`."""
    n_chunks = net.partition_chunk_start[net.n_partitions]
    tally = Tally(
        chunk_evidence=np.zeros(2 * CHUNK * n_chunks),
        chunk_products=np.zeros(n_chunks),
        evidence=np.zeros(net.partition_column_start[net.n_partitions]),
    )
    leaf_evidence(net, tally)
    return tally.evidence


def resample_leaf_priors(seating: Seating, infer: np.ndarray, rounds: int = 1) -> None:
    """Random-walk steps on the entries of `leaf_prior` that `infer` flags."""
    net, columns, rng = seating.net, seating.columns, seating.generator()
    centre, spread, on_log = hyperprior(columns)
    owner, n_columns = columns.prior_column, columns.n_columns
    infer = infer & ~np.append(np.zeros(columns.n_discrete, bool), seating.is_joint)[owner]

    def adopt(leaf_prior: np.ndarray) -> None:
        set_leaf_prior(net, columns, leaf_prior)
        apply_priors(net)

    def log_posterior(position: np.ndarray) -> np.ndarray:
        evidence = entry_evidence(net)
        likelihood = np.bincount(net.partition_column[: len(evidence)], evidence, n_columns)
        return likelihood - 0.5 * np.bincount(owner, infer * ((position - centre) / spread) ** 2)

    prior = net.leaf_prior
    position = np.log(prior, out=prior.copy(), where=on_log)
    current = log_posterior(position)
    for _ in range(rounds):
        # A common step changes how sharp a prior is, and a separate one where it leans.
        size = np.exp(rng.uniform(np.log(0.1), np.log(1.0), n_columns))[owner]
        common = rng.standard_normal(n_columns)[owner] * on_log
        separate = rng.standard_normal(len(owner)) / np.sqrt(np.diff(columns.prior_start))[owner]
        moved = position + infer * size * (0.5 * common + 0.7 * separate)
        outside = infer & on_log & ((moved < np.log(SMALLEST)) | (moved > np.log(LARGEST)))
        proposal = np.where(infer, np.where(on_log, np.exp(moved), moved), prior)
        adopt(proposal)
        proposed = log_posterior(moved)
        accepted = (rng.standard_exponential(n_columns) > current - proposed) & (
            np.bincount(owner, outside) == 0
        )
        current = np.where(accepted, proposed, current)
        position, prior = (
            np.where(accepted[owner], moved, position),
            np.where(accepted[owner], proposal, prior),
        )
    adopt(prior)
