"""The clusters, in the columns that set them apart."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.columns.ordered import Ordered
from spnmc.posterior.checking import Bins
from spnmc.posterior.clusters import describe
from spnmc.posterior.posterior import Posterior
from spnmc.report.style import AS_TEXT, MODEL, label, new_figure, spell_ticks, tidy

_MOST_PANELS, _ACROSS, _MOST_LABELS = 8, 4, 6


def plot_clusters(
    posterior: Posterior, *, samples: np.ndarray | None = None, threads: int | None = None
) -> Any:
    """A panel for each telling column, with a line for each cluster. `samples` are of cells."""
    schema, clustering = posterior.schema, posterior.clustering(threads)
    labels, numbers = clustering.labelled(samples, threads)
    found = describe(schema, clustering.shares, labels, numbers, _MOST_PANELS)
    # Each cluster's first trait, then each one's second, and so on.
    ranked = sorted(
        ((rank, trait) for own in found for rank, trait in enumerate(own.traits)), key=lambda p: p[0]
    )
    names = list(dict.fromkeys(trait.column for _, trait in ranked))[:_MOST_PANELS]
    n_rows = max(1, -(-len(names) // _ACROSS))
    figure = new_figure(n_rows * (1.1 + 0.24 * len(found)))
    for place, name in enumerate(names):
        axes, index = figure.add_subplot(n_rows, _ACROSS, place + 1), schema.names.index(name)
        column, parts = schema.modelled[index], [numbers[index][labels == own.label] for own in found]
        if isinstance(column, Ordered) and not column.choices:
            _draw_ranges(axes, column, parts)
        else:
            _draw_shares(axes, Bins.of(column, numbers[index], _MOST_LABELS), parts)
        axes.set_ylim(len(found) - 0.5, -0.5)
        axes.set_yticks(
            *([], []) if place % _ACROSS else (range(len(found)), [f"cluster {c.label}" for c in found])
        )
        tidy(axes, label(name, 24))
    return figure


def _draw_ranges(axes: Any, column: Ordered, parts: list[np.ndarray]) -> None:
    for line, own in enumerate(parts):
        if len(own):
            low, lower, median, upper, high = np.quantile(own, [0.1, 0.25, 0.5, 0.75, 0.9])
            axes.hlines([line, line], [low, lower], [high, upper], MODEL, linewidths=[1, 5])
            axes.plot(median, line, "o", color="white", markeredgecolor=MODEL, markersize=5)
    spell_ticks(axes, column, *axes.get_xlim())


def _draw_shares(axes: Any, bins: Bins, parts: list[np.ndarray]) -> None:
    shares = np.array([np.bincount(bins.codes(own), minlength=bins.size) / max(len(own), 1) for own in parts])
    shown = np.flatnonzero(shares.any(axis=0))
    axes.imshow(shares[:, shown], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (line, place), share in np.ndenumerate(shares[:, shown]):
        if share >= 0.05:
            colour = "white" if share > 0.55 else "black"
            axes.text(place, line, f"{share:.0%}", ha="center", va="center", fontsize=7, color=colour)
    names = [label(bins.names()[code], 14) for code in shown]
    slant = {"rotation": 30, "ha": "right"} if max(map(len, names)) * len(names) > 28 else {}
    axes.set_xticks(range(len(shown)), names, **slant, **AS_TEXT)
