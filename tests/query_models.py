"""Small posteriors, and a float64 log-space evaluator of draws that shares no code with the kernels."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import spnmc

# Two partitions of the root, which share the scope {0, 1}.
GRAPH = {"partitions": [[[0, 1], [2, 3, 4]], [[[0, 1], 2], 3, 4]], "weights": [3, 1]}
MODELS = [
    (model, partitions)
    for model in ("dag", "tree")
    for partitions in ("learned", "factorized", "random", "graph")
]
BINARY_ROWS = np.array(list(itertools.product((0.0, 1.0), repeat=5)))


def quick_fit(table, **options):
    schedule = {"chains": 2, "sweeps": 5, "burn_in": 1, "thin": 2, "effort": "low", "seed": 3, "threads": 1}
    return spnmc.fit(table, **schedule | options)


@cache
def binary_posterior(model="dag", partitions="learned"):
    rng = np.random.default_rng(1)
    table = (rng.random((60, 5)) < np.where(rng.random((60, 1)) < 0.4, 0.85, 0.15)).astype(float)
    table[rng.random(table.shape) < 0.05] = np.nan
    partitions = GRAPH if partitions == "graph" else partitions
    return quick_fit(table, model=model, partitions=partitions, alpha=2.0)


def mixed_frame(n_rows=150):
    rng = np.random.default_rng(2)
    group = rng.integers(3, size=n_rows)
    frame = pd.DataFrame(
        {
            "size": 50 + 10 * group + rng.normal(0, 2, n_rows),
            "id": [f"row-{i}" for i in range(n_rows)],
            "colour": np.array(["red", "green", "blue"])[np.where(rng.random(n_rows) < 0.9, group, 0)],
            "ripe": (rng.random(n_rows) < 0.1 + 0.4 * group).astype(int),
            "mass": rng.normal(group, 1.0),
        }
    )
    frame.loc[::17, "colour"] = np.nan
    frame.loc[::13, "mass"] = np.nan
    return frame


@cache
def mixed_posterior(model="dag", partitions="learned"):
    return quick_fit(mixed_frame(), model=model, partitions=partitions)


def assert_fits(counts, probabilities):
    """A chi-square test, with the rare outcomes pooled."""
    expected = probabilities / probabilities.sum() * counts.sum()
    bucket = np.where(expected < 5, expected.argmin(), np.arange(len(expected)))
    counts, expected = np.bincount(bucket, counts), np.bincount(bucket, expected)
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-4


def row_numbers(rows):
    """Of binary rows, in the order of itertools.product."""
    return (np.asarray(rows) @ 2 ** np.arange(np.shape(rows)[1])[::-1]).astype(int)


def reference_log_prob(run, matrix, combine=logsumexp):
    """Of encoded rows. With `combine=np.max`, that of each row's best draw and path."""
    weights = np.full(len(run.draws), 1 / len(run.draws)) if run.weights is None else run.weights
    terms = [Reference(draw, run.columns, matrix, combine).root() for draw in run.draws]
    return combine(np.array(terms) + np.log(weights)[:, None], axis=0)


def _cut(array, sizes):
    return np.split(array, np.cumsum(sizes))[:-1]


class Reference:
    """Every sum node is written out over all the products of its scope."""

    def __init__(self, draw, columns, matrix, combine):
        self.draw, self.columns, self.matrix, self.combine = draw, columns, matrix.astype(float), combine
        self.own = _cut(draw.partition_column, draw.partition_n_columns)
        self.children = _cut(draw.partition_child, draw.partition_n_children)
        urns = zip(_cut(draw.edge_product, draw.urn_size), _cut(draw.edge_count, draw.urn_size), strict=True)
        urns = (dict(zip(*urn, strict=True)) for urn in urns)
        self.root_urn, self.leaves, self.urns = next(urns), [], []
        missing = iter(draw.leaf_missing if len(draw.leaf_missing) else 0 * draw.leaf_count)
        counts, moments = iter(draw.leaf_count), iter(draw.leaf_moment.reshape(-1, 3))
        self.joint = draw.partition_joint if len(draw.partition_joint) else 0 * draw.partition_scope
        self.joint_priors = _cut(draw.joint_prior, (2 + self.joint + self.joint**2) * (self.joint > 0))
        crosses = iter(draw.leaf_cross)
        for partition, n in zip(draw.product_partition, draw.product_count, strict=True):
            total = np.zeros(len(matrix))
            for column in self.independent(partition):
                seen = [(next(counts), n - next(missing)) for _ in range(columns.widths[column])]
                total += self.leaf(column, np.array(seen) if seen else next(moments))
            if size := self.joint[partition]:
                own, squares = np.array([next(moments) for _ in range(size)]), np.zeros((size, size))
                squares[np.triu_indices(size, 1)] = list(itertools.islice(crosses, size * (size - 1) // 2))
                total += self.joint_leaf(partition, n, own[:, 1], squares + squares.T + np.diag(own[:, 2]))
            self.leaves.append(total)
            self.urns.append([next(urns) for _ in self.children[partition]])
        self.product, self.template = cache(self._product), cache(self._template)

    def independent(self, partition):
        return self.own[partition][: len(self.own[partition]) - self.joint[partition]]

    def joint_leaf(self, partition, n=0, sums=0.0, squares=0.0):
        """The sub-block of the covariance, for each row's observed cells."""
        if not (size := self.joint[partition]):
            return 0.0
        (kappa, nu), mean, scale = np.split(self.joint_priors[partition], [2, 2 + size])
        average = sums / n if n else mean
        scatter = squares - n * np.outer(average, average)
        scale = (
            scale.reshape(size, size) + scatter + kappa * n / (kappa + n) * np.outer(*[average - mean] * 2)
        )
        dof, centre = nu + n - size + 1, (kappa * mean + sums) / (kappa + n)
        shape, x = scale * (kappa + n + 1) / ((kappa + n) * dof), self.matrix[:, self.own[partition][-size:]]
        logs = np.zeros(len(x))
        for seen in np.unique(~np.isnan(x), axis=0):
            if seen.any():
                rows = (np.isnan(x) != seen).all(axis=1)
                logs[rows] = stats.multivariate_t.logpdf(
                    x[rows][:, seen], centre[seen], shape[seen][:, seen], dof
                )
        return logs

    def leaf(self, column, seen=None):
        x, columns = self.matrix[:, column], self.columns
        prior = self.draw.leaf_prior[columns.prior_start[column] : columns.prior_start[column + 1]]
        if column >= columns.n_discrete:
            (mean, kappa, shape, rate), (n, total, squares) = prior, (0, 0, 0) if seen is None else seen
            average, blur = total / max(n, 1), columns.resolution[column - columns.n_discrete] ** 2 / 12
            rate += (
                squares - n * average**2 + n * blur + kappa * n / (kappa + n) * (average - mean) ** 2
            ) / 2
            mean, kappa, shape = (kappa * mean + total) / (kappa + n), kappa + n, shape + n / 2
            logs = stats.t.logpdf(x, 2 * shape, mean, np.sqrt(rate * (kappa + 1) / (shape * kappa)))
            return np.where(np.isnan(x), 0, logs)
        if column < columns.n_binary:
            weights = prior[::-1] + (0 if seen is None else np.array([seen[0, 1] - seen[0, 0], seen[0, 0]]))
        else:
            weights = prior + (0 if seen is None else seen[:, 0])
        return np.where(np.isnan(x), 0, np.log(weights / weights.sum())[np.nan_to_num(x).astype(int)])

    def _product(self, product):
        scopes = self.children[self.draw.product_partition[product]]
        return self.leaves[product] + sum(map(self.urn, scopes, self.urns[product]))

    def _template(self, partition):
        leaves = sum(map(self.leaf, self.independent(partition))) + self.joint_leaf(partition)
        return leaves + sum(self.urn(scope, {}) for scope in self.children[partition])

    def urn(self, scope, counts):
        draw, terms = self.draw, []
        alpha, in_scope = draw.scope_alpha[scope], draw.partition_scope == scope
        for product in np.flatnonzero(in_scope[draw.product_partition]):
            if weight := counts.get(product, 0) + alpha * draw.product_beta[product]:
                terms.append(np.log(weight) + self.product(product))
        for partition in np.flatnonzero(in_scope):
            if weight := alpha * draw.scope_unused[scope] * draw.partition_weight[partition]:
                terms.append(np.log(weight) + self.template(partition))
        return self.combine(terms, axis=0) - np.log(sum(counts.values()) + alpha)

    def root(self):
        return self.urn(0, self.root_urn)
