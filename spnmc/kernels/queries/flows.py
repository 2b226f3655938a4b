"""The backward pass: what a mixture expects of each missing cell.

A node's *flow* is the probability, given the row, that the row's path visits it. A missing cell's
distribution is the sum over its column's leaves of flow * leaf. Flipping an observed binary cell multiplies
the row's probability by the sum of flow * leaf(new value) / leaf(old value).
"""

import math

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import maximum
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    load_lanes,
    select,
    shifted,
    store,
    swap_halves,
    to_bits,
    to_float64,
)
from spnmc.kernels.base.struct import CHUNK, HALF, LANES, Float32s, Float64s, Int32s, Struct
from spnmc.kernels.network.nodes import members_of
from spnmc.kernels.network.structs import NONE, ROOT, CellArrays, Network, Rows, Values
from spnmc.kernels.passes.predictive import chunk_chances
from spnmc.kernels.passes.upward import upward
from spnmc.kernels.queries.score import load_rows

NEGLIGIBLE = 1e-14  # a smaller flow is 0: its product is skipped, and no subnormal number slows the pass
ZERO = np.float32(0.0)


class Flows(Struct):
    """Averages over the draws so far, each weighted by weight * p(row). Each thread has its own struct."""

    log_weight: float  # of the draw being added
    log_total: Float64s  # [tiles, LANES] log p(row) under the draws so far
    wants_odds: int  # `chance` is to sum a binary leaf's odds of each value, missing or not
    n_slots: int
    feature_slot: Int32s  # [features + 1, (yes, no)]; NONE if not wanted
    chance: Float32s  # [tiles, slots, LANES]
    n_real_slots: int
    real_slot: Int32s  # [real columns]
    moment: Float64s  # [tiles, real slots, (flow, mean, square), LANES]

    product_pull: Float32s  # [products, LANES] flow / value, from counted edges; 0 between passes
    scope_pull: Float32s  # [scopes, LANES] the same for the shared mixture
    n_wanted: int  # of one partition's cells
    wanted_place: Int32s  # among its chunks
    wanted_slot: Int32s
    leaf_chance: Float32s  # [chunks of one product, CHUNK]
    kept: Float32s  # [LANES] the earlier draws' part
    root_flow: Float32s  # [LANES]


@inline
def _add(array: Float32s, node: int, weight: Vec, factor: Vec) -> None:
    store(array, node * LANES, fma(weight, factor, load_lanes(array, node * LANES)))


@inline
def _pass_down(net: Network, values: Values, flows: Flows, urn: int, flow: Vec) -> None:
    """Share an urn's flow between its edges and its scope's mixture, in proportion to what they gave it."""
    pull = select(flow > 0.0, flow / load_lanes(values.urn_value, urn * LANES), 0.0)
    first, scope = net.urn_start[urn], net.urn_scope[urn]
    for edge in range(first, first + net.urn_size[urn]):
        _add(flows.product_pull, net.edge_product[edge], pull, np.float32(net.edge_count[edge]))
    if net.in_tree_model:
        # Each urn has a scale of its own, so the templates take what the edges leave.
        for edge in range(first, first + net.urn_size[urn]):
            value = load_lanes(values.product_value, net.edge_product[edge] * LANES)
            flow -= pull * value * net.edge_count[edge]
        _add(flows.scope_pull, scope, maximum(flow, fill_lanes(ZERO)), 1.0)
    else:
        _add(flows.scope_pull, scope, pull, net.scope_alpha[scope])


@routine
def _list_wanted(net: Network, rows: Rows, flows: Flows, partition: int) -> None:
    """The partition's wanted features that are missing in some lane, or all of them for odds."""
    first, n_wanted = net.partition_chunk_start[partition], 0
    for chunk in range(first, net.partition_chunk_start[partition + 1]):
        for lane in range(HALF):
            feature = net.chunk_feature[chunk * HALF + lane]
            if flows.wants_odds or ~(rows.feature_mask[2 * feature] | rows.feature_mask[2 * feature + 1]):
                for half in range(2):
                    flows.wanted_place[n_wanted] = (chunk - first) * CHUNK + half * HALF + lane
                    flows.wanted_slot[n_wanted] = slot = flows.feature_slot[2 * feature + half]
                    n_wanted += slot != NONE
    flows.n_wanted = n_wanted


@inline
def _add_chances(net: Network, flows: Flows, tile: int, product: int, flow: Vec) -> None:
    n_wanted, chance = flows.n_wanted, shifted(flows.chance, tile * flows.n_slots * LANES)
    for chunk in range(flows.wanted_place[0] // CHUNK, flows.wanted_place[n_wanted - 1] // CHUNK + 1):
        chances = chunk_chances(net, product, chunk)
        if flows.wants_odds:
            chances = chances / swap_halves(chances)
        store(flows.leaf_chance, chunk * CHUNK, chances)
    for wanted in range(n_wanted):
        _add(chance, flows.wanted_slot[wanted], flow, flows.leaf_chance[flows.wanted_place[wanted]])


@inline
def _add_moments(net: Network, rows: Rows, flows: Flows, tile: int, product: int, flow: Vec) -> None:
    """A Student t of d degrees has the variance 1 / (sharpness * (d - 2)), with d counted as 3 or more."""
    partition, weight = net.product_partition[product], to_float64(flow)
    student = shifted(net.leaf_student, 4 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        real = net.partition_column[entry] - net.n_discrete
        x = load_lanes(rows.real_value, real * LANES)
        if flows.real_slot[real] != NONE and to_bits(x == x) != 2**LANES - 1:
            moment = shifted(flows.moment, 3 * (tile * flows.n_real_slots + flows.real_slot[real]) * LANES)
            centre, variance = np.float64(student[0]), 1.0 / (student[1] * max(2.0 * student[2] - 3.0, 1.0))
            _add(moment, 0, weight, 1.0)
            _add(moment, 1, weight, centre)
            _add(moment, 2, weight, centre * centre + variance)
        student = shifted(student, 4)


@routine
def _backward_scope(net: Network, rows: Rows, values: Values, flows: Flows, tile: int, scope: int) -> None:
    shared = load_lanes(flows.scope_pull, scope * LANES)
    store(flows.scope_pull, scope * LANES, fill_lanes(ZERO))
    members, n_members = members_of(net, scope)
    partition, n_children = NONE, 0
    for member in range(n_members):
        product = members[member]
        flow = fma(shared, net.product_share[product], load_lanes(flows.product_pull, product * LANES))
        store(flows.product_pull, product * LANES, fill_lanes(ZERO))
        if not (net.in_tree_model and net.product_is_template[product]):
            flow *= load_lanes(values.product_value, product * LANES)
        if not to_bits(flow > NEGLIGIBLE):
            continue
        flow = select(flow > NEGLIGIBLE, flow, 0.0)
        if net.product_partition[product] != partition:
            partition = net.product_partition[product]
            n_children = net.product_n_urns[product]
            _list_wanted(net, rows, flows, partition)
        if flows.n_wanted:
            _add_chances(net, flows, tile, product, flow)
        if flows.n_real_slots:
            _add_moments(net, rows, flows, tile, product, flow)
        for child in range(n_children):
            _pass_down(net, values, flows, net.product_urn[product] + child, flow)


@routine
def _make_way(values: Values, flows: Flows, tile: int) -> None:
    """Give the new draw its part of each row, as the root's flow, and shrink the averages to the rest."""
    for lane in range(LANES):
        old, new = flows.log_total[tile * LANES + lane], values.log_prob[lane] + flows.log_weight
        odds = math.exp(-abs(old - new))
        flows.log_total[tile * LANES + lane] = max(old, new) + math.log(1.0 + odds)
        smaller = odds / (1.0 + odds) if odds > NEGLIGIBLE else 0.0
        flows.root_flow[lane] = 1.0 - smaller if new > old else smaller
        flows.kept[lane] = smaller if new > old else 1.0 - smaller
    kept = load_lanes(flows.kept, 0)
    for slot in range(tile * flows.n_slots, (tile + 1) * flows.n_slots):
        store(flows.chance, slot * LANES, load_lanes(flows.chance, slot * LANES) * kept)
    for slot in range(3 * tile * flows.n_real_slots, 3 * (tile + 1) * flows.n_real_slots):
        store(flows.moment, slot * LANES, load_lanes(flows.moment, slot * LANES) * to_float64(kept))


@kernel
def expect_rows(
    net: Network, table: CellArrays, rows: Rows, values: Values, flows: Flows, first: int, last: int
) -> None:
    """Add one draw to the averages of rows first (which starts a tile) to last."""
    for start in range(first, last, LANES):
        load_rows(net, table, rows, start, last)
        upward(net, rows, 0, values)
        _make_way(values, flows, start // LANES)
        root_flow = load_lanes(flows.root_flow, 0)
        if to_bits(root_flow > 0.0):
            _pass_down(net, values, flows, ROOT, root_flow)
            for place in range(net.n_ordered - 1, -1, -1):
                _backward_scope(net, rows, values, flows, start // LANES, net.scope_order[place])
