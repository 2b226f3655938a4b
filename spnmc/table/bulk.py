"""Lines that are plainly one row each, read at once. All others are left to `csv`, which names faults."""

from __future__ import annotations

import csv
import re
from collections.abc import Container
from typing import Any

import numpy as np

from spnmc.table.sniffing import Layout
from spnmc.table.values import Coded, Spelling, Values, factorize, is_large, unescape_formula

# Arrow takes time to import, and time for each column. It earns these back on this much text.
ARROW_CHARACTERS, ARROW_ROWS = 2**19, 256


def read_in_bulk(text: str, layout: Layout) -> np.ndarray | list[Values] | None:
    if (digits := _digit_matrix(text, layout)) is not None:
        return digits
    if len(text) < ARROW_CHARACTERS or _misleads_arrow(text, layout):
        return None
    n_lines = text.count("\n")
    return _by_arrow(text, n_lines, layout) if n_lines >= ARROW_ROWS else _as_one_column(text, layout)


def loses(numbers: np.ndarray, text: str, spelling: Spelling) -> bool:
    """Whether the floats read from the text merge long integers, or have a hole that is not one."""
    return is_large(numbers) or ("nan" not in spelling.missing and "nan" in text.lower())


def may_hide_labels(matrix: np.ndarray, cells: Container[str]) -> bool:
    """A column of nothing but NA may be of labels."""
    return bool(np.isnan(matrix).all(axis=0).any()) and "NA" in cells


def _digit_matrix(text: str, layout: Layout) -> np.ndarray | None:
    """Lines of single digits all have one length, so they need no parsing."""
    line = (layout.separator.join("0" * layout.width) + ("\r\n" if text[-2:] == "\r\n" else "\n")).encode()
    if not text or len(text) % len(line) or not (text.isascii() and line.isascii()):
        return None
    zeros = np.frombuffer(line, np.uint8)
    offsets = np.frombuffer(text.encode(), np.uint8).reshape(-1, len(line)) - zeros
    if (offsets.max(axis=0) > np.where(zeros == ord("0"), 9, 0)).any():
        return None
    return offsets[:, : 2 * layout.width].view("<u2").astype(np.uint8)


def _misleads_arrow(text: str, layout: Layout) -> bool:
    """It keeps padding and empty rows, lets a stray quote pass, and takes 007 and 0x7 for numbers."""
    mark, comma = re.escape(layout.separator), "," if layout.spelling.decimal == "," else ""
    quoted_cell = rf'"(?<![^{mark}\n]")(?:[^"\r\n]++|"")*+"(?=[{mark}\r\n])'
    return bool(
        layout.is_padded
        or layout.separator not in {",", ";", "|", "\t"} - {comma}
        or re.search(rf'\n[{mark}"\s]*\n', "\n" + text)
        or '"' in re.sub(quoted_cell, "", text)
        or re.search(rf"0(?<![\w.{comma}+:/-]0)(?:[xX]|\d++(?![:/-]))", text)
    )


def _as_one_column(text: str, layout: Layout) -> np.ndarray | None:
    """Few and long lines of numbers, which cost Arrow no time for each column if they are given as one."""
    lines, mark, width = text.splitlines(), layout.separator, layout.width
    if {line.count(mark) for line in lines} != {width - 1} or re.search(r"[^\W\deEnNaA]", lines[0]):
        return None
    cells = _by_arrow(text.replace(mark, "\n"), len(lines) * width, layout._replace(width=1))
    matrix = cells.reshape(-1, width) if isinstance(cells, np.ndarray) else None
    return None if matrix is None or may_hide_labels(matrix, text) else matrix


def _by_arrow(text: str, n_lines: int, layout: Layout) -> np.ndarray | list[Values] | None:
    """Numbers as floats, and all else as text. Arrays' `to_numpy` is avoided, since it imports pandas."""
    import pyarrow as pa
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    def read(types: dict[str, Any]) -> Any:
        whole = ReadOptions(use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True)
        convert = ConvertOptions(
            column_types=types,
            null_values=list(spelling.nan_of_mark),
            decimal_point=spelling.decimal or ".",
            auto_dict_encode=True,
            auto_dict_max_cardinality=len(data),
        )
        parse = ParseOptions(delimiter=layout.separator, ignore_empty_lines=False)
        [batch] = read_csv(data, whole, parse, convert).to_batches()
        return batch

    data, spelling, coded = pa.py_buffer(text.encode()), layout.spelling, pa.dictionary("int32", "string")
    kept = pa.int64(), pa.float64(), coded
    empty = coded if "NA" in text else pa.float64()  # a column of NA may be of labels
    try:
        batch = read({})
        if others := [field for field in batch.schema if field.type not in kept]:  # such as dates
            batch = read({field.name: empty if field.type == pa.null() else coded for field in others})
    except pa.ArrowInvalid:
        return None
    numeric = [j for j, kind in enumerate(batch.schema.types) if kind != coded]
    matrix = np.asarray(batch.select(numeric).to_tensor(True, row_major=False)) if numeric else np.empty(0)
    if batch.shape != (n_lines, layout.width) or loses(matrix, text, spelling):
        return None
    if len(numeric) == layout.width:
        return matrix
    columns: dict[int, Values] = dict(zip(numeric, matrix.T, strict=True))
    for j in set(range(layout.width)).difference(numeric):
        distinct, places = factorize(list(map(unescape_formula, batch[j].dictionary.to_pylist())))
        if max(map(len, distinct)) > csv.field_size_limit():
            return None
        columns[j] = Coded(distinct, places[np.from_dlpack(batch[j].indices).astype(np.intp)])
    return [columns[j] for j in range(layout.width)]
