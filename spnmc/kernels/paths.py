"""Paths: stored for every row, and laid out step by step for the rows of a batch."""

from spnmc.kernels.jit import inline, routine
from spnmc.kernels.layout import NONE, ROOT, Network, Paths, Walk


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
def begin_path(net: Network, walk: Walk, path: int) -> int:
    """Queue the root, and return where the path's steps start."""
    first = path * net.max_steps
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
        partition, end = net.product_partition[product], path * net.max_steps + walk.path_length[path]
        n_children = net.partition_child_start[partition + 1] - net.partition_child_start[partition]
        blind = leads_blind(net, walk, step)
        for child in range(n_children):
            walk.step_urn[end + child], walk.step_is_blind[end + child] = (
                net.product_urn[product] + child,
                blind,
            )
        walk.path_length[path] += n_children


@routine
def read_path(net: Network, paths: Paths, row: int, walk: Walk, path: int) -> None:
    first, step = begin_path(net, walk, path), 0
    if stored_product(paths, row * paths.width) == NONE:
        walk.path_length[path] = 0
    while step < walk.path_length[path]:
        take_step(net, walk, path, first + step, stored_product(paths, row * paths.width + step))
        step += 1


@routine
def write_path(net: Network, paths: Paths, row: int, walk: Walk, path: int) -> None:
    for step in range(paths.width):
        product = walk.step_product[path * net.max_steps + step] if step < walk.path_length[path] else NONE
        store_product(paths, row * paths.width + step, product)
