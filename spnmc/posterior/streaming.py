"""A posterior's row queries, a slab at a time, so that a table of any length needs bounded memory.

The modules that answer are imported by the methods that need them, so that a query loads only its own
kernels, and a posterior that is only described or saved loads none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spnmc.columns.holes import knock_holes
from spnmc.columns.lone_rows import RowReader
from spnmc.columns.reading import read_slabs
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.posterior import answers
from spnmc.run.run import Run
from spnmc.run.sharpening import sharpened, sharpness
from spnmc.support.arguments import check_threads, chosen_seed, whole_number
from spnmc.table import ReadOptions
from spnmc.table.source import MAX_ROWS

if TYPE_CHECKING:
    from spnmc.circuit.mixture import Mixture
    from spnmc.posterior.estimates import Estimates

SAMPLED_CELLS = 2**24  # in one slab


class RowStreams:
    """Each `iter_NAME` yields, for one slab after another, what `Posterior.NAME` returns for a table."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def schema(self) -> Schema:
        return self.run.schema

    @cached_property
    def mixture(self) -> Mixture:
        """The same model, of encoded cells."""
        from spnmc.circuit.circuit import Circuit
        from spnmc.circuit.mixture import Mixture

        columns, times = self.run.columns, sharpness(self.run)
        make = None if times == 1 else lambda draw: Circuit(sharpened(draw, columns, times), columns)
        return Mixture(*self.run.circuits(), columns, make)

    @cached_property
    def exact_mixture(self) -> Mixture:
        """That of the draws themselves, for what depends on how they differ."""
        from spnmc.circuit.mixture import Mixture

        run = self.run
        return self.mixture if run.is_exact else Mixture(run.draws, run.weights, run.columns)

    @cached_property
    def _estimates(self) -> Estimates:
        from spnmc.posterior.estimates import Estimates

        return Estimates(self.schema, self.mixture, self.exact_mixture)

    @cached_property
    def _reader(self) -> RowReader:
        return RowReader(self.schema)

    @cached_property
    def _log_prob_of_row(self) -> Callable[[np.ndarray], float]:
        from spnmc.circuit.lone_row import log_prob

        return partial(log_prob, self.mixture)

    def iter_log_prob(
        self,
        rows: Any,
        given: Any = None,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[Any]:
        if given is None and not spread and (row := self._reader.row(rows, None, read_options)):
            check_threads(threads)
            yield np.array([self._log_prob_of_row(row.cells) + row.log_jacobian])
            return
        from spnmc.circuit.mixture import hide

        known = answers.indices(self.schema, () if given is None else given)
        is_asked = ~np.isin(self.schema.owner, known)
        for slab in self._reader.slabs(rows, None, read_options):
            cells = slab.cells
            log_prob = self.mixture.log_prob(cells, threads) + slab.log_jacobian(known)
            evidence = None if is_asked.all() else hide(cells, is_asked)
            if evidence is not None:
                log_prob -= self.mixture.log_prob(evidence, threads)
            yield (log_prob, self.exact_mixture.spread(cells, evidence, threads)) if spread else log_prob

    def iter_sample(
        self,
        n: int,
        given: Mapping[Any, Any] | None = None,
        seed: int | None = None,
        missing: bool = True,
        *,
        threads: int | None = None,
    ) -> Iterator[Any]:
        from spnmc.posterior.events import Evidence

        n, rng = whole_number("the number of rows", n, 0, MAX_ROWS), np.random.default_rng(chosen_seed(seed))
        schema, evidence = self.schema, Evidence(self._estimates, given)
        (hole_rng,) = rng.spawn(1)  # so that `missing` changes nothing but the holes
        step = min(SAMPLED_CELLS // schema.n_cells, 2**17)
        for first in range(0, max(n, 1), step):
            numbers = evidence.sample(min(step, n - first), rng, threads)
            knock_holes(schema.holes if missing else (), numbers, evidence.fixed, hole_rng)
            yield schema.table(numbers)

    def iter_impute(
        self,
        rows: Any,
        *,
        confidence: bool = False,
        imputations: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[Any]:
        from spnmc.circuit.samples import parameter_draws, sample

        if confidence and imputations is not None:
            raise SpnmcError("sampled imputations have no confidence: ask for one or the other")
        rng, models = np.random.default_rng(chosen_seed(seed)), []
        if imputations is not None:
            models = parameter_draws(
                self.exact_mixture, whole_number("imputations", imputations, 1, MAX_ROWS), rng
            )
        for slab in read_slabs(rows, self.schema, options=read_options):
            if models:
                matrices = (sample(model, slab.cells, 1, rng, threads)[0] for model in models)
                yield [slab.filled(self.schema.finish(matrix, slab.numbers, rng)) for matrix in matrices]
                continue
            numbers, figures = self._estimates.impute(slab.cells, slab.numbers, threads, confidence)
            table = slab.filled(numbers)
            yield (table, answers.confidence(self.schema, figures, table)) if confidence else table

    def iter_complete(
        self, rows: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[Any]:
        from spnmc.circuit.completion import complete

        for slab in read_slabs(rows, self.schema, options=read_options):
            yield slab.filled(self.schema.finish(complete(self.mixture, slab.cells, threads), slab.numbers))

    def iter_predict_proba(
        self,
        rows: Any,
        column: Any,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[Any]:
        index = self.schema.index(column)
        is_plain = not spread and self._estimates.is_plain[index]
        if is_plain and (row := self._reader.row(rows, index, read_options)):
            check_threads(threads)
            yield self._estimates.of_row(row.cells, index)
            return
        for slab in self._reader.slabs(rows, index, read_options):
            for found in self._estimates.predict(slab, index, threads, spread):
                yield tuple(found) if spread else found[0]

    def iter_predict(
        self, rows: Any, column: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[np.ndarray]:
        target = self.schema.column(column)
        for part in self.iter_predict_proba(rows, column, threads=threads, read_options=read_options):
            yield target.write(target.best_guess(part))

    def iter_quantile(
        self,
        rows: Any,
        column: Any,
        levels: Any,
        *,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[np.ndarray]:
        from spnmc.posterior.quantiles import Quantiles, checked_levels

        asked, checked = (
            Quantiles(self._estimates, self.schema.index(column), threads),
            checked_levels(levels),
        )
        for slab in self._reader.slabs(rows, asked.index, read_options):
            numbers = asked.quantiles(slab, checked)
            yield asked.values(numbers if np.ndim(levels) else numbers[:, 0])

    def iter_cdf(
        self, rows: Any, column: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[np.ndarray]:
        from spnmc.posterior.quantiles import Quantiles

        asked = Quantiles(self._estimates, self.schema.index(column), threads)
        yield from map(asked.cdf, self._reader.slabs(rows, None, read_options))

    def iter_predictions(
        self,
        rows: Any,
        column: Any,
        levels: Any = None,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """From one reading, as a pipe needs: [`predict_proba`, and maybe its spread], and any quantiles."""
        index = self.schema.index(column)
        if levels is not None:
            from spnmc.posterior.quantiles import Quantiles, checked_levels

            asked, levels = Quantiles(self._estimates, index, threads), checked_levels(levels)
        for slab in read_slabs(rows, self.schema, predicted=index, options=read_options):
            left = (
                np.empty((slab.cells.n_rows, 0))
                if levels is None
                else asked.values(asked.quantiles(slab, levels))
            )
            for found in self._estimates.predict(slab, index, threads, spread):
                quantiles, left = np.split(left, [len(found[0])])
                yield found, quantiles
