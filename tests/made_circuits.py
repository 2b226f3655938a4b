"""Mixtures made by hand, over a binary cell, a categorical one and five real ones.

The root's products own cells 0, 2, 3 and 4, and their child scope the others. They are more than one group.
"""

from functools import cache

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.circuit.mixture import Mixture, encode
from spnmc.network.draw import changed, empty_draw
from spnmc.regions.graph import RegionGraph

LAYOUT = CellLayout(1, np.array([4], np.int32), np.full(5, 0.01))
KINDS = ("independent", "joint", "tree")
N_UPPER, N_LOWER, ROWS_EACH = 18, 3, 12


def _rows(rng, n, size):
    """Of one product: strongly correlated, about a centre of its own."""
    shared = rng.normal(size=(n, 1)) * rng.choice([-0.6, 0.6], size)
    return rng.normal(0, 0.7, size) + shared + rng.normal(0, 0.2, (n, size))


def made_draw(kind, seed):
    rng, is_tree = np.random.default_rng(seed), kind == "tree"
    graph = RegionGraph.from_tree([-1, 0], [0, 1, 0, 0, 0, 1, 1])
    leaf_prior = np.concatenate([[0.5, 0.7], [0.4, 0.5, 0.6, 1e-4], np.tile([0.1, 0.3, 2.5, 0.4], 5)])
    prior = empty_draw(graph, 7, leaf_prior, np.array([3.0, 1.5]), np.full(2, np.inf if is_tree else 2.0))
    n_lower = 2 * N_UPPER if is_tree else N_LOWER
    edges = (
        np.arange(n_lower) if is_tree else np.concatenate([rng.permutation(3)[:2] for _ in range(N_UPPER)])
    )
    edge_count = np.tile([ROWS_EACH - 4, 4], N_UPPER)
    counts = np.append(np.full(N_UPPER, ROWS_EACH), np.bincount(edges, edge_count).astype(int))
    reals = [_rows(rng, n, 3 if product < N_UPPER else 2) for product, n in enumerate(counts)]
    labels = [rng.multinomial(n, np.append(rng.dirichlet(np.ones(3)), 0)) for n in counts[N_UPPER:]]
    draw = changed(
        prior,
        scope_unused=[1.0, 1.0] if is_tree else [0.1, 0.1],
        product_partition=np.repeat([0, 1], [N_UPPER, n_lower]),
        product_count=counts,
        product_beta=np.repeat([0.9 / N_UPPER, 0.9 / n_lower], [N_UPPER, n_lower]) * (not is_tree),
        urn_size=[N_UPPER] + [2] * N_UPPER,
        edge_product=np.append(np.arange(N_UPPER), N_UPPER + edges),
        edge_count=np.append(counts[:N_UPPER], edge_count),
        leaf_count=np.concatenate([rng.integers(ROWS_EACH + 1, size=N_UPPER), *labels]),
        leaf_moment=np.concatenate([[len(x), x.sum(), x @ x] for rows in reals for x in rows.T]),
    )
    if kind != "joint":
        return draw
    priors = [[0.3, d + 4.0, *np.full(d, 0.1), *(0.3 * np.eye(d) + 0.1).ravel()] for d in (3, 2)]
    crosses = [(rows.T @ rows)[np.triu_indices(rows.shape[1], 1)] for rows in reals]
    return changed(
        draw, partition_joint=[3, 2], joint_prior=np.concatenate(priors), leaf_cross=np.concatenate(crosses)
    )


@cache
def made_mixture(kind):
    return Mixture([made_draw(kind, seed) for seed in (0, 1)], np.array([0.3, 0.7]), LAYOUT)


def row_of(known):
    return np.array([known.get(cell, np.nan) for cell in range(7)], float)


def cells_of(matrix):
    return encode(np.atleast_2d(matrix), LAYOUT)


legendre_rule = cache(np.polynomial.legendre.leggauss)


def rule(low=-np.inf, high=np.inf, n=200):
    """Gauss-Legendre nodes and weights, in steps of angle so that they reach far into an open end."""
    (nodes, weights), first, last = legendre_rule(n), np.arctan(low), np.arctan(high)
    angles = first + (last - first) * (nodes + 1) / 2
    return np.tan(angles), weights * (last - first) / 2 / np.cos(angles) ** 2


def on_grid(mixture, known, rules):
    """Every point of these cells' rules, as rows; and each one's probability, with the known cells."""
    places = np.indices([len(nodes) for nodes, _ in rules.values()]).reshape(len(rules), -1)
    rows, masses = np.tile(row_of(known), (places.shape[1], 1)), 1.0
    for (cell, (nodes, weights)), place in zip(rules.items(), places, strict=True):
        rows[:, cell], masses = np.asarray(nodes)[place], masses * np.asarray(weights)[place]
    return rows, masses * np.exp(mixture.log_prob(cells_of(rows), 1))


def moments(values, masses):
    mean = np.average(values, weights=masses)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=masses))
