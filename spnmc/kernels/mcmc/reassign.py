"""Reassign rows a batch at a time.

The batch is taken out, all its paths are proposed from what is left, the old paths go back, and
each row is then settled in turn. No proposal depends on its own row's path, so each is exact MH.
"""

import numpy as np

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.rng import random_bits
from spnmc.kernels.mcmc.batch import count_groups, group_steps, put_back, take_out
from spnmc.kernels.mcmc.grid import count_grid, list_steps, read_grid
from spnmc.kernels.mcmc.propose import propose_unclaimed
from spnmc.kernels.mcmc.settle import settle_row
from spnmc.kernels.mcmc.settle_pieces import settle_pieces
from spnmc.kernels.mcmc.twins import order_twins
from spnmc.kernels.network.nodes import has_room
from spnmc.kernels.network.paths import first_step, prefetch_path, read_path
from spnmc.kernels.network.rows import gather_all, gather_product, load_tile, tiles_of
from spnmc.kernels.network.structs import (
    DONE,
    NEEDS_PROPOSALS,
    NEEDS_ROOM,
    NONE,
    CellArrays,
    Network,
    Paths,
    Rows,
    Values,
    Walk,
)
from spnmc.kernels.network.urns import count_edge
from spnmc.kernels.passes.patterns import find_patterns
from spnmc.kernels.passes.upward import freeze

BETWEEN_BATCHES, HELD_OUT, SETTLING = 0, 1, 2
READY = -1  # unlike any status that a kernel returns


@routine
def _load_batch(net: Network, table: CellArrays, rows: Rows, paths: Paths, walk: Walk) -> None:
    one_path = net.is_open and walk.is_blind  # its cost must not follow the size of the network
    rows.n_rows = min(walk.batch_size, walk.span - walk.cursor)
    for slot in range(rows.n_rows):
        rows.row[slot] = walk.first + (walk.offset + (walk.cursor + slot) * walk.stride) % walk.span
        prefetch_path(paths, rows.row[slot])
    if not walk.is_blind:
        order_twins(net, table, rows, walk)
    for tile in range(tiles_of(rows.n_rows)):
        load_tile(net, table, rows, tile)
        if not one_path:
            gather_all(net, rows, tile)
    for slot in range(0 if net.is_fixed and not walk.is_blind else rows.n_rows):
        read_path(net, paths, rows.row[slot], walk, 2 * slot)
        for step in range(walk.path_length[2 * slot] if one_path else 0):
            gather_product(net, rows, slot, walk.step_product[first_step(net, 2 * slot) + step])


@routine
def _forget_vacancies(net: Network) -> None:
    for scope in range(net.n_scopes):
        product = net.scope_vacant[scope]
        while product != NONE:
            net.product_is_vacant[product] = 0
            product = net.product_next_vacant[product]
        net.scope_vacant[scope] = NONE


@routine
def _hold_out(net: Network, rows: Rows, paths: Paths, walk: Walk) -> None:
    if net.is_fixed:
        read_grid(net, rows, paths, walk)
        count_grid(net, rows, walk, -1)
    else:
        take_out(net, rows, walk)
    for slot in range(rows.n_rows if net.is_open else 0):
        read_path(net, paths, rows.row[slot], walk, 2 * slot)  # now its blind steps are known
    freeze(net)
    find_patterns(net, rows, tiles_of(walk.n_distinct))
    walk.batch_seed = np.int64(random_bits(net))  # type: ignore[assignment]
    walk.next_tile[0] = 0


@routine
def _next_row(net: Network, table: CellArrays, rows: Rows, values: Values, paths: Paths, walk: Walk) -> int:
    """Go on until the slot `walk.n_settled` is READY to be settled, or the kernel must return."""
    while walk.phase != BETWEEN_BATCHES or walk.cursor < walk.stop:
        if walk.phase == BETWEEN_BATCHES:
            _load_batch(net, table, rows, paths, walk)
            walk.n_settled, walk.phase = 0, SETTLING if walk.is_blind else HELD_OUT
            if not walk.is_blind:
                _hold_out(net, rows, paths, walk)
                if walk.is_threaded:
                    return NEEDS_PROPOSALS
                propose_unclaimed(net, rows, values, walk)
        if walk.phase == HELD_OUT:
            if net.is_fixed:
                count_grid(net, rows, walk, 1)
            else:
                put_back(net, rows, walk)
            walk.phase = SETTLING
        if walk.n_settled < rows.n_rows:
            return READY if has_room(net) else NEEDS_ROOM
        if not walk.is_blind:
            _forget_vacancies(net)
        walk.cursor += rows.n_rows
        walk.phase = BETWEEN_BATCHES
    return DONE


@kernel
def reassign_paths(
    net: Network, table: CellArrays, rows: Rows, values: Values, paths: Paths, walk: Walk
) -> int:
    """Run batches until the cursor reaches `walk.stop`. After any other status, call it again."""
    while True:
        status = _next_row(net, table, rows, values, paths, walk)
        if status != READY:
            return status
        settle_row(net, rows, paths, walk, walk.n_settled)
        walk.n_settled += 1


@kernel
def reassign_pieces(
    net: Network, table: CellArrays, rows: Rows, values: Values, paths: Paths, walk: Walk
) -> int:
    """The same for a walk with a grid. A fit compiles only the one that it uses."""
    list_steps(net, walk)
    while True:
        status = _next_row(net, table, rows, values, paths, walk)
        if status != READY:
            return status
        settle_pieces(net, rows, paths, walk, walk.n_settled)
        walk.n_settled += 1


@kernel
def count_paths(
    net: Network, table: CellArrays, rows: Rows, paths: Paths, walk: Walk, with_edges: bool
) -> int:
    """Add the stored paths of rows up to `walk.stop` to the products' counts, and to the urns' if asked."""
    while walk.cursor < walk.stop:
        _load_batch(net, table, rows, paths, walk)
        n_loaded = rows.n_rows
        for slot in range(n_loaded if with_edges else 0):
            if not has_room(net):
                rows.n_rows = slot
                break
            first = first_step(net, 2 * slot)
            for step in range(first, first + walk.path_length[2 * slot]):
                count_edge(net, walk.step_urn[step], walk.step_product[step])
        group_steps(net, rows, walk)
        count_groups(net, rows, walk, 1)
        walk.cursor += rows.n_rows
        if rows.n_rows < n_loaded:
            return NEEDS_ROOM
    return DONE
