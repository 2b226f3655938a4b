"""Expected counts: the flows of rows through a circuit, added up for each product, edge and leaf."""

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    lane_flags,
    load_lanes,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
    total,
)
from spnmc.kernels.base.struct import LANES, Float32s, Float64s, Struct
from spnmc.kernels.queries.flows import add_lanes
from spnmc.kernels.queries.lay_out import Counts
from spnmc.kernels.queries.nodes import children_of, discretes_of, members_of, partitions_of, sum_of
from spnmc.kernels.queries.structs import CircuitArrays, Flows, Pass, Tiles
from spnmc.kernels.queries.tiles import count_tiles, holes_of, masks_of
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import ZERO

LEAST_FLOW = 1e-3  # a product with less of every row of a tile is passed over


class Expected(Struct):
    """Counts, numbered as in the draw."""

    product_count: Float64s
    edge_count: Float64s
    leaf_count: Float64s
    leaf_missing: Float64s
    row_count: Float32s  # how often each row occurs, padded with zeros to whole tiles


@inline
def _sum_over(flow: Vec, lanes: int) -> float:
    return total(flow * to_float32(lane_flags(lanes)))


@routine
def _count_product(
    circuit: CircuitArrays, counts: Counts, tiles: Tiles, tile: int, found: Expected, product: int, flow: Vec
) -> None:
    origin, live = circuit.product_origin[product], to_bits(flow > 0.0)
    (columns, n_columns), leaf = (
        discretes_of(circuit, circuit.product_partition[product]),
        counts.product_leaf[origin],
    )
    masks, holes = masks_of(tiles, tile), holes_of(tiles, tile)
    found.product_count[origin] += total(flow)
    for place in range(n_columns):
        column = columns[place]
        first = circuit.column_outcome_start[column] + (column < circuit.n_binary)
        width = circuit.column_outcome_start[column + 1] - first
        for level in range(width):
            if masks[first + level] & live:
                found.leaf_count[leaf + level] += _sum_over(flow, masks[first + level])
        if counts.has_missing and holes[column] & live:
            missing = _sum_over(flow, holes[column])
            for level in range(width):
                found.leaf_missing[leaf + level] += missing
        leaf += width


@inline
def _pass_down(
    circuit: CircuitArrays,
    counts: Counts,
    values: Pass,
    flows: Flows,
    found: Expected,
    scope: int,
    node: int,
    urn: int,
    flow: Vec,
) -> None:
    """An edge also counts what reaches its product through the shared mixture."""
    pull = select(flow > 0.0, flow / load_lanes(values.sum_value, node * LANES), 0.0)
    rest = circuit.sum_rest[node]
    edges = shifted(found.edge_count, counts.urn_edge_start[urn] - circuit.sum_edge_start[node])
    for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
        product, weight = circuit.edge_product[edge], circuit.edge_weight[edge]
        add_lanes(flows.product_pull, product, pull, weight)
        weight += rest * circuit.product_share[product]
        edges[edge] += weight * total(pull * load_lanes(values.product_value, product * LANES))
    add_lanes(flows.scope_pull, scope, pull, rest)


@routine
def _count_partition(
    circuit: CircuitArrays,
    counts: Counts,
    tiles: Tiles,
    tile: int,
    values: Pass,
    flows: Flows,
    found: Expected,
    scope: int,
    partition: int,
) -> None:
    (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
    shared = load_lanes(flows.scope_pull, scope * LANES)
    for product in range(first, first + n):
        flow = fma(shared, circuit.product_share[product], load_lanes(flows.product_pull, product * LANES))
        store(flows.product_pull, product * LANES, fill_lanes(ZERO))
        flow *= load_lanes(values.product_value, product * LANES)
        if not to_bits(flow > LEAST_FLOW):
            continue
        flow, origin = select(flow > np.float32(LEAST_FLOW**2), flow, 0.0), circuit.product_origin[product]
        if origin >= 0:
            _count_product(circuit, counts, tiles, tile, found, product, flow)
        for child in range(n_children):
            node = sum_of(circuit, partition, product - first, child)
            urn = counts.product_urn[origin] + child if origin >= 0 else 0  # an unborn one has no edges
            _pass_down(circuit, counts, values, flows, found, children[child], node, urn, flow)


@kernel
def count_expected(
    circuit: CircuitArrays, counts: Counts, tiles: Tiles, values: Pass, flows: Flows, found: Expected
) -> None:
    """For a DAG, and for at least two rows, so that rows are in the lanes."""
    root = circuit.n_scopes - 1
    for tile in range(count_tiles(tiles)):
        upward(circuit, tiles, tile, values)
        flow = load_lanes(found.row_count, tiles.first_row + tile * LANES)
        _pass_down(circuit, counts, values, flows, found, root, circuit.root_sum, 0, flow)
        for scope in range(root, -1, -1):
            first, last = partitions_of(circuit, scope)
            for partition in range(first, last):
                _count_partition(circuit, counts, tiles, tile, values, flows, found, scope, partition)
            store(flows.scope_pull, scope * LANES, fill_lanes(ZERO))
