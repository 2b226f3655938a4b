"""Circuits gathered for one kernel call, and the scratch memory of a thread that evaluates them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.network.structs import MOST_JOINT, CellArrays
from spnmc.kernels.queries.score import score_tiles
from spnmc.kernels.queries.structs import Circuits, Flows, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import load_tiles
from spnmc.support.arrays import offsets

if TYPE_CHECKING:
    from spnmc.circuit.circuit import Circuit

WORK_PER_CALL = 2**28  # rows times multiply-adds: tens of milliseconds, so that Ctrl-C is heard
MOST_TILES = 64  # loaded at once; each circuit then stays in the cache for so many
LONE_ROWS = 16  # an ensemble that has been asked about so many, one at a time, prepares for more
OVERRUN = 8  # vectors that a pass may write past its last node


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
        self.n_lone_rows = 0
        self.most = Sizes(*sizes.max(axis=0).tolist())
        self.arrays = Circuits(
            address=[circuit.arrays._address for circuit in circuits],  # type: ignore[attr-defined]
            log_weight=log_weights,
            student_start=offsets(sizes[:, Sizes._fields.index("students")]),
        )

    def count_lone_row(self) -> None:
        self.n_lone_rows += 1
        for circuit in self.circuits if self.n_lone_rows == LONE_ROWS else ():
            circuit.bundle()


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
        self.tiles.allocate(row=LANES, scratch=2 * LANES)
        self.values.allocate(spare=LANES, log_prob=LANES, active_place=columns.n_outcomes + 1)
        self.values.allocate(active_cell=min(columns.n_outcomes, LANES * columns.n_discrete) * LANES)
        self.values.allocate(lane_place=LANES * columns.n_discrete, lane_n_places=LANES, by_lane=LANES**2)
        self.flows.allocate(level_sum=CHUNK, listed_place=columns.n_outcomes, listed_slot=columns.n_outcomes)
        size = min(columns.n_reals, MOST_JOINT)
        self.values.allocate(joint_cell=size * LANES, joint_order=LANES * MOST_JOINT, joint_n_holes=LANES)
        self.values.allocate(
            joint_matrix=size * (size + 1) * CHUNK, joint_square=CHUNK, joint_seen=LANES * MOST_JOINT
        )
        self.values.allocate(joint_column=size * CHUNK, joint_centre=size * CHUNK, joint_spread=size * CHUNK)

    def fit(self, most: Sizes, is_tree: bool, n_tiles: int, keeps_sums: bool) -> None:
        columns, n_products, n_scopes = self.columns, (most.products + OVERRUN) * LANES, most.scopes * LANES
        self.values.keeps_sums, self.values.has_factors, self.values.at_mode = keeps_sums, False, False
        self.values.allocate(False, product_value=n_products, product_exponent=n_products)
        self.values.allocate(False, sum_value=(most.sums + 1) * LANES, sum_rest=most.sums * LANES * is_tree)
        self.values.allocate(False, scope_scale=n_scopes, scope_peak=n_scopes, scope_mixture=n_scopes)
        self.tiles.allocate(False, holes=n_tiles * columns.n_columns, mask=n_tiles * columns.n_outcomes)
        self.tiles.allocate(False, real=n_tiles * columns.n_reals * LANES)

    def fit_flows(self, most: Sizes, is_wanted: np.ndarray) -> Flows:
        flows, flows.is_wanted = self.flows, is_wanted
        flows.allocate(False, scope_is_wanted=most.scopes, scope_pull=most.scopes * LANES)
        flows.allocate(False, product_pull=(most.products + 1) * LANES, live_flow=(most.products + 1) * LANES)
        flows.allocate(False, live_product=most.products + 1)
        return flows

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise CancelledError

    def calls(
        self, ensemble: Ensemble, table: CellArrays, rows: range, keeps_sums: bool = False
    ) -> Iterator[tuple[int, int]]:
        """Load the rows, some tiles at a time, and for each load cut the circuits into short kernel calls."""
        tiles_per_call, n_circuits = (
            max(1, WORK_PER_CALL // (ensemble.most.work * LANES)),
            len(ensemble.circuits),
        )
        n_tiles = max(1, min(MOST_TILES, tiles_per_call, padded(len(rows)) // LANES))
        self.fit(ensemble.most, ensemble.is_tree, n_tiles, keeps_sums)
        if len(rows) == 1:
            ensemble.count_lone_row()
        for start in rows[:: n_tiles * LANES]:
            load_tiles(table, self.tiles, start, min(start + n_tiles * LANES, rows.stop))
            for first in range(0, n_circuits, step := tiles_per_call // n_tiles):
                self.check_stop()
                yield first, min(first + step, n_circuits)


def score(ensemble: Ensemble, table: CellArrays, rows: range, totals: Totals, space: Workspace) -> None:
    for first, last in space.calls(ensemble, table, rows):
        score_tiles(ensemble.arrays, space.tiles, space.values, totals, first, last)
