"""Printing results as Markdown, and keeping a copy under bench/results/."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from bench.data import RESULTS


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name: str, *paragraphs: str) -> None:
    text = "\n\n".join(paragraphs) + "\n"
    print(text, flush=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(text)
