"""A network's memory: unpacking a draw into it, growing it, and packing it again."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.base.struct import CHUNK, HALF, LANES
from spnmc.kernels.network import packing as kernels
from spnmc.kernels.network.priors import apply_priors
from spnmc.kernels.network.structs import NEEDS_ROOM, NONE, SHELF_HEADER, Draw, Network, Packing, joint_room
from spnmc.network.draw import is_open, is_tree_model, joint_prior_start, joint_sizes, partition_shape
from spnmc.support.arrays import offsets, segment_sums

MOST_CHUNKED_LEVELS = 16  # a column of more is long: see `kernels.network.labels`

# Each pool's arrays, with their entries per node.
POOLS: dict[str, dict[str, int]] = {
    **{
        pool + "s": {name: 1 for name in Network.FIELDS if name.startswith(pool + "_")}
        for pool in ("scope", "product", "urn", "edge")
    },
    "partitions": {
        f"partition_{name}": 1
        for name in ("scope", "weight", "joint", "column_start", "real_start", "child_start", "chunk_start")
    }
    | {"partition_shelf": 1},
    "partition_columns": {"partition_column": 1},
    "partition_children": {"partition_child": 1},
    "chunks": {"chunk_feature": HALF, "chunk_prior": CHUNK, "chunk_scored": CHUNK},
    "leaves": {"leaf_count": CHUNK, "leaf_weight": CHUNK},
    "lines": {"label_count": CHUNK},
    "moments": {"leaf_moment": 3, "leaf_student": 4},
    "joints": {"leaf_cross": 1, "leaf_joint": 1, "leaf_root": 1, "leaf_spread": 1},
}
del POOLS["scopes"]["scope_mask"]  # its width depends on the table

_OF_THE_PRIOR = ("leaf_prior", "partition_joint", "joint_prior")  # arrays that packing leaves as they are


def _one_path(net: Network) -> dict[str, int]:
    """The most that one row's births can add to each pool. The kernels keep watch on edges themselves."""
    steps, chunks = net.max_steps, net.n_features // HALF + net.max_steps
    structure = {"partition_columns": net.n_columns, "chunks": chunks}
    structure |= dict.fromkeys(("scopes", "partitions", "partition_children"), steps)
    nodes = {"products": steps, "urns": 2 * steps, "edges": 16 * steps, "leaves": chunks}
    return (
        nodes
        | {"lines": int(net.long_start[-1]) + SHELF_HEADER * net.n_long}
        | {"moments": net.n_columns - net.n_discrete, "joints": int(joint_room(net.partition_joint).sum())}
        | {k: v * net.is_open for k, v in structure.items()}
    )


def _reserve(net: Network, limits: dict[str, int]) -> None:
    nodes = {pool: int(limits[pool]) + spare + 1 for pool, spare in _one_path(net).items()}
    for pool in nodes:
        setattr(net, f"max_{pool}", limits[pool])
    lengths = {name: n * width for pool, n in nodes.items() for name, width in POOLS[pool].items()}
    net.allocate(scope_mask=nodes["scopes"] * net.n_words, **lengths)


def grow(net: Network) -> None:
    """Double every pool that can fill. No node's number changes."""
    _reserve(
        net,
        {pool: getattr(net, f"max_{pool}") * (2 if spare else 1) for pool, spare in _one_path(net).items()},
    )


def _set_leaf_prior(net: Network, columns: CellLayout, leaf_prior: np.ndarray) -> None:
    net.leaf_prior = leaf_prior.copy()  # which moves change in place
    net.real_prior = columns.real_prior(net.leaf_prior).ravel()
    net.feature_prior = np.ones(2 * net.n_features + 2, np.float32)
    net.feature_log_prior = np.zeros(2 * net.n_features)
    apply_priors(net)


def _lay_out_columns(net: Network, draw: Draw, columns: CellLayout) -> tuple[np.ndarray, np.ndarray]:
    """Choose the long columns. Returns the chunks of each partition's products, and the lines of its shelves.

    A random partition has one product, which would leave a shelf nearly empty.
    """
    is_long = (columns.widths > MOST_CHUNKED_LEVELS) & (np.arange(columns.n_columns) >= columns.n_binary)
    is_long &= not net.is_open
    features, lines = columns.widths * ~is_long, (columns.widths + 1) * is_long
    net.column_feature, net.n_features = offsets(features[: columns.n_discrete]), features.sum()
    net.long_column, net.n_long = np.flatnonzero(is_long), is_long.sum()
    net.column_long = np.where(is_long, np.cumsum(is_long) - 1, NONE)[: columns.n_discrete]
    net.column_prior_start, net.long_start = columns.prior_start, offsets(lines[is_long])
    net.allocate(**dict.fromkeys(("label_prior", "label_log_prior"), net.long_start[-1] + CHUNK))
    entries = draw.partition_column
    n_long, n_features, n_lines = (
        segment_sums(sizes[entries], draw.partition_n_columns) for sizes in (is_long, features, lines)
    )
    net.partition_long_start, net.partition_long = offsets(n_long), net.column_long[entries[is_long[entries]]]
    return -(-n_features // HALF), n_lines + SHELF_HEADER * (n_long > 0)


def unpack(draw: Draw, columns: CellLayout, spare_paths: int = 0) -> Network:
    """A network of a valid draw. With `spare_paths` it can change: it has scope masks and room for births."""
    n_scopes, n_partitions = len(draw.scope_size), len(draw.partition_scope)
    longest = columns.n_columns + columns.n_reals
    net = Network(
        in_tree_model=is_tree_model(draw),
        is_open=is_open(draw),
        is_fixed=n_partitions == n_scopes and not is_open(draw),
        max_steps=longest if is_open(draw) else min(n_scopes, longest),
        n_columns=columns.n_columns,
        n_binary=columns.n_binary,
        n_discrete=columns.n_discrete,
        has_reals=columns.n_reals > 0,
        joint_prior=draw.joint_prior,
        partition_joint=joint_sizes(draw),
        partition_prior_start=joint_prior_start(draw),
        real_blur=columns.resolution**2 / 12,
        n_words=-(-columns.n_columns // 64) if spare_paths else 0,
    )
    n_chunks, n_lines = _lay_out_columns(net, draw, columns)
    _, n_reals, n_children = partition_shape(draw, columns)
    n_products = np.bincount(draw.product_partition, minlength=n_partitions) + (draw.partition_weight > 0)
    n_urns = 1 + n_scopes + n_products @ n_children
    used = {
        "scopes": n_scopes,
        "partitions": n_partitions,
        "partition_columns": len(draw.partition_column),
        "partition_children": len(draw.partition_child),
        "chunks": n_chunks.sum(),
        "products": n_products.sum(),
        "urns": n_urns,
        "edges": len(draw.edge_product) * 5 // 4 + n_urns + 4 * n_products.sum(),
        "leaves": n_products @ n_chunks,
        "lines": -(-n_products // CHUNK) @ n_lines,
        "moments": n_products @ n_reals,
        "joints": n_products @ joint_room(net.partition_joint),
    }
    if spare_paths:
        used["edges"] *= 4
        births = dict.fromkeys(used, spare_paths) | {"lines": -(-spare_paths // CHUNK)}
        used = {
            pool: used[pool] + max(used[pool] // 2, births[pool] * n) * (n > 0)
            for pool, n in _one_path(net).items()
        }
    _reserve(net, used)
    _set_leaf_prior(net, columns, draw.leaf_prior)
    net.allocate(column_scratch=columns.n_columns + 2, mask_scratch=net.n_words)
    net.allocate(stale_product=2 * LANES, stale_terms=2 * LANES * HALF)
    if len(draw.joint_prior):
        net.allocate_joint()
    net.n_buckets = net.max_scopes + 1
    net.bucket_scope = np.full(net.n_buckets, NONE, np.int32)
    lengths = {"n_scopes": n_scopes, "n_partitions": n_partitions, "n_products": len(draw.product_partition)}
    kernels.unpack(net, draw, Packing(has_missing=len(draw.leaf_missing) > 0, **lengths))
    return net


def pack(net: Network) -> tuple[Draw, Packing]:
    """The live nodes, and their new numbers."""
    room = {
        "scope": net.n_scopes,
        "partition_column": net.partition_column_start[net.n_partitions],
        "partition_child": net.partition_child_start[net.n_partitions],
        "partition": net.n_partitions,
        "product": net.n_products,
        "urn": net.n_urns,
        "edge": net.n_edges,
        "leaf_moment": 3 * net.n_moments,
        "leaf_cross": net.n_joints // 2,
        "leaf": HALF * net.n_leaves + CHUNK * net.n_lines,
    }
    pools = {
        name: name if name in room else name.split("_")[0]
        for name in Draw.FIELDS
        if name not in _OF_THE_PRIOR
    }
    draw = Draw(**{name: np.zeros(room[pool], Draw.FIELDS[name][1]) for name, pool in pools.items()})
    packing = Packing(
        **{f"new_{pool}": np.full(room[pool], NONE, np.int32) for pool in ("scope", "partition", "product")}
    )
    kernels.pack(net, draw, packing)
    used = {
        "scope": packing.n_scopes,
        "partition_column": packing.n_columns,
        "partition_child": packing.n_children,
        "partition": packing.n_partitions,
        "product": packing.n_products,
        "urn": packing.n_urns,
        "edge": packing.n_edges,
        "leaf_moment": packing.n_moments,
        "leaf_cross": packing.n_crosses,
        "leaf": packing.n_leaves,
    }
    if not packing.has_missing:
        draw.leaf_missing = draw.leaf_missing[:0]
    arrays = {name: getattr(draw, name)[: used[pool]].copy() for name, pool in pools.items()}
    if len(net.joint_prior):  # then the tree is fixed, and no partition's number changes
        arrays["partition_joint"] = net.partition_joint[: net.n_partitions].copy()
    return Draw(joint_prior=net.joint_prior.copy(), leaf_prior=net.leaf_prior.copy(), **arrays), packing


def closed_draw(net: Network, columns: CellLayout, seed: int) -> Draw:
    """The network as a finite, normalised SPN. The seed matters only under random partitions."""
    draw, _ = pack(net)
    if not net.is_open:
        return draw
    copy, cursor = unpack(draw, columns, spare_paths=16), Packing()
    copy.random_state, copy.size_alpha, copy.size_gamma = seed, net.size_alpha, net.size_gamma
    while kernels.close_scopes(copy, cursor) == NEEDS_ROOM:
        grow(copy)
    return pack(copy)[0]
