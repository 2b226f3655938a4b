"""Sampling from a mixture: choose each sample's draw by how well it explains the evidence, then a path."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.mixture import CACHE_BYTES, Mixture, batches
from spnmc.circuit.workspace import WORK_PER_CALL, Workspace
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.sample import Samples, sample_rows
from spnmc.network.workspace import table_of

SAMPLES_PER_JOB = 4096  # each job has its own seed, so the threads do not matter


class Job(NamedTuple):
    group: int
    wanted: np.ndarray  # the samples' numbers
    seed: int


def jobs_of(groups: np.ndarray, rng: np.random.Generator) -> list[Job]:
    """Gather the samples of each group, such as a circuit."""
    by_group = np.split(np.argsort(groups, axis=None, kind="stable"), np.bincount(groups.ravel()).cumsum())
    return [
        Job(group, wanted[first : first + SAMPLES_PER_JOB], int(rng.integers(2**63)))
        for group, wanted in enumerate(by_group)
        for first in range(0, len(wanted), SAMPLES_PER_JOB)
    ]


def prepare(circuit: Circuit, job: Job, n_rows: int, cells: np.ndarray, space: Workspace) -> Samples:
    sizes, samples = (
        circuit.sizes,
        Samples(random_state=job.seed, n_rows=n_rows, wanted=job.wanted, cells=cells),
    )
    space.fit(sizes, bool(circuit.arrays.is_tree), 1, keeps_sums=True)
    samples.allocate(path=sizes.scopes, edge_reached=sizes.edges, product_reached=sizes.products)
    return samples


def parameter_draws(mixture: Mixture, n: int, rng: np.random.Generator) -> list[Mixture]:
    """n models of one circuit each, whose weights and leaves are one draw from their posterior.

    Filling a whole table from each makes multiple imputation proper. The draws are taken at even steps
    through the weights, so that they come from as many chains as they can.
    """
    reached = np.cumsum(mixture.weights)
    picks = rng.permutation(np.searchsorted(reached / reached[-1], (np.arange(n) + rng.random()) / n))
    makers = (
        partial(Circuit, columns=mixture.columns, seed=int(seed)) for seed in rng.integers(2**63, size=n)
    )
    n_kept = CACHE_BYTES // Circuit(mixture.draws[0], mixture.columns).n_bytes
    return [
        mixture.of_one_draw(pick, make, may_keep=number < n_kept)
        for number, (pick, make) in enumerate(zip(picks, makers, strict=True))
    ]


def sample(
    mixture: Mixture, evidence: Cells, n: int, rng: np.random.Generator, threads: int | None = None
) -> np.ndarray:
    """[n, rows, columns]: n independent completions of each row of the evidence."""
    return sample_from(mixture, evidence, _choose_draws(mixture, evidence, n, rng, threads), rng, threads)


def _choose_draws(
    mixture: Mixture, evidence: Cells, n: int, rng: np.random.Generator, threads: int | None
) -> np.ndarray:
    """[n, rows]: draw d with probability proportional to weight_d * p_d(row)."""
    chosen = np.zeros((n, evidence.n_rows), np.int32)
    if len(mixture.draws) > 1:
        for rows in batches(evidence.n_rows, len(mixture.draws)):
            by_draw = mixture.log_prob_by_draw(evidence.take(rows), threads)
            reached = np.cumsum(np.exp(by_draw - by_draw.max(0)) * mixture.weights[:, None], axis=0)
            thresholds = rng.random(chosen[:, rows].shape) * reached[-1]
            for level in reached[:-1]:
                chosen[:, rows] += level < thresholds
    return chosen


def sample_from(
    mixture: Mixture, evidence: Cells, chosen: np.ndarray, rng: np.random.Generator, threads: int | None
) -> np.ndarray:
    """As `sample`, from the draws chosen."""
    columns, table = mixture.columns, table_of(evidence)
    cells = np.empty((*chosen.shape, columns.n_columns), np.float32)

    def work(job: Job, space: Workspace) -> None:
        circuit = mixture.circuit(job.group)
        samples = prepare(circuit, job, evidence.n_rows, cells, space)
        step = (
            max(1, WORK_PER_CALL // (circuit.sizes.work * LANES)) * LANES
            if evidence.n_rows > 1
            else SAMPLES_PER_JOB
        )
        for first in range(0, len(job.wanted), step):
            space.check_stop()
            last = min(first + step, len(job.wanted))
            sample_rows(circuit.arrays, table, space.tiles, space.values, samples, first, last)

    mixture.share(work, jobs_of(chosen, rng), threads)
    known = evidence.to_matrix()
    if not np.isnan(known).all():
        np.copyto(cells, known, where=~np.isnan(known))
    return cells
