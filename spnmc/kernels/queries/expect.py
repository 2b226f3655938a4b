"""What a mixture expects of each missing cell: the sum over its leaves of flow * leaf.

Flipping an observed binary cell multiplies the row's probability by the sum of flow * leaf(new) / leaf(old).
"""

from typing import Any

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.simd import Vec, load_lanes, shifted, store, to_float64
from spnmc.kernels.base.struct import LANE_BITS, LANES, Constant, Float32s, Float64s, Int32s
from spnmc.kernels.network.structs import NONE
from spnmc.kernels.queries.curves import CurveArrays, leaf_moments
from spnmc.kernels.queries.flows import add_lanes, backward, end_of_partition, mark_wanted
from spnmc.kernels.queries.nodes import chances_of, discretes_of, levels_of, members_of, reals_of, student_at
from spnmc.kernels.queries.score import add_to_total
from spnmc.kernels.queries.structs import CircuitArrays, Circuits, Flows, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import count_lanes, count_tiles, holes_of
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import circuit_at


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


@routine
def make_way(averages: Averages, tile: int, kept: Vec) -> None:
    """Shrink a tile's averages to the share that the earlier circuits keep."""
    for slot in range(tile * averages.n_slots, (tile + 1) * averages.n_slots):
        store(averages.chance, slot * LANES, load_lanes(averages.chance, slot * LANES) * kept)
    for slot in range(3 * tile * averages.n_real_slots, 3 * (tile + 1) * averages.n_real_slots):
        store(averages.moment, slot * LANES, load_lanes(averages.moment, slot * LANES) * to_float64(kept))


@routine
def _add_chances(
    circuit: CircuitArrays, flows: Flows, averages: Averages, holes: Any, tile: int, first: int, last: int
) -> None:
    """Of the live products first to last, which share a partition."""
    partition = circuit.product_partition[flows.live_product[first]]
    (columns, n_columns), start = discretes_of(circuit, partition), 0
    base, out = members_of(circuit, partition)[0], chances_at(averages, tile)
    for place in range(n_columns):
        column, n_levels = columns[place], levels_of(circuit, columns[place])[0]
        is_asked = flows.is_wanted[column] and (averages.wants_odds or holes[column])
        for level in range(n_levels if is_asked else 0):
            slot = averages.outcome_slot[circuit.column_outcome_start[column] + level]
            if slot == NONE:
                continue
            total = load_lanes(out, slot * LANES)
            for live in range(first, last):
                chances = shifted(chances_of(circuit, partition, flows.live_product[live] - base), start)
                chance = chances[level] / chances[1 - level] if averages.wants_odds else chances[level]
                total += load_lanes(flows.live_flow, live * LANES) * chance
            store(out, slot * LANES, total)
        start += n_levels


@routine
def _add_reals(
    circuit: CircuitArrays,
    flows: Flows,
    averages: Averages,
    curves: CurveArrays,
    memo: Any,
    holes: Any,
    tile: int,
    first: int,
    last: int,
) -> None:
    partition = circuit.product_partition[flows.live_product[first]]
    (columns, n_reals), (base, n) = reals_of(circuit, partition), members_of(circuit, partition)
    for place in range(n_reals):
        real, leaf = (
            columns[place] - circuit.n_discrete,
            circuit.partition_student_start[partition] + place * n,
        )
        for live in range(
            first, last if flows.is_wanted[columns[place]] and holes[columns[place]] else first
        ):
            member = flows.live_product[live] - base
            student = student_at(circuit, partition, member, place)
            mean, variance = leaf_moments(curves, real, student, shifted(memo, 2 * (leaf + member)))
            flow = to_float64(load_lanes(flows.live_flow, live * LANES))
            add_moments(moments_at(averages, tile, real), flow, mean, variance)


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
                _add_chances(circuit, flows, averages, holes, own, live, end)
                _add_reals(circuit, flows, averages, curves, memo, holes, own, live, end)
                live = end
