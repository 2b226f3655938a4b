"""Table counts, then alpha, gamma and beta. The update of gamma integrates beta out, so beta comes last."""

from __future__ import annotations

import numpy as np

from spnmc.kernels.mcmc.hyper import count_tables, resample_beta, resample_concentrations
from spnmc.sampling.seating import Seating


def resample_weights(
    seating: Seating, infer_alpha: np.ndarray | bool, infer_gamma: np.ndarray | bool, rounds: int = 1
) -> None:
    """Resample beta, and the concentrations flagged: all, none, or those of some scopes.

    Under random partitions, all scopes of one size share their concentrations.
    """
    net, tally = seating.net, seating.tally
    inferred = np.empty((2, net.n_columns + 1 if net.is_open else net.n_scopes), bool)
    inferred[0], inferred[1] = infer_alpha, infer_gamma
    infers_alpha = infer_alpha if isinstance(infer_alpha, bool) else bool(infer_alpha.any())
    for _ in range(rounds):
        count_tables(net, tally, infers_alpha)
        resample_concentrations(net, tally, inferred)
        resample_beta(net, tally)
