"""90% prediction intervals, beside scikit-learn's HistGradientBoosting with the quantile loss.

The loss is the mean pinball loss of the 5% and 95% quantiles. spnmc fits the whole table once, and is not
told which column will be asked for. The peer has its default options, and fits a model for each quantile.
"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np

from bench.comparison import Split, add_options, against, gather, load_table, measure_table
from bench.fits import SEED, timed_fit, warm_up
from bench.markdown import publish
from bench.prediction import BOOSTING
from bench.timing import timed

LEVELS = np.array([0.05, 0.95])
# Each table's folder, and the column that is asked for.
COLUMNS = {
    "california": ("imputation", "median_house_value"),
    "beijing": ("synthesis", "pm2.5"),
    "adult": ("synthesis", "age"),
    "magic": ("synthesis", "Length"),
}


def by_spnmc(split: Split, effort: str) -> np.ndarray:
    posterior, features = timed_fit(split.train, effort=effort)[0], split.test.drop(columns=split.target)
    return posterior.quantile(features, split.target, LEVELS, threads=1)


def by_boosting(split: Split, effort: str) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor

    train, test = split.typed(split.train), split.typed(split.test).drop(columns=split.target)
    targets, make = train.pop(split.target), partial(HistGradientBoostingRegressor, random_state=SEED)
    return np.transpose([make("quantile", quantile=p).fit(train, targets).predict(test) for p in LEVELS])


METHODS = {"spnmc": by_spnmc, BOOSTING: by_boosting}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, list(COLUMNS), list(METHODS))


def measure(args: argparse.Namespace, name: str, method: str) -> dict:
    group, target = COLUMNS[name]
    split = load_table(args, group, name)._replace(target=target)
    if method == "spnmc":
        warm_up()
    ends, seconds = timed(partial(METHODS[method], split, args.effort))
    excess = split.test[target].to_numpy(float)[:, None] - ends
    return {
        "coverage": float(np.mean((excess[:, 0] >= 0) & (excess[:, 1] <= 0))),
        "loss": float(np.maximum(LEVELS * excess, (LEVELS - 1) * excess).mean()),
        "seconds": seconds,
    }


def run(args: argparse.Namespace) -> None:
    results = gather("intervals", args, list(METHODS), partial(measure, args))
    columns = ", ".join(f"{COLUMNS[name][1]} of {name}" for name in args.names)
    publish(
        f"intervals-{args.split}-{args.effort}",
        f"The share of held-out rows inside their 90% interval, for {columns}:",
        measure_table(results, args.names, "coverage", ".1%", {}),
        "Pinball loss:",
        measure_table(results, args.names, "loss", ".4g", {}),
        against(results, BOOSTING, "loss"),
        "CPU seconds to fit and predict:",
        measure_table(results, args.names, "seconds", ".1f"),
    )
