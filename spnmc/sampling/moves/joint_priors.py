"""Resample the prior that a region's joint leaves share, which shrinks them to one covariance.

With d cells, and scale = nu * C:  C ~ Wishart(d + 1, I / (d + 1)),  mean ~ Normal(0, I),  and the logarithms
of kappa and of nu - d - 1 are normal.
"""

from __future__ import annotations

import numpy as np

from spnmc.kernels.mcmc.evidence import joint_evidence
from spnmc.kernels.network.priors import apply_priors
from spnmc.kernels.network.structs import Network, Tally
from spnmc.network.joint import JointLeaves, Wishart, joint_leaves, wishart_root
from spnmc.network.pools import pack
from spnmc.sampling.seating import Seating

CENTRE, SPREAD = np.array([-1.0, 3.0]), np.array([2.0, 2.0])  # of log kappa, and of log(nu - d - 1)
LEAST_LOG, MOST_LOG = np.array([-9.0, 0.0]), np.array([9.0, 11.0])  # so every leaf has a variance
STEPS = 6


def resample_joint_priors(seating: Seating, rounds: int = 1) -> None:
    net, rng = seating.net, seating.generator()
    regions = list(joint_leaves(pack(net)[0], seating.columns))
    priors = [region.prior for region in regions]
    for _ in range(rounds):
        priors = [
            _redrawn(region._replace(prior=prior), rng) for region, prior in zip(regions, priors, strict=True)
        ]
        priors = _walk(net, priors, rng)
    net.joint_prior = np.concatenate([prior.flat() for prior in priors])
    apply_priors(net)


def _redrawn(leaves: JointLeaves, rng: np.random.Generator) -> Wishart:
    """Gibbs: each leaf's Gaussian, and given those the mean and the scale."""
    (kappa, nu, _, _), size = leaves.prior, len(leaves.cells)
    centres, precisions = leaves.posterior.gaussians(rng)
    precision = precisions.sum(axis=0)
    root = np.linalg.cholesky(np.eye(size) + kappa * precision)
    pull = np.linalg.solve(root, kappa * np.einsum("kij,kj->i", precisions, centres))
    mean = np.linalg.solve(root.T, pull + rng.standard_normal(size))
    rate = np.eye(size) * (size + 1) / nu + precision
    scale_root = wishart_root(size + 1 + len(centres) * nu, rate[None], rng)
    scale = scale_root @ scale_root.mT
    return Wishart(kappa, nu, mean[None], (scale + scale.mT) / 2)


def _walk(net: Network, priors: list[Wishart], rng: np.random.Generator) -> list[Wishart]:
    """Metropolis-Hastings on kappa and nu, with the Gaussians integrated out, which would pin nu down."""
    sizes = np.array([prior.mean.size for prior in priors])

    def at(position: np.ndarray) -> list[Wishart]:
        kappas, nus = np.exp(position[:, :1]), np.exp(position[:, 1:]) + sizes[:, None] + 1
        return [
            Wishart(kappa, nu, prior.mean, prior.scale * (nu / prior.nu))
            for prior, kappa, nu in zip(priors, kappas, nus, strict=True)
        ]

    def log_posterior(position: np.ndarray) -> np.ndarray:
        net.joint_prior = np.concatenate([prior.flat() for prior in at(position)])
        tally = Tally(evidence=np.zeros(net.n_partitions))
        joint_evidence(net, tally)
        evidence = tally.evidence[net.partition_joint[: net.n_partitions] > 0]
        return evidence - 0.5 * (((position - CENTRE) / SPREAD) ** 2).sum(axis=1)

    position = np.log([[prior.kappa[0], prior.nu[0] - prior.mean.size - 1] for prior in priors])
    position = position.clip(LEAST_LOG, MOST_LOG)  # which only rounding can have left
    current = log_posterior(position)
    for step in range(STEPS):
        moved = position.copy()
        moved[:, step % 2] += rng.standard_normal(len(sizes)) * np.exp(rng.uniform(-3.0, 0.5, len(sizes)))
        is_inside = np.logical_and.reduce((moved >= LEAST_LOG) & (moved <= MOST_LOG), axis=1)
        proposed = log_posterior(np.where(is_inside[:, None], moved, position))
        accepted = is_inside & (rng.standard_exponential(len(sizes)) > current - proposed)
        position[accepted], current[accepted] = moved[accepted], proposed[accepted]
    return at(position)
