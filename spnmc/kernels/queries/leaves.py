"""log2 of the value of each product's leaves: for a tile, or for a lone row with a product in each lane.

Both take the same steps in the same order, so a row's value does not depend on the rows beside it.
"""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    lane_flags,
    load_lanes,
    select,
    shifted,
    store,
    to_float32,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.joint_leaves import add_joint_to_row, add_joint_to_tile
from spnmc.kernels.queries.nodes import members_of, outcomes_of, reals_of, students_of, weights_of
from spnmc.kernels.queries.structs import STUDENT, CircuitArrays, Pass, Tiles
from spnmc.kernels.queries.tiles import masks_of, real_of
from spnmc.kernels.queries.vectors import log2_above_one

LOWEST = np.float32(-(2.0**21))  # a floor on an exponent, so that float32 can still round it


@inline
def _list_active(circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int) -> int:
    """The rows of the partition's `leaf_weight` that some lane takes. Zeros cost nothing."""
    (outcomes, n_outcomes), masks, n_active = outcomes_of(circuit, partition), masks_of(tiles, tile), 0
    for place in range(n_outcomes):
        values.active_place[n_active] = place
        n_active += masks[outcomes[place]] != 0
    for active in range(n_active if values.width > 1 else 0):
        mask = masks[outcomes[values.active_place[active]]]
        store(values.active_cell, active * LANES, to_float32(lane_flags(mask)))
    return n_active


@inline
def _add_student(gap: Vec, sharpness: Any, power: Any, peak: Any, is_seen: Any, exponent: Vec) -> Vec:
    """exponent + is_seen * (peak - power * log2(1 + sharpness * gap**2))"""
    return fma(fma(log2_above_one(gap * gap * sharpness), np.float32(0.0) - power, peak), is_seen, exponent)


@inline
def floored(exponent: Vec) -> Vec:
    return select(exponent > LOWEST, exponent, LOWEST)


@routine
def _discrete_lanes(circuit: CircuitArrays, values: Pass, partition: int, n_active: int, out: Any) -> None:
    """Three products at a time, which share each load of the cells and still fit sixteen registers."""
    first, n = members_of(circuit, partition)
    for member in range(0, n, 3):
        bias, weights = (
            shifted(circuit.product_bias, first + member),
            shifted(weights_of(circuit, partition), member),
        )
        one, two, three = fill_lanes(bias[0]), fill_lanes(bias[1]), fill_lanes(bias[2])
        for active in range(n_active):
            cell, row = (
                load_lanes(values.active_cell, active * LANES),
                shifted(weights, values.active_place[active] * n),
            )
            one, two, three = fma(cell, row[0], one), fma(cell, row[1], two), fma(cell, row[2], three)
        store(out, member * LANES, one)
        store(out, (member + 1) * LANES, two)
        store(out, (member + 2) * LANES, three)


@routine
def _real_lanes(circuit: CircuitArrays, tiles: Tiles, tile: int, partition: int, out: Any) -> None:
    (columns, n_reals), n = reals_of(circuit, partition), members_of(circuit, partition)[1]
    for place in range(n_reals):
        cell, leaves = real_of(tiles, tile, columns[place]), students_of(circuit, partition, place)
        for member in range(n):
            leaf = shifted(leaves, member)
            gap, exponent = load_lanes(cell, 0) - leaf[0], load_lanes(out, member * LANES)
            exponent = _add_student(gap, leaf[n], leaf[2 * n], leaf[3 * n], load_lanes(cell, LANES), exponent)
            store(out, member * LANES, exponent)


@routine
def _lone_row(
    circuit: CircuitArrays, tiles: Tiles, values: Pass, partition: int, n_active: int, out: Any
) -> None:
    (first, n), (columns, n_reals) = members_of(circuit, partition), reals_of(circuit, partition)
    for member in range(0, n, LANES):
        exponent, weights = load_lanes(circuit.product_bias, first + member), weights_of(circuit, partition)
        for active in range(n_active):
            exponent += load_lanes(weights, values.active_place[active] * n + member)
        leaves = shifted(students_of(circuit, partition, 0), member)
        for place in range(0 if circuit.partition_joint[partition] else n_reals):
            cell = real_of(tiles, 0, columns[place])
            if cell[LANES]:
                gap, sharpness = cell[0] - load_lanes(leaves, 0), load_lanes(leaves, n)
                power, peak = load_lanes(leaves, 2 * n), load_lanes(leaves, 3 * n)
                exponent = _add_student(gap, sharpness, power, peak, cell[LANES], exponent)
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
    if values.width == 1:
        _lone_row(circuit, tiles, values, partition, n_active, out)
        if circuit.partition_joint[partition]:
            add_joint_to_row(circuit, tiles, values, partition, out)
    else:
        _discrete_lanes(circuit, values, partition, n_active, out)
        if circuit.partition_joint[partition]:
            add_joint_to_tile(circuit, tiles, tile, values, partition, out)
        elif has_reals:
            _real_lanes(circuit, tiles, tile, partition, out)
    if has_reals or values.has_factors:
        for place in range(0, n * values.width, LANES):
            exponent = load_lanes(out, place)
            if values.has_factors:
                exponent += load_lanes(values.product_factor, first * values.width + place)
            store(out, place, floored(exponent))
