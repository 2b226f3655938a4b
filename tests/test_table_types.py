"""Every supported type, in every container, keeps its cells, its type and its order."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal as assert_polars_equal

import spnmc
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError
from spnmc.table import ReadOptions, Table, assemble, source, write_table
from spnmc.table.containers import as_table, build, open_source
from spnmc.table.source import Fill
from spnmc.table.types import column_type

N_ROWS = 300  # two slabs
SIZES = ["low", "mid", "unused", "high"]
QUICK = {"effort": "low", "chains": 1, "sweeps": 2, "burn_in": 1, "seed": 0, "threads": 1, "progress": False}


@pytest.fixture(autouse=True)
def small_slabs(monkeypatch):
    monkeypatch.setattr(source, "SLAB_CELLS", 0)


def arrow_table(seed, holed):
    random = np.random.default_rng(seed)

    def draw(options):
        return [options[j] for j in random.integers(len(options), size=N_ROWS)]

    def ticks(low, high, kind):
        return pa.array(random.integers(low, high, N_ROWS, f"int{kind.bit_width}")).cast(kind)

    columns = {
        "float64": pa.array(random.normal(size=N_ROWS)),
        "float32": pa.array(random.normal(size=N_ROWS).astype(np.float32)),
        "int8": ticks(-128, 128, pa.int8()),
        "int64": pa.array(draw([2**60, 2**60 + 1, -(2**53) - 1])),
        "uint64": pa.array(draw([2**64 - 1, 2**64 - 2, 7]), pa.uint64()),
        "bool": pa.array(draw([True, False])),
        "text": pa.array(draw(["007", " 12", "é", "None"])),
        "view": pa.array(draw(["a", "a rather long label"]), pa.string_view()),
        "size": pa.DictionaryArray.from_arrays(pa.array(draw([3, 0, 1]), pa.int8()), SIZES, ordered=True),
        "price": pa.array([Decimal(int(x)) / 100 for x in random.integers(-9999, 9999, N_ROWS)]),
        "account": pa.array(draw([10**30, 10**30 + 1]), pa.decimal128(38, 0)),
        "date": ticks(19000, 20000, pa.date32()),
        "stamp": ticks(17 * 10**17, 18 * 10**17, pa.timestamp("ns")),
        "zoned": ticks(17 * 10**11, 18 * 10**11, pa.timestamp("ms", "Asia/Kolkata")),
        "clock": ticks(0, 86_400 * 10**6, pa.time64("us")),
        "span": ticks(-(10**9), 10**9, pa.duration("ms")),
    }
    holes = np.random.default_rng([seed, 1]).random((len(columns), N_ROWS)) < 0.2 * holed
    for (name, column), mask in zip(columns.items(), holes, strict=True):
        plain = column.cast("string") if name == "view" else column
        columns[name] = plain.take(pa.array(np.arange(N_ROWS), mask=mask)).cast(column.type)
    order = random.permutation(len(columns)).tolist()
    return pa.table(columns).select(order)


def as_pandas(table):
    nullable = {pa.int8(): pd.Int8Dtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    nullable |= {pa.bool_(): pd.BooleanDtype(), pa.float32(): pd.Float32Dtype()}
    frame = table.to_pandas(types_mapper=nullable.get)
    band = pd.cut(frame["float64"], [-9, -0.5, 0.5, 9])
    more = {"band": band, "sparse": pd.arrays.SparseArray(frame["float64"])}
    return frame.assign(
        **more, view=frame["view"].astype(object), text=frame["text"].astype("string[python]")
    )


def as_polars(table):
    frame = pl.from_arrow(table)
    return frame.with_columns(pl.col("size").cast(pl.Enum(SIZES)), code=pl.col("view").cast(pl.Categorical))


CONTAINERS = {
    "arrow": lambda table: table,
    "pandas": as_pandas,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": as_polars,
}


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, pl.DataFrame):
        return assert_polars_equal(got, expected, check_exact=True)
    if isinstance(got, pa.Table):
        assert got.schema == expected.schema
        assert [chunk.dictionary.to_pylist() for chunk in got["size"].chunks][-1] == SIZES
        return assert_same(*(table.to_pandas(types_mapper=pd.ArrowDtype) for table in (got, expected)))
    assert got.dtypes.to_dict() == expected.dtypes.to_dict()
    assert list(got) == list(expected)
    for name in got:
        assert cells_of(got[name]) == cells_of(expected[name]), name


def cells_of(series):
    if isinstance(series.dtype, pd.ArrowDtype):
        return pa.array(series).to_pylist()
    return [None if pd.isna(cell) else cell for cell in series]


def refilled(holed, whole):
    """The table with each hole filled from what was read of the whole one."""
    truth, opened = as_table(whole).columns, open_source(holed, ReadOptions())
    parts, done = [], 0
    for slab in opened.slabs():
        holes = [np.flatnonzero(pd.isna(np.asarray(slab.column(j)))) for j in range(opened.width)]
        parts.append(slab.fill({j: Fill(rows, truth[j][done + rows]) for j, rows in enumerate(holes)}))
        done += len(slab.row_numbers)
    assert len(parts) == 2
    return assemble(parts)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("container", CONTAINERS)
def test_filling_the_holes_with_the_truth_gives_the_whole_table(container, seed):
    holed, whole = (CONTAINERS[container](arrow_table(seed, holed)) for holed in (True, False))
    assert_same(refilled(holed, whole), whole)


@pytest.mark.parametrize("holed", [False, True])
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_stored_types_and_the_values_give_the_table_back(container, holed):
    frame = CONTAINERS[container](arrow_table(2, holed))
    opened, plain = open_source(frame, ReadOptions()), as_table(frame)
    assert_same(build(opened.container, opened.names, True, plain.columns, opened.dtypes), frame)


@pytest.mark.parametrize("container", CONTAINERS)
def test_impute_changes_nothing_but_holes(container):
    holed = CONTAINERS[container](arrow_table(3, holed=True))
    posterior = spnmc.fit(holed, **QUICK)
    filled = posterior.impute(holed, threads=1)
    before, after = as_table(holed), as_table(filled)
    assert (type(filled), after.names, after.dtypes) == (type(holed), before.names, before.dtypes)
    for name in before.names:
        is_observed = ~pd.isna(before[name])
        assert after[name][is_observed].tolist() == before[name][is_observed].tolist(), name
    assert not any(pd.isna(after[name]).any() for name in posterior.schema.names)
    assert set(after["uint64"].tolist()) == {2**64 - 1, 2**64 - 2, 7}
    samples, fitted = (
        as_table(posterior.sample(50, seed=0, threads=1)),
        dict(zip(before.names, before.dtypes, strict=True)),
    )
    assert samples.dtypes == [fitted[name] for name in samples.names]


def test_a_parquet_file_keeps_its_types_and_its_index_is_no_column(tmp_path):
    holed, whole = (as_pandas(arrow_table(4, holed)).drop(columns=["band", "sparse"]) for holed in (1, 0))
    for frame, name in (holed, "holed"), (whole, "whole"):
        frame.set_axis(np.arange(N_ROWS) ** 2).to_parquet(tmp_path / f"{name}.parquet")
    opened = open_source(tmp_path / "holed.parquet", ReadOptions())
    assert opened.names == list(whole)
    write_table(tmp_path / "filled.parquet", refilled(tmp_path / "holed.parquet", whole))
    filled, expected = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("filled", "whole"))
    pd.testing.assert_frame_equal(filled, expected, check_exact=True)
    write_table(
        tmp_path / "built.parquet", build("file", opened.names, True, as_table(whole).columns, opened.dtypes)
    )
    assert_same(
        pq.read_table(tmp_path / "built.parquet"),
        pq.read_table(tmp_path / "whole.parquet", columns=opened.names),
    )


def test_new_values_are_rounded_and_clipped_to_the_type():
    kinds = pa.uint8(), pa.int64(), pa.decimal128(4, 2), pa.time32("s")
    table = pa.table([pa.nulls(3, kind) for kind in kinds], list("abcd"))
    new = [-3.0, 2.6, 300.0], [1e30, -1e30, 0.4], [1.006, 1e9, -1e9], np.array([-5, 61_500, 10**9], "m8[ms]")
    [slab] = open_source(table, ReadOptions()).slabs()
    filled = slab.fill({j: Fill(np.arange(3), np.array(values)) for j, values in enumerate(new)})
    assert filled.to_pydict() == {
        "a": [0, 3, 255],
        "b": [2**63 - 1024, -(2**63), 0],
        "c": [Decimal("1.01"), Decimal("99.99"), Decimal("-99.99")],
        "d": [datetime.time(0), datetime.time(0, 1, 1), datetime.time(23, 59, 59)],
    }


def test_the_families_of_types():
    expected = {"bool": "bool", "text": "text", "view": "text", "size": "category", "price": "number"}
    expected |= {"date": "date", "zoned": "timestamp", "clock": "time", "span": "duration"}
    for convert in CONTAINERS.values():
        opened = open_source(convert(arrow_table(0, holed=True)), ReadOptions())
        types = dict(zip(opened.names, map(column_type, opened.dtypes), strict=True))
        assert {name: types[name].family for name in expected} == expected
        assert (types["size"].categories, types["size"].ordered) == (tuple(SIZES), True)
        assert (types["zoned"].zone, types["price"].decimals) == ("Asia/Kolkata", 2)


@pytest.mark.parametrize(
    ("container", "dtypes", "expected"),
    [
        ("pandas", ["Int16", "category", "boolean"], ["Int16", "category", "boolean"]),
        ("pandas", ["uint8[pyarrow]", "object", "bool"], ["uint8[pyarrow]", "object", "bool"]),
        ("polars", ["Int16", "Enum", "Boolean"], ["Int16", "Categorical", "Boolean"]),
        ("arrow", ["decimal128(5, 2)", "large_string", "bool"], ["double", "large_string", "bool"]),
    ],
)
def test_the_types_that_format_1_stored_still_build(container, dtypes, expected):
    columns = [np.array([1.0, 2.0]), np.array(["b", "a"], object), np.array([0, 1])]
    built = build(container, list("xyz"), True, columns, dtypes)
    types = built.schema.types if container == "arrow" else built.dtypes
    assert [str(own).partition("(")[0] for own in types] == expected
    assert [column.tolist() for column in as_table(built).columns] == [[1, 2], ["b", "a"], [False, True]]


def test_a_damaged_type_is_refused():
    with pytest.raises(SpnmcError, match="damaged"):
        column_type('{"nonsense": 1}')


@pytest.mark.parametrize("dtype", ["f4", "i8", "u8", "?", "U3", "S3", "O", "M8[D]", "M8[ns]", "m8[s]"])
@pytest.mark.parametrize("container", ["matrix", "dict", "records"])
def test_masked_cells_are_holes(container, dtype):
    random = np.random.default_rng(5)
    whole = (random.integers(0, 2, (N_ROWS, 2)) + (2**60 if dtype in ("i8", "u8") else 0)).astype(dtype)
    holed = np.ma.masked_array(whole.copy(), random.random(whole.shape) < 0.2)
    holed.data[holed.mask] = np.array(9).astype(dtype)
    data = {"matrix": holed, "dict": {"a": holed[:, 0], "b": holed[:, 1]}}.get(container)
    if container == "records":
        data = np.ma.masked_all(N_ROWS, [("a", dtype), ("b", dtype)])
        data["a"], data["b"] = holed.T
    filled, expected = np.asarray(refilled(data, whole)), whole.astype(str) if dtype == "S3" else whole
    assert filled.tolist() == expected.tolist()
    assert dtype in ("U3", "S3") or filled.dtype == dtype


@pytest.mark.parametrize("convert", [list, lambda x: pd.Series(x, dtype="Int64"), pl.Series, pa.array])
def test_big_integers_beside_a_hole_stay_apart_in_a_dict(convert):
    cells = [2**60, None, 2**60 + 1]
    assert as_table({"a": convert(cells)})["a"].tolist() == cells
    assert as_table({"a": [2**60 + 1, np.nan]})["a"][0] == 2**60 + 1


@pytest.mark.parametrize("dtype", ["int16", "float32", "Int64", "object", "str"])
def test_a_number_marks_missing_cells_in_a_frame(dtype):
    frame = pd.DataFrame({"a": [5, -999, 7]}).astype(dtype)
    opened = open_source(frame, ReadOptions(missing=[-999.0, "1e99"]))
    [slab] = opened.slabs()
    assert list(map(opened.spelling.is_missing, slab.column(0))) == [False, True, False]
    filled = slab.fill({0: Fill(np.array([1]), np.array([6]))})
    pd.testing.assert_frame_equal(filled, pd.DataFrame({"a": [5, 6, 7]}).astype(dtype))


def test_times_and_decimals_are_written_as_text_in_full(tmp_path):
    table = pa.table(
        {
            "day": [datetime.date(2024, 3, 1), None],
            "stamp": pa.array([0, 1], pa.timestamp("ns")),
            "zoned": pa.array([0, None], pa.timestamp("ms", "+05:30")),
            "clock": [datetime.time(8, 30), None],
            "span": [datetime.timedelta(minutes=90), None],
            "price": [Decimal("1.50"), Decimal("-2.00")],
        }
    )
    for given in table, as_table(table):
        write_table(tmp_path / "a.csv", given)
        assert (tmp_path / "a.csv").read_text().splitlines()[1:] == [
            "2024-03-01,1970-01-01 00:00:00,1970-01-01 05:30:00+0530,08:30:00,1:30:00,1.50",
            ",1970-01-01 00:00:00.000000001,,,,-2.00",
        ]


def test_nanoseconds_need_no_pandas(tmp_path):
    kinds = {"stamp": pa.timestamp("ns"), "clock": pa.time64("ns"), "span": pa.duration("ns")}
    columns = {name: pa.array([1, None], kind) for name, kind in kinds.items()}
    pq.write_table(
        pa.table(columns | {"list": pa.array([[1], []], pa.list_(kinds["span"]))}), tmp_path / "a.pq"
    )
    program = (
        "import sys; sys.path.insert(0, sys.argv[2])\n"
        "from spnmc.table.containers import ReadOptions, open_source\n"
        "[slab] = open_source(sys.argv[1], ReadOptions()).slabs()\n"
        "print(*(slab.column(j)[0].astype(int) for j in range(3)))"
    )
    (tmp_path / "pandas.py").write_text("raise ImportError")
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a.pq", tmp_path])
    assert output.split() == [b"1"] * 3


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    for part in (1, 2, 10):
        (tmp_path / f"year={part}").mkdir()
        more = {"late": [0.5]} if part == 10 else {}
        pq.write_table(pa.table({"x": [part]} | more), tmp_path / f"year={part}" / "0.parquet")
    (tmp_path / "_SUCCESS").touch()
    read = assemble(slab.fill({}) for slab in open_source(tmp_path, ReadOptions()).slabs())
    assert read.to_pydict() == {"x": [1, 2, 10], "year": [1, 2, 10], "late": [None, None, 0.5]}
    opened = open_source(pyarrow.dataset.dataset(tmp_path), ReadOptions())
    assert (opened.container, sorted(slab.column(0)[0] for slab in opened.slabs())) == ("arrow", [1, 2, 10])
    (tmp_path / "notes.txt").write_text("a,b\n")
    with pytest.raises(SpnmcError, match=r"notes\.txt"):
        open_source(tmp_path, ReadOptions())


def test_a_plain_table_keeps_big_integers_in_its_matrix():
    table = Table(["a", "b"], [np.array([2**60 + 1]), np.array([0.5])])
    assert np.asarray(table).tolist() == [[2**60 + 1, 0.5]]


def test_a_category_may_be_the_one_word_among_numbers():
    frame = pd.DataFrame({"children": pd.Categorical(["0", "1", "2"] * 20 + ["3+"])})
    assert read_training(frame)[0].columns[0].labels == ("0", "1", "2", "3+")


def test_categories_that_are_spelled_alike_stay_apart():
    [slab] = open_source(pd.DataFrame({"a": pd.Categorical([1, None, "1"])}), ReadOptions()).slabs()
    assert slab.fill({0: Fill(np.array([1]), np.array(["b"], object))})["a"].tolist() == [1, "b", "1"]


@pytest.mark.parametrize("convert", [pd.Categorical, lambda cells: pa.array(cells).dictionary_encode()])
def test_whole_categories_stay_whole_beside_a_hole(convert):
    cells = [3, None, 2**60 + 1]
    frame = (pd.DataFrame if convert is pd.Categorical else pa.table)({"a": convert(np.array(cells, object))})
    opened = open_source(frame, ReadOptions())
    built = build(opened.container, ["a"], True, [np.array([4.0, np.nan])], opened.dtypes)
    assert open_source(built, ReadOptions()).type(0).categories == (3, 2**60 + 1, 4)


def test_long_decimals_keep_every_digit_in_a_dict_and_in_an_array(tmp_path):
    cells = [Decimal("12345678901234567890.12")]
    for given in {"a": pa.array(cells)}, np.array([cells], object):
        write_table(tmp_path / "a.parquet", given)
        assert pq.read_table(tmp_path / "a.parquet")[0].to_pylist() == cells
