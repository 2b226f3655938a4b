"""A chain's first region tree: the Chow-Liu tree of a sample of rows, cut into regions."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from spnmc.cells import Cells, pack_bits, unpack_bits
from spnmc.kernels.dependence import join_columns
from spnmc.kernels.layout import Spanning
from spnmc.model.columns import offsets
from spnmc.model.region_tree import RegionTree, children_of

MOST_PLANES = 6  # levels or quantiles that stand for a column
WORK_BETWEEN_PAUSES = 10**8


def chow_liu(sample: Cells, rng: np.random.Generator) -> Generator[None, None, np.ndarray]:
    """Each column's parent, with -1 for one. Yields often, so that a run can stop."""
    planes, n_planes = _planes(sample)
    n_columns, counts = sample.n_columns, np.arange(sample.n_rows + 1)
    tree = Spanning(
        n_columns=n_columns,
        n_words=planes.shape[1],
        column_plane=offsets(n_planes),
        plane=planes.view(np.int64),
        n_log_n=counts * np.log(np.maximum(counts, 1)),
        margin=np.zeros(MOST_PLANES),
        order=rng.permutation(n_columns),
        parent=np.full(n_columns, -1),
        strength=np.full(n_columns, -np.inf),
    )
    step = max(1, WORK_BETWEEN_PAUSES // (planes.size * int(n_planes.max()) + 50 * n_columns))
    for n_joined in range(1, n_columns, step):
        join_columns(tree, n_joined, min(n_joined + step, n_columns))
        yield
    return tree.parent


def _planes(sample: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Bit planes over the rows, column after column, and how many each column has."""
    ones = unpack_bits(sample.ones, sample.n_binary).T
    zeros = ~(ones | unpack_bits(sample.holes, sample.n_binary).T) if sample.holes.shape[1] else ~ones
    binary = np.stack([pack_bits(ones), pack_bits(zeros)], axis=1).reshape(-1, -(-sample.n_rows // 64))
    levels = []
    for codes in sample.codes.T:
        rank = np.argsort(np.argsort(-np.bincount(codes[codes >= 0], minlength=1), kind="stable"))
        levels.append(np.where(codes >= 0, np.minimum(rank[np.maximum(codes, 0)], MOST_PLANES - 1), -1))
    n_bins = int(np.clip(np.sqrt(sample.n_rows / 8), 2, MOST_PLANES))
    for values in sample.reals.T:
        seen = values[~np.isnan(values)]
        cuts = np.unique(np.quantile(seen, np.arange(1, n_bins) / n_bins)) if len(seen) else []
        levels.append(np.where(np.isnan(values), -1, np.searchsorted(cuts, values)))
    others = [pack_bits(level == np.arange(max(level.max(), 0) + 1)[:, None]) for level in levels]
    return np.vstack([binary, *others]), np.array([2] * sample.n_binary + [len(planes) for planes in others])


def cut_into_regions(column_parent: np.ndarray, grain: int) -> RegionTree:
    """Root the tree at its centre, and merge subtrees into their parents until each holds `grain` columns."""
    parent, order = rooted_at_centre(column_parent)
    pending, heads = np.ones(len(parent), int), [order[0]]
    for column in order[:0:-1]:
        if pending[column] >= grain:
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
