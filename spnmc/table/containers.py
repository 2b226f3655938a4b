"""Tell the kinds of table apart: to open one, to build one, and to join its parts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.table import formats
from spnmc.table.arrays import open_array, type_of
from spnmc.table.frames import FRAMES, Frames
from spnmc.table.plain import Table, concatenate, stack
from spnmc.table.sniffing import Expected
from spnmc.table.source import Name, Slab, Source
from spnmc.table.text import open_text
from spnmc.table.types import column_type
from spnmc.table.values import ReadOptions, Spelling, objects

CONTAINERS = ("array", "sparse", *FRAMES)
_UNREAD_SUFFIXES = (".json", ".jsonl", ".zip", ".npz", ".h5", ".pkl", ".feather")


def library_of(data: Any) -> str:
    """The library that made `data`, found without importing any."""
    packages = {base.__module__.partition(".")[0] for base in type(data).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow", "scipy") if name in packages), "")


def frames_of(data: Any) -> Frames | None:
    return FRAMES.get("file" if isinstance(data, Table) else library_of(data).removeprefix("py"))


def open_source(data: Any, options: ReadOptions, expected: Expected | None = None) -> Source:
    if isinstance(data, str | os.PathLike):
        source = _open_path(Path(data), options, expected)
    else:
        source = _open_object(data, flat_is_row=expected is not None and expected.width > 1)
    if options.missing is not None:
        source.spelling = Spelling(source.spelling.decimal, options.missing)
    if source.spelling.missing_numbers:
        slabs = source.slabs
        source.slabs = lambda: (_without_marks(slab, source.spelling) for slab in slabs())
    source.check_size(source.n_rows)
    return source


def _without_marks(slab: Slab, spelling: Spelling) -> Slab:
    columns = slab.values.T if isinstance(slab.values, np.ndarray) else slab.values
    return slab._replace(values=list(map(spelling.without_marks, columns)))


def _open_path(path: Path, options: ReadOptions, expected: Expected | None) -> Source:
    suffix = path.suffix.lower()
    if not os.path.exists(path):
        raise SpnmcError(f"{path}: no such file")
    if path.is_dir() or suffix in formats.PARQUET_SUFFIXES:
        return formats.open_parquet(path)
    if suffix in _UNREAD_SUFFIXES:
        raise SpnmcError(f"{path}: {suffix} files are not read: save the table as CSV, Parquet or .npy")
    if suffix in formats.WORKBOOK_SUFFIXES:
        return formats.open_workbook(path, options, expected)
    if path.name.lower().endswith((".arff", ".arff.gz")):
        return formats.open_arff(path, options)
    if suffix != ".npy":
        return open_text(path, options, expected)
    try:
        source = open_source(np.lib.format.open_memmap(path, "r"), ReadOptions(), expected)
    except (OSError, ValueError, SyntaxError) as error:
        raise SpnmcError(f"{path}: cannot be read as an array without pickle: {error}") from None
    return replace(source, path=str(path))


def _open_object(data: Any, flat_is_row: bool) -> Source:
    if library_of(data) == "pyarrow" and hasattr(data, "scanner"):
        return formats.open_dataset(data)
    data = as_frame(data, flat_is_row)
    if (frames := frames_of(data)) is None:
        return open_array(data, flat_is_row)
    return replace(frames.open(data), spelling=data.spelling if isinstance(data, Table) else Spelling())


def as_frame(data: Any, flat_is_row: bool = False) -> Any:
    """Whatever has named columns as one of `FRAMES`; anything else as it is, or as an array."""
    library = library_of(data)
    if library in ("pandas", "polars") and hasattr(data, "to_frame"):
        is_row = flat_is_row and library == "pandas"
        return data.to_frame().T.infer_objects() if is_row else data.to_frame()
    if library in ("pandas", "polars"):
        return data.collect() if library == "polars" and hasattr(data, "collect") else _tabular(data)
    if library == "pyarrow" or hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        if isinstance(data, pa.Array | pa.ChunkedArray):
            return pa.table([data], [""])
        return data.to_table() if hasattr(data, "to_table") else pa.table(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if not isinstance(data, Mapping):
        return data
    typed = {
        name: as_table(column) for name, column in data.items() if np.iterable(column) and frames_of(column)
    }
    table = Table.from_dict({name: typed[name][0] if name in typed else data[name] for name in data})
    pairs = zip(data, table.columns, strict=True)
    return replace(table, dtypes=[typed[n].dtypes[0] if n in typed else type_of(c).dtype for n, c in pairs])


def _tabular(data: Any) -> Any:
    return data if len(data.shape) == 2 else data.to_numpy(object)


def as_table(data: Any) -> Table:
    """Any table in memory as plain columns, which remember their types."""
    if isinstance(data := as_frame(data), Table):
        return data
    source = _open_object(data, flat_is_row=False)
    parts = [[slab.column(j) for j in range(source.width)] for slab in source.slabs()]
    arrays = [[c if isinstance(c, np.ndarray) else objects(c) for c in columns] for columns in parts]
    return assemble(Table(source.names, columns, dtypes=source.dtypes) for columns in arrays)


def build(
    container: str, names: list[Name], named: bool, columns: list[np.ndarray], dtypes: list[str]
) -> Any:
    """Decoded columns as a table of the given kind and types. Without its library, that is a plain one."""
    types = list(map(column_type, dtypes))
    library = {"pandas": "pandas", "polars": "polars", "arrow": "pyarrow", "sparse": "scipy"}.get(container)
    if library and find_spec(library) is None:
        container = "file"
    if container in ("pandas", "polars", "arrow"):
        return FRAMES[container].built(names, columns, types)
    table = FRAMES["file"].built(names, columns, types)
    if container == "sparse":
        import scipy.sparse

        return scipy.sparse.csr_array(stack(table.columns))
    return replace(table, names=names if named else None) if container == "file" else stack(table.columns)


def assemble(parts: Iterable[Any]) -> Any:
    """Join filled slabs, or decoded samples, into one table of their kind."""
    first, *rest = parts = list(parts)
    if not rest:
        return first
    if frames := frames_of(first):
        return frames.joined(parts)
    if library_of(first) == "scipy":
        import scipy.sparse

        return scipy.sparse.vstack(parts, format=first.format)
    return concatenate(parts)
