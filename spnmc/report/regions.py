"""A draw's region tree, as an outline and as a plot."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.posterior.posterior import Posterior
from spnmc.report.style import AS_TEXT, FAINT, MODEL, label, new_figure, tidy
from spnmc.run.record import TRACES, ChainRecord
from spnmc.run.run import Run
from spnmc.support.arrays import offsets

MOST_REGIONS = 40
_LINE = 78  # characters of column names beside a region


class Outlined(NamedTuple):
    """A region. Parents come before their children, and each subtree's regions lie together."""

    parent: int  # its place in the outline; -1 for the root
    depth: int
    size: int  # columns in its scope
    names: list[Any]  # of its own columns
    products: int
    partitions: int  # that hold rows


def shown_chain(run: Run, index: int | None = None) -> ChainRecord:
    """The chain of this index, or else the one whose likelihood ended highest."""
    chains = [chain for chain in run.chains if chain.draws and index in (None, chain.index)]
    if not chains:
        raise SpnmcError("the run has no draw yet" if index is None else f"there is no draw of chain {index}")
    return max(chains, key=lambda chain: chain.trace[-1:, TRACES.index("log_prob")].sum())


def outline(run: Run, chain: int | None = None) -> list[Outlined]:
    """The regions of a chain's last draw. Of a scope's partitions, it follows the one with most rows."""
    draw, schema = shown_chain(run, chain).draws[-1], run.schema
    n_scopes, n_partitions = len(draw.scope_size), len(draw.partition_scope)
    rows = np.bincount(draw.product_partition, draw.product_count, n_partitions)
    products = np.bincount(draw.partition_scope[draw.product_partition], draw.product_count > 0, n_scopes)
    partitions = np.bincount(draw.partition_scope, rows > 0, n_scopes)
    rising = np.lexsort((draw.partition_weight, rows))
    commonest = dict(zip(draw.partition_scope[rising].tolist(), rising.tolist(), strict=True))
    first_column, first_child = offsets(draw.partition_n_columns), offsets(draw.partition_n_children)
    regions: list[Outlined] = []
    pending = [(0, -1, 0)]
    while pending:
        scope, parent, depth = pending.pop()
        partition = commonest[scope]
        columns = draw.partition_column[first_column[partition] : first_column[partition + 1]]
        children = draw.partition_child[first_child[partition] : first_child[partition + 1]]
        largest_first = children[np.argsort(-draw.scope_size[children], kind="stable")]
        pending += [(child, len(regions), depth + 1) for child in largest_first.tolist()]
        own = [schema.names[index] for index in np.unique(schema.owner[columns])]
        size = int(draw.scope_size[scope])
        regions.append(Outlined(parent, depth, size, own, int(products[scope]), int(partitions[scope])))
    return regions


def plot_regions(posterior: Posterior, chain: int | None = None, most: int = MOST_REGIONS) -> Any:
    """The tree of `outline`, with each region's own columns and its products; only the `most` largest."""
    regions = outline(posterior.run, chain)
    places = sorted(heapq.nsmallest(max(most, 1), range(len(regions)), lambda i: (-regions[i].size, i)))
    line_of = {place: line for line, place in enumerate(places)}
    folded = np.zeros(len(regions), int)  # columns in child regions that are not shown
    for place, region in enumerate(regions):
        if place not in line_of:
            folded[region.parent] += region.size
    shown = [regions[place] for place in places]
    figure = new_figure(0.24 * len(shown) + 0.55)
    tree, names, bars = figure.subplots(1, 3, sharey=True, width_ratios=[2, 6.3, 1.7])
    for line, (place, region) in enumerate(zip(places, shown, strict=True)):
        if place:
            corner = region.depth - 1
            elbow = [corner, corner, region.depth], [line_of[region.parent], line, line]
            tree.plot(*elbow, color=FAINT, linewidth=0.8, zorder=1)
        at = (region.depth, line)
        tree.annotate(f"{region.size:,}", at, (6, 0), textcoords="offset points", va="center", fontsize=8)
        names.text(0, line, _listed(region.names, folded[place]), va="center", fontsize=8.5, **AS_TEXT)
        if line % 2 == 0:
            names.axhspan(line - 0.5, line + 0.5, color=FAINT, alpha=0.1, linewidth=0)
    depths = [region.depth for region in shown]
    tree.scatter(depths, range(len(shown)), 18, MODEL, zorder=2, clip_on=False)
    tree.set(xlim=(0, max(*depths, 4) * 1.25), ylim=(len(shown) - 0.5, -0.5))
    drawn = bars.barh(range(len(shown)), [region.products for region in shown], 0.6, color=MODEL)
    bars.bar_label(drawn, fmt="{:,.0f}", padding=3, fontsize=8)
    bars.margins(x=0.3)
    for axes, title in ((tree, "columns in scope"), (names, "the region's own columns"), (bars, "products")):
        tidy(axes, title)
        axes.set_axis_off()
    return figure


def _listed(names: Sequence[Any], folded: int) -> str:
    ending = f"  [+{folded:,} in smaller regions]" if folded else ""
    texts = [label(name) for name in names]
    if len(", ".join(texts)) + len(ending) > _LINE:
        ends = np.cumsum([len(text) + 2 for text in texts])
        count = max(1, int((ends <= _LINE - len(ending) - 12).sum()))
        texts[count:] = [f"and {len(names) - count:,} more"]
    return (", ".join(texts) + ending).strip()
