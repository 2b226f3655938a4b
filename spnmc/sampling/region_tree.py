"""A region tree as two arrays, which is how the `learned` prior's moves see it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import changed


@dataclass(frozen=True, eq=False)
class RegionTree:
    """Regions are numbered breadth first, so that step r of every path is in region r."""

    parent: np.ndarray  # -1 for the root
    home: np.ndarray  # each column's region

    @classmethod
    def of(cls, draw: Draw) -> RegionTree:
        """The tree of a draw with one partition in each scope."""
        regions = np.arange(len(draw.scope_size))
        parent, home = np.full(len(regions), -1), np.empty(len(draw.partition_column), int)
        parent[draw.partition_child] = np.repeat(regions, draw.partition_n_children)
        home[draw.partition_column] = np.repeat(regions, draw.partition_n_columns)
        return cls(parent, home)

    @classmethod
    def renumbered(cls, parent: np.ndarray, home: np.ndarray) -> tuple[RegionTree, np.ndarray]:
        """The tree of any numbering, and the old number of each of its regions."""
        children = children_of(parent)
        order = np.flatnonzero(parent == -1).tolist()
        for region in order:
            order.extend(children[region])
        number = np.full(len(parent) + 1, -1)
        number[order] = np.arange(len(order))
        return cls(number[parent[order]], number[home]), np.array(order)

    @property
    def n_regions(self) -> int:
        return len(self.parent)

    def n_own_columns(self) -> np.ndarray:
        return np.bincount(self.home, minlength=self.n_regions)

    def n_children(self) -> np.ndarray:
        return np.bincount(self.parent[1:], minlength=self.n_regions)

    def sizes(self) -> np.ndarray:
        sizes, parent = self.n_own_columns().tolist(), self.parent.tolist()
        for region in range(self.n_regions - 1, 0, -1):
            sizes[parent[region]] += sizes[region]
        return np.array(sizes)

    def imposed_on(self, draw: Draw) -> Draw:
        """The draw with this tree's scopes and partitions. Its counts no longer fit."""
        return changed(
            draw,
            scope_size=self.sizes(),
            partition_scope=np.arange(self.n_regions),
            partition_weight=np.ones(self.n_regions),
            partition_n_columns=self.n_own_columns(),
            partition_column=np.argsort(self.home, kind="stable"),
            partition_n_children=self.n_children(),
            partition_child=np.arange(1, self.n_regions),
        )


def children_of(parent: np.ndarray) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parent]
    for child, above in enumerate(parent.tolist()):
        if above >= 0:
            children[above].append(child)
    return children
