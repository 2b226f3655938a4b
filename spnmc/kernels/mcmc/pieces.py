"""Proposals on a fixed tree of regions, where step i of every path has the same scope.

A step is *changed* if the two paths differ in its product or its parent's. Steps with the same product in
both cut the changes into groups, and both p and q factorise over those. So each *piece*, of one or more
groups, is accepted or rejected alone, and a long path is accepted as readily as a short one.
"""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import load_chunk, lowest_bit, rarely, shifted, to_bits
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.network.nodes import children_of, first_partition
from spnmc.kernels.network.paths import first_step
from spnmc.kernels.network.structs import ROOT, Network, Values, Walk
from spnmc.kernels.passes.downward import draw_product, fill_shares, step_chance
from spnmc.kernels.passes.patterns import lane_in

ROWS_PER_STEP = 512  # of a piece: in a long table, long ones are accepted anyway


@routine
def list_steps(net: Network, walk: Walk) -> None:
    """The tree, in the order of a path."""
    walk.tree_scope[0], depth, end = ROOT, 0, 1
    while depth < end:
        children, n_children = children_of(net, first_partition(net, walk.tree_scope[depth]))
        walk.tree_first_child[depth] = end
        for child in range(n_children):
            walk.tree_scope[end], walk.tree_parent[end] = children[child], depth
            end += 1
        depth += 1
    walk.n_steps = end


@routine
def _try_first_edges(net: Network, values: Values, walk: Walk, first: int, last: int, depth: int) -> int:
    """Most draws end at an urn's first edge. Trying that takes no branch. Counts the slots left pending."""
    scope, parent, n_pending = walk.tree_scope[depth], walk.tree_parent[depth], 0
    child, stride, new = (
        depth - walk.tree_first_child[parent],
        first_step(net, 2),
        first_step(net, 2 * first + 1),
    )
    above, products = shifted(walk.step_product, parent), shifted(walk.step_product, depth)
    urns, places = shifted(walk.step_urn, depth), shifted(walk.step_edge, depth)
    for slot in range(first, last):
        urns[new] = urn = net.product_urn[above[new]] + child if depth else ROOT
        start, pattern = net.urn_start[urn], lane_in(values, scope, walk.slot_lane[slot])
        products[new], places[new] = net.edge_product[start], 0
        weight = np.float32(net.edge_count[start]) * values.product_value[products[new] * LANES + pattern]
        threshold = values.uniform[slot - first] * values.urn_value[urn * LANES + pattern]
        values.pending[n_pending] = slot
        n_pending += not ((weight > threshold) & (net.urn_size[urn] > 0))
        new += stride
    return n_pending


@routine
def _draw_steps(net: Network, values: Values, walk: Walk, first: int, last: int, depth: int) -> None:
    fill_shares(values, values.uniform)
    scope = walk.tree_scope[depth]
    for entry in range(_try_first_edges(net, values, walk, first, last, depth)):
        slot = values.pending[entry]
        step, lane = first_step(net, 2 * slot + 1) + depth, walk.slot_lane[slot]
        product, place = draw_product(
            net, values, scope, lane, walk.step_urn[step], values.uniform[slot - first]
        )
        walk.step_edge[step], walk.step_product[step] = place, product
        walk.slot_has_unborn[slot] |= net.product_is_template[product]


@inline
def _list_changes(net: Network, walk: Walk, slot: int) -> int:
    """A chunk of steps at a time. A row with no path changes them all."""
    old, new, n_changes = first_step(net, 2 * slot), first_step(net, 2 * slot + 1), 0
    steps, is_seated = shifted(walk.changed_step, slot * net.max_steps), walk.path_length[2 * slot] > 0
    for first in range(0, walk.n_steps, CHUNK):
        kept = to_bits(
            load_chunk(walk.step_product, old + first) == load_chunk(walk.step_product, new + first)
        )
        same = kept & to_bits(
            load_chunk(walk.step_urn, old + first) == load_chunk(walk.step_urn, new + first)
        )
        changed = (1 << min(walk.n_steps - first, CHUNK)) - 1 & ~(same * is_seated)
        while changed:
            steps[n_changes] = step = first + lowest_bit(changed)
            walk.step_is_kept[old + step] = walk.step_is_kept[new + step] = kept >> step - first & is_seated
            n_changes, changed = n_changes + 1, changed & changed - 1
    return n_changes


@routine
def _cut_into_pieces(net: Network, values: Values, walk: Walk, slot: int, fewest: int) -> None:
    """Sort the changed steps by group, parents first, and end a piece once it has the fewest of them."""
    steps, ends = (
        shifted(walk.changed_step, slot * net.max_steps),
        shifted(walk.piece_end, slot * net.max_steps),
    )
    old, new, n_changes = first_step(net, 2 * slot), first_step(net, 2 * slot + 1), walk.n_changes[slot]
    listed, top, place = values.step_list, values.step_top, values.top_place
    for entry in range(n_changes):
        listed[entry] = step = steps[entry]
        is_top = walk.step_urn[old + step] == walk.step_urn[new + step]
        top[step], place[entry] = entry if is_top else top[walk.tree_parent[step]], 0
        place[top[step]] += 1
    first = end = 0
    for entry in range(n_changes):
        place[entry], end = end, end + place[entry]
        ends[first] = end
        first = end if (end - first >= fewest) & (n_changes - end >= fewest) else first
    for entry in range(n_changes):
        steps[place[top[listed[entry]]]] = listed[entry]
        place[top[listed[entry]]] += 1


@routine
def _weigh_pieces(net: Network, values: Values, walk: Walk, slot: int) -> None:
    old, new, lane = first_step(net, 2 * slot), first_step(net, 2 * slot + 1), walk.slot_lane[slot]
    start = first = slot * net.max_steps
    while first < start + walk.n_changes[slot]:
        odds, logarithm, last = 1.0, 0.0, start + walk.piece_end[first]
        for entry in range(first, last):
            step = walk.changed_step[entry]
            scope = walk.tree_scope[step]
            pattern = lane_in(values, scope, lane)
            old_part, old_whole = step_chance(net, values, walk, scope, pattern, old + step)
            new_part, new_whole = step_chance(net, values, walk, scope, pattern, new + step)
            odds *= (old_part * new_whole) / (new_part * old_whole)
            if rarely(not 1e-150 < odds < 1e150):
                odds, logarithm = 1.0, logarithm + math.log2(odds)
        walk.piece_log_ratio[first], first = logarithm + math.log2(odds), last


@routine
def propose_pieces(net: Network, values: Values, walk: Walk, first: int, last: int) -> None:
    """Step by step across the slots, which visit the same scope and so the same memory."""
    for depth in range(walk.n_steps):
        _draw_steps(net, values, walk, first, last, depth)
    fewest = max(walk.piece_steps, walk.span // ROWS_PER_STEP)
    for slot in range(first, last):
        walk.path_length[2 * slot + 1] = walk.n_steps
        walk.piece_end[slot * net.max_steps] = walk.n_changes[slot] = _list_changes(net, walk, slot)
        if walk.path_length[2 * slot]:
            if walk.n_changes[slot] >= 2 * fewest:
                _cut_into_pieces(net, values, walk, slot, fewest)
            _weigh_pieces(net, values, walk, slot)
