"""A posterior's row queries, a chunk at a time, so that a table of any length needs bounded memory.

The modules that answer are imported by the methods that need them, so that a query loads only its own
kernels, and a posterior that is only described or saved loads none.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from spnmc.columns.chunks import read_chunks
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.posterior import answers
from spnmc.run.run import Run
from spnmc.support.arguments import chosen_seed, whole_number
from spnmc.table import ReadOptions
from spnmc.table.source import MAX_ROWS

if TYPE_CHECKING:
    from spnmc.circuit.mixture import Mixture

SAMPLED_CELLS = 2**24  # in one chunk


class RowStreams:
    """Each `iter_NAME` yields, for one chunk after another, what `Posterior.NAME` returns for a table."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    def schema(self) -> Schema:
        return self.run.schema

    @cached_property
    def mixture(self) -> Mixture:
        """The same model, of encoded cells."""
        from spnmc.circuit.mixture import Mixture

        return Mixture(self.run.draws, self.run.weights, self.run.columns)

    def iter_log_prob(
        self,
        rows: Any,
        given: Any = None,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[Any]:
        from spnmc.circuit.mixture import hide

        is_asked = np.ones(self.schema.n_columns, bool)
        is_asked[answers.indices(self.schema, () if given is None else given)] = False
        jacobian = (self.schema.log_jacobian * is_asked)[self.mixture.columns.n_discrete :]
        for chunk in read_chunks(rows, self.schema, options=read_options):
            cells = chunk.cells
            log_prob = self.mixture.log_prob(cells, threads) + (~np.isnan(cells.reals) * jacobian).sum(axis=1)
            evidence = None if is_asked.all() else hide(cells, is_asked)
            if evidence is not None:
                log_prob -= self.mixture.log_prob(evidence, threads)
            yield (log_prob, self.mixture.spread(cells, evidence, threads)) if spread else log_prob

    def iter_sample(
        self,
        n: int,
        given: Mapping[Any, Any] | None = None,
        seed: int | None = None,
        *,
        threads: int | None = None,
    ) -> Iterator[Any]:
        from spnmc.circuit.samples import sample

        n, rng = whole_number("the number of rows", n, 0, MAX_ROWS), np.random.default_rng(chosen_seed(seed))
        evidence, step = (
            answers.evidence(self.schema, given),
            min(SAMPLED_CELLS // self.schema.n_columns, 2**17),
        )
        for first in range(0, max(n, 1), step):
            yield self.schema.decode(sample(self.mixture, evidence, min(step, n - first), rng, threads)[:, 0])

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
        from spnmc.circuit.expectation import impute
        from spnmc.circuit.samples import sample

        if confidence and imputations is not None:
            raise SpnmcError("sampled imputations have no confidence: ask for one or the other")
        rng = np.random.default_rng(chosen_seed(seed))
        for chunk in read_chunks(rows, self.schema, options=read_options):
            if imputations is not None:
                n = whole_number("imputations", imputations, 1, MAX_ROWS)
                yield list(map(chunk.filled, sample(self.mixture, chunk.cells, n, rng, threads)))
                continue
            imputed = impute(self.mixture, chunk.cells, threads)
            table = chunk.filled(imputed.cells)
            yield (table, answers.confidence(self.schema, imputed.confidence, table)) if confidence else table

    def iter_complete(
        self, rows: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[Any]:
        from spnmc.circuit.completion import complete

        for chunk in read_chunks(rows, self.schema, options=read_options):
            yield chunk.filled(complete(self.mixture, chunk.cells, threads))

    def iter_predict_proba(
        self,
        rows: Any,
        column: Any,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Iterator[Any]:
        from spnmc.circuit.expectation import predict, prediction_spread

        index = self.schema.index(column)
        target = self.schema.modelled[index]
        for chunk in read_chunks(rows, self.schema, may_lack=[column], options=read_options):
            for part, encoded, _ in predict(self.mixture, chunk.cells, index, threads):
                answer = answers.in_users_unit(target, encoded)
                if spread:
                    deviation = prediction_spread(self.mixture, chunk.cells.take(part), index, threads)
                    yield answer, deviation * target.scale
                else:
                    yield answer

    def iter_predict(
        self, rows: Any, column: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[np.ndarray]:
        target = self.schema.modelled[self.schema.index(column)]
        for part in self.iter_predict_proba(rows, column, threads=threads, read_options=read_options):
            yield part[:, 0] if target.kind == "real" else target.decode(part.argmax(axis=1))
