"""The plot of every chain's traces."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.diagnostics import TITLES, traces
from spnmc.posterior.posterior import Posterior
from spnmc.report.style import FAINT, MODEL, new_figure, tidy
from spnmc.run.run import Run

_NAMED_CHAINS = 10
_MOST_VECTOR_POINTS = 10_000


def plot_traces(posterior: Posterior) -> Any:
    """A panel for each trace, with a line for each chain and burn-in shaded."""
    run = posterior.run
    shown = {name: values for name, values in traces(run).items() if np.isfinite(values).any()}
    n_rows = max(1, -(-len(shown) // 2))
    figure = new_figure(2.2 * n_rows + 0.4)
    for place, (name, values) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(n_rows, 2, place)
        tidy(axes, TITLES.get(name, name))
        _draw_chains(axes, run, values)
        _scale(axes, name, values)
        if place > len(shown) - 2:
            axes.set_xlabel("sweep", fontsize=9)
    if shown:
        entries = figure.axes[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=6, frameon=False, fontsize=8)
    return figure


def _draw_chains(axes: Any, run: Run, values: np.ndarray) -> None:
    n_chains, n_sweeps = values.shape
    sweeps = np.arange(1, n_sweeps + 1)
    style = {"rasterized": values.size > _MOST_VECTOR_POINTS, "marker": "." if n_sweeps < 4 else ""}
    if n_chains <= _NAMED_CHAINS:
        for chain, trace in zip(run.chains, values, strict=True):
            axes.plot(sweeps, trace, linewidth=1, label=f"chain {chain.index}", **style)
    else:
        lines = axes.plot(sweeps, values.T, linewidth=0.6, color=MODEL, alpha=max(0.2, 5 / n_chains), **style)
        lines[0].set_label(f"each of {n_chains} chains")
        median = np.ma.median(np.ma.masked_invalid(values), axis=0)
        axes.plot(sweeps, median, color="black", linewidth=1.4, label="median")
    if run.settings.burn_in:
        axes.axvspan(0.5, run.settings.burn_in + 0.5, color=FAINT, alpha=0.15, linewidth=0, label="burn-in")
    axes.set_xlim(0.5, n_sweeps + 0.5)
    axes.locator_params(axis="x", integer=True)


def _scale(axes: Any, name: str, values: np.ndarray) -> None:
    finite = values[np.isfinite(values)]
    if finite.min() > 0 and finite.max() > 100 * finite.min() and name != "log_prob":
        axes.set_yscale("log")
        return
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.locator_params(axis="y", integer=name.endswith("products"))
    if np.ptp(finite) <= 1e-9 * abs(finite[0]):  # else rounding noise would fill the panel
        margin = 0.05 * abs(finite[0]) or 1.0
        axes.set_ylim(finite[0] - margin, finite[0] + margin)
