"""Table counts, then alpha, gamma and beta. The update of gamma integrates beta out, so beta comes last."""

from __future__ import annotations

import numpy as np

from spnmc.kernels.mcmc.hyper import count_tables, resample_beta
from spnmc.sampling.seating import Seating

SHAPE, RATE = 1.0, 0.1  # the Gamma prior of an inferred concentration
SMALLEST = 1e-6


def resample_weights(
    seating: Seating, infer_alpha: np.ndarray | bool, infer_gamma: np.ndarray | bool
) -> None:
    """Resample beta, and the concentrations flagged: all, none, or those of some scopes.

    Under random partitions, all scopes of one size share their concentrations.
    """
    net, tally = seating.net, seating.tally
    count_tables(net, tally, _any(infer_alpha))
    if _any(infer_alpha) or _any(infer_gamma):
        rng, scopes = seating.generator(), seating.scopes()
        tables, tier = tally.scope_tables[scopes], net.scope_size[scopes] if net.is_open else scopes
        if _any(infer_alpha):
            drawn = _draw(rng, tier, tables, tally.scope_log_weight[scopes], net.size_alpha)
            net.scope_alpha[scopes] = np.where(infer_alpha, drawn, net.scope_alpha[scopes])
        if _any(infer_gamma):
            log_weight, used = np.zeros(len(scopes)), tables > 0
            log_weight[used] = _log_beta(rng, net.scope_gamma[scopes[used]], tables[used])
            drawn = _draw(rng, tier, tally.scope_products[scopes], log_weight, net.size_gamma)
            net.scope_gamma[scopes] = np.where(infer_gamma, drawn, net.scope_gamma[scopes])
    resample_beta(net, tally)


def _any(flags: np.ndarray | bool) -> bool:
    return flags if isinstance(flags, bool) else bool(flags.any())


def _draw(
    rng: np.random.Generator, tier: np.ndarray, power: np.ndarray, log_weight: np.ndarray, by_size: np.ndarray
) -> np.ndarray:
    """One value for each tier of scopes, under the likelihood value**power * exp(log_weight * value).

    `by_size` is empty, or takes the value of every size, also of those that no scope has now.
    """
    shape = SHAPE + np.bincount(tier, power, len(by_size))
    rate = RATE - np.bincount(tier, log_weight, len(by_size))
    drawn = np.maximum(rng.standard_gamma(shape) / rate, SMALLEST)
    by_size[:] = drawn[: len(by_size)]
    return drawn[tier]


def _log_beta(rng: np.random.Generator, shape: np.ndarray, count: np.ndarray) -> np.ndarray:
    first = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(len(shape)) / shape
    return first - np.logaddexp(first, np.log(rng.standard_gamma(count)))
