"""Each column's marginal likelihood given the paths, which moves of priors and of columns compare."""

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.maths import log_gamma
from spnmc.kernels.base.simd import Vec, fill_chunk, load_chunk, shifted, store, swap_halves, to_float64
from spnmc.kernels.base.struct import CHUNK, HALF
from spnmc.kernels.network.labels import add_label_evidence
from spnmc.kernels.network.nodes import members_of, nth_scope, order_scopes
from spnmc.kernels.network.structs import Network, Tally
from spnmc.kernels.network.student import real_log_evidence


@routine
def _add_log_gammas(tally: Tally, chunk: int, weight: Vec, times: float) -> None:
    sums = shifted(tally.chunk_evidence, 2 * chunk * CHUNK)
    store(sums, 0, load_chunk(sums, 0) + log_gamma(weight) * times)
    store(sums, CHUNK, load_chunk(sums, CHUNK) + log_gamma(weight + swap_halves(weight)) * times)


@kernel
def discrete_evidence(net: Network, tally: Tally) -> None:
    """log p(a discrete column's cells in one partition's products), beside `partition_column`.

    A leaf gives prod Gamma(a + count) / Gamma(a), over the same of the column's totals.
    """
    for chunk in range(net.partition_chunk_start[net.n_partitions]):
        tally.chunk_products[chunk] = 0.0
        for half in range(2):
            store(tally.chunk_evidence, (2 * chunk + half) * CHUNK, fill_chunk(0.0))
    order_scopes(net)
    for place in range(net.n_ordered):
        scope = nth_scope(net, place)
        members, n_members = members_of(net, scope)
        for member in range(n_members):
            product = members[member]
            partition, leaf = net.product_partition[product], net.product_leaf[product] * CHUNK
            for chunk in range(
                net.partition_chunk_start[partition], net.partition_chunk_start[partition + 1]
            ):
                prior = to_float64(load_chunk(net.chunk_prior, chunk * CHUNK))
                _add_log_gammas(tally, chunk, prior + to_float64(load_chunk(net.leaf_count, leaf)), 1.0)
                tally.chunk_products[chunk] += 1
                leaf += CHUNK

    for chunk in range(net.partition_chunk_start[net.n_partitions]):
        prior = to_float64(load_chunk(net.chunk_prior, chunk * CHUNK))
        _add_log_gammas(tally, chunk, prior, -tally.chunk_products[chunk])
    for partition in range(net.n_partitions):
        place = net.partition_chunk_start[partition] * HALF
        for entry in range(net.partition_column_start[partition], net.partition_real_start[partition]):
            column, tally.evidence[entry] = net.partition_column[entry], 0.0
            for level in range(net.column_feature[column + 1] - net.column_feature[column]):
                sums = shifted(tally.chunk_evidence, 2 * (place >> 3) * CHUNK + (place & 7))
                tally.evidence[entry] += (
                    sums[0] + sums[HALF] * (column < net.n_binary) - sums[CHUNK] * (level == 0)
                )
                place += 1
    add_label_evidence(net, tally)


@kernel
def leaf_evidence(net: Network, tally: Tally) -> None:
    """Into a tally of zeros: the same of every column."""
    discrete_evidence(net, tally)
    for place in range(net.n_ordered):
        members, n_members = members_of(net, nth_scope(net, place))
        for member in range(n_members):
            product = members[member]
            partition = net.product_partition[product]
            moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
            for entry in range(
                net.partition_real_start[partition], net.partition_column_start[partition + 1]
            ):
                real = net.partition_column[entry] - net.n_discrete
                tally.evidence[entry] += real_log_evidence(net, real, moment[0], moment[1], moment[2])
                moment = shifted(moment, 3)
