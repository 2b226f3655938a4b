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
from spnmc.kernels.queries.structs import PATTERN_ROOM, CircuitArrays, Pass, Tiles, group_room, table_room
from spnmc.kernels.queries.tiles import holes_of, real_of
from spnmc.kernels.queries.vectors import ONE, ZERO, log2_above_one

MOST_CACHED = 20  # cells whose P, for a whole group, fits the first cache
room_of, table_room_of = inline(group_room), inline(table_room)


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
def marginal_of(circuit: CircuitArrays, partition: int, member: int, pattern: int) -> Any:
    """Of a small leaf: the `root_of` its t over the cells that have a bit in the pattern."""
    group = member // CHUNK * table_room_of(circuit.partition_joint[partition])
    start = circuit.partition_table_start[partition] + group + member % CHUNK
    return shifted(circuit.leaf_table, start + pattern * PATTERN_ROOM * CHUNK)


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


@inline
def _place_cells(values: Pass, lane: int, n: int) -> None:
    order, places = order_of(values, lane), _places_of(values, lane)
    for slot in range(n):
        places[2 * slot], places[2 * slot + 1] = (
            order[slot] * CHUNK,
            order[slot] * (order[slot] + 1) * (CHUNK // 2),
        )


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
    next_hole, next_seen, pattern = 0, n_holes, 0
    for place in range(size):
        is_hole = holes[columns[place]] >> lane & 1
        slot, x = next_hole if is_hole else next_seen, real_of(tiles, tile, columns[place])[lane]
        order[slot], values.joint_seen[lane * MOST_JOINT + slot] = place, x
        values.joint_known[(next_seen - n_holes) * LANES + lane] = x
        pattern |= (1 - is_hole) << place
        next_hole, next_seen = next_hole + is_hole, next_seen + 1 - is_hole
    values.joint_n_holes[lane], values.joint_pattern[lane] = n_holes, pattern
    _place_cells(values, lane, size)
    return n_holes


@inline
def matrix_row(values: Pass, n_holes: int, row: int) -> Any:
    return shifted(values.joint_matrix, row * (n_holes + 1) * CHUNK)


@inline
def _places_of(values: Pass, lane: int) -> Any:
    """For each cell in the lane's order: where its column starts in a row of P, and where its row starts."""
    return shifted(values.joint_place, 2 * lane * MOST_JOINT)


@inline
def _entry(triangle: Any, places: Any, first: int, second: int) -> Vec:
    """Of P, for two cells in the lane's order. Only the later one's row holds it."""
    return load_chunk(
        triangle, max(places[2 * first + 1] + places[2 * second], places[2 * second + 1] + places[2 * first])
    )


@inline
def _add_rows(values: Pass, group: Any, size: int, lane: int, first: int, last: int, square: Vec) -> Vec:
    """What these observed cells add to r' P r. Two go at a time, so that their sums overlap.

    An odd number of cells starts with a dummy, whose x is 0.
    """
    n_holes = values.joint_n_holes[lane]
    pair = first - ((size - n_holes) & 1)
    places, x = (
        shifted(_places_of(values, lane), 2 * n_holes),
        shifted(values.joint_seen, lane * MOST_JOINT + n_holes),
    )
    pulls, triangle = (
        shifted(group, pull_place(size, 0) * CHUNK),
        shifted(group, precision_place(size, 0, 0) * CHUNK),
    )
    while pair + 1 < min(last, size - n_holes):
        own, x_a, x_b = max(pair, 0), x[pair] if pair >= 0 else 0.0, x[pair + 1]
        a, b = places[2 * own], places[2 * pair + 2]
        row, next_row = shifted(triangle, places[2 * own + 1]), shifted(triangle, places[2 * pair + 3])
        one = fma(load_chunk(row, a), 0.5 * x_a, load_chunk(pulls, a))
        two = fma(load_chunk(next_row, a), x_a, fma(load_chunk(next_row, b), 0.5 * x_b, load_chunk(pulls, b)))
        for j in range(pair):
            one, two = (
                fma(load_chunk(row, places[2 * j]), x[j], one),
                fma(load_chunk(next_row, places[2 * j]), x[j], two),
            )
        square, pair = fma(one, 2.0 * x_a, fma(two, 2.0 * x_b, square)), pair + 2
    return square


@inline
def _pull_on_holes(values: Pass, group: Any, size: int, lane: int) -> None:
    """g, into the last column of `joint_matrix`."""
    places, x, n_holes = (
        _places_of(values, lane),
        shifted(values.joint_seen, lane * MOST_JOINT),
        values.joint_n_holes[lane],
    )
    pulls, triangle = (
        shifted(group, pull_place(size, 0) * CHUNK),
        shifted(group, precision_place(size, 0, 0) * CHUNK),
    )
    if n_holes & 1:
        one = load_chunk(pulls, places[0])
        for j in range(n_holes, size):
            one = fma(_entry(triangle, places, 0, j), x[j], one)
        put(matrix_row(values, n_holes, 0), n_holes, one)
    for pair in range(n_holes & 1, n_holes, 2):
        one, two = load_chunk(pulls, places[2 * pair]), load_chunk(pulls, places[2 * pair + 2])
        for j in range(n_holes, size):
            one, two = (
                fma(_entry(triangle, places, pair, j), x[j], one),
                fma(_entry(triangle, places, pair + 1, j), x[j], two),
            )
        put(matrix_row(values, n_holes, pair), n_holes, one)
        put(matrix_row(values, n_holes, pair + 1), n_holes, two)


@inline
def _eliminate(values: Pass, group: Any, size: int, lane: int, square: Vec) -> tuple[Vec, Vec, Vec]:
    """Given r' P r, return q, and the mantissa and the exponent of det(P_MM)."""
    places, n_holes = _places_of(values, lane), values.joint_n_holes[lane]
    triangle = shifted(group, precision_place(size, 0, 0) * CHUNK)
    _pull_on_holes(values, group, size, lane)
    mantissa, exponent, factors = fill_chunk(ONE), fill_chunk(ZERO), values.joint_column
    for i in range(n_holes):
        # Each row is finished from those above it, two entries at a time, in registers.
        row, own = matrix_row(values, n_holes, i), load_chunk(triangle, places[2 * i] + places[2 * i + 1])
        pivot, pull = own, at(row, n_holes)
        for k in range(i):
            above = matrix_row(values, n_holes, k)
            factor = at(above, i) * at(above, k) * -1.0
            put(factors, k, factor)
            pivot, pull = fma(at(above, i), factor, pivot), fma(at(above, n_holes), factor, pull)
        pivot = maximum(pivot, own * 1e-14)
        inverse = 1.0 / pivot
        put(row, i, inverse)
        put(row, n_holes, pull)
        square -= pull * pull * inverse
        mantissa, carry = split(mantissa * to_float32(pivot))
        exponent += carry
        odd = (n_holes - i - 1) & 1
        if odd:
            one = _entry(triangle, places, i, i + 1)
            for k in range(i):
                one = fma(at(matrix_row(values, n_holes, k), i + 1), at(factors, k), one)
            put(row, i + 1, one)
        for j in range(i + 1 + odd, n_holes, 2):
            one, two = _entry(triangle, places, i, j), _entry(triangle, places, i, j + 1)
            for k in range(i):
                above, factor = matrix_row(values, n_holes, k), at(factors, k)
                one, two = fma(at(above, j), factor, one), fma(at(above, j + 1), factor, two)
            put(row, j, one)
            put(row, j + 1, two)
    return maximum(square, fill_chunk(0.0)), mantissa, exponent


@routine
def eliminate_holes(values: Pass, group: Any, size: int, lane: int) -> None:
    """Factor [P_MM, g] as L D L', leaving [D L', inverse(L) g] with 1 / D on its diagonal.

    q goes into `joint_square`.
    """
    square = _add_rows(values, group, size, lane, 0, size, at(group, size + 2))
    put(values.joint_square, 0, _eliminate(values, group, size, lane, square)[0])


@routine
def holed_densities(
    circuit: CircuitArrays, values: Pass, partition: int, member: int, first: int, last: int
) -> None:
    """Of these `joint_lane`s under the member's group, into their rows of `by_lane`.

    log2, of the observed cells; or under `at_mode`, of all, with the holes at their likeliest.
    All lanes read a few rows of a large P in turn, while those are in the cache. The logarithms come last,
    where they wait for nothing.
    """
    squares, lanes = values.joint_square, values.joint_lane
    size, group = circuit.partition_joint[partition], joint_of(circuit, partition, member)
    blocked = 0 if size <= MOST_CACHED else size & -4
    for start in range(0, blocked, 4):
        for index in range(first, last):
            square = at(squares, index) if start else at(group, size + 2)
            put(squares, index, _add_rows(values, group, size, lanes[index], start, start + 4, square))
    for index in range(first, last):
        square = at(squares, index) if blocked else at(group, size + 2)
        square = _add_rows(values, group, size, lanes[index], blocked, size, square)
        square, mantissa, exponent = _eliminate(values, group, size, lanes[index], square)
        put(squares, index, square)
        store(values.by_lane, lanes[index] * LANES, mantissa)
        store(values.by_lane, lanes[index] * LANES + CHUNK, exponent)
    for index in range(first, last):
        own = shifted(values.by_lane, lanes[index] * LANES)
        n_counted = size if values.at_mode else size - values.joint_n_holes[lanes[index]]
        log_det = to_float64(at(own, 1)) + to_float64(log2(at(own, 0)))
        norm = to_float32(fma(log_det, 0.0 if values.at_mode else -0.5, at(group, 1 + n_counted)))
        power = to_float32((at(group, 0) + n_counted) * -0.5)
        put(own, 0, fma(log2_above_one(to_float32(at(squares, index))), power, norm))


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
    _place_cells(values, lane, n_holes)
