"""Work out from its first lines how a text file is laid out: separator, decimal mark, titles, header."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from spnmc.errors import SpnmcError
from spnmc.table.source import check_size
from spnmc.table.values import ReadOptions, Spelling, loosely, parse_number, tidy, unescape_formula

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
    title_lines: int
    lines_before_data: int


class _Row(NamedTuple):
    cells: list[str]
    lines_before: int
    last_line: int

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))


def split(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(lines: list[str], options: ReadOptions, expected: Expected | None) -> Layout:
    separator = options.separator or _find_separator(lines)
    rows = _filled_rows(lines, separator)
    if not rows:
        raise SpnmcError("the file is empty")
    spelling = Spelling(options.decimal or _find_decimal(rows, separator), options.missing)
    width = _commonest_width(rows)[0]
    check_size(0, width)
    padded = [row.cells for row in rows if len(row.cells) >= width]
    while width != (expected.width if expected else 0) and width > 1:
        if any(cells[width - 1] for cells in padded):
            break
        width -= 1  # a separator at the end of every line

    def has_header(start: int) -> bool:
        first = rows[start].cells[:width]
        known = options.header
        if known is None and expected:
            known = expected.is_header(first)
        body = [row.cells[:width] for row in rows[start + 1 :] if len(row.cells) >= width]
        return _looks_like_header(first, body, spelling) if known is None else known

    start = next((i for i, row in enumerate(rows) if not _may_be_title(row, width, spelling)), 0)
    if start and not has_header(start):
        start = _titles_above_data(rows[: start + 1], width, separator)
    first = rows[start]
    if not has_header(start):
        return Layout(separator, spelling, width, None, first.lines_before * bool(start), first.lines_before)
    names = [unescape_formula(tidy(name)) for name in first.cells]
    if len(names) < width or any(names[width:]):
        raise SpnmcError(f"row {first.last_line} has {len(names)} names, but the rows have {width} cells")
    return Layout(
        separator, spelling, width, names[:width], first.lines_before * bool(start), first.last_line
    )


def _filled_rows(lines: list[str], separator: str) -> list[_Row]:
    reader, rows, lines_before = split(lines, separator, strict=False), [], 0
    for cells in reader:
        stripped = list(map(str.strip, cells))
        if any(stripped):
            rows.append(_Row(stripped, lines_before, reader.line_num))
        lines_before = reader.line_num
    return rows


def _commonest_width(rows: list[_Row]) -> tuple[int, int]:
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


def _find_decimal(rows: list[_Row], separator: str) -> str | None:
    """The mark under which more cells are numbers."""
    cells = {cell for row in rows for cell in row.cells if "," in cell or "." in cell}
    if any("," in cell for cell in cells):
        point, comma = (sum(parse_number(cell, mark) is not None for cell in cells) for mark in ".,")
        if point != comma:
            return "." if point > comma else ","
    return "." if separator == "," else None


def _may_be_title(row: _Row, width: int, spelling: Spelling) -> bool:
    is_sparse = row.n_filled < width and row.n_filled <= max(2, width // 2)
    is_remark = row.cells[0].startswith(("#", "sep=")) and len(row.cells) != width
    return is_remark or (is_sparse and any(map(spelling.is_word, row.cells)))


def _titles_above_data(rows: list[_Row], width: int, separator: str) -> int:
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
    for cell, column in zip(first, zip(*body, strict=True), strict=False):
        if spelling.is_missing(cell):
            continue
        below = [spelling.meaning(text) for text in set(column) if not spelling.is_missing(text)]
        numbers_below = [value for value in below if isinstance(value, int | float)]
        meaning = spelling.meaning(cell)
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
