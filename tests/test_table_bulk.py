"""Long files are read by Arrow, and give what `csv` gives: the same cells, rows and messages."""

import numpy as np
import pytest

from spnmc.errors import SpnmcError
from spnmc.table import ReadOptions, assemble, bulk, text
from spnmc.table.containers import open_source
from spnmc.table.values import LEADING_ZERO

COLUMNS = [
    ["1.5", "-2.25e-05", "0.07", "", "NA"],
    ["3", "0", "100", "?"],
    ["red", '"a,;\tb"', '"say ""é"""', "NA", "'=x", "=x"],
    ["2024-03-01", "2024-01-09"],
    ["08:30:00", "23:05:09"],
    ["true", "false"],
    ["NA"],
    [""],
]
ODD_CELLS = [
    "007",
    "0x1F",
    "9007199254740993",
    "1_2",
    "nan",
    "NaN",
    "inf",
    " 4",
    "+4",
    "3.750",
    "word",
    '"7"',
]
ODD_CELLS += ['"open', '"Hi" he said', '5"', '"two\nlines"', "a\rb", "1,2;3\t4", "x" * 140_000]


def outcome(path, options):
    try:
        source = open_source(path, options)
        slabs = list(source.slabs())
    except SpnmcError as error:
        return str(error)

    def meaning(cell):
        if source.spelling.is_missing(cell):
            return None
        return cell if isinstance(cell, str) and LEADING_ZERO.match(cell) else source.spelling.meaning(cell)

    table = assemble(slab.fill({}) for slab in slabs)
    columns = [[cell for slab in slabs for cell in slab.column(j)] for j in range(source.width)]
    return {
        "rows": [number for slab in slabs for number in slab.row_numbers],
        "meanings": [list(map(meaning, column)) for column in columns],
        "may be labels": ["NA" in column for column in columns[6:]],
        "spellings": [column.tolist() for column in table.columns],
    }


@pytest.mark.parametrize("seed", range(6))
def test_arrow_reads_what_csv_reads(tmp_path, monkeypatch, seed):
    random, path, separator = np.random.default_rng(seed), tmp_path / "a.csv", ",;\t"[seed % 3]
    columns = COLUMNS if seed < 4 else COLUMNS[:2]
    options = ReadOptions(header=True, missing=None if seed % 2 else ["NA", "?"])
    by_arrow, taken = bulk._by_arrow, []
    monkeypatch.setattr(text, "HEAD_ROWS", 15)
    monkeypatch.setattr(bulk, "_by_arrow", lambda *given: taken.append(by_arrow(*given)) or taken[-1])
    rows = [[str(random.choice(cells)) for cells in columns] for _ in range(25)]
    rows = [list("abcdefgh"[: len(columns)]), *(row for row in rows if row[0] or row[1])]
    if separator == ";":
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    odd_rows = [rows[1], [], [" "], [""] * len(columns), rows[1][1:], [*rows[1], ""], [*rows[1], "1"]]
    odd_rows += [
        [*rows[1][:j], cell, *rows[1][j + 1 :]] for cell in ODD_CELLS for j in (1, len(columns) // 3)
    ]
    for odd in odd_rows:
        lines = map(separator.join, [*rows[:18], odd, *rows[18:]])
        path.write_bytes("".join(line + ["\n", "\r\n"][seed % 2] for line in lines).encode())
        monkeypatch.setattr(bulk, "ARROW_CHARACTERS", 10**6)
        expected = outcome(path, options)
        monkeypatch.setattr(bulk, "ARROW_CHARACTERS", 0)
        for fewest_rows in 1, 1000:  # column by column, and as one column
            monkeypatch.setattr(bulk, "ARROW_ROWS", fewest_rows)
            assert outcome(path, options) == expected, odd
        assert taken[0] is not None and (seed < 4 or taken[1].shape[1] == 1)
