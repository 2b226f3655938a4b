"""Transpose rows into tiles, once for all circuits."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.simd import fill_lanes, load_lanes, select, shifted, store, to_bits
from spnmc.kernels.base.struct import LANE_BITS, LANES
from spnmc.kernels.network.structs import CellArrays
from spnmc.kernels.queries.structs import Tiles


@inline
def count_tiles(tiles: Tiles) -> int:
    return (tiles.n_rows + LANES - 1) >> LANE_BITS


@inline
def count_lanes(tiles: Tiles, tile: int) -> int:
    """How many of its lanes hold rows of their own."""
    return min(LANES, tiles.n_rows - tile * LANES)


@inline
def holes_of(tiles: Tiles, tile: int) -> Any:
    return shifted(tiles.holes, tile * tiles.n_columns)


@inline
def masks_of(tiles: Tiles, tile: int) -> Any:
    return shifted(tiles.mask, tile * tiles.n_outcomes)


@inline
def real_of(tiles: Tiles, tile: int, column: int) -> Any:
    """A real cell's lanes: its values, with 0 in a hole."""
    n_reals = tiles.n_columns - tiles.n_discrete
    return shifted(tiles.real, LANES * (tile * n_reals + column - tiles.n_discrete))


@routine
def load_tile(table: CellArrays, tiles: Tiles, tile: int) -> None:
    """Load the rows named in `tiles.row`."""
    row, scratch, holes, masks = tiles.row, tiles.scratch, holes_of(tiles, tile), masks_of(tiles, tile)
    for word in range((tiles.n_binary + 31) // 32):
        for lane in range(LANES):
            place = row[lane] * table.n_words + word
            scratch[lane], scratch[LANES + lane] = (
                table.ones[place],
                table.holes[place] if table.has_holes else 0,
            )
        ones, missing = load_lanes(scratch, 0), load_lanes(scratch, LANES)
        for column in range(32 * word, min(32 * word + 32, tiles.n_binary)):
            holes[column] = masks[2 * column] = to_bits(missing & 1 > 0)
            masks[2 * column + 1] = to_bits(ones & 1 > 0) & ~holes[column]
            ones, missing = ones >> 1, missing >> 1
    for column in range(tiles.n_binary, tiles.n_discrete):
        first, codes = tiles.column_outcome_start[column], shifted(table.codes, column - tiles.n_binary)
        for outcome in range(first, tiles.column_outcome_start[column + 1]):
            masks[outcome] = 0
        holes[column] = 0
        for lane in range(LANES):
            code = codes[row[lane] * (tiles.n_discrete - tiles.n_binary)]
            holes[column] |= (code < 0) << lane
            masks[first + max(code, 0)] |= (code >= 0) << lane
    for column in range(tiles.n_discrete, tiles.n_columns):
        lanes, reals = real_of(tiles, tile, column), shifted(table.reals, column - tiles.n_discrete)
        for lane in range(LANES):
            lanes[lane] = reals[row[lane] * (tiles.n_columns - tiles.n_discrete)]
        x = load_lanes(lanes, 0)
        store(lanes, 0, select(x == x, x, 0.0))
        holes[column] = ~to_bits(x == x)


@kernel
def load_row(tiles: Tiles) -> None:
    """`load_tiles`, for `lone_row`."""
    tiles.first_row, tiles.n_rows = 0, 1
    for outcome in range(tiles.n_outcomes):
        tiles.mask[outcome] = 0
    for column in range(tiles.n_columns):
        x = tiles.lone_row[column]
        is_hole = x != x
        tiles.holes[column] = -1 if is_hole else 0
        if column >= tiles.n_discrete:
            store(real_of(tiles, 0, column), 0, fill_lanes(np.float32(0.0) if is_hole else x))
        elif column < tiles.n_binary:
            tiles.mask[2 * column], tiles.mask[2 * column + 1] = tiles.holes[column], -1 if x == 1 else 0
        elif not is_hole:
            tiles.mask[tiles.column_outcome_start[column] + int(x)] = -1


@kernel
def load_tiles(table: CellArrays, tiles: Tiles, first: int, last: int) -> None:
    """Rows first to last. Lanes past the last row repeat it."""
    tiles.first_row, tiles.n_rows = first, last - first
    for tile in range(count_tiles(tiles)):
        for lane in range(LANES):
            tiles.row[lane] = min(first + tile * LANES + lane, last - 1)
        load_tile(table, tiles, tile)
