"""The start of joint leaves: which real cells share one, their first fills, and their first prior."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import MOST_JOINT, Draw
from spnmc.network.draw import changed
from spnmc.network.joint import Wishart, joint_leaves, outer
from spnmc.network.pools import pack
from spnmc.sampling.region_tree import RegionTree, children_of
from spnmc.sampling.seating import Seating

MOST_MISSING = 0.6  # of a cell in a joint leaf. With more, its fills would barely move
LEAST_CORRELATION, MOST_SCREENED = 0.2, 10**8  # with some other cell; and products summed to find that
FIRST_KAPPA, FIRST_EXCESS = 0.2, 10.0  # nu - d - 1


def can_join(sample: Cells) -> np.ndarray:
    """For each cell, whether it may be in a joint leaf."""
    is_dense = np.isnan(sample.reals).mean(axis=0) <= MOST_MISSING
    return np.append(np.zeros(CellLayout.of(sample).n_discrete, bool), is_dense)


def _are_correlated(sample: Cells) -> np.ndarray:
    """Whether each cell is real, and follows another real one. Others do better beside their labels."""
    z = sample.reals[: max(200, MOST_SCREENED // sample.reals.shape[1] ** 2)].clip(-3, 3)
    is_seen = ~np.isnan(z)
    z = np.nan_to_num(z - np.nansum(z, axis=0) / is_seen.sum(axis=0).clip(1))
    z /= np.linalg.norm(z, axis=0) + 1e-30
    strongest = [
        np.sort(np.abs(part.T @ z))[:, -2:][:, 0] for part in np.array_split(z, z.shape[1] // 512 + 1, axis=1)
    ]
    return np.append(
        np.zeros(CellLayout.of(sample).n_discrete, bool), np.concatenate(strongest) > LEAST_CORRELATION
    )


def gathered(tree: RegionTree, sample: Cells, most: int) -> RegionTree:
    """The tree with its real cells in the root; past `most`, neighbours share new children of it."""
    joins, parent, home = can_join(sample) & _are_correlated(sample), tree.parent.tolist(), tree.home.copy()
    is_real = np.arange(len(home)) >= CellLayout.of(sample).n_discrete
    cells = np.flatnonzero(joins)
    if len(cells) < 2:
        return tree
    children, order, stack = children_of(tree.parent), [], [0]
    while stack:
        order.append(stack.pop())
        stack.extend(children[order[-1]])
    cells = cells[np.argsort(np.argsort(order)[home[cells]], kind="stable")]
    first, *others = np.array_split(cells, -(-len(cells) // most))
    for group in [*others, np.flatnonzero(is_real & ~joins & (home == 0))]:
        home[group] = len(parent)
        parent.append(0)
    home[first] = 0
    return _without_thin_regions(np.array(parent), home, is_real)


def _without_thin_regions(parent: np.ndarray, home: np.ndarray, is_real: np.ndarray) -> RegionTree:
    """A region left with one block gives it to its parent, unless that is a real cell. Parents come first."""
    is_kept = np.ones(len(parent), bool)
    for region in range(len(parent) - 1, 0, -1):
        own, below = home == region, (parent == region) & is_kept
        if own.sum() + below.sum() < 2 and not is_real[own].any():
            home[own], parent[below], is_kept[region] = parent[region], parent[region], False
    number = np.append(np.cumsum(is_kept) - 1, -1)
    return RegionTree.renumbered(number[parent[is_kept]], number[home])[0]


def joint_regions(tree: RegionTree, sample: Cells) -> np.ndarray:
    """For each region, how many real cells share a leaf: all of its own, or none."""
    sizes = np.bincount(tree.home[CellLayout.of(sample).n_discrete :], minlength=tree.n_regions)
    n_able = np.bincount(tree.home[can_join(sample)], minlength=tree.n_regions)
    return sizes * ((sizes == n_able) & (sizes >= 2) & (sizes <= MOST_JOINT))


def with_joint_leaves(prior: Draw, sizes: np.ndarray) -> Draw:
    if not sizes.any():
        return prior
    priors = [_first_prior(np.eye(size)).flat() for size in sizes[sizes > 0]]
    return changed(prior, partition_joint=sizes, joint_prior=np.concatenate(priors))


def _first_prior(covariance: np.ndarray) -> Wishart:
    nu = np.array([len(covariance) + 1 + FIRST_EXCESS])
    return Wishart(np.array([FIRST_KAPPA]), nu, np.zeros((1, len(covariance))), nu * covariance[None])


def fill_from_clusters(
    seating: Seating, rows: np.ndarray, clusters: np.ndarray, rng: np.random.Generator
) -> None:
    """Give each hole of these rows the value of a random row of its cluster, or else of any."""
    fills = seating.net.real_fill.reshape(-1, seating.columns.n_reals)
    for real in np.flatnonzero(seating.is_joint) if len(fills) else ():
        values = seating.cells.reals[rows, real]
        holes, donors = np.flatnonzero(np.isnan(values)), np.flatnonzero(~np.isnan(values))
        donors = donors[np.argsort(clusters[donors], kind="stable")]
        low, high = (np.searchsorted(clusters[donors], clusters[holes], side) for side in ("left", "right"))
        low, high = np.where(low < high, low, 0), np.where(low < high, high, len(donors))
        fills[rows[holes], real] = values[donors[rng.integers(low, high)]]


def pool_covariances(seating: Seating) -> None:
    """Start each region's prior at the covariance within its products."""
    priors = []
    for leaves in joint_leaves(pack(seating.net)[0], seating.columns):
        scatter = leaves.squares.sum(axis=0) - (outer(leaves.sums) / leaves.n[:, None, None]).sum(axis=0)
        size, freedom = len(scatter), leaves.n.sum() - len(leaves.n)
        ridge = size * (np.diag(scatter.diagonal()) + np.eye(size)) / (freedom + 1) ** 2
        priors.append(_first_prior((scatter + scatter.T) / (2 * freedom + 2) + ridge).flat())
    seating.net.joint_prior = np.concatenate(priors)
