"""The downward pass: one lane's draw of a product from an urn, given an upward pass."""

import numpy as np

from spnmc.kernels.jit import inline, routine
from spnmc.kernels.layout import LANES, NONE, Network, Values
from spnmc.kernels.rng import uniform
from spnmc.kernels.simd import fill_lanes, fma, load_lanes, lowest_bit, select, shifted, store
from spnmc.kernels.urns import find_edge


@routine
def draw_template(net: Network, scope: int, threshold: float) -> int:
    """The template of a partition drawn from G by a uniform threshold; NONE if the scope has none."""
    members, chosen = net.scope_urn[scope], NONE
    for member in range(net.urn_start[members], net.urn_start[members] + net.urn_size[members]):
        product = net.edge_product[member]
        if threshold <= 0.0 or not net.product_is_template[product]:
            break
        chosen = product
        threshold -= net.partition_weight[net.product_partition[product]]
    return chosen


@routine
def _pick_from_mixture(net: Network, values: Values, scope: int) -> None:
    """Draw for all lanes at once, which costs less than one lane's scan. A path meets a scope once."""
    for lane in range(LANES):
        values.threshold[lane] = uniform(values)
    threshold = load_lanes(values.threshold, 0) * load_lanes(values.scope_mixture, scope * LANES)
    members = net.scope_urn[scope]
    reached, pick = fill_lanes(np.float32(0.0)), fill_lanes(np.int32(NONE))
    for member in range(net.urn_start[members], net.urn_start[members] + net.urn_size[members]):
        product = net.edge_product[member]
        pick = select(reached < threshold, product, pick)
        reached = fma(load_lanes(values.product_value, product * LANES), net.product_share[product], reached)
    if net.is_open:
        pick = select(reached < threshold, NONE, pick)
    store(values.scope_pick, scope * LANES, pick)
    values.scope_round[scope] = values.round


@inline
def draw_product(net: Network, values: Values, lane: int, urn: int) -> tuple[int, int]:
    """Product k with probability proportional to (n_k + alpha * beta_k) * value_k, and its place in the urn.

    The product is a template, or NONE under random partitions, if it is not born yet.
    """
    scope = net.urn_scope[urn]
    threshold = np.float32(uniform(values)) * values.urn_value[urn * LANES + lane]
    threshold -= np.float32(net.scope_alpha[scope]) * values.scope_mixture[scope * LANES + lane]
    if threshold >= 0:
        products, counts = (
            shifted(net.edge_product, net.urn_start[urn]),
            shifted(net.edge_count, net.urn_start[urn]),
        )
        value, size, place = shifted(values.product_value, lane), net.urn_size[urn], 0
        while place < size:
            # Four edges with no branch between them. Those past the end count for nothing.
            one = np.float32(counts[place]) * value[products[place] * LANES]
            two = one + np.float32(counts[place + 1]) * value[products[place + 1] * LANES]
            three = two + np.float32(counts[place + 2]) * value[products[place + 2] * LANES]
            four = three + np.float32(counts[place + 3]) * value[products[place + 3] * LANES]
            hits = (
                (one > threshold) + 2 * (two > threshold) + 4 * (three > threshold) + 8 * (four > threshold)
            )
            if place + lowest_bit(hits) < min(size, place + 4):
                return products[place + lowest_bit(hits)], place + lowest_bit(hits)
            threshold -= four
            place += 4
    if net.is_tree:
        return draw_template(net, scope, uniform(values)), NONE
    if values.scope_round[scope] != values.round:
        _pick_from_mixture(net, values, scope)
    product = values.scope_pick[scope * LANES + lane]
    return product, find_edge(net, urn, product)
