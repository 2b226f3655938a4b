"""The ways to start a chain. Which suit a table is for the pilot to find."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

Recipe = dict[str, list[float]]  # a list for each field of `Style`, and the `share` of chains of each
GOLDEN = (5**0.5 - 1) / 2


class Style(NamedTuple):
    grain: float  # columns in a region
    clusters: float  # clusters of whole rows, over the square root of the rows
    patterns: float  # 1 to split a cluster, in each region, by the values of that region's columns
    mixtures: float = 0  # 1 to give each real column a sum node of its own
    joint: float = 0  # 1 for each region's real cells to share a leaf; more to gather so many in a region


def candidate_styles(n_rows: int, n_columns: int, has_reals: bool) -> list[Style]:
    """From chains of local dependence to broad mixtures. The first three serve when there is no pilot."""
    broad = float(np.clip(n_columns / 100, 1, 3))
    styles = [
        Style(5, 0.7, 1),
        Style(5 * broad, 0.8, 0),
        Style(2, 0.15, 1),
        Style(2, 0, 1),
        Style(3, 0.3, 1),
        Style(8, 1.5, 1),
        Style(9 * broad, 2.5, 0),
    ]
    if has_reals:
        styles += [styles[1], Style(4, 1.5, 0, 1)]
        styles[1] = Style(3, 6, 0)
    return [style._replace(grain=max(style.grain, finest_grain(n_rows))) for style in styles]


def finest_grain(n_rows: int) -> int:
    """Paths take most of a long table's memory, and a finer grain makes them longer."""
    return 2 if n_rows <= 500_000 else 4


def recipe_of(styles: list[Style], shares: np.ndarray) -> Recipe:
    """Largest share first, so that the first chain takes the best style."""
    order = [place for place in np.argsort(-shares, kind="stable") if shares[place] > 0]
    recipe = {name: [float(getattr(styles[place], name)) for place in order] for name in Style._fields}
    return recipe | {"share": (shares[order] / shares.sum()).tolist()}


def style_of(recipe: Recipe, index: int) -> Style:
    """Steps of the golden ratio give any number of chains nearly the recipe's shares."""
    place = np.searchsorted(np.cumsum(recipe["share"])[:-1], index * GOLDEN % 1, side="right")
    return Style(**{name: recipe[name][place] for name in Style._fields if name in recipe})


def is_recipe(recipe: object) -> bool:
    """Whether a stored recipe can start a chain."""
    if not isinstance(recipe, dict) or {*recipe, "joint"} != {*Style._fields, "share"}:
        return False
    table = np.array(list(recipe.values()), float)
    return table.ndim == 2 and table.size > 0 and bool(((table >= 0) & (table < 1e9)).all())
