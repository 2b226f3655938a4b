"""Work out from its first lines how a text file is laid out: separator, decimal mark, titles, header."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from spnmc.errors import SpnmcError
from spnmc.table.source import check_size
from spnmc.table.values import ReadOptions, Spelling, loosely, parse_number, tidy, unescape_formula

HEAD_ROWS = 100
_SEPARATORS = "\t;|,"  # ties go to the earliest, since commas also occur inside numbers


class Expected(NamedTuple):
    """What a fitted model knows of the file."""

    width: int
    is_header: Callable[[list[str]], bool | None]


class Layout(NamedTuple):
    separator: str
    spelling: Spelling
    width: int
    names: list[str] | None
    lines_before_data: int
    notices: list[str]
    is_padded: bool = False  # with spaces after the separators


class Row(NamedTuple):
    cells: list[str]
    lines_before: int
    last_line: int

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))


def sniff(path: Path, lines: list[str], options: ReadOptions, expected: Expected | None) -> Layout:
    above = options.header - 1 if type(options.header) is int else 0
    lines = ["\n"] * min(above, len(lines)) + lines[above:]
    try:
        separator = options.separator or _find_separator(lines)
        rows = _filled_rows(lines, separator)
        as_typed = csv.reader(lines, delimiter=separator) if separator + " " in "".join(lines) else ()
        later = [cell for row in as_typed for cell in row[1:] if cell]
    except csv.Error as error:
        raise SpnmcError(f"{path}: a stray quote or an over-long cell in the first rows ({error})") from None
    spaced = [cell.lstrip() for cell in later if cell[0] == " "]
    is_padded = separator == " " or 2 * len(spaced) > len(later) or any(cell[:1] == '"' for cell in spaced)
    layout = find_layout(path, rows, replace(options, separator=separator), expected)
    return layout._replace(is_padded=is_padded)


def find_layout(path: Path, rows: list[Row], options: ReadOptions, expected: Expected | None) -> Layout:
    """From the first rows, split by the separator in `options`."""
    named_row = options.header if type(options.header) is int else 0
    rows = [row._replace(cells=list(map(str.strip, row.cells))) for row in rows if row.last_line >= named_row]
    rows = [row for row in rows if any(row.cells)]
    try:
        if named_row and not (rows and rows[0].lines_before < named_row):
            raise SpnmcError(f"row {named_row} is empty, so it cannot be the header")
        if not rows:
            raise SpnmcError("the file is empty")
        return _layout(rows, options, expected)
    except SpnmcError as error:
        raise SpnmcError(f"{path}: {error}") from None


def _layout(rows: list[Row], options: ReadOptions, expected: Expected | None) -> Layout:
    separator, is_row_named = str(options.separator), type(options.header) is int
    spelling = Spelling(options.decimal or _find_decimal(rows, separator), options.missing)
    width = _commonest_width(rows)[0]
    check_size(0, width)
    full = [row.cells for row in rows if len(row.cells) >= width]
    while width not in (1, expected.width if expected else 1) and not any(cells[width - 1] for cells in full):
        width -= 1  # a separator at the end of every line

    def body(start: int) -> list[list[str]]:
        return [row.cells[:width] for row in rows[start:] if len(row.cells) >= width]

    def has_header(start: int) -> bool:
        first, known = rows[start].cells[:width], options.header
        if known is None and expected:
            known = expected.is_header(first)
        return _looks_like_header(first, body(start + 1), spelling) if known is None else bool(known)

    untitled = (i for i, row in enumerate(rows) if not _may_be_title(row, width, spelling))
    start = 0 if is_row_named else next(untitled, 0)
    if start and not has_header(start):
        start = _titles_above_data(rows[: start + 1], width, separator)
    if options.header is not False and _count_second_names(body(start + 1), spelling) > is_row_named:
        if is_row_named or not (expected and expected.is_header(rows[start + 1].cells[:width])):
            raise _two_headers(rows[start], rows[start + 1])
        start += 1
    first, notices = rows[start], []
    if start:
        notices.append(f"skipped {first.lines_before} line(s) above the table: {rows[0].cells[0][:40]!r}")
    if not has_header(start):
        return Layout(separator, spelling, width, None, first.lines_before, notices)
    names = [unescape_formula(tidy(name)) for name in first.cells]
    if len(names) < width or any(names[width:]):
        raise SpnmcError(f"row {first.last_line} has {len(names)} names, but the rows have {width} cells")
    if start and rows[start - 1].n_filled > 1 and len(set(filter(None, names))) < first.n_filled:
        raise _two_headers(rows[start - 1], first)
    if options.header is None and not any(map(spelling.is_word, names)):
        notices.append("the first row is read as names; if it is data, give --no-header (header=False)")
    return Layout(separator, spelling, width, names[:width], first.last_line, notices)


def _count_second_names(rows: list[list[str]], spelling: Spelling) -> int:
    """How many words the first of these rows has above columns of numbers, if it has nothing like data."""
    if len(rows) < 4 or any(not (spelling.is_missing(x) or spelling.is_word(x)) for x in rows[0]):
        return 0
    count = 0
    for cell, *below in zip(*rows, strict=True):
        if spelling.is_word(cell):
            if cell in below:
                return 0
            are_words = [spelling.is_word(text) for text in below if not spelling.is_missing(text)]
            count += 10 * sum(are_words) < len(are_words)
    return count


def _two_headers(first: Row, second: Row) -> SpnmcError:
    return SpnmcError(
        f"row {second.last_line} looks like a second header row, below row {first.last_line}: "
        f"keep one row of names, or take them from the lower with --header {second.last_line} "
        f"(header={second.last_line})"
    )


def _filled_rows(lines: list[str], separator: str) -> list[Row]:
    reader, rows, lines_before = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    for cells in reader:
        if "".join(cells).strip():
            rows.append(Row(cells, lines_before, reader.line_num))
        lines_before = reader.line_num
    return rows


def _commonest_width(rows: list[Row]) -> tuple[int, int]:
    """The width, and how many rows have it. One cell counts only if most rows have no more."""
    widths = Counter(len(row.cells) for row in rows)
    if 2 * widths[1] <= len(rows):
        del widths[1]
    return widths.most_common(1)[0] if widths else (1, 0)


def _find_separator(lines: list[str]) -> str:
    text = "".join(lines)
    found = {mark: _commonest_width(_filled_rows(lines, mark)) for mark in _SEPARATORS if mark in text}
    agreeing_rows = {mark: count for mark, (width, count) in found.items() if width > 1}
    if agreeing_rows:
        return max(agreeing_rows, key=agreeing_rows.__getitem__)
    rows = _filled_rows(lines, " ")
    width, count = _commonest_width(rows)
    if width > 1:  # spaces separate columns, unless they look like the spaces inside one column's text
        all_numbers = all(parse_number(cell, None) is not None for cell in rows[-1].cells if cell)
        if all_numbers or count == len(rows):
            return " "
    return ","


def _find_decimal(rows: list[Row], separator: str) -> str | None:
    """The mark under which more cells are numbers."""
    cells = {cell for row in rows for cell in row.cells if "," in cell or "." in cell}
    if any("," in cell for cell in cells):
        point, comma = (sum(parse_number(cell, mark) is not None for cell in cells) for mark in ".,")
        if point != comma:
            return "." if point > comma else ","
    return "." if separator == "," else None


def _may_be_title(row: Row, width: int, spelling: Spelling) -> bool:
    is_sparse = row.n_filled < width and row.n_filled <= max(2, width // 2)
    is_remark = row.cells[0].startswith(("#", "sep=")) and len(row.cells) != width
    return is_remark or (is_sparse and any(map(spelling.is_word, row.cells)))


def _titles_above_data(rows: list[Row], width: int, separator: str) -> int:
    """How many rows are titles when no header follows, so that they could as well be data."""
    for count in range(len(rows) - 1, 0, -1):
        title, below = rows[count - 1], rows[count]
        if title.last_line < below.lines_before or title.cells[0].startswith(("#", "sep=")):
            return count
        if len(title.cells) == 1:
            if width == 2 and separator == "," and not set(below.cells) <= {"0", "1"}:
                raise SpnmcError(
                    f"row {title.last_line} is a title above two columns, or names one column with decimal "
                    "commas: remove the title, or give --separator ';' (separator=';')"
                )
            return count
    return 0


def _looks_like_header(first: list[str], body: list[list[str]], spelling: Spelling) -> bool:
    """Whether the first row is unlike the columns below it."""
    if not body:
        return all(spelling.is_word(cell) for cell in first if cell)
    words_over_numbers = new_words = repeated_words = 0
    numbers: list[float] = []
    outside = 0  # numbers beyond the range of their column
    is_missing, meaning_of = cache(spelling.is_missing), cache(spelling.meaning)
    for cell, column in zip(first, zip(*body, strict=True), strict=False):
        if is_missing(cell):
            continue
        below = [meaning_of(text) for text in set(column) if not is_missing(text)]
        numbers_below = [value for value in below if isinstance(value, int | float)]
        meaning = meaning_of(cell)
        if isinstance(meaning, int | float):
            numbers.append(meaning)
            outside += bool(numbers_below) and not min(numbers_below) <= meaning <= max(numbers_below)
        elif 2 * len(numbers_below) > len(below):
            words_over_numbers += 1
        elif loosely(cell) in map(loosely, set(column)):
            repeated_words += 1
        else:
            new_words += 1
    counts_up = len(numbers) > (1 if new_words else 2) and all(b - a == 1 for a, b in pairwise(numbers))
    if counts_up and outside and not repeated_words:
        are_years = 1000 < numbers[0] < 3000 and outside == len(numbers)
        are_column_numbers = len(numbers) > 2 and (numbers[0] == 0 or outside >= len(numbers) - 1 > 2)
        if are_years or are_column_numbers:
            return True
    if words_over_numbers:
        return words_over_numbers + new_words + outside > len(numbers) - outside + repeated_words
    return not numbers and new_words > repeated_words
