"""Which moves follow each pass over the rows. That depends on the settings and the table's shape alone."""

from __future__ import annotations

import numpy as np

from spnmc.run.priors import given_concentration, given_leaf_prior
from spnmc.run.settings import Settings
from spnmc.sampling.moves.columns import move_columns
from spnmc.sampling.moves.joint_priors import resample_joint_priors
from spnmc.sampling.moves.leaf_priors import LeafPriors
from spnmc.sampling.moves.weights import resample_weights
from spnmc.sampling.seating import Seating

COLUMN_MOVES_EVERY, DISCRETE_PRIORS_EVERY = 16, 4  # sweeps
MOST_CELLS_MOVED = 2 * 10**8  # a column move cannot be interrupted, and beyond this would delay a stop


class MovesBetweenPasses:
    """It holds nothing of the chain's state, so a resumed chain makes a new one."""

    def __init__(self, seating: Seating, settings: Settings) -> None:
        self._seating, self._settings = seating, settings
        size = seating.cells.n_rows * seating.cells.n_columns
        self._moves_columns = settings.partitions == "learned" and size <= MOST_CELLS_MOVED
        self._has_joint_leaves = seating.is_joint.any()
        self._leaf_priors = LeafPriors(seating, np.isnan(given_leaf_prior(seating.columns, settings)))
        self._infers_alpha, self._infers_gamma = self._infers("alpha"), self._infers("gamma")

    def run(self, sweep: int) -> None:
        """After the pass of that sweep, counted from 1."""
        seating, settings = self._seating, self._settings
        if self._moves_columns and sweep % COLUMN_MOVES_EVERY == 1:
            move_columns(seating, 4, settings.alpha, settings.gamma if settings.model == "dag" else None)
        self._leaf_priors.resample(2 * (sweep % DISCRETE_PRIORS_EVERY == 1), 1)
        if self._has_joint_leaves:
            resample_joint_priors(seating)
        resample_weights(seating, self._infers_alpha, self._infers_gamma)

    def _infers(self, name: str) -> np.ndarray | bool:
        net, has_regions = self._seating.net, self._settings.regions is not None
        sizes = net.scope_size[: net.n_scopes if has_regions else 1]
        inferred = np.isnan(given_concentration(self._settings, name, sizes))
        return inferred if has_regions else bool(inferred[0])
