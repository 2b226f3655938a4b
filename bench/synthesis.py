"""Samples of five mixed tables, beside arfpy and the published figures.

Each method fits the training split, and samples as many rows. C2ST is 2 (1 - AUC), at most 1, of XGBoost
telling samples from training rows. Closeness is the share of samples nearer to a training row than 98% of
test rows are: fresh rows give 0.02, and more is copying. Utility is the test AUC or RMSE of XGBoost trained
on the samples. "shuffled" shuffles each column alone, which checks the measures.

Closeness is given twice: with codes such as the hour taken as numbers, and as labels. Labels mislead where
they make a key, as beijing's dates do: no test row shares one with a training row, but most samples must,
so even shuffled columns seem to be copies.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.comparison import Split, add_options, gather, load_table, measure_table
from bench.fits import SEED, timed_fit
from bench.markdown import publish
from bench.timing import run_command

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("adult", "beijing", "default", "magic", "shoppers")
METHODS = ("spnmc", "arfpy", "shuffled")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, TABLES, METHODS)
    parser.add_argument("--arfpy", default=sys.executable, metavar="PYTHON", help="of arfpy's environment")


def one_hot(split: Split, rows: pd.DataFrame) -> np.ndarray:
    import pandas as pd

    return pd.get_dummies(split.typed(rows)).to_numpy(np.float32)


def c2st(split: Split, samples: pd.DataFrame) -> float:
    from sklearn.model_selection import StratifiedKFold, cross_val_score
    from xgboost import XGBClassifier

    rows = np.concatenate([one_hot(split, split.train), one_hot(split, samples)])
    is_sample, folds = (
        np.arange(len(rows)) >= len(split.train),
        StratifiedKFold(3, shuffle=True, random_state=SEED),
    )
    auc = cross_val_score(XGBClassifier(n_jobs=1), rows, is_sample, cv=folds, scoring="roc_auc").mean()
    return min(1.0, 2 * (1 - float(auc)))


def closeness(split: Split, samples: pd.DataFrame) -> float:
    """As `spnmc check` measures it, but with the published comparison's kinds of column."""
    from spnmc.posterior import closeness as measure

    def matrix(rows: pd.DataFrame) -> np.ndarray:
        typed = split.typed(rows)
        return typed.assign(**{name: typed[name].cat.codes for name in split.categorical}).to_numpy(float)

    train, is_label = matrix(split.train), split.train.columns.isin(split.categorical)
    return measure.closeness(
        lambda: [train], matrix(split.test[list(split.train)]), matrix(samples), is_label
    ).samples


def utility(split: Split, samples: pd.DataFrame) -> float:
    from sklearn.metrics import roc_auc_score, root_mean_squared_error
    from xgboost import XGBClassifier, XGBRegressor

    features, test_features = (
        one_hot(split, rows.drop(columns=split.target)) for rows in (samples, split.test)
    )
    targets, truth = (split.typed(rows)[split.target].to_numpy() for rows in (samples, split.test))
    if split.target in split.numeric:  # on the scale of the published figures
        targets, truth = (np.log(values.clip(1, 20_000)) for values in (targets, truth))
        return root_mean_squared_error(
            truth, XGBRegressor(n_jobs=1).fit(features, targets).predict(test_features)
        )
    return roc_auc_score(
        truth, XGBClassifier(n_jobs=1).fit(features, targets).predict_proba(test_features)[:, 1]
    )


def by_arfpy(split: Split, python: str) -> tuple[pd.DataFrame, float]:
    """Its samples are rounded to the decimals of each column, and clipped to its range."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        train, sampled = Path(folder, "train.csv"), Path(folder, "samples.csv")
        split.train.to_csv(train, index=False)
        program = Path(__file__).with_name("arfpy_peer.py")
        seconds = float(run_command(python, "-P", program, train, sampled, *split.categorical).output)
        samples = pd.read_csv(sampled)
    for name, column in split.train[split.numeric].items():
        decimals = next((n for n in range(10) if (column.round(n) == column).all()), 10)
        samples[name] = samples[name].round(decimals).clip(column.min(), column.max())
    return samples, seconds


def measure(args: argparse.Namespace, name: str, method: str) -> dict:
    split, seconds = load_table(args, "synthesis", name), None
    if method == "spnmc":
        posterior, seconds = timed_fit(split.train, effort=args.effort)
        samples = posterior.sample(len(split.train), seed=SEED, threads=1)
    elif method == "arfpy":
        samples, seconds = by_arfpy(split, args.arfpy)
    else:
        rng = np.random.default_rng(SEED)
        samples = split.train.apply(lambda column: rng.permutation(column.to_numpy()))
    scores = {
        score.__name__: float(score(split, samples[list(split.train)]))
        for score in (c2st, closeness, utility)
    }
    numbers = list(split.train.select_dtypes("number"))
    by_numbers = closeness(split._replace(numeric=numbers), samples[list(split.train)])
    return scores | {"closeness": by_numbers, "closeness by labels": scores["closeness"], "seconds": seconds}


def run(args: argparse.Namespace) -> None:
    results = gather("synthesis", args, METHODS, partial(measure, args))
    shown = partial(measure_table, results, args.names)
    publish(
        f"synthesis-{args.split}-{args.effort}",
        "C2ST; higher is better, and 1 is as good as real rows:",
        shown("c2st"),
        "Closeness, with codes as numbers; fresh real rows give 0.02:",
        shown("closeness", summaries={"largest": max}),
        "The same, with codes as labels:",
        shown("closeness by labels", summaries={"largest": max}),
        "Utility: AUC, but for beijing the RMSE of the logarithm. The published figures tuned XGBoost:",
        shown("utility", summaries={}),
        "Seconds to fit: of one CPU core, but of a GPU for the published methods:",
        shown("seconds", ",.0f", {"largest": max}),
    )
