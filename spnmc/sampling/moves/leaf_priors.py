"""Resample the columns' leaf priors, given the paths."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.base.struct import CHUNK
from spnmc.kernels.mcmc.evidence import leaf_evidence
from spnmc.kernels.mcmc.leaf_priors import N_SUMS, PriorWalk, redraw_real_priors, walk_discrete_priors
from spnmc.kernels.network.structs import Network, Tally
from spnmc.sampling.seating import Seating

# Inferred parameters have normal priors: a real column's mean directly, the others on their logarithm.
DISCRETE_CENTRE, DISCRETE_SPREAD = -1.0, 2.5
REAL_CENTRE, REAL_SPREAD = (0.0, -1.0, 0.5, -1.0), (1.0, 2.0, 1.0, 2.5)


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


def _with_room_for_evidence(tally: Tally, net: Network) -> Tally:
    n_chunks = net.partition_chunk_start[net.n_partitions]
    tally.allocate(
        chunk_evidence=2 * CHUNK * n_chunks,
        chunk_products=n_chunks,
        evidence=net.partition_column_start[net.n_partitions],
    )
    return tally


def entry_evidence(net: Network) -> np.ndarray:
    """log p(cells | paths) of each entry of `net.partition_column`."""
    tally = _with_room_for_evidence(Tally(), net)
    leaf_evidence(net, tally)
    return tally.evidence


class LeafPriors:
    """The moves of one seating's `leaf_prior`, in the entries that `infer` flags."""

    def __init__(self, seating: Seating, infer: np.ndarray) -> None:
        columns, self._seating = seating.columns, seating
        infer = infer & ~np.append(np.zeros(columns.n_discrete, bool), seating.is_joint)[columns.prior_column]
        discrete, real = np.split(infer, [columns.prior_start[columns.n_discrete]])
        self._has_discrete, self._has_real = discrete.any(), real.any()
        centre, spread, _ = hyperprior(columns)
        self._walk = PriorWalk(is_inferred=infer, centre=centre, spread=spread)
        by_column = dict.fromkeys(("current", "proposed", "threshold"), columns.n_discrete)
        self._walk.allocate(kept=len(infer), sums=N_SUMS * columns.n_reals, **by_column)

    def resample(self, discrete_rounds: int, real_rounds: int) -> None:
        net = self._seating.net
        if self._has_discrete and discrete_rounds:
            tally = _with_room_for_evidence(self._seating.tally, net)
            walk_discrete_priors(net, tally, self._walk, discrete_rounds)
        if self._has_real and real_rounds:
            redraw_real_priors(net, self._walk, real_rounds)


def resample_leaf_priors(seating: Seating, infer: np.ndarray, rounds: int = 1) -> None:
    LeafPriors(seating, infer).resample(rounds, rounds)
