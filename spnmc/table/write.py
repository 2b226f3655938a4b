"""Write tables to CSV, TSV, Parquet or .npy, a part at a time."""

from __future__ import annotations

import csv
import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.support.files import written_aside
from spnmc.table.arrays import arrow, cells_of
from spnmc.table.containers import as_frame, as_table, frames_of, library_of
from spnmc.table.formats import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from spnmc.table.plain import Table, unmasked
from spnmc.table.types import ColumnType
from spnmc.table.values import NO_FRACTION, escape_formula, factorize, is_numeric, is_temporal, objects, texts

_UNWRITTEN = (*WORKBOOK_SUFFIXES, ".arff", ".json", ".npz", ".h5", ".zip", ".npy.gz", ".parquet.gz")


def write_table(path: str | os.PathLike[str] | BinaryIO, parts: Any) -> None:
    """Write one table, or an iterable of its parts: frames, arrays, or dicts of named columns.

    The suffix picks the format, and an open binary stream gets CSV. A file appears only once it is whole.
    """
    is_nested_list = isinstance(parts, list) and all(isinstance(row, list | tuple) for row in parts)
    if is_nested_list or isinstance(parts, Table | dict | np.ndarray) or library_of(parts):
        parts = [parts]
    if not isinstance(path, str | os.PathLike):
        return _write_text(path, parts, "")
    name = Path(path).name.lower()
    if name.endswith(_UNWRITTEN):
        raise SpnmcError(f"{path}: tables are written as .csv, .tsv (either also .gz), .parquet or .npy")
    with written_aside(Path(path)) as file:
        if name.endswith(PARQUET_SUFFIXES):
            _write_parquet(file, parts)
        elif name.endswith(".npy"):
            _write_npy(file, parts)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 4, file, mtime=0) as zipped:
                _write_text(zipped, parts, name.removesuffix(".gz"))
        else:
            _write_text(file, parts, name)


def _slabs(parts: Iterable[Any]) -> Iterator[Any]:
    for frame in map(as_frame, parts):
        if library_of(frame) == "pyarrow":  # of an index that pandas has stored, one with a name is kept
            kept = [j for j, name in enumerate(frame.column_names) if not name.startswith("__index_level_")]
            frame = frame.select(kept).replace_schema_metadata()
        yield from frames_of(frame).parts(frame)


def _write_text(file: Any, parts: Iterable[Any], name: str) -> None:
    for index, table in enumerate(map(as_table, _slabs(parts))):
        separator = table.separator if table.separator in ";|" else ","
        separator = "\t" if name.endswith((".tsv", ".tab")) else separator
        if index == 0 and table.names:
            file.write(_lines([[escape_formula(str(name)) for name in table.names]], separator))
        columns = list(map(unmasked, table.columns))
        if columns and all(c.dtype.kind in "iu" and ((c >= 0) & (c <= 9)).all() for c in columns):
            file.write(_digit_lines(columns, separator))
        else:
            spelled = map(_spelled, columns, frames_of(table).types(table))
            file.write(_lines(zip(*spelled, strict=True), separator))


def _lines(rows: Iterable[Any], separator: str) -> bytes:
    lines: list[str] = []
    # csv quotes only the line ends that it writes itself, so it is given both kinds.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator, lineterminator="\r\n")
    writer.writerows(row if any(row) else ["NA"] * len(row) for row in rows)  # an empty row would be skipped
    return "".join(f"{line[:-2]}\n" for line in lines).encode(errors="backslashreplace")


def _digit_lines(columns: list[np.ndarray], separator: str) -> bytes:
    characters = np.full((2 * len(columns), len(columns[0])), ord(separator), np.uint8)
    characters[::2] = np.array(columns, np.uint8) + ord("0")
    characters[-1] = ord("\n")
    return characters.T.tobytes()


def _spelled(column: np.ndarray, own: ColumnType) -> list[str | None]:
    if is_temporal(column) and (own.zone or own.family == "time"):  # which NumPy's times do not show
        return [x and NO_FRACTION.sub("", x) for x in arrow().built(column, own).cast("string").to_pylist()]
    if is_temporal(column):
        return texts(column).tolist()
    distinct, places = factorize(column)
    if column.dtype == np.float32:
        distinct = list(np.array(distinct, np.float32))  # these print without the noise of widening
    tidied = (lambda text: text.removesuffix(".0")) if is_numeric(column) else escape_formula
    return objects([text and tidied(text) for text in texts(objects(distinct))])[places].tolist()


def _in_arrow(part: Any) -> Any:
    import pyarrow as pa

    frame = as_frame(part)
    if library_of(frame) == "pyarrow":
        return frame
    frames = frames_of(frame)
    columns = [frame[j] for j in range(frame.shape[1])] if isinstance(frame, Table) else frames.columns(frame)
    arrays = [
        column if isinstance(column, pa.Array) else arrow().built(cells_of(column, own), own)
        for column, own in zip(columns, frames.types(frame), strict=True)
    ]
    return pa.table(arrays, list(map(str, frames.names(frame) or range(len(arrays)))))


def _write_parquet(file: BinaryIO, parts: Iterable[Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None
    with ExitStack() as stack:
        for part in map(_in_arrow, parts):
            try:
                if writer is None:  # a column that starts with no value at all may hold text later
                    fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in part.schema]
                    schema = pa.schema(fields, part.schema.metadata)
                    writer = stack.enter_context(pq.ParquetWriter(file, schema))
                writer.write_table(part if part.schema == schema else part.cast(schema))
            except arrow().MISFIT as error:
                raise SpnmcError(f"Parquet cannot hold a column's type, or its change: {error}") from None
    if writer is None:
        raise SpnmcError("there are no rows to write")


def _write_npy(file: BinaryIO, parts: Iterable[Any]) -> None:
    header: dict[str, Any] = {}
    for part in parts:
        matrix = part if isinstance(part, np.ndarray) and is_numeric(part) else np.asarray(as_table(part))
        try:
            matrix = unmasked(matrix) if is_numeric(matrix) else matrix.astype(np.float64)
        except (ValueError, TypeError):
            raise SpnmcError(
                ".npy holds only numbers, and this table has text: write .csv or .parquet"
            ) from None
        if not header:
            header = {"descr": matrix.dtype.str, "fortran_order": False, "shape": (0, *matrix.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
        if not np.can_cast(matrix.dtype, header["descr"]):
            raise SpnmcError("a column changes its type, which .npy cannot hold: write .csv")
        file.write(matrix.astype(header["descr"]).tobytes())
        header["shape"] = (header["shape"][0] + len(matrix), *matrix.shape[1:])
    if not header:
        raise SpnmcError("there are no rows to write")
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header)  # NumPy pads it so that the row count can grow
