"""Max-product: the likeliest path and missing cells together, with every value held as its log2."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import LOG2_E, log2
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    lane_flags,
    load_lanes,
    select,
    shifted,
    store,
    to_float32,
)
from spnmc.kernels.base.struct import LANES, Float32s, Float64s, Int32s, Struct
from spnmc.kernels.network.structs import NONE
from spnmc.kernels.queries.flows import add_lanes
from spnmc.kernels.queries.joint import load_cells
from spnmc.kernels.queries.joint_leaves import condition, likeliest_hole, write_holes
from spnmc.kernels.queries.leaves import evaluate_leaves
from spnmc.kernels.queries.nodes import (
    chances_of,
    children_of,
    discretes_of,
    levels_of,
    members_of,
    partitions_of,
    place_of,
    reals_of,
    student_at,
    sum_of,
    weights_of,
)
from spnmc.kernels.queries.structs import CircuitArrays, Circuits, Pass, Tiles
from spnmc.kernels.queries.tiles import count_lanes, count_tiles, holes_of
from spnmc.kernels.queries.vectors import IMPOSSIBLE, ZERO, circuit_at


class Completions(Struct):
    """Each row's best completion under the circuits so far. Each thread has its own struct."""

    best: Float64s  # [rows]
    cells: Float32s  # [rows, columns]
    scope_pick: Int32s  # [scopes, LANES] the product of the largest share * value
    sum_pick: Int32s  # [sums, LANES]
    path: Int32s


@inline
def _log2_lanes(weight: float) -> Vec:
    return log2(fill_lanes(np.float32(weight)))


@routine
def _best_of_sum(circuit: CircuitArrays, values: Pass, found: Completions, scope: int, node: int) -> Vec:
    """A product's weight is its edge's, plus its share of the sum's rest."""
    rest, pick = circuit.sum_rest[node], load_lanes(found.scope_pick, scope * LANES)
    best = load_lanes(values.scope_mixture, scope * LANES) + _log2_lanes(rest)
    for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
        product = circuit.edge_product[edge]
        weight = _log2_lanes(circuit.edge_weight[edge] + rest * circuit.product_share[product])
        value = load_lanes(values.product_value, product * LANES) + weight
        best, pick = select(value > best, value, best), select(value > best, product, pick)
    store(found.sum_pick, node * LANES, pick)
    return best


@routine
def _add_modes(circuit: CircuitArrays, holes: Any, partition: int, out: Any) -> None:
    """Give each missing cell the value of its leaf's mode, where `evaluate_leaves` gave it 1."""
    (columns, n_columns), n = discretes_of(circuit, partition), members_of(circuit, partition)[1]
    weights = weights_of(circuit, partition)
    for place in range(n_columns):
        n_levels, n_known = levels_of(circuit, columns[place])
        is_missing = to_float32(lane_flags(holes[columns[place]]))
        for member in range(n if holes[columns[place]] else 0):
            mode = weights[member]
            if columns[place] < circuit.n_binary:
                mode = max(weights[n + member], ZERO) - mode
            else:
                for level in range(1, n_known):
                    mode = max(mode, weights[level * n + member])
            add_lanes(out, member, is_missing, mode)
        weights = shifted(weights, n_levels * n)
    columns, n_reals = reals_of(circuit, partition)
    for place in range(0 if circuit.partition_joint[partition] else n_reals):
        is_missing = to_float32(lane_flags(holes[columns[place]]))
        for member in range(n if holes[columns[place]] else 0):
            add_lanes(out, member, is_missing, student_at(circuit, partition, member, place)[3])


@routine
def _best_of_scope(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, found: Completions, scope: int
) -> None:
    (first_partition, last_partition), best = partitions_of(circuit, scope), fill_lanes(IMPOSSIBLE)
    pick = fill_lanes(np.int32(NONE))
    for partition in range(first_partition, last_partition):
        (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
        own = shifted(values.product_value, first * LANES)
        evaluate_leaves(circuit, tiles, tile, values, partition, own)
        _add_modes(circuit, holes_of(tiles, tile), partition, own)
        for member in range(n):
            value, share = load_lanes(own, member * LANES), circuit.product_share[first + member]
            for child in range(n_children):
                value += _best_of_sum(
                    circuit, values, found, children[child], sum_of(circuit, partition, member, child)
                )
            store(own, member * LANES, value)
            if share > 0.0:
                value += _log2_lanes(share)
                best, pick = select(value > best, value, best), select(value > best, first + member, pick)
    store(values.scope_mixture, scope * LANES, best)
    store(found.scope_pick, scope * LANES, pick)


@routine
def _fill_modes(circuit: CircuitArrays, partition: int, member: int, cells: Any) -> None:
    (columns, n_columns), chances = discretes_of(circuit, partition), chances_of(circuit, partition, member)
    for place in range(n_columns):
        (n_levels, n_known), mode = levels_of(circuit, columns[place]), 0
        for level in range(1, n_known):
            mode = level if chances[level] > chances[mode] else mode
        cells[columns[place]], chances = mode, shifted(chances, n_levels)
    columns, n_reals = reals_of(circuit, partition)
    for place in range(n_reals):
        cells[columns[place]] = student_at(circuit, partition, member, place)[0]


@routine
def _fill_joint_mode(
    circuit: CircuitArrays, values: Pass, partition: int, member: int, lane: int, cells: Any
) -> None:
    n_holes, slot = values.joint_n_holes[lane], condition(circuit, values, partition, member, lane)
    for hole in range(n_holes - 1, -1, -1):
        values.joint_centre[hole] = likeliest_hole(values, n_holes, hole, slot, values.joint_centre)
    write_holes(circuit, values, partition, lane, cells)


@routine
def _follow_picks(
    circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, found: Completions, lane: int
) -> None:
    cells = shifted(found.cells, (tiles.first_row + tile * LANES + lane) * circuit.n_columns)
    found.path[0], height = circuit.root_sum, 1
    while height:
        partition, member = place_of(circuit, found.sum_pick[found.path[height - 1] * LANES + lane])
        _fill_modes(circuit, partition, member, cells)
        if circuit.partition_joint[partition] and load_cells(circuit, tiles, tile, values, partition, lane):
            _fill_joint_mode(circuit, values, partition, member, lane, cells)
        n_children = children_of(circuit, partition)[1]
        for child in range(n_children):
            found.path[height - 1 + child] = sum_of(circuit, partition, member, child)
        height += n_children - 1


@kernel
def complete_tiles(
    circuits: Circuits, tiles: Tiles, values: Pass, found: Completions, first: int, last: int
) -> None:
    """Write every cell of the rows that these circuits complete best. The caller restores the evidence."""
    values.width = LANES
    for index in range(first, last):
        circuit = circuit_at(circuits.address[index])
        for tile in range(count_tiles(tiles)):
            for scope in range(circuit.n_scopes):
                _best_of_scope(circuit, tiles, tile, values, found, scope)
            store(
                values.spare, 0, _best_of_sum(circuit, values, found, circuit.n_scopes - 1, circuit.root_sum)
            )
            for lane in range(count_lanes(tiles, tile)):
                row = tiles.first_row + tile * LANES + lane
                value = values.spare[lane] + circuits.log_weight[index] * LOG2_E
                if value > found.best[row]:
                    found.best[row] = value
                    _follow_picks(circuit, tiles, tile, values, found, lane)
