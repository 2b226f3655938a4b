"""Data frames: pandas, Polars, and Arrow with its Parquet files. Each is imported only when met."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.support.extras import require
from spnmc.table.arrays import cast, column_values
from spnmc.table.source import Fill, Name, Slab, Source, row_ranges, rows_per_slab
from spnmc.table.values import Values, is_numeric, objects


def _merged(columns: list[Values]) -> np.ndarray | list[Values]:
    """One matrix, which is read faster, if all columns are numbers of one type."""
    types = {getattr(column, "dtype", None) for column in columns}
    return np.array(columns).T if len(types) == 1 and is_numeric(columns[0]) else columns


def _with_fill(cells: list[Any], fill: Fill, dtype: str) -> list[Any]:
    is_text = any(word in dtype.lower() for word in ("str", "utf8", "categorical", "enum"))
    for row, value in zip(fill.rows.tolist(), cast(fill.values, dtype).tolist(), strict=True):
        cells[row] = str(value) if is_text else value
    return cells


def open_pandas(frame: Any) -> Source:
    dtypes = list(frame.dtypes)
    is_matrix = len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biuf"

    def slabs() -> Iterator[Slab]:
        for rows in row_ranges(*frame.shape):
            part = frame.iloc[rows.start : rows.stop]
            values = part.to_numpy() if is_matrix else [pandas_values(column) for _, column in part.items()]
            yield Slab(values, rows, partial(_fill_pandas, part))

    return Source("pandas", pandas_names(frame), list(map(str, dtypes)), slabs, len(frame))


def pandas_names(frame: Any) -> list[Name] | None:
    names: list[Name] = [name if type(name) is int else str(name) for name in frame.columns.tolist()]
    return None if names == list(range(len(names))) else names


def pandas_values(series: Any) -> Values:
    if series.dtype.kind in "biuf" and is_numeric(values := series.to_numpy()):
        return values
    if series.dtype == "category":
        series = series.cat.rename_categories(_category_labels(series))
    return column_values(np.where(series.isna(), np.array(None), series.to_numpy(object)))


def _category_labels(series: Any) -> list[Any]:
    """Categories such as intervals and dates go by their text."""
    return [x if isinstance(x, str | int | float) else str(x) for x in series.cat.categories.tolist()]


def _fill_pandas(part: Any, fills: dict[int, Fill]) -> Any:
    filled = part.copy()
    for position, fill in fills.items():
        if len(fill.rows):
            filled.isetitem(position, _fill_series(part.iloc[:, position], fill))
    return filled


def _fill_series(series: Any, fill: Fill) -> Any:
    (rows, values), dtype = fill, str(series.dtype)
    if dtype.startswith("Sparse"):
        return _fill_series(series.sparse.to_dense(), fill).astype(series.dtype)
    if dtype == "category":
        category_of = dict(zip(_category_labels(series), series.cat.categories, strict=True))
        series = series.cat.add_categories(
            [x for x in dict.fromkeys(values.tolist()) if x not in category_of]
        )
        values = objects([category_of.get(label, label) for label in values.tolist()])
    elif dtype.startswith("str"):
        values = values.astype(str)
    elif series.dtype.kind in "biuf" and not is_numeric(values):
        series = series.astype(object)
    series = series.copy()
    series.iloc[rows] = cast(values, dtype)
    return series


def build_pandas(names: list[Name], columns: list[np.ndarray], dtypes: list[str]) -> Any:
    import pandas as pd

    def series(values: np.ndarray, dtype: str) -> Any:
        is_nullable = dtype.startswith(("category", "str", "Int", "UInt", "Float", "boolean"))
        return pd.Series(values).astype(dtype) if is_nullable else values

    return pd.DataFrame(dict(zip(names, map(series, columns, dtypes), strict=True)))


def open_polars(frame: Any) -> Source:
    def slabs() -> Iterator[Slab]:
        for rows in row_ranges(*frame.shape):
            part = frame.slice(rows.start, len(rows))
            yield Slab(_merged(list(map(polars_values, part))), rows, partial(_fill_polars, part))

    dtypes = [str(dtype.base_type()) for dtype in frame.dtypes]
    return Source("polars", frame.columns, dtypes, slabs, len(frame))


def polars_values(series: Any) -> Values:
    is_plain = series.dtype.is_float() or series.dtype.is_integer() or str(series.dtype) == "Boolean"
    loses_nothing = series.dtype.is_float() or not series.null_count()
    return series.to_numpy() if is_plain and loses_nothing else series.to_list()


def _fill_polars(part: Any, fills: dict[int, Fill]) -> Any:
    import polars as pl

    def filled(series: Any, fill: Fill) -> Any:
        cells = _with_fill(series.to_list(), fill, str(series.dtype))
        kept = pl.Series(series.name, cells, series.dtype, strict=False)
        could_hold = series.dtype != pl.Null and not kept.gather(fill.rows).null_count()
        return kept if could_hold else pl.Series(series.name, cells, strict=False)

    return part.with_columns(filled(part.to_series(j), fill) for j, fill in fills.items() if len(fill.rows))


def build_polars(names: list[Name], columns: list[np.ndarray], dtypes: list[str]) -> Any:
    import polars as pl

    def series(name: Name, values: np.ndarray, dtype: str) -> Any:
        cells = values if is_numeric(values) else values.tolist()
        built = pl.Series(str(name), cells, nan_to_null=True, strict=False)
        if dtype in ("Categorical", "Enum"):
            return built.cast(pl.String).cast(pl.Categorical)
        return built

    return pl.DataFrame(list(map(series, names, columns, dtypes)))


def open_arrow(table: Any) -> Source:
    def slabs() -> Iterator[Slab]:
        for rows in row_ranges(*table.shape):
            yield _arrow_slab(table.slice(rows.start, len(rows)), rows)

    return Source("arrow", table.schema.names, _arrow_dtypes(table.schema), slabs, len(table))


def open_parquet(path: Path) -> Source:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")

    def unreadable(error: Exception) -> SpnmcError:
        return SpnmcError(f"{path}: cannot be read as Parquet: {' '.join(str(error).split())}")

    def slabs() -> Iterator[Slab]:
        done = 0
        try:
            with parquet.ParquetFile(path) as file:
                for batch in file.iter_batches(rows_per_slab(len(schema)), use_threads=False):
                    yield _arrow_slab(
                        arrow.Table.from_batches([batch]), range(done + 1, done + 1 + len(batch))
                    )
                    done += len(batch)
        except (OSError, arrow.ArrowException) as error:
            raise unreadable(error) from None
        if not done:
            yield _arrow_slab(schema.empty_table(), range(0))

    try:
        with parquet.ParquetFile(path) as file:
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
    except (OSError, arrow.ArrowException) as error:
        raise unreadable(error) from None
    return Source("file", schema.names, _arrow_dtypes(schema), slabs, n_rows, str(path))


def _arrow_dtypes(schema: Any) -> list[str]:
    return [{"float": "float32", "double": "float64"}.get(str(kind), str(kind)) for kind in schema.types]


def _arrow_slab(table: Any, rows: range) -> Slab:
    return Slab(_merged(list(map(arrow_values, table.columns))), rows, partial(_fill_arrow, table))


def arrow_values(column: Any) -> Values:
    from pyarrow import types

    is_whole = types.is_integer(column.type) or types.is_boolean(column.type)
    if types.is_floating(column.type) or (is_whole and not column.null_count):
        return column.to_numpy()
    return column.to_pylist()


def _fill_arrow(table: Any, fills: dict[int, Fill]) -> Any:
    import pyarrow as pa

    columns = table.columns
    for position, fill in fills.items():
        if len(fill.rows):
            kind = columns[position].type
            cells = _with_fill(columns[position].to_pylist(), fill, str(kind))
            try:
                columns[position] = pa.array(cells, kind)
            except (pa.ArrowInvalid, pa.ArrowTypeError):  # an empty column's type says nothing
                columns[position] = arrow_array(objects(cells))
    return pa.table(columns, names=table.schema.names, metadata=table.schema.metadata)


def arrow_array(values: np.ndarray) -> Any:
    """A column for Arrow, which wants one type: a mixture becomes text."""
    import pyarrow as pa

    try:
        return pa.array(values if is_numeric(values) else values.tolist(), from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        return pa.array([None if value is None else str(value) for value in values])
