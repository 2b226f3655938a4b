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
from spnmc.table.arrays import arrow, conformed, type_of
from spnmc.table.frames import FRAMES, Frames
from spnmc.table.plain import Table, as_array
from spnmc.table.sniffing import Expected
from spnmc.table.source import Name, Slab, Source
from spnmc.table.text import open_text
from spnmc.table.types import column_type
from spnmc.table.values import ReadOptions, Spelling

CONTAINERS = tuple(FRAMES)
_MADE_BY = {"pandas": "pandas", "polars": "polars", "pyarrow": "arrow", "scipy": "sparse"}
_UNREAD_SUFFIXES = (".json", ".jsonl", ".zip", ".npz", ".h5", ".pkl", ".feather")


def library_of(data: Any) -> str:
    """The library that made `data`, found without importing any."""
    packages = {base.__module__.partition(".")[0] for base in type(data).__mro__}
    return next((name for name in _MADE_BY if name in packages), "")


def frames_of(frame: Any) -> Frames:
    return FRAMES["file" if isinstance(frame, Table) else _MADE_BY.get(library_of(frame), "array")]


def open_source(data: Any, options: ReadOptions, expected: Expected | None = None) -> Source:
    if isinstance(data, str | os.PathLike):
        source = _open_path(Path(data), options, expected)
    elif library_of(data) == "pyarrow" and hasattr(data, "scanner"):
        source = formats.open_dataset(data)
    else:
        frame = as_frame(data, flat_is_row=expected is not None and expected.width > 1)
        source = frames_of(frame).open(frame)
        source.spelling = frame.spelling if isinstance(frame, Table) else source.spelling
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
    with formats.read_as("an array without pickle", path, SyntaxError):
        source = open_source(np.lib.format.open_memmap(path, "r"), ReadOptions(), expected)
    return replace(source, path=str(path))


def as_frame(data: Any, flat_is_row: bool = False) -> Any:
    """Any table in memory as one of `FRAMES`."""
    library = library_of(data)
    if library in ("pandas", "polars") and hasattr(type(data), "to_frame"):
        is_row = flat_is_row and library == "pandas"
        return data.to_frame().T.infer_objects() if is_row else data.to_frame()
    if library == "polars":
        return data.collect() if hasattr(data, "collect") else data
    if isinstance(data, Table) or (library == "pandas" and data.ndim == 2):
        return data
    if library == "pyarrow" or hasattr(data, "__arrow_c_stream__"):
        if isinstance(data, arrow().pa.Array | arrow().pa.ChunkedArray):
            return arrow().pa.table([data], [""])
        return data.to_table() if hasattr(data, "to_table") else arrow().pa.table(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _from_columns(data)
    array = data if library == "scipy" else as_array(data.to_numpy(object) if library else data)
    if array.ndim == 1:
        array = array.reshape((1, -1) if flat_is_row or library == "scipy" else (-1, 1))
    if array.ndim != 2:
        what = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        raise SpnmcError(f"expected a table of rows and columns, or a file's path, not {what}")
    return array


def _from_columns(data: Mapping[Any, Any]) -> Table:
    """A column that is a library's own keeps its type."""
    typed = {name: as_table(own) for name, own in data.items() if np.iterable(own) and library_of(own)}
    table = Table.from_dict({name: typed[name][0] if name in typed else data[name] for name in data})
    pairs = zip(data, table.columns, strict=True)
    return replace(table, dtypes=[typed[n].dtypes[0] if n in typed else type_of(c).dtype for n, c in pairs])


def as_table(data: Any) -> Table:
    """Any table in memory as plain columns, which remember their types."""
    frame = as_frame(data)
    return frame if isinstance(frame, Table) else frames_of(frame).table(frame)


def build(
    container: str, names: list[Name], named: bool, columns: list[np.ndarray], dtypes: list[str]
) -> Any:
    """Decoded columns as a table of the given kind and types. Without its library, that is a plain one."""
    if any(made == container and find_spec(library) is None for library, made in _MADE_BY.items()):
        container = "file"
    types = list(map(column_type, dtypes))
    shown = names if named or container != "file" else None
    return FRAMES[container].built(shown, list(map(conformed, columns, types)), types)


def assemble(parts: Iterable[Any]) -> Any:
    """Join filled slabs, or decoded samples, into one table of their kind."""
    first, *rest = parts
    return frames_of(first).joined([first, *rest]) if rest else first
