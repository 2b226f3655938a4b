"""Sampling from a mixture: choose each sample's draw by how well it explains the evidence, then a path."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.mixture import CACHE_BYTES, Mixture, batches
from spnmc.circuit.workspace import WORK_PER_CALL, Sizes, Workspace
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.sample import Samples, sample_rows
from spnmc.network.workspace import table_of
from spnmc.support.arrays import offsets

SAMPLES_PER_JOB = 4096  # each job has its own seed, so the threads do not matter


class Job(NamedTuple):
    group: int
    first: int  # among the wanted samples
    last: int
    seed: int


class Sampling:
    """Gathers the samples of each group, such as a circuit, into jobs that write them into `cells`."""

    def __init__(self, mixture: Mixture, groups: np.ndarray, n_rows: int, rng: np.random.Generator) -> None:
        self.mixture, self.n_rows, self.wanted = mixture, n_rows, np.argsort(groups, axis=None, kind="stable")
        self.cells = np.empty((*groups.shape, mixture.columns.n_columns), np.float32)
        stretches = [
            (group, first, min(first + SAMPLES_PER_JOB, end))
            for group, (start, end) in enumerate(pairwise(offsets(np.bincount(groups.ravel())).tolist()))
            for first in range(start, end, SAMPLES_PER_JOB)
        ]
        seeds = rng.integers(2**63, size=len(stretches)).tolist()
        self.jobs = [Job(*own, seed) for own, seed in zip(stretches, seeds, strict=True)]
        self._arrays: dict[Workspace, Samples] = {}

    def prepare(self, index: int, seed: int, space: Workspace) -> tuple[Circuit, Sizes, Samples]:
        """For a job of this circuit: it, the sizes that the workspace now fits, and the arrays."""
        kept, circuit = self.mixture.kept if self.mixture.may_keep else None, self.mixture.circuit(index)
        is_kept = kept is not None and index < len(kept.circuits)
        most = kept.most if kept and is_kept else circuit.sizes
        space.fit(most, bool(circuit.arrays.is_tree), 1, keeps_sums=True)
        if not is_kept or (samples := self._arrays.get(space)) is None:
            samples = Samples(n_rows=self.n_rows, wanted=self.wanted, cells=self.cells)
            samples.allocate(path=most.scopes, edge_reached=most.edges, product_reached=most.products)
            if is_kept:
                self._arrays[space] = samples
        samples.random_state = seed
        return circuit, most, samples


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
            if evidence.n_rows == 1:
                return np.searchsorted(reached[:-1, 0], thresholds)
            for level in reached[:-1]:
                chosen[:, rows] += level < thresholds
    return chosen


def sample_from(
    mixture: Mixture, evidence: Cells, chosen: np.ndarray, rng: np.random.Generator, threads: int | None
) -> np.ndarray:
    """As `sample`, from the draws chosen."""
    table, sampling = table_of(evidence), Sampling(mixture, chosen, evidence.n_rows, rng)

    def work(job: Job, space: Workspace) -> None:
        circuit, most, samples = sampling.prepare(job.group, job.seed, space)
        step = (
            SAMPLES_PER_JOB if evidence.n_rows == 1 else max(1, WORK_PER_CALL // (most.work * LANES)) * LANES
        )
        for first in range(job.first, job.last, step):
            space.check_stop()
            last = min(first + step, job.last)
            sample_rows(circuit.arrays, table, space.tiles, space.values, samples, first, last)

    mixture.share(work, sampling.jobs, threads)
    cells = sampling.cells
    known = evidence.to_matrix()
    if not np.isnan(known).all():
        np.copyto(cells, known, where=~np.isnan(known))
    return cells
