"""The joint leaves of a draw, as Normal-Inverse-Wishart distributions. Loads no Numba."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import cross_counts, joint_prior_start, joint_sizes, partition_shape
from spnmc.support.arrays import offsets


class Wishart(NamedTuple):
    """covariance ~ InverseWishart(nu, scale), and centre ~ Normal(mean, covariance / kappa).

    Every field has a first axis, of leaves.
    """

    kappa: np.ndarray
    nu: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def from_flat(cls, flat: np.ndarray, size: int) -> Wishart:
        """One partition's stretch of `joint_prior`."""
        return cls(flat[:1], flat[1:2], flat[None, 2 : 2 + size], flat[2 + size :].reshape(1, size, size))

    def flat(self) -> np.ndarray:
        return np.concatenate([field.ravel() for field in self])

    def given(self, n: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> Wishart:
        """The posteriors of one prior, after n rows with these sums of x and of x x'."""
        kappa = self.kappa + n
        mean = (self.kappa * self.mean + sums) / kappa[:, None]
        scatter = squares + self.kappa * outer(self.mean) - kappa[:, None, None] * outer(mean)
        return Wishart(kappa, self.nu + n, mean, self.scale + scatter)

    def student(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(dof, centre, spread) of the next row, whose density falls as 1 + r' inverse(spread) r."""
        return self.nu - self.mean.shape[1] + 1, self.mean, self.scale * (1 + 1 / self.kappa)[:, None, None]

    def gaussians(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A draw of each leaf's centre, and of the inverse of its covariance."""
        root = wishart_root(self.nu, self.scale, rng)
        noise = np.linalg.solve(root.mT, rng.standard_normal((*self.mean.shape, 1)))[:, :, 0]
        return self.mean + noise / np.sqrt(self.kappa)[:, None], root @ root.mT


def outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, :, None] * vectors[:, None, :]


def wishart_root(nu: np.ndarray, rate: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """R with R R' ~ Wishart(nu, inverse(rate)), for each first index, by Bartlett's decomposition."""
    diagonal = np.arange(rate.shape[1])
    bartlett = np.tril(rng.standard_normal(rate.shape), -1)
    bartlett[:, diagonal, diagonal] = np.sqrt(rng.chisquare(nu[:, None] - diagonal))
    return np.linalg.solve(np.linalg.cholesky(rate).mT, bartlett)


class JointLeaves(NamedTuple):
    """Those of one partition."""

    partition: int
    cells: np.ndarray
    products: np.ndarray
    prior: Wishart  # of one leaf, which is the template's
    n: np.ndarray  # [products]
    sums: np.ndarray  # [products, d]
    squares: np.ndarray  # [products, d, d]

    @property
    def posterior(self) -> Wishart:
        return self.prior.given(self.n, self.sums, self.squares)


def joint_leaves(draw: Draw, layout: CellLayout) -> Iterator[JointLeaves]:
    if not len(draw.partition_joint):
        return
    sizes, prior_start = joint_sizes(draw), joint_prior_start(draw)
    first_moment = offsets(partition_shape(draw, layout).n_reals[draw.product_partition])
    first_cross, last_cell = offsets(cross_counts(draw)), offsets(draw.partition_n_columns)[1:]
    for partition in np.flatnonzero(sizes).tolist():
        size, products = int(sizes[partition]), np.flatnonzero(draw.product_partition == partition)
        diagonal, (i, j) = np.arange(size), np.triu_indices(size, 1)
        moments = draw.leaf_moment.reshape(-1, 3)[first_moment[products, None] + diagonal]
        squares = np.empty((len(products), size, size))
        squares[:, i, j] = squares[:, j, i] = draw.leaf_cross[first_cross[products, None] + np.arange(len(i))]
        squares[:, diagonal, diagonal] = moments[:, :, 2]
        yield JointLeaves(
            partition,
            draw.partition_column[last_cell[partition] - size : last_cell[partition]],
            products,
            Wishart.from_flat(draw.joint_prior[prior_start[partition] : prior_start[partition + 1]], size),
            moments[:, 0, 0],
            moments[:, :, 1],
            squares,
        )
