"""Exact posteriors, by summing over every way that the rows could share products.

A set of rows is a bitmask. A query is one more row, so a value is a list with one entry per query.
The cost is steepest for the DAG with random partitions. There, counting the query, stay within 6 rows
of 3 columns, 5 rows of 4, or 3 rows of 5.
"""

from collections import defaultdict
from functools import cache, cached_property, reduce
from math import exp, isnan, log
from operator import mul
from typing import NamedTuple

from .model import value_at
from .seating import clusterings, franchise, restaurant


class Posterior:
    """The exact posterior of `model` given `rows`, in which None or NaN is a missing cell."""

    def __init__(self, model, rows):
        self.model = model
        self.rows = _cells(rows, model)

    @cached_property
    def log_evidence(self):
        scale = sum(
            leaf.log_marginal([cell])
            for row in self.rows
            for leaf, cell in zip(self.model.leaves, row, strict=True)
            if cell is not None
        )
        return scale + log(self._total / len(self.model.priors))

    @cached_property
    def joint(self):
        """{(placing, number of distinct root products): probability}"""
        return {key: weight / self._total for key, weight in self._weights.items()}

    @property
    def root_products(self):
        """{number of distinct root products: probability}"""
        return self._marginal(1)

    @property
    def placings(self):
        """{each column's region: probability}, under `Learned`."""
        return self._marginal(0)

    def predictive(self, queries):
        """Each query's probability (or density) as the next row. Ask for all of them in one call."""
        sums = _Sums(self.model, self.rows, _cells(queries, self.model))
        values = [value for prior in self.model.priors.values() for _, value in sums.root_terms(prior)]
        return [sum(terms) / self._total for terms in zip(*values, strict=True)]

    @cached_property
    def _weights(self):
        sums = _Sums(self.model, self.rows, None)
        weights = defaultdict(float)
        for placing, prior in self.model.priors.items():
            for n_products, (weight,) in sums.root_terms(prior):
                weights[placing, n_products] += weight
        return weights

    @cached_property
    def _total(self):
        return sum(self._weights.values())

    def _marginal(self, axis):
        marginal = defaultdict(float)
        for key, probability in self.joint.items():
            marginal[key[axis]] += probability
        return dict(sorted(marginal.items()))


def table_probability(model, rows):
    """The prior probability (or density) of a whole table, rows in order."""
    return exp(Posterior(model, rows).log_evidence)


def _cells(rows, model):
    if any(len(row) != len(model.leaves) for row in rows):
        raise ValueError(f"every row needs {len(model.leaves)} cells")
    return [[None if cell is None or isnan(cell) else float(cell) for cell in row] for row in rows]


class _Region(NamedTuple):
    alpha: float
    gamma: float
    splits: tuple  # of (leaf columns, child regions' numbers, weight)
    reach: frozenset  # the numbers of this region and of all below it


class _Sums:
    """The memoised sums for one table and its queries. A sum node is a pair (region's number, rows)."""

    def __init__(self, model, rows, queries):
        self.model, self.rows, self.queries = model, rows, queries
        self.query_row = 1 << len(rows)
        self.all_rows = self.query_row - 1 if queries is None else 2 * self.query_row - 1
        self.one = [1.0] * (1 if queries is None else len(queries))
        self.regions = []
        self.numbers = {}
        # Caches of this object's own, unlike a decorator's, are freed with it.
        shared = (self.number, self.leaf, self.joint_leaf, self.products, self.linked)
        for method in (*shared, self.tree_node, self.tree_product, self.dag_nodes, self.dag_products):
            setattr(self, method.__name__, cache(method))

    def root_terms(self, prior):
        """For each clustering of the rows at the root: its size, and its joint probability with the data."""
        root = self.number(prior, self.model.root)
        alpha, gamma, *_ = self.regions[root]
        is_tree = self.model.kind == "tree"
        chances = restaurant(self.all_rows, alpha) if is_tree else franchise((self.all_rows,), alpha, gamma)
        for clusters, chance in zip(clusterings(self.all_rows), chances, strict=True):
            value = self.tree_products(root, clusters) if is_tree else self.dag_products(root, clusters, ())
            yield len(clusters), [chance * entry for entry in value]

    def number(self, prior, scope):
        """Children get lower numbers than their parents. Placings share the subtrees on which they agree."""
        splits = tuple(
            (columns, tuple(self.number(prior, child) for child in children), weight)
            for (columns, children), weight in prior.splits(scope)
        )
        if splits not in self.numbers:
            number = self.numbers[splits] = len(self.regions)
            below = (self.regions[child].reach for _, children, _ in splits for child in children)
            gamma = value_at(self.model.gamma, scope) if self.model.kind == "dag" else None
            reach = frozenset([number]).union(*below)
            self.regions.append(_Region(value_at(self.model.alpha, scope), gamma, splits, reach))
        return self.numbers[splits]

    def leaf(self, column, rows):
        """The leaf's likelihood, over that of its cells each alone, so that no unit underflows."""
        prior = self.model.leaves[column]
        cells = [row[column] for i, row in enumerate(self.rows) if rows >> i & 1 and row[column] is not None]
        ratio = exp(prior.log_marginal(cells) - sum(prior.log_marginal([cell]) for cell in cells))
        if not rows & self.query_row:
            return [ratio] * len(self.one)
        values = (query[column] for query in self.queries)
        return [ratio if value is None else ratio * prior.predictive(value, cells) for value in values]

    def joint_leaf(self, columns, rows):
        """The same for columns that share a leaf."""
        prior = self.model.joint[columns]
        own = [[row[column] for column in columns] for i, row in enumerate(self.rows) if rows >> i & 1]
        alone = sum(
            self.model.leaves[column].log_marginal([cell])
            for row in own
            for column, cell in zip(columns, row, strict=True)
            if cell is not None
        )
        if not rows & self.query_row:
            return [exp(prior.log_marginal(own) - alone)] * len(self.one)
        asked = ([query[column] for column in columns] for query in self.queries)
        return [exp(prior.log_marginal([*own, cells]) - alone) for cells in asked]

    def leaves(self, columns, rows):
        shared = next((group for group in self.model.joint if group[0] in columns), ())
        single = [self.leaf(column, rows) for column in columns if column not in shared]
        return [*single, self.joint_leaf(shared, rows)] if shared else single

    def products(self, region, rows):
        """For each split of a product with these rows: its prior times its leaves, and its sum nodes."""
        return [
            (
                _times([[weight] * len(self.one), *self.leaves(columns, rows)]),
                tuple((child, rows) for child in children),
            )
            for columns, children, weight in self.regions[region].splits
        ]

    def tree_node(self, region, rows):
        values = [self.tree_products(region, clusters) for clusters in clusterings(rows)]
        return _mix(restaurant(rows, self.regions[region].alpha), values)

    def tree_products(self, region, clusters):
        return _times([self.one, *(self.tree_product(region, rows) for rows in clusters)])

    def tree_product(self, region, rows):
        return _plus(
            _times([own, *(self.tree_node(*node) for node in nodes)])
            for own, nodes in self.products(region, rows)
        )

    def dag_nodes(self, nodes):
        """The probability of all that lies below these sum nodes, which are sorted."""
        parts = self.linked(frozenset(region for region, _ in nodes))
        if len(parts) != 1:
            values = [self.dag_nodes(tuple(node for node in nodes if node[0] in part)) for part in parts]
            return _times(values) if values else self.one
        # No other region leads to the highest, so all of its sum nodes are here.
        highest = nodes[-1][0]
        groups = tuple(rows for region, rows in nodes if region == highest)
        others = nodes[: -len(groups)]
        values = [self.dag_products(highest, clusters, others) for clusters in clusterings(sum(groups))]
        return _mix(franchise(groups, self.regions[highest].alpha, self.regions[highest].gamma), values)

    def dag_products(self, region, clusters, nodes):
        """The probability of one product of `region` per cluster, and of all below them and below `nodes`."""
        if not clusters:
            return self.dag_nodes(nodes)
        return _plus(
            map(mul, own, self.dag_products(region, clusters[1:], tuple(sorted(nodes + opened))))
            for own, opened in self.products(region, clusters[0])
        )

    def linked(self, regions):
        """The regions' reaches, merged where they meet. Different parts are independent."""
        parts = []
        for region in regions:
            reach = self.regions[region].reach
            met = [part for part in parts if part & reach]
            parts = [part for part in parts if not part & reach] + [reach.union(*met)]
        return parts


def _times(values):
    return reduce(lambda first, second: list(map(mul, first, second)), values)


def _plus(values):
    return list(map(sum, zip(*values, strict=True)))


def _mix(weights, values):
    return [sum(map(mul, weights, entries)) for entries in zip(*values, strict=True)]
