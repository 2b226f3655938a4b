"""The posterior as users ask it questions: their tables in, and their tables out."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.columns.reading import read_cells, read_slabs
from spnmc.errors import SpnmcError
from spnmc.network.anatomy import circuit_size
from spnmc.posterior import answers
from spnmc.posterior.answers import Dependence, Marginal, Surprise
from spnmc.posterior.likeness import Likeness
from spnmc.support.arguments import chosen_seed, one_of, whole_number
from spnmc.support.files import written_aside
from spnmc.table import ReadOptions, assemble
from spnmc.table.source import MAX_ROWS


class Posterior(Likeness):
    """The mixture of a run's soft circuits, or of its draws. See docs/queries.md.

    `rows` is any table or a file's path, and `read_options` says how to read a text file. `threads` defaults
    to the CPUs that the process may use, and never changes an answer. Each row query also has an `iter_`
    form, which yields the answer in slabs.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return Posterior, (self.run,)

    def __repr__(self) -> str:
        settings, n_draws = self.run.settings, len(self.run.draws)
        return (
            f"<spnmc.Posterior: {settings.model} model, {settings.partitions} partitions, "
            f"{self.schema.describe()[0]}; chains: {len(self.run.chains)}, draws: {n_draws}, "
            f"edges: {self.size:,}>"
        )

    @cached_property
    def size(self) -> int:
        """The edges of the posterior as one plain SPN."""
        circuits, weights = self.run.circuits()
        used = circuits if weights is None else list(itertools.compress(circuits, weights))
        return circuit_size(used, self.run.columns)

    def exact(self) -> Posterior:
        """The same run with no soft or sharpened circuits, so that every query reads the draws."""
        return self if self.run.is_exact else Posterior(self.run.exact())

    def labels(self, column: Any) -> tuple[Any, ...]:
        """A column's labels, in the order of `predict_proba`. A real column has none."""
        return self.schema.column(column).choices

    def log_prob(
        self,
        rows: Any,
        given: Any = None,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Any:
        """Each row's log-probability in nats, a missing cell summed out; or that of the rest `given` columns.

        With `spread=True`, a pair: those, and their standard deviations over the draws.
        """
        return _joined(
            self.iter_log_prob(rows, given, spread=spread, threads=threads, read_options=read_options)
        )

    def sample(
        self,
        n: int,
        given: Mapping[Any, Any] | None = None,
        seed: int | None = None,
        missing: bool = True,
        *,
        threads: int | None = None,
    ) -> Any:
        """n independent rows that meet the `given` {column: condition}, as the kind of table that was fitted.

        They have holes as the training table has them, unless `missing` is false.
        """
        return answers.renumbered(assemble(self.iter_sample(n, given, seed, missing, threads=threads)))

    def impute(
        self,
        rows: Any,
        *,
        confidence: bool = False,
        imputations: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Any:
        """The same table, with each missing cell's likeliest label, or mean, given the rest of its row.

        With `confidence=True`, a pair: that, and a table of each filled label's probability, or of each
        filled number's standard deviation. With `imputations=m` (and a `seed`), a list of m tables,
        in which each row's missing cells are sampled together.
        """
        return _joined(
            self.iter_impute(
                rows,
                confidence=confidence,
                imputations=imputations,
                seed=seed,
                threads=threads,
                read_options=read_options,
            )
        )

    def complete(
        self, rows: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> Any:
        """The same table, with each row's missing cells set to values that are probable together.

        This is approximate: max-product finds the likeliest single path, not the likeliest sum of paths.
        """
        return assemble(self.iter_complete(rows, threads=threads, read_options=read_options))

    def predict_proba(
        self,
        rows: Any,
        column: Any,
        *,
        spread: bool = False,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> Any:
        """[rows, `labels(column)`] given each row's other cells; for a real column [rows, (mean, deviation)].

        The column's own value is ignored, and the table may lack it. With `spread=True`, a pair: that array,
        and the standard deviation of each of its entries over the draws.
        """
        return _joined(
            self.iter_predict_proba(rows, column, spread=spread, threads=threads, read_options=read_options)
        )

    def predict(
        self, rows: Any, column: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> np.ndarray:
        """Each row's likeliest label of the column, or its mean, given the row's other cells."""
        return np.concatenate(
            list(self.iter_predict(rows, column, threads=threads, read_options=read_options))
        )

    def quantile(
        self,
        rows: Any,
        column: Any,
        levels: Any,
        *,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> np.ndarray:
        """An ordered column's values, given each row's other cells: [rows, levels], or [rows] for one."""
        parts = self.iter_quantile(rows, column, levels, threads=threads, read_options=read_options)
        return np.concatenate(list(parts))

    def cdf(
        self, rows: Any, column: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> np.ndarray:
        """The probability of at most each row's own value, given its other cells. NaN where it has none."""
        return np.concatenate(list(self.iter_cdf(rows, column, threads=threads, read_options=read_options)))

    def probability(
        self, event: Mapping[Any, Any], given: Mapping[Any, Any] | None = None, *, threads: int | None = 1
    ) -> float:
        """That a row meets every {column: condition} of the event, if it meets those `given`.

        A condition is a value, a `spnmc.Range`, or a set of values.
        """
        from spnmc.posterior.events import Evidence

        return Evidence(self._estimates, given).probability(event, threads)

    def marginals(self, given: Mapping[Any, Any] | None = None) -> dict[Any, Marginal]:
        """Each column's distribution by its name, in the table's order, but for those `given` a value."""
        from spnmc.posterior.events import Evidence

        schema, found = self.schema, Evidence(self._estimates, given).marginals()
        return {schema.names[j]: Marginal.of(schema.modelled[j], own) for j, own in found.items()}

    def mutual_information(
        self,
        columns: Any = None,
        given: Any = None,
        *,
        samples: int | None = None,
        bins: int = 12,
        max_draws: int | None = None,
        threads: int | None = None,
    ) -> Dependence:
        """Between each two `columns` (default: all), in nats, with each one's entropy on the diagonal.

        A real column is cut into `bins` equally likely intervals, which gives a lower bound. `max_draws`
        trades exactness for time, by using only that many draws, spread over the chains.

        With `given` columns it is conditional on those, and needs no bins. What cannot be summed exactly is
        averaged over `samples` rows, and the answer's `error` has the standard errors.
        """
        from spnmc.posterior.conditional_information import conditional_information
        from spnmc.posterior.information import mutual_information

        known = answers.indices(self.schema, () if given is None else given)
        others = np.setdiff1d(np.arange(self.schema.n_columns), known)
        chosen = others if columns is None else answers.indices(self.schema, columns)
        names = [self.schema.names[index] for index in chosen]
        mixture = self.mixture
        if max_draws is not None:
            mixture = mixture.thinned(whole_number("max_draws", max_draws, 1, MAX_ROWS))
        if len(known):
            samples = None if samples is None else whole_number("samples", samples, 100, MAX_ROWS)
            nats, error = conditional_information(self.schema, mixture, chosen, known, samples, threads)
            found = answers.ConditionalDependence(names, nats)
            found.error = error
            return found
        if samples is not None:
            raise SpnmcError("samples are for conditional information: name the given columns too")
        nats = mutual_information(self.schema, mixture, chosen, whole_number("bins", bins, 2, 256), threads)
        return Dependence(names, nats)

    def typicality(
        self, rows: Any, *, threads: int | None = None, read_options: ReadOptions | None = None
    ) -> np.ndarray:
        """A score for each row, lower for odder ones. Unlike `log_prob`, it depends on no unit or step."""
        from spnmc.posterior.surprises import typicality

        slabs = read_slabs(rows, self.schema, options=read_options)
        return np.concatenate(
            [typicality(self.schema, self.mixture, s.cells, s.numbers, threads) for s in slabs]
        )

    def surprising(
        self,
        rows: Any = None,
        n: int = 10,
        *,
        cells: int = 3,
        threads: int | None = None,
        read_options: ReadOptions | None = None,
    ) -> list[Surprise]:
        """The n least probable rows (by default, of training), each with its least expected `cells`."""
        from spnmc.posterior.surprises import Surprises

        n, cells = (
            whole_number("the number of rows", n, 1, MAX_ROWS),
            whole_number("cells", cells, 0, MAX_ROWS),
        )
        surprises = Surprises(self.run, self.mixture, threads)
        if rows is None:
            return surprises.among_training_rows(n, cells)
        return surprises.among_slabs(read_slabs(rows, self.schema, options=read_options), n, cells)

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
        from spnmc.posterior.compression import compress, compressed_run, edge_budget, rounded, trust
        from spnmc.run.sharing import shared

        budget = edge_budget(self.size, fraction, max_edges)
        cells = None if rows is None else read_cells(rows, self.schema, options=read_options)
        whole, rng = Posterior(shared(rounded(self.run))), np.random.default_rng(chosen_seed(seed))
        small = compress(whole.mixture, budget, cells, trust(whole.run), rng, threads)
        return Posterior(compressed_run(whole.run, small))

    def save(self, path: str | os.PathLike[str], slim: bool = False, force: bool = False) -> None:
        """Write a run file. A `slim` one holds no training rows, and cannot be resumed."""
        from spnmc import store

        store.write_run(store.slim(self.run) if slim else self.run, path, force=force)

    def export(self, path: str | os.PathLike[str], format: str = "sparc") -> None:
        """Write the whole posterior as sparc-pc's JSON, or its heaviest draw's regions as Graphviz "dot"."""
        from spnmc.circuit.sparc import sparc_json
        from spnmc.posterior.dot import dot_text

        mixture, schema = self.mixture, self.schema
        if one_of("format", format, ("sparc", "dot")) == "dot":
            parts = dot_text(self.exact_mixture.draws, self.exact_mixture.weights, schema)
        else:
            variables = schema.owner.tolist()
            parts = sparc_json(mixture, variables)
        with written_aside(Path(path)) as file:
            file.writelines(part.encode(errors="replace") for part in parts)

    def to_arviz(self) -> Any:
        """The chains' traces, as a DataTree."""
        from spnmc.diagnostics import to_arviz

        return to_arviz(self.run)


def _joined(parts: Iterable[Any]) -> Any:
    """One answer from those of the slabs, which may each be a tuple or a list of tables."""
    parts = list(parts)
    if isinstance(parts[0], tuple | list):
        return type(parts[0])(map(assemble, zip(*parts, strict=True)))
    return assemble(parts)
