"""What a mixture expects of each missing cell: the sum over its leaves of flow * leaf.

Flipping an observed binary cell multiplies the row's probability by the sum of flow * leaf(new) / leaf(old).
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    lane_flags,
    load_chunk,
    load_lanes,
    rarely,
    select,
    shifted,
    store,
    to_float64,
)
from spnmc.kernels.base.struct import CHUNK, LANE_BITS, LANES, Constant, Float32s, Float64s, Int32s
from spnmc.kernels.network.structs import NONE
from spnmc.kernels.queries.curves import (
    CurveArrays,
    leaf_moments,
    plain_moments,
    rough_moments,
    unit_quadrature,
    weighted_moments,
)
from spnmc.kernels.queries.flows import add_lanes, backward, end_of_partition, mark_wanted
from spnmc.kernels.queries.joint import eliminate_holes, joint_of, load_cells, order_of, solve_holes
from spnmc.kernels.queries.nodes import (
    chances_of,
    discretes_of,
    levels_of,
    members_of,
    outcomes_of,
    place_of,
    reals_of,
    student_at,
)
from spnmc.kernels.queries.score import add_to_total
from spnmc.kernels.queries.structs import CircuitArrays, Circuits, Flows, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import count_lanes, count_tiles, holes_of
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import ZERO, circuit_at, fma_one

SMALL_FLOW = 1e-6  # a joint leaf with less of a row is left out of its moments
LIGHT_FLOW, GAUSSIAN_ENOUGH = 0.02, 8.0  # with less flow and more power, four points stand for its t


class Averages(Totals):
    """Over the circuits so far, each weighted by weight * p(row)."""

    wants_odds: Constant  # `chance` is to sum a binary leaf's odds of each value, missing or not
    n_slots: Constant
    outcome_slot: Int32s  # NONE if not wanted
    chance: Float32s  # [tiles, slots, LANES]
    n_real_slots: Constant
    real_slot: Int32s  # [real cells]
    moment: Float64s  # [tiles, real slots, (flow, mean, square), LANES]


@inline
def chances_at(averages: Averages, tile: int) -> Any:
    return shifted(averages.chance, tile * averages.n_slots * LANES)


@inline
def moments_at(averages: Averages, tile: int, real: int) -> Any:
    return shifted(averages.moment, 3 * (tile * averages.n_real_slots + averages.real_slot[real]) * LANES)


@inline
def add_moments(moment: Any, flow: Vec, mean: Any, variance: Any) -> None:
    add_lanes(moment, 0, flow, 1.0)
    add_lanes(moment, 1, flow, mean)
    add_lanes(moment, 2, flow, mean * mean + variance)


@inline
def add_moments_to_lane(moment: Any, lane: int, flow: float, mean: float, variance: float) -> None:
    moment[lane] += flow
    moment[LANES + lane] = fma_one(flow, mean, moment[LANES + lane])
    moment[2 * LANES + lane] = fma_one(flow, mean * mean + variance, moment[2 * LANES + lane])


@routine
def make_way(averages: Averages, tile: int, kept: Vec) -> None:
    """Shrink a tile's averages to the share that the earlier circuits keep."""
    for slot in range(tile * averages.n_slots, (tile + 1) * averages.n_slots):
        store(averages.chance, slot * LANES, load_lanes(averages.chance, slot * LANES) * kept)
    for slot in range(3 * tile * averages.n_real_slots, 3 * (tile + 1) * averages.n_real_slots):
        store(averages.moment, slot * LANES, load_lanes(averages.moment, slot * LANES) * to_float64(kept))


@routine
def _add_levels_of_row(
    flows: Flows, out: Any, slots: Any, n_levels: int, leaves: Any, stride: int, first: int, last: int
) -> None:
    """One cell's part of `add_chances` for a lone row, with its levels in the lanes."""
    sums = flows.level_sum
    for start in range(0, n_levels, CHUNK):
        for level in range(start, min(start + CHUNK, n_levels)):
            sums[level - start] = out[max(slots[level], 0) * LANES]
        total = load_chunk(sums, 0)
        for live in range(first, last):
            total = fma(
                flows.live_flow[live],
                load_chunk(leaves, flows.live_product[live] * stride + start),
                total,
            )
        store(sums, 0, total)
        for level in range(start, min(start + CHUNK, n_levels)):
            if slots[level] != NONE:
                out[slots[level] * LANES] = sums[level - start]


@routine
def _add_listed(
    flows: Flows, out: Any, n_listed: int, leaves: Any, stride: int, first: int, last: int, as_odds: bool
) -> None:
    """Two outcomes at a time, which share each load of the flows. An odd last one is paired with itself."""
    for pair in range(0, n_listed, 2):
        other = min(pair + 1, n_listed - 1)
        place, other_place = flows.listed_place[pair], flows.listed_place[other]
        slot, other_slot = flows.listed_slot[pair] * LANES, flows.listed_slot[other] * LANES
        one, two = load_lanes(out, slot), load_lanes(out, other_slot)
        for live in range(first, last):
            chances, flow = (
                shifted(leaves, flows.live_product[live] * stride),
                load_lanes(flows.live_flow, live * flows.width),
            )
            chance, other_chance = chances[place], chances[other_place]
            if as_odds:
                chance, other_chance = chance / chances[place ^ 1], other_chance / chances[other_place ^ 1]
            one, two = fma(flow, chance, one), fma(flow, other_chance, two)
        store(out, slot, one)
        store(out, other_slot, two)


@routine
def add_chances(
    circuit: CircuitArrays,
    values: Pass,
    flows: Flows,
    averages: Averages,
    holes: Any,
    tile: int,
    first: int,
    last: int,
) -> None:
    """Of the live products first to last, which share a partition."""
    partition = circuit.product_partition[flows.live_product[first]]
    (columns, n_columns), stride = discretes_of(circuit, partition), outcomes_of(circuit, partition)[1]
    leaves = chances_of(circuit, partition, -members_of(circuit, partition)[0])  # to be indexed by product
    out, as_odds, start, n_listed = chances_at(averages, tile), averages.wants_odds != 0, 0, 0
    for place in range(n_columns):
        column, n_levels = columns[place], levels_of(circuit, columns[place])[0]
        if flows.is_wanted[column] and (as_odds or holes[column]):
            slots = shifted(averages.outcome_slot, circuit.column_outcome_start[column])
            if values.width == 1 and not as_odds:
                _add_levels_of_row(flows, out, slots, n_levels, shifted(leaves, start), stride, first, last)
            else:
                for level in range(n_levels):
                    flows.listed_place[n_listed], flows.listed_slot[n_listed] = start + level, slots[level]
                    n_listed += slots[level] != NONE
        start += n_levels
    _add_listed(flows, out, n_listed, leaves, stride, first, last, as_odds)


@routine
def _add_holes(
    circuit: CircuitArrays,
    values: Pass,
    averages: Averages,
    curves: CurveArrays,
    tile: int,
    lane: int,
    product: int,
    flow: float,
) -> None:
    """After `solve_holes` on the product's group. All the holes have t's of one shape."""
    partition, member = place_of(circuit, product)
    (columns, size), n_holes = reals_of(circuit, partition), values.joint_n_holes[lane]
    power = 0.5 * (joint_of(circuit, partition, member)[0] + size - n_holes + 1)
    gap = weight = fill_lanes(ZERO)
    is_rough = flow < (LIGHT_FLOW if power > GAUSSIAN_ENOUGH else 0.01 * LIGHT_FLOW)
    if curves.has_curves and not is_rough:
        gap, weight = unit_quadrature(curves, power)
    for hole in range(n_holes):
        real, place = (
            columns[order_of(values, lane)[hole]] - circuit.n_discrete,
            hole * CHUNK + member % CHUNK,
        )
        if averages.real_slot[real] != NONE:
            centre, spread = values.joint_centre[place], values.joint_spread[place]
            mean, variance = plain_moments((centre, 1.0 / spread, power, 0.0))
            if curves.has_curves and is_rough:
                mean, variance = rough_moments(curves, real, mean, variance)
            elif curves.has_curves:
                mean, variance = weighted_moments(curves, real, fma(gap, math.sqrt(spread), centre), weight)
            add_moments_to_lane(moments_at(averages, tile, real), lane, flow, mean, variance)


@routine
def _add_cell_of_row(
    circuit: CircuitArrays,
    flows: Flows,
    curves: CurveArrays,
    moment: Any,
    memo: Any,
    place: int,
    first: int,
    last: int,
) -> None:
    """One cell's part of `add_reals` for a lone row. Leaves whose moments are remembered are not read."""
    partition = circuit.product_partition[flows.live_product[first]]
    base, real = (
        members_of(circuit, partition)[0],
        reals_of(circuit, partition)[0][place] - circuit.n_discrete,
    )
    whole, means, squares = moment[0], moment[LANES], moment[2 * LANES]
    for live in range(first, last):
        member, flow = flows.live_product[live] - base, np.float64(flows.live_flow[live])
        own = shifted(memo, 2 * member)
        mean, variance = (
            (np.float64(own[0]), np.float64(own[1]) ** 2) if curves.has_curves else (np.nan, np.nan)
        )
        if rarely(math.isnan(mean + variance)):
            mean, variance = leaf_moments(curves, real, student_at(circuit, partition, member, place), own)
        whole, means = whole + flow, fma_one(flow, mean, means)
        squares = fma_one(flow, mean * mean + variance, squares)
    moment[0], moment[LANES], moment[2 * LANES] = whole, means, squares


@routine
def add_reals(
    circuit: CircuitArrays,
    tiles: Tiles,
    loaded: int,
    values: Pass,
    flows: Flows,
    averages: Averages,
    curves: CurveArrays,
    memo: Any,
    holes: Any,
    first: int,
    last: int,
) -> None:
    """As `add_chances`, for the tile in this place of `tiles`."""
    partition, tile = (
        circuit.product_partition[flows.live_product[first]],
        (tiles.first_row >> LANE_BITS) + loaded,
    )
    (columns, n_reals), (base, n) = reals_of(circuit, partition), members_of(circuit, partition)
    asked, unseen = 0, -1
    for place in range(n_reals):
        asked |= holes[columns[place]] * flows.is_wanted[columns[place]]
        unseen &= holes_of(tiles, loaded)[columns[place]]
    # Where a lane has none of a joint leaf's cells, their marginals serve.
    coupled = asked & ~unseen if circuit.partition_joint[partition] else 0
    for place in range(n_reals):
        real, leaf = (
            columns[place] - circuit.n_discrete,
            circuit.partition_student_start[partition] + place * n,
        )
        lanes = holes[columns[place]] * flows.is_wanted[columns[place]] & ~coupled
        moment = moments_at(averages, tile, real)
        if lanes and values.width == 1:
            _add_cell_of_row(circuit, flows, curves, moment, shifted(memo, 2 * leaf), place, first, last)
            continue
        for live in range(first, last if lanes else first):
            member = flows.live_product[live] - base
            student = student_at(circuit, partition, member, place)
            mean, variance = leaf_moments(curves, real, student, shifted(memo, 2 * (leaf + member)))
            flow = select(lane_flags(lanes), load_lanes(flows.live_flow, live * LANES), 0.0)
            add_moments(moment, to_float64(flow), mean, variance)
    for lane in range(count_lanes(tiles, loaded)):
        if coupled >> lane & 1:
            load_cells(circuit, tiles, loaded, values, partition, lane)
            solved = -1
            for live in range(first, last):
                product, own_flow = (
                    flows.live_product[live],
                    np.float64(flows.live_flow[live * flows.width + lane]),
                )
                if own_flow > SMALL_FLOW:
                    if solved != (product - base) // CHUNK:
                        solved = (product - base) // CHUNK
                        group = joint_of(circuit, partition, solved * CHUNK)
                        eliminate_holes(values, group, n_reals, lane)
                        solve_holes(values, lane)
                    _add_holes(circuit, values, averages, curves, tile, lane, product, own_flow)


@kernel
def expect_tiles(
    circuits: Circuits,
    tiles: Tiles,
    values: Pass,
    flows: Flows,
    averages: Averages,
    curves: CurveArrays,
    first: int,
    last: int,
) -> None:
    """Add circuits first to last to the averages of the loaded rows."""
    for index in range(first, last):
        circuit, memo = (
            circuit_at(circuits.address[index]),
            shifted(curves.memo, 2 * circuits.student_start[index]),
        )
        mark_wanted(circuit, flows)
        for tile in range(count_tiles(tiles)):
            upward(circuit, tiles, tile, values)
            own, holes, live = (tiles.first_row >> LANE_BITS) + tile, holes_of(tiles, tile), 0
            share, kept = add_to_total(values, circuits.log_weight[index], averages, own * LANES)
            make_way(averages, own, kept)
            backward(circuit, values, flows, share, count_lanes(tiles, tile))
            while live < flows.n_live:
                end = end_of_partition(circuit, flows, live)
                add_chances(circuit, values, flows, averages, holes, own, live, end)
                add_reals(circuit, tiles, tile, values, flows, averages, curves, memo, holes, live, end)
                live = end
