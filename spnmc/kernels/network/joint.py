"""A joint leaf: one multivariate Student t over d real cells, of which any may be missing.

With r = x - centre on the o observed cells, P the inverse of the leaf's *spread*, and M the missing cells,

    q = r' P r - g' inverse(P_MM) g,   where g = (P r)_M
    log p(x) = norm[o] - log det(P_MM) / 2 - (dof + o) / 2 * log(1 + q)

A leaf is two stretches of `leaf_room(d)` numbers. In float64: dof, norm[d + 1] (as log2), centre[d] and
P[d, d]. In float32 its *root*: the triangular W with W' W = P, two rows at a time, for rows with no hole.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import LOG2_E, log2_of_one_plus, precise_log
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    load_lanes,
    load_quad,
    lowest_bit,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
    to_float64,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.structs import JOINT_STRIDE, JointWork, joint_room

ZERO = np.float32(0.0)
SMALLEST_VARIANCE, SMALLEST_PRECISION = 1e-12, 1e-30

leaf_room = inline(joint_room)


@inline
def centre_of(leaf: Any, size: int) -> Any:
    return shifted(leaf, size + 2)


@inline
def precision_of(leaf: Any, size: int) -> Any:
    return shifted(leaf, 2 * size + 2)


@inline
def row_of(matrix: Any, row: int) -> Any:
    return shifted(matrix, row * JOINT_STRIDE)


@inline
def add_scaled(target: Any, source: Any, factor: float, length: int) -> None:
    """target[:length] += factor * source[:length], and so for up to three more."""
    place = 0
    while place < length:
        store(target, place, fma(load_quad(source, place), factor, load_quad(target, place)))
        place += 4


@routine
def eliminate(matrix: Any, size: int, width: int, floor: float) -> None:
    """Factor the upper triangle in place as L D L', leaving D L'. Columns past `size` become inverse(L) b."""
    for pivot in range(size):
        row = row_of(matrix, pivot)
        if not row[pivot] > floor:  # only rounding is left, which would grow with each step
            for column in range(pivot, size):
                row[column] = floor * (column == pivot)
        inverse = -1.0 / row[pivot]
        for below in range(pivot + 1, size):
            add_scaled(
                shifted(row_of(matrix, below), below),
                shifted(row, below),
                row[below] * inverse,
                width - below,
            )


@inline
def pivot_terms(matrix: Any, n_pivots: int, column: int) -> tuple[float, float]:
    """Of the first pivots of an eliminated matrix A: log2 det A, and b' inverse(A) b for a column b."""
    determinant, logarithm, square = 1.0, 0.0, 0.0
    for pivot in range(n_pivots):
        row = row_of(matrix, pivot)
        determinant *= row[pivot]
        square += row[column] * row[column] / row[pivot]
        if not 1e-200 < determinant < 1e200:
            determinant, logarithm = 1.0, logarithm + math.log2(determinant)
    return logarithm + math.log2(determinant), square


@inline
def log_norm(dof: float, n_observed: int) -> float:
    """log2 of Gamma((dof + o) / 2) / (Gamma(dof / 2) * pi**(o / 2))"""
    ratio = math.lgamma(0.5 * (dof + n_observed)) - math.lgamma(0.5 * dof)
    return LOG2_E * (ratio - 0.5 * n_observed * math.log(math.pi))


@routine
def write_leaf(work: JointWork, size: int, dof: float, leaf: Any, root: Any, for_holes: bool) -> None:
    """All but the centre, from the spread in `work.joint_matrix`. Only `for_holes` is P written."""
    matrix, inverse = work.joint_matrix, work.joint_inverse
    eliminate(matrix, size, size, SMALLEST_VARIANCE)
    for i in range(size):
        row = row_of(inverse, i)
        for j in range(size + 4):
            row[j] = j == i
        for k in range(i):
            above = row_of(matrix, k)
            add_scaled(row, row_of(inverse, k), -above[i] / above[k], k + 1)
    for i in range(size):
        row, scale = row_of(inverse, i), 1.0 / math.sqrt(row_of(matrix, i)[i])
        pair = shifted(root, (i & ~1) * ((i >> 1) + 1) + (i & 1))
        for j in range(min((i | 1) + 1, size)):
            row[j] *= scale
            pair[2 * j] = row[j]
    half_log_det = 0.5 * pivot_terms(matrix, size, 0)[0]
    leaf[0] = dof
    for n_observed in range(0 if for_holes else size, size + 1):
        leaf[1 + n_observed] = log_norm(dof, n_observed) - half_log_det
    precision = precision_of(leaf, size)
    for i in range(size if for_holes else 0):
        row = row_of(matrix, i)
        for j in range(i + 4):
            row[j] = 0.0
        for k in range(i, size):
            add_scaled(row, row_of(inverse, k), row_of(inverse, k)[i], i + 1)
        for j in range(i + 1):
            precision[i * size + j] = precision[j * size + i] = row[j]


@routine
def load_joint_cells(work: JointWork, reals: Any, cells: Any, first_real: int, size: int) -> None:
    """Take these cells of a tile's [real cells, LANES], for all the leaves of one partition."""
    work.joint_size, work.joint_holed_lanes = size, 0
    store(work.joint_holes, 0, fill_lanes(np.int64(0)))
    for place in range(size):
        x = load_lanes(reals, (cells[place] - first_real) * LANES)
        store(work.joint_cell, place * LANES, x)
        work.joint_holed_lanes |= to_bits(x == x) ^ (2**LANES - 1)
        holes = load_lanes(work.joint_holes, 0)
        store(work.joint_holes, 0, select(x == x, holes, holes + (1 << place)))


@inline
def _whole_lanes(work: JointWork, leaf: Any, root: Any) -> Vec:
    size = work.joint_size
    centre, gaps, square = centre_of(leaf, size), work.joint_gap, fill_lanes(ZERO)
    for place in range(size):
        store(gaps, place * LANES, load_lanes(work.joint_cell, place * LANES) - centre[place])
    for row in range(0, size, 2):
        first = second = fill_lanes(ZERO)
        for place in range(min(row + 2, size)):
            gap = load_lanes(gaps, place * LANES)
            first, second = fma(gap, root[2 * place], first), fma(gap, root[2 * place + 1], second)
        square, root = fma(first, first, fma(second, second, square)), shifted(root, 2 * row + 4)
    return fma(log2_of_one_plus(square), -0.5 * (leaf[0] + size), leaf[1 + size])


@routine
def pull_lanes(work: JointWork, leaf: Any) -> None:
    """Into `work`: P r, and r' P r. In float64, since most of it cancels when a cell is summed out."""
    size = work.joint_size
    centre, gaps, square = centre_of(leaf, size), work.joint_wide_gap, fill_lanes(0.0)
    for place in range(size):
        x = load_lanes(work.joint_cell, place * LANES)
        store(gaps, place * LANES, select(x == x, to_float64(x) - centre[place], 0.0))
    for row in range(size):
        precision, pull = shifted(precision_of(leaf, size), row * size), fill_lanes(0.0)
        for place in range(size):
            pull = fma(load_lanes(gaps, place * LANES), precision[place], pull)
        store(work.joint_pull, row * LANES, pull)
        square = fma(pull, load_lanes(gaps, row * LANES), square)
    store(work.joint_square, 0, square)


@inline
def eliminate_holes(work: JointWork, leaf: Any, lane: int) -> int:
    """After `pull_lanes`: list a lane's holes in `joint_order`, eliminate [P_MM, g], and count them."""
    size, holes, order, n_holes = work.joint_size, work.joint_holes[lane], work.joint_order, 0
    while holes:
        order[n_holes], holes, n_holes = lowest_bit(holes), holes & (holes - 1), n_holes + 1
    for i in range(n_holes):
        row, precision = row_of(work.joint_matrix, i), shifted(precision_of(leaf, size), order[i] * size)
        for j in range(i, n_holes):
            row[j] = precision[order[j]]
        row[n_holes] = work.joint_pull[order[i] * LANES + lane]
    eliminate(work.joint_matrix, n_holes, n_holes + 1, SMALLEST_PRECISION)
    return n_holes


@routine
def _holed_lanes(work: JointWork, leaf: Any, root: Any) -> Vec:
    size, lanes, density = work.joint_size, work.joint_holed_lanes, work.joint_density
    pull_lanes(work, leaf)
    store(density, 0, fill_lanes(0.0))
    store(density, LANES, fill_lanes(0.0))
    while lanes:
        lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
        n_holes = eliminate_holes(work, leaf, lane)
        log_det, explained = pivot_terms(work.joint_matrix, n_holes, n_holes)
        work.joint_square[lane] = max(work.joint_square[lane] - explained, 0.0)
        density[lane] = leaf[1 + size - n_holes] - 0.5 * log_det
        density[LANES + lane] = -0.5 * LOG2_E * (leaf[0] + size - n_holes)
    logarithm = precise_log(load_lanes(work.joint_square, 0) + 1.0)
    holed = to_float32(fma(logarithm, load_lanes(density, LANES), load_lanes(density, 0)))
    if work.joint_holed_lanes == 2**LANES - 1:
        return holed
    return select(load_lanes(work.joint_holes, 0) == 0, _whole_lanes(work, leaf, root), holed)


@inline
def joint_lanes(work: JointWork, leaf: Any, root: Any) -> Vec:
    """log2 of the density of each lane's observed cells, after `load_joint_cells`."""
    if work.joint_holed_lanes:
        return _holed_lanes(work, leaf, root)
    return _whole_lanes(work, leaf, root)
