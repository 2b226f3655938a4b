"""Draw whole rows given evidence: an upward pass, then a path down for each sample."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import Stream, uniform
from spnmc.kernels.base.simd import load_chunk, lowest_bit, shifted, to_bits
from spnmc.kernels.base.struct import CHUNK, LANES, Constant, Float32s, Int32s, Int64s, Struct
from spnmc.kernels.network.structs import CellArrays
from spnmc.kernels.queries.joint import load_cells
from spnmc.kernels.queries.joint_leaves import draw_joint
from spnmc.kernels.queries.nodes import (
    chances_of,
    children_of,
    discretes_of,
    levels_of,
    place_of,
    products_of,
    reals_of,
    student_at,
    sum_of,
)
from spnmc.kernels.queries.structs import CircuitArrays, Pass, Tiles
from spnmc.kernels.queries.tiles import load_tile
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import bounded

TABLE_USES = 4  # a choice without a table costs as much as the tables of so many sums


class Samples(Struct):
    """Sample i has the evidence of the table's row `i % n_rows`."""

    random_state: int
    n_rows: Constant
    wanted: Int64s  # the samples, job by job
    is_tabled: int
    cells: Float32s  # [samples, columns]
    path: Int32s  # [longest path] of products
    edge_reached: Float32s  # under one row of evidence, the chance of this edge of its sum or an earlier one
    product_reached: Float32s  # the same within a shared mixture


@routine
def tabulate(circuit: CircuitArrays, values: Pass, samples: Samples, n: int) -> None:
    """Every choice, for the row in the first lane; unless its n samples will meet too few of them."""
    width, samples.is_tabled = values.width, TABLE_USES * n * circuit.n_scopes > circuit.root_sum
    if not samples.is_tabled:
        return
    for node in range(circuit.root_sum + 1):
        total, inverse = 0.0, 1.0 / values.sum_value[node * width]
        for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
            total += circuit.edge_weight[edge] * values.product_value[circuit.edge_product[edge] * width]
            samples.edge_reached[edge] = total * inverse
    for scope in range(circuit.n_scopes):
        (first, last), total = products_of(circuit, scope), 0.0
        for product in range(first, last):
            total += np.float64(circuit.product_share[product]) * values.product_value[product * width]
            samples.product_reached[product] = total
        for product in range(first, last):
            samples.product_reached[product] /= np.float32(total)


@inline
def _look_up(samples: Samples, reached: Any, place: int, last: int) -> int:
    """A place from this one on; at or past the last if none is drawn."""
    threshold = min(uniform(samples), 1.0 - 2.0**-24)
    while True:
        found = lowest_bit(to_bits(load_chunk(reached, place) > threshold))
        if (found < CHUNK) | (place + CHUNK >= last):
            return place + found
        place += CHUNK


@inline
def _choose_by_table(circuit: CircuitArrays, samples: Samples, scope: int, node: int) -> int:
    last = circuit.sum_edge_start[node + 1]
    edge = _look_up(samples, samples.edge_reached, circuit.sum_edge_start[node], last)
    if edge < last:
        return circuit.edge_product[edge]
    first, last = products_of(circuit, scope)
    return min(_look_up(samples, samples.product_reached, first, last), last - 1)


@routine
def _choose_by_scan(
    circuit: CircuitArrays, values: Pass, samples: Samples, scope: int, node: int, lane: int
) -> int:
    value, width = shifted(values.product_value, lane), values.width
    threshold = uniform(samples) * values.sum_value[node * width + lane]
    for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
        threshold -= circuit.edge_weight[edge] * value[circuit.edge_product[edge] * width]
        if threshold < 0.0:
            return circuit.edge_product[edge]
    first, last = products_of(circuit, scope)
    threshold, heaviest, chosen = uniform(samples) * values.scope_mixture[scope * LANES + lane], 0.0, first
    for product in range(first, last):
        weight = circuit.product_share[product] * value[product * width]
        threshold -= weight
        if threshold < 0.0:
            return product
        if weight > heaviest:
            heaviest, chosen = weight, product
    return chosen  # only rounding leads here


@inline
def _choose(circuit: CircuitArrays, values: Pass, samples: Samples, scope: int, node: int, lane: int) -> int:
    if samples.is_tabled:
        return _choose_by_table(circuit, samples, scope, node)
    return _choose_by_scan(circuit, values, samples, scope, node, lane)


@routine
def draw_path(circuit: CircuitArrays, values: Pass, samples: Samples, lane: int) -> int:
    """Into `samples.path`. Return its length."""
    samples.path[0] = _choose(circuit, values, samples, circuit.n_scopes - 1, circuit.root_sum, lane)
    step, length = 0, 1
    while step < length:
        partition, member = place_of(circuit, samples.path[step])
        children, n_children = children_of(circuit, partition)
        for child in range(n_children):
            node = sum_of(circuit, partition, member, child)
            samples.path[length + child] = _choose(circuit, values, samples, children[child], node, lane)
        step, length = step + 1, length + n_children
    return length


@routine
def student_gap(stream: Stream, sharpness: float, power: float) -> float:
    """A draw from a t about 0, by Bailey's polar method."""
    while True:
        x, y = 2.0 * uniform(stream) - 1.0, 2.0 * uniform(stream) - 1.0
        radius = x * x + y * y
        if radius < 1.0:
            excess = math.expm1(min(-math.log(radius) / max(power - 0.5, 1e-9), 600.0))
            return x * math.sqrt(excess / (radius * sharpness))


@routine
def fill_reals(
    circuit: CircuitArrays,
    tiles: Tiles,
    values: Pass,
    samples: Samples,
    partition: int,
    member: int,
    lane: int,
    cells: Any,
) -> None:
    """Draw a product's own real cells, given those that this lane of the first tile has."""
    if circuit.partition_joint[partition]:
        load_cells(circuit, tiles, 0, values, partition, lane)
        draw_joint(circuit, values, samples, partition, member, lane, cells)
        return
    columns, n_reals = reals_of(circuit, partition)
    for place in range(n_reals):
        centre, sharpness, power, _ = student_at(circuit, partition, member, place)
        cells[columns[place]] = bounded(
            centre + student_gap(samples, np.float64(sharpness), np.float64(power))
        )


@routine
def fill_discrete(circuit: CircuitArrays, stream: Stream, partition: int, member: int, cells: Any) -> None:
    """Draw each of a product's own discrete cells. No draw is "an unseen label"."""
    (columns, n_columns), chances = discretes_of(circuit, partition), chances_of(circuit, partition, member)
    for place in range(n_columns):
        column = columns[place]
        if column < circuit.n_binary:
            cells[column], chances = np.float32(uniform(stream) < chances[1]), shifted(chances, 2)
            continue
        n_levels, n_known = levels_of(circuit, column)
        threshold, level = uniform(stream) * (1.0 - chances[n_known]) - chances[0], 0
        while threshold > 0.0 and level < n_known - 1:
            level += 1
            threshold -= chances[level]
        cells[column], chances = level, shifted(chances, n_levels)


@kernel
def sample_rows(
    circuit: CircuitArrays,
    table: CellArrays,
    tiles: Tiles,
    values: Pass,
    samples: Samples,
    first: int,
    last: int,
) -> None:
    """Write every cell of the wanted samples first to last. The caller puts the evidence back."""
    is_shared = samples.n_rows == 1
    for start in range(first, last, LANES):
        n_lanes = min(LANES, last - start)
        if start == first or not is_shared:
            tiles.n_rows = 1 if is_shared else n_lanes
            for lane in range(LANES):
                tiles.row[lane] = samples.wanted[min(start + lane, last - 1)] % samples.n_rows
            load_tile(table, tiles, 0)
            upward(circuit, tiles, 0, values)
            tabulate(circuit, values, samples, last - first if is_shared else 0)
        for lane in range(n_lanes):
            cells = shifted(samples.cells, samples.wanted[start + lane] * circuit.n_columns)
            for step in range(draw_path(circuit, values, samples, 0 if is_shared else lane)):
                partition, member = place_of(circuit, samples.path[step])
                fill_discrete(circuit, samples, partition, member, cells)
                if reals_of(circuit, partition)[1]:
                    fill_reals(circuit, tiles, values, samples, partition, member, lane, cells)
