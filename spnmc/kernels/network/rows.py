"""Transpose a tile of a table's rows into lanes."""

import math
from typing import Any

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    lane_flags,
    load_chunk,
    load_lanes,
    select,
    shifted,
    store,
    to_bits,
    to_float64,
)
from spnmc.kernels.base.struct import CHUNK, HALF, LANE_BITS, LANES
from spnmc.kernels.network.labels import load_labels
from spnmc.kernels.network.structs import CellArrays, Network, Rows
from spnmc.kernels.network.student import student_lanes, student_of


@inline
def tiles_of(n_rows: int) -> int:
    return (n_rows + LANES - 1) >> LANE_BITS


@routine
def load_tile(net: Network, table: CellArrays, rows: Rows, tile: int) -> None:
    """Load the rows named in `rows.row`. Lanes past the last row repeat it."""
    row = shifted(rows.row, tile * LANES)
    for lane in range(rows.n_rows - tile * LANES, LANES):
        row[lane] = row[lane - 1]
    masks = shifted(rows.feature_mask, 2 * tile * (net.n_features + 1))

    for word in range((net.n_binary + 31) // 32):
        for lane in range(LANES):
            rows.scratch[lane] = table.ones[row[lane] * table.n_words + word]
            rows.scratch[LANES + lane] = (
                table.holes[row[lane] * table.n_words + word] if table.has_holes else 0
            )
        ones, holes = load_lanes(rows.scratch, 0), load_lanes(rows.scratch, LANES)
        for column in range(32 * word, min(32 * word + 32, net.n_binary)):
            yes, missing = to_bits(ones & 1 > 0), to_bits(holes & 1 > 0)
            masks[2 * column], masks[2 * column + 1] = yes & ~missing, ~(yes | missing)
            ones, holes = ones >> 1, holes >> 1

    n_categorical = net.n_discrete - net.n_binary
    for column in range(n_categorical):
        for lane in range(LANES):
            rows.scratch[lane] = table.codes[row[lane] * n_categorical + column]
        codes, first = load_lanes(rows.scratch, 0), net.column_feature[net.n_binary + column]
        for feature in range(first, net.column_feature[net.n_binary + column + 1]):
            yes = to_bits(codes == feature - first)
            masks[2 * feature], masks[2 * feature + 1] = yes, to_bits(codes > -1) & ~yes

    base = fill_lanes(0.0)
    for feature in range(net.n_features):
        no = select(
            lane_flags(masks[2 * feature + 1]), net.feature_log_prior[2 * feature + 1], fill_lanes(0.0)
        )
        base += select(lane_flags(masks[2 * feature]), net.feature_log_prior[2 * feature], no)

    n_reals = net.n_columns - net.n_discrete
    for real in range(n_reals):
        start = (tile * n_reals + real) * LANES
        for lane in range(LANES):
            rows.real_value[start + lane] = table.reals[row[lane] * n_reals + real]
        x = load_lanes(rows.real_value, start)
        centre, sharpness, power, peak = student_of(net, real, 0.0, 0.0, 0.0)
        density = select(x == x, student_lanes(x, centre, sharpness, power, peak), 0.0)
        store(rows.real_base, start, density)
        base += to_float64(density)
    store(rows.log_base, tile * LANES, base * math.log(2.0))
    load_labels(net, table, rows, tile)


@inline
def chunk_masks(rows: Rows, tile: int, chunk: int) -> Any:
    return shifted(rows.chunk_mask, (chunk * (rows.n_tiles + 1) + tile) * CHUNK)


@routine
def gather_chunks(net: Network, rows: Rows, tile: int, first: int, last: int) -> None:
    """Copy the tile's masks into the order of these chunks' leaves."""
    masks = shifted(rows.feature_mask, 2 * tile * (net.n_features + 1))
    for chunk in range(first, last):
        gathered = chunk_masks(rows, tile, chunk)
        for lane in range(HALF):
            feature = net.chunk_feature[chunk * HALF + lane]
            gathered[lane], gathered[lane + HALF] = masks[2 * feature], masks[2 * feature + 1]


@inline
def gather_all(net: Network, rows: Rows, tile: int) -> None:
    gather_chunks(net, rows, tile, 0, net.partition_chunk_start[net.n_partitions])


@inline
def gather_product(net: Network, rows: Rows, slot: int, product: int) -> None:
    first = net.product_chunk[product]
    gather_chunks(net, rows, slot >> LANE_BITS, first, first + net.product_n_chunks[product])


@inline
def lanes_of(slot: int) -> tuple[int, int]:
    """One row as its tile, and a bit for its lane."""
    return slot >> LANE_BITS, 1 << (slot & LANES - 1)


@inline
def cell_bits(rows: Rows, tile: int, lanes: int, chunk: int) -> Vec:
    """Which of these lanes have a "yes", and a "no", for each feature of a chunk."""
    return load_chunk(chunk_masks(rows, tile, chunk), 0) & lanes


@inline
def real_place(net: Network, slot: int, column: int) -> int:
    """Where one row's cell is in `real_value` and `real_base`."""
    return ((slot >> LANE_BITS) * (net.n_columns - net.n_discrete) + column - net.n_discrete) * LANES + (
        slot & LANES - 1
    )
