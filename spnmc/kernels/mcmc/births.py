"""Finish a proposal from the live urns: choose among vacant products, and give birth to new ones."""

import math

from spnmc.kernels.base.jit import inline, routine
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.network.nodes import (
    add_product,
    add_random_partition,
    mark_vacant,
    members_of,
    release_product,
)
from spnmc.kernels.network.paths import begin_path, first_step, take_step
from spnmc.kernels.network.rows import gather_product
from spnmc.kernels.network.structs import NONE, Network, Rows, Walk
from spnmc.kernels.network.urns import count_at, drop_edge, find_edge, urn_total
from spnmc.kernels.passes.downward import draw_template


@routine
def scan_vacant(net: Network, urn: int, partition: int, threshold: float) -> tuple[float, int]:
    """The urn's live weight on products of a partition that were vacant or unborn when it was frozen.

    Also the vacant product at which that weight passes the threshold, or NONE for an unborn one.
    Under random partitions, every partition counts.
    """
    scope = net.urn_scope[urn]
    alpha, unused, weight, product = (
        net.scope_alpha[scope],
        net.scope_unused[scope],
        0.0,
        net.scope_vacant[scope],
    )
    while product != NONE:
        if net.product_count[product] == 0:
            unused += net.product_beta[product]
        elif net.is_open or net.product_partition[product] == partition:
            weight += count_at(net, urn, find_edge(net, urn, product)) + alpha * net.product_beta[product]
            if weight > threshold:
                return weight, product
        product = net.product_next_vacant[product]
    return weight + alpha * unused * (1.0 if net.is_open else net.partition_weight[partition]), NONE


@inline
def vacant_weight(net: Network, urn: int, product: int) -> float:
    """What the urn gives to all the products that the proposal could not tell from this one."""
    return scan_vacant(net, urn, net.product_partition[product], math.inf)[0]


@routine
def draw_from_urn(net: Network, urn: int) -> int:
    """Product k with probability (n_k + alpha * beta_k) / (n + alpha); NONE for an unborn one."""
    scope = net.urn_scope[urn]
    threshold = uniform(net) * (urn_total(net, urn) + net.scope_alpha[scope])
    for edge in range(net.urn_start[urn], net.urn_start[urn] + net.urn_size[urn]):
        threshold -= net.edge_count[edge]
        if threshold < 0.0:
            return net.edge_product[edge]
    members, n_members = members_of(net, scope)
    for member in range(0 if net.in_tree_model else n_members):
        product = members[member]
        if net.product_count[product]:
            threshold -= net.scope_alpha[scope] * net.product_beta[product]
            if threshold < 0.0:
                return product
    return NONE


@routine
def give_birth(net: Network, scope: int, partition: int) -> int:
    """A new product of this partition, or with NONE of one drawn from G."""
    if net.is_open:
        partition = add_random_partition(net, scope, 0.0)
    elif partition == NONE:
        partition = net.product_partition[draw_template(net, scope, uniform(net))]
    return add_product(net, partition)


@routine
def break_stick(net: Network, product: int) -> None:
    """Give a newborn product a Beta(1, gamma) share of the unused mass."""
    scope = net.partition_scope[net.product_partition[product]]
    log_kept = math.log(uniform(net)) / net.scope_gamma[scope]
    net.product_beta[product] = -math.expm1(log_kept) * net.scope_unused[scope]
    net.scope_unused[scope] = max(net.scope_unused[scope] * math.exp(log_kept), 1e-300)


@inline
def break_sticks(net: Network, first_newborn: int) -> None:
    for product in range(first_newborn, first_newborn if net.in_tree_model else net.n_products):
        break_stick(net, product)


@routine
def resolve(net: Network, urn: int, template: int) -> int:
    """One of the vacant or unborn products that a proposal's template, or NONE, stands for."""
    partition = NONE if template == NONE else net.product_partition[template]
    weight, _ = scan_vacant(net, urn, partition, math.inf)
    _, product = scan_vacant(net, urn, partition, uniform(net) * weight)
    if product == NONE:
        product = give_birth(net, net.urn_scope[urn], partition)
        mark_vacant(net, product)
    return product


@routine
def drop_if_empty(net: Network, urn: int, place: int) -> None:
    """An edge, and then its product."""
    product = net.edge_product[net.urn_start[urn] + place]
    if count_at(net, urn, place) == 0:
        drop_edge(net, urn, place)
        if net.product_count[product] == 0:
            release_product(net, product)


@routine
def complete_path(net: Network, rows: Rows, walk: Walk, slot: int, path: int) -> None:
    """Copy the slot's proposal into `path`, with a real product at every step."""
    first, depth, proposed = begin_path(net, walk, path), 0, first_step(net, 2 * slot + 1)
    while depth < walk.path_length[path]:
        step = first + depth
        urn = walk.step_urn[step]
        if walk.step_is_blind[step]:
            product = draw_from_urn(net, urn)
            if product == NONE:
                product = give_birth(net, net.urn_scope[urn], NONE)
                if not walk.is_blind:
                    mark_vacant(net, product)
        else:
            product = walk.step_product[proposed]
            proposed += 1
            if product == NONE or net.product_is_template[product]:
                product = resolve(net, urn, product)
        if net.is_open:
            gather_product(net, rows, slot, product)
        take_step(net, walk, path, step, product)
        depth += 1
