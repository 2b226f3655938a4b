"""The ways to start a chain. Which suit a table is for the pilot to find."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import MOST_JOINT

# A list for each field of `Style`, and the `share` of chains of each. A pilot may add each one's `work`
# a row, and whether its traces were still `rising`.
Recipe = dict[str, list[float]]
_OPTIONAL = ("joint", "most", "work", "rising")
PRODUCTS_PER_WORK, PRODUCTS = 4e7, (250, 4000)  # in a region, times the table's cells; and their limits
GOLDEN = (5**0.5 - 1) / 2


class Style(NamedTuple):
    grain: float  # columns in a region
    clusters: float  # clusters of whole rows, over the square root of the rows
    patterns: float  # 1 to split a cluster, in each region, by the values of that region's columns
    mixtures: float = 0  # 1 to give each real column a sum node of its own
    joint: float = 0  # 1 for each region's real cells to share a leaf; more to gather so many in a region
    most: float = 0  # products that a region may start with; 0 for the usual limits


def candidate_styles(cells: Cells, work: float) -> list[Style]:
    """From chains of local dependence to broad mixtures. The first three serve when there is no pilot.

    `work` is that of the whole run, which bounds the products of a table with real cells.
    """
    broad = float(np.clip(cells.n_columns / 100, 1, 3))
    styles = [
        Style(5, 0.7, 1),
        Style(5 * broad, 0.8, 0),
        Style(2, 0.15, 1),
        Style(2, 0, 1),
        Style(3, 0.3, 1),
        Style(8, 1.5, 1),
        Style(9 * broad, 2.5, 0),
    ]
    if len(cells.resolution):
        most = float(np.clip(round(PRODUCTS_PER_WORK * work / (cells.n_rows * cells.n_columns)), *PRODUCTS))
        styles = [style._replace(most=most) for style in _styles_of_numbers(broad)]
    return [style._replace(grain=max(style.grain, finest_grain(cells.n_rows))) for style in styles]


def _styles_of_numbers(broad: float) -> list[Style]:
    """A product of real cells covers little, so these start with many; or with few, and joint leaves."""
    return [
        Style(3, 1, 0, joint=MOST_JOINT),
        Style(4, 0.7, 1, joint=1),
        Style(3, 0, 1, joint=MOST_JOINT),
        Style(3, 0.3, 1, joint=MOST_JOINT),
        Style(3, 3, 0, joint=MOST_JOINT),
        Style(2, 0.5, 1),
        Style(3, 1.5, 1),
        Style(5 * broad, 3, 0),
    ]


def finest_grain(n_rows: int) -> int:
    """Paths take most of a long table's memory, and a finer grain makes them longer."""
    return 2 if n_rows <= 500_000 else 4


def recipe_of(styles: list[Style], shares: np.ndarray, **findings: np.ndarray) -> Recipe:
    """Largest share first, so that the first chain takes the best style."""
    order = [place for place in np.argsort(-shares, kind="stable") if shares[place] > 0]
    fields = dict(zip(Style._fields, np.array(styles, float).T, strict=True)) | findings
    return {
        name: values[order].tolist() for name, values in (fields | {"share": shares / shares.sum()}).items()
    }


def style_of(recipe: Recipe, index: int) -> Style:
    """Steps of the golden ratio give any number of chains nearly the recipe's shares."""
    place = np.searchsorted(np.cumsum(recipe["share"])[:-1], index * GOLDEN % 1, side="right")
    return Style(**{name: recipe[name][place] for name in Style._fields if name in recipe})


def is_recipe(recipe: object) -> bool:
    """Whether a stored recipe can start a chain."""
    if not isinstance(recipe, dict) or {*recipe, *_OPTIONAL} != {*Style._fields, "share", *_OPTIONAL}:
        return False
    table = np.array(list(recipe.values()), float)
    return table.ndim == 2 and table.size > 0 and bool(((table >= 0) & (table < 1e9)).all())
