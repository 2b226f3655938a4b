"""A small mixture that keeps most of a large one's likelihood: choose draws greedily, then weigh them."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells, concatenate
from spnmc.circuit.mixture import Mixture, batches, encode, no_evidence
from spnmc.circuit.samples import sample_from
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import Draw
from spnmc.network.anatomy import Anatomy, mixture_size
from spnmc.network.pruning import pruned
from spnmc.network.soft import in_whole_rows
from spnmc.run.record import TRACES, ChainRecord
from spnmc.run.run import Run
from spnmc.run.sharing import refolded
from spnmc.support.arguments import whole_number
from spnmc.support.arrays import offsets
from spnmc.support.mixing import mixture_weights

MOST_ROWS, SAMPLED_ROWS = 8192, 4096
MOST_PRUNED = 4  # draws tried, when not even one fits
WEIGHING_ROUNDS = 8  # of EM; few, since the rows that chose the draws would overfit their weights


class Part(NamedTuple):
    index_in_mixture: int
    draw: Draw
    weight: float


def edge_budget(size: int, fraction: float, max_edges: int | None) -> int:
    if max_edges is not None:
        return whole_number("max_edges", max_edges, 1, 2**62)
    if isinstance(fraction, bool) or not isinstance(fraction, Real) or not 0 < float(fraction) <= 1:
        raise SpnmcError(f"fraction must be above 0 and at most 1, not {fraction!r:.60}")
    return int(size * fraction)


def rounded(run: Run) -> Run:
    """With its soft circuits, in whole rows, as its draws. Those can be folded and pruned."""
    if not run.has_soft_circuits:
        return run

    def draws_of(chain: ChainRecord) -> tuple[Draw, ...]:
        whole = (in_whole_rows(soft, chain.draws[place], run.columns) for place, soft in chain.soft.items())
        return tuple(whole) or chain.draws

    chains = tuple(replace(chain, draws=draws_of(chain), soft={}) for chain in run.chains)
    return replace(run, chains=chains, weights=None if run.weights is None else run.circuits()[1])


def trust(run: Run) -> np.ndarray:
    """A weight for each draw of the run's mixture: its own, or else by its chain's leave-one-out fit.

    Samples cannot show that a chain fits the data badly, so such a chain must supply few of them.
    """
    if run.weights is not None:
        return run.weights[run.weights > 0]
    traces = [chain.trace[-5:, TRACES.index("log_prob")] for chain in run.chains for _ in chain.draws]
    fits = np.array([trace.mean() if len(trace) else 0.0 for trace in traces])
    return np.exp(fits - fits.max())


def compress(
    mixture: Mixture,
    max_edges: int,
    rows: Cells | None,
    trusted: np.ndarray,
    rng: np.random.Generator,
    threads: int | None,
) -> list[Part]:
    """Draws of at most `max_edges` in all that explain the rows, or else samples of the trusted draws."""
    columns, authors = mixture.columns, None
    if rows is None:
        rows, authors = _samples(mixture, trusted, rng, threads)
    elif not rows.n_rows:
        raise SpnmcError("there are no rows to choose the draws by")
    elif rows.n_rows > MOST_ROWS:
        rows = rows.take(rng.choice(rows.n_rows, MOST_ROWS, replace=False))
    indices, draws = np.arange(len(mixture.draws)), mixture.draws
    scores = _without_authors(mixture.log_prob_by_draw(rows, threads), authors)
    sizes = np.array([Anatomy(draw, columns).size for draw in draws])
    if sizes[scores.mean(axis=1).argmax()] > max_edges:
        indices = np.argsort(-scores.mean(axis=1), kind="stable")[:MOST_PRUNED]
        draws = [refolded(pruned(draws[index], columns, max_edges), columns) for index in indices]
        sizes = np.array([Anatomy(draw, columns).size for draw in draws])
        if sizes.min() > max_edges:
            raise SpnmcError(f"this posterior needs at least {sizes.min():,} edges, not {max_edges:,}")
        scores = Mixture(draws, None, columns).log_prob_by_draw(rows, threads)
        scores = _without_authors(scores, None if authors is None else authors[indices])
    likelihood = np.exp((scores - scores.max(axis=0)).clip(-600))
    chosen = _choose(likelihood, sizes, max_edges)
    weights = _weigh(likelihood[chosen])
    return [
        Part(int(indices[c]), draws[c], weight) for c, weight in zip(chosen, weights, strict=True) if weight
    ]


def _samples(
    mixture: Mixture, weights: np.ndarray, rng: np.random.Generator, threads: int | None
) -> tuple[Cells, np.ndarray]:
    """Rows, and [draws, rows] flags of the draw that each came from."""
    nothing = no_evidence(mixture.columns)
    chosen = rng.choice(len(weights), (SAMPLED_ROWS, 1), p=weights / weights.sum())
    parts = [
        encode(sample_from(mixture, nothing, chosen[rows], rng, threads)[:, 0], mixture.columns)
        for rows in batches(SAMPLED_ROWS, mixture.columns.n_columns)
    ]
    return concatenate(parts), chosen[:, 0] == np.arange(len(mixture.draws))[:, None]


def _without_authors(scores: np.ndarray, authors: np.ndarray | None) -> np.ndarray:
    """A draw explains its own sample better than it would a real row, so there it gets the draws' median."""
    return scores if authors is None else np.where(authors, np.median(scores, axis=0), scores)


def _choose(likelihood: np.ndarray, sizes: np.ndarray, max_edges: int) -> list[int]:
    """The best draw, then always the one that adds most for its size to an even mixture, while any fits."""
    chosen: list[int] = []
    total, fit = np.zeros(likelihood.shape[1]), 0.0
    while True:
        used = sizes[chosen].tolist()
        room = max_edges - mixture_size([*used, 0])
        candidates = np.setdiff1d(np.flatnonzero(sizes <= room), chosen)
        if not len(candidates):
            return sorted(chosen)
        fits = np.log((total + likelihood[candidates]) / (len(chosen) + 1)).mean(axis=1)
        best = ((fits - fit) / sizes[candidates].clip(1) if chosen and fits.max() > fit else fits).argmax()
        chosen.append(int(candidates[best]))
        total, fit = total + likelihood[chosen[-1]], fits[best]


def _weigh(likelihood: np.ndarray) -> np.ndarray:
    """A draw that explains next to nothing gets 0."""
    weights = mixture_weights(np.log(likelihood), WEIGHING_ROUNDS)
    weights[weights < 0.01 / len(weights)] = 0.0
    return weights / weights.sum()


def compressed_run(run: Run, parts: list[Part]) -> Run:
    """Of a shared run: each chain keeps its trace, and only these of its draws."""
    in_run = np.arange(len(run.draws)) if run.weights is None else np.flatnonzero(run.weights > 0)
    parts = sorted(parts, key=lambda part: part.index_in_mixture)
    ends = offsets(np.array([len(chain.draws) for chain in run.chains]))[1:]
    owners = np.searchsorted(ends, in_run[[part.index_in_mixture for part in parts]], side="right")
    chains = tuple(
        replace(chain, draws=tuple(parts[p].draw for p in np.flatnonzero(owners == number)))
        for number, chain in enumerate(run.chains)
    )
    weights = np.array([part.weight for part in parts])
    return replace(run, chains=chains, weights=weights)
