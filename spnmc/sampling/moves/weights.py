"""Table counts, then alpha, gamma and beta. The update of gamma integrates beta out, so beta comes last."""

from __future__ import annotations

import numpy as np

from spnmc.kernels.hyper import count_tables, resample_beta
from spnmc.sampling.seating import Seating

SHAPE, RATE = 1.0, 0.1  # the Gamma prior of an inferred concentration
SMALLEST = 1e-6


def resample_weights(
    seating: Seating, infer_alpha: np.ndarray | bool, infer_gamma: np.ndarray | bool
) -> None:
    """Resample beta, and the concentrations flagged: all, none, or those of some scopes.

    Under random partitions, all scopes of one size share their concentrations.
    """
    net, tally, scopes = seating.net, seating.tally, slice(seating.net.n_scopes)
    any_alpha, any_gamma = (
        flags if isinstance(flags, bool) else bool(flags.any()) for flags in (infer_alpha, infer_gamma)
    )
    count_tables(net, tally, any_alpha)
    if any_alpha or any_gamma:
        rng, tables = seating.generator(), tally.scope_tables[scopes]
        tier = net.scope_size[scopes] if net.is_open else np.arange(net.n_scopes)

        def update(
            values: np.ndarray,
            by_size: np.ndarray,
            flags: np.ndarray | bool,
            power: np.ndarray,
            log_weight: np.ndarray,
        ) -> None:
            """The likelihood is value**power * exp(log_weight * value)."""
            shape = SHAPE + np.bincount(tier, power, len(by_size))
            drawn = np.maximum(
                rng.standard_gamma(shape) / (RATE - np.bincount(tier, log_weight, len(by_size))), SMALLEST
            )
            by_size[:] = drawn[: len(by_size)]
            np.copyto(values[scopes], drawn[tier], where=flags)

        if any_alpha:
            update(net.scope_alpha, net.size_alpha, infer_alpha, tables, tally.scope_log_weight[scopes])
        if any_gamma:
            log_weight, used = np.zeros(net.n_scopes), tables > 0
            log_weight[used] = _log_beta(rng, net.scope_gamma[scopes][used], tables[used])
            update(net.scope_gamma, net.size_gamma, infer_gamma, tally.scope_products[scopes], log_weight)
    resample_beta(net, tally)


def _log_beta(rng: np.random.Generator, shape: np.ndarray, count: np.ndarray) -> np.ndarray:
    first = np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(len(shape)) / shape
    return first - np.logaddexp(first, np.log(rng.standard_gamma(count)))
