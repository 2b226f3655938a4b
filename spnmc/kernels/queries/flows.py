"""The backward pass. A node's *flow* is the probability, given the row, that the row's path visits it."""

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    lane_places,
    load_lanes,
    lowest_bit,
    select,
    store,
    to_bits,
)
from spnmc.kernels.base.struct import LANES, Float32s
from spnmc.kernels.queries.nodes import children_of, members_of, partitions_of, sum_of
from spnmc.kernels.queries.score import NEGLIGIBLE
from spnmc.kernels.queries.structs import CircuitArrays, Flows, Pass
from spnmc.kernels.queries.upward import rest_of
from spnmc.kernels.queries.vectors import ZERO, fma_one, largest


@inline
def add_lanes(array: Float32s, node: int, weight: Vec, factor: Vec) -> None:
    store(array, node * LANES, fma(weight, factor, load_lanes(array, node * LANES)))


@inline
def _owns_wanted(circuit: CircuitArrays, flows: Flows, partition: int) -> bool:
    for entry in range(
        circuit.partition_column_start[partition], circuit.partition_column_start[partition + 1]
    ):
        if flows.is_wanted[circuit.partition_column[entry]]:
            return True
    return False


@routine
def mark_wanted(circuit: CircuitArrays, flows: Flows) -> None:
    """Once for a circuit, so that `backward` enters only the scopes that hold a wanted cell."""
    for scope in range(circuit.n_scopes):
        partition = partitions_of(circuit, scope)[0]
        children, n_children = children_of(circuit, partition)
        flows.scope_is_wanted[scope] = _owns_wanted(circuit, flows, partition)
        for child in range(n_children):
            flows.scope_is_wanted[scope] |= flows.scope_is_wanted[children[child]]


@inline
def _pass_down(circuit: CircuitArrays, values: Pass, flows: Flows, scope: int, node: int, flow: Vec) -> None:
    """Share a sum's flow between its edges and its scope's mixture, in proportion to what they gave it."""
    if flows.scope_is_wanted[scope]:
        pull = select(flow > 0.0, flow / load_lanes(values.sum_value, node * LANES), 0.0)
        for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
            add_lanes(flows.product_pull, circuit.edge_product[edge], pull, circuit.edge_weight[edge])
        add_lanes(flows.scope_pull, scope, pull, rest_of(circuit, values, node))


@routine
def _backward_partition(
    circuit: CircuitArrays, values: Pass, flows: Flows, scope: int, partition: int
) -> None:
    (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
    shared, is_listed = load_lanes(flows.scope_pull, scope * LANES), _owns_wanted(circuit, flows, partition)
    for product in range(first, first + n):
        flow = fma(shared, circuit.product_share[product], load_lanes(flows.product_pull, product * LANES))
        store(flows.product_pull, product * LANES, fill_lanes(ZERO))
        flow *= load_lanes(values.product_value, product * LANES)
        if not to_bits(flow > NEGLIGIBLE):
            continue
        flow = select(flow > NEGLIGIBLE, flow, 0.0)
        flows.live_product[flows.n_live] = product
        store(flows.live_flow, flows.n_live * LANES, flow)
        flows.n_live += is_listed
        for child in range(n_children):
            node = sum_of(circuit, partition, product - first, child)
            _pass_down(circuit, values, flows, children[child], node, flow)


@inline
def _pass_down_one(
    circuit: CircuitArrays, values: Pass, flows: Flows, scope: int, node: int, flow: float
) -> None:
    if flows.scope_is_wanted[scope]:
        pull, pulls = flow / values.sum_value[node], flows.product_pull
        for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
            product = circuit.edge_product[edge]
            pulls[product] = fma_one(pull, circuit.edge_weight[edge], pulls[product])
        flows.scope_pull[scope * LANES] = fma_one(
            pull, circuit.sum_rest[node], flows.scope_pull[scope * LANES]
        )


@routine
def _backward_lone_row(
    circuit: CircuitArrays, values: Pass, flows: Flows, scope: int, partition: int
) -> None:
    """`_backward_partition`, with products in the lanes."""
    (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
    shared, is_listed = flows.scope_pull[scope * LANES], _owns_wanted(circuit, flows, partition)
    for start in range(first, first + n, LANES):
        is_member, pull = lane_places() < first + n - start, load_lanes(flows.product_pull, start)
        store(flows.product_pull, start, select(is_member, 0.0, pull))
        flow = fma(shared, load_lanes(circuit.product_share, start), pull) * load_lanes(
            values.product_value, start
        )
        store(values.spare, 0, flow)
        live = to_bits(is_member) & to_bits(flow > NEGLIGIBLE)
        while live:
            lane, live = lowest_bit(live), live & (live - 1)
            flows.live_product[flows.n_live], flows.live_flow[flows.n_live * LANES] = (
                start + lane,
                values.spare[lane],
            )
            flows.n_live += is_listed
            for child in range(n_children):
                node = sum_of(circuit, partition, start + lane - first, child)
                _pass_down_one(circuit, values, flows, children[child], node, values.spare[lane])


@routine
def backward(circuit: CircuitArrays, values: Pass, flows: Flows, root_flow: Vec, n_lanes: int) -> None:
    """After `upward`: list the live products that own a wanted cell, partition by partition.

    For a lone row, only the first lane of `live_flow` means anything.
    """
    flows.n_live, root_flow = 0, select(lane_places() < n_lanes, root_flow, 0.0)
    if not to_bits(root_flow > 0.0):
        return
    if values.width > 1:
        _pass_down(circuit, values, flows, circuit.n_scopes - 1, circuit.root_sum, root_flow)
    else:
        _pass_down_one(circuit, values, flows, circuit.n_scopes - 1, circuit.root_sum, largest(root_flow))
    for scope in range(circuit.n_scopes - 1, -1, -1):
        if flows.scope_is_wanted[scope]:
            first, last = partitions_of(circuit, scope)
            for partition in range(first, last):
                if values.width > 1:
                    _backward_partition(circuit, values, flows, scope, partition)
                else:
                    _backward_lone_row(circuit, values, flows, scope, partition)
            store(flows.scope_pull, scope * LANES, fill_lanes(ZERO))


@inline
def end_of_partition(circuit: CircuitArrays, flows: Flows, live: int) -> int:
    """The first live product, after this one, of another partition."""
    last = circuit.partition_product_start[circuit.product_partition[flows.live_product[live]] + 1]
    while live + 1 < flows.n_live and flows.live_product[live] < flows.live_product[live + 1] < last:
        live += 1
    return live + 1
