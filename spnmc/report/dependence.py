"""The map of dependence between columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.circuit.information import ROUGH_LABELS
from spnmc.posterior.answers import Dependence, indices
from spnmc.posterior.information import mutual_information
from spnmc.posterior.posterior import Posterior
from spnmc.report.regions import outline
from spnmc.report.style import AS_TEXT, MODEL, label, new_figure, tidy
from spnmc.support.arguments import whole_number
from spnmc.support.extras import require
from spnmc.table.source import MAX_ROWS

MOST_COLUMNS, MOST_DRAWS = 1000, 16
MOST_LABELS = 3000  # in columns of many; the exact map's cost is their square
BINS = 12
_MOST_TICKS, _STRONGEST = 32, 15


def plot_dependence(
    posterior: Posterior,
    columns: Any = None,
    *,
    max_draws: int | None = MOST_DRAWS,
    threads: int | None = None,
) -> Any:
    """Mutual information as a map, beside its strongest pairs.

    By default, of the first 1,000 columns in the order of a region tree, which puts related ones together.
    With thousands of labels in all, it averages over a sample of them, unless `max_draws` is None.
    """
    return draw_dependence(find_dependence(posterior, columns, max_draws, threads))


def find_dependence(
    posterior: Posterior, columns: Any = None, max_draws: int | None = MOST_DRAWS, threads: int | None = None
) -> Dependence:
    if columns is None:
        columns = list(dict.fromkeys(name for r in outline(posterior.run) for name in r.names))[:MOST_COLUMNS]
    schema = posterior.schema
    chosen = indices(schema, columns)
    levels = schema.layout.widths[[schema.cells_of[index][-1] for index in chosen]]
    if levels[levels > ROUGH_LABELS].sum() <= MOST_LABELS or max_draws is None:
        return posterior.mutual_information(columns, max_draws=max_draws, threads=threads)
    mixture = posterior.mixture.thinned(whole_number("max_draws", max_draws, 1, MAX_ROWS))
    nats = mutual_information(schema, mixture, chosen, BINS, threads, is_rough=True)
    return Dependence([schema.names[index] for index in chosen], nats)


def strongest_pairs(dependence: Dependence, n: int) -> np.ndarray:
    """[n, 2] places among its columns."""
    pairs = np.triu_indices(len(dependence.columns), 1)
    return np.array(pairs).T[np.argsort(-dependence.nats[pairs], kind="stable")[:n]]


def draw_dependence(dependence: Dependence) -> Any:
    figure = new_figure(5.8)
    left, right = figure.subfigures(1, 2, width_ratios=[2.3, 1])
    _draw_map(left, *dependence)
    _draw_strongest(right.subplots(), dependence)
    return figure


def _draw_map(figure: Any, names: list[Any], nats: np.ndarray) -> None:
    axes, pairs = figure.subplots(), np.ma.masked_array(nats, np.eye(len(names), dtype=bool))
    # Among many columns, a few near-copies would leave all other pairs white.
    largest, top = np.quantile(pairs.filled(0), [1, 0.999]).clip(0.01)
    scale = require("matplotlib.colors", "report").PowerNorm(0.5, 0, top)
    image = axes.imshow(pairs, cmap="Blues", norm=scale)
    axes.set_facecolor("#d8d8d8")
    bar = figure.colorbar(image, shrink=0.6, extend="max" if largest > top else "neither")
    bar.ax.tick_params(labelsize=8)
    step = -(-len(names) // _MOST_TICKS)
    ticks, texts = range(0, len(names), step), [label(name, 20) for name in names[::step]]
    axes.set_xticks(ticks, texts, rotation=90 * (max(map(len, texts)) > 2), **AS_TEXT)
    axes.set_yticks(ticks, texts, **AS_TEXT)
    tidy(axes, "mutual information, in nats" + (f" (one column in {step} is named)" if step > 1 else ""))


def _draw_strongest(axes: Any, dependence: Dependence) -> None:
    (names, nats), (firsts, seconds) = dependence, strongest_pairs(dependence, _STRONGEST).T
    axes.barh(range(len(firsts)), nats[firsts, seconds], 0.25, color=MODEL)
    for line, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        text = f" {label(names[first], 20)}  &  {label(names[second], 20)}"
        axes.text(0, line - 0.26, text, fontsize=8, **AS_TEXT)
    axes.set(ylim=(_STRONGEST - 0.5, -0.8), yticks=[], xlim=(0, None))
    tidy(axes, "the strongest pairs")
