"""Leaf priors, with their parameters integrated out.

Each gives the log marginal likelihood of a leaf's training cells, the predictive of one more cell, and
a draw of a leaf's cells from the prior.
"""

from dataclasses import dataclass
from math import exp, lgamma, log, log1p, pi, sqrt


class Dirichlet:
    """Cells are 0, 1, ..., with one pseudo-count each."""

    def __init__(self, pseudo_counts):
        self.pseudo_counts = tuple(pseudo_counts)
        self.total = sum(self.pseudo_counts)

    def log_marginal(self, cells):
        return sum(log(self.predictive(cell, cells[:seen])) for seen, cell in enumerate(cells))

    def predictive(self, value, cells):
        return (self.pseudo_counts[int(value)] + cells.count(value)) / (self.total + len(cells))

    def draw(self, n_cells, rng):
        """Polya's urn: copy an earlier cell, or take a value by the pseudo-counts."""
        cells = []
        for seen in range(n_cells):
            point = rng.random() * (seen + self.total)
            if point < seen:
                cells.append(cells[int(point)])
                continue
            point -= seen
            value = len(self.pseudo_counts) - 1
            while value and point >= self.pseudo_counts[value]:
                point -= self.pseudo_counts[value]
                value -= 1
            cells.append(value)
        return cells


class Beta(Dirichlet):
    """`a` is the pseudo-count of ones, and `b` of zeros."""

    def __init__(self, a, b):
        super().__init__((b, a))
        self.a, self.b = a, b


@dataclass(frozen=True)
class NormalInverseGamma:
    """s2 ~ InverseGamma(shape, rate) and mu ~ N(mean, s2 / kappa).

    A training cell's likelihood is N(x | mu, s2) exp(-resolution^2 / (24 s2)); a query's is N(x | mu, s2).
    """

    mean: float
    kappa: float
    shape: float
    rate: float
    resolution: float = 0.0

    def given(self, cells):
        """The posterior of mu and s2."""
        kappa = self.kappa + len(cells)
        mean = (self.kappa * self.mean + sum(cells)) / kappa
        squares = sum((cell - mean) ** 2 + self.resolution**2 / 12 for cell in cells)
        rate = self.rate + (squares + self.kappa * (mean - self.mean) ** 2) / 2
        return NormalInverseGamma(mean, kappa, self.shape + len(cells) / 2, rate)

    def log_normalizer(self):
        return lgamma(self.shape) - self.shape * log(self.rate) - log(self.kappa) / 2

    def log_marginal(self, cells):
        return self.given(cells).log_normalizer() - self.log_normalizer() - len(cells) / 2 * log(2 * pi)

    def predictive(self, value, cells):
        """Student's t with 2 * shape degrees of freedom."""
        posterior = self.given(cells)
        shape = posterior.shape
        spread = 2 * posterior.rate * (1 + 1 / posterior.kappa)
        log_kernel = -(shape + 0.5) * log1p((value - posterior.mean) ** 2 / spread)
        return exp(lgamma(shape + 0.5) - lgamma(shape) + log_kernel) / sqrt(pi * spread)

    def draw(self, n_cells, rng):
        if self.resolution:
            raise ValueError("with a resolution the likelihood is not normalised, so cells cannot be drawn")
        deviation = sqrt(self.rate / rng.gammavariate(self.shape, 1.0))
        centre = rng.gauss(self.mean, deviation / sqrt(self.kappa))
        return [rng.gauss(centre, deviation) for _ in range(n_cells)]
