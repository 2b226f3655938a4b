"""Tell the kinds of table apart: to open one, to build one, and to join its parts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.support.extras import require
from spnmc.table import arrays, frames
from spnmc.table.plain import Table, stack
from spnmc.table.sniffing import Expected
from spnmc.table.source import Name, Source
from spnmc.table.text import open_text
from spnmc.table.values import ReadOptions, Spelling, is_numeric, objects

CONTAINERS = ("array", "sparse", "pandas", "polars", "arrow", "file")
PARQUET_SUFFIXES = (".parquet", ".pq")
_UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".npz", ".h5", ".pkl", ".feather")


def library_of(data: Any) -> str:
    """The frame library that made `data`, found without importing any."""
    packages = {base.__module__.partition(".")[0] for base in type(data).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow", "scipy") if name in packages), "")


def open_source(data: Any, options: ReadOptions, expected: Expected | None = None) -> Source:
    if isinstance(data, str | os.PathLike):
        source = _open_path(Path(data), options, expected)
    else:
        source = _open_object(data, flat_is_row=expected is not None and expected.width > 1)
    if options.missing is not None:
        source.spelling = Spelling(source.spelling.decimal, options.missing)
    source.check_size(source.n_rows)
    return source


def _open_path(path: Path, options: ReadOptions, expected: Expected | None) -> Source:
    suffix = path.suffix.lower()
    if not os.path.exists(path):
        raise SpnmcError(f"{path}: no such file")
    if path.is_dir():
        raise SpnmcError(f"{path}: a folder, not a file")
    if suffix in _UNREAD_SUFFIXES:
        raise SpnmcError(f"{path}: {suffix} files are not read: save the table as CSV, Parquet or .npy")
    if suffix in PARQUET_SUFFIXES:
        return frames.open_parquet(path)
    if suffix != ".npy":
        return open_text(path, options, expected)
    try:
        source = open_source(np.lib.format.open_memmap(path, "r"), options, expected)
    except (OSError, ValueError, SyntaxError) as error:
        raise SpnmcError(f"{path}: cannot be read as an array without pickle: {error}") from None
    return replace(source, path=str(path))


def _open_object(data: Any, flat_is_row: bool) -> Source:
    library = library_of(data)
    if library == "pandas" and hasattr(data, "iloc"):
        if data.ndim == 1:
            data = data.to_frame().T.infer_objects() if flat_is_row else data.to_frame()
        return frames.open_pandas(data)
    if library == "polars":
        data = data.to_frame() if hasattr(data, "to_frame") else data
        return frames.open_polars(data.collect() if hasattr(data, "collect") else data)
    if library == "pyarrow" and hasattr(data, "schema"):
        return frames.open_arrow(require("pyarrow", "parquet").table(data))
    if library == "scipy":
        return arrays.open_sparse(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        data = Table.from_dict(data)
    return arrays.open_plain(data) if isinstance(data, Table) else arrays.open_array(data, flat_is_row)


def as_table(data: Any) -> Table:
    """Any table in memory as plain columns."""
    if isinstance(data, Table):
        return data
    source = _open_object(data, flat_is_row=False)
    parts = [
        Table(source.names, [_as_array(slab.column(j)) for j in range(source.width)])
        for slab in source.slabs()
    ]
    return assemble(parts)


def _as_array(values: Any) -> np.ndarray:
    return values if is_numeric(values) else objects(values)


def build(
    container: str, names: list[Name], named: bool, columns: list[np.ndarray], dtypes: list[str]
) -> Any:
    """Decoded columns as a table of the given kind. Without its frame library, that is a plain one."""
    columns = list(map(arrays.cast, columns, dtypes))
    try:
        if container == "pandas":
            return frames.build_pandas(names, columns, dtypes)
        if container == "polars":
            return frames.build_polars(names, columns, dtypes)
        if container == "arrow":
            import pyarrow

            return pyarrow.table(list(map(frames.arrow_array, columns)), names=names)
        if container == "sparse":
            import scipy.sparse

            return scipy.sparse.csr_array(stack(columns))
    except ImportError:
        container = "file"
    return Table(names if named else None, columns) if container == "file" else stack(columns)


def assemble(parts: Iterable[Any]) -> Any:
    """Join filled slabs, or decoded samples, into one table of their kind."""
    parts = list(parts)
    first, library = parts[0], library_of(parts[0])
    if len(parts) == 1:
        return first
    if library == "pandas":
        return _join_pandas(parts)
    if library == "polars":
        import polars

        return polars.concat(parts, how="vertical_relaxed")
    if library == "pyarrow":
        import pyarrow

        return pyarrow.concat_tables(parts, promote_options="permissive")
    if library == "scipy":
        import scipy.sparse

        return scipy.sparse.vstack(parts, format=first.format)
    if isinstance(first, Table):
        columns = zip(*(part.columns for part in parts), strict=True)
        return replace(first, columns=[np.concatenate(pieces) for pieces in columns])
    return np.concatenate(parts)


def _join_pandas(parts: list[Any]) -> Any:
    import pandas

    joined = pandas.concat(parts)
    for position, dtype in enumerate(parts[0].dtypes):
        if dtype == "category" and joined.dtypes.iloc[position] != "category":  # parts gained unlike labels
            labels = dict.fromkeys(x for part in parts for x in part.dtypes.iloc[position].categories)
            merged = pandas.CategoricalDtype(list(labels), dtype.ordered)
            joined.isetitem(position, joined.iloc[:, position].astype(merged))
    return joined
