"""Binary rows seated one at a time, under fixed hyperparameters, as in the paper's experiment."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from spnmc.regions.graph import RegionGraph
    from spnmc.sampling.seating import Seating

LEAF_PRIOR = 0.5


def empty_seating(
    rows: np.ndarray, model: str, concentration: float, seed: int, graph: RegionGraph | None = None
) -> Seating:
    """No row is seated yet. `concentration` is alpha and gamma. With no graph, the partitions are random."""
    from spnmc.cells.rows import Cells
    from spnmc.run.priors import first_concentrations, prior_draw
    from spnmc.run.settings import Settings
    from spnmc.sampling.seating import Seating

    n_columns = rows.shape[1]
    alpha = gamma = np.full(n_columns + 1, concentration)
    settings = Settings(seed, chains=1, sweeps=1, burn_in=0, thin=1, model=model, alpha=alpha, gamma=gamma)
    prior = prior_draw(graph, settings, n_columns, np.full(2 * n_columns, LEAF_PRIOR))
    random_state = int(np.random.default_rng(seed).integers(2**63))
    seating = Seating(Cells.from_matrix(rows), prior, None, random_state)
    if graph is None:
        by_size = first_concentrations(settings, np.arange(n_columns + 1))
        seating.net.size_alpha, seating.net.size_gamma = by_size
    return seating


def arrive(seating: Seating, rows: range, sampler: str) -> None:
    """Gibbs seats a row from its conditional; MH from the urns, and then updates it once. Then beta."""
    from spnmc.sampling.moves.weights import resample_weights

    if sampler == "gibbs":
        seating.sweep(1, rows=rows)
    else:
        for row in rows:
            for _ in ("seat", "update"):
                seating.sweep(1, blind=True, rows=range(row, row + 1))
    resample_weights(seating, infer_alpha=False, infer_gamma=False)
