"""Delimited text files, read a slab of lines at a time."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.plain import Table
from spnmc.table.sniffing import Expected, Layout, find_layout, split
from spnmc.table.source import MAX_COLUMNS, SLAB_CELLS, Fill, Slab, Source
from spnmc.table.values import (
    LARGEST_EXACT_INTEGER,
    LEADING_ZERO,
    ReadOptions,
    Spelling,
    Values,
    is_numeric,
    objects,
    unescape_formula,
)

_HEAD_LINES = 100
_NUMBERS_ONLY = re.compile(r"[\W\deEnNaA]*")
_MAX_LINE = 100 * MAX_COLUMNS


def open_text(path: Path, options: ReadOptions, expected: Expected | None) -> Source:
    piped = None if path.is_file() else path.read_bytes()  # a pipe cannot be read twice
    reopen = partial(_opened, path, piped, options.encoding)
    with reopen() as file:
        head = _head(file)
        try:
            layout = find_layout(head, options, expected)
        except SpnmcError as error:
            raise SpnmcError(f"{path}: {error}") from None
    names: Any = layout.names
    slabs = partial(_slabs, reopen, layout, path)
    source = Source("file", names, [""] * layout.width, slabs, path=str(path), spelling=layout.spelling)
    if layout.title_lines:
        source.notices.append(f"skipped {layout.title_lines} line(s) above the table: {head[0][:40]!r}")
    if names and options.header is None and not any(map(layout.spelling.is_word, names)):
        source.notices.append(
            "the first row is read as names; if it is data, give --no-header (header=False)"
        )
    return source


@contextmanager
def _opened(path: Path, piped: bytes | None, encoding: str | None) -> Iterator[TextIO]:
    try:
        with path.open("rb") if piped is None else io.BytesIO(piped) as raw:
            stream: Any = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            encoding = encoding or json.detect_encoding(stream.read(4))  # UTF-8, -16 or -32
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding, newline="") as file:
                yield file
    except UnicodeError:
        raise SpnmcError(
            f"{path}: not {encoding} text: save it as CSV in UTF-8, or name its encoding, "
            "as in --encoding cp1252 (encoding='cp1252')"
        ) from None
    except (OSError, EOFError, LookupError, zlib.error, csv.Error) as error:
        raise SpnmcError(f"{path}: cannot be read: {error}") from None


def _head(file: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < _HEAD_LINES and (size < 2**19 or len(lines) < 10):
        line = file.readline(_MAX_LINE)
        if len(line) == _MAX_LINE:
            raise csv.Error(f"row {len(lines) + 1} is longer than the limit of {_MAX_LINE:,} characters")
        if not line:
            break
        lines.append(line)
        size += len(line)
    return lines


def _slabs(reopen: Callable[[], Any], layout: Layout, path: Path) -> Iterator[Slab]:
    size = max(SLAB_CELLS // 2, min(1000 * layout.width, 2**24))
    with reopen() as file:
        done = sum(1 for _ in islice(file, layout.lines_before_data))
        lines = file.readlines(size)
        while True:  # a file of no rows is one empty slab
            matrix = _number_matrix(lines, layout)
            if matrix is not None:
                numbers = range(done + 1, done + 1 + len(lines))
                yield Slab(matrix, numbers, partial(_fill_lines, lines, layout))
                done += len(lines)
            else:
                rows, row_numbers, done = _split_rows(lines, file, done, layout, path)
                columns = _columns(rows, layout.width, escaped=any("'" in line for line in lines))
                values = [_numbers_if_plain(column, layout.spelling) for column in columns]
                yield Slab(values, row_numbers, partial(_fill, columns, layout))
            if not (lines := file.readlines(size)):
                return


def _number_matrix(lines: list[str], layout: Layout) -> np.ndarray | None:
    """The lines as a matrix, if they hold plain numbers and nothing else."""
    if not lines or lines[0].isspace() or _may_be_number(layout.spelling.missing):
        return None
    text = "".join(lines)
    if not text.isascii():
        return None
    if (digits := _digit_matrix(text, len(lines), layout)) is not None:
        return digits
    pointed = _with_decimal_points(text, layout.spelling, layout.separator)
    if pointed is None or not _NUMBERS_ONLY.fullmatch(lines[0]):
        return None
    try:
        marked = _with_nan(pointed, layout).splitlines()
        matrix = np.loadtxt(marked, delimiter=layout.separator, comments=None, ndmin=2)
    except ValueError:
        return None
    if matrix.shape != (len(lines), layout.width) or not _is_faithful(matrix, pointed, layout.spelling):
        return None
    is_missing = np.isnan(matrix)  # an empty row is to be skipped, and a column of NA may be labels
    return None if is_missing.all(axis=1).any() or ("NA" in text and is_missing.all(axis=0).any()) else matrix


def _with_nan(text: str, layout: Layout) -> str:
    """The usual marks of a missing cell as nan, which NumPy reads."""
    mark = layout.separator
    if mark == " ":
        return text
    text = "\n" + text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    for word in ("NA", "?"):
        if layout.spelling.is_missing(word):
            text = text.replace(mark + word, mark + "nan").replace("\n" + word, "\nnan")
    for before, after in ((mark, mark), (mark, mark), ("\n", mark), (mark, "\n")):
        text = text.replace(before + after, f"{before}nan{after}")
    return text[1:]


def _digit_matrix(text: str, n_lines: int, layout: Layout) -> np.ndarray | None:
    """Lines of single digits all have one length, so they need no parsing."""
    line = (layout.separator.join("0" * layout.width) + ("\r\n" if text[-2:] == "\r\n" else "\n")).encode()
    if len(text) != n_lines * len(line):
        return None
    zeros = np.frombuffer(line, np.uint8)
    offsets = np.frombuffer(text.encode(), np.uint8).reshape(n_lines, -1) - zeros
    if (offsets.max(axis=0) > np.where(zeros == ord("0"), 9, 0)).any():
        return None
    return offsets[:, : 2 * layout.width].view("<u2").astype(np.uint8)


def _may_be_number(missing: set[str]) -> bool:
    return any(character.isdigit() for word in missing for character in word)


def _with_decimal_points(text: str, spelling: Spelling, separator: str) -> str | None:
    if spelling.decimal != ",":
        return text
    return None if "." in text or separator == "," else text.replace(",", ".")


def _is_faithful(numbers: np.ndarray, text: str, spelling: Spelling) -> bool:
    """Whether floats keep all that the text says: not so for 007, 1_2 or twenty digits."""
    if "nan" not in spelling.missing and np.isnan(numbers).any():
        return False
    return not ("_" in text or LEADING_ZERO.search(text) or (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any())


def _split_rows(
    lines: list[str], rest: TextIO, done: int, layout: Layout, path: Path
) -> tuple[list[list[str]], list[int], int]:
    """The rows that start in `lines`, their line numbers, and the count of lines then read."""
    reader, width = split(chain(lines, rest), layout.separator), layout.width
    rows, numbers = [], []
    while reader.line_num < len(lines):
        number = done + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise SpnmcError(f"{path}, row {number}: a stray quote or an over-long cell ({error})") from None
        if not any(map(str.strip, row)):
            continue
        if len(row) != width:
            if len(row) < width or any(map(str.strip, row[width:])):
                raise SpnmcError(
                    f"{path}, row {number}: {len(row)} cells, where the table has {width} columns: "
                    f"{layout.separator.join(row)[:40]!r}"
                )
            del row[width:]
        rows.append(row)
        numbers.append(number)
    return rows, numbers, done + reader.line_num


def _columns(rows: list[list[str]], width: int, escaped: bool) -> list[list[str]]:
    cells = list(chain.from_iterable(rows))
    if escaped:
        cells = list(map(unescape_formula, cells))
    return [cells[position::width] for position in range(width)]


def _numbers_if_plain(column: Sequence[str], spelling: Spelling) -> Values:
    """A column of many plain numbers as floats, which spares reading each cell on its own."""
    if 4 * len(set(column[:64])) < len(column[:64]) or _may_be_number(spelling.missing):
        return column
    text = _with_decimal_points("\n".join(column), spelling, "\n")
    if text is None:
        return column
    missing = spelling.missing
    cells = ["nan" if cell.lower() in missing else cell for cell in text.split("\n")]
    try:
        numbers = np.array(cells, np.float64)
    except ValueError:
        return column
    is_whole_column = len(numbers) == len(column) and not np.isnan(numbers).all()
    return numbers if is_whole_column and _is_faithful(numbers, text, spelling) else column


def _fill_lines(lines: list[str], layout: Layout, fills: dict[int, Fill]) -> Table:
    return _fill(_columns(list(split(lines, layout.separator)), layout.width, False), layout, fills)


def _fill(columns: list[list[str]], layout: Layout, fills: dict[int, Fill]) -> Table:
    arrays = list(map(objects, columns))
    for position, (rows, values) in fills.items():
        mark = layout.spelling.decimal or "."
        texts = [str(value) for value in values.tolist()]
        arrays[position][rows] = [text.replace(".", mark) for text in texts] if is_numeric(values) else texts
    numeric = frozenset(position for position, fill in fills.items() if is_numeric(fill.values))
    names: Any = layout.names
    return Table(names, arrays, layout.separator, layout.spelling, numeric)
