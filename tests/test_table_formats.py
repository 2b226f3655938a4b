"""Encodings, headers, quotes, workbooks and ARFF: what is read, cell by cell."""

import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pytest

from spnmc.cli.flags import with_bare_header
from spnmc.cli.parser import build_parser
from spnmc.errors import SpnmcError
from spnmc.table import ReadOptions, assemble, text, write_table
from spnmc.table.containers import open_source
from spnmc.table.sniffing import Expected

BODY = "".join(f"{'NS'[i % 2]};{i},5;{i % 7},25\n" for i in range(20))


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "SLAB_CELLS", 0)

    def save_and_open(content, name="table.csv", expected=None, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_source(tmp_path / name, ReadOptions(**options), expected)

    return save_and_open


def rows_of(source):
    table = assemble(slab.fill({}) for slab in source.slabs())
    return np.stack(table.columns, axis=1).tolist()


@pytest.mark.parametrize("n_plain_rows", [0, 20_000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_the_encoding_is_found_and_told(opened, encoding, n_plain_rows):
    rows = [["Oslo", "1"]] * n_plain_rows + [["Zürich", "2"], ["Genève €", "3"], ["Málaga", "4"]]
    source = opened("".join(f"{town},{n}\r\n" for town, n in [["town", "n"], *rows]).encode(encoding))
    assert (source.names, rows_of(source), rows_of(source)) == (["town", "n"], rows, rows)
    assert len(source.notices) == (not encoding.startswith("utf-8"))


def test_a_query_logs_the_encoding(opened, caplog):
    opened("a,b\né,1\n".encode("cp1252"), expected=Expected(2, lambda cells: None))
    assert "1252" in caplog.text


def test_mixed_encodings_are_refused(opened):
    with pytest.raises(SpnmcError, match="--encoding"):
        rows_of(opened("a,b\né,1\n".encode() + b"e,1\n" * 20_000 + "é,1\n".encode("cp1252")))


@pytest.mark.parametrize("seed", range(6))
def test_what_csv_writes_is_read_whatever_the_slabs(opened, seed):
    random = np.random.default_rng(seed)
    texts = ["a", " b", "c,d", 'say "e"', "two\nlines", "f\r\ng;h", "é\ti", "", "\u2028"]
    rows = [[f"{i}.5", *map(str, random.choice(texts[: 4 + 5 * (i > 9)], 2))] for i in range(1500)]
    writer = csv.writer(file := io.StringIO(), delimiter=",\t;"[seed % 3])
    writer.writerows([["x", "y", "z"], *rows])
    assert rows_of(opened(file.getvalue())) == rows


@pytest.mark.parametrize("strays", [{120: '"open', 150: '5"'}, {3: '"open'}, {5: '"Hi" he said', 6: '"'}])
def test_stray_quotes_are_text_between_tabs_and_refused_between_commas(opened, strays):
    rows = [["ab"[i % 2], f"{i}.5", strays.get(i, f"note {i}")] for i in range(400)]
    content = "".join("\t".join(row) + "\n" for row in [["k", "x", "note"], *rows])
    assert rows_of(opened(content)) == rows
    with pytest.raises(SpnmcError, match=f"row {min(strays) + 2}: a stray quote"):
        rows_of(opened(content.replace("\t", ",")))


def test_spaces_are_kept_unless_they_pad_every_cell(opened):
    assert rows_of(opened("x,k\n1, a\n2,b\n3,c\n"))[0] == ["1", " a"]
    assert rows_of(opened('x, k\n1, a\n2, "b,c"\n')) == [["1", "a"], ["2", "b,c"]]


def test_a_late_endless_row_is_refused_before_its_end(opened):
    content = gzip.compress(b"a,b\n" + b"0,1\n" * 200 + b"0" * 2 * text.MAX_LINE, 1)[:-20]
    with pytest.raises(SpnmcError, match="limit of 10,000,000 characters"):
        rows_of(opened(content, "table.csv.gz"))


@pytest.mark.parametrize("spelled", ["-999", "-999.0", "-9.99e2", " -999.00"])
@pytest.mark.parametrize("other", ["1", "word"])
def test_a_number_marks_missing_cells_however_it_is_spelled(opened, spelled, other):
    source = opened(f"a,b\n{spelled},{other}\n" + f"-99.9,{other}\n" * 30, missing=["-999"])
    [slab] = source.slabs()
    assert list(map(source.spelling.is_missing, slab.column(0))) == [True] + [False] * 30


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("# Title;;\nNumber;1;2\nside;wood;field\n", 3),
        ("area;size;size\nside;wood;field\n", 2),
        ("Who;Sizes;\nside;wood;wood\n", 2),
    ],
)
def test_a_second_header_row_is_named_and_can_be_chosen(opened, head, row):
    with pytest.raises(SpnmcError, match=f"row {row} looks like a second header row.*--header {row}"):
        opened(head + BODY)
    source = opened(head + BODY, header=row)
    assert (source.names[:2], len(rows_of(source))) == (["side", "wood"], 20)


def test_a_query_finds_the_header_that_training_was_told(opened):
    source = opened("area;a;b\nside;wood;field\n" + BODY, expected=Expected(3, lambda cells: "wood" in cells))
    assert (source.names, len(rows_of(source))) == (["side", "wood", "field"], 20)


def test_the_header_may_be_far_down_but_must_be_there(opened):
    source = opened('a "remark", or two\n' * 300 + "side;wood;field\n" + BODY, header=301)
    assert (source.names, next(source.slabs()).row_numbers[0]) == (["side", "wood", "field"], 302)
    for row, message in (0, "no-header"), (2, "row 2 is empty"), (99, "row 99 is empty"):
        with pytest.raises(SpnmcError, match=message):
            opened("a;b;c\n\n" + BODY, header=row)


@pytest.mark.parametrize(
    ("words", "header"),
    [
        ("--header t.csv", True),
        ("t.csv --header", True),
        ("--header 3 t.csv", 3),
        ("--no-header t.csv", False),
    ],
)
def test_the_header_flag_takes_a_row_but_no_file(words, header):
    args = build_parser().parse_args(with_bare_header(["score", "run.h5", *words.split()]))
    assert (args.table, repr(args.header)) == ("t.csv", repr(header))


def test_a_workbook_reads_as_its_text(tmp_path):
    book = openpyxl.Workbook()
    book.create_sheet("notes").append(["nothing here"])
    noon, midnight = datetime.datetime(2024, 3, 1, 12), datetime.datetime(2024, 3, 2)
    for row in [[], [None, "Survey"], [], [None, "code", "x", "day", "at"]]:
        book.active.append(row)
    book.active.append([None, "007", 1.234, noon.date(), noon])
    book.active.append([None, "two\nlines", 2, None, midnight])
    book.save(tmp_path / "a.xlsx")
    source = open_source(tmp_path / "a.xlsx", ReadOptions())
    assert (source.names, list(next(source.slabs()).row_numbers)) == (["code", "x", "day", "at"], [5, 6])
    assert rows_of(source) == [
        ["007", "1.234", "2024-03-01", "2024-03-01 12:00:00"],
        ["two\nlines", "2", "", "2024-03-02 00:00:00"],
    ]
    assert "--sheet" in source.notices[0]
    assert open_source(tmp_path / "a.xlsx", ReadOptions(sheet="notes")).names == ["nothing here"]
    with pytest.raises(SpnmcError, match="no sheet 'x'; it has Sheet, notes"):
        open_source(tmp_path / "a.xlsx", ReadOptions(sheet="x"))


def test_arff_keeps_what_it_declares(opened):
    head = "% notes\n@RELATION t\n@attribute 'a date' DATE 'yyyy-MM-dd'\n@attribute n integer\n"
    head += "@attribute k {v,'u, w'}\n@data\n"
    source = opened(head + "2024-03-01,1.5,'u, w'\n% more\n?,?,?\n{0 2024-03-02}\n", "t.arff")
    assert source.type(2).categories == ("v", "u, w")
    write_table(written := io.BytesIO(), (slab.fill({}) for slab in source.slabs()))
    assert written.getvalue() == b'a date,n,k\n2024-03-01,1.5,"u, w"\nNA,NA,NA\n2024-03-02,0,v\n'
    with pytest.raises(SpnmcError, match=r"t\.arff: cannot be read as ARFF.*line 7"):
        opened(head + "2024-03-01,1,x\n", "t.arff")


def test_a_last_row_of_totals_is_refused(opened):
    with pytest.raises(SpnmcError, match="row 22: this looks like a row of totals"):
        rows_of(opened("side;wood;field\n" + BODY + "Total;200;62\n\n"))
    assert len(rows_of(opened("side;wood;field\nTotal;1;2\n" + BODY + "Total;3;4\n"))) == 22


def test_a_row_that_numbers_the_columns_is_not_read_as_negative_numbers(opened):
    with pytest.raises(SpnmcError, match="row 2 looks like a second header row"):
        opened("side;wood;field\n(1);(2);(3)\n" + BODY)
