"""Sampling from a mixture: choose each sample's draw by how well it explains the evidence, then a path."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Workspace
from spnmc.circuit.mixture import Mixture, batches
from spnmc.kernels.queries.sample import Samples, sample_rows
from spnmc.network.workspace import table_of

SAMPLES_PER_JOB = 4096  # each job has its own seed, so the threads do not matter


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
    by_draw = np.split(np.argsort(chosen, axis=None, kind="stable"), np.bincount(chosen.ravel()).cumsum())
    jobs = [
        (index, wanted[first : first + SAMPLES_PER_JOB], rng.integers(2**63))
        for index, wanted in enumerate(by_draw)
        for first in range(0, len(wanted), SAMPLES_PER_JOB)
    ]

    def work(job: tuple[int, np.ndarray, np.int64], space: Workspace) -> None:
        index, wanted, seed = job
        circuit, space.values.random_state = mixture.circuit(index), int(seed)
        samples = Samples(n_rows=evidence.n_rows, wanted=wanted, cells=cells)
        samples.allocate(queue=columns.n_columns + columns.n_reals + 1, reached=circuit.net.n_edges)
        for first, last in space.calls(circuit, range(len(wanted))):
            sample_rows(circuit.net, table, space.rows, space.values, samples, first, last)

    mixture.share(work, jobs, threads)
    known = evidence.to_matrix()
    if not np.isnan(known).all():
        np.copyto(cells, known, where=~np.isnan(known))
    return cells
