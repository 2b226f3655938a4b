"""Tables of named columns. A kind says only how to take one apart and put it together.

A column is a NumPy array where it is one already, and otherwise an Arrow array. Only a column that gets new
cells is put back, so all else stays as it was. No library is imported until one of its tables is met.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from spnmc.table import arrays
from spnmc.table.plain import Table, concatenate, unmasked
from spnmc.table.source import Fill, Name, Slab, Source, row_ranges
from spnmc.table.types import ColumnType, column_type
from spnmc.table.values import is_numeric, objects


@cache
def _arrow() -> Any:
    return import_module("spnmc.table.arrow")


def _holder(column: Any) -> Any:
    return arrays if isinstance(column, np.ndarray) else _arrow()


class Frames(ABC):
    container: str

    @abstractmethod
    def names(self, frame: Any) -> list[Name] | None: ...

    @abstractmethod
    def columns(self, frame: Any) -> list[Any]: ...

    @abstractmethod
    def replaced(self, frame: Any, columns: dict[int, Any]) -> Any: ...

    @abstractmethod
    def built(self, names: list[Name], columns: list[np.ndarray], types: list[ColumnType]) -> Any: ...

    @abstractmethod
    def joined(self, parts: list[Any]) -> Any: ...

    def types(self, frame: Any) -> list[ColumnType]:
        return [_holder(column).type_of(column) for column in self.columns(frame)]

    def part(self, frame: Any, rows: range) -> Any:
        return frame.slice(rows.start, len(rows))

    def open(self, frame: Any) -> Source:
        types = self.types(frame)

        def slabs() -> Iterator[Slab]:
            return (self.slab(self.part(frame, rows), rows, types) for rows in row_ranges(*frame.shape))

        return Source(self.container, self.names(frame), [own.dtype for own in types], slabs, len(frame))

    def slab(self, part: Any, rows: range, types: list[ColumnType]) -> Slab:
        values = [_holder(column).values_of(column) for column in self.columns(part)]
        is_matrix = len({getattr(column, "dtype", None) for column in values}) == 1 and is_numeric(values[0])
        return Slab(np.array(values).T if is_matrix else values, rows, partial(self.fill, part, types))

    def fill(self, part: Any, types: list[ColumnType], fills: dict[int, Fill]) -> Any:
        columns, new = self.columns(part), {}
        for j, fill in fills.items():
            if len(fill.rows) and isinstance(columns[j], np.ndarray):
                new[j] = arrays.filled(columns[j][:, None], {0: fill}, [types[j]])[:, 0]
            elif len(fill.rows):
                new[j] = _arrow().filled(columns[j], fill)
        return self.replaced(part, new)


class Plain(Frames):
    container = "file"

    def names(self, frame: Table) -> list[Name] | None:
        return frame.names

    def columns(self, frame: Table) -> list[Any]:
        return frame.columns

    def types(self, frame: Table) -> list[ColumnType]:
        return list(map(column_type, frame.dtypes)) if frame.dtypes else super().types(frame)

    def part(self, frame: Table, rows: range) -> Table:
        return replace(frame, columns=[column[rows.start : rows.stop] for column in frame.columns])

    def replaced(self, frame: Table, columns: dict[int, Any]) -> Table:
        return replace(frame, columns=[columns.get(j, unmasked(old)) for j, old in enumerate(frame.columns)])

    def built(self, names: Any, columns: list[np.ndarray], types: list[ColumnType]) -> Table:
        return Table(names, list(map(arrays.built, columns, types)), dtypes=[own.dtype for own in types])

    def joined(self, parts: list[Table]) -> Table:
        pieces = zip(*(part.columns for part in parts), strict=True)
        return replace(parts[0], columns=list(map(concatenate, pieces)))


class Arrow(Frames):
    container = "arrow"

    def _positions(self, frame: Any) -> list[int]:
        """Of all columns but those under which pandas has stored an index."""
        index = (frame.schema.pandas_metadata or {}).get("index_columns", [])
        return [j for j, name in enumerate(frame.schema.names) if name not in index]

    def names(self, frame: Any) -> list[Name]:
        return list(map(frame.schema.names.__getitem__, self._positions(frame)))

    def columns(self, frame: Any) -> list[Any]:
        return [_whole(frame.column(j)) for j in self._positions(frame)]

    def types(self, frame: Any) -> list[ColumnType]:
        return super().types(frame.slice(0, 1))

    def replaced(self, frame: Any, columns: dict[int, Any]) -> Any:
        import pyarrow as pa

        fields, new, positions = list(frame.schema), frame.columns, self._positions(frame)
        for j, column in columns.items():
            new[positions[j]], fields[positions[j]] = column, fields[positions[j]].with_type(column.type)
        return pa.table(new, pa.schema(fields, frame.schema.metadata))

    def built(self, names: list[Name], columns: list[np.ndarray], types: list[ColumnType]) -> Any:
        import pyarrow as pa

        return pa.table(list(map(_arrow().built, columns, types)), names=list(map(str, names)))

    def joined(self, parts: list[Any]) -> Any:
        import pyarrow as pa

        return pa.concat_tables(parts, promote_options="permissive")


def _whole(column: Any) -> Any:
    if not hasattr(column, "num_chunks"):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


class Polars(Frames):
    container = "polars"

    def names(self, frame: Any) -> list[Name]:
        return frame.columns

    def columns(self, frame: Any) -> list[Any]:
        not_in_arrow = ("Object", "Int128", "UInt128")
        return [objects(s.to_list()) if str(s.dtype) in not_in_arrow else _whole(s.to_arrow()) for s in frame]

    def types(self, frame: Any) -> list[ColumnType]:
        names = [str(dtype.base_type()) for dtype in frame.dtypes]
        return [  # a Categorical's labels are shared with other frames, and have no order
            column_type(name) if name == "Categorical" else own._replace(name=name, ordered=name == "Enum")
            for name, own in zip(names, super().types(frame.head(1)), strict=True)
        ]

    def replaced(self, frame: Any, columns: dict[int, Any]) -> Any:
        names, dtypes = frame.columns, frame.dtypes
        return frame.with_columns(self._series(names[j], new, dtypes[j]) for j, new in columns.items())

    def built(self, names: list[Name], columns: list[np.ndarray], types: list[ColumnType]) -> Any:
        import polars as pl

        def series(name: Name, values: np.ndarray, own: ColumnType) -> Any:
            if own.family != "category":
                return self._series(name, _arrow().built(values, own), None)
            dtype = pl.Enum(list(map(str, own.categories))) if own.categories else pl.Categorical
            return self._series(name, _arrow().built(values, column_type("string")), dtype)

        return pl.DataFrame(list(map(series, names, columns, types)))

    def _series(self, name: Name, column: Any, dtype: Any) -> Any:
        import polars as pl

        if isinstance(column, np.ndarray):
            return pl.Series(str(name), column.tolist(), dtype, strict=False)
        series = pl.Series(str(name), column)
        if dtype not in (pl.Enum, pl.Categorical):
            return series
        coded = series.cast(pl.String).cast(dtype, strict=False)
        return coded if coded.null_count() == series.null_count() else series.cast(pl.String)

    def joined(self, parts: list[Any]) -> Any:
        import polars as pl

        return pl.concat(parts, how="vertical_relaxed")


class Pandas(Frames):
    container = "pandas"

    def names(self, frame: Any) -> list[Name] | None:
        names: list[Name] = [name if type(name) is int else str(name) for name in frame.columns.tolist()]
        return None if names == list(range(len(names))) else names

    def columns(self, frame: Any) -> list[Any]:
        return [self._column(series) for _, series in frame.items()]

    def _column(self, series: Any) -> Any:
        import pandas as pd

        dtype = series.dtype
        if isinstance(dtype, pd.SparseDtype):
            return series.sparse.to_dense().to_numpy()
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return series.to_numpy()
        if not (dtype == "category" or isinstance(dtype, pd.ArrowDtype) or column_type(str(dtype)).family):
            return np.where(series.isna(), np.array(None), series.to_numpy(object))
        import pyarrow as pa

        if dtype != "category":
            return _whole(pa.array(series))
        codes = pa.array(series.array.codes, mask=series.array.codes < 0)
        # Categories such as intervals and dates go by their text.
        labels = [x if isinstance(x, str | int | float) else str(x) for x in dtype.categories.tolist()]
        dictionary = _arrow().array(objects(labels)) if labels else pa.array([], "string")
        return pa.DictionaryArray.from_arrays(codes, dictionary, ordered=dtype.ordered)

    def types(self, frame: Any) -> list[ColumnType]:
        import pandas as pd

        def own_type(position: int, dtype: Any) -> ColumnType:
            if isinstance(dtype, np.dtype) and dtype.kind != "O":
                return column_type(dtype.name)
            series = frame.iloc[:, position]
            if dtype == np.object_ and pd.api.types.infer_dtype(series) == "string":
                return ColumnType("object", "text", "string")
            column = self._column(series if dtype == np.object_ else series.iloc[:1])
            own = _holder(column).type_of(column)._replace(name=str(dtype))
            if isinstance(dtype, pd.StringDtype):
                return column_type("string[python]" if dtype == pd.StringDtype("python") else str(dtype))
            return own._replace(storage=str(dtype.categories.dtype)) if dtype == "category" else own

        return [own_type(position, dtype) for position, dtype in enumerate(frame.dtypes)]

    def part(self, frame: Any, rows: range) -> Any:
        return frame.iloc[rows.start : rows.stop]

    def slab(self, part: Any, rows: range, types: list[ColumnType]) -> Slab:
        dtype, *others = set(part.dtypes)
        if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            return Slab(part.to_numpy(), rows, partial(self.fill, part, types))
        return super().slab(part, rows, types)

    def replaced(self, frame: Any, columns: dict[int, Any]) -> Any:
        import pandas as pd

        copy, dtypes = frame.copy(), list(frame.dtypes)
        for j, column in columns.items():
            cells = self._array(column, dtypes[j])
            if dtypes[j] == np.object_:  # each hole that is left keeps its own mark
                cells = np.where(pd.isna(cells), frame.iloc[:, j].to_numpy(), cells)
            copy.isetitem(j, pd.Series(cells, frame.index, cells.dtype if dtypes[j] == np.object_ else None))
        return copy

    def built(self, names: list[Name], columns: list[np.ndarray], types: list[ColumnType]) -> Any:
        import pandas as pd

        def series(values: np.ndarray, own: ColumnType) -> Any:
            dtype = self._dtype(own)
            column = (arrays if isinstance(dtype, np.dtype | pd.SparseDtype) else _arrow()).built(values, own)
            return pd.Series(self._array(column, dtype), dtype=object if own.name == "object" else None)

        return pd.DataFrame(dict(zip(names, map(series, columns, types), strict=True)))

    def _dtype(self, own: ColumnType) -> Any:
        import pandas as pd

        try:
            if own.name.endswith("[pyarrow]"):
                return pd.ArrowDtype(_arrow().built(objects([]), own).type)
            if own.name != "category":
                return pd.api.types.pandas_dtype(own.name)
            labels: Iterable[Any] = own.categories
            if own.storage.startswith("interval"):
                ends = (map(float, str(label)[1:-1].split(", ")) for label in labels)
                labels = [pd.Interval(*pair, own.storage[:-1].split()[-1]) for pair in ends]
            return pd.CategoricalDtype(pd.Index(labels, own.storage or object), own.ordered)
        except (ValueError, TypeError):  # categories that cannot be made from their text stay text
            is_category = own.name == "category"
            return pd.CategoricalDtype(own.categories, own.ordered) if is_category else np.dtype(object)

    def _array(self, column: Any, dtype: Any) -> Any:
        import pandas as pd

        if isinstance(column, np.ndarray):
            fits = isinstance(dtype, pd.SparseDtype) and column.dtype == dtype.subtype
            return pd.arrays.SparseArray(column, dtype=dtype) if fits else column
        if isinstance(dtype, pd.ArrowDtype):
            return pd.arrays.ArrowExtensionArray(column)
        if dtype == "category" and hasattr(column, "dictionary"):
            further = column.dictionary[len(dtype.categories) :].to_pylist()
            categories = pd.Index([*dtype.categories, *further]) if further else dtype.categories
            codes = column.indices.fill_null(-1).to_numpy()
            return pd.Categorical.from_codes(codes, categories, dtype.ordered)
        fits = _arrow().type_of(column).family == column_type(str(dtype)).family
        return dtype.__from_arrow__(column) if fits else objects(column.to_pylist())

    def joined(self, parts: list[Any]) -> Any:
        import pandas as pd

        joined = pd.concat(parts)
        for j, dtype in enumerate(parts[0].dtypes):
            if joined.dtypes.iloc[j] != dtype and all(part.dtypes.iloc[j] == "category" for part in parts):
                labels = dict.fromkeys(x for part in parts for x in part.dtypes.iloc[j].categories)
                joined.isetitem(j, joined.iloc[:, j].astype(pd.CategoricalDtype(list(labels), dtype.ordered)))
        return joined


FRAMES: dict[str, Frames] = {"pandas": Pandas(), "polars": Polars(), "arrow": Arrow(), "file": Plain()}
