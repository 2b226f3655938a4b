"""The posterior as users ask it questions: their tables in, and their tables out.

The modules that answer are imported by the methods that need them, so that a query loads only its own
kernels, and a posterior that is only described or saved loads none.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spnmc import answers
from spnmc.answers import Dependence, Marginal, Surprise
from spnmc.cells import Cells
from spnmc.circuit.anatomy import circuit_size
from spnmc.errors import SpnmcError
from spnmc.options import chosen_seed, one_of, whole_number
from spnmc.run import Run
from spnmc.table import ReadOptions, Schema, assemble, read_cells, read_chunks
from spnmc.table.source import MAX_ROWS
from spnmc.table.write import written_aside

if TYPE_CHECKING:
    from spnmc.circuit.mixture import Mixture

SAMPLED_CELLS = 2**24  # in one chunk


class Posterior:
    """The mixture of a run's draws. See docs/queries.md.

    `rows` is any table or a file's path, and `read_options` says how to read a text file. `threads` defaults to
    the CPUs that the process may use, and never changes an answer. Each `iter_` method yields its query's
    answer a chunk of rows at a time.
    """

    def __init__(self, run: Run) -> None:
        self.run = run

    def __reduce__(self) -> tuple[Any, ...]:
        return Posterior, (self.run,)

    def __repr__(self) -> str:
        settings, n_draws = self.run.settings, len(self.run.draws)
        return (
            f"<spnmc.Posterior: {settings.model} model, {settings.partitions} partitions, "
            f"{self.schema.describe()[0]}; chains: {len(self.run.chains)}, draws: {n_draws}, "
            f"edges: {self.size:,}>"
        )

    @property
    def schema(self) -> Schema:
        return self.run.schema

    @cached_property
    def mixture(self) -> Mixture:
        """The same model, of encoded cells."""
        from spnmc.circuit.mixture import Mixture

        return Mixture(self.run.draws, self.run.weights, self.run.columns)

    @cached_property
    def size(self) -> int:
        """The edges of the posterior as one plain SPN."""
        weights = itertools.repeat(1) if self.run.weights is None else self.run.weights
        return circuit_size(list(itertools.compress(self.run.draws, weights)), self.run.columns)

    def labels(self, column: Any) -> tuple[Any, ...]:
        """A column's labels, in the order of `predict_proba`. A real column has none."""
        return self.schema.modelled[self.schema.index(column)].labels

    def log_prob(self, rows: Any, given: Any = None, **keywords: Any) -> Any:
        """Each row's log-probability in nats, a missing cell summed out; or that of the rest `given` columns.

        With `spread=True`, a pair: those, and their standard deviations over the draws.
        """
        return _joined(self.iter_log_prob(rows, given, **keywords))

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

    def sample(
        self,
        n: int,
        given: Mapping[Any, Any] | None = None,
        seed: int | None = None,
        *,
        threads: int | None = None,
    ) -> Any:
        """n independent rows that hold the `given` {column: value}, as the kind of table that was fitted."""
        return answers.renumbered(assemble(self.iter_sample(n, given, seed, threads=threads)))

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

    def impute(self, rows: Any, **keywords: Any) -> Any:
        """The same table, with each missing cell's likeliest label, or mean, given the rest of its row.

        With `confidence=True`, a pair: that, and a table of each filled label's probability, or of each
        filled number's standard deviation. With `imputations=m` (and a `seed`), a list of m tables,
        in which each row's missing cells are sampled together.
        """
        return _joined(self.iter_impute(rows, **keywords))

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

    def complete(self, rows: Any, **keywords: Any) -> Any:
        """The same table, with each row's missing cells set to values that are probable together.

        This is approximate: max-product finds the likeliest single path, not the likeliest sum of paths.
        """
        return assemble(self.iter_complete(rows, **keywords))

    def iter_complete(
        self, rows: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[Any]:
        from spnmc.circuit.completion import complete

        for chunk in read_chunks(rows, self.schema, options=read_options):
            yield chunk.filled(complete(self.mixture, chunk.cells, threads))

    def predict_proba(self, rows: Any, column: Any, **keywords: Any) -> Any:
        """[rows, `labels(column)`] given each row's other cells; for a real column [rows, (mean, deviation)].

        The column's own value is ignored, and the table may lack it. With `spread=True`, a pair: that array,
        and the standard deviation of each of its entries over the draws.
        """
        return _joined(self.iter_predict_proba(rows, column, **keywords))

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

    def predict(self, rows: Any, column: Any, **keywords: Any) -> np.ndarray:
        """Each row's likeliest label of the column, or its mean, given the row's other cells."""
        return np.concatenate(list(self.iter_predict(rows, column, **keywords)))

    def iter_predict(
        self, rows: Any, column: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Iterator[np.ndarray]:
        target = self.schema.modelled[self.schema.index(column)]
        for part in self.iter_predict_proba(rows, column, threads=threads, read_options=read_options):
            yield part[:, 0] if target.kind == "real" else target.decode(part.argmax(axis=1))

    def marginals(self, given: Mapping[Any, Any] | None = None) -> dict[Any, Marginal]:
        """Each column's distribution by its name, in the table's order; or the others' `given` values."""
        from spnmc.circuit.expectation import marginals

        found = marginals(self.mixture, answers.evidence(self.schema, given))
        in_order = sorted(found, key=self.schema.positions.__getitem__)
        return {self.schema.names[j]: Marginal.of(self.schema.modelled[j], found[j]) for j in in_order}

    def mutual_information(
        self, columns: Any = None, *, bins: int = 12, max_draws: int | None = None, threads: int | None = None
    ) -> Dependence:
        """Between each two `columns` (default: all), in nats, with each one's entropy on the diagonal.

        A real column is cut into `bins` equally likely intervals, which gives a lower bound. `max_draws`
        trades exactness for time, by using only that many draws, spread over the chains.
        """
        from spnmc.circuit.information import mutual_information

        chosen = (
            np.argsort(self.schema.positions) if columns is None else answers.indices(self.schema, columns)
        )
        mixture = self.mixture
        if max_draws is not None:
            mixture = mixture.thinned(whole_number("max_draws", max_draws, 1, MAX_ROWS))
        nats = mutual_information(mixture, chosen, whole_number("bins", bins, 2, 256), threads)
        return Dependence([self.schema.names[index] for index in chosen], nats)

    def surprising(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        cells: int = 3,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> list[Surprise]:
        """The n least probable rows (default: of the training table), each with its least expected `cells`."""
        from spnmc.circuit.surprise import explain, least_probable

        if rows is not None:
            parts: Iterable[Cells] = (c.cells for c in read_chunks(rows, self.schema, options=read_options))
        elif self.run.cells is not None:
            parts = [self.run.cells]
        else:
            raise SpnmcError("a slim run has no training rows: give the rows to search")
        n, cells = (
            whole_number("the number of rows", n, 1, MAX_ROWS),
            whole_number("cells", cells, 0, MAX_ROWS),
        )
        numbers, log_probs, found = least_probable(self.mixture, parts, n, threads)
        nats, expected = explain(self.mixture, found, threads)
        records = zip(numbers, log_probs, found.to_matrix(), expected, nats, strict=True)
        return [Surprise.of(self.schema, cells, *record) for record in records]

    def compress(
        self,
        fraction: float = 0.1,
        *,
        max_edges: int | None = None,
        rows: Any = None,
        seed: int | None = 0,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Posterior:
        """A slim posterior with at most that `fraction` of the edges (or `max_edges`), and most of the fit.

        It is chosen to explain `rows`, best ones held out from training; by default, the mixture's samples.
        """
        from spnmc.circuit.compression import compress, compressed_run, edge_budget

        budget = edge_budget(self.size, fraction, max_edges)
        cells = None if rows is None else read_cells(rows, self.schema, options=read_options)
        small = compress(self.mixture, budget, cells, np.random.default_rng(chosen_seed(seed)), threads)
        return Posterior(compressed_run(self.run, small))

    def save(self, path: str | os.PathLike[str], slim: bool = False, force: bool = False) -> None:
        """Write a run file. A `slim` one holds no training rows, and cannot be resumed."""
        from spnmc import store

        store.write_run(store.slim(self.run) if slim else self.run, path, force=force)

    def export(self, path: str | os.PathLike[str], format: str = "sparc") -> None:
        """Write the whole posterior as sparc-pc's JSON, or its heaviest draw's regions as Graphviz "dot"."""
        from spnmc.circuit.dot import dot_text
        from spnmc.circuit.sparc import sparc_json

        mixture, schema = self.mixture, self.schema
        if one_of("format", format, ("sparc", "dot")) == "dot":
            parts = dot_text(mixture.draws, mixture.weights, mixture.columns, schema.modelled)
        else:
            variables = np.argsort(np.argsort(schema.positions)).tolist()
            parts = sparc_json(mixture.draws, mixture.weights.tolist(), mixture.columns, variables)
        with written_aside(Path(path)) as file:
            file.writelines(part.encode(errors="replace") for part in parts)

    def to_arviz(self) -> Any:
        """The chains' traces, as a DataTree."""
        from spnmc.diagnostics import to_arviz

        return to_arviz(self.run)


def _joined(parts: Iterable[Any]) -> Any:
    """One answer from those of the chunks, which may each be a tuple or a list of tables."""
    parts = list(parts)
    if isinstance(parts[0], tuple | list):
        return type(parts[0])(map(assemble, zip(*parts, strict=True)))
    return assemble(parts)
