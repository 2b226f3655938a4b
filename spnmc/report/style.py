"""What all plots share: a figure that needs no pyplot, the colours, and users' text kept as text."""

from __future__ import annotations

from typing import Any

from spnmc.posterior.summary import printable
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
