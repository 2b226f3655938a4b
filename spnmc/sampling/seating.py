"""A table's rows seated in a network: the state that every move changes."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.propose import propose_tiles
from spnmc.kernels.mcmc.reassign import count_paths, reassign_paths, reassign_pieces
from spnmc.kernels.network.packing import renumber_paths
from spnmc.kernels.network.structs import (
    DONE,
    NEEDS_PROPOSALS,
    NEEDS_ROOM,
    Draw,
    Network,
    Paths,
    Rows,
    Tally,
    Values,
    Walk,
)
from spnmc.network.fills import dequantised, filled_places, joint_reals
from spnmc.network.pools import closed_draw, grow, pack, unpack
from spnmc.network.workspace import fit_rows, fit_values, fit_walk, table_of

NARROW_PRODUCTS = 2**16 - 1


class Seating:
    """`paths[row]` lists the row's products, plus 1, in breadth-first order; zeros if it is not seated."""

    def __init__(
        self, cells: Cells, draw: Draw, paths: np.ndarray | None, random_state: int, fills: Any = ()
    ) -> None:
        self.cells, self.columns = cells, CellLayout.of(cells)
        self.is_joint = joint_reals(draw, self.columns)
        self.table = table_of(dequantised(cells, self.is_joint))
        self.filled_places = filled_places(cells, self.is_joint)
        real_fill = np.zeros(cells.reals.size * bool(len(self.filled_places)), np.float32)
        real_fill[self.filled_places[: len(fills)]] = fills
        self.walk, self.tally = Walk(), Tally()
        self._rows, self._values = Rows(n_tiles=1), [Values()]
        self.net = Network(random_state=random_state, size_alpha=(), size_gamma=(), real_fill=real_fill)
        self.replace(draw, paths)

    def replace(self, draw: Draw, paths: np.ndarray | None) -> None:
        """Take another network, and paths in its numbering."""
        old = self.net
        # Packing renumbers every path, so a long table gets room enough to make that rare.
        spare_paths = max(32, min(self.cells.n_rows // 256, 256), 2048 // self.columns.n_columns)
        self.net = net = unpack(draw, self.columns, spare_paths)
        net.random_state, net.size_alpha, net.size_gamma = old.random_state, old.size_alpha, old.size_gamma
        net.real_fill, net.has_fills = old.real_fill, len(old.real_fill) > 0
        self.paths = np.zeros((self.cells.n_rows, net.max_steps), np.uint16) if paths is None else paths
        self._fit_memory()
        fit_walk(self.walk, net, self._rows)

    def _fit_memory(self) -> None:
        net = self.net
        is_wide = self.paths.dtype != np.uint16 or len(net.product_count) > NARROW_PRODUCTS
        self.paths = np.ascontiguousarray(self.paths, np.int32 if is_wide else np.uint16)
        self._paths = paths_of(self.paths)
        fit_rows(self._rows, net)
        for values in self._values:
            fit_values(values, net)
        by_scope = dict.fromkeys(("scope_tables", "scope_products", "scope_log_weight"), len(net.scope_size))
        self.tally.allocate(product_tables=len(net.product_count), **by_scope)

    def generator(self) -> np.random.Generator:
        """A NumPy generator seeded from the kernels' stream, which moves on."""
        seed = self.net.random_state % 2**64
        generator = np.random.Generator(np.random.SFC64(seed))
        self.net.random_state = int(generator.integers(-(2**63), 2**63))
        return generator

    def scopes(self) -> np.ndarray:
        """The live scopes as `nth_scope` lists them, once a kernel has ordered them."""
        net = self.net
        return net.scope_order[: net.n_ordered][::-1] if net.is_open else np.arange(net.n_scopes)

    def snapshot(self) -> tuple[Draw, np.ndarray]:
        """The network, packed, and a copy of the paths in its numbering."""
        draw, packing = pack(self.net)
        paths = self.paths.copy()
        renumber_paths(paths_of(paths), packing)
        if paths.dtype != np.uint16 and len(draw.product_count) <= NARROW_PRODUCTS:
            paths = paths.astype(np.uint16)
        return draw, paths

    def fills(self) -> np.ndarray:
        """A copy of what joint leaves count for the missing cells."""
        return self.net.real_fill[self.filled_places]

    def dismantle(self) -> Draw:
        """Pack the network and renumber the paths in place. Only `replace` or `recount` may follow."""
        draw, packing = pack(self.net)
        renumber_paths(self._paths, packing)
        return draw

    def draw(self, seed: int = 0) -> Draw:
        """The state as a finite SPN for the next row."""
        return closed_draw(self.net, self.columns, seed)

    def recount(self, draw: Draw, paths: np.ndarray, with_edges: bool) -> None:
        """Take a network `without_counts`, and count the paths into it."""
        self.replace(draw, paths)
        self.count_into(self.net, with_edges)
        if with_edges:
            self.replace(self.dismantle(), self.paths)

    def begin_pass(self, batch_size: int, blind: bool = False, rows: range | None = None) -> None:
        """Plan a visit to each row: of `rows` in order, or of the table in a fresh scattered order."""
        span = self.cells.n_rows if rows is None else len(rows)
        offset, stride = 0, 1
        if rows is None and span > 2:
            # Neighbours in a sorted table would spoil each other's proposals if they shared a batch.
            self.net.random_state = state = (self.net.random_state * 6364136223846793005 + 1) % 2**63
            offset, stride = divmod((state >> 8) % (span * (span - 1)), span - 1)
            stride += 1
            while math.gcd(stride, span) != 1:
                stride += 1
        self.resume_pass(batch_size, blind, rows.start if rows else 0, span, offset, stride)

    def resume_pass(
        self, batch_size: int, blind: bool, first: int, span: int, offset: int, stride: int
    ) -> None:
        walk, n_tiles = self.walk, -(-batch_size // LANES)
        if n_tiles != self._rows.n_tiles or blind != walk.is_blind:
            self._rows = fit_rows(Rows(n_tiles=n_tiles), self.net)
            fit_walk(walk, self.net, self._rows)
        walk.batch_size, walk.is_blind = batch_size, blind
        walk.first, walk.span, walk.offset, walk.stride = first, span, offset, stride
        walk.cursor = walk.n_accepted = walk.log_prob = 0

    def advance(self, n_rows: int, pool: Executor | None = None, threads: int = 1) -> bool:
        """Reassign about that many more rows of the pass, in whole batches. True once it is over.

        `pool` needs `threads - 1` idle workers. Neither they nor `n_rows` change the result.
        """
        walk, grew = self.walk, False
        threads = min(threads, self._rows.n_tiles) if pool else 1
        while len(self._values) < threads:
            self._values.append(fit_values(Values(), self.net))
        walk.stop, walk.is_threaded = min(walk.cursor + n_rows, walk.span), threads > 1
        reassign = reassign_pieces if self.net.is_fixed and not walk.is_blind else reassign_paths
        while (
            status := reassign(self.net, self.table, self._rows, self._values[0], self._paths, walk)
        ) != DONE:
            if status == NEEDS_PROPOSALS and pool:
                shares = [(self.net, self._rows, values, walk) for values in self._values[:threads]]
                others = [pool.submit(propose_tiles, *share) for share in shares[1:]]
                propose_tiles(*shares[0])
                for other in others:
                    other.result()
            else:
                grow(self.net)
                self._fit_memory()
                grew, walk.stop = True, walk.cursor
        if grew:
            self.replace(self.dismantle(), self.paths)
        return walk.cursor == walk.span

    def with_room(self, move: Callable[[Paths], int]) -> None:
        """Call a move until it no longer returns NEEDS_ROOM, with more room each time."""
        grew = False
        while move(self._paths) == NEEDS_ROOM:
            grow(self.net)
            self._fit_memory()
            grew = True
        if grew:
            self.replace(self.dismantle(), self.paths)

    def sweep(self, batch_size: int, blind: bool = False, rows: range | None = None) -> None:
        """One whole pass."""
        self.begin_pass(batch_size, blind, rows)
        while not self.advance(self.walk.span):
            pass

    def count_into(self, net: Network, with_edges: bool = False) -> None:
        """Count the paths into a network that numbers its products as they do."""
        rows = fit_rows(Rows(n_tiles=1), net)
        span = self.cells.n_rows
        walk = fit_walk(Walk(is_blind=True, batch_size=LANES, span=span, stride=1, stop=span), net, rows)
        while count_paths(net, self.table, rows, self._paths, walk, with_edges) == NEEDS_ROOM:
            grow(net)
            fit_rows(rows, net)


def paths_of(paths: np.ndarray) -> Paths:
    is_wide = paths.dtype != np.uint16
    return Paths(
        n_rows=len(paths), width=paths.shape[1], is_wide=is_wide, **{"wide" if is_wide else "narrow": paths}
    )
