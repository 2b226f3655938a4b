"""Write tables to CSV, TSV, Parquet or .npy, a part at a time."""

from __future__ import annotations

import csv
import gzip
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.support.files import written_aside
from spnmc.table.containers import as_frame, as_table, frames_of, library_of
from spnmc.table.formats import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from spnmc.table.frames import FRAMES
from spnmc.table.plain import Table, unmasked
from spnmc.table.source import row_ranges
from spnmc.table.types import column_type
from spnmc.table.values import (
    NO_FRACTION,
    Spelling,
    escape_formula,
    factorize,
    is_numeric,
    is_temporal,
    objects,
    spelled_times,
)

_UNWRITTEN = (*WORKBOOK_SUFFIXES, ".arff", ".json", ".npz", ".h5", ".zip", ".npy.gz", ".parquet.gz")
_SPELLING = Spelling(missing=())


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


def _taken_apart(part: Any, for_text: bool) -> tuple[Any, list[Any]]:
    """Its names, and its columns in NumPy or, where only that keeps their types, in Arrow."""
    frame = as_frame(part)
    if library_of(frame) == "pyarrow":  # of an index that pandas has stored, one with a name is kept
        kept = [j for j, name in enumerate(frame.column_names) if not name.startswith("__index_level_")]
        frame = frame.select(kept).replace_schema_metadata()
    if (frames := frames_of(frame)) not in (None, FRAMES["file"]):
        return frames.names(frame), frames.columns(frame)
    table = as_table(frame)
    columns = list(map(unmasked, table.columns)) if for_text else [table[j] for j in range(table.shape[1])]
    for j, own in enumerate(map(column_type, table.dtypes)):
        is_typed = own.zone or own.digits or own.family == "time" if for_text else own.family
        if is_typed and own.name != "object":
            from spnmc.table import arrow

            columns[j] = arrow.built(columns[j], own)
    return table.names, columns


def _write_text(file: Any, parts: Iterable[Any], name: str) -> None:
    for index, part in enumerate(parts):
        names, whole = _taken_apart(part, for_text=True)
        separator = part.separator if isinstance(part, Table) and part.separator in ";|" else ","
        separator = "\t" if name.endswith((".tsv", ".tab")) else separator
        if index == 0 and names:
            file.write(_lines([[escape_formula(str(name)) for name in names]], separator))
        for rows in row_ranges(len(whole[0]) if whole else 0, len(whole)):
            columns = [_in_numpy(column[rows.start : rows.stop]) for column in whole]
            if all(column.dtype.kind in "iu" and ((column >= 0) & (column <= 9)).all() for column in columns):
                file.write(_digit_lines(columns, separator))
            else:
                file.write(_lines(zip(*map(_spelled, columns), strict=True), separator))


def _in_numpy(column: Any) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    from spnmc.table import arrow

    own = arrow.type_of(column[:0])
    if own.digits or own.zone or own.family == "time":
        texts = column.cast("string").to_pylist()
        return objects(texts if own.digits else [text and NO_FRACTION.sub("", text) for text in texts])
    values = arrow.values_of(column)
    return values if isinstance(values, np.ndarray) else objects(values)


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


def _spelled(column: np.ndarray) -> list[str]:
    if is_temporal(column):
        return [text or "" for text in spelled_times(column)]
    distinct, places = factorize(column)
    if column.dtype == np.float32:
        distinct = list(np.array(distinct, np.float32))  # these print without the noise of widening
    texts = ["" if not isinstance(x, str) and _SPELLING.is_missing(x) else str(x) for x in distinct]
    tidied = [x.removesuffix(".0") for x in texts] if is_numeric(column) else list(map(escape_formula, texts))
    return objects(tidied)[places].tolist()


def _write_parquet(file: BinaryIO, parts: Iterable[Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from spnmc.table import arrow

    writer = None
    with ExitStack() as stack:
        for part in map(as_frame, parts):
            if library_of(part) != "pyarrow":
                names, columns = _taken_apart(part, for_text=False)
                arrays = [arrow.array(c) if isinstance(c, np.ndarray) else c for c in columns]
                part = pa.table(arrays, list(map(str, names or range(len(arrays)))))
            try:
                if writer is None:  # a column that starts with no value at all may hold text later
                    fields = [f.with_type(pa.string()) if f.type == pa.null() else f for f in part.schema]
                    schema = pa.schema(fields, part.schema.metadata)
                    writer = stack.enter_context(pq.ParquetWriter(file, schema))
                writer.write_table(part.cast(schema))
            except arrow.MISFIT as error:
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
