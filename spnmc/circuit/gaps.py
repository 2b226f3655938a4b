"""Where some rows fall into two groups: by a walk over the products that they share.

The walk steps from a row to a product that it visits, and on to another row that visits that product.
Overlapping products let it pass, so clusters are what it seldom leaves. Its slowest modes place the rows on a
line, where clusters leave a gap. A continuum leaves none, however many products it is cut into.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spnmc.circuit.visits import FlowMatrix

N_MODES, LANCZOS_STEPS = 8, 12
PRIOR_VISITORS = 1.0  # added to each product's, so that a few stray rows make no slow mode
LEAST_ESCAPE = 0.03  # modes that decay more slowly than this count alike
GAP_WIDTH = 0.25  # of the distance between the two sides' means


class Walk:
    """Among these rows of the flows."""

    def __init__(self, flows: FlowMatrix, weights: np.ndarray, rows: np.ndarray) -> None:
        self.flows, self.rows = flows, rows
        visitors = flows.to_products(rows, np.ones((len(rows), 1)))
        self._scale = (weights[:, None] / (visitors + PRIOR_VISITORS)).astype(np.float32)

    def to_products(self, figures: np.ndarray) -> np.ndarray:
        """Each product's weight, times the mean of the figures of the rows that visit it."""
        return self.flows.to_products(self.rows, figures) * self._scale

    def step(self, figures: np.ndarray) -> np.ndarray:
        """What each row expects of the figures, one step on."""
        return self.flows.to_rows(self.rows, self.to_products(figures))

    def slow_modes(self, rng: np.random.Generator) -> np.ndarray:
        """[rows, modes]: eigenvectors by block Lanczos, each times the steps that it lasts."""
        n_rows = len(self.rows)
        basis, images = np.full((n_rows, 1), n_rows**-0.5), []
        block = self.step(rng.normal(size=(n_rows, N_MODES)))
        for _ in range(min(LANCZOS_STEPS, (n_rows - 1) // N_MODES)):
            block = block + 1e-6 * rng.normal(size=block.shape)  # few products may span less than a block
            for _ in range(2):
                block = block - basis @ (basis.T @ block)
            block = np.linalg.qr(block)[0]
            basis, block = np.hstack([basis, block]), self.step(block)
            images.append(block)
        kept, vectors = np.linalg.eigh(basis[:, 1:].T @ np.hstack(images))
        kept, vectors = kept[::-1][:N_MODES].clip(0, 1), vectors[:, ::-1][:, :N_MODES]
        return basis[:, 1:] @ vectors * (kept / (1 - kept + LEAST_ESCAPE))


class Gap(NamedTuple):
    place: float
    width: float
    crowding: float  # its rows over the smaller side's: 0.32 for a Gaussian, 0.25 for a uniform interval


def lines(points: np.ndarray) -> Iterator[np.ndarray]:
    """The points along a line between two means, with 0 halfway: by 2-means from each axis in turn."""
    tried: list[np.ndarray] = []
    for line in (points - points.mean(axis=0)).T:
        side = line > 0
        for _ in range(20):
            if side.all() or not side.any():
                break
            near, far = points[~side].mean(axis=0), points[side].mean(axis=0)
            line = (points - (near + far) / 2) @ (far - near)
            if np.array_equal(side, side := line > 0):
                break
        if side.any() and not side.all() and all(explained(side, other) < 0.9 for other in tried):
            tried.append(side)
            yield line


def widest_gap(line: np.ndarray, middle: float, fewest: float, doubted: float) -> Gap:
    """The emptiest stretch between the means on either side of `middle` that has `fewest` rows each way.

    It is taken to hold `doubted` more rows than it does, and two standard errors more, or chance would find
    gaps among few rows.
    """
    near, far, rising = line[line <= middle].mean(), line[line > middle].mean(), np.sort(line)
    places, width = np.linspace(near, far, 21)[4:-4], (far - near) * GAP_WIDTH
    before, below, after = np.searchsorted(rising, [places - width / 2, places, places + width / 2])
    smaller, inside = np.minimum(below, len(line) - below), after - before + 1
    inside = inside + 2 * np.sqrt(inside) + doubted
    crowding = np.where(smaller >= fewest, inside / np.maximum(smaller, 1), np.inf)
    emptiest = np.flatnonzero(crowding == crowding.min())
    return Gap(float(places[emptiest[len(emptiest) // 2]]), float(width), float(crowding.min()))


def explained(side: np.ndarray, levels: np.ndarray) -> float:
    """The share of a flag's variance that these levels explain."""
    counts, sums = np.bincount(levels), np.bincount(levels, side - side.mean())
    return float((sums**2 / np.maximum(counts, 1)).sum() / max(side.var() * len(side), 1e-9))
