"""Geweke's joint-distribution test, as many short chains that each start from an exact draw of the prior.

A right move keeps the joint distribution of state and table, and so does redrawing the table. So every
statistic has the same mean at a chain's end as at its start, however slowly the move mixes, and the chains'
differences are independent.
"""

import random
from dataclasses import dataclass, replace
from math import asinh, isfinite, log

import numpy as np
from scipy import stats

from spnmc.cells.layout import CellLayout
from spnmc.kernels.mcmc import hyper, joint_priors
from spnmc.kernels.mcmc.leaf_priors import LARGEST, SMALLEST
from spnmc.sampling.moves import leaf_priors
from tests.exactness.states import cells_of, draw_state, flat_prior, read, seat, with_parameters
from tests.exactness.verdict import outliers
from tests.oracle import GammaPrior, Model, NormalInverseWishart, redraw_table

INFERRED = GammaPrior(hyper.SHAPE, hyper.RATE)
WILDEST_CELL = 1e4  # real columns reach the kernels standardised
MISSING_EVERY = 7  # cells, counted along the rows
JOINT_MISSING_EVERY = 5  # and two at a time, so that a joint leaf has several holes in one row


@dataclass
class Scenario:
    """A round is `repeats` times all the `moves`. The table is redrawn between rounds."""

    model: Model
    moves: list
    changes: str  # a statistic that the moves must often change, since doing nothing is also exact
    repeats: int = 1
    rounds: int = 1
    n_rows: int = 8
    n_chains: int = 700
    infers_leaves: bool = False  # then the model's leaves give only the columns' kinds

    def __post_init__(self):
        leaves = self.model.leaves
        columns = CellLayout.of(cells_of(leaves, [[None] * len(leaves)]))
        self.centre, self.spread, self.on_log = leaf_priors.hyperprior(columns)
        self.entry_kind = np.array([type(leaves[column]).__name__ for column in columns.prior_column])

    def run(self, seed=0):
        """The statistics whose mean moved, as {name: standard errors}."""
        rng, pairs = random.Random(seed), []
        while len(pairs) < self.n_chains:
            state = _with_holes(draw_state(self._draw_model(rng), self.n_rows, rng))
            if _is_tame(state):
                pairs.append((self.statistics(state), self.statistics(self._advance(state, rng))))
        names = list(pairs[0][0])
        gaps = np.array([[end[name] - start[name] for name in names] for start, end in pairs])
        assert np.mean(np.abs(gaps[:, names.index(self.changes)]) > 1e-9) > 0.1, "the moves change too little"
        return outliers(names, gaps)

    def _advance(self, state, rng):
        for round_ in range(self.rounds):
            if round_:
                paths = [[(product, state.products[product][1]) for product in path] for path in state.paths]
                redrawn = replace(state, table=redraw_table(paths, state.leaves, rng))
                redrawn = _with_holes(redrawn.with_joint_cells(rng))
                # Refusing a wild table is a Metropolis step on the joint distribution of tame ones.
                state = redrawn if _is_tame(redrawn) else state
            seating = seat(state, rng)
            for move in self.moves * self.repeats:
                move(seating, self.model)
            state = read(seating, state)
        return state

    def _draw_model(self, rng):
        if not self.infers_leaves:
            return self.model
        while True:
            position = self.centre + self.spread * [rng.gauss() for _ in self.centre]
            prior = np.where(self.on_log, np.exp(position), position)
            if ((prior > SMALLEST) & (prior < LARGEST))[self.on_log].all():
                joint = {columns: _draw_joint_prior(len(columns), rng) for columns in self.model.joint}
                return replace(self.model, leaves=with_parameters(self.model.leaves, prior), joint=joint)

    def statistics(self, state):
        found = _of_structure(state) | _of_leaves(state) | _of_joint_leaves(state)
        if self.infers_leaves:
            prior = flat_prior(state.leaves)
            scores = (np.log(prior, out=prior.copy(), where=self.on_log) - self.centre) / self.spread
            for kind in dict.fromkeys(self.entry_kind.tolist()):
                own = scores[self.entry_kind == kind]
                found |= {f"{kind} prior": own.sum(), f"{kind} prior squared": own @ own}
        return found


def _with_holes(state):
    width, (every, run) = len(state.leaves), (JOINT_MISSING_EVERY, 2) if state.joint else (MISSING_EVERY, 1)
    table = [
        [cell if (place * width + column) % every >= run else None for column, cell in enumerate(row)]
        for place, row in enumerate(state.table)
    ]
    holed = replace(state, table=table)
    return replace(
        holed, fills={(i, j): float(np.float32(state.table[i][j])) for i, j in holed.filled_cells()}
    )


def _draw_joint_prior(size, rng):
    generator = np.random.default_rng(rng.getrandbits(63))
    while True:
        position = generator.normal(joint_priors.CENTRE, joint_priors.SPREAD)
        if ((position > joint_priors.LEAST_LOG) & (position < joint_priors.MOST_LOG)).all():
            kappa, nu = np.exp(position) + np.array([0, size + 1])
            scale = nu * stats.wishart.rvs(size + 1, np.eye(size) / (size + 1), random_state=generator)
            return NormalInverseWishart(kappa, nu, generator.standard_normal(size), scale)


def _of_joint_leaves(state):
    found, rows_of = {}, state.rows_of()
    for columns, prior in state.joint.items():
        tables = [
            np.array(rows_of[p], float)[:, columns]
            for p, own in enumerate(state.products)
            if columns[0] in own[1]
        ]
        centres = np.array([table.mean(axis=0) for table in tables]) - prior.mean
        distances = (centres @ np.linalg.inv(prior.scale / prior.nu) * centres).sum(axis=1)
        terms = {
            "fit": asinh(sum(map(prior.log_evidence, tables))),
            "fit of the centres": log(distances.mean() / (1 + 1 / prior.kappa)),
            "log kappa": log(prior.kappa),
            "log nu": log(prior.nu),
            "mean squared": prior.mean @ prior.mean,
            "log determinant": np.linalg.slogdet(prior.scale / prior.nu)[1],
            "trace": np.trace(prior.scale / prior.nu),
            "fills": sum(asinh(fill) ** 2 for (_, column), fill in state.fills.items() if column in columns),
        }
        found |= {f"joint {columns} {name}": term for name, term in terms.items()}
    return found


def _is_tame(state):
    return all(abs(cell or 0) < WILDEST_CELL for row in state.table for cell in row)


def _of_leaves(state):
    """How well the paths and the priors fit the table, for each kind of column."""
    fits = dict.fromkeys((f"{type(leaf).__name__} fit" for leaf in state.leaves), 0.0)
    for product, rows in state.rows_of().items():
        for column in state.products[product][1]:
            leaf, cells = state.leaves[column], [row[column] for row in rows if row[column] is not None]
            fits[f"{type(leaf).__name__} fit"] += leaf.log_marginal(cells)
    return {name: asinh(fit) for name, fit in fits.items()}


def _of_structure(state):
    """Sums over the root, and over the scopes below it, of each variable and of pairs that depend."""
    urns, rows_of, root = state.urns(), state.rows_of(), next(iter(state.scopes))
    found = {
        "products": len(state.products),
        "edges": sum(map(len, urns.values())),
        "steps": sum(map(len, state.paths)),
        "root leaves": sum(len(state.products[path[0]][1]) for path in state.paths),
        "first column at the root": sum(0 in state.products[path[0]][1] for path in state.paths),
        "first and last row together": len(set(state.paths[0]) & set(state.paths[-1])),
    }
    by_scope = {scope: [] for scope in state.scopes}
    for product, (scope, _, _) in enumerate(state.products):
        by_scope[scope].append((state.beta[product], len(rows_of[product])))
    for scope, (alpha, gamma, unused) in state.scopes.items():
        products = by_scope[scope]
        terms = {
            "scope size": len(scope),
            "products": len(products),
            "products squared": len(products) ** 2,
            "singletons": sum(count == 1 for _, count in products),
            "counts squared": sum(count**2 for _, count in products),
            "log alpha": log(alpha),
            "log alpha squared": log(alpha) ** 2,
            "products over alpha": len(products) / (1 + alpha),
        }
        if isfinite(gamma):
            terms |= {
                "log gamma": log(gamma),
                "log gamma squared": log(gamma) ** 2,
                "products over gamma": len(products) / (1 + gamma),
                "unused mass": unused,
                "gamma times unused mass": gamma * unused,
                "gamma times log unused mass": asinh(gamma * log(unused)),
                "unused mass against gamma": abs(unused - gamma / (gamma + len(products))),
                "beta squared": sum(beta**2 for beta, _ in products),
                "beta times count": sum(beta * count for beta, count in products),
                "beta of singletons": sum(beta for beta, count in products if count == 1),
            }
        for name, term in terms.items():
            found[f"root {name}"] = found.get(f"root {name}", 0.0) + term * (scope == root)
            found[f"lower {name}"] = found.get(f"lower {name}", 0.0) + term * (scope != root)
    if len(state.by_size[0]):
        for name, values in zip(("alpha", "gamma"), state.by_size, strict=True):
            found[f"log {name} of every size"] = np.log(values[2:]).sum() if isfinite(values[2]) else 0.0
    return found
