"""What the comparisons on mixed tables share: their options, their splits, and their tables of results."""

from __future__ import annotations

import argparse
import csv
import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bench.cache import cached, stored
from bench.fits import SEED
from bench.markdown import table

if TYPE_CHECKING:
    import pandas as pd

Results = dict[str, dict[str, dict]]  # by method, then by table, then by measure
HELD_OUT_SHARE = 0.2


class Split(NamedTuple):
    """The kinds of column are the published comparison's. spnmc is not told them."""

    train: pd.DataFrame
    test: pd.DataFrame
    numeric: list[str]
    target: str | None

    @property
    def categorical(self) -> list[str]:
        return [name for name in self.train if name not in self.numeric]

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Floats and categories, as the peers want them. A label that training lacks becomes a hole."""
        import pandas as pd

        def column(name: str) -> pd.Series:
            if name in self.numeric:
                return rows[name].astype(float)
            code_of = {label: code for code, label in enumerate(sorted(self.train[name].dropna().unique()))}
            codes = rows[name].astype(object).map(code_of).fillna(-1).astype(int)
            return pd.Series(pd.Categorical.from_codes(codes, range(len(code_of))), rows.index)

        return pd.DataFrame({name: column(name) for name in rows})


def load_table(args: argparse.Namespace, group: str, name: str) -> Split:
    import pandas as pd

    found = [] if args.data is None else list(args.data.rglob(f"{group}/{name}/columns.json"))
    if not found:
        raise SystemExit(f"this benchmark reads {group}/{name}/: give the folder above it as --data DIR")
    columns, train = json.loads(found[0].read_text()), pd.read_csv(found[0].with_name("train.csv.gz"))
    if args.split == "test":
        test = pd.read_csv(found[0].with_name("test.csv.gz"))
    else:
        is_held = np.random.default_rng(SEED).random(len(train)) < HELD_OUT_SHARE
        train, test = (train[rows].reset_index(drop=True) for rows in (~is_held, is_held))
    target = next(iter(columns["target"]), None)
    is_measured = target is not None and train[target].dtype.kind == "f"
    return Split(train, test, columns["numeric"] + [target] * is_measured, target)


def add_options(parser: argparse.ArgumentParser, names: Sequence[str], methods: Sequence[str]) -> None:
    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(names)}")
        return name

    add = parser.add_argument
    add("names", nargs="*", type=known, default=list(names), help=f"default: {', '.join(names)}")
    add("--methods", nargs="+", choices=methods, help="those to run (default: all)")
    add("--effort", choices=("low", "medium", "high"), default="medium", help="of spnmc's fits")
    add("--split", choices=("test", "valid"), default="test", help="valid holds out training rows instead")
    add("--again", action="store_true", help="replace the finished results of --methods, or else of spnmc")
    add("--table", action="store_true", help="fit nothing: print the results so far")


def gather(
    benchmark: str,
    args: argparse.Namespace,
    methods: Sequence[str],
    measure: Callable[[str, str], dict | None],
) -> Results:
    """Each method's result on each table: kept, published, or else measured if it was asked for."""
    results: Results = {method: {} for method in methods}
    for name in args.names:
        for method in methods:
            variant = f"{method}-{args.effort}" if method == "spnmc" else method
            key = f"{benchmark}/{args.split}/{name}-{variant.replace(' ', '-')}"
            if args.table or method not in (args.methods or methods):
                result = stored(key)
            else:
                again = args.again and method in (args.methods or ["spnmc"])
                result = cached(key, partial(measure, name, method), again)
                print(name, variant, result, flush=True)
            if result:
                results[method][name] = result
    with Path(__file__).with_name("published.csv").open() as file:
        for row in csv.DictReader(file):
            if row["benchmark"] == benchmark and row["table"] in args.names and args.split == "test":
                by_table = results.setdefault(row["method"], {})
                by_table.setdefault(row["table"], {})[row["measure"]] = float(row["value"])
    return {method: by_table for method, by_table in results.items() if by_table}


def measure_table(
    results: Results,
    names: Sequence[str],
    measure: str,
    form: str = ".3f",
    summaries: Mapping[str, Callable[[list[float]], float]] | None = None,
) -> str:
    """A row for each table, and a column for each method. A summary needs all the tables."""
    columns = {
        method: [by_table.get(name, {}).get(measure) for name in names]
        for method, by_table in results.items()
    }
    columns = {method: column for method, column in columns.items() if set(column) != {None}}
    rows = [[name, *(column[j] for column in columns.values())] for j, name in enumerate(names)]
    for title, summary in ({"mean": statistics.fmean} if summaries is None else summaries).items():
        rows.append([f"**{title}**", *(None if None in c else summary(c) for c in columns.values())])
    return table(
        ["table", *columns],
        [[row[0], *("" if x is None else f"{x:{form}}" for x in row[1:])] for row in rows],
    )


def against(results: Results, peer: str, measure: str) -> str:
    """How spnmc's figures compare with a peer's, where lower is better."""
    ours, theirs = results.get("spnmc", {}), results.get(peer, {})
    ratios = [ours[name][measure] / theirs[name][measure] for name in ours if name in theirs]
    if not ratios:
        return f"spnmc and {peer} have no result in common."
    return (
        f"spnmc's {measure} over {peer}: **{statistics.geometric_mean(ratios):.3f}** in geometric mean; "
        f"lower on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}."
    )
