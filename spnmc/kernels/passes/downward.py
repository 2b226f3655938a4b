"""The downward pass: one lane's draw of a product from an urn, given an upward pass."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import NEGLIGIBLE
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    load_lanes,
    load_quad,
    lowest_bit,
    quad,
    rarely,
    running_totals,
    select,
    shifted,
    to_bits,
    to_float32,
    total,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.nodes import members_of
from spnmc.kernels.network.structs import NONE, Network, Values
from spnmc.kernels.network.urns import find_edge

SMALLEST_VALUE = 1e-37  # for a value that underflowed, or its row could never leave that product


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
def draw_from_mixture(net: Network, values: Values, scope: int, pattern: int, share: float) -> int:
    """Product k with probability proportional to beta_k * value_k, by a uniform share.

    It is a template, or NONE under random partitions, if it is not born yet.
    """
    if net.in_tree_model:
        return draw_template(net, scope, share)
    (members, n_members), value = members_of(net, scope), shifted(values.product_value, pattern)
    threshold, chosen = np.float32(share) * values.scope_mixture[scope * LANES + pattern], NONE
    for member in range(n_members):
        weight = net.product_share[members[member]] * value[members[member] * LANES]
        chosen, threshold = members[member] if weight > 0.0 else chosen, threshold - weight
        if threshold < 0.0:
            return chosen
    return NONE if net.is_open else chosen


@routine
def draw_lanes_from_mixture(net: Network, values: Values, scope: int, shares: Vec) -> Vec:
    """The same for every lane at once, in a DAG on a tree of regions."""
    (members, n_members), threshold = (
        members_of(net, scope),
        load_lanes(values.scope_mixture, scope * LANES) * shares,
    )
    reached, chosen = fill_lanes(np.float32(0.0)), fill_lanes(members[0])
    for member in range(n_members):
        product = members[member]
        chosen = select(reached < threshold, product, chosen)
        reached = fma(load_lanes(values.product_value, product * LANES), net.product_share[product], reached)
    return chosen


@inline
def scan_quad(net: Network, value: Any, edge: int, threshold: float) -> tuple[int, float]:
    """Which of four edges passes the threshold, or else 4, and what they leave of it. It has no branch."""
    products, counts = shifted(net.edge_product, edge), shifted(net.edge_count, edge)
    a, b, c, d = products[0] * LANES, products[1] * LANES, products[2] * LANES, products[3] * LANES
    weights = to_float32(load_quad(counts, 0)) * quad(value[a], value[b], value[c], value[d])
    return lowest_bit(to_bits(running_totals(weights) > threshold) + 16), threshold - total(weights)


@inline
def draw_edge(net: Network, values: Values, scope: int, pattern: int, urn: int, share: float) -> int:
    """By a uniform share: a place in the urn, in proportion to n_k * value_k, or NONE for the mixture."""
    whole, mixture = values.urn_value[urn * LANES + pattern], values.scope_mixture[scope * LANES + pattern]
    start, size, first, threshold = net.urn_start[urn], net.urn_size[urn], 0, np.float32(share) * whole
    if threshold > whole - np.float32(net.scope_alpha[scope]) * mixture:
        size = 0  # past every edge
    while first < size:
        found, threshold = scan_quad(net, shifted(values.product_value, pattern), start + first, threshold)
        if found < min(size - first, 4):
            return first + found
        first += 4
    return NONE


@inline
def draw_product(net: Network, values: Values, lane: int, urn: int) -> tuple[int, int]:
    """Product k, in proportion to (n_k + alpha * beta_k) * value_k, and its place in the urn."""
    place = draw_edge(net, values, net.urn_scope[urn], lane, urn, uniform(values))
    if place != NONE:
        return net.edge_product[net.urn_start[urn] + place], place
    product = draw_from_mixture(net, values, net.urn_scope[urn], lane, uniform(values))
    return product, find_edge(net, urn, product)


@routine
def _vacant_part(net: Network, values: Values, scope: int, pattern: int, urn: int, product: int) -> float:
    prior = 1.0 if net.is_open else net.partition_weight[net.product_partition[product]]
    if net.in_tree_model:
        return prior * values.urn_unborn[urn * LANES + pattern]
    if net.is_open:
        value = math.exp(math.log(2.0) * max(-values.scope_scale[scope * LANES + pattern], NEGLIGIBLE))
    else:
        value = max(values.product_value[product * LANES + pattern], SMALLEST_VALUE)
    return net.scope_alpha[scope] * net.scope_pool[scope] * prior * value


@inline
def step_chance(
    net: Network, values: Values, scope: int, pattern: int, urn: int, product: int, count: int
) -> tuple[float, float]:
    """That `draw_product` takes a product, as a part and its whole. A vacant one counts as a template."""
    whole = np.float64(values.urn_value[urn * LANES + pattern])
    if rarely(product == NONE or net.product_count[product] == 0):
        return _vacant_part(net, values, scope, pattern, urn, product), whole
    weight = count + net.scope_alpha[scope] * net.product_share[product]
    return weight * max(values.product_value[product * LANES + pattern], SMALLEST_VALUE), whole
