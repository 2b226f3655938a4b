"""Files that a library of their own reads: Parquet, workbooks and ARFF."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.support.extras import require
from spnmc.table.frames import FRAMES
from spnmc.table.plain import Table
from spnmc.table.sniffing import HEAD_ROWS, Expected, Row, find_layout
from spnmc.table.source import Slab, Source, row_ranges, rows_per_slab
from spnmc.table.text import TextFile, checked_cells, text_slab, text_source
from spnmc.table.types import ColumnType
from spnmc.table.values import ReadOptions, objects

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@contextmanager
def read_as(format: str, path: Path | str, error_class: Any) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, error_class) as error:
        raise SpnmcError(f"{path}: cannot be read as {format}: {' '.join(str(error).split())}") from None


def open_parquet(path: Path) -> Source:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def batches(size: int) -> Iterator[Any]:  # a data set would read far ahead
        with pq.ParquetFile(path, metadata=metadata, pre_buffer=False) as file:
            yield from file.iter_batches(size, use_threads=False)

    with read_as("Parquet", path, pa.ArrowException):
        if path.is_dir():
            return open_dataset(_parquet_folder(path), str(path))
        with pq.ParquetFile(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
        return _open_batches(batches, schema, metadata.num_rows, str(path))


def _parquet_folder(path: Path) -> Any:
    import pyarrow as pa
    import pyarrow.dataset as ds

    def naturally(name: str) -> list[Any]:  # part 2 before part 10
        return [int(piece) if j % 2 else piece for j, piece in enumerate(re.split(r"(\d+)", name))]

    files = sorted(ds.dataset(path, pa.schema([])).files, key=naturally)
    if not files:
        raise SpnmcError(f"{path}: a folder with no Parquet file")
    found = ds.dataset(files, partitioning="hive", partition_base_dir=str(path))
    schemas = [found.schema, *(file.physical_schema for file in found.get_fragments())]
    return found.replace_schema(pa.unify_schemas(schemas, promote_options="permissive"))


def open_dataset(dataset: Any, path: str = "") -> Source:
    def batches(size: int) -> Iterator[Any]:
        return dataset.to_batches(batch_size=size, use_threads=False, batch_readahead=0, fragment_readahead=0)

    return _open_batches(batches, dataset.schema, dataset.count_rows(), path)


def _open_batches(batches: Callable[[int], Iterator[Any]], schema: Any, n_rows: int, path: str) -> Source:
    import pyarrow as pa

    frames = FRAMES["arrow"]

    def parts() -> Iterator[Any]:
        with read_as("Parquet", path or "the data set", pa.ArrowException):
            yield from filter(len, batches(rows_per_slab(len(schema))))
        if not n_rows:
            yield schema.empty_table()

    def slabs() -> Iterator[Slab]:
        done = 0
        for part in parts():
            rows = range(done + 1, done + 1 + len(part))
            yield Slab(frames.values(part), rows, partial(frames.fill, part, None))
            done += len(part)

    has_categories = any(map(pa.types.is_dictionary, schema.types))  # whose labels only rows give
    head = frames.open(next(parts()) if has_categories else pa.Table.from_batches([], schema))
    return Source("file" if path else "arrow", head.names, head.dtypes, slabs, n_rows, path)


def open_workbook(path: Path, options: ReadOptions, expected: Expected | None) -> Source:
    """A sheet reads as the text file that it would be saved as."""
    calamine = require("python_calamine", "excel")
    with read_as("a workbook", path, calamine.CalamineError), calamine.load_workbook(path) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        if options.sheet not in (None, *book.sheet_names):
            raise SpnmcError(f"{path}: no sheet {options.sheet!r}; it has {', '.join(book.sheet_names)}")
        asked = [options.sheet] if options.sheet else shown
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in asked)
        if (sheet := next((sheet for sheet in sheets if sheet.height), None)) is None:
            raise SpnmcError(f"{path}: the sheet is empty")
        cells = sheet.to_python()
    for column in range(sheet.width):  # a workbook gives a timestamp at midnight as a date
        if any(isinstance(row[column], datetime.datetime) for row in cells):
            for row in (row for row in cells if type(row[column]) is datetime.date):
                row[column] = f"{row[column]} 00:00:00"
    rows = [
        Row([str(x).removesuffix(".0") if isinstance(x, float) else str(x) for x in row], number - 1, number)
        for number, row in enumerate(cells, sheet.start[0] + 1)
    ]
    layout = find_layout(path, rows[:HEAD_ROWS], replace(options, separator=",", decimal="."), expected)
    body = [row for row in rows if row.last_line > layout.lines_before_data and "".join(row.cells).strip()]

    def slabs() -> Iterator[Slab]:
        for part in (body[rows.start : rows.stop] for rows in row_ranges(len(body), layout.width)):
            texts = chain.from_iterable(checked_cells(row.cells, row.last_line, layout, path) for row in part)
            yield text_slab(list(texts), [row.last_line for row in part], layout)

    notices = [f"read the sheet {sheet.name!r}; for another, give --sheet (sheet=)"]
    return text_source(path, layout, slabs, notices if len(shown) > 1 and not options.sheet else [])


def open_arff(path: Path, options: ReadOptions) -> Source:
    arff, file = require("arff", "arff"), TextFile(path, options.encoding)
    # The library reads no dates, and cuts the decimals off what is declared an integer.
    kind = re.compile(r"""(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(?:(integer)|date)\b.*""", re.IGNORECASE)
    with file.opened() as read, read_as("ARFF", path, arff.ArffException):
        lines = (
            found[1] + ("numeric" if found[2] else "string") if (found := kind.match(line)) else line.strip()
            for line in iter(read, "")
        )
        record = arff.load(lines)
    columns, dtypes = [], []
    for j, (_, declared) in enumerate(record["attributes"]):
        column = objects([row[j] for row in record["data"]])
        if isinstance(declared, list):
            dtypes.append(ColumnType("category", "category", "string", tuple(declared)).dtype)
        else:
            dtypes.append("object" if declared == "STRING" else "float64")
        columns.append(column.astype(np.float64) if dtypes[-1] == "float64" else column)
    table = Table([name for name, _ in record["attributes"]], columns, dtypes=dtypes)
    return replace(FRAMES["file"].open(table), path=str(path), notices=file.notices)
