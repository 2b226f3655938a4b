"""The weights of a mixture whose components are fixed."""

import numpy as np


def mixture_weights(log_prob: np.ndarray, rounds: int, pseudo_count: float = 0.0) -> np.ndarray:
    """EM for the w that maximises sum_rows log(sum_k w_k p_k(row)) + pseudo_count * sum_k log w_k.

    `log_prob` is [components, rows].
    """
    prob = np.exp(log_prob - log_prob.max(axis=0))
    weights = np.full(len(prob), 1 / len(prob))
    for _ in range(rounds):
        # einsum, because the rounding of BLAS depends on its thread count.
        rows_won = weights * np.einsum("cr,r->c", prob, 1 / np.einsum("c,cr->r", weights, prob))
        weights = (rows_won + pseudo_count) / (rows_won + pseudo_count).sum()
    return weights
