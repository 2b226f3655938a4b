"""What all plots share: a figure that needs no pyplot, the colours, and users' text kept as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.columns.ordered import Ordered
from spnmc.posterior.summary import printable
from spnmc.support.disclosure import FEWEST_ROWS
from spnmc.support.extras import require

WIDTH = 10.0  # inches
MODEL, DATA, FAINT = "#1f5fa8", "#e0a458", "#8a8f98"
AS_TEXT = {"parse_math": False, "usetex": False}


def new_figure(height: float, width: float = WIDTH) -> Any:
    return require("matplotlib.figure", "report").Figure((width, height), layout="constrained")


def tidy(axes: Any, title: str = "") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    axes.set_title(title, loc="left", fontsize=10, **AS_TEXT)


def label(value: object, longest: int = 28) -> str:
    """On one line, and cut in the middle, since names often differ only at one end."""
    text = printable(value)
    tail = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[: longest - 1 - tail]}…{text[-tail:]}"


def spell_ticks(axes: Any, column: Ordered, low: float, high: float) -> None:
    """A few along the bottom, as the column's own values."""
    axes.locator_params(axis="x", nbins=3)
    ticks = [tick for tick in axes.get_xticks() if low <= tick <= high]
    if len(ticks) < 2:  # round numbers of seconds are far apart
        ticks = column.nearest(low + (high - low) * np.array([0.2, 0.8])).tolist()
    axes.set_xticks(ticks, [label(column.show(tick), 16) for tick in ticks], **AS_TEXT)


def shown_counts(counts: np.ndarray) -> np.ndarray:
    """A page is for sharing, so it shows nothing that only a few rows have."""
    return np.where(counts < FEWEST_ROWS, 0, counts)
