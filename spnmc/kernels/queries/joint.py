"""Joint leaves in a circuit, by *groups* of CHUNK members whose numbers lie side by side.

A row's holes are the same under every leaf, so one elimination serves a whole group. With P the inverse of a
leaf's spread, o observed cells, M the holes, r = x - centre for an x of 0 in the holes, and g = (P r)_M:

    q = r' P r - g' inverse(P_MM) g
    log p(x) = norm[o] - log det(P_MM) / 2 - (dof + o) / 2 * log(1 + q)

The holes then have a t with dof + o degrees, the centre -inverse(P_MM) g and the spread
(1 + q) inverse(P_MM). That is all in float64, since most of q cancels.
"""

from typing import Any

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2, maximum, split
from spnmc.kernels.base.simd import Vec, fill_chunk, fma, load_chunk, shifted, store, to_float32, to_float64
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.network.structs import MOST_JOINT
from spnmc.kernels.queries.nodes import reals_of
from spnmc.kernels.queries.structs import CircuitArrays, Pass, Tiles, group_room
from spnmc.kernels.queries.tiles import holes_of, real_of
from spnmc.kernels.queries.vectors import ONE, ZERO, log2_above_one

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
    """[dof, norm[d + 1], centre' P centre, -P centre, the triangle of P], each CHUNK apart."""
    return shifted(circuit.leaf_joint, _start_of(circuit, partition, member))


@inline
def root_of(circuit: CircuitArrays, partition: int, member: int) -> Any:
    """In float32, for rows with no hole: -power and norm, then the triangular W with W' W = P.

    W comes two rows at a time: their -W centre, and then their entries in turn.
    """
    return shifted(circuit.leaf_root, _start_of(circuit, partition, member))


@inline
def pull_place(size: int, cell: int) -> int:
    return size + 3 + cell


@inline
def precision_place(size: int, first: int, second: int) -> int:
    larger = max(first, second)
    return 2 * size + 3 + (larger * (larger + 1) >> 1) + min(first, second)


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
        slot, x = next_hole if is_hole else next_seen, real_of(tiles, tile, columns[place])[lane]
        order[slot], values.joint_seen[lane * MOST_JOINT + slot] = place, x
        values.joint_cell[place * LANES + lane] = x
        next_hole, next_seen = next_hole + is_hole, next_seen + 1 - is_hole
    values.joint_n_holes[lane] = n_holes
    return n_holes


@inline
def matrix_row(values: Pass, n_holes: int, row: int) -> Any:
    return shifted(values.joint_matrix, row * (n_holes + 1) * CHUNK)


@inline
def _square_of_seen(group: Any, size: int, order: Any, x: Any, first: int) -> Vec:
    """r' P r. Two rows of P at a time, so that their sums overlap. An odd first one goes alone."""
    square, pair = at(group, size + 2), first + (size - first) % 2
    if pair > first:
        pull, own = (
            at(group, pull_place(size, order[first])),
            at(group, precision_place(size, order[first], order[first])),
        )
        square = fma(fma(own, 0.5 * x[first], pull), 2.0 * x[first], square)
    while pair < size:
        a, b = order[pair], order[pair + 1]
        row, next_row = (
            shifted(group, precision_place(size, a, 0) * CHUNK),
            shifted(group, precision_place(size, b, 0) * CHUNK),
        )
        one = fma(at(row, a), 0.5 * x[pair], at(group, pull_place(size, a)))
        two = fma(
            at(next_row, a), x[pair], fma(at(next_row, b), 0.5 * x[pair + 1], at(group, pull_place(size, b)))
        )
        for j in range(first, pair):
            one, two = fma(at(row, order[j]), x[j], one), fma(at(next_row, order[j]), x[j], two)
        square, pair = fma(one, 2.0 * x[pair], fma(two, 2.0 * x[pair + 1], square)), pair + 2
    return square


@inline
def _pull_on_holes(values: Pass, group: Any, size: int, order: Any, x: Any, n_holes: int) -> None:
    """g, into the last column of `joint_matrix`."""
    for pair in range(0, n_holes, 2):
        other = min(pair + 1, n_holes - 1)
        a, b = order[pair], order[other]
        one, two = at(group, pull_place(size, a)), at(group, pull_place(size, b))
        for j in range(n_holes, size):
            one = fma(at(group, precision_place(size, a, order[j])), x[j], one)
            two = fma(at(group, precision_place(size, b, order[j])), x[j], two)
        put(matrix_row(values, n_holes, pair), n_holes, one)
        put(matrix_row(values, n_holes, other), n_holes, two)


@routine
def eliminate_holes(values: Pass, group: Any, size: int, lane: int) -> Vec:
    """Factor [P_MM, g] as L D L', leaving [D L', inverse(L) g] with 1 / D on its diagonal.

    q goes into `joint_square`, and log2 det(P_MM) is returned.
    """
    order, n_holes, x = (
        order_of(values, lane),
        values.joint_n_holes[lane],
        shifted(values.joint_seen, lane * MOST_JOINT),
    )
    square = _square_of_seen(group, size, order, x, n_holes)
    _pull_on_holes(values, group, size, order, x, n_holes)
    mantissa, exponent, factors = fill_chunk(ONE), fill_chunk(ZERO), values.joint_column
    for i in range(n_holes):
        # Each row is finished from those above it, two entries at a time, in registers.
        row, own = matrix_row(values, n_holes, i), at(group, precision_place(size, order[i], order[i]))
        pivot, pull = own, at(row, n_holes)
        for k in range(i):
            above = matrix_row(values, n_holes, k)
            factor = 0.0 - at(above, i) * at(above, k)
            put(factors, k, factor)
            pivot, pull = fma(at(above, i), factor, pivot), fma(at(above, n_holes), factor, pull)
        pivot = maximum(pivot, own * 1e-14)
        inverse = 1.0 / pivot
        put(row, i, inverse)
        put(row, n_holes, pull)
        square -= pull * pull * inverse
        mantissa, carry = split(mantissa * to_float32(pivot))
        exponent += carry
        for j in range(i + 1, n_holes, 2):
            other = min(j + 1, n_holes - 1)
            one, two = (
                at(group, precision_place(size, order[i], order[j])),
                at(group, precision_place(size, order[i], order[other])),
            )
            for k in range(i):
                above, factor = matrix_row(values, n_holes, k), at(factors, k)
                one, two = fma(at(above, j), factor, one), fma(at(above, other), factor, two)
            put(row, j, one)
            put(row, other, two)
    put(values.joint_square, 0, maximum(square, fill_chunk(0.0)))
    return to_float64(exponent) + to_float64(log2(mantissa))


@routine
def holed_density(values: Pass, group: Any, size: int, lane: int) -> Vec:
    """log2, of a lane's observed cells; or under `at_mode`, of all, with the holes at their likeliest."""
    n_counted = size if values.at_mode else size - values.joint_n_holes[lane]
    log_det = eliminate_holes(values, group, size, lane)
    norm = to_float32(fma(log_det, 0.0 if values.at_mode else -0.5, at(group, 1 + n_counted)))
    power = to_float32((at(group, 0) + n_counted) * -0.5)
    return fma(log2_above_one(to_float32(at(values.joint_square, 0))), power, norm)


@routine
def solve_holes(values: Pass, lane: int) -> None:
    """After `eliminate_holes`: each hole's own t, as its `joint_centre` and its `joint_spread`."""
    n_holes, column = values.joint_n_holes[lane], values.joint_column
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
        put(values.joint_centre, i, 0.0 - shift)
        put(values.joint_spread, i, spread * (at(values.joint_square, 0) + 1.0))


@inline
def last_hole(values: Pass, group: Any, size: int, lane: int) -> tuple[Vec, Vec, Vec, Vec]:
    """After `eliminate_holes`: the t of the last hole, with the others summed out."""
    n_holes = values.joint_n_holes[lane]
    row, n_seen = matrix_row(values, n_holes, n_holes - 1), size - n_holes
    inverse, width = at(row, n_holes - 1), at(values.joint_square, 0) + 1.0
    sharpness = to_float32(maximum(1.0 / (inverse * width), fill_chunk(1e-36)))
    peak = fma(log2(sharpness), 0.5, to_float32(at(group, 2 + n_seen) - at(group, 1 + n_seen)))
    return (
        to_float32(0.0 - at(row, n_holes) * inverse),
        sharpness,
        to_float32((at(group, 0) + (n_seen + 1)) * 0.5),
        peak,
    )


@routine
def move_last(values: Pass, lane: int, place: int) -> None:
    """Make this cell the lane's last hole."""
    order, n_holes, kept = order_of(values, lane), values.joint_n_holes[lane], 0
    for hole in range(n_holes):
        order[kept] = order[hole]
        kept += order[hole] != place
    order[n_holes - 1] = place
