"""The backward pass. A node's *flow* is the probability, given the row, that the row's path visits it."""

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import (
    Vec,
    count_bits,
    fill_lanes,
    fma,
    lane_places,
    load_lanes,
    load_quad,
    lowest_bit,
    select,
    shifted,
    store,
    to_bits,
)
from spnmc.kernels.base.struct import LANES, Float32s
from spnmc.kernels.queries.nodes import children_of, members_of, partitions_of, sum_of
from spnmc.kernels.queries.score import NEGLIGIBLE
from spnmc.kernels.queries.short_cuts import bundles_of, total_bundle
from spnmc.kernels.queries.structs import BUNDLE, CircuitArrays, Flows, Pass
from spnmc.kernels.queries.upward import rest_of
from spnmc.kernels.queries.vectors import ZERO, bundles_at, fma_one, gather, largest

DENSE = 6  # bundles pay if more than one member in so many has flow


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
def _pass_down_bundles(
    circuit: CircuitArrays, values: Pass, flows: Flows, partition: int, child: int
) -> None:
    """`_pass_down_one` for all members: each product gathers its pulls, in the same order."""
    n, node = members_of(circuit, partition)[1], sum_of(circuit, partition, 0, child)
    scope, bundles = children_of(circuit, partition)[0][child], bundles_at(circuit.back_bundles)
    for member in range(0, n, LANES):
        flow = load_lanes(flows.member_flow, member)
        store(
            flows.sum_pull,
            member,
            flow / select(flow > 0.0, load_lanes(values.sum_value, node + member), 1.0),
        )
    shared, pulls = flows.scope_pull[scope * LANES], flows.product_pull
    for member in range(n):
        shared = fma_one(flows.sum_pull[member], circuit.sum_rest[node + member], shared)
    flows.scope_pull[scope * LANES] = shared
    first, last = bundles_of(bundles, circuit.partition_child_start[partition] + child)
    for bundle in range(first, last):
        targets = shifted(bundles.slot_target, bundle * BUNDLE)
        low, high = gather(pulls, load_quad(targets, 0)), gather(pulls, load_quad(targets, 4))
        total_bundle(bundles, bundle, low, high, flows.sum_pull, pulls, values.spare)


@routine
def _backward_lone_row(
    circuit: CircuitArrays, values: Pass, flows: Flows, scope: int, partition: int
) -> None:
    """`_backward_partition`, with products in the lanes."""
    (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
    shared, n_flowing = flows.scope_pull[scope * LANES], 0
    for member in range(0, n, LANES):
        is_member, pull = lane_places() < n - member, load_lanes(flows.product_pull, first + member)
        store(flows.product_pull, first + member, select(is_member, 0.0, pull))
        flow = fma(shared, load_lanes(circuit.product_share, first + member), pull)
        flow *= select(is_member, load_lanes(values.product_value, first + member), 0.0)
        store(flows.member_flow, member, select(flow > NEGLIGIBLE, flow, 0.0))
        n_flowing += count_bits(to_bits(flow > NEGLIGIBLE))
    is_dense = circuit.back_bundles != 0 and n >= BUNDLE and DENSE * n_flowing > n
    is_listed, n_live = _owns_wanted(circuit, flows, partition), flows.n_live
    for member in range(0, n if is_listed or not is_dense else 0, LANES):
        lanes = to_bits(load_lanes(flows.member_flow, member) > 0.0)
        while lanes:
            own, lanes = member + lowest_bit(lanes), lanes & (lanes - 1)
            flows.live_product[n_live], flows.live_flow[n_live] = first + own, flows.member_flow[own]
            n_live += 1
    for child in range(n_children):
        if flows.scope_is_wanted[children[child]] and is_dense:
            _pass_down_bundles(circuit, values, flows, partition, child)
        elif flows.scope_is_wanted[children[child]]:
            for live in range(flows.n_live, n_live):
                node = sum_of(circuit, partition, flows.live_product[live] - first, child)
                _pass_down_one(circuit, values, flows, children[child], node, flows.live_flow[live])
    if is_listed:
        flows.n_live = n_live


@routine
def backward(circuit: CircuitArrays, values: Pass, flows: Flows, root_flow: Vec, n_lanes: int) -> None:
    """After `upward`: list the live products that own a wanted cell, partition by partition."""
    flows.width = values.width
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
