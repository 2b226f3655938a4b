"""One real cell's distribution given each row's other cells: a mixture of t's, listed and then solved."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import exp2, maximum
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    lane_places,
    load_lanes,
    select,
    shifted,
    store,
    to_bits,
    to_float64,
    total,
)
from spnmc.kernels.base.struct import CHUNK, LANES, Constant, Float32s, Float64s, Int64s
from spnmc.kernels.queries.flows import backward, end_of_partition, mark_wanted
from spnmc.kernels.queries.integrals import FEWEST_DEGREES, degrees_of, log_mass, tail_and_density
from spnmc.kernels.queries.joint import eliminate_holes, joint_of, last_hole, load_cells, move_last
from spnmc.kernels.queries.nodes import Student, members_of, reals_of, students_of
from spnmc.kernels.queries.score import add_to_total
from spnmc.kernels.queries.structs import STUDENT, CircuitArrays, Circuits, Flows, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import count_lanes, count_tiles
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import IMPOSSIBLE, LARGEST_REAL, ZERO, circuit_at

LEAST_WEIGHT = 1e-8  # a lighter leaf is left out
TOLERANCE, MOST_STEPS = 2e-5, 200  # of the search for a quantile; relative to its smaller tail


class Components(Totals):
    """Those of the loaded rows. Each thread has its own struct."""

    column: Constant
    room: Constant  # for each row, in whole vectors
    n_listed: Int64s  # [rows]
    student: Float32s  # [rows, room / LANES, STUDENT, LANES]
    weight: Float32s  # [rows, room] the flow, times its circuit's share so far
    kept: Float32s  # [LANES] the share of the earlier circuits
    scratch: Float32s  # [STUDENT, CHUNK]
    n_asked: Constant
    asked: Float64s  # [rows of the table, asked]
    answer: Float64s


@inline
def _student_place(parts: Components, row: int, index: int) -> Any:
    return shifted(parts.student, STUDENT * (row * parts.room + index - index % LANES) + index % LANES)


@inline
def _weights_at(parts: Components, row: int, first: int) -> Vec:
    is_listed = lane_places() < parts.n_listed[row] - first
    return select(is_listed, load_lanes(parts.weight, row * parts.room + first), 0.0)


@inline
def _students_at(parts: Components, row: int, first: int, weight: Vec) -> Student:
    """With a harmless one wherever there is no weight."""
    leaf, counts = _student_place(parts, row, first), weight > 0.0
    return (
        select(counts, load_lanes(leaf, 0), 0.0),
        select(counts, load_lanes(leaf, LANES), 1.0),
        select(counts, load_lanes(leaf, 2 * LANES), 2.0),
        select(counts, load_lanes(leaf, 3 * LANES), 0.0),
    )


@inline
def _append(parts: Components, row: int, flow: float, student: Student) -> None:
    """A light one is written too, and then over, which spares a branch."""
    index = parts.n_listed[row]
    leaf = _student_place(parts, row, index)
    leaf[0], leaf[LANES], leaf[2 * LANES], leaf[3 * LANES] = student
    parts.weight[row * parts.room + index] = flow
    parts.n_listed[row] = index + (flow > LEAST_WEIGHT)


@routine
def _make_way(parts: Components, row: int, kept: float) -> None:
    weights = shifted(parts.weight, row * parts.room)
    if kept < LEAST_WEIGHT:
        parts.n_listed[row] = 0
    for first in range(0, parts.n_listed[row], LANES):
        weight = _weights_at(parts, row, first) * kept
        store(weights, first, select(weight > LEAST_WEIGHT, weight, 0.0))


@routine
def _list_partition(
    circuit: CircuitArrays,
    tiles: Tiles,
    tile: int,
    values: Pass,
    flows: Flows,
    parts: Components,
    first: int,
    last: int,
) -> None:
    partition = circuit.product_partition[flows.live_product[first]]
    (columns, size), base, place = reals_of(circuit, partition), members_of(circuit, partition)[0], 0
    while columns[place] != parts.column:
        place += 1
    for lane in range(count_lanes(tiles, tile)):
        is_joint = (
            circuit.partition_joint[partition]
            and load_cells(circuit, tiles, tile, values, partition, lane) < size
        )
        row, own_flows = tile * LANES + lane, shifted(flows.live_flow, lane)
        if not is_joint:
            leaves, n = (
                shifted(students_of(circuit, partition, place), -base),
                members_of(circuit, partition)[1],
            )
            for live in range(first, last):
                leaf = shifted(leaves, flows.live_product[live])
                _append(
                    parts, row, own_flows[live * flows.width], (leaf[0], leaf[n], leaf[2 * n], leaf[3 * n])
                )
            continue
        move_last(values, lane, place)
        solved = -1
        for live in range(first, last):
            member, flow = flows.live_product[live] - base, own_flows[live * flows.width]
            if flow <= LEAST_WEIGHT:
                continue
            if solved != member // CHUNK:
                solved, group = member // CHUNK, joint_of(circuit, partition, member - member % CHUNK)
                eliminate_holes(values, group, size, lane)
                students = last_hole(values, group, size, lane)
                for part in range(STUDENT):
                    store(parts.scratch, part * CHUNK, students[part])
            leaf = shifted(parts.scratch, member % CHUNK)
            _append(parts, row, flow, (leaf[0], leaf[CHUNK], leaf[2 * CHUNK], leaf[3 * CHUNK]))


@kernel
def list_components(
    circuits: Circuits, tiles: Tiles, values: Pass, flows: Flows, parts: Components, first: int, last: int
) -> None:
    """Those of circuits first to last. The loaded rows lack the cell, which is the only one wanted."""
    for index in range(first, last):
        circuit = circuit_at(circuits.address[index])
        mark_wanted(circuit, flows)
        for tile in range(count_tiles(tiles)):
            upward(circuit, tiles, tile, values)
            (share, kept), live = add_to_total(values, circuits.log_weight[index], parts, tile * LANES), 0
            store(parts.kept, 0, kept)
            for lane in range(count_lanes(tiles, tile)):
                _make_way(parts, tile * LANES + lane, parts.kept[lane])
            backward(circuit, values, flows, share, count_lanes(tiles, tile))
            while live < flows.n_live:
                end = end_of_partition(circuit, flows, live)
                _list_partition(circuit, tiles, tile, values, flows, parts, live, end)
                live = end


@routine
def _moments(parts: Components, row: int) -> tuple[float, float]:
    """The mean and the deviation, were every t a Gaussian."""
    means = squares = fill_lanes(0.0)
    for first in range(0, parts.n_listed[row], LANES):
        weight = _weights_at(parts, row, first)
        centre, sharpness, power, _ = _students_at(parts, row, first, weight)
        wide, mean = to_float64(weight), to_float64(centre)
        means, squares = (
            means + wide * mean,
            squares + wide * (mean * mean + to_float64(0.5 / (sharpness * power))),
        )
    return total(means), math.sqrt(max(total(squares) - total(means) ** 2, 1e-20))


@routine
def _evaluate(parts: Components, row: int, z: float) -> tuple[float, float]:
    """The distribution function and the density. Each t is integrated over its smaller tail."""
    below = above = density = fill_lanes(0.0)
    for first in range(0, parts.n_listed[row], LANES):
        weight = _weights_at(parts, row, first)
        if not to_bits(weight > 0.0):
            continue
        student = _students_at(parts, row, first, weight)
        gap = np.float32(z) - student[0]
        tail, own_density = tail_and_density(student, gap)
        is_heavy = degrees_of(student) < FEWEST_DEGREES
        if to_bits(is_heavy):
            centred = fill_lanes(ZERO), student[1], student[2], student[3]
            tail = select(
                is_heavy, exp2(log_mass(centred, fill_lanes(IMPOSSIBLE), 0.0 - maximum(gap, 0.0 - gap))), tail
            )
        tail = select(tail > 1e-28, tail, 0.0)  # a subnormal product would be slow
        below += to_float64(select(gap < 0.0, tail, 1.0 - tail) * weight)
        above += to_float64(select(gap < 0.0, 1.0 - tail, tail) * weight)
        density += to_float64(select(own_density > 1e-28, own_density, 0.0) * weight)
    whole = total(below) + total(above)
    return total(below) / whole, total(density) / whole


@routine
def _solve(parts: Components, row: int, level: float, mean: float, deviation: float) -> float:
    """Newton's method on the log-odds, which halves its bracket instead whenever that would gain more."""
    low, high, goal = -LARGEST_REAL, LARGEST_REAL, math.log(level / (1.0 - level))
    z, stride, last_move = mean + 0.55 * deviation * goal, deviation, np.inf
    for _ in range(MOST_STEPS):
        below, density = _evaluate(parts, row, z)
        if abs(below - level) < TOLERANCE * min(level, 1.0 - level):
            break
        low, high = (z, high) if below < level else (low, z)
        if high - low < 2e-7 * abs(z):
            break
        move = (goal - math.log(below / (1.0 - below))) * below * (1.0 - below) / density
        if low == -LARGEST_REAL or high == LARGEST_REAL:
            stride *= 4.0
            move = move if abs(move) < stride else math.copysign(stride, level - below)
            move = math.copysign(max(abs(move), 2e-7 * abs(z)), move)
        elif not (low < z + move < high and abs(move) < 0.7 * last_move):
            move = 0.5 * (low + high) - z
        z, last_move = min(max(z + move, -LARGEST_REAL), LARGEST_REAL), abs(move)
    return z


@kernel
def answer_rows(parts: Components, first: int, last: int, wants_quantiles: bool) -> None:
    """For the listed rows, which are rows first to last of the table."""
    for row in range(last - first):
        mean, deviation = _moments(parts, row) if wants_quantiles else (0.0, 0.0)
        for place in range((first + row) * parts.n_asked, (first + row + 1) * parts.n_asked):
            asked = parts.asked[place]
            if asked != asked:
                parts.answer[place] = asked
            elif not wants_quantiles:
                parts.answer[place] = _evaluate(parts, row, asked)[0] if abs(asked) < np.inf else asked > 0
            elif 0.0 < asked < 1.0:
                parts.answer[place] = _solve(parts, row, asked, mean, deviation)
            else:
                parts.answer[place] = math.copysign(np.inf, asked - 0.5)
