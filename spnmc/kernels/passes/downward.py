"""The downward pass: one lane's draw of a product from an urn, given an upward pass."""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import NEGLIGIBLE
from spnmc.kernels.base.rng import random_bits, uniform
from spnmc.kernels.base.simd import (
    fill_lanes,
    fma,
    load_lanes,
    lowest_bit,
    rarely,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.nodes import members_of
from spnmc.kernels.network.structs import NONE, Network, Values, Walk
from spnmc.kernels.network.urns import count_at, find_edge
from spnmc.kernels.passes.patterns import by_row, lane_in

SMALLEST_VALUE = 1e-37  # for a value that underflowed, or its row could never leave that product


@routine
def fill_shares(values: Values, shares: Any) -> None:
    """A uniform float32 for each lane, strictly between 0 and 1. Each random word makes two."""
    for lane in range(0, LANES, 2):
        bits = np.int64(random_bits(values))
        values.random_halves[lane], values.random_halves[lane + 1] = bits, bits >> 32
    store(shares, 0, fma(to_float32(load_lanes(values.random_halves, 0) & 2**23 - 1), 2.0**-23, 2.0**-24))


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
    fill_shares(values, values.threshold)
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
def _scan_quad(net: Network, value: Any, edge: int, threshold: float) -> tuple[int, float]:
    """Which of four edges passes the threshold, or else 4, and what they leave of it. It has no branch."""
    products, counts = shifted(net.edge_product, edge), shifted(net.edge_count, edge)
    one = np.float32(counts[0]) * value[products[0] * LANES]
    two = one + np.float32(counts[1]) * value[products[1] * LANES]
    three = two + np.float32(counts[2]) * value[products[2] * LANES]
    four = three + np.float32(counts[3]) * value[products[3] * LANES]
    hits = (one > threshold) + 2 * (two > threshold) + 4 * (three > threshold) + 8 * (four > threshold)
    return lowest_bit(hits + 16), threshold - four


@inline
def draw_product(
    net: Network, values: Values, scope: int, lane: int, urn: int, share: float
) -> tuple[int, int]:
    """Product k with probability proportional to (n_k + alpha * beta_k) * value_k, and its place in the urn.

    `share` is uniform. The product is a template, or NONE under random partitions, if it is not born yet.
    """
    pattern = lane_in(values, scope, lane)
    whole, mixture = values.urn_value[urn * LANES + pattern], values.scope_mixture[scope * LANES + pattern]
    start, size, first, threshold = net.urn_start[urn], net.urn_size[urn], 0, np.float32(share) * whole
    if threshold > whole - np.float32(net.scope_alpha[scope]) * mixture:
        size = 0  # past every edge
    while first < size:
        found, threshold = _scan_quad(net, shifted(values.product_value, pattern), start + first, threshold)
        if found < min(size - first, 4):
            return net.edge_product[start + first + found], first + found
        first += 4
    product = _draw_past_edges(net, values, scope, lane)
    return product, find_edge(net, urn, product)


@routine
def _draw_past_edges(net: Network, values: Values, scope: int, lane: int) -> int:
    if net.in_tree_model:
        return draw_template(net, scope, uniform(values))
    if not values.scope_unspent[scope] >> lane & 1:
        _pick_from_mixture(net, values, scope)
    values.scope_unspent[scope] ^= 1 << lane  # a twin in this lane needs a draw of its own
    return values.scope_pick[scope * LANES + lane]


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
    net: Network, values: Values, walk: Walk, scope: int, pattern: int, step: int
) -> tuple[float, float]:
    """That `draw_product` takes this step, as a part and its whole. A vacant product counts as a template."""
    urn, product = walk.step_urn[step], walk.step_product[step]
    whole = np.float64(values.urn_value[urn * LANES + pattern])
    if rarely(product == NONE or net.product_count[product] == 0):
        return _vacant_part(net, values, scope, pattern, urn, product), whole
    weight = count_at(net, urn, walk.step_edge[step]) + net.scope_alpha[scope] * net.product_share[product]
    return weight * max(values.product_value[product * LANES + pattern], SMALLEST_VALUE), whole
