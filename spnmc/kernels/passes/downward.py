"""The downward pass: one lane's draw of a product from an urn, given an upward pass."""

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import fill_uniform, uniform
from spnmc.kernels.base.simd import fill_lanes, fma, load_lanes, lowest_bit, select, shifted, store, to_bits
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.nodes import members_of
from spnmc.kernels.network.structs import NONE, Network, Values
from spnmc.kernels.network.urns import find_edge
from spnmc.kernels.passes.patterns import by_row, lane_in


@routine
def draw_template(net: Network, scope: int, threshold: float) -> int:
    """The template of a partition drawn from G by a uniform threshold; NONE if the scope has none."""
    members, n_members = members_of(net, scope)
    chosen = NONE
    for member in range(n_members):
        product = members[member]
        if threshold <= 0.0 or not net.product_is_template[product]:
            break
        chosen = product
        threshold -= net.partition_weight[net.product_partition[product]]
    return chosen


@routine
def _pick_from_mixture(net: Network, values: Values, scope: int) -> None:
    """Draw for all lanes at once, which costs less than one lane's scan."""
    fill_uniform(values, values.threshold)
    is_shared = to_bits(load_lanes(values.lane_shift, scope * LANES) == 0) != 2**LANES - 1
    threshold = by_row(values, scope, load_lanes(values.scope_mixture, scope * LANES), is_shared)
    threshold *= load_lanes(values.threshold, 0)
    members, n_members = members_of(net, scope)
    reached, pick = fill_lanes(np.float32(0.0)), fill_lanes(np.int32(NONE))
    for member in range(n_members):
        product = members[member]
        pick = select(reached < threshold, product, pick)
        value = by_row(values, scope, load_lanes(values.product_value, product * LANES), is_shared)
        reached = fma(value, net.product_share[product], reached)
    if net.is_open:
        pick = select(reached < threshold, NONE, pick)
    store(values.scope_pick, scope * LANES, pick)
    values.scope_unspent[scope] = -1


@inline
def first_edge(net: Network, values: Values, lane: int, urn: int, share: float) -> tuple[int, bool]:
    """The product of the urn's first edge, and whether `draw_product` would take it. It has no branch."""
    pattern, start = lane_in(values, net.urn_scope[urn], lane), net.urn_start[urn]
    product = net.edge_product[start]
    weight = np.float32(net.edge_count[start]) * values.product_value[product * LANES + pattern]
    threshold = np.float32(share) * values.urn_value[urn * LANES + pattern]
    return product, (weight > threshold) & (net.urn_size[urn] > 0)


@inline
def _scan_quad(net: Network, values: Values, lane: int, edge: int, threshold: float) -> tuple[int, float]:
    """Which of four edges passes the threshold, or else 4, and what they leave of it. It has no branch."""
    products, counts = shifted(net.edge_product, edge), shifted(net.edge_count, edge)
    value = shifted(values.product_value, lane)
    one = np.float32(counts[0]) * value[products[0] * LANES]
    two = one + np.float32(counts[1]) * value[products[1] * LANES]
    three = two + np.float32(counts[2]) * value[products[2] * LANES]
    four = three + np.float32(counts[3]) * value[products[3] * LANES]
    hits = (one > threshold) + 2 * (two > threshold) + 4 * (three > threshold) + 8 * (four > threshold)
    return lowest_bit(hits + 16), threshold - four


@inline
def draw_product(net: Network, values: Values, lane: int, urn: int, share: float) -> tuple[int, int]:
    """Product k with probability proportional to (n_k + alpha * beta_k) * value_k, and its place in the urn.

    `share` is uniform. The product is a template, or NONE under random partitions, if it is not born yet.
    """
    scope = net.urn_scope[urn]
    pattern = lane_in(values, scope, lane)
    whole, mixture = values.urn_value[urn * LANES + pattern], values.scope_mixture[scope * LANES + pattern]
    start, size, first, threshold = net.urn_start[urn], net.urn_size[urn], 0, np.float32(share) * whole
    if threshold > whole - np.float32(net.scope_alpha[scope]) * mixture:
        size = 0  # past every edge
    while first < size:
        found, threshold = _scan_quad(net, values, pattern, start + first, threshold)
        if found < min(size - first, 4):
            return net.edge_product[start + first + found], first + found
        first += 4
    if net.in_tree_model:
        return draw_template(net, scope, uniform(values)), NONE
    if not values.scope_unspent[scope] >> lane & 1:
        _pick_from_mixture(net, values, scope)
    values.scope_unspent[scope] ^= 1 << lane  # a twin in this lane needs a draw of its own
    product = values.scope_pick[scope * LANES + lane]
    return product, find_edge(net, urn, product)
