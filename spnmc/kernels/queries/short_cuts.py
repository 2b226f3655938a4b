"""What a circuit that is asked often does more quickly. No bit of an answer changes."""

from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import Vec, fill_lanes, fma, load_lanes, load_quad, store
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.nodes import children_of, partitions_of, products_of
from spnmc.kernels.queries.structs import BUNDLE, Bundles, CircuitArrays, Pass
from spnmc.kernels.queries.vectors import blanks_at, gather


@inline
def bundles_of(bundles: Bundles, entry: int) -> tuple[int, int]:
    """Those of one entry of `partition_child`: the first, and one past the last."""
    return bundles.child_bundle_start[entry], bundles.child_bundle_start[entry + 1]


@inline
def total_bundle(
    bundles: Bundles, bundle: int, low: Vec, high: Vec, sources: Any, targets: Any, spare: Any
) -> None:
    """The two halves of its slots start from `low` and `high`."""
    places, weights = bundles.edge_source, bundles.edge_weight
    for step in range(bundles.bundle_step_start[bundle], bundles.bundle_step_start[bundle + 1]):
        edge = step * BUNDLE
        low = fma(gather(sources, load_quad(places, edge)), load_quad(weights, edge), low)
        high = fma(gather(sources, load_quad(places, edge + 4)), load_quad(weights, edge + 4), high)
    store(spare, 0, low)
    store(spare, 4, high)
    for place in range(BUNDLE):
        targets[bundles.slot_target[bundle * BUNDLE + place]] = spare[place]


@routine
def mark_blank(circuit: CircuitArrays, values: Pass, holes: Any, lanes: int) -> None:
    """The scopes whose cells are `holes` in all these lanes."""
    for scope in range(circuit.n_scopes):
        partition, is_blank = partitions_of(circuit, scope)[0], circuit.blanks != 0
        children, n_children = children_of(circuit, partition)
        for child in range(n_children):
            is_blank &= values.scope_is_blank[children[child]] != 0
        entry, end = circuit.partition_column_start[partition], circuit.partition_column_start[partition + 1]
        while is_blank and entry < end:
            is_blank, entry = holes[circuit.partition_column[entry]] & lanes == lanes, entry + 1
        values.scope_is_blank[scope] = is_blank


@routine
def _repeat(source: Any, target: Any, first: int, last: int, width: int) -> None:
    for node in range(first, last, LANES // width):
        store(target, node * width, load_lanes(source, node) if width == 1 else fill_lanes(source[node]))


@inline
def copy_blank_sums(circuit: CircuitArrays, values: Pass, first: int, last: int) -> None:
    _repeat(blanks_at(circuit.blanks).sum_value, values.sum_value, first, last, values.width)


@routine
def copy_blank_scope(circuit: CircuitArrays, values: Pass, scope: int) -> None:
    """Its nodes are needed only on the way back down."""
    blanks = blanks_at(circuit.blanks)
    store(values.scope_scale, scope * LANES, fill_lanes(blanks.scope_scale[scope]))
    store(values.scope_peak, scope * LANES, fill_lanes(np.float32(1.0)))
    store(values.scope_mixture, scope * LANES, fill_lanes(blanks.scope_mixture[scope]))
    if values.keeps_sums:
        first, last = products_of(circuit, scope)
        _repeat(blanks.product_value, values.product_value, first, last, values.width)
        first, last = partitions_of(circuit, scope)
        copy_blank_sums(
            circuit, values, circuit.partition_sum_start[first], circuit.partition_sum_start[last]
        )
