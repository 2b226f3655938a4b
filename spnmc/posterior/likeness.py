"""A posterior's queries about likeness: of rows to each other, and of its samples to real rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spnmc.columns.reading import read_slabs
from spnmc.errors import SpnmcError
from spnmc.posterior.answers import Check, Cluster, Neighbour
from spnmc.posterior.streaming import RowStreams
from spnmc.support.arguments import whole_number
from spnmc.table import ReadOptions
from spnmc.table.source import MAX_ROWS, row_ranges

if TYPE_CHECKING:
    from spnmc.cells.rows import Cells
    from spnmc.posterior.clusters import Clustering
    from spnmc.posterior.similarity import Similarity


class Likeness(RowStreams):
    """See docs/clusters.md and docs/checking.md. Where `rows` is optional, it is the training table."""

    _clustering: Clustering | None = None

    def clustering(self, threads: int | None = None) -> Clustering:
        """The clusters of encoded rows, found once."""
        from spnmc.posterior.clusters import Clustering

        if self._clustering is None:
            self._clustering = Clustering(self.run, self.mixture, threads)
        return self._clustering

    def clusters(
        self, rows: Any = None, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> np.ndarray:
        """Each row's cluster: 0, 1, 2, ... by size. A label means the same whatever rows are asked about."""
        return np.concatenate(list(self.iter_clusters(rows, threads=threads, read_options=read_options)))

    def iter_clusters(
        self, rows: Any = None, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[np.ndarray]:
        for cells in self.slabs(rows, read_options):
            yield self.clustering(threads).labels(cells, threads)

    def describe_clusters(self, traits: int = 4, *, threads: int | None = None) -> list[Cluster]:
        """Each cluster's share of the rows, and up to so many columns that set it apart most."""
        from spnmc.posterior.clusters import describe

        traits, clustering = whole_number("traits", traits, 0, MAX_ROWS), self.clustering(threads)
        return describe(self.schema, clustering.shares, *clustering.labelled(None, threads), traits)

    def similar(
        self,
        row: Any,
        rows: Any = None,
        n: int = 10,
        columns: Any = None,
        *,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> list[Neighbour]:
        """The n `rows` likeliest to share the products of `row`, going by all its cells or by `columns`."""
        from spnmc.posterior.similarity import one_row

        n, own = whole_number("the number of rows", n, 1, MAX_ROWS), one_row(self._reader, row, read_options)
        return self._similarity.most_similar(
            own, self.compared_slabs(rows, read_options), rows is None, n, columns, threads
        )

    def check(
        self,
        rows: Any,
        *,
        seed: int | None = 0,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Check:
        """How far samples are from these held-out rows, and how near to the training rows."""
        from spnmc.posterior.checking import Comparison, read_numbers

        return Comparison.of(self, read_numbers(self, rows, read_options), seed, threads).check()

    @cached_property
    def _similarity(self) -> Similarity:
        from spnmc.posterior.similarity import MOST_CIRCUITS, Similarity

        cells = self.run.cells
        return Similarity(
            self.schema, self.mixture.thinned(MOST_CIRCUITS), 0 if cells is None else cells.n_rows
        )

    def compared_slabs(self, rows: Any, options: ReadOptions | None) -> Iterator[Cells]:
        """`slabs`, with training rows encoded as any others are."""
        from spnmc.posterior.similarity import centred

        slabs = self.slabs(rows, options)
        return map(partial(centred, self.schema), slabs) if rows is None else slabs

    def slabs(self, rows: Any, options: ReadOptions | None) -> Iterator[Cells]:
        """The encoded rows of a table, or else of training."""
        if rows is not None:
            return (slab.cells for slab in read_slabs(rows, self.schema, options=options))
        if (cells := self.run.cells) is None:
            raise SpnmcError("a slim run has no training rows: give a table")
        return (cells.take(slice(own.start, own.stop)) for own in row_ranges(cells.n_rows, cells.n_columns))
