"""The kinds of table in memory. Each says only how to take one apart, and how to put NumPy columns into one.

Only a column that gets new cells is put back, so all else stays as it was. No library is imported until one
of its tables is met.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from spnmc.table.arrays import arrow, cells_of, filled, type_of, values_of
from spnmc.table.plain import Table, concatenate, stack, unmasked
from spnmc.table.source import Fill, Name, Slab, Source, row_ranges
from spnmc.table.types import MOST_CATEGORIES, ColumnType, column_type
from spnmc.table.values import Coded, Label, is_numeric, objects, texts

Types = list[ColumnType]


class Frames(ABC):
    container: str

    @abstractmethod
    def columns(self, frame: Any) -> list[Any]: ...

    @abstractmethod
    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Any: ...

    @abstractmethod
    def replaced(self, frame: Any, columns: dict[int, np.ndarray], types: Types) -> Any: ...

    @abstractmethod
    def joined(self, parts: list[Any]) -> Any: ...

    def names(self, frame: Any) -> list[Name] | None:
        return None

    def types(self, frame: Any) -> Types:
        return list(map(type_of, self.columns(frame)))

    def parts(self, frame: Any) -> Iterator[Any]:
        return (frame[rows.start : rows.stop] for rows in row_ranges(*frame.shape))

    def values(self, part: Any) -> Any:
        values = list(map(values_of, self.columns(part)))
        is_matrix = len({getattr(column, "dtype", None) for column in values}) == 1 and is_numeric(values[0])
        return np.array(values).T if is_matrix else values

    def open(self, frame: Any) -> Source:
        types = self.types(frame)

        def slabs() -> Iterator[Slab]:
            for rows, part in zip(row_ranges(*frame.shape), self.parts(frame), strict=True):
                yield Slab(self.values(part), rows, partial(self.fill, part, types))

        return Source(self.container, self.names(frame), [own.dtype for own in types], slabs, frame.shape[0])

    def fill(self, part: Any, types: Types | None, fills: dict[int, Fill]) -> Any:
        columns, types = self.columns(part), types or self.types(part)
        new = {j: filled(columns[j], fill, types[j]) for j, fill in fills.items() if len(fill.rows)}
        return self.replaced(part, new, types)

    def table(self, frame: Any) -> Table:
        types = self.types(frame)
        columns = list(map(cells_of, self.columns(frame), types))
        return Table(self.names(frame), columns, dtypes=[own.dtype for own in types])


class Array(Frames):
    container = "array"

    def columns(self, frame: Any) -> list[Any]:
        return list(frame.T)

    def types(self, frame: Any) -> Types:
        is_mixed = frame.dtype == object
        return super().types(frame) if is_mixed else [type_of(np.empty(0, frame.dtype))] * frame.shape[1]

    def values(self, part: Any) -> Any:
        return cells if is_numeric(cells := unmasked(part)) else super().values(cells)

    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Any:
        return stack(columns)

    def replaced(self, frame: Any, columns: dict[int, np.ndarray], types: Types) -> Any:
        array = stack([columns[j] if j in columns else unmasked(old) for j, old in enumerate(frame.T)])
        return array.astype(str) if frame.dtype.kind in "SU" and not np.ma.is_masked(frame) else array

    def joined(self, parts: list[Any]) -> Any:
        return concatenate(parts)


class Sparse(Array):
    container = "sparse"

    def columns(self, frame: Any) -> list[Any]:
        return list(frame.toarray().T)

    def parts(self, frame: Any) -> Iterator[Any]:
        return map(type(frame), super().parts(frame.tocsr()))

    def values(self, part: Any) -> Any:
        return part.toarray("C")

    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Any:
        return import_module("scipy.sparse").csr_array(stack(columns))

    def replaced(self, frame: Any, columns: dict[int, np.ndarray], types: Types) -> Any:
        return type(frame)(super().replaced(frame.toarray(), columns, types))

    def joined(self, parts: list[Any]) -> Any:
        return import_module("scipy.sparse").vstack(parts, format=parts[0].format)


class Plain(Frames):
    container = "file"

    def names(self, frame: Table) -> list[Name] | None:
        return frame.names

    def columns(self, frame: Table) -> list[Any]:
        return frame.columns

    def types(self, frame: Table) -> Types:
        return list(map(column_type, frame.dtypes)) if frame.dtypes else super().types(frame)

    def parts(self, frame: Table) -> Iterator[Table]:
        for rows in row_ranges(*frame.shape):
            yield replace(frame, columns=[column[rows.start : rows.stop] for column in frame.columns])

    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Table:
        return Table(names, columns, dtypes=[own.dtype for own in types])

    def replaced(self, frame: Table, columns: dict[int, np.ndarray], types: Types) -> Table:
        return replace(frame, columns=[columns.get(j, unmasked(old)) for j, old in enumerate(frame.columns)])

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
        return list(map(arrow().whole, map(frame.column, self._positions(frame))))

    def types(self, frame: Any) -> Types:
        return list(map(arrow().type_of, map(frame.column, self._positions(frame))))

    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Any:
        return arrow().pa.table(list(map(arrow().built, columns, types)), names=list(map(str, names)))

    def replaced(self, frame: Any, columns: dict[int, np.ndarray], types: Types) -> Any:
        fields, new, positions = list(frame.schema), frame.columns, self._positions(frame)
        for j, cells in columns.items():
            new[positions[j]] = column = arrow().built(cells, types[j])
            fields[positions[j]] = fields[positions[j]].with_type(column.type)
        return arrow().pa.table(new, arrow().pa.schema(fields, frame.schema.metadata))

    def joined(self, parts: list[Any]) -> Any:
        return arrow().pa.concat_tables(parts, promote_options="permissive")


class Polars(Frames):
    container = "polars"
    _NOT_IN_ARROW = ("Object", "Int128", "UInt128")

    def names(self, frame: Any) -> list[Name]:
        return frame.columns

    def columns(self, frame: Any) -> list[Any]:
        return [
            objects(s) if str(s.dtype) in self._NOT_IN_ARROW else arrow().whole(s.to_arrow()) for s in frame
        ]

    def types(self, frame: Any) -> Types:
        names = [str(dtype.base_type()) for dtype in frame.dtypes]
        return [  # a Categorical's labels are shared with other frames, and have no order
            column_type(name) if name == "Categorical" else own._replace(name=name, ordered=name == "Enum")
            for name, own in zip(names, super().types(frame.head(1)), strict=True)
        ]

    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Any:
        import polars as pl

        dtypes = (pl.Enum(map(str, own.categories)) if own.categories else pl.Categorical for own in types)
        return pl.DataFrame(list(map(self._series, names, columns, types, dtypes)))

    def replaced(self, frame: Any, columns: dict[int, np.ndarray], types: Types) -> Any:
        names, dtypes = frame.columns, frame.dtypes
        return frame.with_columns(self._series(names[j], columns[j], types[j], dtypes[j]) for j in columns)

    def _series(self, name: Name, cells: np.ndarray, own: ColumnType, dtype: Any) -> Any:
        """`dtype` counts for categories, and for the types that Arrow lacks."""
        import polars as pl

        if str(dtype) in self._NOT_IN_ARROW:
            return pl.Series(str(name), cells.tolist(), dtype, strict=False)
        if own.family != "category":
            return pl.Series(str(name), arrow().built(cells, own))
        series = pl.Series(str(name), texts(cells).tolist(), pl.String)
        coded = series.cast(dtype, strict=False)
        return coded if coded.null_count() == series.null_count() else series

    def joined(self, parts: list[Any]) -> Any:
        return import_module("polars").concat(parts, how="vertical_relaxed")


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
        if _is_in_numpy(dtype) or isinstance(dtype, pd.SparseDtype):
            return np.asarray(series)
        if dtype == "category":
            places, used = pd.factorize(series.array.codes, sort=True)
            labels = _labels(dtype.categories[used[used >= 0]])
            return Coded([None] * (len(used) - len(labels)) + labels, places)
        if isinstance(dtype, pd.ArrowDtype) or column_type(str(dtype)).family:
            return arrow().whole(arrow().pa.array(series))
        return np.where(series.isna(), np.array(None), series.to_numpy(object))

    def types(self, frame: Any) -> Types:
        import pandas as pd

        def own_type(position: int, dtype: Any) -> ColumnType:
            if _is_in_numpy(dtype) or isinstance(dtype, pd.StringDtype):
                return column_type("string[python]" if dtype == pd.StringDtype("python") else str(dtype))
            if dtype == "category":
                labels = tuple(_labels(dtype.categories[:MOST_CATEGORIES]))
                return ColumnType("category", "category", str(dtype.categories.dtype), labels, dtype.ordered)
            series = frame.iloc[:, position]
            if dtype == np.object_ and pd.api.types.infer_dtype(series) == "string":
                return ColumnType("object", "text", "string")
            column = self._column(series if dtype == np.object_ else series.iloc[:1])
            return type_of(column)._replace(name=str(dtype))

        return [own_type(position, dtype) for position, dtype in enumerate(frame.dtypes)]

    def parts(self, frame: Any) -> Iterator[Any]:
        return (frame.iloc[rows.start : rows.stop] for rows in row_ranges(*frame.shape))

    def values(self, part: Any) -> Any:
        dtype, *others = set(part.dtypes)
        is_matrix = not others and _is_in_numpy(dtype) and dtype.kind in "biuf"
        return part.to_numpy() if is_matrix else super().values(part)

    def built(self, names: Any, columns: list[np.ndarray], types: Types) -> Any:
        series = map(self._series, columns, types, map(self._dtype, types))
        return import_module("pandas").DataFrame(dict(zip(names, series, strict=True)))

    def replaced(self, frame: Any, columns: dict[int, np.ndarray], types: Types) -> Any:
        import pandas as pd

        copy, dtypes = frame.copy(), list(frame.dtypes)
        for j, cells in columns.items():
            if dtypes[j] == np.object_:  # each hole that is left keeps its own mark
                cells = np.where(pd.isna(cells), frame.iloc[:, j].to_numpy(), cells)
            copy.isetitem(j, self._series(cells, types[j], dtypes[j], frame.index))
        return copy

    def _dtype(self, own: ColumnType) -> Any:
        import pandas as pd

        # Categories that cannot be made from their text stay text, and Arrow makes its own types.
        with suppress(ValueError, TypeError, NotImplementedError):
            if own.name != "category":
                return pd.api.types.pandas_dtype(own.name)
            labels: Any = own.categories
            if own.storage.startswith("interval"):
                ends = (map(float, label[1:-1].split(", ")) for label in labels)
                labels = [pd.Interval(*pair, own.storage[:-1].split()[-1]) for pair in ends]
            return pd.CategoricalDtype(pd.Index(labels, own.storage or object), own.ordered)
        return pd.CategoricalDtype(own.categories, own.ordered) if own.name == "category" else None

    def _series(self, cells: Any, own: ColumnType, dtype: Any, index: Any = None) -> Any:
        import pandas as pd

        if own.name.endswith("[pyarrow]"):
            cells = pd.arrays.ArrowExtensionArray(arrow().built(cells, own))
        elif own.name == "category":  # further labels come after its own
            known = objects(_labels(dtype.categories))
            codes, labels = pd.factorize(concatenate([known, cells]))
            further = labels[len(known) :].tolist()
            categories = [*dtype.categories, *further] if further else dtype.categories
            cells = pd.Categorical.from_codes(codes[len(known) :], categories, dtype.ordered)
        elif isinstance(dtype, pd.SparseDtype) and cells.dtype == dtype.subtype:
            cells = pd.arrays.SparseArray(cells, dtype=dtype)
        elif own.family and hasattr(dtype, "__from_arrow__"):
            column = arrow().built(cells, own)
            cells = dtype.__from_arrow__(column) if type_of(column).family == own.family else cells
        return pd.Series(cells, index, object if own.name == "object" else None)

    def joined(self, parts: list[Any]) -> Any:
        import pandas as pd

        joined = pd.concat(parts)
        for j, dtype in enumerate(parts[0].dtypes):
            if joined.dtypes.iloc[j] != dtype and all(part.dtypes.iloc[j] == "category" for part in parts):
                labels = dict.fromkeys(x for part in parts for x in part.dtypes.iloc[j].categories)
                joined.isetitem(j, joined.iloc[:, j].astype(pd.CategoricalDtype(list(labels), dtype.ordered)))
        return joined


def _is_in_numpy(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind != "O"


def _labels(categories: Any) -> list[Any]:
    """Categories such as intervals and dates go by their text."""
    return [x if isinstance(x, Label) else str(x) for x in categories.tolist()]


FRAMES = {kind.container: kind() for kind in (Array, Sparse, Plain, Arrow, Polars, Pandas)}
