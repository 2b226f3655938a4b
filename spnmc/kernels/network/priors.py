"""From a network's flat `leaf_prior` to the forms in which its leaves read it."""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, kernel
from spnmc.kernels.network.labels import refresh_label_priors
from spnmc.kernels.network.nodes import mark_stale, members_of, set_chunk_prior
from spnmc.kernels.network.structs import Network


@inline
def first_weight(net: Network, column: int) -> int:
    """Where a discrete column's weights start in `leaf_prior`."""
    return net.column_prior_start[column]


@inline
def _set_feature(net: Network, feature: int, yes: float, no: float) -> None:
    net.feature_prior[2 * feature], net.feature_prior[2 * feature + 1] = yes, no
    yes, no = np.float64(np.float32(yes)), np.float64(np.float32(no))
    net.feature_log_prior[2 * feature] = math.log2(yes / (yes + no))
    net.feature_log_prior[2 * feature + 1] = math.log2(no / (yes + no)) if feature < net.n_binary else 0.0


@kernel
def apply_priors(net: Network) -> None:
    """Carry a change of `leaf_prior` or `joint_prior` to the leaves. `real_prior` is a view of the first."""
    prior = net.leaf_prior
    for column in range(net.n_binary):
        _set_feature(net, column, prior[2 * column], prior[2 * column + 1])
    for column in range(net.n_binary, net.n_discrete):
        first, last, whole = first_weight(net, column), first_weight(net, column + 1), 0.0
        for entry in range(first, last):
            whole += prior[entry]
        for feature in range(net.column_feature[column], net.column_feature[column + 1]):
            weight = prior[first + feature - net.column_feature[column]]
            _set_feature(net, feature, weight, max(whole - weight, 1e-12))
    refresh_label_priors(net)
    for chunk in range(net.partition_chunk_start[net.n_partitions]):
        set_chunk_prior(net, chunk)
    for scope in range(net.n_scopes):
        members, n_members = members_of(net, scope)
        for member in range(n_members):
            mark_stale(net, members[member])
