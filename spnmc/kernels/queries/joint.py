"""Joint leaves in a circuit, by *groups* of CHUNK members whose numbers lie side by side.

A row's holes are the same under every leaf, so one elimination serves a whole group. With r = x - centre on
the o observed cells, P the inverse of a leaf's spread, M the holes and g = (P r)_M:

    q = r' P r - g' inverse(P_MM) g
    log p(x) = norm[o] - log det(P_MM) / 2 - (dof + o) / 2 * log(1 + q)

The holes then have a t with dof + o degrees, the centre -inverse(P_MM) g and the spread
(1 + q) inverse(P_MM). That is all in float64, since most of q cancels.
"""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, maximum, precise_log
from spnmc.kernels.base.simd import Vec, fill_chunk, fma, load_chunk, shifted, store, to_float32
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.network.structs import MOST_JOINT
from spnmc.kernels.queries.nodes import reals_of
from spnmc.kernels.queries.structs import CircuitArrays, Pass, Tiles, group_room
from spnmc.kernels.queries.tiles import holes_of, real_of
from spnmc.kernels.queries.vectors import log2_above_one

room_of = inline(group_room)


@inline
def at(array: Any, place: int) -> Vec:
    return load_chunk(array, place * CHUNK)


@inline
def put(array: Any, place: int, vector: Vec) -> None:
    store(array, place * CHUNK, vector)


@inline
def _start_of(circuit: CircuitArrays, partition: int, member: int) -> int:
    group = member // CHUNK * room_of(circuit.partition_joint[partition])
    return circuit.partition_joint_start[partition] + group + member % CHUNK


@inline
def joint_of(circuit: CircuitArrays, partition: int, member: int) -> Any:
    """[dof, norm[d + 1], centre[d], the triangle of P], each CHUNK apart."""
    return shifted(circuit.leaf_joint, _start_of(circuit, partition, member))


@inline
def root_of(circuit: CircuitArrays, partition: int, member: int) -> Any:
    """In float32, for rows with no hole: -power and norm, then the triangular W with W' W = P.

    W comes two rows at a time: their -W centre, and then their entries in turn.
    """
    return shifted(circuit.leaf_root, _start_of(circuit, partition, member))


@inline
def centre_place(size: int, cell: int) -> int:
    return size + 2 + cell


@inline
def precision_place(size: int, first: int, second: int) -> int:
    larger = max(first, second)
    return 2 * size + 2 + (larger * (larger + 1) >> 1) + min(first, second)


@inline
def order_of(values: Pass, lane: int) -> Any:
    """The places among its leaf's cells of a lane's holes, and then of its observed cells."""
    return shifted(values.joint_order, lane * MOST_JOINT)


@routine
def load_cells(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int, lane: int
) -> int:
    """Order one lane's cells, and count its holes."""
    (columns, size), holes, order = (
        reals_of(circuit, partition),
        holes_of(tiles, tile),
        order_of(values, lane),
    )
    n_holes = 0
    for place in range(size):
        n_holes += holes[columns[place]] >> lane & 1
    next_hole, next_seen = 0, n_holes
    for place in range(size):
        is_hole = holes[columns[place]] >> lane & 1
        order[next_hole if is_hole else next_seen] = place
        next_hole, next_seen = next_hole + is_hole, next_seen + 1 - is_hole
        values.joint_cell[place * LANES + lane] = real_of(tiles, tile, columns[place])[lane]
    values.joint_n_holes[lane] = n_holes
    return n_holes


@inline
def matrix_row(values: Pass, n_holes: int, row: int) -> Any:
    return shifted(values.joint_matrix, row * (n_holes + 1) * CHUNK)


@routine
def eliminate_holes(values: Pass, group: Any, size: int, lane: int) -> Vec:
    """Factor [P_MM, g] as L D L', leaving [D L', inverse(L) g] with 1 / D on its diagonal.

    q goes into `joint_square`, and log2 det(P_MM) is returned.
    """
    order, n_holes, gaps = order_of(values, lane), values.joint_n_holes[lane], values.joint_gap
    square = fill_chunk(0.0)
    for i in range(n_holes, size):
        gap = np.float64(values.joint_cell[order[i] * LANES + lane]) - at(group, centre_place(size, order[i]))
        put(gaps, i, gap)
        row = shifted(group, precision_place(size, order[i], 0) * CHUNK)
        pull = at(row, order[i]) * gap * 0.5
        for j in range(n_holes, i):
            pull = fma(at(row, order[j]), at(gaps, j), pull)
        square = fma(pull, gap, square)
    square += square
    for i in range(n_holes):
        row, pull = matrix_row(values, n_holes, i), fill_chunk(0.0)
        for j in range(n_holes, size):
            pull = fma(at(group, precision_place(size, order[i], order[j])), at(gaps, j), pull)
        put(row, n_holes, pull)
        for j in range(i, n_holes):
            put(row, j, at(group, precision_place(size, order[i], order[j])))
    determinant, logarithm = fill_chunk(1.0), fill_chunk(0.0)
    for i in range(n_holes):
        row = matrix_row(values, n_holes, i)
        pivot = maximum(at(row, i), at(group, precision_place(size, order[i], order[i])) * 1e-14)
        inverse, determinant = 1.0 / pivot, determinant * pivot
        put(row, i, inverse)
        square -= at(row, n_holes) * at(row, n_holes) * inverse
        for below in range(i + 1, n_holes):
            factor, target = 0.0 - at(row, below) * inverse, matrix_row(values, n_holes, below)
            for j in range(below, n_holes + 1):
                put(target, j, fma(at(row, j), factor, at(target, j)))
        if i & 7 == 7 or i == n_holes - 1:
            determinant, logarithm = fill_chunk(1.0), logarithm + precise_log(determinant)
    put(values.joint_square, 0, maximum(square, fill_chunk(0.0)))
    return logarithm * LOG2_E


@routine
def holed_density(values: Pass, group: Any, size: int, lane: int) -> Vec:
    """log2, of a lane's observed cells; or under `at_mode`, of all, with the holes at their likeliest."""
    n_counted = size if values.at_mode else size - values.joint_n_holes[lane]
    if n_counted == 0:
        return fill_chunk(np.float32(0.0))
    log_det = eliminate_holes(values, group, size, lane)
    norm = to_float32(fma(log_det, 0.0 if values.at_mode else -0.5, at(group, 1 + n_counted)))
    power = to_float32((at(group, 0) + n_counted) * -0.5)
    return fma(log2_above_one(to_float32(at(values.joint_square, 0))), power, norm)


@routine
def solve_holes(values: Pass, group: Any, size: int, lane: int) -> None:
    """After `eliminate_holes`: each hole's own t, as its `joint_centre` and its `joint_spread`."""
    order, n_holes, column = order_of(values, lane), values.joint_n_holes[lane], values.joint_gap
    for i in range(n_holes):
        # Column i of inverse(L D), which gives both.
        row = matrix_row(values, n_holes, i)
        spread, shift = at(row, i), at(row, i) * at(row, n_holes)
        put(column, i, at(row, i))
        for j in range(i + 1, n_holes):
            entry, row = fill_chunk(0.0), matrix_row(values, n_holes, j)
            for k in range(i, j):
                entry -= at(column, k) * at(matrix_row(values, n_holes, k), j)
            scaled = entry * at(row, j)
            put(column, j, scaled)
            spread, shift = fma(entry, scaled, spread), fma(scaled, at(row, n_holes), shift)
        put(values.joint_centre, i, at(group, centre_place(size, order[i])) - shift)
        put(values.joint_spread, i, spread * (at(values.joint_square, 0) + 1.0))


@inline
def last_hole(values: Pass, group: Any, size: int, lane: int) -> tuple[Vec, Vec, Vec, Vec]:
    """After `eliminate_holes`: the t of the last hole, with the others summed out."""
    n_holes = values.joint_n_holes[lane]
    row, n_seen = matrix_row(values, n_holes, n_holes - 1), size - n_holes
    centre = at(group, centre_place(size, order_of(values, lane)[n_holes - 1]))
    sharpness = 1.0 / (at(row, n_holes - 1) * (at(values.joint_square, 0) + 1.0))
    peak = fma(precise_log(sharpness), 0.5 * LOG2_E, at(group, 2 + n_seen) - at(group, 1 + n_seen))
    return (
        to_float32(centre - at(row, n_holes) * at(row, n_holes - 1)),
        to_float32(maximum(sharpness, fill_chunk(1e-36))),
        to_float32((at(group, 0) + (n_seen + 1)) * 0.5),
        to_float32(peak),
    )


@routine
def move_last(values: Pass, lane: int, place: int) -> None:
    """Make this cell the lane's last hole."""
    order, n_holes, kept = order_of(values, lane), values.joint_n_holes[lane], 0
    for hole in range(n_holes):
        order[kept] = order[hole]
        kept += order[hole] != place
    order[n_holes - 1] = place
