"""The pieces of a page. Whatever they are given stays text."""

from __future__ import annotations

import io
from collections.abc import Iterable
from html import escape
from typing import Any

from spnmc.posterior.summary import printable


def element(tag: str, text: object) -> str:
    return f"<{tag}>{escape(printable(text))}</{tag}>"


def bullets(items: Iterable[object]) -> str:
    return f"<ul>{''.join(element('li', item) for item in items)}</ul>"


def table(rows: Iterable[Iterable[Any]], headings: Iterable[str] = (), style: str = "plain") -> str:
    lines = ["".join(element("th", heading) for heading in headings)]
    lines += ["".join(element("td", cell) for cell in row) for row in rows]
    return f'<table class="{style}">{"".join(f"<tr>{line}</tr>" for line in lines if line)}</table>'


def folded(summary: str, markup: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}>{element('summary', summary)}{markup}</details>"


def svg(figure: Any) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=200, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
