"""Column kinds, their encoding, and the schema."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from spnmc.columns.reading import read_cells
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.errors import SpnmcError
from spnmc.posterior.conditions import read_conditions
from spnmc.table import source


@pytest.fixture
def frame():
    random, n = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "id": random.permutation(1000)[:n],
            "height": random.normal(170, 10, n),
            "smokes": random.random(n) < 0.5,
            "sex": random.choice(["f", "m"], n),
            "flag": random.integers(0, 2, n),
            "grade": random.integers(3, 9, n),
            "income": random.integers(0, 10**5, n),
            "note": [f"visit number {i}" for i in range(n)],
            "day": datetime.date(2020, 1, 1),
            "ward": pd.Categorical(np.arange(n) % 25),
        }
    )


def test_kinds_are_inferred_and_described(frame):
    schema, cells = read_training(frame)
    assert schema.names == ["height", "smokes", "sex", "flag", "grade", "income", "day", "ward"]
    assert (cells.n_binary, cells.levels.tolist()) == (2, [3, 7, 2, 26])
    assert schema.describe()[0] == "columns: 2 binary, 3 categorical, 1 date, 2 real, 2 left out"
    assert [notice.split("'")[1] for notice in schema.notices] == ["id", "note"]
    assert [schema.index(column) for column in ("height", "Height", 1, "1", -1)] == [0, 0, 0, 0, 7]
    for column in ("note", "weight", 10):
        with pytest.raises(SpnmcError, match=str(column)):
            schema.index(column)


def test_kinds_are_overridden(frame):
    schema, _ = read_training(frame, {"sex": "binary", "5": "real", 1: "ignore", "note": "categorical"})
    kinds = {column.name: column.kind for column in schema.columns}
    assert [kinds[x] for x in ("sex", "grade", "height", "note")] == [
        "binary",
        "real",
        "ignore",
        "categorical",
    ]
    assert read_training([[0, 1], [2, 0], [1, 1]], "categorical")[1].levels.tolist() == [4, 3]
    assert read_training([[1], [2], [2]], "binary")[0].columns[0].labels == (1, 2)
    for kinds in ({"grade": "binary"}, {"sex": "real"}, {"age": "real"}, "integer", "ignore"):
        with pytest.raises(SpnmcError):
            read_training(frame, kinds)


def test_json_keeps_the_labels_types(frame):
    schema, _ = read_training(frame.assign(dose=[0.5, 2] * 30), {"dose": "categorical"})
    loaded = Schema.from_json(schema.to_json())
    assert repr(loaded) == repr(schema)


@pytest.mark.parametrize(
    "change", [{"kind": "x"}, {"scale": 0}, {"labels": [0]}, {"labels": [[0], [1]]}, {"name": 1}, {"x": 1}]
)
def test_damaged_json_is_refused(change):
    record = json.loads(Schema.binary(2).to_json())
    record["columns"][0].update(change)
    with pytest.raises(SpnmcError, match="damaged"):
        Schema.from_json(json.dumps(record))


def given_numbers(schema, given):
    found = read_conditions(schema, given, "given")
    return [np.array([found[j].spans[0][0] if j in found else np.nan]) for j in range(schema.n_columns)]


def test_given_values_may_be_text(frame):
    schema, _ = read_training(frame)
    cells = read_cells(frame, schema)
    given = {name: str(frame[name][0]) for name in schema.names}
    np.testing.assert_array_equal(
        schema.encode(given_numbers(schema, given)).to_matrix()[0], cells.to_matrix()[0]
    )
    assert np.isnan(given_numbers(schema, {"sex": "M"})).sum() == schema.n_columns - 1
    for given in ({"sex": "x"}, {"flag": 2}, {"height": "tall"}, {"height": np.inf}):
        with pytest.raises(SpnmcError, match=next(iter(given))):
            given_numbers(schema, given)


def test_scoring_matches_names_and_keeps_kinds(frame):
    schema, _ = read_training(frame)
    cells = read_cells(frame, schema)
    shuffled = frame.iloc[:, ::-1].drop(columns="note").assign(extra=1)
    np.testing.assert_array_equal(read_cells(shuffled, schema).to_matrix(), cells.to_matrix())
    np.testing.assert_array_equal(read_cells(frame.to_numpy()[3], schema).to_matrix(), cells.to_matrix()[3:4])
    assert (read_cells(frame.assign(sex="x"), schema).codes[:, 0] == 2).all()
    without = frame.drop(columns="sex")
    for rows in (without, without.to_numpy()):
        assert (read_cells(rows, schema, predicted=schema.index("sex")).codes[:, 0] == -1).all()
    assert read_cells(frame[:0], schema).n_rows == 0
    for rows, message in (
        (without, "lacks.*'sex'"),
        (np.ones((2, 3)), "3 columns"),
        (frame.assign(smokes=2), "smokes"),
    ):
        with pytest.raises(SpnmcError, match=message):
            read_cells(rows, schema)


def test_numbered_columns_are_matched_by_number():
    frame = pd.DataFrame(np.eye(3))
    schema, _ = read_training(frame)
    np.testing.assert_array_equal(read_cells(frame[[2, 0, 1]], schema).to_matrix(), np.eye(3))


def test_a_column_that_is_zero_for_many_blocks_is_still_real(monkeypatch):
    matrix = np.zeros((2000, 2))
    matrix[1500:, 0], matrix[::2, 1] = np.random.default_rng(0).gamma(2, size=500), 1
    schema, cells = read_training(matrix)
    monkeypatch.setattr(source, "SLAB_CELLS", 0)
    blocked_schema, blocked = read_training(matrix)
    assert blocked_schema == schema
    assert [column.kind for column in schema.columns] == ["real", "binary"]
    np.testing.assert_array_equal(blocked.to_matrix(), cells.to_matrix())


def test_every_way_to_mark_a_hole():
    expected = [[0, np.nan], [1, 1]]
    masked = np.ma.masked_equal([[0, 9], [1, 1]], 9)
    for data in ([[0, None], [1, 1]], expected, masked, np.array(expected).astype(str)):
        np.testing.assert_array_equal(read_training(data)[1].to_matrix(), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[0, 1], [1]], "row 1: 1 cells"),
        (np.zeros((0, 3)), "no rows"),
        (np.zeros((3, 0)), "no columns"),
        (np.zeros((2, 2, 2)), "shape"),
        (None, "expected a table"),
        ([[0, 1], [1, 2], [1, 0]], "row 1, column 1"),
        ([[0.5], [1.5], [-np.inf]], "row 2, column 0.*finite"),
        (np.broadcast_to(0, (2**31, 1)), "rows; the limit"),
        (np.broadcast_to(0, (2**30, 1000)), "cells; the limit"),
        (scipy.sparse.csr_array((2, 100_001)), "columns; the limit"),
        ("absent.csv", "no such file"),
    ],
)
def test_bad_tables_are_refused(data, message):
    with pytest.raises(SpnmcError, match=message):
        read_training(data)


def test_the_limit_on_categories():
    assert read_training(np.arange(10_000), "categorical")[1].codes.max() == 9_999
    with pytest.raises(SpnmcError, match="limit of 10,000"):
        read_training(np.arange(10_001), "categorical")


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, 1]], object))
    with pytest.raises(SpnmcError, match="pickle"):
        read_training(tmp_path / "a.npy")
