"""Whether intervals pooled over multiple imputations cover a true slope, on simulated tables.

In each table y is a sum of terms with slope 1, and noise. Column a is missing in about 40% of the rows, more
often where y is large, and c in 15% at random. Each completed table gets a least-squares fit, and Rubin's
rules pool them. The slope shown is that of a, or of the interaction. `--split valid` simulates other tables.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from bench.comparison import add_options, gather, measure_table
from bench.fits import SEED, timed_fit, warm_up
from bench.markdown import publish
from bench.timing import timed

TABLES = ("linear", "skewed", "interaction")
N_ROWS, N_IMPUTATIONS, LEVEL = 500, 20, 0.95


def design(name: str, rows: np.ndarray) -> np.ndarray:
    """The terms of the regression, with the one whose slope is judged first."""
    a, b, c = rows.T[:3]
    return np.column_stack([*[a * b] * (name == "interaction"), a, b, c, np.ones(len(rows))])


def simulate(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Columns a, b, c and y: whole, and with holes."""
    features = rng.multivariate_normal(np.zeros(3), 0.7 * np.eye(3) + 0.3, N_ROWS)
    if name == "skewed":
        features = np.exp(0.7 * features)
    outcome = design(name, features).sum(axis=1) + rng.normal(size=N_ROWS)
    whole = np.column_stack([features, outcome])
    holed, odds = whole.copy(), np.exp((outcome - np.median(outcome)) / outcome.std() - 0.5)
    holed[rng.random(N_ROWS) < odds / (1 + odds), 0] = np.nan
    holed[rng.random(N_ROWS) < 0.15, 2] = np.nan
    return whole, holed


def pooled(name: str, tables: Sequence[np.ndarray]) -> tuple[float, float]:
    """The slope, and half the width of its interval, with Barnard and Rubin's degrees of freedom."""
    from scipy.stats import t

    slopes, variances, m = [], [], len(tables)
    for rows in tables:
        terms = design(name, rows)
        freedom = len(terms) - terms.shape[1]
        weights, squares = np.linalg.lstsq(terms, rows[:, 3])[:2]
        slopes.append(weights[0])
        variances.append(np.linalg.inv(terms.T @ terms)[0, 0] * squares[0] / freedom)
    between = (1 + 1 / m) * np.var(slopes, ddof=1) if m > 1 else 0.0
    total = np.mean(variances) + between
    if between:
        lost = between / total
        freedom = 1 / (lost**2 / (m - 1) + (freedom + 3) / ((freedom + 1) * freedom * (1 - lost)))
    return float(np.mean(slopes)), float(t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(total))


def completed(
    method: str, whole: np.ndarray, holed: np.ndarray, seed: int, effort: str
) -> Sequence[np.ndarray]:
    if method == "spnmc":
        posterior = timed_fit(holed, effort=effort, seed=seed)[0]
        return posterior.impute(holed, imputations=N_IMPUTATIONS, seed=seed, threads=1)
    if method == "IterativeImputer":
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        state = np.random.RandomState(seed)
        imputer = IterativeImputer(sample_posterior=True, max_iter=3, skip_complete=True, random_state=state)
        with warnings.catch_warnings(action="ignore"):
            return [imputer.fit_transform(holed) for _ in range(N_IMPUTATIONS)]
    return [whole if method == "no holes" else holed[~np.isnan(holed).any(axis=1)]]


METHODS = ("spnmc", "IterativeImputer", "whole rows only", "no holes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, TABLES, METHODS)
    parser.add_argument("--count", type=int, default=200, help="of simulated tables of each kind")


def measure(args: argparse.Namespace, name: str, method: str) -> dict:
    def interval(number: int) -> tuple[float, float]:
        rng = np.random.default_rng([SEED, args.split == "valid", number])
        return pooled(name, completed(method, *simulate(name, rng), number, args.effort))

    if method == "spnmc":
        warm_up()
    intervals, seconds = timed(lambda: list(map(interval, range(args.count))))
    slopes, radii = np.transpose(intervals)
    return {
        "coverage": float((abs(slopes - 1) < radii).mean()),
        "slope": float(slopes.mean()),
        "width": float(2 * radii.mean()),
        "seconds": seconds / args.count,
    }


def run(args: argparse.Namespace) -> None:
    name = f"multiple-imputation-{args.count}"
    shown = partial(
        measure_table, gather(name, args, METHODS, partial(measure, args)), args.names, summaries={}
    )
    publish(
        f"{name}-{args.split}-{args.effort}",
        f"How often the {LEVEL:.0%} interval covers the slope, over {args.count} tables of {N_ROWS} rows:",
        shown("coverage"),
        "The mean slope, whose true value is 1:",
        shown("slope"),
        "The mean width of the interval:",
        shown("width"),
    )
