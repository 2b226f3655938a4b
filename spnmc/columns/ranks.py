"""The order of a column's labels, where they have one."""

from __future__ import annotations

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.table.types import column_type
from spnmc.table.values import Label, Spelling


def order_of(column: Column) -> tuple[Label, ...]:
    """The categories of its frame, if their order is the column's."""
    if isinstance(column, Ordered) and not getattr(column, "is_ranked", False):
        return ()
    own = column_type(column.dtype)
    return tuple(own.categories) if own.ordered and set(column.choices) <= set(own.categories) else ()


def label_ranks(column: Column) -> np.ndarray | None:
    """What each label sorts by: its place in the frame's order, or the number that it is. Else None."""
    if categories := order_of(column):
        return np.array([categories.index(label) for label in column.choices], float)
    meanings = list(map(Spelling().meaning, column.choices))
    return np.array(meanings, float) if all(isinstance(x, int | float) for x in meanings) else None


def upper_edges(column: Column, numbers: np.ndarray) -> np.ndarray:
    """Of labels on a real cell: the last number that is decoded as a label of at most each number."""
    labels = np.sort(column.choice_numbers)
    edges = np.r_[-np.inf, labels[:-1] / 2 + labels[1:] / 2, np.inf]
    return np.where(np.isnan(numbers), np.nan, edges[np.searchsorted(labels, numbers, "right")])
