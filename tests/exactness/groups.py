"""Enumeration for the moves of several rows, on a case in which they do most of the mixing."""

from functools import cache

from tests.exactness import moves
from tests.exactness.cases import BINARY_ROWS, COINS, REGION_TREE
from tests.exactness.enumeration import Case, run_moves
from tests.oracle import Model


@cache
def _case():
    return Case(Model(COINS[:4], "dag", REGION_TREE, 4.0, 4.0), BINARY_ROWS)


def run_group_move(move):
    """The rows' own move is there since no table leaves the root, and a table of one row stays."""
    return run_moves(_case(), [moves.SAMPLERS["gibbs-all"], moves.weights, *[move] * 4], n_draws=1000)
