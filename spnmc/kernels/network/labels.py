"""The leaves of *long* columns, which have many levels: a row costs the same however many they are.

CHUNK products of a partition share a *shelf* of cache lines, with a place for each on every line. After its
two lines of header, a shelf has for each long column the observed cells, and then each level's count. So one
load finds a row's level in CHUNK products. No result depends on which place a product has.
"""

import math
from typing import Any

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.maths import log2, log_gamma, precise_log, split
from spnmc.kernels.base.simd import (
    Vec,
    fill_chunk,
    fma,
    load_chunk,
    lowest_bit,
    select,
    shifted,
    store,
    to_bits,
    to_float32,
    to_float64,
    total,
)
from spnmc.kernels.base.struct import CHUNK, LANE_BITS, LANES
from spnmc.kernels.network.structs import NONE, SHELF_HEADER, CellArrays, Network, Rows, Tally, Values

GRID = 1.5 * 2.0**32  # adding it rounds to a multiple of 2**-20, and such numbers add up alike in any order


@inline
def long_columns(net: Network, partition: int) -> tuple[Any, int]:
    """Their numbers among the long ones, and how many they are."""
    first = net.partition_long_start[partition]
    return shifted(net.partition_long, first), net.partition_long_start[partition + 1] - first


@inline
def lines_of(net: Network, long: int) -> int:
    return net.long_start[long + 1] - net.long_start[long]


@inline
def _shelf(net: Network, line: int) -> Any:
    """Its first line holds its products plus 1, or 0; its second starts with the line of the next shelf."""
    return shifted(net.label_count, line * CHUNK)


@inline
def counts_of(net: Network, product: int) -> Any:
    """The product's place on the first line after its shelf's header."""
    return shifted(net.label_count, net.product_label[product] + SHELF_HEADER * CHUNK)


@routine
def shelve(net: Network, product: int) -> None:
    """Give a newborn the first free place, if it needs one. A product that died left only zeros there."""
    partition = net.product_partition[product]
    (longs, n_longs), line = long_columns(net, partition), net.partition_shelf[partition]
    if not n_longs:
        return
    while line and not to_bits(load_chunk(_shelf(net, line), 0) == 0):
        line = _shelf(net, line)[CHUNK]
    if not line:
        line = net.n_lines + 1  # line 0 stands for none
        _shelf(net, line)[CHUNK], net.partition_shelf[partition] = net.partition_shelf[partition], line
        net.n_lines += SHELF_HEADER
        for entry in range(n_longs):
            net.n_lines += lines_of(net, longs[entry])
    place = line * CHUNK + lowest_bit(to_bits(load_chunk(_shelf(net, line), 0) == 0))
    net.product_label[product], net.label_count[place] = place, product + 1


@inline
def unshelve(net: Network, product: int) -> None:
    net.label_count[net.product_label[product]] = 0


@routine
def refresh_label_priors(net: Network) -> None:
    """Carry a new `leaf_prior` to the long columns."""
    for long in range(net.n_long):
        prior, whole = shifted(net.label_prior, net.long_start[long]), 0.0
        weights = shifted(net.leaf_prior, net.column_prior_start[net.long_column[long]])
        for line in range(1, lines_of(net, long)):
            prior[line] = weights[line - 1]
            whole += prior[line]
        prior[0] = whole
    for first in range(0, net.long_start[net.n_long], CHUNK):
        store(net.label_log_prior, first, precise_log(load_chunk(net.label_prior, first)))


@inline
def _cell_place(net: Network, tile: int, long: int) -> int:
    """Where a tile's cells of one column start in `label_line` and `label_scale`."""
    return (tile * net.n_long + long) * LANES


@routine
def load_labels(net: Network, table: CellArrays, rows: Rows, tile: int) -> None:
    """Load a tile's long columns, and add their prior predictive to `log_base`. A hole takes line 0."""
    for long in range(net.n_long):
        first, place = net.long_start[long], _cell_place(net, tile, long)
        codes = shifted(table.codes, net.long_column[long] - net.n_binary)
        for lane in range(LANES):
            line = codes[rows.row[tile * LANES + lane] * (net.n_discrete - net.n_binary)] + 1
            rows.label_line[place + lane] = line
            rows.label_scale[place + lane] = 1.0 / net.label_prior[first + line]
            rows.log_base[tile * LANES + lane] += (
                net.label_log_prior[first + line] - net.label_log_prior[first]
            )


@inline
def _count_row(net: Network, rows: Rows, slot: int, product: int, sign: int) -> float:
    (longs, n_longs), counts = long_columns(net, net.product_partition[product]), counts_of(net, product)
    chance, logarithm = 1.0, 0.0
    for entry in range(n_longs):
        line = rows.label_line[_cell_place(net, slot >> LANE_BITS, longs[entry]) + (slot & LANES - 1)]
        if line:
            prior, own = shifted(net.label_prior, net.long_start[longs[entry]]), min(sign, 0)
            chance *= (counts[line * CHUNK] + own + prior[line]) / (counts[0] + own + prior[0])
            counts[line * CHUNK] += sign
            counts[0] += sign
        if entry & 7 == 7:
            chance, logarithm = 1.0, logarithm + math.log2(chance)
        counts = shifted(counts, lines_of(net, longs[entry]) * CHUNK)
    return logarithm + math.log2(chance)


@routine
def count_and_predict_labels(net: Network, rows: Rows, slot: int, product: int, sign: int) -> float:
    """Count one row in (sign 1), out (-1) or neither. Returns log2 of what the other rows predict of it."""
    return _count_row(net, rows, slot, product, sign)


@routine
def count_labels(net: Network, rows: Rows, tile: int, lanes: int, product: int, sign: int) -> None:
    while lanes:
        _count_row(net, rows, tile * LANES + lowest_bit(lanes), product, sign)
        lanes &= lanes - 1


@routine
def evaluate_labels(net: Network, rows: Rows, tile: int, values: Values, partition: int) -> None:
    """Into `product_value`: log2 of each product's long leaves, over the prior predictive.

    A leaf gives (1 + count / a) / (1 + observed / sum of a), which on line 0 is 1.
    """
    (longs, n_longs), line = long_columns(net, partition), net.partition_shelf[partition]
    mantissas, exponents = values.label_terms, shifted(values.label_terms, LANES * CHUNK)
    while line:
        shelf = _shelf(net, line)
        taken, counts = to_bits(load_chunk(shelf, 0) > 0), shifted(shelf, SHELF_HEADER * CHUNK)
        for lane in range(LANES):
            store(mantissas, lane * CHUNK, fill_chunk(np.float32(1.0)))
            store(exponents, lane * CHUNK, fill_chunk(np.float32(0.0)))
        for entry in range(n_longs if taken else 0):
            whole = net.label_prior[net.long_start[longs[entry]]]
            norm = whole / (to_float32(load_chunk(counts, 0)) + whole)
            place = _cell_place(net, tile, longs[entry])
            for lane in range(LANES):
                count = to_float32(load_chunk(counts, rows.label_line[place + lane] * CHUNK))
                leaf = fma(count, rows.label_scale[place + lane], 1.0) * norm
                mantissa, carry = split(leaf * load_chunk(mantissas, lane * CHUNK))
                store(mantissas, lane * CHUNK, mantissa)
                store(exponents, lane * CHUNK, load_chunk(exponents, lane * CHUNK) + carry)
            counts = shifted(counts, lines_of(net, longs[entry]) * CHUNK)
        for first in range(0, LANES * CHUNK, CHUNK):
            store(exponents, first, load_chunk(exponents, first) + log2(load_chunk(mantissas, first)))
        while taken:
            place = lowest_bit(taken)
            value = shifted(values.product_value, (shelf[place] - 1) * LANES)
            for lane in range(LANES):
                value[lane] = exponents[lane * CHUNK + place]
            taken &= taken - 1
        line = shelf[CHUNK]


@inline
def _log_rise(net: Network, level: int, counts: Vec) -> Vec:
    """log Gamma(a + count) - log Gamma(a). Most lines of a long column hold no count above 1."""
    rise = select(counts == 1, fill_chunk(net.label_log_prior[level]), 0.0)
    if to_bits(counts > 1):
        prior = fill_chunk(net.label_prior[level])
        rise = select(counts > 1, log_gamma(prior + to_float64(counts)) - log_gamma(prior), rise)
    return rise


@routine
def add_label_evidence(net: Network, tally: Tally) -> None:
    """The long columns' part of `discrete_evidence`."""
    for partition in range(net.n_partitions if net.n_long else 0):
        line = net.partition_shelf[partition]
        while line:
            counts = _shelf(net, line + SHELF_HEADER)
            for entry in range(net.partition_column_start[partition], net.partition_real_start[partition]):
                long = net.column_long[net.partition_column[entry]]
                if long != NONE:
                    evidence = fill_chunk(0.0)
                    for level in range(net.long_start[long], net.long_start[long + 1]):
                        rise = _log_rise(net, level, load_chunk(counts, 0))
                        evidence = evidence + rise if level > net.long_start[long] else evidence - rise
                        counts = shifted(counts, CHUNK)
                    tally.evidence[entry] += total(evidence + GRID - GRID)
            line = _shelf(net, line)[CHUNK]
