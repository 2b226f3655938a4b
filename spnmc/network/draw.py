"""Making draws with no rows, and reading the shape of any draw. Loads no Numba."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.regions.graph import RegionGraph
from spnmc.support.arrays import offsets, segment_sums


class PartitionShape(NamedTuple):
    n_features: np.ndarray
    n_reals: np.ndarray
    n_children: np.ndarray


def partition_shape(draw: Draw, columns: CellLayout) -> PartitionShape:
    return PartitionShape(
        segment_sums(columns.widths[draw.partition_column], draw.partition_n_columns),
        segment_sums(draw.partition_column >= columns.n_discrete, draw.partition_n_columns),
        draw.partition_n_children,
    )


def joint_sizes(draw: Draw) -> np.ndarray:
    """For each partition, the real cells that share one leaf."""
    return draw.partition_joint if len(draw.partition_joint) else np.zeros_like(draw.partition_scope)


def cross_counts(draw: Draw) -> np.ndarray:
    """Each product's length in `leaf_cross`."""
    sizes = joint_sizes(draw)[draw.product_partition].astype(np.int64)
    return sizes * (sizes - 1) // 2


def joint_prior_start(draw: Draw) -> np.ndarray:
    """Offsets in `joint_prior`, by partition."""
    sizes = joint_sizes(draw)
    return offsets((2 + sizes + sizes * sizes) * (sizes > 0))


def count_rows(draw: Draw) -> float:
    return float(draw.product_count[draw.partition_scope[draw.product_partition] == ROOT].sum())


def is_tree_model(draw: Draw) -> bool:
    return bool(np.isinf(draw.scope_gamma[0]))


def is_open(draw: Draw) -> bool:
    """Whether new products take random partitions, which the draw does not list."""
    return not draw.partition_weight.any()


def changed(draw: Draw, **arrays: Any) -> Draw:
    return Draw(**draw.fields() | arrays)


def empty_draw(
    graph: RegionGraph | None, n_columns: int, leaf_prior: np.ndarray, alpha: np.ndarray, gamma: np.ndarray
) -> Draw:
    """The prior, given each region's concentrations. With no graph, partitions are random."""
    regions = graph.regions if graph else ()
    partitions = [partition for region in regions for partition in region.partitions]
    return Draw(
        **dict.fromkeys(Draw.FIELDS, ())
        | {
            "leaf_prior": leaf_prior,
            "scope_size": graph.sizes() if graph else [n_columns],
            "scope_alpha": alpha,
            "scope_gamma": gamma,
            "scope_unused": np.ones(len(alpha)),
            "partition_scope": [scope for scope, region in enumerate(regions) for _ in region.partitions],
            "partition_weight": [partition.weight for partition in partitions],
            "partition_n_columns": [len(partition.columns) for partition in partitions],
            "partition_column": [column for partition in partitions for column in sorted(partition.columns)],
            "partition_n_children": [len(partition.children) for partition in partitions],
            "partition_child": [child for partition in partitions for child in partition.children],
            "urn_size": [0],
        }
    )


def without_counts(draw: Draw, columns: CellLayout, keep_edges: bool) -> Draw:
    """The draw's products with no rows in their leaves, ready to be counted from paths."""
    n_features, n_reals, n_children = (
        sizes[draw.product_partition].sum() for sizes in partition_shape(draw, columns)
    )
    edges = {} if keep_edges else {"urn_size": np.zeros(1 + n_children), "edge_product": (), "edge_count": ()}
    return changed(
        draw,
        product_count=np.zeros(len(draw.product_partition), np.int32),
        leaf_count=np.zeros(n_features, np.int32),
        leaf_missing=(),
        leaf_moment=np.zeros(3 * n_reals),
        leaf_cross=np.zeros(cross_counts(draw).sum()),
        **edges,
    )
