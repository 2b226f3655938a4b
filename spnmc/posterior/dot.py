"""One draw as a Graphviz picture that a person can read: a box for each partition, not for each node."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.ordered import Ordered
from spnmc.columns.schema import Schema
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.network.anatomy import Anatomy

MOST_BOXES, MOST_COLUMNS, MOST_PRODUCTS, LONGEST_TEXT = 150, 12, 4, 32


def dot_text(draws: Sequence[Draw], weights: np.ndarray, schema: Schema) -> Iterator[str]:
    """The heaviest draw (the last of equals), from its root down to the partitions that hold most rows."""
    index = len(weights) - 1 - int(weights[::-1].argmax())
    draw, anatomy = draws[index], Anatomy(draws[index], schema.layout)
    rows = np.bincount(draw.product_partition, draw.product_count, len(draw.partition_scope))
    yield (
        'digraph spnmc {\n  rankdir=LR; labelloc=t; fontname="Helvetica";\n'
        '  node [shape=plain, fontname="Helvetica", fontsize=10];\n'
    )
    waiting, n_boxes = [(0.0, ROOT, -1)], 0
    boxes: dict[int, list[int]] = {}
    while waiting:
        _, scope, parent = heapq.heappop(waiting)
        if scope not in boxes:
            used = np.flatnonzero((draw.partition_scope == scope) & (rows > 0))
            boxes[scope] = used[np.argsort(-rows[used], kind="stable")][
                : min(8, MOST_BOXES - n_boxes)
            ].tolist()
            n_boxes += len(boxes[scope])
            for partition in boxes[scope]:
                yield f"  p{partition} [label=<{_box(anatomy, partition, schema)}>];\n"
                for child in anatomy.children_of(partition).tolist():
                    heapq.heappush(waiting, (-rows[partition], child, partition))
        if parent >= 0:
            yield from (f"  p{parent} -> p{partition};\n" for partition in boxes[scope])
    title = f"Draw {index + 1} of {len(draws)}: {n_boxes} of its {np.count_nonzero(rows):,} partitions in use"
    yield f'  label="{title}, each with its heaviest products";\n}}\n'


def _text(value: object) -> str:
    """Punctuation becomes character references, so that no name is read as markup."""
    text = str(value) if len(str(value)) <= LONGEST_TEXT else f"{str(value)[: LONGEST_TEXT - 3]}..."
    printable = (char if char.isprintable() else " " for char in text.replace("\\", "\\\\"))
    return "".join(char if char.isalnum() or char in " ._-%" else f"&#{ord(char)};" for char in printable)


def _line(cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f'<td align="left">{cell}</td>' for cell in cells) + "</tr>"


def _box(anatomy: Anatomy, partition: int, schema: Schema) -> str:
    """A line for each of the partition's own columns, and a column for each of its heaviest products."""
    draw, own = anatomy.draw, anatomy.columns_of(partition).tolist()
    products = np.flatnonzero(draw.product_partition == partition)
    counts = draw.product_count[products]
    shown = products[np.argsort(-counts, kind="stable")[:MOST_PRODUCTS]].tolist()
    wide = f'<tr><td colspan="{len(shown) + 1}"'
    size = draw.scope_size[draw.partition_scope[partition]]
    lines = [
        f'{wide} bgcolor="#dde6f0">scope of {size:,}; products: {len(products):,}</td></tr>',
        _line(["<i>rows</i>", *(f"<i>{draw.product_count[product]:,}</i>" for product in shown)]),
    ]
    first = 0  # among a product's discrete leaves
    for place, column in enumerate(own[:MOST_COLUMNS]):
        index, width = schema.owner[column], anatomy.columns.widths[column]
        about = schema.modelled[index]
        if not width:
            leaves = anatomy.moment_start[1:][shown] - (len(own) - place)
            cells = [_mean(about, *draw.leaf_moment[3 * leaf : 3 * leaf + 2]) for leaf in leaves]
        else:
            leaves = anatomy.leaf_start[shown] + first
            names = about.level_names(schema.cells_of[index].index(column))
            cells = [_likeliest(names, anatomy.leaf_chance[leaf : leaf + width]) for leaf in leaves]
        lines.append(_line([_text(about.name), *cells]))
        first += width
    if len(own) > MOST_COLUMNS:
        lines.append(f"{wide}>and {len(own) - MOST_COLUMNS:,} more columns</td></tr>")
    return f'<table border="0" cellborder="1" cellspacing="0">{"".join(lines)}</table>'


def _mean(column: Column, n: float, total: float) -> str:
    assert isinstance(column, Ordered)
    return f"around {_text(column.show(column.curve(np.array([total / n]))[0]))}" if n else "no value"


def _likeliest(names: Sequence[object], chances: np.ndarray) -> str:
    chances = np.append(1 - chances, chances) if len(chances) == 1 else chances[:-1]
    return f"{_text(names[int(chances.argmax())])}: {chances.max():.0%}"
