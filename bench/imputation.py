"""Imputation of eight mixed tables, beside miceforest, IterativeImputer and the best published figures.

Each method fits the training split, without the target. A quarter of the test cells are hidden at random,
three times. The error is the mean square over hidden numbers, in units of the training deviation. Some
published methods saw only the masked test rows, which favours those run here.
"""

from __future__ import annotations

import argparse
import statistics
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bench.comparison import Split, add_options, against, gather, load_table, measure_table
from bench.fits import SEED, timed_fit, warm_up
from bench.markdown import publish
from bench.timing import timed

if TYPE_CHECKING:
    import pandas as pd

Imputer = Callable[["pd.DataFrame"], "pd.DataFrame"]

TABLES = ("adult", "bean", "california", "default", "gesture", "letter", "magic", "shoppers")
HIDDEN_SHARE, N_MASKS = 0.25, 3
MICEFOREST_ROUNDS = 3
ONE_HOT_LABELS = 5  # the rest share one column, since IterativeImputer fits a regression for each


def by_spnmc(split: Split, effort: str) -> Imputer:
    return partial(timed_fit(split.train, effort=effort)[0].impute, threads=1)


def by_miceforest(split: Split, effort: str) -> Imputer:
    """Without mean matching, which adds noise to the square error.

    It gets the training rows and the masked rows as one table, since in release 6.0.5 `impute_new_data`
    returns its random first guesses.
    """
    import pandas as pd
    from miceforest import ImputationKernel

    def impute(rows: pd.DataFrame) -> pd.DataFrame:
        both = split.typed(pd.concat([split.train, rows], ignore_index=True))
        both.columns = [f"x{j}" for j in range(rows.shape[1])]
        kernel = ImputationKernel(both, mean_match_candidates=0, random_state=SEED)
        kernel.mice(MICEFOREST_ROUNDS, num_threads=1)
        return kernel.complete_data().tail(len(rows)).set_axis(rows.columns, axis=1).set_axis(rows.index)

    return impute


def by_iterative_imputer(split: Split, effort: str) -> Imputer:
    import pandas as pd
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    common = {name: split.train[name].value_counts().index[:ONE_HOT_LABELS] for name in split.categorical}
    mean, deviation = split.train[split.numeric].mean(), split.train[split.numeric].std()

    def matrix(rows: pd.DataFrame) -> np.ndarray:
        flags = [
            np.where(rows[c].isna(), np.nan, rows[c] == x) for c, labels in common.items() for x in labels
        ]
        return np.column_stack([(rows[split.numeric] - mean) / deviation, *flags])

    # With any tolerance it would stop after one round, as the training rows have no hole to change.
    imputer = IterativeImputer(tol=0, random_state=SEED).fit(matrix(split.train))
    return lambda rows: (
        pd.DataFrame(imputer.transform(matrix(rows))[:, : len(mean)], columns=split.numeric) * deviation
        + mean
    )


METHODS = {"spnmc": by_spnmc, "miceforest": by_miceforest, "IterativeImputer": by_iterative_imputer}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, TABLES, list(METHODS))


def measure(args: argparse.Namespace, name: str, method: str) -> dict:
    whole = load_table(args, "imputation", name)
    kept = [column for column in whole.train if column != whole.target]
    split = Split(whole.train[kept], whole.test[kept], [c for c in whole.numeric if c in kept], None)
    if method == "spnmc":
        warm_up()
    errors, truth, rng = [], split.test[split.numeric], np.random.default_rng(SEED)
    with warnings.catch_warnings(action="ignore"):
        impute, seconds = timed(partial(METHODS[method], split, args.effort))
        for _ in range(N_MASKS):
            holed = split.test.mask(rng.random(split.test.shape) < HIDDEN_SHARE)
            filled, more = timed(partial(impute, holed))
            misses = (
                (filled[split.numeric].astype(float) - truth) / split.train[split.numeric].std()
            ).to_numpy()
            errors.append(np.mean(misses[holed[split.numeric].isna().to_numpy()] ** 2))
            seconds += more / N_MASKS
    return {"error": float(np.mean(errors)), "seconds": seconds}


def run(args: argparse.Namespace) -> None:
    results = gather("imputation", args, list(METHODS), partial(measure, args))
    summaries = {"geometric mean": statistics.geometric_mean}
    publish(
        f"imputation-{args.split}-{args.effort}",
        "Mean square error of the hidden numbers, in training deviations:",
        measure_table(results, args.names, "error", ".3f", summaries),
        " ".join(against(results, peer, "error") for peer in ("best published", "miceforest")),
        "CPU seconds to fit, and to fill the test rows once:",
        measure_table(results, args.names, "seconds", ".1f", summaries),
        against(results, "miceforest", "seconds"),
    )
