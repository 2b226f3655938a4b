"""The distribution function and the quantiles of one real cell, given each row's other cells."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.mixture import Mixture, hide
from spnmc.circuit.workspace import Workspace, padded
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.queries.quantiles import Components, answer_rows, list_components
from spnmc.kernels.queries.structs import STUDENT
from spnmc.network.workspace import table_of


def conditional_cdf(
    mixture: Mixture, cells: Cells, column: int, z: np.ndarray, threads: int | None = None
) -> np.ndarray:
    """[rows, k]: the probability that the cell is at most each z, of [k] or [rows, k]. NaN gives NaN."""
    return _answer(mixture, cells, column, z, False, threads)


def conditional_quantiles(
    mixture: Mixture, cells: Cells, column: int, levels: np.ndarray, threads: int | None = None
) -> np.ndarray:
    """[rows, k]: the z at each level, of [k] or [rows, k]. Levels of 0 and 1 give infinities."""
    return _answer(mixture, cells, column, levels, True, threads)


def _answer(
    mixture: Mixture, cells: Cells, column: int, asked: np.ndarray, wants_quantiles: bool, threads: int | None
) -> np.ndarray:
    if not mixture.columns.n_discrete <= column < cells.n_columns:
        raise ValueError(f"cell {column} is not a real one")
    is_wanted = np.arange(cells.n_columns) == column
    table, asked = (
        table_of(hide(cells, is_wanted)),
        np.broadcast_to(asked, (cells.n_rows, np.shape(asked)[-1])),
    )
    asked, answer = np.ascontiguousarray(asked, float), np.empty(asked.shape)
    room = padded(1 + sum(int(ensemble.leaves_of_cell[column]) for ensemble in mixture.ensembles()))

    def work(rows: range, space: Workspace) -> None:
        parts, n_rows = Components(column=column, room=room, n_asked=asked.shape[1]), min(LANES, len(rows))
        parts.asked, parts.answer = asked, answer
        # Most of this room is never touched.
        parts.student, parts.weight = (np.empty(n_rows * room * size, np.float32) for size in (STUDENT, 1))
        parts.allocate(scratch=STUDENT * CHUNK, kept=LANES)
        for start in rows[::LANES]:
            tile = range(start, min(start + LANES, rows.stop))
            parts.n_listed, parts.log_total = np.zeros(LANES, np.int64), np.full(LANES, -np.inf)
            for ensemble in mixture.ensembles():
                flows = space.fit_flows(ensemble.most, is_wanted)
                for first, last in space.calls(ensemble, table, tile, keeps_sums=True):
                    list_components(ensemble.arrays, space.tiles, space.values, flows, parts, first, last)
            answer_rows(parts, tile.start, tile.stop, wants_quantiles)

    mixture.share_rows(work, cells.n_rows, threads)
    return answer
