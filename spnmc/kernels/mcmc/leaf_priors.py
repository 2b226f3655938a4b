"""Moves of the columns' leaf priors. Given the paths, columns are independent, so all move at once.

Each inferred parameter has a normal prior: a real column's mean directly, the others on their logarithm.
"""

import math
from typing import Any

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import log_gamma_variate, normal, uniform
from spnmc.kernels.base.simd import shifted
from spnmc.kernels.base.struct import Bytes, Float64s, Struct
from spnmc.kernels.mcmc.evidence import discrete_evidence
from spnmc.kernels.network.nodes import members_of, nth_scope, order_scopes
from spnmc.kernels.network.priors import apply_priors, first_weight
from spnmc.kernels.network.structs import Network, Tally
from spnmc.kernels.network.student import posterior_of

SMALLEST, LARGEST = 1e-6, 1e6
LEAST_LOG, MOST_LOG = math.log(SMALLEST), math.log(LARGEST)
SHORTEST_STEP, LONGEST_STEP = 0.1, 1.0  # of a discrete column's walk

MEAN, KAPPA, SHAPE, RATE = range(4)
# Sums over a real column's leaves, each with a Gaussian of centre m and precision t: 1, t, log t, t m, t m m.
N_SUMS = 5
STEPS_GIVEN_GAUSSIANS = 3


class PriorWalk(Struct):
    is_inferred: Bytes  # this and the next three lie beside `leaf_prior`
    centre: Float64s
    spread: Float64s
    kept: Float64s  # the values to go back to
    current: Float64s  # [discrete columns] the evidence under those
    proposed: Float64s
    threshold: Float64s  # the gain in evidence that a proposal needs
    sums: Float64s  # [real columns, N_SUMS]


@inline
def _log_hyperprior(walk: PriorWalk, entry: int, position: float) -> float:
    return -0.5 * ((position - walk.centre[entry]) / walk.spread[entry]) ** 2


@routine
def _weigh_columns(net: Network, tally: Tally, evidence: Any) -> None:
    discrete_evidence(net, tally)
    for column in range(net.n_discrete):
        evidence[column] = 0.0
    for partition in range(net.n_partitions):
        for entry in range(net.partition_column_start[partition], net.partition_real_start[partition]):
            evidence[net.partition_column[entry]] += tally.evidence[entry]


@routine
def _propose_weights(net: Network, walk: PriorWalk, column: int) -> None:
    """A common step changes how sharp a prior is, and a separate one where it leans."""
    first, last = first_weight(net, column), first_weight(net, column + 1)
    size = SHORTEST_STEP * (LONGEST_STEP / SHORTEST_STEP) ** uniform(net)
    common, separate = 0.5 * size * normal(net), 0.7 * size / math.sqrt(last - first)
    threshold = math.log(uniform(net))
    for entry in range(first, last):
        walk.kept[entry] = net.leaf_prior[entry]
        if walk.is_inferred[entry]:
            position = math.log(net.leaf_prior[entry])
            moved = position + common + separate * normal(net)
            net.leaf_prior[entry] = math.exp(moved)
            threshold += _log_hyperprior(walk, entry, position) - _log_hyperprior(walk, entry, moved)
            if not LEAST_LOG <= moved <= MOST_LOG:
                threshold = math.inf
    walk.threshold[column] = threshold


@kernel
def walk_discrete_priors(net: Network, tally: Tally, walk: PriorWalk, rounds: int) -> None:
    """Random-walk Metropolis, with the leaves integrated out."""
    _weigh_columns(net, tally, walk.current)
    for _ in range(rounds):
        for column in range(net.n_discrete):
            _propose_weights(net, walk, column)
        apply_priors(net)
        _weigh_columns(net, tally, walk.proposed)
        for column in range(net.n_discrete):
            if walk.proposed[column] - walk.current[column] > walk.threshold[column]:
                walk.current[column] = walk.proposed[column]
            else:
                for entry in range(first_weight(net, column), first_weight(net, column + 1)):
                    net.leaf_prior[entry] = walk.kept[entry]
    apply_priors(net)


@routine
def _draw_gaussians(net: Network, walk: PriorWalk, product: int) -> None:
    partition = net.product_partition[product]
    moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        real = net.partition_column[entry] - net.n_discrete
        if moment[0] and not net.partition_joint[partition]:
            centre, kappa, shape, rate = posterior_of(net, real, moment[0], moment[1], moment[2])
            log_precision = log_gamma_variate(net, shape) - math.log(rate)
            precision = math.exp(log_precision)
            centre += normal(net) / math.sqrt(kappa * precision)
            sums = shifted(walk.sums, N_SUMS * real)
            sums[0] += 1.0
            sums[1] += precision
            sums[2] += log_precision
            sums[3] += precision * centre
            sums[4] += precision * centre * centre
        moment = shifted(moment, 3)


@routine
def _log_given_gaussians(prior: Any, sums: Any) -> float:
    """The sum over leaves of log Normal(m | mean, 1 / (kappa t)) Gamma(t | shape, rate), up to a constant."""
    mean, kappa, shape, rate = prior[MEAN], prior[KAPPA], prior[SHAPE], prior[RATE]
    squares = sums[4] - 2.0 * mean * sums[3] + mean * mean * sums[1]
    of_each = 0.5 * math.log(kappa) + shape * math.log(rate) - math.lgamma(shape)
    return sums[0] * of_each - 0.5 * kappa * squares + shape * sums[2] - rate * sums[1]


@routine
def _scale(net: Network, walk: PriorWalk, real: int, first: int, last: int, information: float) -> None:
    """A Metropolis step that multiplies the parameters from `first` to `last` by one factor."""
    prior, sums = shifted(net.real_prior, 4 * real), shifted(walk.sums, N_SUMS * real)
    start = first_weight(net, net.n_discrete) + 4 * real
    step = 2.4 * normal(net) / math.sqrt(information + 0.5)
    threshold = math.log(uniform(net)) + _log_given_gaussians(prior, sums)
    for entry in range(start + first, start + last + 1):
        walk.kept[entry] = net.leaf_prior[entry]
        if walk.is_inferred[entry]:
            position = math.log(net.leaf_prior[entry])
            net.leaf_prior[entry] = math.exp(position + step)
            threshold += _log_hyperprior(walk, entry, position) - _log_hyperprior(
                walk, entry, position + step
            )
            if not LEAST_LOG <= position + step <= MOST_LOG:
                threshold = math.inf
    if not _log_given_gaussians(prior, sums) > threshold:
        for entry in range(start + first, start + last + 1):
            net.leaf_prior[entry] = walk.kept[entry]


@routine
def _redraw_real_prior(net: Network, walk: PriorWalk, real: int) -> None:
    prior, sums = shifted(net.real_prior, 4 * real), shifted(walk.sums, N_SUMS * real)
    mean = first_weight(net, net.n_discrete) + 4 * real + MEAN
    for _ in range(STEPS_GIVEN_GAUSSIANS):
        if walk.is_inferred[mean]:
            precision = walk.spread[mean] ** -2 + prior[KAPPA] * sums[1]
            pull = walk.centre[mean] / walk.spread[mean] ** 2 + prior[KAPPA] * sums[3]
            prior[MEAN] = pull / precision + normal(net) / math.sqrt(precision)
        _scale(net, walk, real, KAPPA, KAPPA, 0.5 * sums[0])
        _scale(net, walk, real, SHAPE, RATE, 0.5 * sums[0])
        _scale(net, walk, real, RATE, RATE, prior[SHAPE] * sums[0])


@kernel
def redraw_real_priors(net: Network, walk: PriorWalk, rounds: int) -> None:
    """Draw every leaf's Gaussian. Given those, a step of its column's prior costs the same for any count."""
    order_scopes(net)
    n_reals = net.n_columns - net.n_discrete
    for _ in range(rounds):
        for place in range(N_SUMS * n_reals):
            walk.sums[place] = 0.0
        for place in range(net.n_ordered):
            members, n_members = members_of(net, nth_scope(net, place))
            for member in range(n_members):
                _draw_gaussians(net, walk, members[member])
        for real in range(n_reals):
            _redraw_real_prior(net, walk, real)
    apply_priors(net)
