"""The report: one HTML page, with no script, that fetches nothing."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from spnmc.cells.rows import Cells
from spnmc.columns.reading import read_cells
from spnmc.diagnostics import diagnose
from spnmc.posterior.checking import require_rows
from spnmc.posterior.posterior import Posterior
from spnmc.posterior.summary import facts
from spnmc.report.findings import on_columns, on_model
from spnmc.report.markup import bullets, element, folded, svg, table
from spnmc.report.regions import MOST_REGIONS, outline, plot_regions, shown_chain
from spnmc.report.traces import plot_traces
from spnmc.run.sharing import shared
from spnmc.support.extras import require
from spnmc.support.files import written_aside
from spnmc.table import ReadOptions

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
    held_out: Any = None,
    chain: int | None = None,
    threads: int | None = None,
    read_options: ReadOptions | None = None,
) -> None:
    """Write the page. It shows the regions of `chain`; by default, of the one that ended highest.

    Samples are set beside the `held_out` rows, or else beside the training rows.
    """
    require("matplotlib", "report")
    if held_out is not None:
        held_out = read_cells(held_out, posterior.schema, options=read_options)
        require_rows(held_out.n_rows)
    with (
        written_aside(Path(path)) as file,
        require("matplotlib.style", "report").context(["default", _SVG]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not")  # the browser sets the text
        for part in _page(posterior, title, held_out, chain, threads):
            file.write(f"{part}\n".encode())


def _page(
    posterior: Posterior, title: str, held_out: Cells | None, chain: int | None, threads: int | None
) -> Iterator[str]:
    """What was learned about the table, then the model's regions, and then how the run went."""
    run, heading = posterior.run, f"spnmc report: {title}"
    model = Posterior(replace(shared(run), cells=run.cells))
    yield from (_HEAD, element("title", heading), element("h1", heading), *on_columns(posterior, model))
    if chain is None and not any(record.draws for record in run.chains):
        yield element("p", "The run has no draw yet, so there are no plots of the model.")
    else:
        regions = list(_regions(posterior, chain))  # first, since it may refuse the chain
        yield from (*on_model(posterior, model, held_out, threads), *regions)
    # The history is left out: a page is for sharing, and commands name files.
    yield from (element("h2", "The run"), table([fact for fact in facts(run) if fact[0] != "history"]))
    found = diagnose(run)
    yield from (element("h2", "Diagnostics"), bullets(found.advice))
    if found.sweeps:
        headings, *rows = found.table()
        yield table(rows, headings, "figures")
    if any(record.sweeps_done for record in run.chains):
        yield from (element("h2", "Traces"), svg(plot_traces(posterior)))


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
    yield from (element("h2", "Regions"), element("p", text), svg(plot_regions(posterior, chain)))
    headings = ["region", "inside", "columns", "products", "partitions", "own columns"]
    rows = [
        [number, r.parent if number else "", r.size, r.products, r.partitions, ", ".join(map(str, r.names))]
        for number, r in enumerate(regions)
    ]
    yield folded("every region, with all its columns", table(rows, headings))
