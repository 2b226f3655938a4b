"""Between a `Network` and a `Draw`. Both keep the order of every list, so a chain cannot tell."""

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.simd import shifted
from spnmc.kernels.base.struct import CHUNK, HALF
from spnmc.kernels.network.labels import counts_of, lines_of
from spnmc.kernels.network.nodes import (
    add_partition,
    add_product,
    add_random_partition,
    add_scope,
    first_partition,
    has_room,
    index_scope,
    list_columns,
    members_of,
    nth_scope,
    order_scopes,
)
from spnmc.kernels.network.paths import store_product, stored_product
from spnmc.kernels.network.structs import DONE, NEEDS_ROOM, NONE, ROOT, Draw, Network, Packing, Paths
from spnmc.kernels.network.urns import add_edge, add_urn, widen_urn


@inline
def _shape_of(net: Network, partition: int) -> tuple[int, int]:
    """How many real columns and children a partition has."""
    n_reals = net.partition_column_start[partition + 1] - net.partition_real_start[partition]
    return n_reals, net.partition_child_start[partition + 1] - net.partition_child_start[partition]


@inline
def _yes_place(net: Network, product: int, feature: int) -> int:
    return (net.product_leaf[product] + (feature >> 3)) * CHUNK + (feature & 7)


@inline
def _copy_counts(net: Network, draw: Draw, packing: Packing, product: int, to_draw: bool) -> None:
    """The product's discrete leaves. All levels of a column have the same `leaf_missing`."""
    partition, count, feature = net.product_partition[product], net.product_count[product], 0
    lines, packed, observed = counts_of(net, product), packing.n_leaves, 0
    for entry in range(net.partition_column_start[partition], net.partition_real_start[partition]):
        column = net.partition_column[entry]
        width = net.column_feature[column + 1] - net.column_feature[column]
        for level in range(width):
            yes = _yes_place(net, product, feature + level)
            if to_draw:
                draw.leaf_count[packed + level] = net.leaf_count[yes]
                observed = net.leaf_count[yes] + net.leaf_count[yes + HALF]
            else:
                observed = count - (draw.leaf_missing[packed] if packing.has_missing else 0)
                net.leaf_count[yes] = draw.leaf_count[packed + level]
                net.leaf_count[yes + HALF] = observed - net.leaf_count[yes]
        feature += width
        if not width:
            width = lines_of(net, net.column_long[column]) - 1
            if not to_draw:
                lines[0] = count - (draw.leaf_missing[packed] if packing.has_missing else 0)
            observed = lines[0]
            for level in range(width if observed else 0):
                if to_draw:
                    draw.leaf_count[packed + level] = lines[(level + 1) * CHUNK]
                else:
                    lines[(level + 1) * CHUNK] = draw.leaf_count[packed + level]
            lines = shifted(lines, (width + 1) * CHUNK)
        if to_draw and observed != count:
            packing.has_missing = 1
            for level in range(width):
                draw.leaf_missing[packed + level] = count - observed
        packed += width
    packing.n_leaves = packed


@routine
def _copy_crosses(net: Network, draw: Draw, packing: Packing, product: int, to_draw: bool) -> None:
    size = net.partition_joint[net.product_partition[product]]
    for i in range(size):
        row = shifted(net.leaf_cross, net.product_joint[product] + i * size)
        for j in range(i + 1, size):
            if to_draw:
                draw.leaf_cross[packing.n_crosses] = row[j]
            else:
                row[j] = draw.leaf_cross[packing.n_crosses]
            packing.n_crosses += 1


@routine
def _pack_partition(net: Network, draw: Draw, packing: Packing, partition: int) -> None:
    packed = packing.new_partition[partition] = packing.n_partitions
    packing.n_partitions += 1
    draw.partition_scope[packed] = packing.new_scope[net.partition_scope[partition]]
    draw.partition_weight[packed] = net.partition_weight[partition]
    for entry in range(net.partition_column_start[partition], net.partition_column_start[partition + 1]):
        draw.partition_column[packing.n_columns] = net.partition_column[entry]
        draw.partition_n_columns[packed] += 1
        packing.n_columns += 1
    for entry in range(net.partition_child_start[partition], net.partition_child_start[partition + 1]):
        draw.partition_child[packing.n_children] = packing.new_scope[net.partition_child[entry]]
        draw.partition_n_children[packed] += 1
        packing.n_children += 1


@routine
def _pack_urn(net: Network, draw: Draw, packing: Packing, urn: int) -> None:
    """Edges keep the network's product numbers, which the caller replaces once all are known."""
    draw.urn_size[packing.n_urns] = net.urn_size[urn]
    packing.n_urns += 1
    for edge in range(net.urn_start[urn], net.urn_start[urn] + net.urn_size[urn]):
        draw.edge_product[packing.n_edges] = net.edge_product[edge]
        draw.edge_count[packing.n_edges] = net.edge_count[edge]
        packing.n_edges += 1


@routine
def _pack_product(net: Network, draw: Draw, packing: Packing, product: int) -> None:
    packed = packing.new_product[product] = packing.n_products
    packing.n_products += 1
    partition, count = net.product_partition[product], net.product_count[product]
    draw.product_partition[packed] = packing.new_partition[partition]
    draw.product_count[packed], draw.product_beta[packed] = count, net.product_beta[product]
    n_reals, n_children = _shape_of(net, partition)
    _copy_counts(net, draw, packing, product, True)
    for moment in range(3 * n_reals):
        draw.leaf_moment[packing.n_moments + moment] = net.leaf_moment[
            3 * net.product_moment[product] + moment
        ]
    packing.n_moments += 3 * n_reals
    _copy_crosses(net, draw, packing, product, True)
    for child in range(n_children):
        _pack_urn(net, draw, packing, net.product_urn[product] + child)


@kernel
def pack(net: Network, draw: Draw, packing: Packing) -> None:
    """Fill a draw of zeros with the live nodes. The `new_` arrays come filled with NONE."""
    order_scopes(net)
    packing.n_scopes = net.n_ordered
    for packed in range(net.n_ordered):
        scope = nth_scope(net, packed)
        packing.new_scope[scope] = packed
        draw.scope_size[packed], draw.scope_unused[packed] = net.scope_size[scope], net.scope_unused[scope]
        draw.scope_alpha[packed], draw.scope_gamma[packed] = net.scope_alpha[scope], net.scope_gamma[scope]
    _pack_urn(net, draw, packing, ROOT)
    for packed in range(net.n_ordered):
        members, n_members = members_of(net, nth_scope(net, packed))
        for member in range(n_members):
            product = members[member]
            if packing.new_partition[net.product_partition[product]] == NONE:
                _pack_partition(net, draw, packing, net.product_partition[product])
            if not net.product_is_template[product]:
                _pack_product(net, draw, packing, product)
    for edge in range(packing.n_edges):
        draw.edge_product[edge] = packing.new_product[draw.edge_product[edge]]


@routine
def _add_template(net: Network, partition: int) -> None:
    """A scope lists its templates before its other products."""
    product = add_product(net, partition)
    net.product_is_template[product] = 1
    members = net.scope_urn[net.partition_scope[partition]]
    place = net.urn_start[members] + net.urn_size[members] - 1
    while place > net.urn_start[members] and not net.product_is_template[net.edge_product[place - 1]]:
        net.edge_product[place] = net.edge_product[place - 1]
        place -= 1
    net.edge_product[place] = product


@routine
def _unpack_urn(net: Network, draw: Draw, packing: Packing, urn: int) -> None:
    size = draw.urn_size[packing.n_urns]
    packing.n_urns += 1
    widen_urn(net, urn, size + size // 4 + 1)
    for edge in range(packing.n_edges, packing.n_edges + size):
        add_edge(net, urn, draw.edge_product[edge], draw.edge_count[edge])
    packing.n_edges += size


@routine
def _set_masks(net: Network) -> None:
    order_scopes(net)
    for place in range(net.n_ordered):
        scope = net.scope_order[place]
        mask = shifted(net.scope_mask, scope * net.n_words)
        if scope == ROOT:
            for column in range(net.n_columns):
                mask[column >> 6] |= 1 << (column & 63)
        else:
            partition = first_partition(net, scope)
            for entry in range(
                net.partition_column_start[partition], net.partition_column_start[partition + 1]
            ):
                mask[net.partition_column[entry] >> 6] |= 1 << (net.partition_column[entry] & 63)
            for entry in range(
                net.partition_child_start[partition], net.partition_child_start[partition + 1]
            ):
                for word in range(net.n_words):
                    mask[word] |= net.scope_mask[net.partition_child[entry] * net.n_words + word]
        index_scope(net, scope)


@kernel
def unpack(net: Network, draw: Draw, packing: Packing) -> None:
    """Fill an empty network. Scopes, partitions and products keep their numbers, and templates follow."""
    add_urn(net, ROOT)
    for scope in range(packing.n_scopes):
        size = draw.scope_size[scope]
        add_scope(net, size, draw.scope_alpha[scope], draw.scope_gamma[scope], draw.scope_unused[scope])
    for partition in range(packing.n_partitions):
        first_column, first_child = (
            net.partition_column_start[partition],
            net.partition_child_start[partition],
        )
        n_columns, n_children = draw.partition_n_columns[partition], draw.partition_n_children[partition]
        for entry in range(first_column, first_column + n_columns):
            net.partition_column[entry] = draw.partition_column[entry]
        for entry in range(first_child, first_child + n_children):
            net.partition_child[entry] = draw.partition_child[entry]
        add_partition(
            net, draw.partition_scope[partition], n_columns, n_children, draw.partition_weight[partition]
        )
    _unpack_urn(net, draw, packing, ROOT)
    for product in range(packing.n_products):
        partition, count = draw.product_partition[product], draw.product_count[product]
        add_product(net, partition)
        net.product_count[product], net.product_beta[product] = count, draw.product_beta[product]
        n_reals, n_children = _shape_of(net, partition)
        _copy_counts(net, draw, packing, product, False)
        for moment in range(packing.n_moments, packing.n_moments + 3 * n_reals):
            net.leaf_moment[moment] = draw.leaf_moment[moment]
        packing.n_moments += 3 * n_reals
        _copy_crosses(net, draw, packing, product, False)
        for child in range(n_children):
            _unpack_urn(net, draw, packing, net.product_urn[product] + child)
    for partition in range(packing.n_partitions):
        if draw.partition_weight[partition] > 0.0:
            _add_template(net, partition)
    if net.n_words:
        _set_masks(net)


@kernel
def renumber_paths(paths: Paths, packing: Packing) -> None:
    for place in range(paths.n_rows * paths.width):
        product = stored_product(paths, place)
        if product != NONE:
            store_product(paths, place, packing.new_product[product])


@kernel
def close_scopes(net: Network, packing: Packing) -> int:
    """Make a network of random partitions finite: give each scope's unused mass to one template.

    In the DAG its partition is drawn from G, and so on below it, which leaves the prediction
    unbiased. In the tree model any partition predicts the prior. `packing.n_scopes` is the cursor.
    """
    while packing.n_scopes < net.n_scopes:
        if not has_room(net):
            return NEEDS_ROOM
        scope = packing.n_scopes
        if net.in_tree_model:
            columns = shifted(net.partition_column, net.partition_column_start[net.n_partitions])
            size = list_columns(net, shifted(net.scope_mask, scope * net.n_words), columns)
            _add_template(net, add_partition(net, scope, size, 0, 1.0))
        else:
            _add_template(net, add_random_partition(net, scope, 1.0))
        packing.n_scopes += 1
    return DONE
