"""Accept or reject each piece of a proposal on a tree, by p(new) q(old) / (p(old) q(new)) from live counts.

Each step has a scope of its own, so the row leaves and joins it in one visit. It moves at once, since it will
nearly always be accepted.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2
from spnmc.kernels.base.rng import scramble
from spnmc.kernels.base.simd import fill_half, prefetch, rarely, shifted, total
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.births import break_sticks, drop_if_empty, resolve, vacant_weight
from spnmc.kernels.mcmc.grid import EDGE, FIRST, NEW, NEXT, OLD, cell_of, odds_of, urn_at
from spnmc.kernels.mcmc.settle import is_accepted
from spnmc.kernels.network.leaves import (
    compare_discrete,
    count_row,
    move_other_leaves,
    prefetch_leaves,
    real_leaves,
)
from spnmc.kernels.network.nodes import mark_stale
from spnmc.kernels.network.paths import store_product
from spnmc.kernels.network.structs import GRID_ROW, NONE, Network, Paths, Rows, Walk
from spnmc.kernels.network.urns import ensure_edge, is_edge_to
from spnmc.kernels.network.wishart import redraw_fills

CACHED_CHUNKS = 8192  # of counts, about as many as a core's own cache holds


@routine
def _find_edge_again(net: Network, walk: Walk, cells: Any, step: int, path: int) -> int:
    urn = urn_at(net, walk, cells, step, path)
    place = ensure_edge(net, urn, cells[step * GRID_ROW + path])  # first, since it can move the urn
    cells[step * GRID_ROW + path + EDGE] = net.urn_start[urn] + place
    return net.urn_start[urn] + place


@inline
def _count_on_edge(net: Network, walk: Walk, cells: Any, step: int, path: int, sign: int) -> int:
    """Count the row into the step's edge or out of it, and return how many other rows it has."""
    edge = cells[step * GRID_ROW + path + EDGE]
    if rarely(not is_edge_to(net, edge, cells[step * GRID_ROW + path])):
        edge = _find_edge_again(net, walk, cells, step, path)
    net.edge_count[edge] += sign
    return net.edge_count[edge] - (sign > 0)


@routine
def _resolve_step(net: Network, walk: Walk, cells: Any, step: int) -> float:
    """Put a real product in place of a proposed template. Returns the weight of all that it stood for."""
    urn, template = urn_at(net, walk, cells, step, NEW), cells[step * GRID_ROW + NEW]
    weight = vacant_weight(net, urn, template)
    cells[step * GRID_ROW + NEW] = resolve(net, urn, template)
    return weight


@inline
def _move_piece(
    net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int, step: int
) -> tuple[float, int, bool]:
    """From its first step. Returns log2 of its ratio, its length, and whether it left an edge empty."""
    cells, proposal_odds = cell_of(net, walk, slot, 0), odds_of(net, walk, slot)
    mantissa, exponent = fill_half(np.float32(1.0)), fill_half(np.float32(0.0))
    odds, logarithm, length, least, stored = 1.0, 0.0, 0, 1, rows.row[slot] * paths.width
    while step != NONE:
        here, above = shifted(cells, step * GRID_ROW), shifted(cells, walk.tree_parent[step] * GRID_ROW)
        old, new, alpha = here[OLD], here[NEW], net.scope_alpha[walk.tree_scope[step]]
        is_kept, n_others = old == new, _count_on_edge(net, walk, cells, step, OLD, -1)
        least, old_weight, new_weight = min(least, n_others), n_others + alpha * net.product_beta[old], 0.0
        net.product_count[old] -= 1
        if rarely(net.product_is_vacant[old] != 0):
            old_weight = vacant_weight(net, urn_at(net, walk, cells, step, OLD), old)
        if rarely(net.product_is_template[new] != 0):
            new_weight, new = _resolve_step(net, walk, cells, step), here[NEW]
            _count_on_edge(net, walk, cells, step, NEW, 1)
        else:
            new_weight = _count_on_edge(net, walk, cells, step, NEW, 1) + alpha * net.product_beta[new]
        net.product_count[new] += 1
        # An urn's total is its owner's count, to which the row has already moved.
        old_total = net.product_count[above[OLD]] + alpha
        new_total = net.product_count[above[NEW]] - (above[OLD] != above[NEW]) + alpha
        odds *= proposal_odds[step * LANES] * (new_weight * old_total) / (old_weight * new_total)
        if rarely(not 1e-100 < odds < 1e100):
            odds, logarithm = 1.0, logarithm + math.log2(odds)
        if not is_kept:
            mantissa, exponent = compare_discrete(net, rows, slot, old, new, 1, mantissa, exponent)
            if rarely(net.has_reals | net.n_long != 0):
                logarithm += move_other_leaves(net, rows, slot, old, new)
            mark_stale(net, old)
            mark_stale(net, new)
            store_product(paths, stored + step, new)
        step, length = here[NEXT], length + 1
    return logarithm + math.log2(odds) + np.float64(total(exponent + log2(mantissa))), length, least == 0


@routine
def _seat_step(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int, step: int, path: int) -> None:
    product = cell_of(net, walk, slot, step)[path]
    if net.has_fills:
        real_leaves(net, rows, slot, product, True)
    count_row(net, rows, slot, product, 1)
    store_product(paths, rows.row[slot] * paths.width + step, product)


@routine
def _move_back(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int, step: int) -> None:
    cells = cell_of(net, walk, slot, 0)
    while step != NONE:
        here = shifted(cells, step * GRID_ROW)
        _count_on_edge(net, walk, cells, step, NEW, -1)
        _count_on_edge(net, walk, cells, step, OLD, 1)
        if here[OLD] != here[NEW]:
            count_row(net, rows, slot, here[NEW], -1)
            _seat_step(net, rows, paths, walk, slot, step, OLD)
        step = here[NEXT]


@routine
def _abandon(net: Network, walk: Walk, cells: Any, step: int, path: int) -> None:
    """Drop the edges and products that the path which lost leaves empty."""
    while step != NONE:
        edge = cells[step * GRID_ROW + path + EDGE]
        if rarely(net.edge_count[edge] == NONE):  # its urn moved as the row joined another of its edges
            edge = _find_edge_again(net, walk, cells, step, path)
        if net.edge_count[edge] == 0:
            urn = urn_at(net, walk, cells, step, path)
            drop_if_empty(net, urn, edge - net.urn_start[urn])
        step = cells[step * GRID_ROW + NEXT]


@routine
def _seat_new_row(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> None:
    """A row with no path yet takes the proposal."""
    cells, first_newborn = cell_of(net, walk, slot, 0), net.n_products
    for step in range(walk.n_steps):
        if net.product_is_template[cells[step * GRID_ROW + NEW]]:
            _resolve_step(net, walk, cells, step)
        _count_on_edge(net, walk, cells, step, NEW, 1)
        _seat_step(net, rows, paths, walk, slot, step, NEW)
    break_sticks(net, first_newborn)


@routine
def _prefetch_changes(net: Network, walk: Walk, slot: int) -> None:
    """In a network that outgrows the cache, each step would otherwise wait for its counts in turn."""
    cells = cell_of(net, walk, slot, 0)
    for piece in range(walk.n_pieces[slot]):
        step = cells[piece * GRID_ROW + FIRST]
        while step != NONE:
            here = shifted(cells, step * GRID_ROW)
            for path in range(OLD, NEW + 1, NEW - OLD):
                prefetch_leaves(net, here[path])
                prefetch(net.product_beta, here[path])
                prefetch(net.edge_count, here[path + EDGE])
                prefetch(net.edge_product, here[path + EDGE])
            step = here[NEXT]


@routine
def settle_pieces(net: Network, rows: Rows, paths: Paths, walk: Walk, slot: int) -> None:
    """The row counts as accepted if one changed step is, picked at random: in the mean, their share."""
    cells, n_changes = cell_of(net, walk, slot, 0), walk.n_changes[slot]
    walk.log_prob += walk.slot_log_prob[slot]
    walk.n_accepted += (n_changes == 0) | (cells[OLD] == NONE)
    if cells[OLD] == NONE:
        _seat_new_row(net, rows, paths, walk, slot)
        return
    for step in range(walk.n_steps if net.has_fills else 0):  # one that changes gets new fills anyway
        if cells[step * GRID_ROW + OLD] == cells[step * GRID_ROW + NEW]:
            redraw_fills(net, rows, slot, cells[step * GRID_ROW + OLD])
    if net.n_leaves > CACHED_CHUNKS:
        _prefetch_changes(net, walk, slot)
    picked = (np.int64(scramble(walk.batch_seed - slot) >> np.uint64(32)) * n_changes) >> 32
    for piece in range(walk.n_pieces[slot]):
        first, first_newborn = cells[piece * GRID_ROW + FIRST], net.n_products
        log_ratio, length, left_empty = _move_piece(net, rows, paths, walk, slot, first)
        if is_accepted(net, log_ratio):
            walk.n_accepted += 0 <= picked < length
            if left_empty:
                _abandon(net, walk, cells, first, OLD)
            break_sticks(net, first_newborn)
        else:
            _move_back(net, rows, paths, walk, slot, first)
            _abandon(net, walk, cells, first, NEW)
        picked -= length
