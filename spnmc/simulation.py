"""Draw an exchangeable table of 0 and 1 from the prior of either model."""

from __future__ import annotations

from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.columns.schema import Schema
from spnmc.errors import SpnmcError
from spnmc.kernels.mcmc.simulate import Simulated, simulate_rows
from spnmc.kernels.network.structs import NEEDS_ROOM, Rows, Walk
from spnmc.network.pools import grow, unpack
from spnmc.network.workspace import fit_rows, fit_walk
from spnmc.regions.graph import RegionGraph
from spnmc.run.options import Concentration, model_settings
from spnmc.run.priors import first_concentrations, prior_draw
from spnmc.support.arguments import whole_number
from spnmc.table.source import MAX_COLUMNS, MAX_ROWS, check_size

CELLS_PER_CALL = 2**16  # so that Ctrl-C is heard
JEFFREYS = 0.5


def simulate(
    n_rows: int,
    n_columns: int,
    model: str = "dag",
    partitions: Any = "learned",
    alpha: Concentration = None,
    gamma: Concentration = None,
    leaf_prior: Any = None,
    seed: int | None = None,
) -> np.ndarray:
    """A uint8 array [rows, columns]. The options are those of `fit`, but nothing is inferred.

    Unless given, `alpha` and `gamma` are 1 and a leaf's prior is Beta(1/2, 1/2). "learned" first draws a
    tree: the shuffled columns are dealt to regions of two or three, each below a random earlier region.
    """
    n_rows = whole_number("n_rows", n_rows, 0, MAX_ROWS)
    n_columns = whole_number("n_columns", n_columns, 1, MAX_COLUMNS)
    check_size(n_rows, n_columns)
    alpha, gamma = (1.0 if value is None else value for value in (alpha, gamma))
    settings = model_settings(Schema.binary(n_columns), model, partitions, alpha, gamma, leaf_prior, seed)
    rng = np.random.default_rng(settings.seed)
    graph = settings.regions or _graph(settings.partitions, n_columns, rng)
    given = np.full(2 * n_columns, np.nan) if settings.leaf_prior is None else settings.leaf_prior
    prior = prior_draw(graph, settings, n_columns, np.nan_to_num(given, nan=JEFFREYS))
    net = unpack(prior, CellLayout(n_columns, np.empty(0, np.int32), np.empty(0)), spare_paths=8)
    net.random_state = int(rng.integers(2**63))
    if graph is None:
        net.size_alpha, net.size_gamma = first_concentrations(settings, np.arange(n_columns + 1))
    rows = fit_rows(Rows(n_tiles=1), net)
    walk = fit_walk(Walk(is_blind=True), net, rows)
    try:
        simulated = Simulated(table=np.empty((n_rows, n_columns), np.uint8), cells=np.empty(n_columns))
        while walk.cursor < n_rows:
            walk.stop = min(walk.cursor + max(1, CELLS_PER_CALL // n_columns), n_rows)
            if simulate_rows(net, rows, walk, simulated) == NEEDS_ROOM:
                grow(net)
                fit_rows(rows, net)
    except MemoryError:
        raise SpnmcError(f"{n_rows:,} rows of {n_columns:,} columns do not fit in memory") from None
    return simulated.table


def _graph(partitions: str, n_columns: int, rng: np.random.Generator) -> RegionGraph | None:
    if partitions == "factorized" or n_columns == 1:
        return RegionGraph.factorized(n_columns)
    if partitions == "random":
        return None
    n_regions = -(-n_columns // 3)
    parent = np.append(-1, rng.integers(np.arange(1, n_regions)))
    return RegionGraph.from_tree(parent, rng.permutation(n_columns) % n_regions)
