"""Where a sampled row gets its holes: a small decision tree for each column that had any.

Holes are no cells of the circuit, which would bias imputation. A whole row is sampled first, and the trees
then go in turn. Each asks only about columns that never have a hole, and those whose trees came before.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.cells.rows import pack_bits
from spnmc.columns.column import Column
from spnmc.columns.maps import normal
from spnmc.columns.maps.ruler import divergence
from spnmc.columns.ordered import Ordered
from spnmc.support.disclosure import FEWEST_ROWS

EQUALS, AT_MOST, IS_HOLE = range(3)
MOST_NODES = 63
_MOST_LABELS, _THRESHOLDS = 200, normal.quantile(np.r_[0.4, 1:20, 19.6] / 20)
_WORDS = 2**27  # of bits compared, over the roots of all trees

Question = tuple[int, int, float]  # a column's index, a test, and its number


@dataclass(frozen=True)
class HoleTree:
    """A node is the chance of a hole, or a question and the node for "yes", which that for "no" follows."""

    column: int
    nodes: tuple[tuple[float, ...], ...]

    def chances(self, numbers: Sequence[np.ndarray]) -> np.ndarray:
        at, chances = np.zeros(len(numbers[self.column]), int), np.zeros(len(self.nodes))
        for place, node in enumerate(self.nodes):
            if len(node) == 1:
                chances[place] = node[0]
            else:
                rows = np.flatnonzero(at == place)
                at[rows] = int(node[3]) + ~_answers(numbers[int(node[0])][rows], node[1], node[2])
        return chances[at]

    @property
    def members(self) -> list[int]:
        return [self.column, *(int(node[0]) for node in self.nodes if len(node) > 1)]

    def is_valid(self) -> bool:
        return 0 < len(self.nodes) <= MOST_NODES and all(
            0 <= node[0] <= 1 if len(node) == 1 else len(node) == 4 and place < node[3] < len(self.nodes) - 1
            for place, node in enumerate(self.nodes)
        )


def _answers(numbers: np.ndarray, test: float, number: float) -> np.ndarray:
    return (
        numbers == number if test == EQUALS else numbers <= number if test == AT_MOST else np.isnan(numbers)
    )


def knock_holes(
    trees: Sequence[HoleTree],
    numbers: list[np.ndarray],
    known: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> None:
    """In place, and never in what is `known`."""
    for tree in trees:
        if np.isnan(known[tree.column]).all():
            chances = tree.nodes[0][0] if len(tree.nodes) == 1 else tree.chances(numbers)
            own = numbers[tree.column]
            numbers[tree.column] = np.where(rng.random(len(own)) < chances, np.nan, own)


def fit_holes(columns: Sequence[Column], sample: Sequence[np.ndarray]) -> tuple[HoleTree, ...]:
    n_holes = np.array([np.count_nonzero(np.isnan(numbers)) for numbers in sample])
    order, n_trees = np.argsort(n_holes, kind="stable").tolist(), np.count_nonzero(n_holes)
    if not n_trees:
        return ()
    asked = [_questions(j, columns[j]) + [(j, IS_HOLE, 0)] * bool(n_holes[j]) for j in order]
    questions = [question for own in asked for question in own]
    bits = np.concatenate(
        [
            pack_bits(np.array([_answers(sample[j], *q[1:]) for q in own]))
            for j, own in zip(order, asked, strict=True)
        ]
    )
    every_row = pack_bits(np.ones((1, len(sample[0])), bool))[0]
    # A wide table's tree sees the fullest columns, and those just before it, which have about as many holes.
    half, trees, start = max(_WORDS // (2 * n_trees * bits.shape[1]), 16), [], 0
    for index, own in zip(order, asked, strict=True):
        if n_holes[index]:
            seen = np.r_[0 : min(half, start), max(start - half, min(half, start)) : start]
            penalty = math.log(n_trees * max(len(seen), 1)) + 3
            nodes = _grow(bits[seen], bits[start + len(own) - 1], every_row, penalty)
            nodes = [node if len(node) == 1 else (*questions[seen[int(node[0])]], node[1]) for node in nodes]
            trees.append(HoleTree(index, tuple(nodes)))
        start += len(own)
    return tuple(trees)


def _questions(index: int, column: Column) -> list[Question]:
    """Their numbers come from the column's map, and not from any row."""
    if not isinstance(column, Ordered):
        return [
            (index, EQUALS, float(code)) for code in range(len(column.choices) == 2, len(column.choices))
        ][:_MOST_LABELS]
    atoms = list(column.atoms[:_MOST_LABELS])
    limits = column.nearest(column.curve(_THRESHOLDS)).tolist() if column.cells[-1].resolution else atoms
    return [(index, EQUALS, atom) for atom in atoms] + [
        (index, AT_MOST, limit) for limit in sorted(set(limits))
    ]


def _grow(bits: np.ndarray, holes: np.ndarray, rows: np.ndarray, penalty: float) -> list[tuple[float, ...]]:
    """Breadth first, while a likelihood ratio passes the penalty. A branch is (question, node for "yes")."""
    nodes: list[tuple[float, ...]] = []
    waiting = deque([rows])
    while waiting:
        rows = waiting.popleft()
        n, n_holes = int(np.bitwise_count(rows).sum()), int(np.bitwise_count(rows & holes).sum())
        first_child = len(nodes) + len(waiting) + 1
        nodes.append((round(n_holes / n, 5),))
        if len(bits) and 0 < n_holes < n and first_child + 2 <= MOST_NODES:
            yes, yes_holes = (
                np.bitwise_count(bits & own).sum(axis=1, dtype=int) for own in (rows, rows & holes)
            )
            gain = yes * divergence(yes_holes / yes.clip(1), n_holes / n)
            gain += (n - yes) * divergence((n_holes - yes_holes) / (n - yes).clip(1), n_holes / n)
            gain[np.minimum(yes, n - yes) < FEWEST_ROWS] = 0
            if gain[best := int(gain.argmax())] > penalty:
                nodes[-1] = (best, first_child)
                waiting += [rows & bits[best], rows & ~bits[best]]
    return nodes
