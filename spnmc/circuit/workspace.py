"""Circuits gathered for one kernel call, and the scratch memory of a thread that evaluates them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from functools import cached_property
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.network.structs import MOST_JOINT, CellArrays
from spnmc.kernels.queries.score import score_tiles
from spnmc.kernels.queries.structs import Circuits, Flows, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import load_row, load_tiles
from spnmc.support.arrays import offsets

if TYPE_CHECKING:
    from spnmc.circuit.circuit import Circuit

WORK_PER_CALL = 2**28  # rows times multiply-adds: tens of milliseconds, so that Ctrl-C is heard
MOST_TILES = 64  # loaded at once; each circuit then stays in the cache for so many
OFTEN = 16  # passes that a short cut would have served, after which an ensemble makes it
ONE_ROW = range(1)
OVERRUN = 8  # vectors that a pass may write past its last node

Table = CellArrays | np.ndarray  # rows; or the cells of one row, with NaN in a hole


class Sizes(NamedTuple):
    scopes: int
    products: int
    sums: int
    edges: int
    students: int
    work: int  # about the multiply-adds of one row


class Ensemble:
    """Consecutive circuits of a mixture, from the one numbered `first`."""

    def __init__(
        self, circuits: Sequence[Circuit], log_weights: Sequence[float] | np.ndarray, first: int
    ) -> None:
        self.circuits, self.first, self.is_tree = circuits, first, any(c.arrays.is_tree for c in circuits)
        sizes = np.array([circuit.sizes for circuit in circuits])
        self._uses = Counter[str]()
        self.most = Sizes(*sizes.max(axis=0).tolist())
        self.arrays = Circuits(
            address=[circuit.arrays._address for circuit in circuits],  # type: ignore[attr-defined]
            log_weight=log_weights,
            student_start=offsets(sizes[:, Sizes._fields.index("students")]),
        )

    def lacks(self, short_cut: str) -> bool:
        return self._uses[short_cut] < OFTEN

    def count(self, short_cut: str, n_passes: int = 1) -> None:
        if self.lacks(short_cut):
            self._uses[short_cut] += n_passes
            for circuit in () if self.lacks(short_cut) else self.circuits:
                circuit.add_short_cut(short_cut)

    @cached_property
    def leaves_of_cell(self) -> np.ndarray:
        """How many products own each, over all the circuits."""
        counts = np.zeros(self.circuits[0].columns.n_columns, np.int64)
        for arrays in (circuit.arrays for circuit in self.circuits):
            n_members = np.diff(arrays.partition_product_start).repeat(np.diff(arrays.partition_column_start))
            np.add.at(counts, arrays.partition_column, n_members)
        return counts


def padded(n_rows: int) -> int:
    """Rounded up to whole tiles."""
    return -(-n_rows // LANES) * LANES


class Workspace:
    """Grows to the largest circuit that it has served. Setting `stop` ends its thread's work."""

    def __init__(self, columns: CellLayout) -> None:
        self.columns, self.values, self.flows, self.stop = columns, Pass(), Flows(), Event()
        self.tiles = Tiles(
            n_columns=columns.n_columns,
            n_binary=columns.n_binary,
            n_discrete=columns.n_discrete,
            n_outcomes=columns.n_outcomes,
            column_outcome_start=columns.outcome_start,
        )
        self.tiles.allocate(row=LANES, scratch=2 * LANES, lone_row=columns.n_columns)
        self.values.allocate(spare=LANES, log_prob=LANES, active_place=columns.n_outcomes + 1)
        self.values.allocate(active_cell=min(columns.n_outcomes, LANES * columns.n_discrete) * LANES)
        self.values.allocate(lane_place=LANES * columns.n_discrete, lane_n_places=LANES, by_lane=LANES**2)
        self.flows.allocate(level_sum=CHUNK, listed_place=columns.n_outcomes, listed_slot=columns.n_outcomes)
        size = min(columns.n_reals, MOST_JOINT)
        self.values.allocate(joint_cell=size * LANES, joint_order=LANES * MOST_JOINT, joint_n_holes=LANES)
        self.values.allocate(
            joint_matrix=size * (size + 1) * CHUNK, joint_square=LANES * CHUNK, joint_seen=LANES * MOST_JOINT
        )
        self.values.allocate(joint_place=2 * LANES * MOST_JOINT)
        self.values.allocate(joint_column=size * CHUNK, joint_centre=size * CHUNK, joint_spread=size * CHUNK)
        self.values.allocate(
            joint_known=size * LANES, joint_pattern=LANES, joint_lane=LANES, by_member=CHUNK * LANES
        )
        self._fitted: tuple[Sizes, bool, int] | None = None
        self._flows_fitted: Sizes | None = None
        self.tools: dict[Any, Any] = {}  # what other modules keep between queries

    def fit(self, most: Sizes, is_tree: bool, n_tiles: int, keeps_sums: bool) -> None:
        self.values.keeps_sums, self.values.has_factors, self.values.at_mode = keeps_sums, False, False
        if self._fitted == (most, is_tree, n_tiles):
            return
        columns, n_products, n_scopes = self.columns, (most.products + OVERRUN) * LANES, most.scopes * LANES
        self.values.allocate(False, scope_is_blank=most.scopes)
        self.values.allocate(False, product_value=n_products, product_exponent=n_products)
        self.values.allocate(False, sum_value=(most.sums + 1) * LANES, sum_rest=most.sums * LANES * is_tree)
        self.values.allocate(False, scope_scale=n_scopes, scope_peak=n_scopes, scope_mixture=n_scopes)
        self.tiles.allocate(False, holes=n_tiles * columns.n_columns, mask=n_tiles * columns.n_outcomes)
        self.tiles.allocate(False, real=n_tiles * columns.n_reals * LANES)
        self._fitted = most, is_tree, n_tiles

    def fit_flows(self, most: Sizes, is_wanted: np.ndarray) -> Flows:
        flows = self.flows
        if vars(flows).get("is_wanted") is not is_wanted:
            flows.is_wanted = is_wanted
        if self._flows_fitted == most:
            return flows
        flows.allocate(False, scope_is_wanted=most.scopes, scope_pull=most.scopes * LANES)
        flows.allocate(False, product_pull=(most.products + 1) * LANES, live_flow=(most.products + 1) * LANES)
        flows.allocate(False, live_product=most.products + 1)
        flows.allocate(False, sum_pull=most.products + LANES, member_flow=most.products + LANES)
        self._flows_fitted = most
        return flows

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise CancelledError

    def load(self, table: Table, first: int, last: int) -> None:
        if isinstance(table, np.ndarray):
            self.tiles.lone_row[:] = table
            load_row(self.tiles)
        else:
            load_tiles(table, self.tiles, first, last)

    def calls(
        self, ensemble: Ensemble, table: Table, rows: range, keeps_sums: bool = False
    ) -> Iterator[tuple[int, int]]:
        """Load the rows, some tiles at a time, and for each load cut the circuits into short kernel calls."""
        tiles_per_call, n_circuits = (
            max(1, WORK_PER_CALL // (ensemble.most.work * LANES)),
            len(ensemble.circuits),
        )
        n_tiles = max(1, min(MOST_TILES, tiles_per_call, padded(len(rows)) // LANES))
        self.fit(ensemble.most, ensemble.is_tree, n_tiles, keeps_sums)
        if len(rows) == 1:
            ensemble.count("bundles")
            ensemble.count("back_bundles", keeps_sums)
        for start in rows[:: n_tiles * LANES]:
            self.load(table, start, min(start + n_tiles * LANES, rows.stop))
            if ensemble.lacks("blanks") and -1 in self.tiles.holes[: self.columns.n_columns]:
                ensemble.count("blanks", n_tiles)
            for first in range(0, n_circuits, step := tiles_per_call // n_tiles):
                self.check_stop()
                yield first, min(first + step, n_circuits)


def score(ensemble: Ensemble, table: Table, rows: range, totals: Totals, space: Workspace) -> None:
    for first, last in space.calls(ensemble, table, rows):
        score_tiles(ensemble.arrays, space.tiles, space.values, totals, first, last)
