"""A chain's first state. Products are born slowly, so it starts with many."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from spnmc.cells import Cells
from spnmc.kernels.layout import Draw
from spnmc.model.columns import Columns, offsets
from spnmc.model.draw import changed, empty_draw, is_tree_model, without_counts
from spnmc.model.priors import first_concentrations, first_leaf_prior, prior_draw
from spnmc.model.regions import RegionGraph
from spnmc.sampling.region_start import chow_liu, cut_into_regions
from spnmc.sampling.seating import Seating
from spnmc.settings import Settings

MOST_ROWS = 30_000


def start(cells: Cells, settings: Settings, index: int) -> Generator[None, None, Seating]:
    """Seat a sample of the rows; the first sweep seats the rest. Yields often, so that a run can stop."""
    rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(index,)))
    chosen = rng.choice(cells.n_rows, min(cells.n_rows, MOST_ROWS), replace=False)
    sample, n_columns = cells.take(chosen), cells.n_columns
    leaf_prior = first_leaf_prior(sample, settings)
    if settings.partitions == "random" and n_columns > 1:
        seating = Seating(cells, prior_draw(None, settings, n_columns, leaf_prior), None, _seed(rng))
        seating.net.size_alpha, seating.net.size_gamma = first_concentrations(
            settings, np.arange(n_columns + 1)
        )
        return seating
    graph = settings.regions or RegionGraph.factorized(n_columns)
    if settings.partitions == "learned":
        column_parent = yield from chow_liu(sample.take(slice(min(4096, sample.n_rows // 2 + 1))), rng)
        tree = cut_into_regions(column_parent, max(2, min((3, 5, 9, 18)[index % 4], n_columns // 2)))
        graph = RegionGraph.from_tree(tree.parent, tree.home)
    labels = yield from cluster(sample, leaf_prior, int(min(200, 1.2 * sample.n_rows**0.5)), rng)
    prior = prior_draw(graph, settings, n_columns, leaf_prior)
    seating = Seating(cells, prior, None, _seed(rng))
    seat(seating, prior, chosen, labels[:, None])
    return seating


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def cluster(
    sample: Cells, leaf_prior: np.ndarray, n_clusters: int, rng: np.random.Generator, passes: int = 3
) -> Generator[None, None, np.ndarray]:
    """Labels from a few passes over a mixture of independent columns, seeded with one row each."""
    graph = RegionGraph.factorized(sample.n_columns)
    prior = empty_draw(graph, sample.n_columns, leaf_prior, np.array([1e6]), np.array([1.0]))
    seating = Seating(sample, prior, None, _seed(rng))
    seat(seating, prior, np.arange(n_clusters), np.arange(n_clusters)[:, None])
    for _ in range(passes):
        seating.begin_pass(int(np.clip(sample.n_rows // 256 * 32, 1, 256)))
        while not seating.advance(2048):
            yield
    return np.unique(seating.paths[:, 0], return_inverse=True)[1]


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
    paths = np.zeros(seating.paths.shape, np.uint16 if len(beta) < 2**16 - 1 else np.int32)
    paths[rows, : len(scopes)] = labels.astype(paths.dtype) + (offsets(n_products)[:-1] + 1).astype(
        paths.dtype
    )
    seating.recount(without_counts(draw, Columns.of(seating.cells), keep_edges=False), paths, with_edges=True)
