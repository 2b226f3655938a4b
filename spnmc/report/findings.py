"""The parts of the page that say what was learned about the table.

`model` is the posterior folded for sharing, so that nothing drawn from it has a peak at one row.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.consensus import agreed_samples
from spnmc.posterior.answers import Dependence
from spnmc.posterior.checking import Comparison, recovered
from spnmc.posterior.clusters import N_TRAITS, describe
from spnmc.posterior.posterior import Posterior
from spnmc.posterior.summary import on_closeness
from spnmc.report.clusters import plot_clusters
from spnmc.report.dependence import (
    MOST_COLUMNS,
    MOST_DRAWS,
    draw_dependence,
    find_dependence,
    strongest_pairs,
)
from spnmc.report.marginals import MOST_PANELS, plot_marginals
from spnmc.report.markup import bullets, element, folded, svg, table
from spnmc.report.pairs import plot_pairs
from spnmc.support.disclosure import FEWEST_ROWS

_OPEN_COLUMNS, _STRONGEST_PAIRS, _WORST_PAIRS, _LISTED = 30, 4, 2, 8


def on_columns(posterior: Posterior, model: Posterior) -> Iterator[str]:
    schema, names = posterior.schema, model.schema.names
    columns = [(column.name, column.describe()) for column in schema.columns]
    yield element("h2", "Columns")
    yield folded(schema.describe()[0], table(columns), len(columns) <= _OPEN_COLUMNS)
    if rules := [r.describe([repr(names[j]) for j in r.members]) for r in model.schema.relations]:
        yield folded("relations that samples keep", bullets(rules), len(rules) <= _LISTED)
    yield from (element("p", notice) for notice in model.schema.notices)


def on_model(
    posterior: Posterior, model: Posterior, held_out: Cells | None, threads: int | None
) -> Iterator[str]:
    yield from _clusters(posterior, model, threads)
    dependence = find_dependence(model, threads=threads)
    yield from (element("h2", "Dependence between columns"), element("p", _on_dependence(model)))
    yield svg(draw_dependence(dependence))
    yield from _samples(model, held_out, dependence, threads)


def _clusters(posterior: Posterior, model: Posterior, threads: int | None) -> Iterator[str]:
    """Numbered as `posterior.clusters` does, but described by the folded model's samples."""
    yield element("h2", "Clusters")
    clustering = posterior.clustering(threads)
    if len(clustering.shares) == 1:
        yield element("p", "The rows form one cluster: the model finds no gap between groups of them.")
        return
    samples = agreed_samples(model.mixture.thinned(MOST_DRAWS), np.random.default_rng(0), threads)
    found = describe(model.schema, clustering.shares, *clustering.labelled(samples, threads), N_TRAITS)
    text = f"The rows fall into {len(found)} groups with gaps between them. Ranges hold the middle 80% of a "
    yield element("p", text + "cluster's samples; in the plots, the thick part is the middle half.")
    rows = [[own.label, f"{own.share:.1%}", "; ".join(trait.text for trait in own.traits)] for own in found]
    yield table(rows, ["cluster", "rows", "what sets it apart"])
    yield svg(plot_clusters(posterior, samples=samples, threads=threads))


def _samples(
    model: Posterior, held_out: Cells | None, dependence: Dependence, threads: int | None
) -> Iterator[str]:
    real, which = (model.run.cells, "training") if held_out is None else (held_out, "held-out")
    yield element("h2", "Each column" if real is None else f"Samples beside {which} rows")
    yield element("p", _on_marginals(model, real is not None, held_out is not None))
    yield svg(plot_marginals(Posterior(replace(model.run, cells=real)), threads=threads))
    if real is None or real.n_rows < FEWEST_ROWS:
        return
    comparison = Comparison.of(model, recovered(model.schema, real), 0, threads)
    pairs = [
        tuple(dependence.columns[j] for j in pair) for pair in strongest_pairs(dependence, _STRONGEST_PAIRS)
    ]
    text = "The most dependent pairs of columns"
    if held_out is not None:
        found = comparison.check()
        yield element(
            "p", "A distance is the share of rows in the wrong bins. These are furthest past chance:"
        )
        worst = found.columns[:_LISTED] + found.pairs[:_LISTED]
        rows = [[" & ".join(map(str, d.columns)), f"{d.distance:.3f}", f"{d.chance:.3f}"] for d in worst]
        yield table(rows, ["column or pair", "distance", "by chance"])
        yield element("p", on_closeness(found.closeness))
        pairs += [d.columns for d in found.pairs if set(d.columns) not in map(set, pairs)][:_WORST_PAIRS]
        text += ", then those that the samples match worst"
    if pairs:
        yield element(
            "p", f"{text}. Darker squares have more rows; one of fewer than {FEWEST_ROWS} is blank."
        )
        yield svg(plot_pairs(comparison, pairs))


def _on_dependence(model: Posterior) -> str:
    run = model.run
    text = "Mutual information under the model"
    text += f", from up to {MOST_DRAWS} of its draws." if len(model.mixture.draws) > MOST_DRAWS else "."
    text += " Columns are in the order of a region tree, which puts related ones together."
    if run.schema.n_columns > MOST_COLUMNS:
        text += f" Only the first {MOST_COLUMNS:,} of {run.schema.n_columns:,} are shown."
    if run.columns.n_reals:
        text += " Real columns are cut into intervals, which understates their dependence."
    return text


def _on_marginals(model: Posterior, has_rows: bool, are_held_out: bool) -> str:
    text = "Each column alone, under the model"
    text += " and in the real rows." if has_rows else ". This file holds no rows to compare it with."
    if has_rows and not are_held_out:
        text += " The model has seen these rows, so held-out ones (--held-out) are a harder test."
    n_others = model.schema.n_columns - model.run.columns.n_binary
    if n_others > MOST_PANELS:
        text += f" Only the first {MOST_PANELS} of {n_others:,} categorical and real columns are shown."
    return text
