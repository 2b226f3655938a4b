"""Log-likelihood on the twenty density-estimation data sets, beside the published figures.

One thread, one seed and the same settings for every data set. `low` and `medium` see the training split
alone; `high` also gets the validation split as `valid=`, so its validation score is not held out. Each
result is a file under bench/results/. Finished ones are skipped, and several processes can share the work.
"""

from __future__ import annotations

import argparse
import csv
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.cache import cached, stored
from bench.data import TWENTY, data_set, load_split
from bench.fits import mean_log_prob, timed_fit
from bench.markdown import publish, table

EFFORTS = ("low", "medium", "high")
COMPRESSED_SHARE = 0.1
TITLES = {
    "baseline": "reference sampler",
    "id_spn": "ID-SPN",
    "hclt": "HCLT",
    "made": "MADE",
    "best_circuit": "best published circuit",
}


class Comparison(NamedTuple):
    ours: str  # an effort, or "compressed"
    targets: tuple[str, ...]
    slack: float = 0.0  # as a share of the target
    strictly: bool = False


COMPARISONS = (
    Comparison("medium", ("baseline",), 0.001),
    Comparison("medium", ("id_spn", "hclt")),
    Comparison("high", ("best_circuit",)),
    Comparison("high", ("made",)),
    Comparison("compressed", ("id_spn",), strictly=True),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", type=data_set, default=TWENTY, help="default: all twenty")
    parser.add_argument("--effort", nargs="+", choices=EFFORTS, default=EFFORTS)
    parser.add_argument("--split", choices=("test", "valid"), default="test", help="the rows to score")
    parser.add_argument("--again", action="store_true", help="replace finished results")
    parser.add_argument("--table", action="store_true", help="fit nothing: print the results so far")


def key(name: str, effort: str, split: str = "test") -> str:
    return f"twenty/{split}/{name}.{effort}"


def measure(directory: Path | None, name: str, effort: str, split: str) -> dict:
    train, scored = load_split(directory, name, "train"), load_split(directory, name, split)
    valid = load_split(directory, name, "valid") if effort == "high" else None
    posterior, seconds = timed_fit(train, effort=effort, valid=valid)
    result = {
        "log_likelihood": mean_log_prob(posterior, scored),
        "cpu_seconds": seconds,
        "chains": len(posterior.run.chains),
        "draws": len(posterior.run.draws),
        "edges": posterior.size,
    }
    if effort == "medium":
        small = posterior.compress(COMPRESSED_SHARE, threads=1)
        result["compressed"] = {"log_likelihood": mean_log_prob(small, scored), "edges": small.size}
    return result


def read_targets() -> dict[str, dict[str, dict[str, str]]]:
    """The records of targets.csv, by data set and target."""
    targets = defaultdict(dict)
    with Path(__file__).with_name("targets.csv").open(newline="") as file:
        for record in csv.DictReader(file):
            targets[record["dataset"]][record["target"]] = record
    return targets


def results_of(name: str, split: str) -> dict[str, dict]:
    results = {effort: result for effort in EFFORTS if (result := stored(key(name, effort, split)))}
    if "medium" in results:
        results["compressed"] = results["medium"]["compressed"]
    return results


def likelihood_table(results: dict[str, dict], targets: dict[str, dict], titles: dict[str, str]) -> str:
    def cells(name: str) -> list[str]:
        ours = [results[name].get(kind) for kind in (*EFFORTS, "compressed")]
        theirs = [targets[name].get(target) for target in titles]
        row = [f"{result['log_likelihood']:.2f}" if result else "" for result in ours]
        row += [f"{float(record['test_ll']):.2f}" if record else "" for record in theirs]
        return [name, *row, *([theirs[-1]["method"]] if titles else [])]

    header = ["data set", *EFFORTS, "medium, compressed", *titles.values(), *["its method"] * bool(titles)]
    return table(header, map(cells, results))


def cost_table(results: dict[str, dict]) -> str:
    def cells(name: str) -> list[str]:
        row = [name]
        for result in map(results[name].get, EFFORTS):
            formats = ("{cpu_seconds:.1f}", "{chains} / {draws}", "{edges:,}")
            row += [text.format(**result) if result else "" for text in formats]
        small = results[name].get("compressed")
        return [*row, f"{small['edges']:,}" if small else ""]

    header = [title for effort in EFFORTS for title in (f"{effort}: CPU s", "chains / draws", "edges")]
    return table(["data set", *header, "compressed: edges"], map(cells, results))


def verdict(comparison: Comparison, results: dict[str, dict], targets: dict[str, dict]) -> str:
    """How many data sets hold their own at two decimals, and which do not."""
    names = [name for name in TWENTY if all(target in targets[name] for target in comparison.targets)]
    absent = [name for name in names if comparison.ours not in results.get(name, {})]
    losses = []
    for name in (name for name in names if name not in absent):
        ours = round(results[name][comparison.ours]["log_likelihood"], 2)
        theirs = max(float(targets[name][target]["test_ll"]) for target in comparison.targets)
        bar = round(theirs * (1 + comparison.slack), 2)
        if ours < bar or (comparison.strictly and ours == bar):
            losses.append(f"{name} ({ours:.2f} against {theirs:.2f})")
    relation = f"within {comparison.slack:.1%} of or above" if comparison.slack else "at or above"
    return (
        f"- `{comparison.ours}` is {'above' if comparison.strictly else relation} "
        f"{' and '.join(TITLES[target] for target in comparison.targets)} "
        f"on {len(names) - len(absent) - len(losses)} of {len(names)}."
        + (f" Not on {', '.join(losses)}." if losses else "")
        + (f" Not run: {', '.join(absent)}." if absent else "")
    )


def report(names: list[str], split: str) -> None:
    """The published figures are of the test splits, so validation scores stand alone."""
    results, targets = {name: results_of(name, split) for name in names}, read_targets()
    titles, comparisons = (TITLES, COMPARISONS) if split == "test" else ({}, ())
    verdicts = "\n".join(verdict(comparison, results, targets) for comparison in comparisons)
    publish(f"twenty-{split}", likelihood_table(results, targets, titles), cost_table(results), verdicts)


def run(args: argparse.Namespace) -> None:
    if args.table:
        report(args.names, args.split)
        return
    for effort in args.effort:
        for name in args.names:
            fit = partial(measure, args.data, name, effort, args.split)
            result = cached(key(name, effort, args.split), fit, args.again)
            print(name, effort, result or "is being fitted by another process", flush=True)
