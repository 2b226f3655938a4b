"""Which products each row visits: its flows in every circuit, listed, projected or compared with another's.

Products are numbered through all the circuits, and each circuit explains the row alone.
"""

import numpy as np

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.simd import fill_lanes, fma, load_chunk, load_lanes, lowest_bit, store, to_bits
from spnmc.kernels.base.struct import CHUNK, LANES, Constant, Float32s, Int32s, Int64s, Struct
from spnmc.kernels.queries.flows import add_lanes, backward, mark_wanted
from spnmc.kernels.queries.structs import Circuits, Flows, Pass, Tiles
from spnmc.kernels.queries.tiles import count_lanes, count_tiles
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import circuit_at, minimum

LIST, PROJECT, OVERLAP, COPY, HEAVY = range(5)
HEAVY_FLOW = 2.0**-6  # the task HEAVY lists only larger flows
QUANTUM = 0.125  # smaller flows are pooled until they come to this, which keeps a row's list short


class Lists(Struct):
    """A sparse matrix [rows, products] of flows."""

    room: Constant
    length: Int32s  # [rows]
    product: Int32s  # [rows, room]
    flow: Float32s  # [rows, room]


class Visits(Lists):
    task: Constant
    product_start: Int64s  # of each circuit of the call
    pooled: Float32s  # [rows] flow that is not listed yet
    width: Constant
    figure: Float32s  # [products, width]; to compare, (weight, the other row's flow)
    total: Float32s  # [tiles, width, LANES]


class Factors(Struct):
    """Dense matrices of CHUNK columns, on either side of some rows of a `Lists`."""

    n_rows: Constant
    row: Int64s
    by_row: Float32s
    by_product: Float32s


class Postings(Struct):
    """See `spnmc.circuit.flow_index`."""

    start: Int64s  # of each product's
    posting: Int32s  # 256 * a row, plus its flow in 255ths, rounded up
    new_product: Int32s
    new_posting: Int32s
    profile: Float32s  # [products, (weight, flow)] of one row
    bound: Float32s  # [rows]


@inline
def _list(visits: Visits, row: int, product: int, flow: float) -> None:
    if flow < QUANTUM and visits.task == LIST:
        visits.pooled[row] += flow
        if visits.pooled[row] < QUANTUM / 2:
            return
        visits.pooled[row] -= QUANTUM
        flow = QUANTUM
    if visits.length[row] < visits.room:
        place = row * visits.room + visits.length[row]
        visits.product[place], visits.flow[place] = product, flow
        visits.length[row] += 1


@routine
def _record(flows: Flows, visits: Visits, first_product: int, row: int, n_lanes: int) -> None:
    width, place = visits.width, row // LANES * visits.width
    for live in range(flows.n_live):
        product, flow = (
            first_product + flows.live_product[live],
            load_lanes(flows.live_flow, live * flows.width),
        )
        if visits.task == PROJECT:
            for k in range(width):
                add_lanes(visits.total, place + k, flow, visits.figure[product * width + k])
        elif visits.task == OVERLAP:
            shared = minimum(flow, fill_lanes(visits.figure[2 * product + 1]))
            add_lanes(visits.total, place, shared, visits.figure[2 * product])
        elif visits.task == COPY:
            visits.figure[2 * product + 1] = flows.live_flow[live * flows.width]
        else:
            lanes = to_bits(flow > (1e-5 if visits.task == LIST else HEAVY_FLOW)) & ((1 << n_lanes) - 1)
            while lanes:
                lane, lanes = lowest_bit(lanes), lanes & (lanes - 1)
                _list(visits, row + lane, product, flows.live_flow[live * flows.width + lane])


@kernel
def visit(
    circuits: Circuits, tiles: Tiles, values: Pass, flows: Flows, visits: Visits, first: int, last: int
) -> None:
    """Circuits first to last. Only the products that own a wanted cell count."""
    for index in range(first, last):
        circuit = circuit_at(circuits.address[index])
        mark_wanted(circuit, flows)
        for tile in range(count_tiles(tiles)):
            n_lanes = count_lanes(tiles, tile)
            upward(circuit, tiles, tile, values)
            backward(circuit, values, flows, fill_lanes(np.float32(1.0)), n_lanes)
            _record(flows, visits, visits.product_start[index], tiles.first_row + tile * LANES, n_lanes)


@kernel
def add_to_products(lists: Lists, factors: Factors) -> None:
    """by_product += flows' @ by_row"""
    for index in range(factors.n_rows):
        start, own = factors.row[index] * lists.room, load_chunk(factors.by_row, index * CHUNK)
        for entry in range(start, start + lists.length[factors.row[index]]):
            place = lists.product[entry] * CHUNK
            store(
                factors.by_product, place, fma(own, lists.flow[entry], load_chunk(factors.by_product, place))
            )


@kernel
def add_to_rows(lists: Lists, factors: Factors) -> None:
    """by_row += flows @ by_product"""
    for index in range(factors.n_rows):
        start, total = factors.row[index] * lists.room, load_chunk(factors.by_row, index * CHUNK)
        for entry in range(start, start + lists.length[factors.row[index]]):
            total = fma(
                load_chunk(factors.by_product, lists.product[entry] * CHUNK), lists.flow[entry], total
            )
        store(factors.by_row, index * CHUNK, total)


@kernel
def add_postings(index: Postings, n: int) -> None:
    """Each moves its product's start on."""
    for new in range(n):
        index.posting[index.start[index.new_product[new]]] = index.new_posting[new]
        index.start[index.new_product[new]] += 1


@kernel
def bound_overlaps(index: Postings, n_products: int) -> float:
    """Add the part of each row's bound that comes from heavy flows, and return the part that all share."""
    light, level, bounds = 0.0, np.float32(HEAVY_FLOW), index.bound
    for product in range(n_products):
        weight, own = index.profile[2 * product], index.profile[2 * product + 1]
        light += weight * min(own, level)
        for place in range(index.start[product], index.start[product + 1] if own > level else 0):
            flow = np.float32(index.posting[place] & 255) * np.float32(1 / 255)
            bounds[index.posting[place] >> 8] += weight * (min(own, flow) - level)
    return light
