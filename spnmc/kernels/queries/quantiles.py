"""One real cell's distribution given each row's other cells: a mixture of t's, listed and then solved."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import exp2, maximum
from spnmc.kernels.base.simd import (
    fill_lanes,
    lane_places,
    load_lanes,
    select,
    shifted,
    store,
    to_float64,
    total,
)
from spnmc.kernels.base.struct import CHUNK, LANES, Constant, Float32s, Float64s, Int64s
from spnmc.kernels.queries.flows import backward, end_of_partition, mark_wanted
from spnmc.kernels.queries.integrals import log_density, log_mass
from spnmc.kernels.queries.joint import eliminate_holes, joint_of, last_hole, load_cells, move_last
from spnmc.kernels.queries.nodes import Student, members_of, reals_of, student_at
from spnmc.kernels.queries.score import add_to_total
from spnmc.kernels.queries.structs import STUDENT, CircuitArrays, Circuits, Flows, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import count_lanes, count_tiles
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import IMPOSSIBLE, LARGEST_REAL, circuit_at

LEAST_WEIGHT = 1e-8  # a lighter leaf is left out
TOLERANCE, MOST_STEPS = 2e-5, 200  # of the search for a quantile; relative to its smaller tail


class Components(Totals):
    """Those of the loaded rows. Each thread has its own struct."""

    column: Constant
    room: Constant  # for each row, in whole vectors
    n_listed: Int64s  # [rows]
    student: Float32s  # [rows, room / LANES, STUDENT, LANES]
    weight: Float64s  # [rows, room] weight * p(row) * flow: its logarithm, until the row is normalised
    scratch: Float32s  # [STUDENT, CHUNK]
    n_asked: Constant
    asked: Float64s  # [rows of the table, asked]
    answer: Float64s


@inline
def _student_place(parts: Components, row: int, index: int) -> Any:
    return shifted(parts.student, STUDENT * (row * parts.room + index - index % LANES) + index % LANES)


@inline
def _append(parts: Components, row: int, flow: float, student: Student) -> None:
    index = parts.n_listed[row]
    leaf = _student_place(parts, row, index)
    leaf[0], leaf[LANES], leaf[2 * LANES], leaf[3 * LANES] = student
    parts.weight[row * parts.room + index] = math.log(flow) + parts.log_total[row]
    parts.n_listed[row] = index + 1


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
        if is_joint:
            move_last(values, lane, place)
        solved = -1
        for live in range(first, last):
            member, flow = flows.live_product[live] - base, np.float64(flows.live_flow[live * LANES + lane])
            if flow < LEAST_WEIGHT:
                continue
            student = student_at(circuit, partition, member, place)
            if is_joint:
                if solved != member // CHUNK:
                    solved, group = member // CHUNK, joint_of(circuit, partition, member - member % CHUNK)
                    eliminate_holes(values, group, size, lane)
                    students = last_hole(values, group, size, lane)
                    for part in range(STUDENT):
                        store(parts.scratch, part * CHUNK, students[part])
                leaf = shifted(parts.scratch, member % CHUNK)
                student = leaf[0], leaf[CHUNK], leaf[2 * CHUNK], leaf[3 * CHUNK]
            _append(parts, tile * LANES + lane, flow, student)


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
            share, live = add_to_total(values, circuits.log_weight[index], parts, tile * LANES)[0], 0
            backward(circuit, values, flows, share, count_lanes(tiles, tile))
            while live < flows.n_live:
                end = end_of_partition(circuit, flows, live)
                _list_partition(circuit, tiles, tile, values, flows, parts, live, end)
                live = end


@routine
def _normalise(parts: Components, row: int) -> tuple[float, float]:
    """Drop what later circuits made light. Return the mean and the deviation, were every t a Gaussian."""
    weights, n_kept, whole, mean, square = shifted(parts.weight, row * parts.room), 0, 0.0, 0.0, 0.0
    for index in range(parts.n_listed[row]):
        weight = math.exp(weights[index] - parts.log_total[row])
        if weight > LEAST_WEIGHT:
            old, new = _student_place(parts, row, index), _student_place(parts, row, n_kept)
            for part in range(STUDENT):
                new[part * LANES] = old[part * LANES]
            weights[n_kept], n_kept, whole = weight, n_kept + 1, whole + weight
            mean += weight * new[0]
            square += weight * (np.float64(new[0]) ** 2 + 0.5 / (np.float64(new[LANES]) * new[2 * LANES]))
    parts.n_listed[row] = n_kept
    for index in range(n_kept):
        weights[index] /= whole
    return mean / whole, math.sqrt(max(square / whole - (mean / whole) ** 2, 1e-20))


@routine
def _evaluate(parts: Components, row: int, z: float) -> tuple[float, float]:
    """The distribution function and the density. Each t is integrated over its smaller tail."""
    below, density, n = fill_lanes(0.0), fill_lanes(0.0), parts.n_listed[row]
    for first in range(0, n, LANES):
        leaf, is_listed = _student_place(parts, row, first), lane_places() < n - first
        gap, weight = np.float32(z) - load_lanes(leaf, 0), load_lanes(parts.weight, row * parts.room + first)
        centred = (
            fill_lanes(np.float32(0.0)),
            load_lanes(leaf, LANES),
            load_lanes(leaf, 2 * LANES),
            load_lanes(leaf, 3 * LANES),
        )
        tail = to_float64(exp2(log_mass(centred, fill_lanes(IMPOSSIBLE), 0.0 - maximum(gap, 0.0 - gap))))
        below += select(is_listed, select(gap < 0.0, tail, 1.0 - tail) * weight, 0.0)
        density += select(is_listed, to_float64(exp2(log_density(centred, gap))) * weight, 0.0)
    return min(total(below), 1.0), total(density)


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
        mean, deviation = _normalise(parts, row)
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
