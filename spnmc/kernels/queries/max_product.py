"""Max-product: the likeliest path and missing cells together, with every value held as its log2."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import log2
from spnmc.kernels.base.simd import Vec, fill_lanes, lane_flags, load_lanes, select, shifted, store
from spnmc.kernels.base.struct import CHUNK, HALF, LANES, Float32s, Float64s, Int32s, Struct
from spnmc.kernels.network.nodes import members_of
from spnmc.kernels.network.structs import NONE, ROOT, CellArrays, Network, Rows
from spnmc.kernels.network.student import student_lanes
from spnmc.kernels.passes.predictive import chunk_chances, fill_cells, push_urns, yes_place
from spnmc.kernels.queries.score import load_rows

IMPOSSIBLE = np.float32(-np.inf)


class Completions(Struct):
    """Each row's best completion under the draws so far. Each thread has its own struct."""

    random_state: int  # never drawn from
    log_weight: float  # log2, of the draw being tried
    best: Float64s  # [rows]
    cells: Float32s  # [rows, columns]

    product_best: Float32s  # [products, LANES]
    scope_best: Float32s  # [scopes, LANES] of share * value
    scope_pick: Int32s
    urn_pick: Int32s  # [urns, LANES]
    root_best: Float32s  # [LANES]
    leaf_log: Float32s  # [chunks of one product, CHUNK]
    stack: Int32s  # [columns + real columns + 1] of urns


@inline
def _log2_lanes(weight: float) -> Vec:
    return log2(fill_lanes(np.float32(weight)))


@routine
def _best_of_urn(net: Network, found: Completions, urn: int) -> Vec:
    """The largest (n_k + alpha * beta_k) / (n + alpha) * value_k."""
    scope = net.urn_scope[urn]
    alpha = total = net.scope_alpha[scope]
    best = load_lanes(found.scope_best, scope * LANES) + _log2_lanes(alpha)
    pick = load_lanes(found.scope_pick, scope * LANES)
    for edge in range(net.urn_start[urn], net.urn_start[urn] + net.urn_size[urn]):
        product = net.edge_product[edge]
        total += net.edge_count[edge]
        weight = _log2_lanes(net.edge_count[edge] + alpha * net.product_share[product])
        value = load_lanes(found.product_best, product * LANES) + weight
        best, pick = select(value > best, value, best), select(value > best, product, pick)
    store(found.urn_pick, urn * LANES, pick)
    return best - _log2_lanes(total)


@inline
def _best_of_column(net: Network, rows: Rows, logs: Any, column: int, first: int) -> Vec:
    """A discrete leaf's value: of the cell, or of its likeliest known label where the cell is missing."""
    masks = shifted(rows.feature_mask, 2 * net.column_feature[column])
    if column < net.n_binary:
        yes, no = logs[yes_place(first)], logs[yes_place(first) + HALF]
        return select(lane_flags(masks[0]), yes, select(lane_flags(masks[1]), no, fill_lanes(max(yes, no))))
    n_levels, mode = net.column_feature[column + 1] - net.column_feature[column], IMPOSSIBLE
    for level in range(n_levels - 1):
        mode = max(mode, logs[yes_place(first + level)])
    value = fill_lanes(mode)
    for level in range(n_levels):
        value = select(lane_flags(masks[2 * level]), logs[yes_place(first + level)], value)
    return value


@routine
def _best_of_product(net: Network, rows: Rows, found: Completions, product: int) -> Vec:
    partition, value, feature = net.product_partition[product], fill_lanes(np.float32(0.0)), 0
    for chunk in range(net.product_n_chunks[product]):
        store(found.leaf_log, chunk * CHUNK, log2(chunk_chances(net, product, chunk)))
    for entry in range(net.partition_column_start[partition], net.partition_real_start[partition]):
        column = net.partition_column[entry]
        value += _best_of_column(net, rows, found.leaf_log, column, feature)
        feature += net.column_feature[column + 1] - net.column_feature[column]
    student = shifted(net.leaf_student, 4 * net.product_moment[product])
    for entry in range(net.partition_real_start[partition], net.partition_column_start[partition + 1]):
        x = load_lanes(rows.real_value, (net.partition_column[entry] - net.n_discrete) * LANES)
        value += select(x == x, student_lanes(x, student[0], student[1], student[2], student[3]), student[3])
        student = shifted(student, 4)
    for child in range(net.product_n_urns[product]):
        value += _best_of_urn(net, found, net.product_urn[product] + child)
    return value


@routine
def _best_of_scope(net: Network, rows: Rows, found: Completions, scope: int) -> None:
    members, n_members = members_of(net, scope)
    best, pick = fill_lanes(IMPOSSIBLE), fill_lanes(np.int32(NONE))
    for member in range(n_members):
        product = members[member]
        value = _best_of_product(net, rows, found, product)
        store(found.product_best, product * LANES, value)
        if net.product_share[product] > 0.0:
            value += _log2_lanes(net.product_share[product])
            best, pick = select(value > best, value, best), select(value > best, product, pick)
    store(found.scope_best, scope * LANES, best)
    store(found.scope_pick, scope * LANES, pick)


@kernel
def complete_rows(
    net: Network, table: CellArrays, rows: Rows, found: Completions, first: int, last: int
) -> None:
    """Write every cell of the rows that this draw completes best so far. The caller restores the evidence."""
    for start in range(first, last, LANES):
        load_rows(net, table, rows, start, last)
        for place in range(net.n_ordered):
            _best_of_scope(net, rows, found, net.scope_order[place])
        store(found.root_best, 0, _best_of_urn(net, found, ROOT))
        for lane in range(rows.n_rows):
            value = found.root_best[lane] + found.log_weight
            if value > found.best[start + lane]:
                found.best[start + lane], found.stack[0], height = value, ROOT, 1
                while height:
                    product = found.urn_pick[found.stack[height - 1] * LANES + lane]
                    fill_cells(
                        net, found, product, shifted(found.cells, (start + lane) * net.n_columns), True
                    )
                    height = push_urns(net, product, found.stack, height - 1)
