"""Find the scopes on whose columns a whole batch has at most LANES patterns.

Such a scope is *shared*: it is evaluated once, with a pattern in each lane, and serves all the batch's
tiles. As with twins, a false match of hashes would only make a poor proposal, which MH corrects.
"""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import scramble
from spnmc.kernels.base.simd import (
    Vec,
    fill_chunk,
    fill_lanes,
    lane_flags,
    lane_places,
    load_lanes,
    lowest_bit,
    permute,
    select,
    shifted,
    store,
    to_bits,
)
from spnmc.kernels.base.struct import HALF, LANES
from spnmc.kernels.network.nodes import children_of, first_partition
from spnmc.kernels.network.rows import cell_bits, chunk_masks, lanes_of
from spnmc.kernels.network.structs import NONE, ROOT, Network, Rows, Values


@inline
def _pattern_lanes(rows: Rows, scope: int) -> Any:
    return shifted(rows.pattern_lane, scope * rows.n_tiles * LANES)


@inline
def _can_be_shared(net: Network, rows: Rows, scope: int) -> bool:
    """Not the root, nor a scope with real or long columns, which seldom repeat. Children come first."""
    partition = first_partition(net, scope)
    children, n_children = children_of(net, partition)
    varies = net.partition_real_start[partition] < net.partition_column_start[partition + 1]
    varies |= net.partition_shelf[partition] != 0
    for child in range(n_children):
        varies |= rows.n_patterns[children[child]] == NONE
    return scope != ROOT and not varies


@routine
def _hash_rows(net: Network, rows: Rows, scope: int, n_tiles: int) -> None:
    """Into the scope's `pattern_lane`: the sum of a random number for each of a row's cells."""
    partition = first_partition(net, scope)
    children, n_children = children_of(net, partition)
    for tile in range(n_tiles):
        key = fill_lanes(np.int32(0))
        for child in range(n_children):
            key += load_lanes(_pattern_lanes(rows, children[child]), tile * LANES)
        for chunk in range(net.partition_chunk_start[partition], net.partition_chunk_start[partition + 1]):
            masks = chunk_masks(rows, tile, chunk)
            for lane in range(HALF):
                feature = net.chunk_feature[chunk * HALF + lane]
                if feature == net.n_features:
                    break
                code = np.int64(scramble(feature + 1))
                key = select(lane_flags(masks[lane]), key + np.int32(code), key)
                key = select(lane_flags(masks[lane + HALF]), key + np.int32(code >> 32), key)
        store(_pattern_lanes(rows, scope), tile * LANES, key)


@routine
def _number_patterns(rows: Rows, scope: int, n_tiles: int) -> int:
    """Replace each hash by its pattern's lane, and count the patterns. NONE if there are too many."""
    lanes, keys, n_patterns = _pattern_lanes(rows, scope), rows.scratch, 0
    for tile in range(n_tiles):
        key, found = load_lanes(lanes, tile * LANES), fill_lanes(np.int32(NONE))
        for pattern in range(n_patterns):
            found = select(key == keys[pattern], pattern, found)
        unmatched = to_bits(found < 0)
        while unmatched:
            if n_patterns == LANES:
                return NONE
            slot = tile * LANES + lowest_bit(unmatched)
            keys[n_patterns], rows.pattern_slot[scope * LANES + n_patterns] = lanes[slot], slot
            found = select(key == lanes[slot], n_patterns, found)
            n_patterns, unmatched = n_patterns + 1, unmatched & to_bits(found < 0)
        store(lanes, tile * LANES, found)
    return n_patterns


@routine
def _gather_patterns(net: Network, rows: Rows, partition: int, top: int) -> None:
    """Fill the spare tile with the partition's cells, in the first row of each pattern of `top`."""
    for chunk in range(net.partition_chunk_start[partition], net.partition_chunk_start[partition + 1]):
        masks = fill_chunk(np.int32(0))
        for pattern in range(rows.n_patterns[top]):
            tile, lane = lanes_of(rows.pattern_slot[top * LANES + pattern])
            masks = select(cell_bits(rows, tile, lane, chunk) == 0, masks, masks + (1 << pattern))
        store(chunk_masks(rows, rows.n_tiles, chunk), 0, masks)


@routine
def find_patterns(net: Network, rows: Rows, n_tiles: int) -> None:
    """In the first tiles of a batch, once the scopes are ordered."""
    for scope in range(rows.n_marked):
        rows.scope_top[scope] = ROOT
    rows.n_marked = 0
    if net.in_tree_model or not net.is_fixed or n_tiles == 1:
        return
    for place in range(net.n_ordered):
        scope = net.scope_order[place]
        rows.n_patterns[scope] = NONE
        if _can_be_shared(net, rows, scope):
            rows.n_patterns[scope] = 0
            _hash_rows(net, rows, scope, n_tiles)
    for place in range(net.n_ordered - 1, -1, -1):
        scope = net.scope_order[place]
        if rows.scope_top[scope] == ROOT and rows.n_patterns[scope] != NONE:
            rows.n_patterns[scope] = _number_patterns(rows, scope, n_tiles)
            rows.scope_top[scope] = ROOT if rows.n_patterns[scope] == NONE else scope
        if rows.scope_top[scope] != ROOT:
            rows.n_marked, partition = net.n_scopes, first_partition(net, scope)
            _gather_patterns(net, rows, partition, rows.scope_top[scope])
            children, n_children = children_of(net, partition)
            for child in range(n_children):
                rows.scope_top[children[child]] = rows.scope_top[scope]


@inline
def is_top(rows: Rows, scope: int) -> bool:
    """Whether this child is shared, and its parent is not."""
    return rows.scope_top[scope] == scope


@inline
def set_lanes(rows: Rows, tile: int, values: Values, scope: int) -> None:
    """Point a tile's rows to their patterns in this scope."""
    shift = fill_lanes(np.int32(0))
    if rows.scope_top[scope] != ROOT:
        shift = load_lanes(_pattern_lanes(rows, rows.scope_top[scope]), tile * LANES) - lane_places()
    store(values.lane_shift, scope * LANES, shift)


@inline
def lane_in(values: Values, scope: int, lane: int) -> int:
    """Where the scope holds the values of the row in this lane."""
    return lane + values.lane_shift[scope * LANES + lane]


@inline
def by_row(values: Values, scope: int, vector: Vec, is_shared: bool) -> Vec:
    """One of the scope's vectors, with a lane for each row of the tile."""
    if is_shared:
        return permute(vector, load_lanes(values.lane_shift, scope * LANES) + lane_places())
    return vector
