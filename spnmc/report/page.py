"""The report: one HTML page, with no script, that fetches nothing."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any

from spnmc.diagnostics import diagnose
from spnmc.posterior.posterior import Posterior
from spnmc.posterior.summary import facts, printable
from spnmc.report.dependence import MOST_COLUMNS, MOST_DRAWS, plot_dependence
from spnmc.report.marginals import MOST_PANELS, plot_marginals
from spnmc.report.regions import MOST_REGIONS, outline, plot_regions, shown_chain
from spnmc.report.traces import plot_traces
from spnmc.run.run import Run
from spnmc.run.sharing import shared
from spnmc.support.extras import require
from spnmc.support.files import written_aside

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 960px; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 1.8em; border-bottom: 1px solid #d8dce2 }
svg { width: 100%; height: auto }
table { border-collapse: collapse; font-size: 14px; margin: .6em 0 }
th, td { text-align: left; vertical-align: top; padding: .15em 1.4em .15em 0 }
.figures td + td, .figures th + th { text-align: right; font-variant-numeric: tabular-nums }
.figures td:last-child { text-align: left; color: #666 }
summary { cursor: pointer; color: #1f5fa8 }
li { margin: .3em 0 }
</style>"""
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "spnmc", "svg.image_inline": True}


def write_report(
    posterior: Posterior,
    path: str | os.PathLike[str],
    *,
    title: str = "a run",
    chain: int | None = None,
    threads: int | None = None,
) -> None:
    """Write the page. It shows the regions of `chain`; by default, of the one that ended highest."""
    require("matplotlib", "report")
    with (
        written_aside(Path(path)) as file,
        require("matplotlib.style", "report").context(["default", _SVG]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not")  # the browser sets the text
        for part in _page(posterior, title, chain, threads):
            file.write(f"{part}\n".encode())


def _page(posterior: Posterior, title: str, chain: int | None, threads: int | None) -> Iterator[str]:
    run, heading = posterior.run, f"spnmc report: {title}"
    yield from (_HEAD, _element("title", heading), _element("h1", heading))
    # The history is left out: a page is for sharing, and commands name files.
    yield _table([fact for fact in facts(run) if fact[0] != "history"])
    columns = [(column.name, column.describe()) for column in run.schema.columns]
    yield _folded(run.schema.describe()[0], _table(columns))
    model = Posterior(replace(shared(run), cells=run.cells))  # so that no curve has a peak at one row
    yield from (_element("p", notice) for notice in model.schema.notices)
    yield _element("h2", "Diagnostics")
    found = diagnose(run)
    yield f"<ul>{''.join(_element('li', advice) for advice in found.advice)}</ul>"
    if found.sweeps:
        headings, *rows = found.table()
        yield _table(rows, headings, "figures")
    if any(record.sweeps_done for record in run.chains):
        yield from (_element("h2", "Traces"), _svg(plot_traces(posterior)))
    if chain is None and not any(record.draws for record in run.chains):
        yield _element("p", "The run has no draw yet, so there are no plots of the model.")
        return
    yield from _regions(posterior, chain)
    yield from (_element("h2", "Dependence between columns"), _element("p", _on_dependence(run)))
    yield _svg(plot_dependence(model, threads=threads))
    yield from (_element("h2", "Marginals"), _element("p", _on_marginals(run)))
    yield _svg(plot_marginals(model, threads=threads))


def _regions(posterior: Posterior, chain: int | None) -> Iterator[str]:
    run = posterior.run
    index, regions = shown_chain(run, chain).index, outline(run, chain)
    text = f"The last draw of chain {index}. A region is a mixture of products over its own columns and the "
    text += "regions below it."
    if run.settings.partitions == "learned":
        text += " Each chain has a tree of its own."
    if run.settings.partitions == "random" or any(region.partitions > 1 for region in regions):
        text += " Here a scope can be split in several ways; the tree follows the split that holds most rows."
    if len(regions) > MOST_REGIONS:
        text += f" The plot shows the {MOST_REGIONS} largest of {len(regions):,} regions."
    yield from (_element("h2", "Regions"), _element("p", text), _svg(plot_regions(posterior, chain)))
    headings = ["region", "inside", "columns", "products", "partitions", "own columns"]
    rows = [
        [number, r.parent if number else "", r.size, r.products, r.partitions, ", ".join(map(str, r.names))]
        for number, r in enumerate(regions)
    ]
    yield _folded("every region, with all its columns", _table(rows, headings))


def _on_dependence(run: Run) -> str:
    text = "Mutual information under the model"
    text += f", from up to {MOST_DRAWS} of its draws." if len(run.draws) > MOST_DRAWS else "."
    text += " Columns are in the order of a region tree, which puts related ones together."
    if run.schema.n_columns > MOST_COLUMNS:
        text += f" Only the first {MOST_COLUMNS:,} of {run.schema.n_columns:,} are shown."
    if run.columns.n_reals:
        text += " Real columns are cut into intervals, which understates their dependence."
    return text


def _on_marginals(run: Run) -> str:
    text = "Each column alone, under the model"
    text += (
        ". This file holds no rows to compare it with." if run.cells is None else " and in the training rows."
    )
    n_others = run.schema.n_columns - run.columns.n_binary
    if n_others > MOST_PANELS:
        text += f" Only the first {MOST_PANELS} of {n_others:,} categorical and real columns are shown."
    return text


def _element(tag: str, text: object) -> str:
    return f"<{tag}>{escape(printable(text))}</{tag}>"


def _table(rows: Iterable[Iterable[Any]], headings: Iterable[str] = (), style: str = "plain") -> str:
    lines = ["".join(_element("th", heading) for heading in headings)]
    lines += ["".join(_element("td", cell) for cell in row) for row in rows]
    return f'<table class="{style}">{"".join(f"<tr>{line}</tr>" for line in lines if line)}</table>'


def _folded(summary: str, markup: str) -> str:
    return f"<details>{_element('summary', summary)}{markup}</details>"


def _svg(figure: Any) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=200, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
