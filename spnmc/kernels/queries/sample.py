"""Draw whole rows given evidence: an upward pass, then a path down for each sample."""

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import load_chunk, lowest_bit, shifted, to_bits
from spnmc.kernels.base.struct import CHUNK, LANES, Float32s, Int32s, Int64s, Struct
from spnmc.kernels.network.rows import gather_all, load_tile
from spnmc.kernels.network.structs import ROOT, CellArrays, Network, Rows, Values
from spnmc.kernels.passes.downward import draw_product
from spnmc.kernels.passes.predictive import fill_cells, push_urns
from spnmc.kernels.passes.upward import upward


class Samples(Struct):
    """Sample i has the evidence of the table's row `i % n_rows`."""

    n_rows: int
    wanted: Int64s  # the samples that one circuit is to draw
    cells: Float32s  # [samples, columns]
    queue: Int32s  # [columns + real columns + 1] of urns
    reached: Float32s  # [edges] under one row of evidence, the chance of this edge or an earlier one


@routine
def _accumulate(net: Network, values: Values, samples: Samples) -> None:
    """Tabulate every urn's choice from lane 0. What its edges leave goes to its scope's list of products."""
    for urn in range(net.n_urns):
        first, last = net.urn_start[urn], net.urn_start[urn] + net.urn_size[urn]
        is_list, total = net.scope_urn[net.urn_scope[urn]] == urn, 0.0
        for edge in range(first, last):
            product = net.edge_product[edge]
            value = 1.0 if is_list and net.in_tree_model else values.product_value[product * LANES]
            total += value * (net.product_share[product] if is_list else net.edge_count[edge])
            samples.reached[edge] = total
        whole = np.float32(total) if is_list else values.urn_value[urn * LANES]
        for edge in range(first, last):
            samples.reached[edge] /= whole


@inline
def _look_up(net: Network, values: Values, samples: Samples, urn: int) -> int:
    """A place in the urn, by the table; at or past its size if no edge is drawn."""
    threshold, first, place = min(uniform(values), 1.0 - 2.0**-24), net.urn_start[urn], 0
    while True:
        found = lowest_bit(to_bits(load_chunk(samples.reached, first + place) > threshold))
        if (found < CHUNK) | (place + CHUNK >= net.urn_size[urn]):
            return place + found
        place += CHUNK


@inline
def _draw_from_table(net: Network, values: Values, samples: Samples, urn: int) -> int:
    place = _look_up(net, values, samples, urn)
    if place >= net.urn_size[urn]:
        urn = net.scope_urn[net.urn_scope[urn]]
        place = min(_look_up(net, values, samples, urn), net.urn_size[urn] - 1)
    return net.edge_product[net.urn_start[urn] + place]


@kernel
def sample_rows(
    net: Network, table: CellArrays, rows: Rows, values: Values, samples: Samples, first: int, last: int
) -> None:
    """Write every cell of the wanted samples first to last. The caller puts the evidence back."""
    is_shared = samples.n_rows == 1
    for start in range(first, last, LANES):
        rows.n_rows = min(LANES, last - start)
        if start == first or not is_shared:
            for lane in range(rows.n_rows):
                rows.row[lane] = samples.wanted[start + lane] % samples.n_rows
            load_tile(net, table, rows, 0)
            gather_all(net, rows, 0)
            upward(net, rows, 0, values)
            if is_shared:
                _accumulate(net, values, samples)
        for lane in range(rows.n_rows):
            cells = shifted(samples.cells, samples.wanted[start + lane] * net.n_columns)
            samples.queue[0], step, length = ROOT, 0, 1
            while step < length:
                if is_shared:
                    product = _draw_from_table(net, values, samples, samples.queue[step])
                else:
                    product, _ = draw_product(net, values, lane, samples.queue[step], uniform(values))
                fill_cells(net, values, product, cells, False)
                step, length = step + 1, push_urns(net, product, samples.queue, length)
