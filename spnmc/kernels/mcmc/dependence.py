"""The Chow-Liu tree: a maximum spanning tree of mutual information, in memory linear in the columns."""

import numpy as np

from spnmc.kernels.base.jit import inline, kernel
from spnmc.kernels.base.simd import count_bits, shifted
from spnmc.kernels.network.structs import Spanning


@inline
def _information(tree: Spanning, left: int, right: int) -> float:
    """Rows times mutual information, less its bias, over the rows where both columns are observed."""
    first, n_levels = tree.column_plane[right], tree.column_plane[right + 1] - tree.column_plane[right]
    for level in range(n_levels):
        tree.margin[level] = 0
    information, rows = 0.0, 0
    for plane in range(tree.column_plane[left], tree.column_plane[left + 1]):
        ours, margin = shifted(tree.plane, plane * tree.n_words), 0
        for level in range(n_levels):
            theirs, count = shifted(tree.plane, (first + level) * tree.n_words), 0
            for word in range(tree.n_words):
                count += count_bits(ours[word] & theirs[word])
            information += tree.n_log_n[count]
            tree.margin[level] += count
            margin += count
        information -= tree.n_log_n[margin]
        rows += margin
    for level in range(n_levels):
        information -= tree.n_log_n[tree.margin[level]]
    freedom = (n_levels - 1) * (tree.column_plane[left + 1] - tree.column_plane[left] - 1)
    return information + tree.n_log_n[rows] - 0.5 * freedom


@kernel
def join_columns(tree: Spanning, n_joined: int, last: int, window: int) -> None:
    """Prim's algorithm, from `n_joined` columns to `last`. `order` lists the joined ones first.

    Only the next `window` columns compete to join.
    """
    for place in range(n_joined, last):
        newest, best, best_strength = tree.order[place - 1], place, -np.inf
        for other in range(place, min(place + window, tree.n_columns)):
            column = tree.order[other]
            information = _information(tree, newest, column)
            if information > tree.strength[column]:
                tree.strength[column], tree.parent[column] = information, newest
            if tree.strength[column] > best_strength:
                best, best_strength = other, tree.strength[column]
        tree.order[place], tree.order[best] = tree.order[best], tree.order[place]
