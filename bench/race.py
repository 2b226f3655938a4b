"""Test log-likelihood against CPU time, beside two learners of deeprob-kit.

Ours is one ladder of separate, whole `fit` calls, the same for every data set. It stops at the first call
that reaches the better learner's likelihood, or that takes longer than that learner did. The learners'
results are kept under bench/results/ and reused; ours are measured anew.
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from bench import deeprob_peer, twenty
from bench.cache import cached, stored
from bench.data import IMAGES, TWENTY, data_set, load_split
from bench.fits import mean_log_prob, timed_fit
from bench.markdown import publish, table

LADDER = ({"chains": 1, "sweeps": 3}, *({"chains": chains} for chains in (1, 2, 4, 8, 16)))
WANTED_RATIO = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", type=data_set, default=TWENTY, help="default: all twenty")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--peers-only", action="store_true", help="fit the learners, and stop")
    only.add_argument("--table", action="store_true", help="fit nothing: print and plot the results so far")
    parser.add_argument("-o", "--output", type=Path, default=IMAGES / "race.png")


def peers_of(name: str) -> dict[str, dict]:
    return {
        learner: found for learner in deeprob_peer.LEARNERS if (found := stored(f"peers/{name}.{learner}"))
    }


def better_peer(name: str) -> dict | None:
    """None if neither has a result, or if one is yet to be run."""
    peers = peers_of(name)
    finished = [peer for peer in peers.values() if "test" in peer]
    is_complete = len(peers) == len(deeprob_peer.LEARNERS)
    return max(finished, key=lambda peer: peer["test"]) if finished and is_complete else None


def climb(directory: Path | None, name: str, peer: dict) -> dict:
    train, test, rungs = load_split(directory, name, "train"), load_split(directory, name, "test"), []
    for options in LADDER:
        posterior, seconds = timed_fit(train, effort="low", **options)
        rungs.append({"options": options, "cpu_seconds": seconds, "test": mean_log_prob(posterior, test)})
        if rungs[-1]["test"] >= peer["test"] or seconds > peer["cpu_seconds"]:
            break
    return {"rungs": rungs}


def rungs_of(name: str) -> list[dict]:
    return (stored(f"race/{name}") or {"rungs": []})["rungs"]


def time_ratio(name: str) -> float | None:
    """Our time to the better learner's likelihood, over its time. None if we did not get there."""
    peer, rungs = better_peer(name), rungs_of(name)
    if peer and rungs and rungs[-1]["test"] >= peer["test"]:
        return rungs[-1]["cpu_seconds"] / peer["cpu_seconds"]
    return None


def _cell(result: dict | None) -> str:
    if result is None:
        return ""
    if "failure" in result:
        return result["failure"].partition(":")[0]
    return f"{result['test']:.2f} ({result['cpu_seconds']:.2f})"


def report(names: list[str]) -> None:
    rows, wins, losses, unraced = [], [], [], []
    for name in names:
        rungs, ratio = rungs_of(name), time_ratio(name)
        outcome = "" if not rungs else "not reached" if ratio is None else f"{ratio:.2f}"
        call = ", ".join(f"{k}={v}" for k, v in rungs[-1]["options"].items()) if rungs else ""
        results = [*map(peers_of(name).get, deeprob_peer.LEARNERS), rungs[-1] if rungs else None]
        rows.append([name, *map(_cell, results), call, outcome])
        (unraced if not rungs else wins if ratio and ratio <= WANTED_RATIO else losses).append(name)
    learners = [f"{learner} (CPU s)" for learner in (*deeprob_peer.LEARNERS, "spnmc")]
    publish(
        "race",
        table(["data set", *learners, "its last call", "time ratio"], rows),
        "spnmc reaches the better learner's likelihood in at most half of its time "
        f"on {len(wins)} of {len(names)}."
        + (f" Not on {', '.join(losses)}." if losses else "")
        + (f" No race, for lack of a result: {', '.join(unraced)}." if unraced else ""),
    )


def _plot_one(axes, name: str) -> None:
    def draw(results: list[dict], score: str, style: str, label: str) -> None:
        if results:
            axes.plot(*zip(*((r["cpu_seconds"], r[score]) for r in results), strict=True), style, label=label)

    draw(rungs_of(name), "test", "C0.-", "spnmc, short fits")
    efforts = [found for effort in twenty.EFFORTS if (found := stored(twenty.key(name, effort)))]
    draw(efforts, "log_likelihood", "C2o:", "spnmc, low / medium / high")
    for learner, style in zip(deeprob_peer.LEARNERS, ("C1s", "C3^"), strict=True):
        peer = peers_of(name).get(learner, {})
        draw([peer] if "test" in peer else [], "test", style, f"deeprob-kit {learner}")
    if peer := better_peer(name):
        axes.axhline(peer["test"], color="0.7", linewidth=0.8, zorder=0)
    axes.set(title=name, xscale="log", xlim=(0.01, 1000))
    axes.ticklabel_format(axis="y", useOffset=False)


def plot(names: list[str], path: Path) -> None:
    from matplotlib.figure import Figure

    n_columns = min(len(names), 5)
    n_rows = -(-len(names) // n_columns)
    figure = Figure(figsize=(max(2.6 * n_columns, 9), 2 * n_rows + 1), layout="constrained")
    legend = {}
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(n_rows, n_columns, place)
        _plot_one(axes, name)
        legend |= {label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("CPU seconds of the fit")
    figure.supylabel("test log-likelihood, nats a row")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def run(args: argparse.Namespace) -> None:
    for name in () if args.table else args.names:
        for learner in deeprob_peer.LEARNERS:
            cached(f"peers/{name}.{learner}", partial(deeprob_peer.measure, args.data, name, learner))
        if not args.peers_only and (peer := better_peer(name)):
            cached(f"race/{name}", partial(climb, args.data, name, peer), again=True)
    report(args.names)
    if not args.peers_only:
        plot(args.names, args.output)
