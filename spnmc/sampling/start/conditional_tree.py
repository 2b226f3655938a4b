"""The Chow-Liu tree of the dependence that clusters leave: of mutual information given the cluster."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from spnmc.sampling.start.levels import plane_counts
from spnmc.support.arrays import offsets

MOST_COUNTS, MOST_PLANES = 2 * 10**7, 1500  # every pair of levels is counted in every cluster


def is_affordable(levels: np.ndarray, n_clusters: int) -> bool:
    n_planes = int(plane_counts(levels).sum())
    return n_planes <= MOST_PLANES and n_clusters * n_planes**2 <= MOST_COUNTS


def conditional_chow_liu(levels: np.ndarray, clusters: np.ndarray) -> Generator[None, None, np.ndarray]:
    """Each column's parent, with -1 for one."""
    n_planes = plane_counts(levels)
    first, owner = offsets(n_planes)[:-1], np.repeat(np.arange(len(levels)), n_planes)
    level = np.arange(len(owner)) - first[owner]
    counts = np.arange(len(clusters) + 1)
    n_log_n = counts * np.log(np.maximum(counts, 1))

    def by_column(values: np.ndarray, axis: int) -> np.ndarray:
        return np.add.reduceat(values, first, axis)

    strength = np.zeros((len(levels), len(levels)))
    for cluster in np.unique(clusters):
        planes = (levels[:, clusters == cluster][owner] == level[:, None]).astype(np.float32)
        joint = (planes @ planes.T).astype(np.int32)
        margin = by_column(joint, 1)  # over the rows where the other column is observed
        marginal = by_column(n_log_n[margin], 0)
        strength += by_column(by_column(n_log_n[joint], 1), 0) - marginal - marginal.T
        freedom = np.maximum(by_column(joint.diagonal() > 0, 0) - 1, 0)
        strength += n_log_n[by_column(margin, 0)] - 0.5 * np.outer(freedom, freedom)
        yield
    return _heaviest_tree(strength)


def _heaviest_tree(strength: np.ndarray) -> np.ndarray:
    """Prim's algorithm on a full matrix."""
    parent, best = np.full(len(strength), -1), np.full(len(strength), -np.inf)
    outside, newest = np.arange(1, len(strength)), 0
    while len(outside):
        closer = outside[strength[newest, outside] > best[outside]]
        parent[closer], best[closer] = newest, strength[newest, closer]
        newest = outside[best[outside].argmax()]
        outside = outside[outside != newest]
    return parent
