"""A whole run at rest: what a run file holds, and what a posterior is made from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.columns.schema import Schema
from spnmc.kernels.network.structs import Draw
from spnmc.run.record import ChainRecord
from spnmc.run.settings import Settings


@dataclass(frozen=True, eq=False)
class Run:
    settings: Settings
    schema: Schema
    chains: tuple[ChainRecord, ...]  # by index; one task of a job array holds only some
    cells: Cells | None = None  # the training rows; None in a slim file
    valid: Cells | None = None
    weights: np.ndarray | None = None  # float64, one for each of `draws`, summing to 1; None if equal
    provenance: tuple[dict[str, Any], ...] = ()  # one JSON record for each fit, resume or merge
    folded: bool = False  # made for sharing: see `sharing.shared`

    @property
    def draws(self) -> list[Draw]:
        return [draw for chain in self.chains for draw in chain.draws]

    @property
    def has_soft_circuits(self) -> bool:
        return any(chain.soft for chain in self.chains)

    def circuits(self) -> tuple[list[Draw], np.ndarray | None]:
        """What queries read, and its weights: each chain's soft circuits or, if it has none, its draws."""
        if not self.has_soft_circuits:
            return self.draws, self.weights
        circuits, weights, first = list[Draw](), list[float](), 0
        for chain in (chain for chain in self.chains if chain.draws):
            n_draws, own = len(chain.draws), list(chain.soft.values()) or chain.draws
            share = n_draws if self.weights is None else self.weights[first : first + n_draws].sum()
            circuits += own
            weights += [share / len(own)] * len(own)
            first += n_draws
        return circuits, np.array(weights) / sum(weights)

    def without_soft_circuits(self) -> Run:
        return replace(self, chains=tuple(replace(chain, soft={}) for chain in self.chains))

    def exact(self) -> Run:
        """One whose queries read the draws as they are."""
        return replace(self.without_soft_circuits(), settings=replace(self.settings, sharpened=False))

    @property
    def is_exact(self) -> bool:
        return not (self.has_soft_circuits or self.settings.sharpened)

    @property
    def columns(self) -> CellLayout:
        return self.schema.layout
