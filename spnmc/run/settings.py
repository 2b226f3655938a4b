"""Everything that a chain depends on, beside the data and its index."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spnmc.regions.graph import RegionGraph

MODELS = ("dag", "tree")
SAMPLERS = ("gibbs", "mh")
PARTITIONS = ("learned", "factorized", "random")
EFFORTS = ("low", "medium", "high")


@dataclass(frozen=True, eq=False)
class Settings:
    seed: int
    chains: int
    sweeps: int
    burn_in: int
    thin: int
    model: str = "dag"
    sampler: str = "gibbs"
    partitions: str = "learned"  # or "factorized", "random", or "regions" for the user's
    effort: str = "medium"
    regions: RegionGraph | None = None
    alpha: np.ndarray | None = None  # [columns + 1], by scope size; None if inferred
    gamma: np.ndarray | None = None
    leaf_prior: np.ndarray | None = None  # flat, as `CellLayout` lays it out; NaN where inferred
    batch_size: int | None = None  # None: by the number of rows
    recipe: dict[str, list[float]] | None = None  # what the pilot chose; None until it has run
    left_open: str = ""  # what of the schedule the pilot may still change: nothing, the "length" or "all"
    sharpened: bool = False  # whether queries read sharpened circuits: see `sharpening`
