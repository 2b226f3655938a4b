"""The upward pass over a circuit, in float32.

Every scale is a whole power of two, so rescaling never rounds: a row gets the same bits from the quick way
through a scope as from the careful one, and alone as among other rows.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import ROUNDER, exp2_near_zero, maximum, precise_log, split
from spnmc.kernels.base.simd import (
    Vec,
    fill_lanes,
    fma,
    lane_places,
    load_lanes,
    load_quad,
    reinterpret,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
    to_float64,
)
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.leaves import evaluate_leaves
from spnmc.kernels.queries.nodes import children_of, members_of, partitions_of, products_of, sum_of
from spnmc.kernels.queries.short_cuts import (
    bundles_of,
    copy_blank_scope,
    copy_blank_sums,
    mark_blank,
    total_bundle,
)
from spnmc.kernels.queries.structs import BUNDLE, RUN, Bundles, CircuitArrays, Pass, Tiles
from spnmc.kernels.queries.tiles import holes_of
from spnmc.kernels.queries.vectors import (
    IMPOSSIBLE,
    ZERO,
    blanks_at,
    bundles_at,
    fma_one,
    largest,
    power_of_two,
    rounded,
    run_of_products,
)

QUICK_CHILDREN = 5  # with more, some lane would leave the safe range too often


@inline
def width_for(circuit: CircuitArrays, tiles: Tiles) -> int:
    return 1 if tiles.n_rows == 1 and not circuit.is_tree else LANES


@inline
def _exponents(circuit: CircuitArrays, values: Pass, scope: int) -> Any:
    """To be indexed by product. Only a tree needs them once their scope is done."""
    return shifted(
        values.product_exponent, 0 if circuit.is_tree else -products_of(circuit, scope)[0] * values.width
    )


@inline
def _add_edges(circuit: CircuitArrays, values: Pass, node: int, value: Vec) -> Vec:
    for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
        child = load_lanes(values.product_value, circuit.edge_product[edge] * LANES)
        value = fma(child, circuit.edge_weight[edge], value)
    return value


@inline
def _sum_lanes(circuit: CircuitArrays, values: Pass, scope: int, node: int) -> Vec:
    if values.scope_is_blank[scope]:
        return fill_lanes(blanks_at(circuit.blanks).sum_value[node])
    rest = load_lanes(values.scope_mixture, scope * LANES) * circuit.sum_rest[node]
    return _add_edges(circuit, values, node, rest)


@inline
def _set_scope(values: Pass, scope: int, scale: Vec, peak: Vec, mixture: Vec) -> None:
    store(values.scope_scale, scope * LANES, scale)
    store(values.scope_peak, scope * LANES, peak)
    store(values.scope_mixture, scope * LANES, mixture)


@inline
def _end_run(values: Pass, scope: int, run: Vec) -> Vec:
    store(values.scope_mixture, scope * LANES, load_lanes(values.scope_mixture, scope * LANES) + run)
    return fill_lanes(ZERO)


@routine
def _quick_scope(circuit: CircuitArrays, values: Pass, scope: int, partition: int) -> bool:
    """Take the scale from the leaves and the children's peaks, so that one loop does the rest.

    No value then passes 1. False if in some lane they are all so small that underflow could matter.
    """
    (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
    exponents, top = values.product_exponent, load_lanes(values.product_exponent, 0)
    for member in range(1, n):
        top = maximum(top, load_lanes(exponents, member * LANES))
    top, peaks, scale = rounded(top + 0.5), fill_lanes(ZERO), fill_lanes(ZERO)
    for child in range(n_children):
        peaks += load_lanes(values.scope_peak, children[child] * LANES)
        scale += load_lanes(values.scope_scale, children[child] * LANES)
    store(values.scope_scale, scope * LANES, top + peaks + scale)
    store(values.spare, 0, top + peaks + ROUNDER)
    if to_bits(peaks < -100.0):
        return False
    run = peak = fill_lanes(ZERO)
    store(values.scope_mixture, scope * LANES, run)
    for member in range(n):
        exponent = load_lanes(exponents, member * LANES)
        whole = exponent + ROUNDER
        shift = reinterpret(whole) - reinterpret(load_lanes(values.spare, 0))
        value = exp2_near_zero(exponent - (whole - ROUNDER))
        value = reinterpret(reinterpret(value) + (select(shift > -100, shift, -100) << 23))
        node = circuit.partition_sum_start[partition] + member
        for child in range(n_children):
            factor = _sum_lanes(circuit, values, children[child], node)
            if values.keeps_sums:
                store(values.sum_value, node * LANES, factor)
            value, node = value * factor, node + n
        store(values.product_value, (first + member) * LANES, value)
        run, peak = fma(value, circuit.product_share[first + member], run), maximum(peak, value)
        if member % RUN == RUN - 1:
            run = _end_run(values, scope, run)
    _end_run(values, scope, run)
    store(values.scope_peak, scope * LANES, to_float32((reinterpret(peak) >> 23) - 126))
    return to_bits(peak > 2.0**-25) == 2**LANES - 1


@routine
def _tree_sum(circuit: CircuitArrays, values: Pass, scope: int, node: int) -> Vec:
    """Bring the sum's own products to a scale of its own, which is returned."""
    first, last = circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]
    scale = shared_scale = load_lanes(values.scope_scale, scope * LANES)
    for edge in range(first, last):
        scale = maximum(scale, load_lanes(values.product_exponent, circuit.edge_product[edge] * LANES))
    rest = power_of_two(shared_scale - scale) * circuit.sum_rest[node]
    store(values.sum_rest, node * LANES, rest)
    value = rest * load_lanes(values.scope_mixture, scope * LANES)
    for edge in range(first, last):
        place = circuit.edge_product[edge] * LANES
        child = power_of_two(load_lanes(values.product_exponent, place) - scale)
        child *= load_lanes(values.product_value, place)
        store(values.product_value, place, child)
        value = fma(child, circuit.edge_weight[edge], value)
    store(values.sum_value, node * LANES, value)
    return scale


@routine
def _write_sums(circuit: CircuitArrays, values: Pass, scope: int, first: int, last: int) -> None:
    """These sums, all over one scope of a DAG."""
    if values.scope_is_blank[scope]:
        copy_blank_sums(circuit, values, first, last)
        return
    if values.width > 1:
        for node in range(first, last):
            store(values.sum_value, node * LANES, _sum_lanes(circuit, values, scope, node))
        return
    mixture, products, weights = (
        values.scope_mixture[scope * LANES],
        circuit.edge_product,
        circuit.edge_weight,
    )
    for node in range(first, last):
        value = mixture * circuit.sum_rest[node]
        for edge in range(circuit.sum_edge_start[node], circuit.sum_edge_start[node + 1]):
            value = fma_one(values.product_value[products[edge]], weights[edge], value)
        values.sum_value[node] = value


@routine
def _write_bundles(bundles: Bundles, values: Pass, scope: int, entry: int) -> None:
    """`_write_sums` for a lone row, and for one entry of `partition_child`."""
    mixture, (first, last) = values.scope_mixture[scope * LANES], bundles_of(bundles, entry)
    for bundle in range(first, last):
        rest = shifted(bundles.slot_rest, bundle * BUNDLE)
        low, high = load_quad(rest, 0) * mixture, load_quad(rest, 4) * mixture
        total_bundle(bundles, bundle, low, high, values.product_value, values.sum_value, values.spare)


@routine
def _multiply(circuit: CircuitArrays, values: Pass, partition: int, exponents: Any) -> None:
    """Leave each member as a mantissa, and a whole exponent in place of its leaves'."""
    (first, n), (children, n_children) = members_of(circuit, partition), children_of(circuit, partition)
    width, scale = values.width, fill_lanes(ZERO)
    for child in range(0 if circuit.is_tree else n_children):
        node = sum_of(circuit, partition, 0, child)
        if width == 1 and n >= BUNDLE and circuit.bundles and not values.scope_is_blank[children[child]]:
            entry = circuit.partition_child_start[partition] + child
            _write_bundles(bundles_at(circuit.bundles), values, children[child], entry)
        else:
            _write_sums(circuit, values, children[child], node, node + n)
        scale += load_lanes(values.scope_scale, children[child] * LANES)
    for member in range(0, n, LANES // width):
        exponent = load_lanes(exponents, member * width)
        whole = rounded(exponent)
        mantissa = exp2_near_zero(exponent - whole)
        for child in range(n_children):
            node = sum_of(circuit, partition, member, child)
            if circuit.is_tree:
                whole += _tree_sum(circuit, values, children[child], node)
            mantissa, carry = split(mantissa * load_lanes(values.sum_value, node * width))
            whole += carry
        store(values.product_value, (first + member) * width, mantissa)
        store(exponents, member * width, whole + scale)


@routine
def _mix_lanes(circuit: CircuitArrays, values: Pass, scope: int, exponents: Any) -> None:
    """Bring the products of the shared mixture to one scale, and sum them."""
    (first, last), scale, run = products_of(circuit, scope), fill_lanes(IMPOSSIBLE), fill_lanes(ZERO)
    for product in range(first, last):
        if not circuit.is_tree or circuit.product_share[product]:
            scale = maximum(scale, load_lanes(exponents, product * LANES))
    _set_scope(values, scope, scale, fill_lanes(np.float32(1.0)), run)
    for product in range(first, last):
        if not circuit.is_tree or circuit.product_share[product]:
            value = power_of_two(load_lanes(exponents, product * LANES) - scale)
            value *= load_lanes(values.product_value, product * LANES)
            store(values.product_value, product * LANES, value)
            run = fma(value, circuit.product_share[product], run)
        if (product - first) % RUN == RUN - 1:
            run = _end_run(values, scope, run)
    _end_run(values, scope, run)


@inline
def _run_total(value: Any, share: Any, n: int) -> Any:
    run = ZERO
    for place in range(n):
        run = fma_one(value[place], share[place], run)
    return run


@routine
def _mix_lone_row(circuit: CircuitArrays, values: Pass, scope: int, exponents: Any) -> None:
    (first, last), scales, mixture = products_of(circuit, scope), fill_lanes(IMPOSSIBLE), ZERO
    for product in range(first, last, LANES):
        scales = select(
            lane_places() < last - product, maximum(scales, load_lanes(exponents, product)), scales
        )
    scale = fill_lanes(largest(scales))
    for product in range(first, last, LANES):
        value = power_of_two(load_lanes(exponents, product) - scale) * load_lanes(
            values.product_value, product
        )
        store(values.product_value, product, value)
    found, shares, rest = values.product_value, circuit.product_share, last - (last - first) % RUN
    for product in range(first, rest, RUN):
        mixture += run_of_products(shifted(found, product), shifted(shares, product))
    mixture += _run_total(shifted(found, rest), shifted(shares, rest), last - rest)
    _set_scope(values, scope, scale, fill_lanes(np.float32(1.0)), fill_lanes(mixture))


@routine
def _evaluate_scope(circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass, scope: int) -> None:
    (first, last), exponents = partitions_of(circuit, scope), _exponents(circuit, values, scope)
    may_be_quick = values.width > 1 and not circuit.is_tree and last == first + 1
    for partition in range(first, last):
        own = shifted(exponents, members_of(circuit, partition)[0] * values.width)
        evaluate_leaves(circuit, tiles, tile, values, partition, own)
        is_quick = may_be_quick and children_of(circuit, partition)[1] <= QUICK_CHILDREN
        if is_quick and _quick_scope(circuit, values, scope, partition):
            return
        _multiply(circuit, values, partition, own)
    if values.width > 1:
        _mix_lanes(circuit, values, scope, exponents)
    else:
        _mix_lone_row(circuit, values, scope, exponents)


@inline
def upward(circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass) -> None:
    """Evaluate the circuit on a loaded tile, up to each row's `log_prob`."""
    mark_blank(circuit, values, holes_of(tiles, tile), 2**LANES - 1)
    upward_marked(circuit, tiles, tile, values)


@routine
def upward_marked(circuit: CircuitArrays, tiles: Tiles, tile: int, values: Pass) -> None:
    """After `mark_blank`."""
    values.width, root, node = width_for(circuit, tiles), circuit.n_scopes - 1, circuit.root_sum
    for scope in range(circuit.n_scopes):
        if values.scope_is_blank[scope]:
            copy_blank_scope(circuit, values, scope)
        else:
            _evaluate_scope(circuit, tiles, tile, values, scope)
    scale = load_lanes(values.scope_scale, root * LANES)
    if circuit.is_tree:
        scale = _tree_sum(circuit, values, root, node)
    else:
        _write_sums(circuit, values, root, node, node + 1)
    value = (
        load_lanes(values.sum_value, node * LANES) if values.width > 1 else fill_lanes(values.sum_value[node])
    )
    mantissa, carry = split(value)
    store(
        values.log_prob, 0, fma(to_float64(scale + carry), math.log(2.0), precise_log(to_float64(mantissa)))
    )


@inline
def rest_of(circuit: CircuitArrays, values: Pass, node: int) -> Vec:
    """What a sum multiplies its scope's mixture by."""
    return (
        load_lanes(values.sum_rest, node * LANES) if circuit.is_tree else fill_lanes(circuit.sum_rest[node])
    )
