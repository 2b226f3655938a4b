"""Urns: lists of counted edges, each in a stretch of one pool that doubles when it is full."""

import numpy as np

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import load_chunk, lowest_bit, to_bits
from spnmc.kernels.base.struct import CHUNK
from spnmc.kernels.network.structs import NONE, Network


@routine
def add_urn(net: Network, scope: int) -> int:
    net.urn_scope[net.n_urns] = scope
    net.n_urns += 1
    return net.n_urns - 1


@routine
def widen_urn(net: Network, urn: int, room: int) -> None:
    start = net.urn_start[urn]
    for edge in range(net.urn_size[urn]):
        net.edge_product[net.n_edges + edge] = net.edge_product[start + edge]
        net.edge_count[net.n_edges + edge], net.edge_count[start + edge] = net.edge_count[start + edge], NONE
    net.urn_start[urn], net.urn_room[urn] = net.n_edges, room
    net.n_edges += room
    net.longest_urn = max(net.longest_urn, room)


@inline
def add_edge(net: Network, urn: int, product: int, count: int) -> None:
    size = net.urn_size[urn]
    if size == net.urn_room[urn]:
        widen_urn(net, urn, 2 * size + 1)
    edge = net.urn_start[urn] + size
    net.edge_product[edge], net.edge_count[edge] = product, count
    net.urn_size[urn] = size + 1


@inline
def drop_edge(net: Network, urn: int, place: int) -> None:
    start, last = net.urn_start[urn], net.urn_size[urn] - 1
    net.edge_product[start + place] = net.edge_product[start + last]
    net.edge_count[start + place] = net.edge_count[start + last]
    net.urn_size[urn], net.edge_count[start + last] = last, NONE


@inline
def find_edge(net: Network, urn: int, product: int) -> int:
    """The product's place in the urn, or NONE."""
    start, size, place = net.urn_start[urn], net.urn_size[urn], 0
    while True:
        found = lowest_bit(to_bits(load_chunk(net.edge_product, start + place) == product))
        if (found < CHUNK) | (place + CHUNK >= size):
            return place + found if place + found < size else NONE
        place += CHUNK


@inline
def locate_edge(net: Network, urn: int, product: int) -> int:
    """The place in the pool of an edge that the urn is known to have."""
    edge = np.int64(net.urn_start[urn])
    while True:
        found = to_bits(load_chunk(net.edge_product, edge) == product)
        if found:
            return edge + lowest_bit(found)
        edge += CHUNK


@inline
def is_edge_to(net: Network, edge: int, product: int) -> bool:
    """Whether an edge is still at this place in the pool, which may be NONE. No other urn ever takes it."""
    return edge >= 0 and net.edge_product[edge] == product and net.edge_count[edge] >= 0


@inline
def holds(net: Network, urn: int, place: int, product: int) -> bool:
    """Whether the product is at this place, which may be out of date or NONE."""
    return 0 <= place < net.urn_size[urn] and net.edge_product[net.urn_start[urn] + place] == product


@inline
def count_at(net: Network, urn: int, place: int) -> int:
    return net.edge_count[net.urn_start[urn] + max(place, 0)] * (place >= 0)


@inline
def ensure_edge(net: Network, urn: int, product: int) -> int:
    """The product's place in the urn, on a new edge with no rows if it had none."""
    place = find_edge(net, urn, product)
    if place == NONE:
        place = net.urn_size[urn]
        add_edge(net, urn, product, 0)
    return place


@inline
def count_edge(net: Network, urn: int, product: int) -> None:
    place = ensure_edge(net, urn, product)  # first, since it can move the urn
    net.edge_count[net.urn_start[urn] + place] += 1


@routine
def urn_total(net: Network, urn: int) -> int:
    rows = 0
    for edge in range(net.urn_start[urn], net.urn_start[urn] + net.urn_size[urn]):
        rows += net.edge_count[edge]
    return rows


@routine
def sort_urn(net: Network, urn: int) -> None:
    """Heaviest edge first, so that a draw ends early. By insertion, since little has changed."""
    start = net.urn_start[urn]
    for edge in range(start + 1, start + net.urn_size[urn]):
        product, count, place = net.edge_product[edge], net.edge_count[edge], edge
        while place > start and net.edge_count[place - 1] < count:
            net.edge_product[place] = net.edge_product[place - 1]
            net.edge_count[place] = net.edge_count[place - 1]
            place -= 1
        net.edge_product[place], net.edge_count[place] = product, count
