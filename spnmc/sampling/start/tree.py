"""A chain's first region tree: the Chow-Liu tree of a sample of rows, cut into regions."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from spnmc.cells.rows import Cells, pack_bits
from spnmc.kernels.mcmc.dependence import join_columns
from spnmc.kernels.network.structs import Spanning
from spnmc.run.styles import Style
from spnmc.sampling.region_tree import RegionTree, children_of
from spnmc.sampling.start.conditional_tree import conditional_chow_liu, is_affordable
from spnmc.sampling.start.levels import plane_counts
from spnmc.sampling.start.ties import exclusive_groups, joined, originals
from spnmc.support.arrays import offsets

WINDOW = 4096  # columns compared with each one that joins the tree, so that the cost stays linear
WORK_BETWEEN_PAUSES = 10**8
FEW_CLUSTERS = 0.2  # in the unit of `Style.clusters`
FEWEST_ROWS_WITHIN_CLUSTERS = 3000


def first_tree(
    sample: Cells, levels: np.ndarray, clusters: np.ndarray, style: Style, rng: np.random.Generator
) -> Generator[None, None, RegionTree]:
    """`levels` and `clusters` are of the sample, in random order. Yields often, so that a run can stop."""
    (n_columns, n_rows), n_reals = levels.shape, len(sample.resolution)
    # Rows enough to see each column's rarer values a few hundred times; with more, all chains would agree.
    frequency = (levels[:, :2000] > 0).mean(axis=1)
    wanted = rng.uniform(150, 600) / max(np.minimum(frequency, 1 - frequency).mean(), 1e-4)
    most_rows, n_clusters = min(0.6 * n_rows, 2e7 / n_columns), int(clusters.max()) + 1

    groups = yield from exclusive_groups(levels[: sample.n_binary])
    levels, variable = joined(levels, groups)
    # A few clusters keep their labels alike in every region, so the tree need carry only what they leave.
    if style.clusters <= FEW_CLUSTERS and is_affordable(levels, n_clusters):
        rows = slice(int(min(max(wanted, FEWEST_ROWS_WITHIN_CLUSTERS), most_rows)) + 1)
        links = yield from conditional_chow_liu(levels[:, rows], clusters[rows])
    else:
        links = yield from chow_liu(levels[:, : int(min(wanted, most_rows)) + 1], rng)
    original = yield from originals(levels, *rooted_at_centre(links))
    grain = max(2, min(round(style.grain), n_columns // 2))
    tree = cut_into_regions(links, grain, original, np.bincount(variable))
    tree = RegionTree(tree.parent, tree.home[variable])
    if not style.mixtures or n_columns == 1:
        return tree
    own, first_real = tree.n_regions + np.arange(n_reals), n_columns - n_reals
    parent = np.concatenate([tree.parent, tree.home[first_real:]])
    return RegionTree.renumbered(parent, np.concatenate([tree.home[:first_real], own]))[0]


def chow_liu(levels: np.ndarray, rng: np.random.Generator) -> Generator[None, None, np.ndarray]:
    """Each column's parent, with -1 for one."""
    (n_columns, n_rows), n_planes = levels.shape, plane_counts(levels)
    column_plane = offsets(n_planes)
    planes = np.empty((column_plane[-1], -(-n_rows // 64)), np.uint64)
    for level in range(n_planes.max()):
        having = np.flatnonzero(level < n_planes)
        planes[column_plane[having] + level] = pack_bits(levels[having] == level)
    counts = np.arange(n_rows + 1)
    tree = Spanning(
        n_columns=n_columns,
        n_words=planes.shape[1],
        column_plane=column_plane,
        plane=planes.view(np.int64),
        n_log_n=counts * np.log(np.maximum(counts, 1)),
        margin=np.zeros(n_planes.max()),
        order=np.roll(np.arange(n_columns), rng.integers(n_columns)),
        parent=np.full(n_columns, -1),
        strength=np.full(n_columns, -np.inf),
    )
    pair_work = int(n_planes.mean() ** 2) * planes.shape[1] + 50
    step = 1 + WORK_BETWEEN_PAUSES // (min(n_columns, WINDOW) * pair_work)
    for n_joined in range(1, n_columns, step):
        join_columns(tree, n_joined, min(n_joined + step, n_columns), WINDOW)
        yield
    return tree.parent


def cut_into_regions(
    column_parent: np.ndarray, grain: int, original: np.ndarray | None = None, width: np.ndarray | int = 1
) -> RegionTree:
    """Root the tree at its centre, and merge subtrees into their parents until each holds `grain` columns.

    A node may stand for `width` columns. Copies stay with their `original`.
    """
    parent, order = rooted_at_centre(column_parent)
    original = np.arange(len(parent)) if original is None else original
    pending, heads = np.full(len(parent), width), [order[0]]
    for column in order[:0:-1]:
        if pending[column] >= grain and original[column] != original[parent[column]]:
            heads.append(column)
        else:
            pending[parent[column]] += pending[column]
    home = np.full(len(parent), -1)
    home[heads] = np.arange(len(heads))
    for column in order:
        if home[column] < 0:
            home[column] = home[parent[column]]
    return RegionTree.renumbered(np.array([-1, *home[parent[heads[1:]]]]), home)[0]


def rooted_at_centre(parent: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The same tree rooted where it is shallowest, and its nodes with parents first."""
    neighbours = children_of(parent)
    for node, above in enumerate(parent.tolist()):
        if above >= 0:
            neighbours[node].append(above)

    def rooted_at(root: int) -> tuple[list[int], list[int]]:
        above, order = [-1] * len(parent), [root]
        for node in order:
            for other in neighbours[node]:
                if other != above[node]:
                    above[other] = node
                    order.append(other)
        return above, order

    above, order = rooted_at(rooted_at(0)[1][-1])
    longest = [order[-1]]
    while above[longest[-1]] >= 0:
        longest.append(above[longest[-1]])
    above, order = rooted_at(longest[len(longest) // 2])
    return np.array(above), order
