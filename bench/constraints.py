"""Tables with hard constraints and a known distribution: how far is our held-out likelihood from the truth's?

Hidden variables form a random tree. Each is written as a one-hot group or as noisy copies of one bit,
and the columns are shuffled. The gap estimates the Kullback-Leibler divergence, in nats per row.
"""

from __future__ import annotations

import argparse
from typing import NamedTuple

import numpy as np

from bench.fits import mean_log_prob, timed_fit
from bench.markdown import publish, table


class Variable(NamedTuple):
    n_columns: int
    noise: float | None = None  # the chance that a copy is flipped; None for a one-hot group

    def emission(self) -> np.ndarray:
        """[values, columns]: the chance of a 1."""
        if self.noise is None:
            return np.eye(self.n_columns)
        return np.repeat([[self.noise], [1 - self.noise]], self.n_columns, axis=1)


def one_hot(*sizes: int) -> list[Variable]:
    return [Variable(size) for size in sizes]


def copies(noise: float, *sizes: int) -> list[Variable]:
    return [Variable(size, noise) for size in sizes]


TABLES = {
    "one-hot, 3 to 6": one_hot(3, 4, 5, 6) * 5,
    "one-hot, 3 to 30": one_hot(3, 5, 8, 12, 20, 30) * 2,
    "copies, 1% noise": copies(0.01, 2, 3, 5, 10) * 5,
    "copies, 0.1% noise": copies(0.001, 2, 3, 5, 10) * 5,
    "mixed": (one_hot(3, 8, 20) + copies(0.01, 2, 6) + copies(0.001, 4) + copies(0.0, 1, 1, 1)) * 2,
}


def constrained_table(variables: list[Variable], n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Binary rows, and the true log-probability of each."""
    rng = np.random.default_rng(seed)
    emissions = [variables[place].emission() for place in rng.permutation(len(variables))]
    # Node 0 is a root with one value and no columns.
    values, blocks, links = [np.zeros(n_rows, int)], [], []
    beliefs = [np.ones((n_rows, 1))]
    for emission in emissions:
        parent = rng.integers(min(1, len(values) - 1), len(values))
        n_values = len(emission)
        transition = 0.9 * rng.dirichlet(np.full(n_values, 0.5), beliefs[parent].shape[1]) + 0.1 / n_values
        values.append(rng.multinomial(1, transition[values[parent]]).argmax(axis=1))
        blocks.append(rng.random((n_rows, emission.shape[1])) < emission[values[-1]])
        beliefs.append(np.where(blocks[-1][:, None], emission, 1 - emission).prod(axis=2))
        links.append((parent, transition))
    for node, (parent, transition) in reversed(list(enumerate(links, 1))):
        beliefs[parent] *= beliefs[node] @ transition.T
    return rng.permutation(np.hstack(blocks), axis=1).astype(np.uint8), np.log(beliefs[0][:, 0])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=int, default=5000, help="for training; as many are held out")
    parser.add_argument("--effort", default="medium", choices=["low", "medium", "high"])
    parser.add_argument("--seed", type=int, default=0, help="of the tables")


def run(args: argparse.Namespace) -> None:
    lines = []
    for name, variables in TABLES.items():
        rows, log_prob = constrained_table(variables, 2 * args.rows, args.seed)
        posterior, seconds = timed_fit(rows[: args.rows], effort=args.effort)
        truth, ours = log_prob[args.rows :].mean(), mean_log_prob(posterior, rows[args.rows :])
        figures = (f"{figure:.3f}" for figure in (truth, ours, truth - ours))
        lines.append([name, rows.shape[1], *figures, f"{seconds:.1f}"])
    publish("constraints", table(["table", "columns", "truth", "spnmc", "gap", "CPU s"], lines))
