"""Filled and decoded rows come back as the user's kind of table, and are written safely."""

import csv
import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from spnmc.columns.reading import read_cells, read_slabs
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError
from spnmc.table import assemble, source, write_table

FORMATS = ["csv", "tsv", "csv.gz", "parquet"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "SLAB_CELLS", 0)


@pytest.fixture
def frame():
    random, n = np.random.default_rng(1), 600
    full = pd.DataFrame(
        {
            "size": random.normal(size=n).astype(np.float32),
            "colour": pd.Categorical(random.choice(["red", "blue"], n)),
            "count": pd.array(random.integers(0, 500, n), "Int16"),
            "ok": pd.array(random.random(n) < 0.5, "boolean"),
            "town": random.choice(["Ur", "NA", "None"], n),
        }
    )
    holed = full.mask(random.random(full.shape) < 0.2)
    return holed.assign(name=[f"n{i}" for i in range(n)]).set_axis(random.permutation(n) // 2)


def filled_chunks(rows, schema):
    return (
        chunk.filled(schema.decode(np.ones(chunk.cells.to_matrix().shape)))
        for chunk in read_slabs(rows, schema)
    )


def assert_filled_with_ones(table, schema, cells):
    expected = schema.recover(schema.pack(np.nan_to_num(cells.to_matrix(), nan=1)))
    np.testing.assert_allclose(schema.recover(read_cells(table, schema)), expected, atol=0.005)


def test_pandas_keeps_all_but_the_holes(frame):
    before = frame.copy()
    schema, cells = read_training(frame)
    filled = assemble(filled_chunks(frame, schema))
    assert_filled_with_ones(filled, schema, cells)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(filled.mask(frame.isna().to_numpy()), frame)
    decoded = schema.table(schema.recover(cells))
    expected = frame.drop(columns="name").reset_index(drop=True)
    pd.testing.assert_frame_equal(decoded.fillna({"town": ""}), expected.fillna({"town": ""}), atol=1e-4)


def test_pandas_intervals_and_sparse_columns_are_filled():
    def table(hole):
        return pd.DataFrame(
            {"band": pd.cut([0.5, 1.5, hole], [0, 1, 2]), "s": pd.arrays.SparseArray([0, 1, hole - 0.5])}
        )

    schema, _ = read_training(table(np.nan))
    pd.testing.assert_frame_equal(assemble(filled_chunks(table(np.nan), schema)), table(1.5))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_keep_their_types(frame, convert):
    table = convert(frame.reset_index(drop=True))
    schema, cells = read_training(table)
    np.testing.assert_array_equal(cells.to_matrix(), read_training(frame)[1].to_matrix())
    filled = assemble(filled_chunks(table, schema))
    assert filled.schema == table.schema
    assert_filled_with_ones(filled, schema, cells)
    decoded = schema.table(schema.recover(read_cells(filled, schema)))
    assert type(decoded) is type(table)
    assert_filled_with_ones(decoded, schema, cells)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("hole", [None, np.nan])
def test_an_empty_column_takes_labels(convert, hole):
    schema, _ = read_training({"a": ["x", "y", "y"], "b": [0, 1, 1]})
    filled = assemble(filled_chunks(convert({"a": [hole, hole], "b": [0, 1]}), schema))
    assert list(map(str, filled["a"])) == ["y", "y"]


@pytest.mark.parametrize("convert", [np.float32, np.object_, scipy.sparse.csc_matrix, scipy.sparse.coo_array])
def test_arrays_come_back_as_they_were(convert):
    data = convert(np.random.default_rng(2).choice([0, 1, np.nan], (600, 70)))
    schema, cells = read_training(data)
    filled = assemble(filled_chunks(data, schema))
    assert (type(filled), filled.dtype) == (type(data), data.dtype)
    assert_filled_with_ones(filled, schema, cells)


def test_a_text_file_keeps_its_spelling_when_written_over(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("size;kind\n1,50;a\n;b\n+2,5e0;?\n")
    path.chmod(0o600)
    schema, _ = read_training(path)
    chunks = read_slabs(path, schema)
    write_table(path, (chunk.filled(np.array([[2.0] * 3, [0] * 3])) for chunk in chunks))
    assert path.read_text() == "size;kind\n1,50;a\n2,0;b\n+2,5e0;a\n"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("read_as", FORMATS)
@pytest.mark.parametrize("written_as", FORMATS)
def test_files_convert(tmp_path, frame, read_as, written_as):
    first, second = tmp_path / f"a.{read_as}", tmp_path / f"b.{written_as}"
    schema, cells = read_training(frame)
    write_table(first, frame)
    write_table(second, filled_chunks(first, schema))
    assert_filled_with_ones(second, schema, cells)


@pytest.mark.parametrize("suffix", [*FORMATS, "npy"])
@pytest.mark.parametrize("values", [[0, 1], [0, 1, np.nan]])
def test_samples_round_trip(tmp_path, suffix, values):
    matrix, schema = np.random.default_rng(3).choice(values, (700, 3)).astype(float), Schema.binary(3)
    write_table(tmp_path / f"a.{suffix}", (schema.table(schema.decode(part)) for part in np.split(matrix, 2)))
    np.testing.assert_array_equal(read_training(tmp_path / f"a.{suffix}")[1].to_matrix(), matrix)


def test_result_columns(tmp_path):
    parts = [{"row": [0], "log_prob": [-1.5]}, {"row": [1], "log_prob": [-np.inf]}]
    write_table(stream := io.BytesIO(), parts)
    assert stream.getvalue() == b"row,log_prob\n0,-1.5\n1,-inf\n"
    write_table(tmp_path / "a.parquet", parts)
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {"row": [0, 1], "log_prob": [-1.5, -np.inf]}


def test_formulas_stay_text_and_round_trip(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "'=x", "'tis", "a\r=b", "-", "-1.5"]
    write_table(tmp_path / "a.csv", {"=name": labels, "number": [-2.5] * len(labels)})
    with (tmp_path / "a.csv").open(newline="") as file:
        texts, numbers = zip(*csv.reader(file), strict=True)
    assert [text for text in texts if text[0] in "=@+-"] == ["-", "-1.5"]
    assert numbers[1] == "-2.5"
    schema, _ = read_training(tmp_path / "a.csv")
    assert (schema.names[0], set(schema.columns[0].labels)) == ("=name", set(labels))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy"])
def test_a_failure_loses_nothing(tmp_path, suffix):
    def parts():
        yield np.eye(2)
        raise KeyboardInterrupt

    path = tmp_path / f"a.{suffix}"
    path.write_text("precious")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, parts())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("precious", [path])


def test_what_cannot_be_written_is_named(tmp_path):
    for name, message in (
        ("a.npy", "only numbers"),
        ("no/a.csv", "no/a.csv"),
        ("a.xlsx", "are written as"),
    ):
        with pytest.raises(SpnmcError, match=message):
            write_table(tmp_path / name, {"a": ["x"]})


def test_a_binary_table_is_read_in_less_memory_than_a_byte_a_cell():
    data = np.random.default_rng(4).integers(0, 2, (50_000, 128), np.uint8)
    tracemalloc.start()
    read_training(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 2
