"""Expectations and samples given a box. Each leaf is cut to its bounds, so no row is ever rejected."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import fill_lanes, load_lanes, shifted, store, to_float64, total
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.structs import MOST_JOINT, NONE
from spnmc.kernels.queries.boxes import (
    BoxArrays,
    allowed_mass,
    list_bounded,
    start_bounded,
    to_weights,
    upward_within,
)
from spnmc.kernels.queries.cascade import MOST_BLOCKS, follow, shuffle, spread_points, start_single, values_of
from spnmc.kernels.queries.curves import CurveArrays, curve_at, quadrature, weighted_moments
from spnmc.kernels.queries.expect import (
    SMALL_FLOW,
    Averages,
    add_chances,
    add_moments_to_lane,
    add_reals,
    make_way,
    moments_at,
)
from spnmc.kernels.queries.flows import backward, end_of_partition, mark_wanted
from spnmc.kernels.queries.joint import load_cells
from spnmc.kernels.queries.nodes import chances_of, discretes_of, levels_of, place_of, reals_of, student_at
from spnmc.kernels.queries.sample import Samples, draw_path, fill_discrete, fill_reals, student_gap, tabulate
from spnmc.kernels.queries.score import add_to_total
from spnmc.kernels.queries.structs import CircuitArrays, Circuits, Flows, Pass, Tiles
from spnmc.kernels.queries.vectors import bounded, circuit_at

BLOCKS_PER_FLOW = 2**11  # of points for a joint leaf's moments, which matter as much as its flow
SINGLE_BLOCKS, SEVERAL_BLOCKS = 4, 16  # of points to draw from, for one interval and for more


@routine
def _expect_sets(
    circuit: CircuitArrays, box: BoxArrays, averages: Averages, product: int, flow: float
) -> None:
    partition, member = place_of(circuit, product)
    (columns, n_columns), chances = discretes_of(circuit, partition), chances_of(circuit, partition, member)
    for place in range(n_columns):
        column, n_levels = columns[place], levels_of(circuit, columns[place])[0]
        if box.is_bounded[column]:
            share, first = (
                flow / allowed_mass(circuit, box, column, chances),
                circuit.column_outcome_start[column],
            )
            for level in range(n_levels):
                slot = averages.outcome_slot[first + level]
                if slot != NONE:
                    averages.chance[slot * LANES] += share * chances[level] * box.is_allowed[first + level]
        chances = shifted(chances, n_levels)


@routine
def _weigh_points(box: BoxArrays, n_blocks: int, n_steps: int) -> float:
    """Follow the cascade's first steps with fresh points, and return the sum of their weights."""
    shuffle(box)
    for block in range(n_blocks):
        spread_points(box, block, n_blocks, n_steps)
        store(box.log_weight, block * LANES, follow(box, block, n_steps, False))
    return to_weights(box, n_blocks)[1]


@routine
def _expect_cascade(
    box: BoxArrays, averages: Averages, curves: CurveArrays, first_real: int, flow: float
) -> None:
    n_blocks = min(2 + int(flow * BLOCKS_PER_FLOW), MOST_BLOCKS)
    whole = _weigh_points(box, n_blocks, box.n_steps)
    for step in range(box.n_steps):
        real, sums, squares = box.step_column[step] - first_real, fill_lanes(0.0), fill_lanes(0.0)
        if averages.real_slot[real] == NONE:
            continue
        for block in range(n_blocks):
            value = to_float64(curve_at(curves, real, load_lanes(values_of(box, block, step), 0)))
            weighted = value * to_float64(load_lanes(box.log_weight, block * LANES))
            sums, squares = sums + weighted, squares + weighted * value
        mean = total(sums) / whole
        add_moments_to_lane(
            moments_at(averages, 0, real), 0, flow, mean, total(squares) / whole - mean * mean
        )


@routine
def _expect_intervals(
    circuit: CircuitArrays,
    values: Pass,
    box: BoxArrays,
    flows: Flows,
    averages: Averages,
    curves: CurveArrays,
    product: int,
    flow: float,
) -> None:
    partition, member = place_of(circuit, product)
    columns, n_bounded = reals_of(circuit, partition)[0], list_bounded(circuit, box, partition)
    if n_bounded and circuit.partition_joint[partition]:
        start_bounded(circuit, values, box, partition, member, n_bounded)
        _expect_cascade(box, averages, curves, circuit.n_discrete, flow)
        return
    for index in range(n_bounded):
        place = box.bounded_place[index]
        student, real = student_at(circuit, partition, member, place), columns[place] - circuit.n_discrete
        if not flows.is_wanted[columns[place]]:
            continue
        gap, weight = quadrature(curves, student, box.low[columns[place]], box.high[columns[place]])
        mean, variance = weighted_moments(curves, real, gap + student[0], weight)
        add_moments_to_lane(moments_at(averages, 0, real), 0, flow, mean, variance)


@kernel
def expect_box(
    circuits: Circuits,
    tiles: Tiles,
    values: Pass,
    flows: Flows,
    box: BoxArrays,
    averages: Averages,
    curves: CurveArrays,
    first: int,
    last: int,
) -> None:
    """As `expect_tiles` does, for the wanted cells, which the box must not fix."""
    for index in range(first, last):
        circuit, memo = (
            circuit_at(circuits.address[index]),
            shifted(curves.memo, 2 * circuits.student_start[index]),
        )
        mark_wanted(circuit, flows)
        upward_within(circuit, tiles, values, box)
        share, kept = add_to_total(values, circuits.log_weight[index], averages, 0)
        make_way(averages, 0, kept)
        backward(circuit, values, flows, share, 1)
        start = 0
        while start < flows.n_live:
            end, partition = (
                end_of_partition(circuit, flows, start),
                circuit.product_partition[flows.live_product[start]],
            )
            add_chances(circuit, values, flows, averages, box.is_free, 0, start, end)
            if circuit.partition_joint[partition] and list_bounded(circuit, box, partition):
                load_cells(circuit, tiles, 0, values, partition, 0)
            else:
                add_reals(circuit, tiles, 0, values, flows, averages, curves, memo, box.is_free, start, end)
            for live in range(start, end):
                product, flow = flows.live_product[live], np.float64(flows.live_flow[live * flows.width])
                _expect_sets(circuit, box, averages, product, flow)
                if flow > SMALL_FLOW * 1e-3:
                    _expect_intervals(circuit, values, box, flows, averages, curves, product, flow)
            start = end


@routine
def _draw_sets(circuit: CircuitArrays, box: BoxArrays, partition: int, member: int, cells: Any) -> None:
    (columns, n_columns), chances = discretes_of(circuit, partition), chances_of(circuit, partition, member)
    for place in range(n_columns):
        column, n_levels = columns[place], levels_of(circuit, columns[place])[0]
        if box.is_bounded[column]:
            threshold = uniform(box) * allowed_mass(circuit, box, column, chances)
            for level in range(n_levels):
                if threshold >= 0.0 and box.is_allowed[circuit.column_outcome_start[column] + level]:
                    cells[column], threshold = level, threshold - chances[level]
        chances = shifted(chances, n_levels)


@inline
def _pick_point(box: BoxArrays, n_bounded: int) -> int:
    n_blocks = SINGLE_BLOCKS if n_bounded == 1 else SEVERAL_BLOCKS
    threshold, point = _weigh_points(box, n_blocks, n_bounded) * uniform(box) * (1.0 - 1e-6), 0
    while point < n_blocks * LANES - 1 and threshold > box.log_weight[point]:
        threshold, point = threshold - box.log_weight[point], point + 1
    return point


@routine
def _draw_cascade(box: BoxArrays, n_bounded: int, cells: Any) -> None:
    """The bounded steps are one of many weighted points, and the others are drawn given those."""
    point, width, drawn = _pick_point(box, n_bounded), box.width, box.step_offset
    for step in range(box.n_steps):
        centre, column = np.float64(box.step_shift[step]), box.step_column[step]
        for earlier in range(step):
            centre += box.step_slope[step * MOST_JOINT + earlier] * drawn[earlier]
        if step < n_bounded:
            drawn[step] = values_of(box, point // LANES, step)[point % LANES]
        else:
            drawn[step] = bounded(
                centre + student_gap(box, box.step_precision[step] / width, box.power + 0.5 * step)
            )
        width += box.step_precision[step] * (drawn[step] - centre) ** 2
        cells[column] = min(max(bounded(drawn[step]), box.low[column]), box.high[column])


@routine
def _draw_reals(
    circuit: CircuitArrays,
    tiles: Tiles,
    values: Pass,
    box: BoxArrays,
    samples: Samples,
    product: int,
    cells: Any,
) -> None:
    partition, member = place_of(circuit, product)
    columns, n_bounded = reals_of(circuit, partition)[0], list_bounded(circuit, box, partition)
    if n_bounded and circuit.partition_joint[partition]:
        load_cells(circuit, tiles, 0, values, partition, 0)
        start_bounded(circuit, values, box, partition, member, n_bounded)
        _draw_cascade(box, n_bounded, cells)
        return
    fill_reals(circuit, tiles, values, samples, partition, member, 0, cells)
    for index in range(n_bounded):
        place = box.bounded_place[index]
        start_single(box, columns[place], student_at(circuit, partition, member, place))
        _draw_cascade(box, 1, cells)


@kernel
def sample_box(
    circuit: CircuitArrays,
    tiles: Tiles,
    values: Pass,
    box: BoxArrays,
    samples: Samples,
    first: int,
    last: int,
) -> None:
    """Write every cell of the wanted samples first to last. The caller puts the known cells back."""
    upward_within(circuit, tiles, values, box)
    tabulate(circuit, values, samples, last - first)
    for index in range(first, last):
        cells = shifted(samples.cells, samples.wanted[index] * circuit.n_columns)
        for step in range(draw_path(circuit, values, samples, 0)):
            partition, member = place_of(circuit, samples.path[step])
            fill_discrete(circuit, samples, partition, member, cells)
            _draw_sets(circuit, box, partition, member, cells)
            _draw_reals(circuit, tiles, values, box, samples, samples.path[step], cells)
