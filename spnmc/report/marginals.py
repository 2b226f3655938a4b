"""The model's marginals, against those of the training rows if the run holds them."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.mixture import no_evidence
from spnmc.circuit.samples import sample
from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.posterior import answers
from spnmc.posterior.posterior import Posterior
from spnmc.report.style import AS_TEXT, DATA, FAINT, MODEL, label, new_figure, shown_counts, spell_ticks, tidy
from spnmc.table.source import row_ranges

MOST_PANELS = 24
_ACROSS, _MOST_LABELS, _NAMED_BINARY, _BINS = 3, 10, 40, 40
_MOST_ROWS, _MOST_CELLS = 50_000, 2**23


def plot_marginals(posterior: Posterior, columns: Any = None, *, threads: int | None = None) -> Any:
    """One panel for all binary `columns`, and one for each other; by default, for the first 24 of those."""
    schema, cells = posterior.schema, posterior.run.cells
    chosen = np.arange(schema.n_columns) if columns is None else answers.indices(schema, columns)
    is_bit = np.array([schema.cells_of[j][0] < schema.layout.n_binary for j in chosen], bool)
    binary, others = chosen[is_bit], chosen[~is_bit]
    others = others[:MOST_PANELS] if columns is None else others
    marginals, first_row = posterior.marginals(), int(len(binary) > 0)
    heights = [3.4] * first_row + [2.1] * -(-len(others) // _ACROSS)
    figure = new_figure(sum(heights) + 0.3)
    grid = figure.add_gridspec(max(len(heights), 1), _ACROSS, height_ratios=heights or None)
    if len(binary):
        names = [schema.names[j] for j in binary]
        model = np.array([marginals[name].probabilities[1] for name in names])
        data = None if cells is None else _share_of_ones(cells)[[schema.cells_of[j][0] for j in binary]]
        _draw_binary(figure.add_subplot(grid[0, :]), [schema.modelled[j] for j in binary], model, data)
    if len(others):
        n = min(_MOST_ROWS, max(_MOST_CELLS // schema.n_cells, 1000))
        matrix = sample(posterior.mixture, no_evidence(schema.layout), n, np.random.default_rng(0), threads)[
            :, 0
        ]
        sampled = schema.decode(matrix)
        spaced = (
            matrix[:0] if cells is None else cells.take(slice(None, None, -(-cells.n_rows // n))).to_matrix()
        )
        observed = [own[~np.isnan(own)] for own in schema.decode(spaced)]
    for place, j in enumerate(others, first_row * _ACROSS):
        axes, column = figure.add_subplot(grid[place]), schema.modelled[j]
        if column.choices:
            _draw_labels(axes, column, marginals[column.name].probabilities, observed[j])
        else:
            _draw_ordered(axes, column, sampled[j], observed[j])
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
        return shown_counts(counts)[0] / shown_counts(counts).sum(axis=0)


def _draw_binary(axes: Any, columns: list[Column], model: np.ndarray, data: np.ndarray | None) -> None:
    names = [label(c.name if c.is_zero_one else f"{c.name} = {c.choices[1]}", 20) for c in columns]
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


def _draw_labels(axes: Any, column: Column, model: np.ndarray, numbers: np.ndarray) -> None:
    shown = np.argsort(-model, kind="stable")[:_MOST_LABELS]
    if len(model) <= _MOST_LABELS:
        shown = np.arange(len(model))
    else:
        axes.set_xlabel(f"the commonest {len(shown)} of {len(model):,} labels", fontsize=8)
    lines = np.arange(len(shown))
    if len(numbers):
        shares = shown_counts((numbers[:, None] == column.choice_numbers[shown]).sum(axis=0)) / len(numbers)
        axes.barh(lines, shares, 0.7, color=DATA, label="data")
    axes.scatter(model[shown], lines, 22, MODEL, label="model", zorder=2)
    axes.set_yticks(lines, [label(column.choices[code], 16) for code in shown], **AS_TEXT)
    axes.update_datalim([(0, 0)])  # so that the margin is of the whole axis, and no dot is cut
    axes.set(xlim=(0, None), ylim=(len(shown) - 0.4, -0.6))


def _draw_ordered(axes: Any, column: Column, sampled: np.ndarray, observed: np.ndarray) -> None:
    """Histograms of the model's samples and of the data, without their far tails."""
    assert isinstance(column, Ordered)
    low, high = np.quantile(sampled, [0.005, 0.995], method="nearest")
    gaps = np.diff(np.unique(sampled))
    # Whole steps, or rounded values would fill some bins twice as much.
    step = max(gaps.min() if len(gaps) else abs(low) or 1.0, (high - low) * 1e-6)
    width = step * max(
        1, np.ceil((high - low) / min(_BINS, 5 + (len(observed) or len(sampled)) ** 0.5) / step)
    )
    edges = low - step / 2 + width * np.arange(-1, (high - low) // width + 3)
    if len(observed):
        axes.stairs(
            shown_counts(np.histogram(observed, edges)[0]) / len(observed),
            edges,
            fill=True,
            color=DATA,
            label="data",
        )
    axes.stairs(
        np.histogram(sampled, edges)[0] / len(sampled), edges, color=MODEL, linewidth=1.5, label="model"
    )
    axes.set(ylim=(0, None), yticks=[])
    spell_ticks(axes, column, edges[0], edges[-1])
