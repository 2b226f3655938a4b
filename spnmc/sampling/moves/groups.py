"""Moves of several rows at once, which take steps that no row would take alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.groups import N_TRIALS, Group, load_table
from spnmc.kernels.mcmc.split_merge import split_and_merge
from spnmc.kernels.mcmc.tables import Tables, move_tables
from spnmc.kernels.network.structs import NONE, Network, Paths, Rows
from spnmc.network.workspace import fit_rows
from spnmc.sampling.seating import Seating


def can_move_groups(seating: Seating) -> bool:
    """Rows keep the rest of their paths, so a scope's products must split it alike and share children."""
    return bool(seating.net.is_fixed and not seating.net.in_tree_model and seating.cells.n_rows > 1)


class GroupMoves:
    """For one seating, all of whose rows are seated. It holds a transposed copy of the table."""

    def __init__(self, seating: Seating) -> None:
        n_rows, n_steps = seating.cells.n_rows, seating.net.max_steps
        n_tiles = -(-n_rows // LANES)
        self._seating = seating
        self._loaded: Network | None = None
        self._rows = Rows(n_tiles=n_tiles, n_rows=n_rows, row=np.arange(n_tiles * LANES))
        self._group, self._tables = Group(row_product=np.full(n_tiles * LANES, NONE)), Tables()
        by_step = dict.fromkeys(("step_scope", "step_parent", "step_child"), n_steps)
        self._group.allocate(step_trial=N_TRIALS * n_steps, row=n_rows + 1, side=n_rows + 1, **by_step)
        self._tables.allocate(**dict.fromkeys(("size", "next_row", "next_table", "row_edge"), n_rows))

    def move_tables(self, n_tries: int) -> None:
        self._run(move_tables, self._tables, n_tries)

    def split_and_merge(self, n_attempts: int, cheap_rows: float) -> None:
        self._run(split_and_merge, n_attempts, float(cheap_rows))

    def _run(self, move: Callable[..., int], *arguments: Any) -> None:
        net, group = self._seating.net, self._group
        if net is not self._loaded:
            load_table(net, self._seating.table, fit_rows(self._rows, net), group)
            self._loaded = net

        def as_far_as_fits(paths: Paths) -> int:
            n_products = len(net.product_count)
            by_product = dict.fromkeys(("normaliser", "neighbour", "neighbour_child"), n_products)
            group.allocate(shared_rows=2 * n_products, is_total=len(net.chunk_prior), **by_product)
            self._tables.allocate(edge_table=len(net.edge_count))
            return move(net, self._rows, paths, group, *arguments)

        self._seating.with_room(as_far_as_fits)
