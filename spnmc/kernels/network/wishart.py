"""The counts behind a joint leaf: a Gaussian under a Normal-Inverse-Wishart prior, integrated out.

Its prior is (kappa, nu, mean, scale). With n rows of sum s and sum of squares Q, the posterior has
kappa + n, nu + n, centre = (kappa mean + s) / (kappa + n), and
scale + Q + kappa mean mean' - (kappa + n) centre centre'.

A missing cell is counted as its *fill*, which is part of the chain's state. A row's move sums its fills
out, and then draws them again.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import gamma_variate, normal
from spnmc.kernels.base.simd import shifted
from spnmc.kernels.network.joint import (
    SMALLEST_VARIANCE,
    add_scaled,
    centre_of,
    eliminate,
    log_norm,
    pivot_terms,
    row_of,
    write_leaf,
)
from spnmc.kernels.network.rows import real_place
from spnmc.kernels.network.spread import judge_spread, write_spread
from spnmc.kernels.network.structs import Network, Rows


@inline
def _cells_of(net: Network, product: int) -> tuple[Any, int]:
    partition = net.product_partition[product]
    return shifted(net.partition_column, net.partition_real_start[partition]), net.partition_joint[partition]


@inline
def prior_of(net: Network, product: int) -> Any:
    return shifted(net.joint_prior, net.partition_prior_start[net.product_partition[product]])


@inline
def _fills_of(net: Network, rows: Rows, slot: int) -> Any:
    """By cell, of which only the real ones have a place."""
    return shifted(net.real_fill, rows.row[slot] * (net.n_columns - net.n_discrete) - net.n_discrete)


@routine
def count_joint(net: Network, rows: Rows, slot: int, product: int, sign: float) -> None:
    (cells, size), values = _cells_of(net, product), net.joint_vector
    moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
    cross = shifted(net.leaf_cross, net.product_joint[product])
    if moment[0] + sign == 0.0:  # an emptied leaf starts again from exact zeros, whatever rounding left
        for place in range(3 * size):
            moment[place] = 0.0
        for place in range(size * size):
            cross[place] = 0.0
        return
    for place in range(size):
        cell = rows.real_value[real_place(net, slot, cells[place])]
        values[place] = x = np.float64(cell if cell == cell else _fills_of(net, rows, slot)[cells[place]])
        moment[3 * place] += sign
        moment[3 * place + 1] += sign * x
        moment[3 * place + 2] += sign * x * x
    for place in range(size, size + 4):
        values[place] = 0.0
    for i in range(size - 1):
        add_scaled(shifted(cross, i * size + i + 1), shifted(values, i + 1), sign * values[i], size - i - 1)


@routine
def _predict(net: Network, product: int) -> float:
    """The Student t of the next row, with its cells in `joint_order`. Returns its degrees of freedom.

    Its centre goes into `joint_vector`, and its spread, scale * (kappa + 1) / kappa, into `joint_matrix`.
    """
    size, prior, order = _cells_of(net, product)[1], prior_of(net, product), net.joint_order
    moment = shifted(net.leaf_moment, 3 * net.product_moment[product])
    cross = shifted(net.leaf_cross, net.product_joint[product])
    mean, scale, centre = shifted(prior, 2), shifted(prior, 2 + size), net.joint_vector
    kappa = prior[0] + moment[0]
    widening = (kappa + 1.0) / kappa
    for i in range(size):
        centre[i] = (prior[0] * mean[order[i]] + moment[3 * order[i] + 1]) / kappa
    for i in range(size):
        row, a = row_of(net.joint_matrix, i), order[i]
        of_mean, of_centre = prior[0] * mean[a], kappa * centre[i]
        for j in range(i, size):
            b = order[j]
            squares = moment[3 * a + 2] if i == j else cross[min(a, b) * size + max(a, b)]
            row[j] = widening * (scale[a * size + b] + (squares + of_mean * mean[b] - of_centre * centre[j]))
    return prior[1] + moment[0] - size + 1.0


@inline
def predict_in_order(net: Network, product: int) -> float:
    for place in range(_cells_of(net, product)[1]):
        net.joint_order[place] = place
    return _predict(net, product)


@routine
def refresh_joint(net: Network, product: int) -> None:
    size, dof = _cells_of(net, product)[1], predict_in_order(net, product)
    leaf = shifted(net.leaf_joint, net.product_joint[product])
    for place in range(size):
        centre_of(leaf, size)[place] = net.joint_vector[place]
    root, spread = (
        shifted(net.leaf_root, net.product_joint[product]),
        shifted(net.leaf_spread, net.product_joint[product]),
    )
    if net.has_fills:
        write_spread(net, size, dof, spread)
    write_leaf(net, size, dof, leaf, root, False)
    if net.has_fills and not judge_spread(net, size, spread):
        write_leaf(net, size, predict_in_order(net, product), leaf, root, True)


@routine
def weigh_joint(net: Network, rows: Rows, slot: int, product: int, refill: bool) -> float:
    """log2 of the density of the row's observed cells, given the leaf's other rows. It can draw the rest."""
    (cells, size), order, matrix = _cells_of(net, product), net.joint_order, net.joint_matrix
    n_observed, n_holes = 0, 0
    for place in range(size):
        x = rows.real_value[real_place(net, slot, cells[place])]
        order[n_observed if x == x else size - 1 - n_holes] = place
        n_observed, n_holes = n_observed + (x == x), n_holes + (x != x)
    dof, n_pivots = _predict(net, product), size if refill else n_observed
    for i in range(n_pivots):
        x = rows.real_value[real_place(net, slot, cells[order[i]])]
        row_of(matrix, i)[n_pivots] = x - net.joint_vector[i] if i < n_observed else 0.0
    eliminate(matrix, n_pivots, n_pivots + 1, SMALLEST_VARIANCE)
    log_det, square = pivot_terms(matrix, n_observed, n_pivots)
    if refill and n_holes:
        # The rest is a Student t too: x = centre + L y, with y known for the observed cells.
        width = math.sqrt((1.0 + square) / (2.0 * gamma_variate(net, 0.5 * (dof + n_observed))))
        for i in range(n_observed, size):
            row_of(matrix, i)[size] = width * normal(net) * math.sqrt(row_of(matrix, i)[i])
            fill = net.joint_vector[i]
            for k in range(i + 1):
                above = row_of(matrix, k)
                fill += above[i] / above[k] * above[size]
            _fills_of(net, rows, slot)[cells[order[i]]] = fill
    return log_norm(dof, n_observed) - 0.5 * (log_det + (dof + n_observed) * math.log2(1.0 + square))


@routine
def redraw_fills(net: Network, rows: Rows, slot: int, product: int) -> None:
    """A Gibbs step for a row that stays in its product."""
    (cells, size), is_whole = _cells_of(net, product), True
    for place in range(size):
        x = rows.real_value[real_place(net, slot, cells[place])]
        is_whole &= x == x
    if not is_whole:
        count_joint(net, rows, slot, product, -1.0)
        weigh_joint(net, rows, slot, product, True)
        count_joint(net, rows, slot, product, 1.0)
        net.product_is_stale[product] = 1


@routine
def joint_log_normaliser(net: Network, product: int) -> float:
    """A leaf's evidence is this, less that of a leaf with no rows, less a term that no prior changes."""
    size, dof = _cells_of(net, product)[1], predict_in_order(net, product)
    kappa = prior_of(net, product)[0] + net.leaf_moment[3 * net.product_moment[product]]
    eliminate(net.joint_matrix, size, size, SMALLEST_VARIANCE)
    log_det = math.log(2.0) * pivot_terms(net.joint_matrix, size, 0)[0] - size * math.log1p(1.0 / kappa)
    total = -0.5 * ((dof + size - 1.0) * log_det + size * math.log(kappa))
    for place in range(size):
        total += math.lgamma(0.5 * (dof + place))
    return total
