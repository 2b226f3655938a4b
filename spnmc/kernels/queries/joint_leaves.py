"""Write a partition's joint leaves, evaluate them on a tile, and fill a row's holes from one."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import Stream, log_gamma_variate, normal
from spnmc.kernels.base.simd import (
    Vec,
    count_bits,
    fill_chunk,
    fill_lanes,
    fma,
    lane_flags,
    load_lanes,
    lowest_bit,
    shifted,
    store,
    to_bits,
    to_float32,
)
from spnmc.kernels.base.struct import CHUNK, LANES, Float32s, Float64s
from spnmc.kernels.network.joint import log_norm, precision_of, row_of, write_leaf
from spnmc.kernels.network.structs import JointWork
from spnmc.kernels.queries.joint import (
    at,
    eliminate_holes,
    holed_densities,
    joint_of,
    load_cells,
    marginal_of,
    matrix_row,
    order_of,
    precision_place,
    pull_place,
    root_of,
)
from spnmc.kernels.queries.nodes import members_of, reals_of, students_of
from spnmc.kernels.queries.structs import MOST_TABLED, CircuitArrays, Pass, Tiles
from spnmc.kernels.queries.tiles import count_lanes, holes_of, real_of
from spnmc.kernels.queries.vectors import ZERO, bounded, log2_above_one, transpose_eight


class JointStudents(JointWork):
    """The multivariate t of each member of one partition."""

    dof: Float64s
    centre: Float64s  # [members, d]
    spread: Float64s  # [members, d, d]
    leaf: Float64s  # this and the next are scratch for `write_leaf`
    root: Float32s
    seen_centre: Float64s  # [MOST_TABLED]


@routine
def _copy_leaf(source: JointStudents, centre: Any, size: int, joint: Any) -> None:
    """From what `write_leaf` left, into a member's places in its group."""
    for place in range(size + 2):
        joint[place * CHUNK] = source.leaf[place]
    joint[(size + 2) * CHUNK] = 0.0
    for i in range(size):
        row, pull = shifted(precision_of(source.leaf, size), i * size), 0.0
        for j in range(size):
            joint[precision_place(size, i, j) * CHUNK] = row[j]
            pull -= row[j] * centre[j]
        joint[pull_place(size, i) * CHUNK] = pull
        joint[(size + 2) * CHUNK] -= pull * centre[i]


@routine
def _copy_root(source: JointStudents, centre: Any, size: int, root: Any) -> None:
    root[0], root[CHUNK] = -0.5 * (source.leaf[0] + size), source.leaf[1 + size]
    for i in range(size):
        pair, offset = shifted(root, (2 + (i & ~1) * ((i >> 1) + 2) + (i & 1)) * CHUNK), 0.0
        for j in range(i + 1):
            pair[(2 + 2 * j) * CHUNK] = row_of(source.joint_inverse, i)[j]
            offset -= pair[(2 + 2 * j) * CHUNK] * centre[j]
        pair[0] = offset


@routine
def _write_marginal(source: JointStudents, member: int, size: int, pattern: int, root: Any) -> None:
    spread, n_seen = shifted(source.spread, member * size * size), 0
    for i in range(size):
        if pattern >> i & 1:
            source.seen_centre[n_seen], row, place = (
                source.centre[member * size + i],
                row_of(source.joint_matrix, n_seen),
                0,
            )
            for j in range(size):
                row[place] = spread[i * size + j]
                place += pattern >> j & 1
            n_seen += 1
    write_leaf(source, n_seen, source.dof[member], source.leaf, source.root, False)
    _copy_root(source, source.seen_centre, n_seen, root)


@kernel
def write_joint(circuit: CircuitArrays, source: JointStudents, partition: int) -> None:
    """Also each cell's own t. The last member is repeated to fill its group."""
    size, n = circuit.partition_joint[partition], members_of(circuit, partition)[1]
    for member in range(-(-n // CHUNK) * CHUNK):
        centre = shifted(source.centre, min(member, n - 1) * size)
        if member < n:
            spread, dof = shifted(source.spread, member * size * size), source.dof[member]
            norm = log_norm(dof, 1)
            for i in range(size):
                leaf, own = shifted(students_of(circuit, partition, i), member), spread[i * size + i]
                leaf[0], leaf[n], leaf[2 * n] = centre[i], 1.0 / own, 0.5 * (dof + 1.0)
                leaf[3 * n] = norm - 0.5 * math.log2(own)
                for j in range(size):
                    row_of(source.joint_matrix, i)[j] = spread[i * size + j]
            write_leaf(source, size, dof, source.leaf, source.root, True)
        _copy_leaf(source, centre, size, joint_of(circuit, partition, member))
        _copy_root(source, centre, size, root_of(circuit, partition, member))
    for member in range(n if size <= MOST_TABLED else 0):
        for pattern in range(1, (1 << size) - 1):
            _write_marginal(source, member, size, pattern, marginal_of(circuit, partition, member, pattern))


@inline
def _whole_lanes(cells: Any, root: Any, size: int) -> Vec:
    """One member's density, for a tile."""
    pair, square = shifted(root, 2 * CHUNK), fill_lanes(ZERO)
    for row in range(0, size, 2):
        first, second = fill_lanes(pair[0]), fill_lanes(pair[CHUNK])
        for place in range(min(row + 2, size)):
            x, pair = load_lanes(cells, place * LANES), shifted(pair, 2 * CHUNK)
            first, second = fma(x, pair[0], first), fma(x, pair[CHUNK], second)
        square, pair = fma(first, first, fma(second, second, square)), shifted(pair, 2 * CHUNK)
    return fma(log2_above_one(square), root[0], root[CHUNK])


@inline
def _whole_group(cells: Any, root: Any, size: int) -> Vec:
    """A group's densities, for a lone row. It rounds as `_whole_lanes` does."""
    pair, square = 2, fill_chunk(ZERO)
    for row in range(0, size, 2):
        first, second = at(root, pair), at(root, pair + 1)
        for place in range(min(row + 2, size)):
            x, pair = cells[place * LANES], pair + 2
            first, second = fma(x, at(root, pair), first), fma(x, at(root, pair + 1), second)
        square, pair = fma(first, first, fma(second, second, square)), pair + 2
    return fma(log2_above_one(square), at(root, 0), at(root, 1))


@routine
def coupled_lanes(circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int) -> int:
    """Those that need its joint leaves. In the others no cell is seen, or one whose own t serves."""
    if not circuit.partition_joint[partition]:
        return 0
    (columns, size), once, twice = reals_of(circuit, partition), 0, -values.at_mode
    for place in range(size):
        seen = ~holes_of(tiles, tile)[columns[place]]
        once, twice = once | seen, twice | once & seen
    return (twice | once if size <= MOST_TABLED else twice) & ((1 << count_lanes(tiles, tile)) - 1)


@routine
def _group_densities(circuit: CircuitArrays, values: Pass, partition: int, first: int, n_lanes: int) -> None:
    """Of the `joint_lane`s under the group of this member, into their rows of `by_lane`."""
    size = circuit.partition_joint[partition]
    for index in range(n_lanes):
        lane, root = values.joint_lane[index], root_of(circuit, partition, first)
        n_holes = values.joint_n_holes[lane]
        if n_holes:
            if size > MOST_TABLED or values.at_mode:
                holed_densities(circuit, values, partition, first, index, n_lanes)
                return
            root = marginal_of(circuit, partition, first, values.joint_pattern[lane])
        store(
            values.by_lane,
            lane * LANES,
            _whole_group(shifted(values.joint_known, lane), root, size - n_holes),
        )


@routine
def add_joint_to_row(circuit: CircuitArrays, tiles: Tiles, values: Pass, partition: int, out: Any) -> None:
    load_cells(circuit, tiles, 0, values, partition, 0)
    values.joint_lane[0] = 0
    for member in range(0, members_of(circuit, partition)[1], CHUNK):
        _group_densities(circuit, values, partition, member, 1)
        store(out, member, at(shifted(out, member), 0) + at(values.by_lane, 0))


@routine
def _add_lane_by_lane(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int, lanes: int, out: Any
) -> None:
    """They go by their number of holes, so that the processor can foresee the length of each loop."""
    n, n_lanes = members_of(circuit, partition)[1], 0
    for lane in range(LANES):
        store(values.by_lane, lane * LANES, fill_chunk(ZERO))
        if lanes >> lane & 1:
            load_cells(circuit, tiles, tile, values, partition, lane)
    for n_holes in range(circuit.partition_joint[partition] + 1):
        alike = to_bits(load_lanes(values.joint_n_holes, 0) == n_holes) & lanes
        while alike:
            values.joint_lane[n_lanes], alike, n_lanes = lowest_bit(alike), alike & (alike - 1), n_lanes + 1
    for first in range(0, n, CHUNK):
        _group_densities(circuit, values, partition, first, n_lanes)
        for member in range(0, CHUNK, 8):
            for lane in range(0, LANES, 8):
                transpose_eight(
                    shifted(values.by_lane, lane * LANES + member),
                    shifted(values.by_member, member * LANES + lane),
                )
        for member in range(min(CHUNK, n - first)):
            place = (first + member) * LANES
            store(out, place, load_lanes(out, place) + load_lanes(values.by_member, member * LANES))


@routine
def add_joint_to_tile(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, partition: int, coupled: int, out: Any
) -> None:
    (columns, size), whole = reals_of(circuit, partition), coupled
    for place in range(size):
        store(values.joint_cell, place * LANES, load_lanes(real_of(tiles, tile, columns[place]), 0))
        whole &= ~holes_of(tiles, tile)[columns[place]]
    if whole != coupled:
        whole = whole if count_bits(whole) > LANES // 2 else 0
        _add_lane_by_lane(circuit, tiles, tile, values, partition, coupled & ~whole, out)
    store(values.spare, 0, to_float32(lane_flags(whole)))
    for member in range(members_of(circuit, partition)[1] if whole else 0):
        density = _whole_lanes(values.joint_cell, root_of(circuit, partition, member), size)
        store(out, member * LANES, fma(density, load_lanes(values.spare, 0), load_lanes(out, member * LANES)))


@routine
def _draw_whole(
    circuit: CircuitArrays, stream: Stream, partition: int, member: int, x: Any, width: float
) -> None:
    """Solve W (x - centre) = width * noise."""
    root = root_of(circuit, partition, member)
    for i in range(circuit.partition_joint[partition]):
        row, rest = shifted(root, (4 + (i & ~1) * ((i >> 1) + 2) + (i & 1)) * CHUNK), width * normal(stream)
        rest -= shifted(row, -2 * CHUNK)[0]
        for j in range(i):
            rest -= row[2 * j * CHUNK] * x[j]
        x[i] = rest / row[2 * i * CHUNK]


@inline
def likeliest_hole(values: Pass, n_holes: int, hole: int, slot: int, x: Any) -> float:
    """After `eliminate_holes`: a hole's likeliest value, given the `x` of later holes."""
    row = shifted(matrix_row(values, n_holes, hole), slot)
    pull = row[n_holes * CHUNK]
    for later in range(hole + 1, n_holes):
        pull += row[later * CHUNK] * x[later]
    return -pull * row[hole * CHUNK]


@inline
def condition(circuit: CircuitArrays, values: Pass, partition: int, member: int, lane: int) -> int:
    """After `load_cells`: eliminate a lane's holes in this member's group, and return its slot there."""
    slot = member % CHUNK
    eliminate_holes(
        values, joint_of(circuit, partition, member - slot), circuit.partition_joint[partition], lane
    )
    return slot


@inline
def write_holes(circuit: CircuitArrays, values: Pass, partition: int, lane: int, cells: Any) -> None:
    """From `joint_centre`."""
    columns, order = reals_of(circuit, partition)[0], order_of(values, lane)
    for hole in range(values.joint_n_holes[lane]):
        cells[columns[order[hole]]] = bounded(values.joint_centre[hole])


@inline
def _chi(stream: Stream, dof: float) -> float:
    return math.exp(0.5 * max(log_gamma_variate(stream, 0.5 * dof), -200.0)) * math.sqrt(2.0)


@routine
def draw_joint(
    circuit: CircuitArrays, values: Pass, stream: Stream, partition: int, member: int, lane: int, cells: Any
) -> None:
    """After `load_cells`: draw a lane's holes, given its other cells."""
    size, n_holes, x = circuit.partition_joint[partition], values.joint_n_holes[lane], values.joint_centre
    width = 1.0 / _chi(stream, joint_of(circuit, partition, member)[0] + size - n_holes)
    if n_holes == size:
        _draw_whole(circuit, stream, partition, member, x, width)
    elif n_holes:
        slot = condition(circuit, values, partition, member, lane)
        width *= math.sqrt(1.0 + values.joint_square[slot])
        for hole in range(n_holes - 1, -1, -1):
            deviation = np.sqrt(matrix_row(values, n_holes, hole)[hole * CHUNK + slot])
            x[hole] = likeliest_hole(values, n_holes, hole, slot, x) + width * deviation * normal(stream)
    write_holes(circuit, values, partition, lane, cells)
