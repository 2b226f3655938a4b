"""Paths: stored for every row, and laid out step by step for the rows of a batch."""

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.simd import chunk_places, prefetch, store
from spnmc.kernels.base.struct import CHUNK
from spnmc.kernels.network.structs import NONE, ROOT, Network, Paths, Walk


@inline
def stored_product(paths: Paths, place: int) -> int:
    return (paths.wide[place] if paths.is_wide else paths.narrow[place]) - 1


@inline
def store_product(paths: Paths, place: int, product: int) -> None:
    if paths.is_wide:
        paths.wide[place] = product + 1
    else:
        paths.narrow[place] = product + 1


@inline
def prefetch_path(paths: Paths, row: int) -> None:
    for place in (row * paths.width, (row + 1) * paths.width - 1):
        if paths.is_wide:
            prefetch(paths.wide, place)
        else:
            prefetch(paths.narrow, place)


@inline
def first_step(net: Network, path: int) -> int:
    """Where a path starts in a walk's `step_` arrays. Urns are queued a chunk at a time, so one is spare."""
    return path * (net.max_steps + CHUNK)


@inline
def begin_path(net: Network, walk: Walk, path: int) -> int:
    """Queue the root, and return where the path's steps start."""
    first = first_step(net, path)
    walk.step_urn[first], walk.step_is_blind[first], walk.path_length[path] = ROOT, walk.is_blind, 1
    return first


@inline
def leads_blind(net: Network, walk: Walk, step: int) -> bool:
    """Whether the steps below this one are drawn from the urns alone.

    They are below a vacant product under random partitions, which the upward pass took for the prior.
    """
    return (walk.step_is_blind[step] | (net.is_open & net.product_is_vacant[walk.step_product[step]])) != 0


@inline
def take_step(net: Network, walk: Walk, path: int, step: int, product: int) -> None:
    """Put the product at this step, and queue its urns."""
    walk.step_product[step] = product
    if product != NONE:
        first = first_step(net, path)
        walk.path_length[path] = _queue_urns(net, walk, step, product, first + walk.path_length[path]) - first


@inline
def _queue_urns(net: Network, walk: Walk, step: int, product: int, end: int) -> int:
    urn, n_children = net.product_urn[product], net.product_n_urns[product]
    child = 0
    while child < n_children:
        store(walk.step_urn, end + child, chunk_places() + (urn + child))
        child += CHUNK
    if net.is_open | walk.is_blind:  # otherwise no step is ever blind
        for child in range(n_children):
            walk.step_is_blind[end + child] = leads_blind(net, walk, step)
    return end + n_children


@routine
def read_path(net: Network, paths: Paths, row: int, walk: Walk, path: int) -> None:
    first = step = begin_path(net, walk, path)
    stored = row * paths.width - first
    end = first + (stored_product(paths, stored + first) != NONE)
    while step < end:
        walk.step_product[step] = product = stored_product(paths, stored + step)
        end = _queue_urns(net, walk, step, product, end)
        step += 1
    walk.path_length[path] = end - first


@routine
def write_path(net: Network, paths: Paths, row: int, walk: Walk, path: int) -> None:
    for step in range(paths.width):
        product = walk.step_product[first_step(net, path) + step] if step < walk.path_length[path] else NONE
        store_product(paths, row * paths.width + step, product)
