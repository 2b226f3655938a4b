"""The validity rules of draws, checked on many at once. docs/format.md lists them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from spnmc.cells.layout import REAL_PARAMETERS, CellLayout
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import MOST_JOINT, Draw
from spnmc.network.draw import cross_counts, is_tree_model, joint_prior_start, partition_shape
from spnmc.network.joint import joint_leaves
from spnmc.support.arrays import offsets, segment_sums, stretches

SMALLEST, LARGEST = 1e-18, 1e18  # the product of two such parameters is still a float32
TOLERANCE = 1e-6  # on probabilities that sum to 1

_SAME_LENGTH = {
    "scope_size": ("scope_alpha", "scope_gamma", "scope_unused"),
    "partition_scope": ("partition_weight", "partition_n_columns", "partition_n_children"),
    "product_partition": ("product_count", "product_beta"),
    "edge_product": ("edge_count",),
}


def require(holds: object, problem: str) -> None:
    if not holds:
        raise SpnmcError(problem)


def within(values: np.ndarray, lowest: float, highest: float) -> bool:
    """False if any is NaN."""
    return not values.size or bool(values.min() >= lowest and values.max() <= highest)


def random_words(n: int) -> np.ndarray:
    """Unseeded, so that no file can be made to fool a sum of them. A valid one passes whatever they are."""
    return np.frombuffer(os.urandom(8 * n), np.uint64)


class Stack:
    """Draws end to end, their nodes numbered through. Making one checks them, rule by rule."""

    def __init__(self, draws: Sequence[Draw], columns: CellLayout, closed: bool) -> None:
        arrays = {name: [getattr(draw, name) for draw in draws] for name in Draw.FIELDS}
        self.lengths = {name: np.array(list(map(len, parts))) for name, parts in arrays.items()}
        self.all, self.columns = (
            Draw(**{name: np.concatenate(parts) for name, parts in arrays.items()}),
            columns,
        )
        for leader, names in _SAME_LENGTH.items():
            for name in names:
                self._require_length(name, self.lengths[leader])
        self._check_leaf_prior()
        self._check_scopes()
        self._check_partitions()
        self._check_products(closed)
        self._check_coverage()
        self._check_urns()
        self._check_leaves()
        self._check_moments()
        for draw in draws:
            _check_joint_leaves(draw, columns)

    def _require_length(self, name: str, expected: np.ndarray | int) -> None:
        require((self.lengths[name] == expected).all(), f"{name} has the wrong length")

    def _require_within(self, name: str, lowest: float, highest: float) -> None:
        require(within(getattr(self.all, name), lowest, highest), f"{name} is out of range")

    def _per_draw(self, values: np.ndarray, beside: str) -> np.ndarray:
        return segment_sums(values, self.lengths[beside])

    def _through_numbers(self, name: str, pool: str) -> np.ndarray:
        """An array that points into its own draw's pool, as numbers in the stack."""
        numbers, lengths, sizes = getattr(self.all, name), self.lengths[name], self.lengths[pool]
        highest = np.maximum.reduceat(numbers.view(np.uint32), offsets(lengths)[:-1][lengths > 0])
        require((highest < sizes[lengths > 0]).all(), f"{name} points out of bounds")
        return numbers + np.repeat(offsets(sizes)[:-1], lengths)

    def _check_leaf_prior(self) -> None:
        starts = self.columns.prior_start
        self._require_length("leaf_prior", starts[-1])
        self._require_within("leaf_prior", -LARGEST, LARGEST)
        means = np.arange(starts[self.columns.n_discrete], starts[-1], REAL_PARAMETERS)
        positives = np.delete(self.all.leaf_prior.reshape(-1, starts[-1]), means, axis=1)
        require(within(positives, SMALLEST, LARGEST), "leaf_prior is out of range")

    def _check_scopes(self) -> None:
        draw, n_scopes = self.all, self.lengths["scope_size"]
        require(n_scopes.all(), "scope_size is empty")
        self.roots = offsets(n_scopes)[:-1]
        require((draw.scope_size[self.roots] == self.columns.n_columns).all(), "the root lacks some columns")
        self._require_within("scope_size", 1, self.columns.n_columns)
        self._require_within("scope_alpha", SMALLEST, LARGEST)
        self._require_within("scope_unused", 0, 1 + TOLERANCE)
        self.in_tree = np.repeat(draw.scope_gamma[self.roots] == np.inf, n_scopes)
        require(
            (draw.scope_gamma[self.in_tree] == np.inf).all()
            and within(draw.scope_gamma[~self.in_tree], SMALLEST, LARGEST),
            "scope_gamma is out of range",
        )

    def _check_partitions(self) -> None:
        draw, n_columns = self.all, self.columns.n_columns
        self.partition_scope = self._through_numbers("partition_scope", "scope_size")
        require((np.diff(self.partition_scope) >= 0).all(), "partition_scope is out of order")
        self._require_within("partition_weight", 0, 1 + TOLERANCE)
        for name, sizes in (
            ("partition_column", "partition_n_columns"),
            ("partition_child", "partition_n_children"),
        ):
            self._require_within(sizes, 0, n_columns)
            self._require_length(name, self._per_draw(getattr(draw, sizes), sizes))
        self._require_within("partition_column", 0, n_columns - 1)
        keys = np.repeat(np.arange(len(self.partition_scope)) * n_columns, draw.partition_n_columns)
        require((np.diff(keys + draw.partition_column) > 0).all(), "partition_column is out of order")
        self.child = self._through_numbers("partition_child", "scope_size")
        size, child_size = draw.scope_size[self.partition_scope], draw.scope_size[self.child]
        require(
            (child_size < np.repeat(size, draw.partition_n_children)).all()
            and (
                draw.partition_n_columns + segment_sums(child_size, draw.partition_n_children) == size
            ).all(),
            "a partition's blocks do not add up to its scope's size",
        )
        n_parents = np.bincount(self.child, minlength=len(draw.scope_size))
        n_parents[self.roots] = 1
        require(n_parents.all(), "a scope is in no partition")

    def _check_products(self, closed: bool) -> None:
        draw, n_scopes = self.all, len(self.all.scope_size)
        self.product_partition = self._through_numbers("product_partition", "partition_scope")
        self.product_scope = self.partition_scope[self.product_partition]
        require((np.diff(self.product_scope) >= 0).all(), "product_partition is out of order")
        self._require_within("product_count", 1, np.inf)
        self._require_within("product_beta", 0, 1 + TOLERANCE)
        shared = np.bincount(self.product_scope, draw.product_beta, n_scopes)
        require(
            within(shared + draw.scope_unused - 1, -TOLERANCE, TOLERANCE) and not shared[self.in_tree].any(),
            "a scope's product_beta and scope_unused do not sum to 1",
        )
        total = np.bincount(self.partition_scope, draw.partition_weight, n_scopes)
        expected = 1 if closed else 0
        require(
            within(total - expected, -TOLERANCE * expected, TOLERANCE * expected),
            f"a scope's partition_weight does not sum to {expected}",
        )
        n_products = np.bincount(self.product_partition, minlength=len(self.partition_scope))
        require((n_products + draw.partition_weight).all(), "a partition has no weight and no product")

    def _check_coverage(self) -> None:
        """Every path meets each column once: give columns random words, and compare their sums."""
        draw, words = self.all, random_words(self.columns.n_columns)
        self.scope_word = np.zeros(len(draw.scope_size), np.uint64)
        self.scope_steps = np.ones(len(draw.scope_size), np.int64)
        # Partitions by size, so that children come first.
        sizes = draw.scope_size[self.partition_scope]
        order = np.argsort(sizes, kind="stable")
        scope, n_children = self.partition_scope[order], draw.partition_n_children[order]
        child = self.child[stretches(offsets(draw.partition_n_children)[order], n_children)]
        owner, first_child = np.repeat(np.arange(len(order)), n_children), offsets(n_children)
        word = segment_sums(words[draw.partition_column].view(np.int64), draw.partition_n_columns)
        word, steps = word.view(np.uint64)[order], np.ones(len(order), np.int64)
        for start, stop in pairwise(offsets(np.unique(sizes, return_counts=True)[1]).tolist()):
            entries = slice(first_child[start], first_child[stop])
            np.add.at(word, owner[entries], self.scope_word[child[entries]])
            np.add.at(steps, owner[entries], self.scope_steps[child[entries]])
            self.scope_word[scope[start:stop]] = word[start:stop]
            np.maximum.at(self.scope_steps, scope[start:stop], steps[start:stop])
        whole = words.sum()
        self.scope_word[self.roots] = whole
        require(
            (word == self.scope_word[scope]).all(), "a partition does not cover its scope's columns once each"
        )
        longest = self.columns.n_columns + self.columns.n_reals
        require(within(self.scope_steps, 1, longest), "a discrete column has a scope to itself")

    def _check_urns(self) -> None:
        draw = self.all
        n_children = draw.partition_n_children[self.product_partition]
        n_below = self._per_draw(n_children, "product_partition")
        self._require_length("urn_size", 1 + n_below)
        self._require_within("urn_size", 0, np.inf)
        self._require_length("edge_product", self._per_draw(draw.urn_size, "urn_size"))
        self._require_within("edge_count", 1, np.inf)
        product = self._through_numbers("edge_product", "product_partition")
        children = stretches(offsets(draw.partition_n_children)[self.product_partition], n_children)
        urn_scope = np.insert(self.child[children], offsets(n_below)[:-1], self.roots)
        # Each (urn, product of its scope) has a place of its own, and an urn's places lie together.
        first_product = offsets(np.bincount(self.product_scope, minlength=len(draw.scope_size)))
        first_place = offsets(np.diff(first_product)[urn_scope])
        place = product + np.repeat(first_place[:-1] - first_product[urn_scope], draw.urn_size)
        used = np.flatnonzero(draw.urn_size)
        starts = offsets(draw.urn_size)[used]
        require(
            (self.product_scope[product] == np.repeat(urn_scope, draw.urn_size)).all(),
            "an edge leads to a product of another scope",
        )
        place = place.astype(np.int32 if first_place[-1] < 2**31 else np.int64)
        place.sort()
        require((place[1:] != place[:-1]).all(), "an urn has two edges to one product")
        counts, totals = draw.edge_count.astype(np.int64), np.zeros(len(urn_scope), np.int64)
        totals[used] = np.add.reduceat(counts, starts)
        arrivals = np.zeros(len(self.product_scope), np.int64)
        np.add.at(arrivals, product, counts)
        owned = np.delete(totals, offsets(1 + n_below)[:-1])
        require(
            within(totals, 0, 2**31 - 1)
            and (owned == np.repeat(draw.product_count, n_children)).all()
            and (arrivals == draw.product_count).all(),
            "edge_count and product_count disagree",
        )
        is_tree = self.in_tree[self.roots]
        require(
            (self.lengths["edge_product"] == self.lengths["product_partition"])[is_tree].all(),
            "a product of the tree model has two parents",
        )

    def _check_leaves(self) -> None:
        draw, widths = self.all, self.columns.widths[self.all.partition_column]
        self.n_features = segment_sums(widths, draw.partition_n_columns)[self.product_partition]
        n_leaves, has_missing = (
            self._per_draw(self.n_features, "product_partition"),
            self.lengths["leaf_missing"] > 0,
        )
        self._require_length("leaf_count", n_leaves)
        self._require_length("leaf_missing", n_leaves * has_missing)
        self._require_within("leaf_count", 0, np.inf)
        self._require_within("leaf_missing", 0, np.inf)
        self.leaf_missing = np.zeros_like(draw.leaf_count)
        if has_missing.any():
            self.leaf_missing[np.repeat(has_missing, n_leaves)] = draw.leaf_missing
        observed = np.repeat(draw.product_count, self.n_features) - self.leaf_missing
        require((draw.leaf_count <= observed).all(), "a leaf counts more rows than its product")
        if len(self.columns.levels):
            entries = stretches(
                offsets(draw.partition_n_columns)[self.product_partition],
                draw.partition_n_columns[self.product_partition],
            )
            sizes = widths[entries][widths[entries] > 0]
            first = offsets(sizes)[:-1]
            require(
                (segment_sums(draw.leaf_count, sizes) == observed[first])[sizes > 1].all()
                and (np.repeat(observed[first], sizes) == observed).all(),
                "the levels of a categorical leaf do not add up to its product's rows",
            )

    def _check_moments(self) -> None:
        draw, is_real = self.all, self.all.partition_column >= self.columns.n_discrete
        self.n_reals = segment_sums(is_real, draw.partition_n_columns)[self.product_partition]
        self._require_length("leaf_moment", 3 * self._per_draw(self.n_reals, "product_partition"))
        moments = draw.leaf_moment.reshape(-1, 3)
        n, limit = moments[:, 0], moments[:, :1].clip(0, 2**31) * [LARGEST, LARGEST**2]
        require(
            ((n == n.round()) & (n >= 0) & (n <= np.repeat(draw.product_count, self.n_reals))).all()
            and (abs(moments[:, 1:]) <= limit).all(),
            "leaf_moment is out of range",
        )


def _check_joint_leaves(draw: Draw, layout: CellLayout) -> None:
    sizes = draw.partition_joint
    if not len(sizes):
        require(not len(draw.joint_prior) + len(draw.leaf_cross), "partition_joint is missing")
        return
    require(
        len(sizes) == len(draw.partition_scope) == len(draw.scope_size)
        and draw.partition_weight.all()
        and not is_tree_model(draw),
        "only the DAG on a tree of regions can have joint leaves",
    )
    require(
        sizes.any()
        and within(sizes[sizes != 0], 2, MOST_JOINT)
        and (sizes == partition_shape(draw, layout).n_reals)[sizes != 0].all(),
        "partition_joint is out of range",
    )
    require(
        (len(draw.joint_prior), len(draw.leaf_cross))
        == (joint_prior_start(draw)[-1], cross_counts(draw).sum())
        and within(draw.joint_prior, -LARGEST, LARGEST)
        and within(draw.leaf_cross, -(LARGEST**3), LARGEST**3),
        "joint_prior or leaf_cross is out of range",
    )
    for leaves in joint_leaves(draw, layout):
        kappa, nu, _, scale = leaves.prior
        require(
            kappa[0] >= SMALLEST
            and nu[0] >= len(leaves.cells) + 1
            and (scale == scale.mT).all()
            and (scale[0].diagonal() > 0).all(),
            "joint_prior is not a prior",
        )
