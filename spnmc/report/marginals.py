"""The model's marginals, against those of the training rows if the run holds them."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.columns.column import Column
from spnmc.posterior import answers
from spnmc.posterior.posterior import Posterior
from spnmc.report.style import AS_TEXT, DATA, FAINT, MODEL, label, new_figure, tidy
from spnmc.table.source import row_ranges

MOST_PANELS = 24
_ACROSS, _MOST_LABELS, _NAMED_BINARY, _POINTS, _BINS = 3, 10, 40, 240, 40


def plot_marginals(posterior: Posterior, columns: Any = None, *, threads: int | None = None) -> Any:
    """One panel for all binary `columns`, and one for each other; by default, for the first 24 of those."""
    schema, cells, n_binary = posterior.schema, posterior.run.cells, posterior.run.columns.n_binary
    chosen = np.argsort(schema.positions) if columns is None else answers.indices(schema, columns)
    binary, others = chosen[chosen < n_binary], chosen[chosen >= n_binary]
    others = others[:MOST_PANELS] if columns is None else others
    marginals, first_row = posterior.marginals(), int(len(binary) > 0)
    heights = [3.4] * first_row + [2.1] * -(-len(others) // _ACROSS)
    figure = new_figure(sum(heights) + 0.3)
    grid = figure.add_gridspec(max(len(heights), 1), _ACROSS, height_ratios=heights or None)
    if len(binary):
        names = [schema.names[j] for j in binary]
        model = np.array([marginals[name].probabilities[1] for name in names])
        data = None if cells is None else _share_of_ones(cells)[binary]
        _draw_binary(figure.add_subplot(grid[0, :]), [schema.modelled[j] for j in binary], model, data)
    for place, j in enumerate(others, first_row * _ACROSS):
        axes, column = figure.add_subplot(grid[place]), schema.modelled[j]
        if column.kind == "real":
            reals = np.empty(0) if cells is None else cells.reals[:, j - posterior.run.columns.n_discrete]
            _draw_real(axes, posterior, j, marginals[column.name], reals[~np.isnan(reals)], threads)
        else:
            codes = np.empty(0, int) if cells is None else cells.codes[:, j - n_binary]
            _draw_labels(axes, column, marginals[column.name].probabilities, codes[codes >= 0])
        tidy(axes, label(column.name))
    entries = {
        name: mark for a in figure.axes for mark, name in zip(*a.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=3, frameon=False, fontsize=9)
    return figure


def _share_of_ones(cells: Cells) -> np.ndarray:
    counts = np.zeros((2, cells.n_binary))
    for rows in row_ranges(cells.n_rows, cells.n_columns):
        counts += cells.take(slice(rows.start, rows.stop)).binary_counts()
    with np.errstate(invalid="ignore"):  # a column with no observed cell has no share
        return counts[0] / counts.sum(axis=0)


def _draw_binary(axes: Any, columns: list[Column], model: np.ndarray, data: np.ndarray | None) -> None:
    names = [label(c.name if c.is_zero_one else f"{c.name} = {c.labels[1]}", 20) for c in columns]
    places, title = np.arange(len(names)), "binary columns: the probability of 1"
    if len(names) <= _NAMED_BINARY:
        if data is not None:
            axes.bar(places, data, 0.7, color=DATA, label="data")
        axes.scatter(places, model, 22, MODEL, label="model", zorder=2)
        axes.set_xticks(places, names, rotation=90 * (max(map(len, names)) * len(names) > 100), **AS_TEXT)
        axes.update_datalim([(0, 0)])
        margin = max(0.6, (9 - len(names)) / 2)
        axes.set(xlim=(-margin, len(names) - 1 + margin), ylim=(0, None))
    elif data is None or np.isnan(data).all():
        axes.scatter(places, model, 6, MODEL, label="model", rasterized=True)
        axes.set_xlabel("binary columns, in the table's order", fontsize=9)
    else:
        axes.axline((0, 0), slope=1, color=FAINT, linewidth=0.8, zorder=0, label="model equals data")
        axes.scatter(data, model, 10, MODEL, alpha=0.5, linewidths=0, label="a column", rasterized=True)
        axes.set_xlabel("data", fontsize=9)
        axes.set_ylabel("model", fontsize=9)
        worst = np.nanargmax(abs(model - data))
        title += f" (widest gap: column {names[worst]}, {model[worst]:.3f} against {data[worst]:.3f})"
    tidy(axes, title)


def _draw_labels(axes: Any, column: Column, model: np.ndarray, codes: np.ndarray) -> None:
    shown = np.argsort(-model, kind="stable")[:_MOST_LABELS]
    if len(model) <= _MOST_LABELS:
        shown = np.arange(len(model))
    else:
        axes.set_xlabel(f"the commonest {len(shown)} of {len(model):,} labels", fontsize=8)
    lines = np.arange(len(shown))
    if len(codes):
        axes.barh(
            lines, np.bincount(codes, minlength=len(model))[shown] / len(codes), 0.7, color=DATA, label="data"
        )
    axes.scatter(model[shown], lines, 22, MODEL, label="model", zorder=2)
    axes.set_yticks(lines, [label(column.labels[code], 16) for code in shown], **AS_TEXT)
    axes.update_datalim([(0, 0)])  # so that the margin is of the whole axis, and no dot is cut
    axes.set(xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))


def _draw_real(
    axes: Any,
    posterior: Posterior,
    j: int,
    marginal: answers.Marginal,
    reals: np.ndarray,
    threads: int | None,
) -> None:
    """`reals` are standardised, as are the points at which the density is taken."""
    schema, column = posterior.schema, posterior.schema.modelled[j]
    if len(reals):
        low, high = np.quantile(reals, [0.005, 0.995]).astype(float)
    else:  # an outlier can make the deviation far wider than the bulk
        reach = min(3 * (marginal.deviation or 0.0) / column.scale, 8.0)
        low, high = -reach, reach
    # Whole steps of the column's resolution, or rounded values would fill some bins twice as much.
    width = column.resolution * max(
        1, np.ceil((high - low) / min(_BINS, 5 + len(reals) ** 0.5) / column.resolution)
    )
    edges = np.arange(low - 2 * width - column.resolution / 2, high + 3 * width, width)
    if len(reals):
        density = np.histogram(reals, edges)[0] / (len(reals) * width * column.scale)
        axes.stairs(density, column.centre + column.scale * edges, fill=True, color=DATA, label="data")
    rows = np.full((_POINTS, schema.n_columns), np.nan, np.float32)
    rows[:, j] = points = np.linspace(edges[0], edges[-1], _POINTS)
    log_density = posterior.mixture.log_prob(
        Cells.from_matrix(rows, schema.levels, schema.resolution), threads
    )
    axes.plot(
        column.centre + column.scale * points, np.exp(log_density) / column.scale, color=MODEL, label="model"
    )
    axes.set(ylim=(0, None), yticks=[])
    axes.locator_params(axis="x", nbins=5)
