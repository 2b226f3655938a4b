"""A chain at rest: what is saved, and what travels to and from a worker."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from spnmc.kernels.network.structs import Draw

# One value of each for every finished sweep.
TRACES = (
    "log_prob",  # mean over rows, each predicted without its batch; under MH, from its own path's leaves
    "acceptance",
    "products",
    "root_products",
    "alpha",  # geometric mean over scopes
    "gamma",  # the same; infinite in the tree model
)

# `ChainState.counters`. The pass in progress visits rows first + (offset + i * stride) % span.
COUNTERS = ("random_state", "batch_size", "first", "span", "offset", "stride", "cursor", "n_accepted")


@dataclass(frozen=True, eq=False)
class ChainState:
    network: Draw  # under random partitions not closed, so not a finite SPN
    paths: np.ndarray  # uint16 or int32 [rows, steps]: as `Seating.paths`
    counters: np.ndarray  # int64, named by COUNTERS; a span of 0 means between sweeps
    log_prob: np.ndarray  # float64 [1]: summed over the pass so far
    size_alpha: np.ndarray  # float64 [columns + 1] under random partitions, else empty
    size_gamma: np.ndarray
    # float32: what joint leaves count for their missing cells, row by row. Rows not yet seated may have none.
    fills: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))


@dataclass(frozen=True, eq=False)
class ChainRecord:
    index: int
    state: ChainState | None = None  # None until the chain has started, and in a slim file
    draws: tuple[Draw, ...] = ()
    trace: np.ndarray = field(default_factory=lambda: np.empty((0, len(TRACES))))  # float64 [sweeps, TRACES]
    soft: dict[int, Draw] = field(default_factory=dict)  # its soft circuits, by the places of their draws

    @property
    def sweeps_done(self) -> int:
        return len(self.trace)
