"""The shared weights `beta`, and the concentrations `alpha` and `gamma` (Teh et al., 2006)."""

import math

import numpy as np

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.rng import Stream, gamma_variate, log_beta_variate, log_gamma_variate, uniform
from spnmc.kernels.network.nodes import mark_stale, members_of, nth_scope, order_scopes
from spnmc.kernels.network.structs import ROOT, Network, Tally
from spnmc.kernels.network.urns import sort_urn

SHAPE, RATE = 1.0, 0.1  # the Gamma prior of an inferred concentration
SMALLEST = 1e-6
SHORTEST_SKIP = 4  # rows; a skip costs two logarithms


@routine
def draw_tables(stream: Stream, strength: float, n_rows: int) -> int:
    """The row after i others opens a table with probability strength / (strength + i).

    Once that is small, skip ahead as if it stayed as it is, and thin by how far it has fallen.
    """
    tables, earlier = 1, 1.0
    while earlier < min(n_rows, SHORTEST_SKIP * (1.0 + strength)):
        tables += uniform(stream) * (strength + earlier) < strength
        earlier += 1.0
    while earlier < n_rows:
        share = uniform(stream)
        if (1.0 - share) * earlier > (n_rows - earlier) * strength:
            break  # the skip is past the last row, as bounds on its logarithms show
        reached = earlier + np.floor(-math.log(share) / math.log1p(strength / earlier))
        tables += reached < n_rows and uniform(stream) * (strength + reached) < strength + earlier
        earlier = reached + 1.0
    return tables


@routine
def _tally_urn(net: Network, tally: Tally, urn: int, with_weight: bool) -> None:
    sort_urn(net, urn)
    scope, rows = net.urn_scope[urn], 0
    for edge in range(net.urn_start[urn], net.urn_start[urn] + net.urn_size[urn]):
        product = net.edge_product[edge]
        strength = net.scope_alpha[scope] * net.product_beta[product]
        tables = 1 if net.in_tree_model else draw_tables(net, strength, net.edge_count[edge])
        tally.product_tables[product] += tables
        tally.scope_tables[scope] += tables
        rows += net.edge_count[edge]
    if with_weight and rows:
        tally.scope_log_weight[scope] += log_beta_variate(net, net.scope_alpha[scope], float(rows))


@kernel
def count_tables(net: Network, tally: Tally, with_weights: bool) -> None:
    """Draw the table counts, and if asked each urn's w ~ Beta(alpha, rows).

    Given those, alpha's likelihood is alpha**tables * prod(w)**alpha.
    """
    for product in range(net.n_products):
        tally.product_tables[product] = 0.0
    for scope in range(net.n_scopes):
        tally.scope_tables[scope] = tally.scope_products[scope] = tally.scope_log_weight[scope] = 0.0
    _tally_urn(net, tally, ROOT, with_weights)
    order_scopes(net)
    for place in range(net.n_ordered):
        scope = nth_scope(net, place)
        members, n_members = members_of(net, scope)
        for member in range(n_members):
            product = members[member]
            if net.product_count[product]:
                tally.scope_products[scope] += 1
                for child in range(net.product_n_urns[product]):
                    _tally_urn(net, tally, net.product_urn[product] + child, with_weights)


@routine
def _draw_concentration(net: Network, power: float, log_weight: float) -> float:
    """Under the likelihood value**power * exp(log_weight * value)."""
    return max(gamma_variate(net, SHAPE + power) / (RATE - log_weight), SMALLEST)


@routine
def _resample_tier(net: Network, tally: Tally, first: int, last: int, size: int, of_gamma: bool) -> None:
    """One value for the scopes at these places, and under random partitions for all later ones of a size."""
    power = log_weight = 0.0
    for place in range(first, last):
        scope = nth_scope(net, place)
        tables = tally.scope_tables[scope]
        if not of_gamma:
            power, log_weight = power + tables, log_weight + tally.scope_log_weight[scope]
        elif tables:
            power += tally.scope_products[scope]
            log_weight += log_beta_variate(net, net.scope_gamma[scope], tables)
    value = _draw_concentration(net, power, log_weight)
    for place in range(first, last):
        (net.scope_gamma if of_gamma else net.scope_alpha)[nth_scope(net, place)] = value
    if net.is_open:
        (net.size_gamma if of_gamma else net.size_alpha)[size] = value


@kernel
def resample_concentrations(net: Network, tally: Tally, inferred: np.ndarray) -> None:
    """After `count_tables`. `inferred` is [(alpha, gamma), tiers].

    A tier is a scope, or under random partitions all scopes of one size, from the largest down to 0.
    """
    last = 0
    for tier in range(inferred.shape[1]):
        first, size = last, net.n_columns - tier
        last += not net.is_open
        while net.is_open and last < net.n_ordered and net.scope_size[nth_scope(net, last)] == size:
            last += 1
        for which in range(2):
            if inferred[which, tier]:
                _resample_tier(net, tally, first, last, size, which == 1)


@kernel
def resample_beta(net: Network, tally: Tally) -> None:
    """(beta_1, ..., beta_K, unused) ~ Dirichlet(tables_1, ..., tables_K, gamma), in every scope."""
    order_scopes(net)
    for place in range(net.n_ordered):
        scope = nth_scope(net, place)
        members, n_members = members_of(net, scope)
        for member in range(n_members):
            mark_stale(net, members[member])
        if net.in_tree_model or not tally.scope_products[scope]:
            continue
        mass = unused = math.exp(log_gamma_variate(net, net.scope_gamma[scope]))
        for member in range(n_members):
            product = members[member]
            if net.product_count[product]:
                net.product_beta[product] = gamma_variate(net, tally.product_tables[product])
                mass += net.product_beta[product]
        for member in range(n_members):
            net.product_beta[members[member]] /= mass
        net.scope_unused[scope] = max(unused / mass, 1e-300)
