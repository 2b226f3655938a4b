"""Move columns between the regions of a learned tree, given the paths.

The regions are dealt into groups without looking at the columns, and each column is Gibbs-sampled
among its group. So the cost is linear in the columns, however many regions there are.
"""

from __future__ import annotations

import math

import numpy as np

from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import changed, is_tree_model, without_counts
from spnmc.network.pools import unpack
from spnmc.sampling.moves.leaf_priors import entry_evidence
from spnmc.sampling.region_tree import RegionTree, children_of
from spnmc.sampling.seating import Seating
from spnmc.support.arrays import offsets, segment_sums

_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def move_columns(
    seating: Seating, group_size: int, alpha: np.ndarray | None = None, gamma: np.ndarray | None = None
) -> int:
    """Returns how many moved. `alpha` and `gamma` are given, by scope size, if they are fixed."""
    rng, draw = seating.generator(), seating.dismantle()
    tree = RegionTree.of(draw)
    target = _draw_regions(seating, draw, tree, _deal_groups(tree, draw, group_size, rng), rng)

    in_joint_leaves = seating.columns.n_discrete + np.arange(seating.columns.n_reals * seating.is_joint.any())
    target[in_joint_leaves] = tree.home[in_joint_leaves]  # their priors are of the cells that they have
    home, sizes = tree.home.copy(), draw.scope_size.copy()
    n_blocks = tree.n_own_columns() + tree.n_children()
    by_size = any(values is not None and (values[1:] != values[1]).any() for values in (alpha, gamma))
    for column in np.flatnonzero(target != home).tolist():
        source, sink = home[column], target[column]
        if n_blocks[source] <= 2:
            continue
        if by_size:
            resized = sizes + _ancestry(tree, sink) - _ancestry(tree, source)
            log_ratio = sum(
                _log_seating(draw, scope, resized[scope], alpha, gamma)
                - _log_seating(draw, scope, sizes[scope], alpha, gamma)
                for scope in np.flatnonzero(resized != sizes).tolist()
            )
            if rng.standard_exponential() < -log_ratio:
                continue
            sizes = resized
        home[column] = sink
        n_blocks[source] -= 1
        n_blocks[sink] += 1

    n_moved = int((home != tree.home).sum())
    if not n_moved:
        seating.replace(draw, seating.paths)
        return 0
    draw = RegionTree(tree.parent, home).imposed_on(draw)
    fixed = {"scope_alpha": alpha, "scope_gamma": gamma}
    draw = changed(
        draw, **{name: values[draw.scope_size] for name, values in fixed.items() if values is not None}
    )
    seating.recount(without_counts(draw, seating.columns, keep_edges=True), seating.paths, with_edges=False)
    return n_moved


def _deal_groups(tree: RegionTree, draw: Draw, group_size: int, rng: np.random.Generator) -> np.ndarray:
    """Each region's group: neighbours in a random depth-first order. A one-column region stays alone."""
    children, order, stack = children_of(tree.parent), [], [0]
    rank = rng.random(tree.n_regions).tolist()
    while stack:
        order.append(stack.pop())
        stack.extend(sorted(children[order[-1]], key=rank.__getitem__))
    alone = draw.scope_size == 1
    shared = np.array(order)[~alone[order]]
    group = np.arange(tree.n_regions) + tree.n_regions
    n_groups = -(-len(shared) // group_size)
    group[np.roll(shared, rng.integers(tree.n_regions))] = (
        np.arange(len(shared)) * n_groups // max(len(shared), 1)
    )
    return group


def _draw_regions(
    seating: Seating, draw: Draw, tree: RegionTree, group: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Count every column in each region of its group, and draw one in proportion to its evidence."""
    members, starts = (
        np.argsort(group[tree.home], kind="stable"),
        offsets(np.bincount(group[tree.home], minlength=2 * tree.n_regions)),
    )
    column = np.concatenate([members[starts[g] : starts[g + 1]] for g in group.tolist()])
    n_columns = np.diff(starts)[group]
    trial = changed(
        draw, partition_column=column, partition_n_columns=n_columns, partition_joint=(), joint_prior=()
    )
    net = unpack(without_counts(trial, seating.columns, keep_edges=False), seating.columns)
    seating.count_into(net)
    order = np.lexsort((entry_evidence(net) + rng.gumbel(size=len(column)), column))
    best = order[offsets(np.bincount(column))[1:] - 1]
    return np.repeat(np.arange(tree.n_regions), n_columns)[best]


def _ancestry(tree: RegionTree, region: int) -> np.ndarray:
    """1 for the region and those above it."""
    flags = np.zeros(tree.n_regions, np.int32)
    while region >= 0:
        flags[region], region = 1, tree.parent[region]
    return flags


def _log_seating(
    draw: Draw, scope: int, size: int, alpha: np.ndarray | None, gamma: np.ndarray | None
) -> float:
    """The terms of log p(paths, beta) that depend on one scope's concentrations, were it of this size."""
    log_prob = 0.0
    in_scope = draw.product_partition == scope
    if gamma is not None and not is_tree_model(draw):
        log_prob += in_scope.sum() * math.log(gamma[size]) + gamma[size] * math.log(draw.scope_unused[scope])
    if alpha is not None:
        edges = in_scope[draw.edge_product]
        totals = segment_sums(draw.edge_count * edges, draw.urn_size)
        log_prob += (math.lgamma(alpha[size]) - _log_gamma(alpha[size] + totals[totals > 0])).sum()
        if is_tree_model(draw):
            return log_prob + edges.sum() * math.log(alpha[size])
        strength = alpha[size] * draw.product_beta[draw.edge_product[edges]]
        log_prob += (_log_gamma(strength + draw.edge_count[edges]) - _log_gamma(strength)).sum()
    return log_prob
