"""Find a batch's repeated rows, or *twins*, so that one lane of an upward pass serves all copies of a row.

Rows are matched by a hash alone. A false match would only make a poor proposal, which MH corrects.
"""

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import GOLDEN, scramble
from spnmc.kernels.base.struct import LANE_BITS, LANES
from spnmc.kernels.network.rows import tiles_of
from spnmc.kernels.network.structs import BUCKETS_PER_ROW, CellArrays, Network, Rows, Walk


@inline
def _key(net: Network, table: CellArrays, row: int) -> int:
    key, n_codes, n_reals = np.uint64(0), net.n_discrete - net.n_binary, net.n_columns - net.n_discrete
    for word in range(row * table.n_words, (row + 1) * table.n_words):
        key = key * GOLDEN + np.uint64(table.ones[word])
        if table.has_holes:
            key = key * GOLDEN + np.uint64(table.holes[word])
    for cell in range(row * n_codes, (row + 1) * n_codes):
        key = key * GOLDEN + np.uint64(table.codes[cell])
    for cell in range(row * n_reals, (row + 1) * n_reals):
        key = key * GOLDEN + np.uint64(np.float32(table.reals[cell]).view(np.int32))
    return np.int64(scramble(key) >> np.uint64(1))  # type: ignore[return-value]


@routine
def order_twins(net: Network, table: CellArrays, rows: Rows, walk: Walk) -> None:
    """Put the distinct rows first in `rows.row`, and then their twins, tile by tile."""
    for slot in range(rows.n_rows):
        walk.slot_key[slot] = _key(net, table, rows.row[slot])
    n_distinct = n_twins = 0
    for slot in range(rows.n_rows):
        # A bucket holds its last row. One left by an earlier batch cannot have the same key.
        row, key = rows.row[slot], walk.slot_key[slot]
        bucket = ((key >> 32) * rows.n_tiles * LANES * BUCKETS_PER_ROW) >> 31
        original = walk.bucket_slot[bucket]
        if original < n_distinct and walk.slot_key[original] == key:
            walk.twin_row[n_twins], walk.twin_original[n_twins] = row, original
            n_twins += 1
        else:
            rows.row[n_distinct], walk.slot_key[n_distinct] = row, key
            walk.bucket_slot[bucket], walk.slot_lane[n_distinct] = n_distinct, n_distinct & LANES - 1
            n_distinct += 1
    walk.n_distinct = n_distinct

    # A counting sort: each tile's entry rises to its end, and filling then lowers it to its start.
    start = walk.twin_start
    for tile in range(tiles_of(n_distinct) + 1):
        start[tile] = 0 if tile else n_distinct
    for twin in range(n_twins):
        start[walk.twin_original[twin] >> LANE_BITS] += 1
    for tile in range(tiles_of(n_distinct)):
        start[tile + 1] += start[tile]
    for twin in range(n_twins):
        original = walk.twin_original[twin]
        start[original >> LANE_BITS] = slot = start[original >> LANE_BITS] - 1
        rows.row[slot], walk.slot_lane[slot] = walk.twin_row[twin], original & LANES - 1
