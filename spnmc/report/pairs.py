"""Samples beside real rows, two columns at a time. Only counts are drawn, never a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from spnmc.posterior.checking import Comparison, count_pairs
from spnmc.report.style import AS_TEXT, label, new_figure, shown_counts, tidy
from spnmc.support.disclosure import FEWEST_ROWS

_ACROSS, _BINS, _ROWS_PER_SQUARE = 2, (5, 10), 20


def plot_pairs(comparison: Comparison, pairs: Sequence[Sequence[Any]]) -> Any:
    """For each two names, a map of the real rows' shares and one of the samples', on one scale."""
    n_real, n_rows = len(comparison.real), -(-len(pairs) // _ACROSS)
    most, figure = int(np.clip((n_real / _ROWS_PER_SQUARE) ** 0.5, *_BINS)), new_figure(2.9 * n_rows)
    for pair, panel in zip(pairs, figure.subfigures(n_rows, _ACROSS, squeeze=False).flat, strict=False):
        chosen = [comparison.posterior.schema.names.index(name) for name in pair]
        across, up = bins = [comparison.bins(index, most) for index in chosen]
        real, sampled = (
            count_pairs(bins, rows[:, chosen])[across.size :, : across.size]
            for rows in (comparison.real, comparison.sampled)
        )
        sampled *= n_real / len(comparison.sampled)
        xs, ys = (np.flatnonzero(sampled.sum(axis) >= min(FEWEST_ROWS, sampled.max())) for axis in (0, 1))
        maps = [np.ma.masked_equal(shown_counts(counts)[np.ix_(ys, xs)], 0) for counts in (real, sampled)]
        top, (left, right) = max(own.filled(1).max() for own in maps), panel.subplots(1, 2, sharey=True)
        for axes, counts, title in zip((left, right), maps, ("real rows", "samples"), strict=True):
            axes.imshow(counts, cmap="Blues", vmin=-0.1 * top, vmax=top, origin="lower", aspect="auto")
            axes.set_xticks(
                range(len(xs)), [label(across.names()[x], 14) for x in xs], rotation=90, **AS_TEXT
            )
            axes.set_xlabel(label(pair[0], 24), fontsize=9, **AS_TEXT)
            tidy(axes, title)
        left.set_yticks(range(len(ys)), [label(up.names()[y], 14) for y in ys], **AS_TEXT)
        left.set_ylabel(label(pair[1], 24), fontsize=9, **AS_TEXT)
    return figure
