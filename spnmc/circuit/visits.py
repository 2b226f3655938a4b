"""Rows as the products that they visit, from which come their similarity and their clusters."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.mixture import Mixture
from spnmc.circuit.workspace import Workspace, padded
from spnmc.kernels.base.struct import CHUNK, LANES
from spnmc.kernels.queries import visits as kernels
from spnmc.kernels.queries.visits import Factors, Visits
from spnmc.network.workspace import table_of
from spnmc.support.arrays import offsets


class Products:
    """Those of all a mixture's circuits. Each has the `weight` of its circuit, times that of its own cells.

    The weights of the cells total 1, and so do a row's flows times the weights of their products.
    """

    def __init__(self, mixture: Mixture, cell_weights: np.ndarray) -> None:
        self.mixture, self.is_wanted, weights = mixture, cell_weights > 0, []
        self.most_visited = 0  # by the paths of one row
        for index, weight in enumerate(mixture.weights):
            arrays = mixture.circuit(index).arrays
            reached = np.append(0, np.cumsum(cell_weights[arrays.partition_column]))
            weights.append(weight * np.diff(reached[arrays.partition_column_start])[arrays.product_partition])
            self.most_visited += min(arrays.n_scopes, int(self.is_wanted.sum()))
        self.start, self.weight = offsets(np.array([len(own) for own in weights])), np.concatenate(weights)

    def visit(self, cells: Cells, threads: int | None, **fields: object) -> None:
        table = table_of(cells)

        def work(rows: range, space: Workspace) -> None:
            visits = Visits(**fields)
            for ensemble in self.mixture.ensembles():
                flows = space.fit_flows(ensemble.most, self.is_wanted)
                visits.product_start = self.start[ensemble.first :]
                for first, last in space.calls(ensemble, table, rows, keeps_sums=True):
                    kernels.visit(ensemble.arrays, space.tiles, space.values, flows, visits, first, last)

        self.mixture.share_rows(work, cells.n_rows, threads)

    def _totals(
        self, task: int, cells: Cells, figures: np.ndarray, width: int, threads: int | None
    ) -> np.ndarray:
        totals = np.zeros((padded(cells.n_rows) // LANES, width, LANES), np.float32)
        self.visit(cells, threads, task=task, width=width, figure=figures, total=totals)
        return totals.transpose(0, 2, 1).reshape(-1, width)[: cells.n_rows]

    def project(self, cells: Cells, figures: np.ndarray, threads: int | None = None) -> np.ndarray:
        """[rows, k]: the rows' flows times these [products, k]."""
        return self._totals(kernels.PROJECT, cells, figures, figures.shape[1], threads)

    def profile(self, row: Cells) -> np.ndarray:
        """[products, (weight, flow)] of one row."""
        profile = np.zeros((len(self.weight), 2), np.float32)
        profile[:, 0] = self.weight
        self.visit(row, 1, task=kernels.COPY, figure=profile)
        return profile

    def overlap(self, cells: Cells, profile: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Of each row with the row of the profile: the sum of weight * min(flow, its flow), from 0 to 1."""
        return self._totals(kernels.OVERLAP, cells, profile, 1, threads)[:, 0].clip(0, 1)


class FlowMatrix:
    """The sparse [rows, products] of some rows' flows. It multiplies up to CHUNK columns at once."""

    def __init__(self, products: Products, cells: Cells, threads: int | None) -> None:
        room, n_rows = int(products.most_visited / kernels.QUANTUM) + 1, cells.n_rows
        fields = {
            "room": room,
            "length": np.zeros(n_rows, np.int32),
            "product": np.empty(n_rows * room, np.int32),
            "flow": np.empty(n_rows * room, np.float32),
        }
        # Each row starts to pool from its own level, or the rounding would group rows that are alike.
        pooled = (np.random.default_rng(0).random(n_rows, np.float32) - np.float32(0.5)) * kernels.QUANTUM
        products.visit(cells, threads, task=kernels.LIST, pooled=pooled, **fields)
        self._lists, self.n_products = kernels.Lists(**fields), len(products.weight)

    def _factors(self, rows: np.ndarray) -> tuple[Factors, np.ndarray, np.ndarray]:
        by_row, by_product = (np.zeros((n, CHUNK), np.float32) for n in (len(rows), self.n_products))
        return Factors(n_rows=len(rows), row=rows, by_row=by_row, by_product=by_product), by_row, by_product

    def to_products(self, rows: np.ndarray, figures: np.ndarray) -> np.ndarray:
        """flows[rows]' @ figures"""
        factors, by_row, by_product = self._factors(rows)
        by_row[:, : figures.shape[1]] = figures
        kernels.add_to_products(self._lists, factors)
        return by_product[:, : figures.shape[1]]

    def to_rows(self, rows: np.ndarray, figures: np.ndarray) -> np.ndarray:
        """flows[rows] @ figures"""
        factors, by_row, by_product = self._factors(rows)
        by_product[:, : figures.shape[1]] = figures
        kernels.add_to_rows(self._lists, factors)
        return by_row[:, : figures.shape[1]]
