"""Where each node of a draw sits in its flat arrays, and how large its plain SPN is. Loads no Numba."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.network.draw import is_tree_model, partition_shape
from spnmc.support.arrays import offsets, stretches


class Anatomy:
    """Each `_start` holds offsets, by partition (columns, children), product or urn (edges)."""

    def __init__(self, draw: Draw, columns: CellLayout) -> None:
        self.draw, self.columns = draw, columns
        self.column_start = offsets(draw.partition_n_columns)
        self.child_start = offsets(draw.partition_n_children)
        self.n_features, self.n_reals, self.n_urns = (
            sizes[draw.product_partition] for sizes in partition_shape(draw, columns)
        )
        self.leaf_start, self.moment_start = offsets(self.n_features), offsets(self.n_reals)
        self.urn_start, self.edge_start = 1 + offsets(self.n_urns), offsets(draw.urn_size)
        self.product_scope = draw.partition_scope[draw.product_partition]
        # The products of their scope's shared mixture. It also has a template of each weighted partition.
        self.is_shared = (draw.product_count > 0) & (not is_tree_model(draw))

    def columns_of(self, partition: int) -> np.ndarray:
        return self.draw.partition_column[self.column_start[partition] : self.column_start[partition + 1]]

    def children_of(self, partition: int) -> np.ndarray:
        return self.draw.partition_child[self.child_start[partition] : self.child_start[partition + 1]]

    @cached_property
    def urn_scope(self) -> np.ndarray:
        children = stretches(self.child_start[self.draw.product_partition], self.n_urns)
        return np.append(ROOT, self.draw.partition_child[children])

    @cached_property
    def edge_urn(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.draw.urn_size)), self.draw.urn_size)

    @cached_property
    def leaf_product(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.n_features)), self.n_features)

    @cached_property
    def leaf_feature(self) -> np.ndarray:
        """The feature of each entry of `leaf_count`."""
        widths = self.columns.widths[self.draw.partition_column]
        first = offsets(self.columns.widths)[self.draw.partition_column]
        starts = offsets(widths)[self.column_start[self.draw.product_partition]]
        return stretches(first, widths)[stretches(starts, self.n_features)]

    @cached_property
    def leaf_rows(self) -> np.ndarray:
        """How many rows each entry of `leaf_count` has seen."""
        missing = self.draw.leaf_missing if len(self.draw.leaf_missing) else 0
        return self.draw.product_count[self.leaf_product] - missing

    @cached_property
    def leaf_chance(self) -> np.ndarray:
        """The predicted probability of each entry of `leaf_count`."""
        yes, no = self.columns.feature_prior(self.draw.leaf_prior)[self.leaf_feature].T
        return (self.draw.leaf_count + yes) / (self.leaf_rows + yes + no)

    @cached_property
    def moment_real(self) -> np.ndarray:
        """The column of each real leaf, among the real ones."""
        last = self.column_start[self.draw.product_partition + 1]
        entries = stretches(last - self.n_reals, self.n_reals)
        return self.draw.partition_column[entries] - self.columns.n_discrete

    @property
    def size(self) -> int:
        """The edges of the plain SPN, in which a node with one child is that child."""
        draw, is_template = self.draw, self.draw.partition_weight > 0
        blocks = draw.partition_n_columns + draw.partition_n_children
        members = np.bincount(
            np.append(draw.partition_scope[is_template], self.product_scope[self.is_shared])
        )
        fan_outs = np.concatenate(
            [blocks[draw.product_partition], blocks[is_template], members, draw.urn_size + 1]
        )
        return int(fan_outs[fan_outs > 1].sum())


def mixture_size(sizes: Sequence[int]) -> int:
    """The edges of a mixture of circuits of these sizes."""
    return sum(sizes) + (len(sizes) if len(sizes) > 1 else 0)


def circuit_size(draws: Sequence[Draw], columns: CellLayout) -> int:
    """The edges of the draws' export, without building it."""
    return mixture_size([Anatomy(draw, columns).size for draw in draws])
