"""Recount a network from its rows' paths, a block of rows at a time, with no help from the kernels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spnmc.cells.rows import Cells, unpack_bits
from spnmc.network.joint import joint_leaves
from spnmc.store.integrity.draws import Stack, random_words, require, within
from spnmc.support.arrays import offsets, stretches

CELLS_AT_ONCE = 2**18
FEWEST_ROWS_AT_ONCE = 32
MOMENT_TOLERANCE = 1e-8  # of the column's sum of squares: any of its rows may have passed through the leaf


class Steps(NamedTuple):
    """The steps of some paths, end to end; and beside them, of other paths through the same partitions."""

    product: np.ndarray  # [steps, paths side by side]
    path: np.ndarray  # [steps]: which of the paths laid end to end
    partition: np.ndarray  # [steps]


class Recount:
    """Leaves are counted. Edges are compared by the sum of urn word * product word, which needs no search."""

    def __init__(self, stack: Stack) -> None:
        draw, columns = stack.all, stack.columns
        self.stack, self.draw, self.columns = stack, draw, columns
        self.first_urn = 1 + offsets(draw.partition_n_children[draw.product_partition])
        self.first_leaf, self.first_real = offsets(stack.n_features), offsets(stack.n_reals)
        self.first_column = offsets(draw.partition_n_columns)
        self.leaves_before = offsets(columns.widths[draw.partition_column])
        self.reals_before = offsets(draw.partition_column >= columns.n_discrete)
        self.urn_word, self.product_word = (
            random_words(len(draw.urn_size)),
            random_words(len(draw.product_count)),
        )
        self.edge_sum = self.n_seated = 0
        self.count, self.missing = np.zeros_like(draw.leaf_count), np.zeros_like(draw.leaf_count)
        self.moments, self.squares = np.zeros((3, len(draw.leaf_moment) // 3)), np.ones(columns.n_reals)

    def check(self, paths: np.ndarray, cells: Cells) -> None:
        n_rows = max(FEWEST_ROWS_AT_ONCE, CELLS_AT_ONCE // self.columns.n_columns)
        for start in range(0, len(paths), n_rows):
            block = paths[start : start + n_rows]
            self._add(block, cells.take(slice(start, start + len(block))))
        self._compare()

    def _add(self, paths: np.ndarray, cells: Cells) -> None:
        require(within(paths, 0, len(self.product_word)), "a path points out of bounds")
        seated = paths[:, 0] > 0
        if not seated.all():
            require(not paths[~seated].any(), "a row that is not seated has a path")
            paths, cells = paths[seated], cells.take(seated)
        if len(paths):
            self.n_seated += len(paths)
            steps = self._steps(paths)
            self._add_edges(steps)
            self._add_cells(steps, cells)

    def _steps(self, paths: np.ndarray) -> Steps:
        """Side by side if they all take the same partitions, which is much faster; otherwise end to end."""
        length, partition_of = np.count_nonzero(paths[0]), self.draw.product_partition
        if paths[:, :length].all() and not paths[:, length:].any():
            product = np.subtract(paths[:, :length].T, 1, dtype=np.intp, order="C")
            partition = partition_of[product]
            if (partition == partition[:, :1]).all():
                return Steps(product, np.zeros(length, np.intp), partition[:, 0])
        taken = paths > 0
        require((taken[:, 1:] <= taken[:, :-1]).all(), "a path has a gap")
        product = paths[taken].astype(np.intp) - 1
        return Steps(
            product[:, None], np.repeat(np.arange(len(paths)), taken.sum(axis=1)), partition_of[product]
        )

    def _add_edges(self, steps: Steps) -> None:
        n_children = self.draw.partition_n_children[steps.partition]
        is_root = np.diff(steps.path, prepend=-1) > 0
        # In breadth-first order, the steps after a path's first are the children of its steps, in turn.
        parent = np.repeat(np.arange(len(n_children)), n_children)
        require(np.array_equal(steps.path[parent], steps.path[~is_root]), "a path has the wrong length")
        urn = np.zeros_like(steps.product)
        urn[~is_root] = self.first_urn[steps.product[parent]] + stretches(0 * n_children, n_children)[:, None]
        self.edge_sum += int(np.vdot(self.urn_word[urn], self.product_word[steps.product]))

    def _add_cells(self, steps: Steps, cells: Cells) -> None:
        n_binary, n_discrete = self.columns.n_binary, self.columns.n_discrete
        sizes, first = self.draw.partition_n_columns[steps.partition], self.first_column[steps.partition]
        step, entry = np.repeat(np.arange(len(sizes)), sizes), stretches(first, sizes)
        column = self.draw.partition_column[entry]

        def values(matrix: np.ndarray, chosen: np.ndarray, first_column: int) -> np.ndarray:
            flat = steps.path[step[chosen]] * matrix.shape[1] + column[chosen] - first_column
            return matrix.reshape(steps.product.shape[1], -1).T[flat].ravel()

        def places(product_start: np.ndarray, before: np.ndarray, chosen: np.ndarray) -> np.ndarray:
            found = product_start[steps.product][step[chosen]]
            found += (before[entry[chosen]] - before[first[step[chosen]]])[:, None]
            return found.ravel()

        if (chosen := column < n_binary).any():
            place = places(self.first_leaf, self.leaves_before, chosen)
            for counts, bits in ((self.count, cells.ones), (self.missing, cells.holes)):
                if bits.shape[1]:
                    np.add.at(
                        counts, place, values(unpack_bits(bits, n_binary), chosen, 0).astype(counts.dtype)
                    )
        if (chosen := (column >= n_binary) & (column < n_discrete)).any():
            place, code = (
                places(self.first_leaf, self.leaves_before, chosen),
                values(cells.codes, chosen, n_binary),
            )
            np.add.at(self.count, place + np.maximum(code, 0), (code >= 0).astype(self.count.dtype))
        if (chosen := column >= n_discrete).any():
            place, x = (
                places(self.first_real, self.reals_before, chosen),
                values(cells.reals, chosen, n_discrete),
            )
            known = ~np.isnan(x)
            x = np.where(known, x, 0).astype(np.float64)
            for moment, terms in zip(self.moments, (known.astype(np.float64), x, x * x), strict=True):
                np.add.at(moment, place, terms)
            self.squares += np.nansum(np.square(cells.reals, dtype=np.float64), axis=0)

    def _compare(self) -> None:
        """The products' counts, and the missing cells of categorical leaves, follow by a draw's own rules."""
        draw, columns = self.draw, self.columns
        edge_words = np.repeat(self.urn_word, draw.urn_size) * self.product_word[draw.edge_product]
        require(
            int(np.vdot(edge_words, draw.edge_count.astype(np.uint64))) == self.edge_sum % 2**64,
            "edge_count is not what the rows' paths give",
        )
        require(np.array_equal(self.count, draw.leaf_count), "leaf_count is not what the rows' paths give")
        partition = draw.product_partition
        column = draw.partition_column[
            stretches(self.first_column[partition], draw.partition_n_columns[partition])
        ]
        is_binary = np.repeat(column < columns.n_binary, columns.widths[column])
        require(
            np.array_equal(self.missing, self.stack.leaf_missing * is_binary),
            "leaf_missing is not what the rows' paths give",
        )
        squares = self.squares[column[column >= columns.n_discrete] - columns.n_discrete]
        slack = MOMENT_TOLERANCE * np.array([0 * squares, np.sqrt(squares * self.n_seated), squares])
        require(
            (abs(self.moments - draw.leaf_moment.reshape(-1, 3).T) <= slack).all(),
            "leaf_moment is not what the rows' paths give",
        )


def check_crosses(stack: Stack, paths: np.ndarray, reals: np.ndarray) -> None:
    """Of paths that are known to be valid: compare the squares of a random projection of the filled rows."""
    is_seated = paths[:, 0] > 0
    for leaves in joint_leaves(stack.all, stack.columns):
        direction = 1 + random_words(len(leaves.cells)) / 2.0**64
        own = reals[:, leaves.cells - stack.columns.n_discrete][is_seated]
        first = leaves.products[0] + 1 if len(leaves.products) else 0
        # Regions are numbered breadth first, as the steps of a path are.
        place = paths[is_seated, leaves.partition].astype(np.intp) - first
        require(within(place, 0, len(leaves.products) - 1), "the regions are out of order")
        counted = np.bincount(place, (own @ direction) ** 2, len(leaves.products))
        slack = MOMENT_TOLERANCE * len(direction) * (1 + np.square(own, dtype=np.float64).sum())
        require(
            (abs(counted - leaves.squares @ direction @ direction) <= slack).all(),
            "leaf_cross is not what the rows' paths give",
        )
