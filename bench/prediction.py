"""Predicting one column from the rest, beside scikit-learn's default HistGradientBoosting.

The loss is the RMSE of a number, and the log loss of a label. spnmc fits the whole table, and is not told
which column will be asked for. A last line classifies 20 correlated features, beside logistic regression.
"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np

from bench import synthesis
from bench.comparison import Split, add_options, against, gather, load_table, measure_table
from bench.fits import SEED, timed_fit, warm_up
from bench.markdown import publish
from bench.timing import timed

TABLES = (*synthesis.TABLES, "california")
BOOSTING = "HistGradientBoosting"
CORRELATED = "correlated"


def by_spnmc(split: Split, effort: str) -> np.ndarray:
    """Each test row's mean, or the probability of its true label."""
    posterior, features = timed_fit(split.train, effort=effort)[0], split.test.drop(columns=split.target)
    if split.target in split.numeric:
        return posterior.predict(features, split.target, threads=1).astype(float)
    places = list(map(list(posterior.labels(split.target)).index, split.test[split.target]))
    return posterior.predict_proba(features, split.target, threads=1)[np.arange(len(places)), places]


def by_boosting(split: Split, effort: str) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    train, test = split.typed(split.train), split.typed(split.test)
    targets, truth = (rows.pop(split.target).to_numpy() for rows in (train, test))
    if split.target in split.numeric:
        return HistGradientBoostingRegressor(random_state=SEED).fit(train, targets).predict(test)
    chances = HistGradientBoostingClassifier(random_state=SEED).fit(train, targets).predict_proba(test)
    return chances[np.arange(len(truth)), truth]


METHODS = {"spnmc": by_spnmc, BOOSTING: by_boosting}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, (*TABLES, CORRELATED), list(METHODS))


def correlated(args: argparse.Namespace, method: str) -> dict:
    """Three classes, which differ little beside four shared factors. The peer is logistic regression."""
    from sklearn.linear_model import LogisticRegression

    from spnmc.sklearn import SPNClassifier

    rng = np.random.default_rng([SEED, args.split == "valid"])
    classes, shared = rng.integers(3, size=5000), rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 20))
    features = rng.normal(rng.normal(0, 0.25, (3, 20))[classes] + shared, 0.5)
    ours = SPNClassifier(effort=args.effort, threads=1, random_state=SEED)
    model = (ours if method == "spnmc" else LogisticRegression(max_iter=1000)).fit(
        features[:1000], classes[:1000]
    )
    return {"accuracy": model.score(features[1000:], classes[1000:])}


def measure(args: argparse.Namespace, name: str, method: str) -> dict:
    if name == CORRELATED:
        return correlated(args, method)
    if name == "california":
        split = load_table(args, "imputation", name)._replace(target="median_house_value")
    else:
        split = load_table(args, "synthesis", name)
    if method == "spnmc":
        warm_up()
    answers, seconds = timed(partial(METHODS[method], split, args.effort))
    if split.target in split.numeric:
        loss = np.sqrt(np.mean((answers - split.test[split.target].to_numpy()) ** 2))
    else:
        loss = -np.log(answers).mean()
    return {"loss": float(loss), "seconds": seconds}


def run(args: argparse.Namespace) -> None:
    results = gather("prediction", args, list(METHODS), partial(measure, args))
    names = [name for name in args.names if name != CORRELATED]
    accuracies = [
        f"{method.replace(BOOSTING, 'logistic regression')} {by_table.pop(CORRELATED)['accuracy']:.3f}"
        for method, by_table in results.items()
        if CORRELATED in by_table
    ]
    publish(
        f"prediction-{args.split}-{args.effort}",
        "RMSE for beijing and california, and log loss for the rest:",
        measure_table(results, names, "loss", ".5g", {}),
        against(results, BOOSTING, "loss"),
        "CPU seconds to fit and predict:",
        measure_table(results, names, "seconds", ".1f"),
        f"Accuracy on 20 correlated features, from 1,000 rows: {', '.join(accuracies) or 'not run'}.",
    )
