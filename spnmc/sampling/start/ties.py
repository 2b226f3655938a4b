"""Columns that the data tie together, so that a start can treat them as one variable.

Independent leaves cannot express a hard constraint: its columns must share a region, with a product
for each of their joint values.
"""

from __future__ import annotations

import heapq
from collections.abc import Generator

import numpy as np

from spnmc.cells.rows import pack_bits

MOST_COLUMNS, MOST_ROWS, WORDS_COMPARED = 2048, 16_384, 2 * 10**7  # in the search for exclusive columns
MOST_SEEDS, RAREST_SEED = 512, 0.01  # of the columns that a group is grown from
ROWS_FOR_COPIES = 4096
LARGEST_GROUP = 126  # its values are int8
MOST_OVERLAP = 0.03  # of the rows that two independent columns would share
LEAST_COVER = 0.5  # the share of rows with a 1 in the group
MOST_DOUBT = 0.2  # the share of a copy's entropy that its original may leave


def exclusive_groups(levels: np.ndarray) -> Generator[None, None, list[np.ndarray]]:
    """Disjoint groups of these binary columns, with at most one 1 in nearly every row."""
    n_rows = int(np.clip(128 * WORDS_COMPARED / max(len(levels), 1) ** 2, 2048, MOST_ROWS))
    ones = levels[:, :n_rows] == 1
    counts, n_rows = ones.sum(axis=1), ones.shape[1]
    columns = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_COLUMNS)]
    bits, share = pack_bits(ones[columns]), counts[columns] / n_rows
    excludes = np.zeros((len(columns), len(columns)), bool)
    for place in range(len(columns)):
        both = np.bitwise_count(bits[:place] & bits[place]).sum(axis=1)
        excludes[place, :place] = both <= MOST_OVERLAP * n_rows * share[place] * share[:place]
        if place % 512 == 511:
            yield
    groups = []
    for group in _heavy_cliques(excludes | excludes.T, share):
        joint = _entropy(np.append(share[group], max(0.0, 1 - share[group].sum())))
        gain = n_rows * (_entropy(share[group]) + _entropy(1 - share[group]) - joint)
        # Rare columns exclude each other by chance, so the gain must pay for naming the members.
        if gain > 2 * len(group) * np.log(len(columns)):
            groups.append(columns[group])
    return groups


def _heavy_cliques(adjacent: np.ndarray, share: np.ndarray) -> list[list[int]]:
    """Disjoint cliques, heaviest first, each grown greedily from a node. Nodes come by falling share."""
    neighbours = [int.from_bytes(row.tobytes(), "little") for row in pack_bits(adjacent)]
    shares, free, cliques = share.tolist(), (1 << len(share)) - 1, []
    queue = [(-np.inf, seed) for seed in range(min(MOST_SEEDS, int((share >= RAREST_SEED).sum())))]
    while queue:
        _, seed = heapq.heappop(queue)
        if not free >> seed & 1:
            continue
        clique, candidates = [seed], neighbours[seed] & free
        while candidates and len(clique) < LARGEST_GROUP:
            clique.append((candidates & -candidates).bit_length() - 1)
            candidates &= neighbours[clique[-1]]
        cover = sum(shares[node] for node in clique)
        if len(clique) == 1 or cover < LEAST_COVER:
            continue
        if queue and queue[0][0] < -cover:
            heapq.heappush(queue, (-cover, seed))
        else:
            cliques.append(clique)
            free -= sum(1 << node for node in clique)
    return cliques


def joined(levels: np.ndarray, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The levels of variables, where a group is one and comes last; and each column's variable."""
    variable = np.full(len(levels), -1)
    for number, group in enumerate(groups):
        variable[group] = number
    alone = variable < 0
    variable = np.where(alone, np.cumsum(alone) - 1, variable + alone.sum())
    values = []
    for group in groups:
        ones, is_missing = levels[group] == 1, (levels[group] < 0).any(axis=0)
        values.append(np.where(ones.any(axis=0), ones.argmax(axis=0) + 1, -1 * is_missing))
    return np.vstack([levels[alone], *values], dtype=np.int8), variable


def originals(levels: np.ndarray, parent: np.ndarray, order: list[int]) -> Generator[None, None, np.ndarray]:
    """For each variable, the highest one in the tree of which it is nearly a copy, or itself."""
    original = np.arange(len(levels))
    for place, child in enumerate(order[1:], 1):
        above = original[parent[child]]
        if _are_copies(levels[[above, child], :ROWS_FOR_COPIES]):
            original[child] = above
        if place % 1024 == 0:
            yield
    return original


def _are_copies(pair: np.ndarray) -> bool:
    """Whether each of two variables nearly determines the other, by more than chance."""
    pair = pair.astype(np.int64) + 1
    width = pair.max() + 1
    table = np.bincount(pair[0] * width + pair[1], minlength=width**2).reshape(width, width)[1:, 1:]
    n_rows = max(table.sum(), 1)
    entropies = [_entropy(table.sum(axis) / n_rows) for axis in (0, 1)]
    information = sum(entropies) - _entropy(table / n_rows)
    return information > (1 - MOST_DOUBT) * max(entropies) and n_rows * information > 2 * table.size


def _entropy(prob: np.ndarray) -> float:
    prob = prob[prob > 0]
    return float(-prob @ np.log(prob))
