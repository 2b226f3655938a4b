"""Resample the prior that each region's joint leaves share."""

from __future__ import annotations

from spnmc.kernels.mcmc.joint_priors import redraw_joint_priors
from spnmc.kernels.network.priors import apply_priors
from spnmc.sampling.seating import Seating

FREEDOM = 1.0  # of the Wishart prior on the leaves' common covariance, beyond its count of cells


def resample_joint_priors(seating: Seating, rounds: int = 1) -> None:
    net = seating.net
    net.joint_prior = net.joint_prior.copy()  # a draw may share it
    for _ in range(rounds):
        redraw_joint_priors(net, FREEDOM)
    apply_priors(net)
