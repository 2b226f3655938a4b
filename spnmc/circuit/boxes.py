"""Evidence that is a *box*: for each cell a value, a set of levels, an interval of z, or nothing.

A list of boxes stands for their union, so they must not overlap.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.circuit.curves import Curves, curve_arrays
from spnmc.circuit.expectation import Expectation, Outcomes, new_averages, read_averages
from spnmc.circuit.mixture import Mixture
from spnmc.circuit.samples import Job, Sampling
from spnmc.circuit.workspace import ONE_ROW, Ensemble, Sizes, Workspace
from spnmc.errors import SpnmcError
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.structs import MOST_JOINT
from spnmc.kernels.queries.boxes import PAIR_RULE, BoxArrays, score_box
from spnmc.kernels.queries.cascade import MOST_BLOCKS, kronecker_steps
from spnmc.kernels.queries.structs import STUDENT, Totals
from spnmc.kernels.queries.vectors import LARGEST_REAL
from spnmc.kernels.queries.within import expect_box, sample_box

_STRIDES = kronecker_steps()


class Interval(NamedTuple):
    """Of z. An open end is infinite."""

    low: float
    high: float


Box = Mapping[int, float | Set[int] | Interval]


class _Evidence:
    """A box as arrays."""

    def __init__(self, box: Box, columns: CellLayout) -> None:
        n, self.columns = columns.n_columns, columns
        self.known, self.is_bounded = np.full(n, np.nan, np.float32), np.zeros(n, np.uint8)
        self.low, self.high = np.full(n, -np.inf, np.float32), np.full(n, np.inf, np.float32)
        self.is_allowed, self.is_empty = np.zeros(columns.n_outcomes, np.float32), False
        for cell, condition in box.items():
            if not 0 <= cell < n:
                raise ValueError(f"there is no cell {cell}")
            if isinstance(condition, Interval):
                self._bound(cell, condition)
            elif cell < columns.n_discrete:
                self._allow(cell, condition if isinstance(condition, Set) else {condition})
            else:
                self.known[cell] = np.clip(float(condition), -LARGEST_REAL, LARGEST_REAL)  # type: ignore[arg-type]
        self.is_free = np.isnan(self.known) & (self.is_bounded == 0)

    def _bound(self, cell: int, interval: Interval) -> None:
        if cell < self.columns.n_discrete or np.isnan(interval).any():
            raise ValueError(f"cell {cell} cannot lie in {interval}")
        self.is_empty |= not interval.low < interval.high
        low, high = np.where(np.isinf(interval), interval, np.clip(interval, -LARGEST_REAL, LARGEST_REAL))
        self.low[cell], self.is_bounded[cell] = low, np.isfinite(interval).any()
        self.high[cell] = max(
            high, np.nextafter(self.low[cell], np.float32(np.inf))
        )  # float32 may merge them

    def _allow(self, cell: int, levels: Set[int] | Set[float]) -> None:
        if not all(map(range(self.columns.n_levels[cell]).__contains__, levels)):
            raise ValueError(f"cell {cell} has no levels {set(levels)}")
        self.is_empty |= not levels
        if len(levels) == 1:
            (self.known[cell],) = levels
        else:
            self.is_bounded[cell] = 1
            self.is_allowed[self.columns.outcome_start[cell] + np.fromiter(levels, int)] = 1

    def arrays(self, most: Sizes, space: Workspace, seed: int = 0) -> BoxArrays:
        """In a workspace that already fits circuits of these sizes."""
        if (box := space.tools.get(BoxArrays)) is None:
            box, n = BoxArrays(stride=_STRIDES, pair_rule=PAIR_RULE), self.columns.n_columns
            box.allocate(low=n, high=n, is_bounded=n, is_free=n, is_allowed=self.columns.n_outcomes)
            box.allocate(**_SCRATCH, bounded_place=self.columns.n_reals + 1)
            space.tools[BoxArrays] = box
        box.random_state, box.low[:], box.high[:], box.is_free[:] = seed, self.low, self.high, self.is_free
        box.is_bounded[:], box.is_allowed[:] = self.is_bounded, self.is_allowed
        box.allocate(False, factor=most.products + LANES)
        space.values.has_factors = True
        space.values.allocate(False, product_factor=(most.products + 1) * LANES)
        return box

    def calls(self, ensemble: Ensemble, space: Workspace) -> Iterator[tuple[BoxArrays, int, int]]:
        """Few circuits to a call if a leaf may need numerical integration, so that Ctrl-C is heard."""
        box, is_slow = None, self.is_bounded[self.columns.n_discrete :].sum() > 1
        for first, last in space.calls(ensemble, self.known, ONE_ROW, keeps_sums=True):
            box, step = box or self.arrays(ensemble.most, space), 1 if is_slow else last - first
            for start in range(first, last, step):
                yield box, start, start + step


_SCRATCH = {name: MOST_JOINT for name in BoxArrays.FIELDS if name.startswith("step_")} | {
    "step_slope": MOST_JOINT**2,
    "point": MOST_JOINT * LANES,
    "value": MOST_BLOCKS * MOST_JOINT * LANES,
    "log_weight": MOST_BLOCKS * LANES,
    "bounded_mass": MOST_JOINT * LANES,
    "scratch": STUDENT * LANES,
}


def _log_joints(mixture: Mixture, boxes: Sequence[_Evidence], threads: int | None) -> np.ndarray:
    """[boxes, draws]: log(weight * p(box))."""
    by_draw = np.full((len(boxes), len(mixture.draws), LANES), -np.inf)

    def work(number: int, space: Workspace) -> None:
        for ensemble in mixture.ensembles():
            totals = Totals(stride=LANES, by_circuit=by_draw[number, ensemble.first :])
            for box, first, last in boxes[number].calls(ensemble, space):
                score_box(ensemble.arrays, space.tiles, space.values, box, totals, first, last)

    mixture.share(work, [number for number, box in enumerate(boxes) if not box.is_empty], threads)
    return by_draw[:, :, 0] + np.log(mixture.weights)


def box_log_probs(mixture: Mixture, boxes: Sequence[Box], threads: int | None = 1) -> np.ndarray:
    """Of each box, in nats: a density in its real values. An empty box has -inf."""
    evidence = [_Evidence(box, mixture.columns) for box in boxes]
    return np.logaddexp.reduce(_log_joints(mixture, evidence, threads), axis=1)


def _possible(mixture: Mixture, boxes: Sequence[Box]) -> list[_Evidence]:
    evidence = [found for box in boxes if not (found := _Evidence(box, mixture.columns)).is_empty]
    if not evidence:
        raise SpnmcError("no row can meet these conditions")
    return evidence


def _shares(log_probs: np.ndarray) -> np.ndarray:
    weights = np.exp(log_probs - log_probs.max())
    return weights / weights.sum()


def sample_within(
    mixture: Mixture, boxes: Sequence[Box], n: int, rng: np.random.Generator, threads: int | None = None
) -> np.ndarray:
    """[n, cells]: independent rows of the union."""
    evidence, n_draws = _possible(mixture, boxes), len(mixture.draws)
    shares = _shares(_log_joints(mixture, evidence, threads).ravel())
    groups = rng.choice(len(shares), n, p=shares)
    sampling = Sampling(mixture, groups, 1, rng)

    def work(job: Job, space: Workspace) -> None:
        space.check_stop()
        own, (circuit, most, samples) = (
            evidence[job.group // n_draws],
            sampling.prepare(job.group % n_draws, job.seed, space),
        )
        box = own.arrays(most, space, seed=job.seed ^ 0x5DEECE66D)
        space.load(own.known, 0, 1)
        sample_box(circuit.arrays, space.tiles, space.values, box, samples, job.first, job.last)

    mixture.share(work, sampling.jobs, threads)
    known = np.array([own.known for own in evidence])[groups // n_draws]
    return np.where(np.isnan(known), sampling.cells, known)


def marginals_within(
    mixture: Mixture, boxes: Sequence[Box], curves: Curves | None = None, cells: Sequence[int] | None = None
) -> dict[int, np.ndarray]:
    """Each cell's distribution given the union: its known labels' chances, or its (mean, deviation).

    The `cells` rise, and are by default all.
    """
    chosen = range(mixture.columns.n_columns) if cells is None else cells
    outcomes = Outcomes(mixture.columns, np.array(chosen))
    parts = [_expect_within(mixture, own, outcomes, curves) for own in _possible(mixture, boxes)]
    log_prob, chance, mean, deviation = (np.concatenate(field) for field in zip(*parts, strict=True))
    shares = _shares(log_prob)[None]
    deviation = np.sqrt(shares @ (deviation**2 + (mean - shares @ mean) ** 2))
    whole = Expectation(log_prob, shares @ chance, shares @ mean, deviation)
    return {cell: outcomes.distribution(whole, place)[0] for place, cell in enumerate(chosen)}


def _expect_within(
    mixture: Mixture, evidence: _Evidence, outcomes: Outcomes, curves: Curves | None
) -> Expectation:
    averages, known = new_averages(outcomes, 1), evidence.known
    is_wanted = outcomes.is_wanted & np.isnan(known)

    def work(_: range, space: Workspace) -> None:
        for ensemble in mixture.ensembles():
            flows, shapes = space.fit_flows(ensemble.most, is_wanted), curve_arrays(curves, ensemble)
            for box, first, last in evidence.calls(ensemble, space):
                expect_box(
                    ensemble.arrays, space.tiles, space.values, flows, box, averages, shapes, first, last
                )

    mixture.share(work, [ONE_ROW], 1)
    expected = read_averages(averages, outcomes, 1, curves)
    for place in np.flatnonzero(~np.isnan(known[outcomes.reals])).tolist():
        z = known[outcomes.reals[place]]
        expected.mean[0, place] = z if curves is None else curves.at(outcomes.real_cells[place], z)
        expected.deviation[0, place] = 0.0
    for place in np.flatnonzero(~np.isnan(known[outcomes.discrete])).tolist():
        is_own = np.arange(outcomes.sizes[place]) == known[outcomes.discrete[place]]
        expected.chance[0, outcomes.start[place] : outcomes.start[place + 1]] = is_own
    return expected
