"""A leaf of several real columns, with its Gaussian integrated out, and missing cells by quadrature."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special, stats

NODES = 48  # for each missing cell


@dataclass(frozen=True, eq=False)
class NormalInverseWishart:
    """covariance ~ InverseWishart(nu, scale) and centre ~ N(mean, covariance / kappa)."""

    kappa: float
    nu: float
    mean: np.ndarray
    scale: np.ndarray

    def log_evidence(self, tables):
        """Of whole rows, [..., rows, columns]."""
        n, size = tables.shape[-2:]
        average = tables.mean(axis=-2, keepdims=True)
        gaps, shift = tables - average, average - self.mean
        scale = self.scale + gaps.mT @ gaps + self.kappa * n / (self.kappa + n) * shift.mT @ shift
        return (
            special.multigammaln((self.nu + n) / 2, size)
            - special.multigammaln(self.nu / 2, size)
            + (self.nu * np.linalg.slogdet(self.scale)[1] - (self.nu + n) * np.linalg.slogdet(scale)[1]) / 2
            + size / 2 * (np.log(self.kappa / (self.kappa + n)) - n * np.log(np.pi))
        )

    def log_marginal(self, rows):
        """Of rows in which None is missing. Each such cell is tan(angle), on a grid of angles."""
        table = np.array([row for row in rows if any(cell is not None for cell in row)], float)
        if not len(table):
            return 0.0
        is_missing, angles = np.isnan(table), ((np.arange(NODES) + 0.5) / NODES - 0.5) * np.pi
        grid = np.tan(np.array(list(product(angles, repeat=is_missing.sum()))))
        tables = np.repeat(table[None], len(grid), axis=0)
        tables[:, is_missing] = grid
        return special.logsumexp(
            self.log_evidence(tables) + np.log((1 + grid**2) * np.pi / NODES).sum(axis=1)
        )

    def draw(self, n_rows, rng):
        generator = np.random.default_rng(rng.getrandbits(63))
        covariance = stats.invwishart.rvs(self.nu, self.scale, random_state=generator)
        centre = generator.multivariate_normal(self.mean, covariance / self.kappa)
        return generator.multivariate_normal(centre, covariance, n_rows)
