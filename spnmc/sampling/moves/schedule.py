"""Which moves follow each pass over the rows. That depends on the settings and the table's shape alone."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.run.priors import given_concentration, given_leaf_prior
from spnmc.run.settings import Settings
from spnmc.sampling.moves.columns import move_columns
from spnmc.sampling.moves.groups import GroupMoves, can_move_groups
from spnmc.sampling.moves.joint_priors import resample_joint_priors
from spnmc.sampling.moves.leaf_priors import LeafPriors
from spnmc.sampling.moves.weights import resample_weights
from spnmc.sampling.seating import Seating

COLUMN_MOVES_EVERY, DISCRETE_PRIORS_EVERY = 16, 4  # sweeps
MOST_CELLS_MOVED = 2 * 10**8  # a column move cannot be interrupted, and beyond this would delay a stop
# In a table up to this size, a pass over the rows is cheap and it is the other moves that limit mixing.
MOST_CELLS_OF_A_SMALL_TABLE = 200_000
SMALL_TABLE_ROUNDS = 3  # of the discrete priors and of the weights, in every sweep
TABLE_TRIES = 6
ROWS_PER_ATTEMPT, CHEAP_ROWS = 24, 100  # to split or merge, in each region


def is_small(cells: Cells) -> bool:
    """A move of a group reads every level's count, where a row's move reads its own."""
    return bool(cells.n_rows * (cells.n_columns + cells.levels.sum() / 4) <= MOST_CELLS_OF_A_SMALL_TABLE)


class MovesBetweenPasses:
    """It holds nothing of the chain's state, so a resumed chain makes a new one."""

    def __init__(self, seating: Seating, settings: Settings) -> None:
        self._seating, self._settings = seating, settings
        size = seating.cells.n_rows * seating.cells.n_columns
        self._moves_columns = settings.partitions == "learned" and size <= MOST_CELLS_MOVED
        self._has_joint_leaves = seating.is_joint.any()
        self._leaf_priors = LeafPriors(seating, np.isnan(given_leaf_prior(seating.columns, settings)))
        self._is_small = is_small(seating.cells)
        self._groups = GroupMoves(seating) if self._is_small and can_move_groups(seating) else None
        self._infers_alpha, self._infers_gamma = self._infers("alpha"), self._infers("gamma")

    def run(self, sweep: int) -> None:
        """After the pass of that sweep, counted from 1."""
        seating, settings = self._seating, self._settings
        if self._moves_columns and sweep % COLUMN_MOVES_EVERY == 1:
            move_columns(seating, 4, settings.alpha, settings.gamma if settings.model == "dag" else None)
        if self._groups:
            self._groups.move_tables(TABLE_TRIES)
            self._groups.split_and_merge(1 + seating.cells.n_rows // ROWS_PER_ATTEMPT, CHEAP_ROWS)
        rounds = SMALL_TABLE_ROUNDS if self._is_small else 1
        self._leaf_priors.resample(rounds if self._is_small else 2 * (sweep % DISCRETE_PRIORS_EVERY == 1), 1)
        if self._has_joint_leaves:
            resample_joint_priors(seating)
        resample_weights(seating, self._infers_alpha, self._infers_gamma, rounds)

    def _infers(self, name: str) -> np.ndarray | bool:
        net, has_regions = self._seating.net, self._settings.regions is not None
        sizes = net.scope_size[: net.n_scopes if has_regions else 1]
        inferred = np.isnan(given_concentration(self._settings, name, sizes))
        return inferred if has_regions else bool(inferred[0])
