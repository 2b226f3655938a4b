"""Estimators for scikit-learn, from densities to outliers. See docs/ecosystem.md."""

# ruff: noqa: E402
from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from spnmc.support.extras import require

require("sklearn", "sklearn")  # first, so that the error names the extra

from scipy import sparse
from sklearn import get_config
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    DensityMixin,
    OneToOneFeatureMixin,
    OutlierMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from spnmc import api
from spnmc.columns.infer import Kinds
from spnmc.run.options import Concentration
from spnmc.table.containers import as_frame, as_table, library_of
from spnmc.table.plain import as_array, unmasked

__all__ = ["SPNClassifier", "SPNDensity", "SPNImputer", "SPNOutlierDetector", "SPNRegressor"]


class _Estimator(BaseEstimator):
    """The parameters are those of `spnmc.fit`, with `random_state` for its seed."""

    def __init__(
        self,
        *,
        model: str = "dag",
        sampler: str = "gibbs",
        partitions: Any = "learned",
        effort: str = "medium",
        alpha: Concentration = None,
        gamma: Concentration = None,
        leaf_prior: Any = None,
        chains: int | None = None,
        sweeps: int | None = None,
        burn_in: int | None = None,
        thin: int | None = None,
        kinds: Kinds = None,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.model, self.sampler, self.partitions, self.effort = model, sampler, partitions, effort
        self.alpha, self.gamma, self.leaf_prior = alpha, gamma, leaf_prior
        self.chains, self.sweeps, self.burn_in, self.thin = chains, sweeps, burn_in, thin
        self.kinds, self.threads, self.random_state = kinds, threads, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def _fit(self, table: Any, kinds: Kinds) -> Self:
        options = {name: getattr(self, name) for name in _Estimator._get_param_names()}
        options["kinds"] = kinds
        seed = _seed(options.pop("random_state"))
        self.posterior_ = api.fit(table, seed=seed, progress=False, **options)
        return self

    def _fit_with_target(self, rows: Any, target: np.ndarray, name: str, kind: str) -> Self:
        table, column = _with_target(rows, target, name)
        kinds = {None: self.kinds} if isinstance(self.kinds, str) else dict(self.kinds or {})
        return self._fit(table, kinds | {column: kind})

    def _checked(self, X: Any, fitting: bool = False) -> Any:
        """A frame stays one, so that its columns keep their types."""
        if not fitting:
            check_is_fitted(self)
        if library_of(X) == "pyarrow" or (library_of(X) == "polars" and hasattr(X, "collect")):
            X = as_frame(X)
        if library_of(X) in ("pandas", "polars", "pyarrow") and len(X.shape) == 2:
            return validate_data(self, X, reset=fitting, skip_check_array=True)
        rows = as_array(X) if isinstance(X, list | tuple) else X
        rows = unmasked(rows) if np.ma.isMaskedArray(rows) else rows
        return validate_data(
            self, rows, reset=fitting, dtype=None, accept_sparse=["csr", "csc"], ensure_all_finite="allow-nan"
        )


class SPNDensity(DensityMixin, _Estimator):
    """A probability model of the rows. `posterior_` is the `spnmc.Posterior`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._fit(self._checked(X, fitting=True), self.kinds)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-probability, in nats."""
        rows = self._checked(X)
        return self.posterior_.log_prob(rows, threads=self.threads)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-probability of a row."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """New rows, as the kind of table that was fitted. `random_state` defaults to the estimator's."""
        check_is_fitted(self)
        seed = _seed(self.random_state if random_state is None else random_state)
        return self.posterior_.sample(n_samples, seed=seed, threads=self.threads)


class SPNImputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """Fills each missing cell with its likeliest label, or its mean, given the rest of its row."""

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._fit(self._checked(X, fitting=True), self.kinds)

    def transform(self, X: Any) -> Any:
        """The same kind of table as X. A frame becomes an array only if the fit saw no feature names."""
        rows = self._checked(X)
        filled = self.posterior_.impute(rows, threads=self.threads)
        asked = getattr(self, "_sklearn_output_config", {})
        output = asked.get("transform", get_config()["transform_output"])
        if output != "default" and library_of(filled) in {"pandas", "polars", "pyarrow"} - {output}:
            # scikit-learn would convert it by way of one array, which has one type.
            return filled.to_pandas() if output == "pandas" else import_module(output).DataFrame(filled)
        return filled if hasattr(self, "feature_names_in_") or sparse.issparse(filled) else np.asarray(filled)


class SPNClassifier(ClassifierMixin, _Estimator):
    """Models the features and the class together. The class is the last column of `posterior_`."""

    def fit(self, X: Any, y: Any) -> Self:
        rows, labels = self._checked(X, fitting=True), column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_consistent_length(rows, labels)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        self._fit_with_target(rows, codes, "class", "categorical")
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, `classes_`], with any missing feature summed out."""
        rows = self._checked(X)
        target = self.posterior_.schema.columns[-1]
        chances = self.posterior_.predict_proba(rows, target.name, threads=self.threads)
        return chances[:, np.argsort(target.choices)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class SPNRegressor(RegressorMixin, _Estimator):
    """Models the features and the target together. The target is the last column of `posterior_`."""

    def fit(self, X: Any, y: Any) -> Self:
        rows = self._checked(X, fitting=True)
        target = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(rows, target)
        return self._fit_with_target(rows, target, "target", "real")

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Each row's mean, with any missing feature summed out; or a pair of those and the deviations."""
        rows = self._checked(X)
        target = self.posterior_.schema.columns[-1].name
        mean, deviation = self.posterior_.predict_proba(rows, target, threads=self.threads).T
        return (mean, deviation) if return_std else mean

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """[rows, quantiles], or [rows] for one."""
        rows = self._checked(X)
        target = self.posterior_.schema.columns[-1].name
        return self.posterior_.quantile(rows, target, quantiles, threads=self.threads).astype(float)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """[rows, (low, high)]: the central interval that holds the target with this probability."""
        if not (isinstance(coverage, Real) and 0 < coverage < 1):
            raise ValueError(f"coverage must be above 0 and below 1, such as 0.9, not {coverage!r}")
        return self.predict_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])


class SPNOutlierDetector(OutlierMixin, _Estimator):
    """Flags rows that are less typical than all but a share, `contamination`, of the training rows."""

    def __init__(
        self,
        *,
        contamination: float = 0.05,
        model: str = "dag",
        sampler: str = "gibbs",
        partitions: Any = "learned",
        effort: str = "medium",
        alpha: Concentration = None,
        gamma: Concentration = None,
        leaf_prior: Any = None,
        chains: int | None = None,
        sweeps: int | None = None,
        burn_in: int | None = None,
        thin: int | None = None,
        kinds: Kinds = None,
        threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        # scikit-learn reads an estimator's parameters from its signature, so each must stand here.
        arguments = locals()
        super().__init__(**{name: arguments[name] for name in _Estimator._get_param_names()})
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None) -> Self:
        if not (isinstance(self.contamination, Real) and 0 < self.contamination <= 0.5):
            raise ValueError(f"contamination must be above 0 and at most 0.5, not {self.contamination!r}")
        rows = self._checked(X, fitting=True)
        self._fit(rows, self.kinds)
        scores = self.posterior_.typicality(rows, threads=self.threads)
        self.offset_: float = float(np.quantile(scores, self.contamination))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's `Posterior.typicality`: the lower, the odder."""
        rows = self._checked(X)
        return self.posterior_.typicality(rows, threads=self.threads)

    def decision_function(self, X: Any) -> np.ndarray:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _with_target(rows: Any, target: np.ndarray, name: str) -> tuple[Any, Any]:
    """The table with the target as one more column, and that column's name."""
    if sparse.issparse(rows):
        return sparse.hstack([rows, sparse.csr_array(target[:, None])], format="csr"), rows.shape[1]
    if library_of(rows) == "pandas":
        flat = rows.set_axis(rows.columns.to_flat_index(), axis=1)
        name = _unused_name(name, list(flat.columns))
        return flat.assign(**{name: target}), name
    table = as_table(rows)
    table = replace(table, columns=[*table.columns, target], dtypes=[*table.dtypes, target.dtype.name])
    if not table.names:
        return table, rows.shape[1]
    name = _unused_name(name, table.names)
    return replace(table, names=[*table.names, name]), name


def _unused_name(name: str, names: Any) -> str:
    while name in names:
        name += "'"
    return name
