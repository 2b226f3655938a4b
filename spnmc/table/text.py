"""Delimited text files, read a slab of lines at a time."""

from __future__ import annotations

import csv
import gzip
import io
import logging
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table.bulk import loses, may_hide_labels, read_in_bulk
from spnmc.table.plain import Table
from spnmc.table.sniffing import HEAD_ROWS, Expected, Layout, sniff
from spnmc.table.source import MAX_COLUMNS, SLAB_CELLS, Fill, Slab, Source
from spnmc.table.values import (
    LEADING_ZERO,
    ReadOptions,
    Spelling,
    Values,
    factorize,
    is_numeric,
    parse_number,
    texts,
    unescape_formula,
)

MAX_LINE = 100 * MAX_COLUMNS
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_COMMA_TO_POINT = str.maketrans(",.", ".!")  # beside decimal commas, a point is no part of a plain number


class TextFile:
    """A file's text, which can be read again and again."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.encoding = path, encoding
        self.notices: list[str] = []
        self.tell: Callable[[str], None] = self.notices.append
        self._piped = None if path.is_file() else path.read_bytes()  # a pipe cannot be read twice

    @contextmanager
    def opened(self) -> Iterator[Callable[..., str]]:
        """A function that reads on: one line or, given a size, whole lines of about that many characters."""
        try:
            with self.path.open("rb") if self._piped is None else io.BytesIO(self._piped) as raw:
                stream: Any = gzip.GzipFile(fileobj=raw) if self.path.suffix.lower() == ".gz" else raw
                if not self.encoding and (b"\0" in (head := stream.read(2**16)) or not head.isascii()):
                    self._detect(head + stream.read(4))  # so that it holds a whole character
                stream.seek(0)
                yield partial(self._read, io.TextIOWrapper(stream, self.encoding or "latin-1", newline=""))
        except UnicodeError:
            raise SpnmcError(
                f"{self.path}: not all {self.encoding} text: save it as CSV in UTF-8, or name its encoding, "
                "as in --encoding cp1250 (encoding='cp1250')"
            ) from None
        except (OSError, EOFError, LookupError, zlib.error) as error:
            raise SpnmcError(f"{self.path}: cannot be read: {error}") from None

    def _read(self, file: io.TextIOWrapper, size: int = 0) -> str:
        text = (file.read(size) + (end := file.readline(MAX_LINE))).removeprefix("\ufeff")
        if len(end) == MAX_LINE:
            raise SpnmcError(f"{self.path}: a row is past the limit of {MAX_LINE:,} characters")
        if file.encoding == "latin-1" and not text.isascii():  # it began as ASCII, and these are its bytes
            data = text.encode("latin-1")
            text = data.decode(self.encoding or self._detect(data))
        return text if not text or text[-1] in "\r\n" else text + "\n"

    def _detect(self, data: bytes) -> str:
        import chardet

        found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)["encoding"]
        self.encoding = found if found and found != "ascii" else "utf-8"
        if not self.encoding.lower().startswith("utf-8"):
            self.tell(f"the file is read as {found} text; for another encoding, give --encoding (encoding=)")
        return self.encoding


def open_text(path: Path, options: ReadOptions, expected: Expected | None) -> Source:
    file, head, size = TextFile(path, options.encoding), [], 0
    if expected:  # a query has no list of notices
        file.tell = lambda notice: logging.getLogger("spnmc").warning(f"{path}: {notice}")
    above = options.header or 0
    with file.opened() as read:
        for line in islice(iter(read, ""), above + HEAD_ROWS):
            head.append(line)
            if (size := size + len(line)) >= 2**19 and len(head) >= above + 10:
                break
    layout = sniff(path, head, options, expected)
    slab_size = max(SLAB_CELLS // 2, min(500 * size // len(head), 2**23))
    return text_source(path, layout, partial(_slabs, file, layout, slab_size), file.notices)


def text_source(
    path: Path, layout: Layout, slabs: Callable[[], Iterator[Slab]], notices: list[str]
) -> Source:
    def slabs_without_total() -> Iterator[Slab]:
        last = None
        for slab in slabs():
            yield slab
            last = slab if slab.row_numbers else last
        if last and _ends_in_total(last, layout):
            message = "this looks like a row of totals: remove it, or move it up if it is data"
            raise SpnmcError(f"{path}, row {last.row_numbers[-1]}: {message}")

    names: Any = layout.names
    notices += layout.notices
    return Source(
        "file", names, [""] * layout.width, slabs_without_total, 0, str(path), layout.spelling, notices
    )


def _ends_in_total(slab: Slab, layout: Layout) -> bool:
    """Whether the last row has numbers, and one word, like Total, that no row above it has there."""
    if isinstance(slab.values, np.ndarray) or len(slab.row_numbers) < 3:
        return False
    columns = [column for column in slab.values if not layout.spelling.is_missing(column[-1])]
    worded = [c for c in columns if isinstance(c[-1], str) and layout.spelling.is_word(c[-1])]
    if len(worded) != 1 or len(columns) == 1:
        return False
    *above, word = worded[0]
    return bool(_TOTAL.fullmatch(word.strip())) and word not in above


def _slabs(file: TextFile, layout: Layout, size: int) -> Iterator[Slab]:
    with file.opened() as read:
        done = len(list(islice(iter(read, ""), layout.lines_before_data)))
        # A file of no rows is one empty slab.
        for text in chain([read(size)], iter(partial(read, size), "")):
            if (values := read_in_bulk(text, layout)) is None:
                cells, numbers, n_lines = _split(text, iter(read, ""), done, layout, file.path)
                yield text_slab(cells, numbers, layout)
            else:
                n_lines = len(values if isinstance(values, np.ndarray) else values[0])
                yield Slab(values, range(done + 1, done + 1 + n_lines), partial(_fill_text, text, layout))
            done += n_lines


def _split(text: str, rest: Iterator[str], done: int, layout: Layout, path: Path) -> tuple[Any, Any, int]:
    """The cells, one row after another; the rows' line numbers; and the count of lines.

    A quoted cell that is open at the end of the text goes on in the `rest` of the lines.
    """
    lines, cells = io.StringIO(text, newline="").readlines(), list[str]()
    numbers, width, used = [], layout.width, 0

    def further() -> Iterator[str]:
        while used < len(lines) and (line := next(rest, "")):
            lines.append(line)
            yield line

    while (first := used) < len(lines):
        unread = chain(map(lines.__getitem__, range(first, len(lines))), further())
        reader = csv.reader(
            unread, delimiter=layout.separator, skipinitialspace=layout.is_padded, strict=True
        )
        try:
            for row in reader:
                end = first + reader.line_num
                if end > used + 1 and _are_rows(lines[used:end], layout):
                    raise csv.Error(f"it would join the rows up to {done + end}")
                if row and (row[0].strip() or "".join(row).strip()):
                    cells += row if len(row) == width else checked_cells(row, done + used + 1, layout, path)
                    numbers.append(done + used + 1)
                used = end
        except csv.Error as error:
            row = lines[used].rstrip("\r\n").split("\t")  # between tabs, a quote need not be a mark
            if layout.separator != "\t" or len(row) != width or '"' not in lines[used]:
                message = f"a stray quote or an over-long cell ({error})"
                raise SpnmcError(f"{path}, row {done + used + 1}: {message}") from None
            cells += row
            used += 1
            numbers.append(done + used)
    return list(map(unescape_formula, cells)) if "'" in "".join(lines) else cells, numbers, used


def _are_rows(lines: list[str], layout: Layout) -> bool:
    """Whether the lines of what quotes make one row look like a row each."""
    rows = [line.replace('"', "").split(layout.separator) for line in lines if line.strip()]
    if layout.width == 1 or any(len(row) != layout.width for row in rows):
        return False
    are_numbers = (all(parse_number(x.strip(), None) is not None for x in c) for c in zip(*rows, strict=True))
    return layout.separator == "\t" or layout.width > 3 or any(are_numbers)


def checked_cells(row: list[str], number: int, layout: Layout, path: Path) -> list[str]:
    if len(row) < layout.width or "".join(row[layout.width :]).strip():
        raise SpnmcError(
            f"{path}, row {number}: {len(row)} cells, where the table has {layout.width} columns: "
            f"{layout.separator.join(row)[:40]!r}"
        )
    return row[: layout.width]


def text_slab(cells: list[str], numbers: Sequence[int], layout: Layout) -> Slab:
    width, fill = layout.width, partial(_fill, cells, layout)
    plain = _plain_numbers(cells, layout.spelling)
    if plain is not None and not may_hide_labels(plain.reshape(-1, width), cells):
        return Slab(plain.reshape(-1, width), numbers, fill)
    values: list[Values] = []
    for column in (cells[position::width] for position in range(width)):
        plain = None if _repeats(column) else _plain_numbers(column, layout.spelling)
        values.append(column if plain is None or np.isnan(plain).all() else plain)
    return Slab(values, numbers, fill)


def _repeats(cells: list[str]) -> bool:
    sample = cells[:: len(cells) // 61 | 1]
    return 4 * len(set(sample)) < len(sample)


def _plain_numbers(cells: list[str], spelling: Spelling) -> np.ndarray | None:
    """As floats, if those keep all that the text says: not so for 007, 1_2 or twenty digits."""
    if cells and spelling.is_word(cells[0]):
        return None
    distinct, places = factorize(cells) if _repeats(cells) else (cells, slice(None))
    spelled: Iterator[str] = map(spelling.nan_of_mark.get, distinct, distinct)
    if spelling.decimal == ",":
        spelled = (text.translate(_COMMA_TO_POINT) for text in spelled)
    try:
        numbers = np.fromiter(map(float, spelled), np.float64, len(distinct))
    except ValueError:
        return None
    text = " ".join(distinct).replace(",", ".")
    is_lossy = "_" in text or LEADING_ZERO.search(text) or loses(numbers, text, spelling)
    return None if is_lossy else numbers[places]


def _fill_text(text: str, layout: Layout, fills: dict[int, Fill]) -> Table:
    return _fill(_split(text, iter(()), 0, layout, Path())[0], layout, fills)


def _fill(cells: Values, layout: Layout, fills: dict[int, Fill]) -> Table:
    columns = list(np.array(cells, object).reshape(-1, layout.width).T)
    mark = layout.spelling.decimal or "."
    for position, (rows, values) in fills.items():
        new = texts(values)
        columns[position][rows] = [text.replace(".", mark) for text in new] if is_numeric(values) else new
    numeric = frozenset(position for position, fill in fills.items() if is_numeric(fill.values))
    names: Any = layout.names
    return Table(names, columns, layout.separator, layout.spelling, numeric)
