"""Mixed tables: held-out likelihood on wine beside lace, and imputation beside scikit-learn.

Wine: every fifth row is held out. Both systems take `quality` as a label and the other columns as densities.

Imputation: a fifth of the cells are hidden, and each method sees only that holed table. A wrong label costs
1, and a number its squared error over its column's variance. The error is the total cost, over that of
filling in each column's mean or commonest label. The peers have their default options, and get standardised
numbers and one-hot labels. nltcs and plants are their test rows.

`--split valid` is for tuning. It holds out other rows of wine and leaves out its test rows, hides other
cells, and takes the validation rows of nltcs and plants.
"""

from __future__ import annotations

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import spnmc
from bench.data import find, load_split
from bench.markdown import publish, table
from bench.timing import timed

if TYPE_CHECKING:
    import pandas as pd

HIDDEN_SHARE = 0.2
LACE_STATES, LACE_ITERATIONS = 8, 500
# Each table's file, separator, and columns of whole numbers that are labels.
FILES = {
    "penguins": ("penguins.csv", ",", ["year"]),
    "votes": ("house-votes-84.data", ",", []),
    "wine": ("winequality-red.csv", ";", ["quality"]),
}
TABLES = (*FILES, "nltcs", "plants")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", choices=("wine", "impute"), help="run one part")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="to impute")
    parser.add_argument("--split", choices=("test", "valid"), default="test")
    parser.add_argument("--efforts", nargs="+", default=["medium", "low"], help="of spnmc's fits")
    parser.add_argument("--no-peers", action="store_true", help="run spnmc alone")
    parser.add_argument("--rows", type=int, help="at most this many of each table, for a smoke test")
    parser.add_argument("--seed", type=int, default=0, help="of the fits")


def load_table(directory: Path | None, name: str, split: str, most_rows: int | None) -> pd.DataFrame:
    """Numbers as floats, and labels as categories."""
    import pandas as pd

    if name in FILES:
        file, separator, coded = FILES[name]
        frame = pd.read_csv(find(directory, file), sep=separator, na_values="?")
        labels = [*frame.select_dtypes(exclude="number"), *coded]
    else:
        frame = pd.DataFrame(load_split(directory, name, split)).add_prefix("x")
        labels = list(frame)
    if most_rows and most_rows < len(frame):
        frame = frame.sample(most_rows, random_state=0, ignore_index=True)
    return frame.astype({column: "category" if column in labels else float for column in frame})


def fit(frame: pd.DataFrame, effort: str, seed: int, **schedule: int) -> spnmc.Posterior:
    kinds = dict.fromkeys(frame.select_dtypes("number"), "real")
    return spnmc.fit(frame, effort=effort, seed=seed, threads=1, progress=False, kinds=kinds, **schedule)


def load_kernels(frame: pd.DataFrame) -> None:
    """So that no time includes compiling."""
    posterior = fit(frame, "low", 0, chains=1, sweeps=4)
    posterior.log_prob(frame)
    posterior.impute(frame.mask(np.eye(*frame.shape, dtype=bool)))


def lace_score(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> tuple[float, float]:
    """The mean log-likelihood, and the fit's CPU seconds."""
    import lace

    train, test = (frame.astype({"quality": str}).reset_index(drop=True) for frame in (train, test))

    def fitted() -> Any:
        engine = lace.Engine.from_df(train, n_states=LACE_STATES, rng_seed=seed)
        engine.update(LACE_ITERATIONS, quiet=True)
        return engine

    engine, seconds = timed(fitted)
    densities = [column for column in train if engine.ftype(column) == "Continuous"]
    if densities != list(train.select_dtypes("number")):
        raise SystemExit(f"lace takes other columns as densities: {densities}")
    return engine.logp(test).mean(), seconds


def compare_likelihood(args: argparse.Namespace) -> None:
    wine = load_table(args.data, "wine", args.split, args.rows)
    fold, held_out = np.arange(len(wine)) % 5, {"test": 0, "valid": 2}[args.split]
    train, test = wine[(fold != 0) & (fold != held_out)], wine[fold == held_out]
    load_kernels(train)
    results = {}
    for effort in args.efforts:
        posterior, seconds = timed(partial(fit, train, effort, args.seed))
        results[f"spnmc, {effort} effort"] = posterior.log_prob(test).mean(), seconds
    if not args.no_peers:
        name = f"lace, {LACE_STATES} states, {LACE_ITERATIONS} iterations"
        results[name] = lace_score(train, test, args.seed)
    publish(
        "mixed-wine",
        f"Red wine: {len(train):,} rows fitted, {len(test):,} held out ({args.split}).",
        table(
            ["system", "log-likelihood per row", "CPU seconds to fit"],
            [(name, f"{score:.2f}", f"{seconds:.1f}") for name, (score, seconds) in results.items()],
        ),
    )


def impute_as_numbers(imputer: Any, holed: pd.DataFrame) -> pd.DataFrame:
    """Run a scikit-learn imputer. Two labels share one 0/1 column, and more get one each."""
    import pandas as pd

    numbers = holed.select_dtypes("number")
    blocks = {}
    for name, column in holed.items():
        if name in numbers:
            block = ((column - column.mean()) / column.std()).to_frame()
        else:
            block = pd.get_dummies(column, dtype=float, drop_first=len(column.cat.categories) == 2)
        blocks[name] = np.where(column.isna().to_numpy()[:, None], np.nan, block)
    with warnings.catch_warnings(action="ignore"):  # IterativeImputer seldom meets its tolerance
        matrix = imputer.fit_transform(np.hstack(list(blocks.values())))
    ends = np.cumsum([block.shape[1] for block in blocks.values()])
    filled = {}
    for (name, column), block in zip(holed.items(), np.hsplit(matrix, ends[:-1]), strict=True):
        if name in numbers:
            filled[name] = block[:, 0] * column.std() + column.mean()
        else:
            labels = column.cat.categories
            filled[name] = labels[(np.hstack([1 - block, block]) if len(labels) == 2 else block).argmax(1)]
    return pd.DataFrame(filled)


def cost(filled: pd.DataFrame, truth: pd.DataFrame, hidden: pd.DataFrame) -> float:
    numbers, total = truth.select_dtypes("number"), 0.0
    for name, column in truth.items():
        guessed, true = (np.asarray(frame[name])[hidden[name]] for frame in (filled, truth))
        total += ((guessed - true) ** 2).sum() / column.var() if name in numbers else (guessed != true).sum()
    return total


def impute_with_spnmc(effort: str, seed: int, holed: pd.DataFrame) -> pd.DataFrame:
    return fit(holed, effort, seed).impute(holed, threads=1)


def compare_imputation(args: argparse.Namespace) -> None:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

    methods = {f"spnmc, {effort}": partial(impute_with_spnmc, effort, args.seed) for effort in args.efforts}
    for peer in () if args.no_peers else (IterativeImputer(random_state=args.seed), KNNImputer()):
        methods[type(peer).__name__] = partial(impute_as_numbers, peer)
    rows = []
    for name in args.tables:
        truth = load_table(args.data, name, args.split, args.rows)
        rng = np.random.default_rng([TABLES.index(name), args.split == "valid"])
        hidden = truth.notna() & (rng.random(truth.shape) < HIDDEN_SHARE)
        holed = truth.mask(hidden)
        load_kernels(holed[:300])
        baseline = cost(impute_as_numbers(SimpleImputer(), holed), truth, hidden)
        results = [timed(partial(method, holed)) for method in methods.values()]
        errors = [f"{cost(filled, truth, hidden) / baseline:.3f} ({time:.1f})" for filled, time in results]
        rows.append([name, f"{len(truth):,} x {truth.shape[1]}", *errors])
    publish(
        "mixed-impute",
        f"Error on {HIDDEN_SHARE:.0%} hidden cells ({args.split}), where filling in the mean or commonest "
        "label scores 1; CPU seconds in brackets. A wrong label costs 1, and a number its squared error "
        "over its column's variance.",
        table(["table", "size", *methods], rows),
    )


def run(args: argparse.Namespace) -> None:
    if args.only != "impute":
        compare_likelihood(args)
    if args.only != "wine":
        compare_imputation(args)
