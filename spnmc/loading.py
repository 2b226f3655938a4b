"""`load`. It stands apart from `api`, so that a query does not import the sampler."""

from __future__ import annotations

import os

from spnmc.posterior.posterior import Posterior
from spnmc.run.early import scoreable
from spnmc.store import read_run


def load(path: str | os.PathLike[str], draws_only: bool = False) -> Posterior:
    """Open a run file, also one that is still being written. `draws_only` skips what queries do not need."""
    run = read_run(path, draws_only=draws_only)
    return Posterior(scoreable(read_run(path) if draws_only and not run.draws else run))
