"""The models and tiny tables that the exactness tests share."""

from functools import cache

import numpy as np

from tests.exactness.enumeration import Case
from tests.oracle import (
    REFERENCE_CASES,
    Beta,
    Dirichlet,
    Learned,
    Model,
    NormalInverseGamma,
    NormalInverseWishart,
    reference_model,
)

KINDS = ("tree", "dag")
COINS = [Beta(0.2, 0.3), Beta(0.3, 0.3), Beta(0.5, 0.2), Beta(0.2, 0.2), Beta(0.3, 0.4)]


def _graph(*regions):
    """Each region is a list of (blocks, weight)."""
    return {frozenset().union(*partitions[0][0]): partitions for partitions in regions}


# Three levels, so that many sum nodes share the scopes {1, 2, 3} and {2, 3}.
REGION_TREE = _graph([([{0}, {1, 2, 3}], 1)], [([{1}, {2, 3}], 1)], [([{2}, {3}], 1)])
# The scope {2, 3} is reached along two routes, of unlike lengths.
WEIGHTED_GRAPH = _graph(
    [([{0, 1}, {2, 3}], 3), ([{0}, {1, 2, 3}], 2), ([{0}, {1}, {2}, {3}], 1)],
    [([{1}, {2, 3}], 3), ([{1}, {2}, {3}], 1)],
    [([{0}, {1}], 1)],
    [([{2}, {3}], 1)],
)
# The last column is a mixture: it has a sum node of its own.
MIXTURE_TREE = _graph([([{0, 1}, {2}, {3}], 1)], [([{0}, {1}], 1)], [([{3}], 1)])

BINARY_ROWS = [[1, 1, 0, 0], [1, 1, 1, 1], [0, None, 1, 1], [0, 1, 0, 0]]
WIDE_ROWS = [[1, 1, 0, 0, 1, 1], [1, 1, 1, 1, 0, 0], [0, 0, 1, 1, None, 1]]
MIXED_ROWS = [[1, 0, -1.0, 0.5], [1, 2, -1.0, None], [0, None, 0.75, 0.5], [None, 2, 1.25, -1.5]]
MIXED_QUERIES = [
    [1, 0, -1.0, 0.5],
    [0, 2, 1.0, -1.25],
    [1, 1, 0.0, 0.0],
    [0, 2, None, None],
    [None, None, -0.75, None],
    [None, 0, None, 0.5],
    [None, None, 3.0, -1.5],
]


def mixed_leaves(resolution=0.0):
    reals = [
        NormalInverseGamma(0.2, 0.3, 1.5, 0.2, resolution),
        NormalInverseGamma(-0.3, 0.1, 2, 0.1, resolution),
    ]
    return [Beta(0.3, 0.5), Dirichlet([0.4, 0.2, 0.3]), *reals]


# The root's three real columns share a leaf, and so do its child's two.
JOINT_TREE = _graph([([{0}, {2}, {3}, {4}, {1, 5, 6}], 1)], [([{1}, {5}, {6}], 1)])
JOINT_LEAVES = [*mixed_leaves()[:2], *[NormalInverseGamma(0.2, 0.3, 1.5, 0.2)] * 5]
JOINT_PRIORS = {
    (2, 3, 4): NormalInverseWishart(
        0.5,
        6.0,
        np.array([0.2, -0.1, 0.0]),
        np.array([[2.0, 1.4, -0.6], [1.4, 1.8, -0.3], [-0.6, -0.3, 1.5]]),
    ),
    (5, 6): NormalInverseWishart(0.8, 4.5, np.array([-0.3, 0.1]), np.array([[1.0, -0.8], [-0.8, 1.2]])),
}
JOINT_ROWS = [
    [1, 0, -1.0, -0.75, 0.5, 0.25, None],
    [1, 2, None, -0.5, 1.0, -0.5, 0.75],
    [0, None, 0.75, 0.5, None, 0.5, -0.25],
    [None, 2, 1.25, 0.5, -0.5, None, 1.0],
]
JOINT_QUERIES = [
    [1, 0, -1.0, -0.5, 0.75, 0.25, 0.0],
    [0, 2, 1.0, None, -0.5, -0.5, 0.5],
    [None, None, -0.5, 0.75, 0.0, None, None],
    [None, 0, None, None, None, None, -0.5],
]


def joint_model(alpha=1.5, gamma=2.0):
    return Model(JOINT_LEAVES, "dag", JOINT_TREE, alpha, gamma, JOINT_PRIORS)


@cache
def joint_case():
    return Case(joint_model(), JOINT_ROWS, JOINT_QUERIES)


def alpha_by_size(scope):
    return 0.3 * 2.5 ** (len(scope) - 2)


def gamma_by_size(scope):
    return 6.0 / 2.5 ** (len(scope) - 2)


@cache
def reference_case(name):
    return Case(reference_model(REFERENCE_CASES[name]), REFERENCE_CASES[name]["rows"])


@cache
def structured_case(name, kind):
    """Alpha and gamma follow the scope's size in some, so that reading another scope's would show."""
    coins, mixed, sized = COINS[:4], mixed_leaves(resolution=0.75), (alpha_by_size, gamma_by_size)
    leaves, partitions, (alpha, gamma), *table = {
        "region-tree": (coins, REGION_TREE, sized, BINARY_ROWS),
        "weighted-graph": (coins, WEIGHTED_GRAPH, (2.0, 1.0), BINARY_ROWS),
        "mixed-own-sum-node": (mixed, MIXTURE_TREE, (1.5, 2.0), MIXED_ROWS, MIXED_QUERIES),
        "mixed-random": (mixed, "random", sized, MIXED_ROWS, MIXED_QUERIES),
        "learned-mixed": (mixed, Learned([-1, 0]), (1.5, 2.0), MIXED_ROWS, MIXED_QUERIES),
        "learned-by-size": (coins, Learned([-1, 0]), sized, BINARY_ROWS),
        "learned-fork": ([*COINS, Beta(1, 1)], Learned([-1, 0, 0]), (1.5, 2.0), WIDE_ROWS, WIDE_ROWS),
    }[name]
    return Case(Model(leaves, kind, partitions, alpha, gamma), *table)
