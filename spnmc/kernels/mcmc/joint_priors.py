"""Resample the prior that a region's joint leaves share, which shrinks them to one covariance.

With d cells, and scale = nu * C:  C ~ Wishart(d + freedom, I / (d + freedom)),  mean ~ Normal(0, I),  and the
logarithms of kappa and of nu - d - 1 are normal.
"""

import math
from typing import Any

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.rng import log_gamma_variate, normal, uniform
from spnmc.kernels.base.simd import shifted
from spnmc.kernels.network.joint import SMALLEST_VARIANCE, add_scaled, eliminate, row_of
from spnmc.kernels.network.nodes import members_of
from spnmc.kernels.network.structs import Network
from spnmc.kernels.network.wishart import joint_log_normaliser, predict_in_order, prior_of

CENTRE, SPREAD = (-1.0, 3.0), (2.0, 2.0)  # of log kappa, and of log(nu - d - 1)
LEAST_LOG, MOST_LOG = (-9.0, 0.0), (9.0, 11.0)  # so every leaf has a variance
STEPS = 6


@routine
def _draw_wishart(net: Network, size: int, nu: float, factor: float) -> None:
    """Replace the upper triangle M of `joint_matrix` by all of P ~ Wishart(nu, factor * inverse(M)).

    By Bartlett's decomposition, which leaves R, with R R' = P, in `joint_inverse`.
    """
    matrix, root = net.joint_matrix, net.joint_inverse
    eliminate(matrix, size, size, SMALLEST_VARIANCE)
    for i in range(size - 1, -1, -1):
        row, upper = row_of(root, i), row_of(matrix, i)
        width = math.sqrt(factor / upper[i])
        for j in range(size + 4):
            row[j] = width * normal(net) if j < i else 0.0
        row[i] = width * math.sqrt(2.0 * math.exp(log_gamma_variate(net, 0.5 * (nu - i))))
        for j in range(i + 1, size):
            add_scaled(row, row_of(root, j), -upper[j] / upper[i], size)
    for i in range(size):
        for j in range(i + 1):
            value = 0.0
            for k in range(size):
                value += row_of(root, i)[k] * row_of(root, j)[k]
            row_of(matrix, i)[j] = row_of(matrix, j)[i] = value


@routine
def _add_gaussian(net: Network, product: int, size: int, sums: Any) -> None:
    """Draw a leaf's precision P and centre m, and add [P, P m] to the sums."""
    kappa = prior_of(net, product)[0] + net.product_count[product]
    _draw_wishart(net, size, predict_in_order(net, product) + size - 1.0, 1.0 + 1.0 / kappa)
    for k in range(size):
        noise = normal(net) / math.sqrt(kappa)
        for i in range(size):
            row, precision = row_of(sums, i), row_of(net.joint_matrix, i)[k]
            row[k] += precision
            row[size] += precision * net.joint_vector[k] + row_of(net.joint_inverse, i)[k] * noise


@routine
def _redraw_mean_and_scale(net: Network, members: Any, n_members: int, size: int, freedom: float) -> None:
    """Gibbs, given each leaf's Gaussian."""
    prior, sums, matrix = prior_of(net, members[0]), net.joint_pull, net.joint_matrix
    kappa, nu, mean, scale = prior[0], prior[1], shifted(prior, 2), shifted(prior, 2 + size)
    for i in range(size):
        for j in range(size + 1):
            row_of(sums, i)[j] = 0.0
    for member in range(1, n_members):
        _add_gaussian(net, members[member], size, sums)

    for i in range(size):
        for j in range(size + 1):
            row_of(matrix, i)[j] = (i == j) + kappa * row_of(sums, i)[j]
    eliminate(matrix, size, size + 1, SMALLEST_VARIANCE)
    for i in range(size - 1, -1, -1):
        upper = row_of(matrix, i)
        pull = upper[size] + math.sqrt(upper[i]) * normal(net)
        for j in range(i + 1, size):
            pull -= upper[j] * mean[j]
        mean[i] = pull / upper[i]

    for i in range(size):
        for j in range(size):
            row_of(matrix, i)[j] = (i == j) * (size + freedom) / nu + row_of(sums, i)[j]
    _draw_wishart(net, size, size + freedom + (n_members - 1) * nu, 1.0)
    for i in range(size):
        for j in range(size):
            scale[i * size + j] = row_of(matrix, i)[j]


@routine
def _log_evidence(net: Network, members: Any, n_members: int) -> float:
    value = 0.0
    for member in range(n_members):  # the template first
        value += joint_log_normaliser(net, members[member]) * (1 if member else 1 - n_members)
    return value


@routine
def _walk(net: Network, members: Any, n_members: int, size: int) -> None:
    """Metropolis steps on kappa and nu, with the Gaussians integrated out, which would pin nu down."""
    prior, kept, length = prior_of(net, members[0]), net.joint_pull, 2 + size + size * size
    current = _log_evidence(net, members, n_members)
    for step in range(STEPS):
        which, least = step % 2, (step % 2) * (size + 1.0)
        position = math.log(prior[which] - least)
        moved = position + normal(net) * math.exp(3.5 * uniform(net) - 3.0)
        if not LEAST_LOG[which] <= moved <= MOST_LOG[which]:
            continue
        for place in range(length):
            kept[place] = prior[place]
        prior[which] = math.exp(moved) + least
        for place in range(2 + size, length):
            prior[place] *= prior[1] / kept[1]
        proposed = _log_evidence(net, members, n_members)
        before, after = (position - CENTRE[which]) / SPREAD[which], (moved - CENTRE[which]) / SPREAD[which]
        if math.log(uniform(net)) < proposed - current + 0.5 * (before * before - after * after):
            current = proposed
        else:
            for place in range(length):
                prior[place] = kept[place]


@kernel
def redraw_joint_priors(net: Network, freedom: float) -> None:
    """Changes `joint_prior` in place."""
    for scope in range(net.n_scopes):
        members, n_members = members_of(net, scope)
        size = net.partition_joint[net.product_partition[members[0]]]
        if size:
            _redraw_mean_and_scale(net, members, n_members, size, freedom)
            _walk(net, members, n_members, size)
