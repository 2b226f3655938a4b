"""A chain's first state. Products are born slowly, so it starts with many."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import changed, empty_draw, is_tree_model, without_counts
from spnmc.regions.graph import RegionGraph
from spnmc.run.priors import first_concentrations, first_leaf_prior, given_leaf_prior, prior_draw
from spnmc.run.settings import Settings
from spnmc.run.styles import Style, style_of
from spnmc.sampling.moves.joint_priors import resample_joint_priors
from spnmc.sampling.moves.leaf_priors import resample_leaf_priors
from spnmc.sampling.region_tree import RegionTree
from spnmc.sampling.seating import NARROW_PRODUCTS, Seating
from spnmc.sampling.start import joint
from spnmc.sampling.start.levels import coarse_levels, quantile_bins
from spnmc.sampling.start.tree import first_tree
from spnmc.support.arrays import offsets

MOST_ROWS, MOST_CELLS = 50_000, 30_000_000  # in the sample that the start looks at
MOST_CLUSTERS, MOST_PATTERNS = 250, 300
FEWEST_ROWS_OF_A_PATTERN = 3
MIXTURE_BINS = 16
# Rounds of the leaf priors' random walk, which starts far from where it settles.
JOINT_ROUNDS = 4
ROUNDS_AFTER_EACH_PASS, ROUNDS_WHEN_SEATED, ROUNDS_BETWEEN_PAUSES = (20, 20, 0, 0), 50, 10


def start(cells: Cells, settings: Settings, index: int) -> Generator[None, None, Seating]:
    """Seat a sample of the rows; the first sweep seats the rest. Yields often, so that a run can stop."""
    assert settings.recipe is not None
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(index,)))
    n_columns, style = cells.n_columns, style_of(settings.recipe, index)
    chosen = rng.choice(cells.n_rows, min(cells.n_rows, MOST_ROWS, MOST_CELLS // n_columns), replace=False)
    sample = cells.take(chosen)
    leaf_prior = first_leaf_prior(sample, settings)
    if settings.partitions == "random" and n_columns > 1:
        seating = Seating(cells, prior_draw(None, settings, n_columns, leaf_prior), None, _seed(rng))
        seating.net.size_alpha, seating.net.size_gamma = first_concentrations(
            settings, np.arange(n_columns + 1)
        )
        return seating

    n_clusters = int(
        np.clip(style.clusters * cells.n_rows**0.5, 1, min(style.most or MOST_CLUSTERS, sample.n_rows))
    )
    inferred = np.isnan(given_leaf_prior(CellLayout.of(cells), settings))
    # Joint leaves have priors of their own, so they would ignore one that the user gave a real column.
    infers_reals = inferred[CellLayout.of(cells).prior_start[CellLayout.of(cells).n_discrete] :].all()
    wants_joint = style.joint and infers_reals and (settings.partitions, settings.model) == ("learned", "dag")
    clusters, clusters_prior = np.zeros(sample.n_rows, int), leaf_prior
    if style.clusters or not wants_joint:
        clusters, clusters_prior = yield from cluster(sample, leaf_prior, inferred, n_clusters, rng)
    joint_sizes = np.zeros(0, int)
    labels = clusters[:, None]
    graph = settings.regions or RegionGraph.factorized(n_columns)
    if settings.partitions == "learned":
        levels = coarse_levels(sample)
        tree = yield from first_tree(sample, levels, clusters, style, rng)
        if wants_joint:
            tree = joint.gathered(tree, sample, int(style.joint)) if style.joint > 1 else tree
            joint_sizes = joint.joint_regions(tree, sample)
            levels[joint.can_join(sample) & (joint_sizes[tree.home] > 0)] = 0  # no pattern splits them
        graph = RegionGraph.from_tree(tree.parent, tree.home)
        if settings.model == "dag":  # in the tree model no product may have two parents
            labels = yield from _region_labels(sample, levels, clusters, tree, style, rng)
    # Patterns make nearly certain leaves, whose priors lie the other way from those of clusters.
    prior = prior_draw(graph, settings, n_columns, leaf_prior if style.patterns else clusters_prior)
    prior = joint.with_joint_leaves(prior, joint_sizes)
    seating = Seating(cells, prior, None, _seed(rng))
    if joint_sizes.any():
        joint.fill_from_clusters(seating, chosen, clusters, rng)
    seat(seating, prior, chosen, labels)
    if joint_sizes.any():
        joint.pool_covariances(seating)
        resample_joint_priors(seating, JOINT_ROUNDS)
    yield from _settle_leaf_priors(seating, inferred, ROUNDS_WHEN_SEATED)
    return seating


def _settle_leaf_priors(seating: Seating, inferred: np.ndarray, rounds: int) -> Generator[None, None, None]:
    for _ in range(0, rounds * inferred.any(), ROUNDS_BETWEEN_PAUSES):
        yield
        resample_leaf_priors(seating, inferred, ROUNDS_BETWEEN_PAUSES)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def _numbered(keys: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... for the distinct keys."""
    return np.unique(keys, return_inverse=True)[1]


def cluster(
    sample: Cells, leaf_prior: np.ndarray, inferred: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> Generator[None, None, tuple[np.ndarray, np.ndarray]]:
    """The labels and the leaf prior of a mixture of independent columns, seeded with one row each."""
    graph = RegionGraph.factorized(sample.n_columns)
    # A huge alpha weighs the clusters alike, and a new one like any other: rows that fit none open more.
    prior = empty_draw(graph, sample.n_columns, leaf_prior, np.array([1e6]), np.array([1.0]))
    seating = Seating(sample, prior, None, _seed(rng))
    seat(seating, prior, np.arange(n_clusters), np.arange(n_clusters)[:, None])
    for rounds in ROUNDS_AFTER_EACH_PASS:
        seating.begin_pass(min(LANES, sample.n_rows // 16 + 1))
        while not seating.advance(1 + 10**6 // sample.n_columns):
            yield
        yield from _settle_leaf_priors(seating, inferred, rounds)
    return _numbered(seating.paths[:, 0]), seating.net.leaf_prior


def _region_labels(
    sample: Cells,
    levels: np.ndarray,
    clusters: np.ndarray,
    tree: RegionTree,
    style: Style,
    rng: np.random.Generator,
) -> Generator[None, None, np.ndarray]:
    """Each region's products: the clusters, with those that repeat a pattern of its columns split off.

    The clusters carry what ties the whole row together, and the patterns what ties neighbours.
    """
    labels = np.empty((sample.n_rows, tree.n_regions), np.int32, order="F")
    first_real, sizes = sample.n_columns - len(sample.resolution), tree.sizes()
    for region, columns in enumerate(np.split(np.argsort(tree.home), offsets(tree.n_own_columns())[1:-1])):
        if region and sizes[region] == 1:
            labels[:, region] = _numbered(
                quantile_bins(sample.reals[:, columns[0] - first_real], MIXTURE_BINS)
            )
        elif style.patterns:
            keys = rng.integers(1, 2**31, len(columns)) @ (levels[np.sort(columns)] + 1) * 2**12 + clusters
            _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
            most = int(style.most) or MOST_PATTERNS
            crowded_out = np.sort(counts)[-most - 1] if len(counts) > most else 0
            common = counts[pattern] >= max(FEWEST_ROWS_OF_A_PATTERN, crowded_out + 1)
            label = np.where(common, pattern, len(counts) + clusters)
            labels[:, region] = np.cumsum(np.bincount(label) > 0)[label] - 1
        else:
            labels[:, region] = clusters
        yield
    return labels


def seat(seating: Seating, prior: Draw, rows: np.ndarray, labels: np.ndarray) -> None:
    """Seat these rows alone, along each scope's likeliest partition.

    `labels` has a column for each step, or one for all; each holds 0, 1, 2, ... with no gap.
    """
    first_partition, first_child = (
        offsets(np.bincount(prior.partition_scope)),
        offsets(prior.partition_n_children),
    )
    scopes, partitions = [0], []
    for scope in scopes:
        first, last = first_partition[scope : scope + 2]
        partitions.append(first + prior.partition_weight[first:last].argmax())
        scopes.extend(
            prior.partition_child[first_child[partitions[-1]] : first_child[partitions[-1] + 1]].tolist()
        )
    counts = [np.bincount(column) for column in labels.T] * (len(scopes) // labels.shape[1])
    n_products = np.array([len(count) for count in counts])
    beta, unused = np.concatenate(counts) / (len(rows) + 1), prior.scope_unused.copy()
    if is_tree_model(prior):
        beta[:] = 0.0
    else:
        unused[scopes] = 1 / (len(rows) + 1)
    draw = changed(
        prior, product_partition=np.repeat(partitions, n_products), product_beta=beta, scope_unused=unused
    )
    paths = np.zeros(seating.paths.shape, np.uint16 if len(beta) < NARROW_PRODUCTS else np.int32)
    paths[rows, : len(scopes)] = labels.astype(paths.dtype) + (offsets(n_products)[:-1] + 1).astype(
        paths.dtype
    )
    seating.recount(
        without_counts(draw, CellLayout.of(seating.cells), keep_edges=False), paths, with_edges=True
    )
