"""Births and deaths of scopes, partitions and products."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import random_bits, scramble
from spnmc.kernels.base.simd import lowest_bit, shifted
from spnmc.kernels.base.struct import CHUNK, HALF
from spnmc.kernels.network.joint import leaf_room
from spnmc.kernels.network.labels import shelve, unshelve
from spnmc.kernels.network.structs import NONE, ROOT, Network
from spnmc.kernels.network.urns import add_edge, add_urn, drop_edge, find_edge


@routine
def has_room(net: Network) -> bool:
    """Whether one more path of births fits. Each `max_` already leaves room for that, but for edges."""
    moved_edges = min(3 * net.n_edges, 6 * net.max_steps * net.longest_urn) + 8 * net.max_steps
    return (
        net.n_products <= net.max_products
        and net.n_edges + moved_edges <= net.max_edges
        and net.n_urns <= net.max_urns
        and net.n_leaves <= net.max_leaves
        and net.n_lines <= net.max_lines
        and net.n_moments <= net.max_moments
        and net.n_joints <= net.max_joints
        and net.n_scopes <= net.max_scopes
        and net.n_partitions <= net.max_partitions
        and net.partition_column_start[net.n_partitions] <= net.max_partition_columns
        and net.partition_child_start[net.n_partitions] <= net.max_partition_children
        and net.partition_chunk_start[net.n_partitions] <= net.max_chunks
    )


@inline
def members_of(net: Network, scope: int) -> tuple[Any, int]:
    """Its products, and how many they are."""
    members = net.scope_urn[scope]
    return shifted(net.edge_product, net.urn_start[members]), net.urn_size[members]


@inline
def first_partition(net: Network, scope: int) -> int:
    """In a fixed network it is the only one."""
    return net.product_partition[members_of(net, scope)[0][0]]


@inline
def children_of(net: Network, partition: int) -> tuple[Any, int]:
    """Its child scopes, and how many they are."""
    first = net.partition_child_start[partition]
    return shifted(net.partition_child, first), net.partition_child_start[partition + 1] - first


@inline
def mark_stale(net: Network, product: int) -> None:
    net.product_is_stale[product] = 1


@routine
def mark_vacant(net: Network, product: int) -> None:
    scope = net.partition_scope[net.product_partition[product]]
    net.product_is_vacant[product] = 1
    net.product_next_vacant[product] = net.scope_vacant[scope]
    net.scope_vacant[scope] = product


@routine
def add_scope(net: Network, size: int, alpha: float, gamma: float, unused: float) -> int:
    scope = net.n_scopes
    net.n_scopes += 1
    net.n_ordered = 0
    net.scope_size[scope], net.scope_urn[scope] = size, add_urn(net, scope)
    net.scope_alpha[scope], net.scope_gamma[scope], net.scope_unused[scope] = alpha, gamma, unused
    net.scope_vacant[scope] = NONE
    return scope


@routine
def bucket_of(net: Network, mask: Any) -> int:
    key = np.uint64(0)
    for word in range(net.n_words):
        key = scramble(key + np.uint64(mask[word]))
    return np.int64(key % np.uint64(net.n_buckets))  # type: ignore[return-value]


@routine
def index_scope(net: Network, scope: int) -> None:
    bucket = bucket_of(net, shifted(net.scope_mask, scope * net.n_words))
    net.scope_next[scope] = net.bucket_scope[bucket]
    net.bucket_scope[bucket] = scope


@routine
def scope_with_mask(net: Network, mask: Any, size: int) -> int:
    """The live scope of these columns, made if there is none."""
    scope = net.bucket_scope[bucket_of(net, mask)]
    while scope != NONE:
        same = net.scope_size[scope] == size
        for word in range(net.n_words):
            same &= net.scope_mask[scope * net.n_words + word] == mask[word]
        if same:
            return scope
        scope = net.scope_next[scope]
    scope = add_scope(net, size, net.size_alpha[size], net.size_gamma[size], 1.0)
    for word in range(net.n_words):
        net.scope_mask[scope * net.n_words + word] = mask[word]
    index_scope(net, scope)
    return scope


@routine
def order_scopes(net: Network) -> None:
    """A counting sort by size, which puts children before their parents. Ties go newest first."""
    if net.n_ordered:
        return
    place = net.column_scratch
    for size in range(net.n_columns + 2):
        place[size] = 0
    for scope in range(net.n_scopes):
        place[net.scope_size[scope] + 1] += 1
    place[1] = 0
    for size in range(1, net.n_columns + 1):
        place[size + 1] += place[size]
    net.n_ordered = place[net.n_columns + 1]
    for scope in range(net.n_scopes - 1, -1, -1):
        size = net.scope_size[scope]
        if size:
            net.scope_order[place[size]] = scope
            place[size] += 1


@inline
def nth_scope(net: Network, place: int) -> int:
    """The ordered live scopes in a sequence that packing keeps.

    Random ones go largest first, so that an upward pass reads a packed network's memory in order.
    """
    return net.scope_order[net.n_ordered - 1 - place] if net.is_open else place


@routine
def set_chunk_prior(net: Network, chunk: int) -> None:
    for lane in range(HALF):
        feature, yes = net.chunk_feature[chunk * HALF + lane], chunk * CHUNK + lane
        net.chunk_prior[yes] = net.feature_prior[2 * feature]
        net.chunk_prior[yes + HALF] = net.feature_prior[2 * feature + 1]
        net.chunk_scored[yes], net.chunk_scored[yes + HALF] = -1, -1 if feature < net.n_binary else 0


@routine
def add_partition(net: Network, scope: int, n_columns: int, n_children: int, weight: float) -> int:
    """Take as a partition the sorted columns and the children just written at the end of their pools."""
    partition = net.n_partitions
    net.n_partitions += 1
    first_column, first_chunk = net.partition_column_start[partition], net.partition_chunk_start[partition]
    place, first_real = first_chunk * HALF, first_column
    for entry in range(first_column, first_column + n_columns):
        column = net.partition_column[entry]
        if column < net.n_discrete:
            first_real += 1
            for feature in range(net.column_feature[column], net.column_feature[column + 1]):
                net.chunk_feature[place] = feature
                place += 1
    while place % HALF:
        net.chunk_feature[place] = net.n_features
        place += 1
    for chunk in range(first_chunk, place // HALF):
        set_chunk_prior(net, chunk)
    net.partition_scope[partition], net.partition_weight[partition] = scope, weight
    net.partition_real_start[partition] = first_real
    net.partition_column_start[partition + 1] = first_column + n_columns
    net.partition_child_start[partition + 1] = net.partition_child_start[partition] + n_children
    net.partition_chunk_start[partition + 1] = place // HALF
    return partition


@routine
def list_columns(net: Network, mask: Any, columns: Any) -> int:
    size = 0
    for word in range(net.n_words):
        bits = mask[word]
        while bits:
            columns[size] = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            size += 1
    return size


@routine
def add_random_partition(net: Network, scope: int, weight: float) -> int:
    """A uniform draw from the scope's splits into two blocks."""
    whole, block = shifted(net.scope_mask, scope * net.n_words), net.mask_scratch
    columns = shifted(net.partition_column, net.partition_column_start[net.n_partitions])
    children = shifted(net.partition_child, net.partition_child_start[net.n_partitions])
    size = 0
    while size == 0 or size == net.scope_size[scope]:
        for word in range(net.n_words):
            block[word] = whole[word] & np.int64(random_bits(net))
        size = list_columns(net, block, net.column_scratch)
    n_columns = n_children = 0
    for _ in range(2):
        if size == 1:
            columns[n_columns] = net.column_scratch[0]
            n_columns += 1
        else:
            children[n_children] = scope_with_mask(net, block, size)
            n_children += 1
        for word in range(net.n_words):
            block[word] ^= whole[word]
        size = list_columns(net, block, net.column_scratch)
    if n_columns == 2 and columns[0] > columns[1]:
        columns[0], columns[1] = columns[1], columns[0]
    return add_partition(net, scope, n_columns, n_children, weight)


@routine
def add_product(net: Network, partition: int) -> int:
    """A product with no rows and no beta. Pools start as zeros, and no place in them is used twice."""
    product = net.n_products
    net.n_products += 1
    net.product_partition[product], net.product_urn[product] = partition, net.n_urns
    net.product_leaf[product], net.product_moment[product] = net.n_leaves, net.n_moments
    first_chunk, first_child = net.partition_chunk_start[partition], net.partition_child_start[partition]
    net.product_chunk[product] = first_chunk
    net.product_n_chunks[product] = net.partition_chunk_start[partition + 1] - first_chunk
    net.product_n_urns[product] = net.partition_child_start[partition + 1] - first_child
    net.n_leaves += net.product_n_chunks[product]
    net.n_moments += net.partition_column_start[partition + 1] - net.partition_real_start[partition]
    net.product_joint[product] = net.n_joints
    net.n_joints += leaf_room(net.partition_joint[partition])
    if net.n_long:
        shelve(net, product)
    for child in range(first_child, net.partition_child_start[partition + 1]):
        net.urn_owner[add_urn(net, net.partition_child[child])] = product
    add_edge(net, net.scope_urn[net.partition_scope[partition]], product, 0)
    mark_stale(net, product)
    return product


@routine
def release_product(net: Network, product: int) -> None:
    """An emptied product's beta returns to the unused mass. A random scope dies with its last product."""
    scope = net.partition_scope[net.product_partition[product]]
    members = net.scope_urn[scope]
    drop_edge(net, members, find_edge(net, members, product))
    net.scope_unused[scope] += net.product_beta[product]
    net.product_beta[product] = 0.0
    unshelve(net, product)
    if net.urn_size[members] == 0 and scope != ROOT:
        net.scope_size[scope] = 0
        net.n_ordered = 0
