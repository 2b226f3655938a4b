"""Proposals on a fixed tree of regions.

A step is *changed* if the two paths differ in its product or its parent's. Steps with the same product in
both cut the changes into stretches, and both p and q factorise over those. So each *piece*, of one or more
stretches, is accepted or rejected alone, and a long path is accepted as readily as a short one.
"""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import uniform_lanes
from spnmc.kernels.base.simd import (
    count_bits,
    fill_lanes,
    lane_places,
    load_lanes,
    lowest_bit,
    select,
    shifted,
    store,
    to_bits,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.mcmc.grid import FIRST, NEW, NEW_EDGE, NEXT, OLD, OLD_EDGE, cell_of, odds_of
from spnmc.kernels.network.structs import GRID_ROW, NONE, Network, Values, Walk
from spnmc.kernels.network.urns import find_edge
from spnmc.kernels.passes.downward import (
    draw_edge,
    draw_from_mixture,
    draw_lanes_from_mixture,
    scan_quad,
    step_chance,
)
from spnmc.kernels.passes.patterns import lane_in

ROWS_PER_STEP = 512  # of a piece: in a long table, long ones are accepted anyway
LANES_WORTH_A_VECTOR = 4  # that draw from a scope's shared mixture


@routine
def _try_first_edges(
    net: Network, values: Values, walk: Walk, base: int, step: int, first: int, last: int
) -> int:
    """Most draws end at one of an urn's first four edges, which takes no branch. Returns the lanes left."""
    here, above = cell_of(net, walk, base, step), cell_of(net, walk, base, walk.tree_parent[step])
    child, starts, sizes = walk.tree_child[step], shifted(here, NEW_EDGE), values.lane_edges
    for lane in range(first, last):  # in short loops, whose turns the processor overlaps
        urn = net.product_urn[above[NEW + lane]] + child
        starts[lane], sizes[lane] = net.urn_start[urn], net.urn_size[urn]
        values.threshold[lane] = values.uniform[lane] * values.urn_value[urn * LANES + values.pattern[lane]]
    for lane in range(first, last):
        value = shifted(values.product_value, values.pattern[lane])
        values.lane_place[lane] = scan_quad(net, value, starts[lane], values.threshold[lane])[0]
    for lane in range(first, last):
        here[NEW_EDGE + lane] = edge = starts[lane] + values.lane_place[lane]
        here[NEW + lane] = net.edge_product[edge]
    place = load_lanes(values.lane_place, 0)
    return ~to_bits((place < load_lanes(sizes, 0)) & (place < 4)) & (1 << last) - (1 << first)


@routine
def _draw_past_edges(net: Network, values: Values, walk: Walk, base: int, step: int, lanes: int) -> None:
    here, above = cell_of(net, walk, base, step), cell_of(net, walk, base, walk.tree_parent[step])
    scope, shares = walk.tree_scope[step], uniform_lanes(values)
    in_own_lanes = lanes & ~to_bits(load_lanes(values.pattern, 0) == lane_places()) == 0
    at_once = count_bits(lanes) >= LANES_WORTH_A_VECTOR and in_own_lanes and not net.in_tree_model
    store(values.threshold, 0, shares)
    if at_once:
        store(values.lane_place, 0, draw_lanes_from_mixture(net, values, scope, shares))
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & lanes - 1
        product = values.lane_place[lane]
        if not at_once:
            product = draw_from_mixture(net, values, scope, values.pattern[lane], values.threshold[lane])
        urn = net.product_urn[above[NEW + lane]] + walk.tree_child[step]
        place = find_edge(net, urn, product)
        here[NEW + lane], here[NEW_EDGE + lane] = (
            product,
            NONE if place == NONE else net.urn_start[urn] + place,
        )


@routine
def _draw_step(net: Network, values: Values, walk: Walk, base: int, step: int, first: int, last: int) -> None:
    """For these lanes of the tile that starts at slot `base`."""
    here, above = cell_of(net, walk, base, step), cell_of(net, walk, base, walk.tree_parent[step])
    scope, slot_lane = walk.tree_scope[step], shifted(walk.slot_lane, base)
    store(values.uniform, 0, uniform_lanes(values))
    if base + last <= walk.n_distinct:
        store(values.pattern, 0, load_lanes(values.lane_shift, scope * LANES) + lane_places())
    else:
        for lane in range(first, last):
            values.pattern[lane] = lane_in(values, scope, slot_lane[lane])
    pending = _try_first_edges(net, values, walk, base, step, first, last)
    past_edges = pending & to_bits(load_lanes(values.lane_edges, 0) < 5)
    pending -= past_edges
    while pending:
        lane, pending = lowest_bit(pending), pending & pending - 1
        urn = net.product_urn[above[NEW + lane]] + walk.tree_child[step]
        place = draw_edge(net, values, scope, values.pattern[lane], urn, values.uniform[lane])
        here[NEW_EDGE + lane] = edge = net.urn_start[urn] + max(place, 0)
        here[NEW + lane] = net.edge_product[edge]
        past_edges |= (place == NONE) << lane
    if past_edges:
        _draw_past_edges(net, values, walk, base, step, past_edges)


@routine
def _weigh_changes(net: Network, values: Values, walk: Walk, base: int, step: int, lanes: int) -> None:
    here, above = cell_of(net, walk, base, step), cell_of(net, walk, base, walk.tree_parent[step])
    scope, child, odds = walk.tree_scope[step], walk.tree_child[step], odds_of(net, walk, base)
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & lanes - 1
        pattern, edge = values.pattern[lane], here[NEW_EDGE + lane]
        urn, count = net.product_urn[above[OLD + lane]] + child, net.edge_count[here[OLD_EDGE + lane]]
        old_part, old_whole = step_chance(net, values, scope, pattern, urn, here[OLD + lane], count)
        urn, count = net.product_urn[above[NEW + lane]] + child, net.edge_count[max(edge, 0)] * (edge >= 0)
        new_part, new_whole = step_chance(net, values, scope, pattern, urn, here[NEW + lane], count)
        odds[step * LANES + lane] = (old_part * new_whole) / (new_part * old_whole)


@inline
def _append_to_pieces(values: Values, cells: Any, step: int, lanes: int) -> None:
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & lanes - 1
        end = shifted(values.piece_end, values.step_piece[step * LANES + lane] * LANES + lane)
        cells[end[0]], end[0] = step, step * GRID_ROW + NEXT + lane
        cells[step * GRID_ROW + NEXT + lane] = NONE


@routine
def propose_pieces(net: Network, values: Values, walk: Walk, first: int, last: int) -> None:
    """For slots of one tile, step by step, since there they visit the same scope and so the same memory.

    Depth first, a stretch opens a piece if the fewest changes have passed since the last one was opened.
    """
    base, fewest = first & -LANES, max(walk.piece_steps, walk.span // ROWS_PER_STEP)
    cells, lanes = cell_of(net, walk, base, 0), (1 << last - base) - (1 << first - base)
    seated, zero = to_bits(load_lanes(cells, OLD) > NONE), fill_lanes(np.int32(0))
    n_pieces, n_changes, opened_at = zero, zero, zero - fewest
    for place in range(walk.n_steps):
        step = walk.tree_order[place]
        _draw_step(net, values, walk, base, step, first - base, last - base)
        here, above = shifted(cells, step * GRID_ROW), shifted(cells, walk.tree_parent[step] * GRID_ROW)
        is_below_kept = load_lanes(above, OLD) == load_lanes(above, NEW)
        is_moved = select(load_lanes(here, OLD) == load_lanes(here, NEW), zero, 1)
        opens = is_below_kept & (is_moved > 0) & (n_changes - opened_at > fewest - 1)
        n_pieces, opened_at = select(opens, n_pieces + 1, n_pieces), select(opens, n_changes, opened_at)
        inherited = load_lanes(values.step_piece, max(walk.tree_parent[step], 0) * LANES)
        store(values.step_piece, step * LANES, select(is_below_kept, n_pieces - 1, inherited))
        store(values.piece_end, place * LANES, lane_places() + (place * GRID_ROW + FIRST))
        is_changed = select(is_below_kept, is_moved, 1)
        n_changes += is_changed
        changed = to_bits(is_changed > 0) & lanes
        _append_to_pieces(values, cells, step, changed)
        _weigh_changes(net, values, walk, base, step, changed & seated)
    store(values.lane_place, 0, n_pieces)
    store(values.lane_edges, 0, n_changes)
    for lane in range(first - base, last - base):
        walk.n_pieces[base + lane] = values.lane_place[lane]
        walk.n_changes[base + lane] = values.lane_edges[lane]
