"""Ranking anomalies in twenty tables, beside the distance to five neighbours and IsolationForest.

Each method fits half of the normal rows, and ranks the rest with all the anomalies. `--split valid` holds out
normal rows of that half instead, but has the same anomalies.
"""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np

from bench.comparison import HELD_OUT_SHARE, add_options, gather, measure_table
from bench.data import find
from bench.fits import SEED, timed_fit, warm_up
from bench.markdown import publish
from bench.timing import timed

TABLES = (  # noqa: SIM905
    "annthyroid breastw cardio Cardiotocography cover fault glass Ionosphere letter Lymphography "
    "magic.gamma mammography mnist PageBlocks pendigits Pima satellite SpamBase vowels Wilt"
).split()


def by_spnmc(train: np.ndarray, test: np.ndarray, effort: str) -> np.ndarray:
    """A column that the normal rows make look binary would refuse any other value, so it is categorical."""
    is_binary = np.isin(train, (0, 1)).all(axis=0) & ~np.isin(test, (0, 1)).all(axis=0)
    kinds = dict.fromkeys(np.flatnonzero(is_binary).tolist(), "categorical")
    return -timed_fit(train, effort=effort, kinds=kinds)[0].typicality(test, threads=1)


def by_neighbours(train: np.ndarray, test: np.ndarray, effort: str) -> np.ndarray:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import StandardScaler

    standardised = StandardScaler().fit(train).transform
    return (
        NearestNeighbors(n_neighbors=5)
        .fit(standardised(train))
        .kneighbors(standardised(test))[0]
        .mean(axis=1)
    )


def by_isolation_forest(train: np.ndarray, test: np.ndarray, effort: str) -> np.ndarray:
    from sklearn.ensemble import IsolationForest

    return -IsolationForest(random_state=SEED).fit(train).score_samples(test)


METHODS = {"spnmc": by_spnmc, "five neighbours": by_neighbours, "IsolationForest": by_isolation_forest}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, TABLES, list(METHODS))


def measure(args: argparse.Namespace, name: str, method: str) -> dict:
    from sklearn.metrics import roc_auc_score

    with np.load(find(args.data, f"anomalies/{name}.npz")) as file:
        rows, is_anomaly = file["X"].astype(float), file["y"] == 1
    train, normal = np.array_split(np.random.default_rng(SEED).permutation(rows[~is_anomaly]), 2)
    if args.split == "valid":
        normal, train = np.split(train, [round(HELD_OUT_SHARE * len(train))])
    if method == "spnmc":
        warm_up()
    test = np.concatenate([normal, rows[is_anomaly]])
    scores, seconds = timed(partial(METHODS[method], train, test, args.effort))
    return {"auroc": float(roc_auc_score(np.arange(len(test)) >= len(normal), scores)), "seconds": seconds}


def run(args: argparse.Namespace) -> None:
    results = gather("anomalies", args, list(METHODS), partial(measure, args))
    publish(
        f"anomalies-{args.split}-{args.effort}",
        "AUROC:",
        measure_table(results, args.names, "auroc"),
        "CPU seconds to fit and score:",
        measure_table(results, args.names, "seconds", ".1f"),
    )
