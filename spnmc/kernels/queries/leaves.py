"""log2 of the value of each product's leaves: for a tile, or for a lone row with a product in each lane.

Both take the same steps in the same order, so a row's value does not depend on the rows beside it.
"""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import (
    Vec,
    count_bits,
    fill_lanes,
    fma,
    lane_flags,
    load_lanes,
    lowest_bit,
    select,
    shifted,
    store,
    to_float32,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.joint_leaves import add_joint_to_row, add_joint_to_tile, coupled_lanes
from spnmc.kernels.queries.nodes import (
    discretes_of,
    members_of,
    outcomes_of,
    reals_of,
    students_of,
    weights_of,
)
from spnmc.kernels.queries.structs import STUDENT, CircuitArrays, Pass, Tiles
from spnmc.kernels.queries.tiles import count_lanes, holes_of, masks_of, real_of
from spnmc.kernels.queries.vectors import ONE, log2_above_one, transpose_eight

TRANSPOSING = 700  # cycles, for LANES products
LOWEST = np.float32(-(2.0**21))  # a floor on an exponent, so that float32 can still round it


@inline
def _list_active(circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int) -> int:
    """The rows of the partition's `leaf_weight` that some lane takes. Zeros cost nothing."""
    (outcomes, n_outcomes), masks, n_active = outcomes_of(circuit, partition), masks_of(tiles, tile), 0
    for place in range(n_outcomes):
        values.active_place[n_active] = place
        n_active += masks[outcomes[place]] != 0
    return n_active


@inline
def _add_student(gap: Vec, sharpness: Any, power: Any, peak: Any, is_seen: Any, exponent: Vec) -> Vec:
    """exponent + is_seen * (peak - power * log2(1 + sharpness * gap**2))"""
    return fma(fma(log2_above_one(gap * gap * sharpness), np.float32(0.0) - power, peak), is_seen, exponent)


@inline
def _floored(exponent: Vec) -> Vec:
    """The sum keeps LLVM from making a masked store of this, which is several times slower."""
    return select(exponent > LOWEST, exponent, LOWEST) + 0.0


@routine
def _by_cell(
    circuit: CircuitArrays, masks: Any, values: Pass, partition: int, n_active: int, out: Any
) -> None:
    """Two products at a time, which share each load of the cells and still fit sixteen registers."""
    (first, n), outcomes = members_of(circuit, partition), outcomes_of(circuit, partition)[0]
    for active in range(n_active):
        mask = masks[outcomes[values.active_place[active]]]
        store(values.active_cell, active * LANES, to_float32(lane_flags(mask)))
    for member in range(0, n, 2):
        bias, weights = (
            shifted(circuit.product_bias, first + member),
            shifted(weights_of(circuit, partition), member),
        )
        one, two = fill_lanes(bias[0]), fill_lanes(bias[1])
        for active in range(n_active):
            cell, row = (
                load_lanes(values.active_cell, active * LANES),
                shifted(weights, values.active_place[active] * n),
            )
            one, two = fma(cell, row[0], one), fma(cell, row[1], two)
        store(out, member * LANES, one)
        store(out, (member + 1) * LANES, two)


@inline
def _row_sums(circuit: CircuitArrays, partition: int, member: int, places: Any, n_places: int) -> Vec:
    """Of one row's discrete leaves, for this member and the next ones."""
    (first, n), weights = members_of(circuit, partition), shifted(weights_of(circuit, partition), member)
    exponent = load_lanes(circuit.product_bias, first + member)
    for place in range(n_places):
        exponent += load_lanes(weights, places[place] * n)
    return exponent


@routine
def _by_row(
    circuit: CircuitArrays, masks: Any, values: Pass, partition: int, n_active: int, out: Any
) -> None:
    """Each row adds only the weights that it takes, for LANES products at once; and those are transposed."""
    n, outcomes, room = (
        members_of(circuit, partition)[1],
        outcomes_of(circuit, partition)[0],
        discretes_of(circuit, partition)[1],
    )
    store(values.lane_n_places, 0, fill_lanes(np.int32(0)))
    for active in range(n_active):
        lanes = masks[outcomes[values.active_place[active]]] & (2**LANES - 1)
        while lanes:
            lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            values.lane_place[lane * room + values.lane_n_places[lane]] = values.active_place[active]
            values.lane_n_places[lane] += 1
    for first in range(0, n, LANES):
        for lane in range(LANES):
            places = shifted(values.lane_place, lane * room)
            store(
                values.by_lane,
                lane * LANES,
                _row_sums(circuit, partition, first, places, values.lane_n_places[lane]),
            )
        for member in range(first, min(first + LANES, n), 8):
            for lane in range(0, LANES, 8):
                transpose_eight(
                    shifted(values.by_lane, lane * LANES + member - first),
                    shifted(out, member * LANES + lane),
                )


@routine
def _discrete_lanes(
    circuit: CircuitArrays, masks: Any, values: Pass, partition: int, n_active: int, out: Any
) -> None:
    """By whichever way takes fewer cycles. Rare outcomes, as of a column of many labels, favour rows."""
    n, outcomes, n_taken = members_of(circuit, partition)[1], outcomes_of(circuit, partition)[0], 0
    for active in range(n_active):
        n_taken += count_bits(masks[outcomes[values.active_place[active]]] & (2**LANES - 1))
    if (n // LANES + 1) * (3 * n_taken + TRANSPOSING) + 4 * n_taken < 2 * n * n_active:
        _by_row(circuit, masks, values, partition, n_active, out)
    else:
        _by_cell(circuit, masks, values, partition, n_active, out)


@routine
def _real_lanes(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int, lanes: int, out: Any
) -> None:
    (columns, n_reals), n = reals_of(circuit, partition), members_of(circuit, partition)[1]
    for place in range(n_reals):
        cell, leaves = real_of(tiles, tile, columns[place]), students_of(circuit, partition, place)
        seen = lanes & ~holes_of(tiles, tile)[columns[place]]
        store(values.spare, 0, to_float32(lane_flags(seen)))
        for member in range(n if seen else 0):
            leaf = shifted(leaves, member)
            gap, exponent = load_lanes(cell, 0) - leaf[0], load_lanes(out, member * LANES)
            exponent = _add_student(
                gap, leaf[n], leaf[2 * n], leaf[3 * n], load_lanes(values.spare, 0), exponent
            )
            store(out, member * LANES, exponent)


@routine
def _lone_row(
    circuit: CircuitArrays,
    tiles: Tiles,
    values: Pass,
    partition: int,
    n_active: int,
    is_coupled: bool,
    out: Any,
) -> None:
    n, (columns, n_reals) = members_of(circuit, partition)[1], reals_of(circuit, partition)
    for member in range(0, n, LANES):
        exponent = _row_sums(circuit, partition, member, values.active_place, n_active)
        leaves = shifted(students_of(circuit, partition, 0), member)
        for place in range(0 if is_coupled else n_reals):
            cell = real_of(tiles, 0, columns[place])
            if not holes_of(tiles, 0)[columns[place]]:
                gap, sharpness = cell[0] - load_lanes(leaves, 0), load_lanes(leaves, n)
                power, peak = load_lanes(leaves, 2 * n), load_lanes(leaves, 3 * n)
                exponent = _add_student(gap, sharpness, power, peak, ONE, exponent)
            leaves = shifted(leaves, STUDENT * n)
        store(out, member, exponent)


@routine
def evaluate_leaves(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int, out: Any
) -> None:
    """Into `out`, as [members, width]. It may write a few vectors past them."""
    n_active, (first, n) = (
        _list_active(circuit, tiles, tile, values, partition),
        members_of(circuit, partition),
    )
    has_reals = reals_of(circuit, partition)[1] > 0
    coupled = coupled_lanes(circuit, tiles, tile, values, partition) if has_reals else 0
    if values.width == 1:
        _lone_row(circuit, tiles, values, partition, n_active, coupled != 0, out)
        if coupled:
            add_joint_to_row(circuit, tiles, values, partition, out)
    else:
        _discrete_lanes(circuit, masks_of(tiles, tile), values, partition, n_active, out)
        if coupled:
            add_joint_to_tile(circuit, tiles, tile, values, partition, coupled, out)
        if has_reals:
            _real_lanes(
                circuit, tiles, tile, values, partition, ~coupled & ((1 << count_lanes(tiles, tile)) - 1), out
            )
    if has_reals or values.has_factors:
        for place in range(0, n * values.width, LANES):
            exponent = load_lanes(out, place)
            if values.has_factors:
                exponent += load_lanes(values.product_factor, first * values.width + place)
            store(out, place, _floored(exponent))
