"""Text files, as people save and type them."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from spnmc.columns.reading import read_cells, read_slabs
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError
from spnmc.table import ReadOptions, assemble, text

MIXED = """species,bill length,mass,year
Adélie,39.1,3750,2007
Adélie,NA,3800,2008
Gentoo,46.25,5100,2007
None,-0.5,4400,2009
Gentoo,47.5,5350,2008
Adélie,38.2,3325,2009
"""
BINARY = "0,1,1\n1,0,1\n0,0,0\n1,1,0\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def with_rows(content, change):
    return "".join(change(line) + "\n" for line in content.splitlines())


RESAVED = {
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "bars": lambda t: t.replace(",", "|"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: with_rows(t, lambda r: '"' + r.replace(",", '","') + '"').replace(
        ".", ","
    ),
    "thousands": lambda t: t.replace(",", ";").replace(".", ",").replace("3750", "3.750"),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "windows": lambda t: t.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "utf-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "no last line end": str.rstrip,
    "empty rows": lambda t: "\n" + t.replace("\n", "\n \n", 2) + ",,\n\n",
    "title": lambda t: "Survey, spring\n\n" + t,
    "padded title": lambda t: "Survey,,\n,,\n" + t,
    "excel's hint": lambda t: "sep=;\n" + t.replace(",", ";"),
    "last separator": lambda t: t.replace("\n", ",\n"),
    "letter case": lambda t: t.replace("Adélie,38", "ADÉLIE,38").replace("NA", "n/a"),
    "loose accent": lambda t: t.replace("é", "e\u0301", 1),
    "negative in brackets": lambda t: t.replace("-0.5", "(0.5)"),
    "minus at the end": lambda t: t.replace("-0.5", "0.5-"),
    "typographic minus": lambda t: t.replace("-", "\u2212"),
}


@pytest.mark.parametrize("clean", [MIXED, BINARY], ids=["mixed", "binary"])
@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_file_reads_like_the_clean_one(saved, clean, change):
    schema, cells = read_training(saved(clean, "clean.csv"))
    path = saved(RESAVED[change](clean))
    other_schema, other_cells = read_training(path)
    assert other_schema.columns == schema.columns
    np.testing.assert_array_equal(other_cells.to_matrix(), cells.to_matrix())
    np.testing.assert_array_equal(read_cells(path, schema, training=True).to_matrix(), cells.to_matrix())


def test_values_and_labels(saved):
    schema, cells = read_training(saved(gzip.compress(MIXED.encode()), "table.CSV.GZ"))
    assert schema.names == ["species", "bill length", "mass", "year"]
    assert [column.choices for column in schema.modelled[::3]] == [
        ("Adélie", "Gentoo", "None"),
        (2007, 2008, 2009),
    ]
    table = schema.table(schema.decode(cells.to_matrix()))
    np.testing.assert_allclose(table["bill length"], [39.1, np.nan, 46.25, -0.5, 47.5, 38.2])
    assert table["mass"].tolist() == [3750, 3800, 5100, 4400, 5350, 3325]


@pytest.mark.parametrize(
    ("content", "names", "n_rows"),
    [
        (BINARY, [0, 1, 2], 4),
        ("0,1\n", [0, 1], 1),
        ("1\n0\n", [0], 2),
        ("0  1 1\n1  0 1\n", [0, 1, 2], 2),
        ("?,1,NA\n" + BINARY, [0, 1, 2], 5),
        ("1,2,3\n4,5,6\n7,8,9\n", [0, 1, 2], 3),
        ("y,n\nn,n\ny,y\n", [0, 1], 3),
        ("ant,1.5\nbee,2.5\nbee,0.5\n", [0, 1], 3),
        ("a,b,c\n" + BINARY, ["a", "b", "c"], 4),
        ("0,1,2\n" + BINARY, ["0", "1", "2"], 4),
        ("vote,party\ny,red\nn,red\n", ["vote", "party"], 2),
        ("town,2019,2020\nUr,1.5,2.5\nUr,0.5,3.5\n", ["town", "2019", "2020"], 2),
        ("Looks,,Sizes,\na,b,c,d\n0,1,0,1\n1,1,0,0\n", ["a", "b", "c", "d"], 2),
        (",a,b\n0,1,0\n1,1,1\n2,0,1\n", ["a", "b"], 3),
        ("city\nNew York\nOslo\nOslo\n", ["city"], 3),
    ],
)
def test_the_header_is_told_from_data(saved, content, names, n_rows):
    schema, cells = read_training(saved(content))
    assert (schema.names, cells.n_rows) == (names, n_rows)


def test_options_overrule_what_is_detected(saved):
    schema, cells = read_training(saved("0,1\n1,1\n0,0\n"), header=True)
    assert (schema.names, cells.n_rows) == (["0", "1"], 2)
    options = ReadOptions(encoding="cp1252", missing=["-999"], decimal=",")
    schema, cells = read_training(saved("é;b\n1,234;0\n-999;1\n".encode("cp1252")), options=options)
    np.testing.assert_allclose(schema.table(schema.decode(cells.to_matrix()))["é"], [1.234, np.nan])


def test_a_query_keeps_the_header_and_missing_marks_of_training(saved):
    path = saved("0,1\n1.5,1\n-999,0\n2.5,1\n")
    schema, cells = read_training(path, header=True, options=ReadOptions(missing=["-999"]))
    assert np.isnan(cells.reals[1, 0])
    np.testing.assert_array_equal(
        read_cells(path, Schema.from_json(schema.to_json()), training=True).reals, cells.reals
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        (BINARY + "0,2,1\n", r"row 5, column 1 .*2 in a table of 0 and 1.*--kind 1=categorical.*kinds="),
        ("0,x,1\n" + BINARY, r"row 1, column 1 .*'x'"),
        (BINARY + "\n0,1\n", "row 6: 2 cells"),
        ("0,1\n" + BINARY, "row 1: 2 cells"),
        (BINARY + "0,1,1,1\n", "row 5: 4 cells"),
        ("a,b\n" + BINARY, "row 1"),
        ("a,a,b\n" + BINARY, "2 columns are named 'a'"),
        (MIXED.replace("47.5", "about 47"), "row 6, column 'bill length': 'about 47' is not a number"),
        (MIXED.replace("47.5", "inf"), "row 6, column 'bill length'.*finite"),
        (MIXED.replace("None", '"None'), "row 5"),
        ("a;b\n1,234;0\n2,500;1\n", "row 2, column 'a'.*decimals or thousands"),
        ("height\n1,5\n2,25\n", "decimal commas"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(saved, content, message):
    with pytest.raises(SpnmcError, match=message) as caught:
        read_training(saved(content))
    assert "table.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.npy", "a.parquet", "a.xlsx"])
def test_a_damaged_file_is_refused(saved, name):
    with pytest.raises(SpnmcError, match=name):
        read_training(saved(gzip.compress(BINARY.encode())[:-9], name))


def test_codes_keep_their_spelling(saved):
    rows = "007,NA,AA,1.10\n010,EU,Aa,1.1\n007,AS,aa,old\n010,EU,Aa,new\n" * 2
    schema, _ = read_training(saved("zip,region,gene,version\n" + rows))
    assert [column.choices for column in schema.columns] == [
        ("007", "010"),
        ("AS", "EU", "NA"),
        ("AA", "Aa", "aa"),
        ("1.1", "1.10", "new", "old"),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_every_parser_gives_the_same_rows_whatever_the_blocks(saved, monkeypatch, seed):
    monkeypatch.setattr(text, "SLAB_CELLS", 0)
    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, (3000, 3)).astype(float)
    truth[1000:, 1:][random.random((2000, 2)) < 0.002] = np.nan
    cells = np.where(np.isnan(truth), random.choice(["", "NA", "?", "null"], truth.shape), "0").astype(object)
    cells[truth == 1] = "1"
    for spelling in ("1.0", '"1"', '"1\n"'):
        cells[(truth == 1) & (random.random(truth.shape) < 0.0005)] = spelling
    path = saved("".join(",".join(row) + ["\n", "\r\n"][seed % 2] for row in cells))
    schema, read = read_training(path)
    np.testing.assert_array_equal(read.to_matrix(), truth)
    slabs = list(read_slabs(path, schema))
    assert len(slabs) > 3
    filled = assemble(slab.filled(np.ones((3, slab.cells.n_rows))) for slab in slabs)
    np.testing.assert_array_equal(np.asarray(filled), np.nan_to_num(truth, nan=1))


def test_a_late_stray_is_found_in_its_row(saved):
    with pytest.raises(SpnmcError, match="row 400001, column 2"):
        read_cells(saved(BINARY * 100_000 + "0,0,7\n"), Schema.binary(3))


def test_a_last_column_that_is_to_be_filled_is_kept(saved):
    cells = read_cells(saved("0,1,\n1,1,\n"), Schema.binary(3))
    np.testing.assert_array_equal(cells.to_matrix(), [[0, 1, np.nan], [1, 1, np.nan]])


def test_reading_the_digits_imports_no_heavy_library():
    path = Path(__file__).parents[1] / "data" / "digits-train.csv"
    program = (
        "import sys, spnmc.columns.training as t; cells = t.read_training(sys.argv[1])[1];"
        "heavy = {'numba', 'pandas', 'polars', 'scipy', 'pyarrow'};"
        "print(cells.n_rows, cells.n_binary, *heavy.intersection(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True).split() == ["1438", "64"]


@pytest.mark.parametrize("labels", [("(1)", "(2)", "(3)"), ("18-39", "40-64", "65-")])
def test_codes_that_look_like_accountants_negatives_stay_labels(tmp_path, labels):
    path = tmp_path / "codes.csv"
    path.write_text("x,code\n" + "".join(f"{i % 2},{labels[i % 3]}\n" for i in range(60)))
    assert read_training(path)[0].column("code").choices == labels
