"""The memory that a run will need, against the memory that this process may have."""

from __future__ import annotations

import math
import os
import resource
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.errors import SpnmcError
from spnmc.kernels.base.disk_cache import is_compiled
from spnmc.kernels.mcmc.joint_priors import redraw_joint_priors
from spnmc.kernels.mcmc.leaf_priors import redraw_real_priors
from spnmc.kernels.mcmc.reassign import reassign_paths, reassign_pieces
from spnmc.kernels.mcmc.split_merge import split_and_merge
from spnmc.kernels.network.structs import MOST_JOINT
from spnmc.network.pools import MOST_CHUNKED_LEVELS
from spnmc.run import plan
from spnmc.run.settings import Settings
from spnmc.run.styles import Style, candidate_styles, style_of
from spnmc.sampling.moves.schedule import is_small
from spnmc.sampling.start.clusters import MOST_CELLS, MOST_CLUSTERS, MOST_PATTERNS, MOST_ROWS
from spnmc.support import cgroups

OWN_PAGES = Path("/proc/self/statm")
PROGRAM_BYTES = 200e6  # Python and its libraries, where the system does not say
KERNEL_BYTES, COMPILER_BYTES = 70e6, 320e6  # to load the kernels; and more if some must be compiled
EDGES = 5  # of a product
SAVED_BYTES, LIVE_BYTES = 24 + 8 * EDGES, 500 + 40 * EDGES  # of a product, without its leaves
# Times the leaves' saved bytes: floats beside counts, room to grow, and a column move's trial.
LIVE_LEAVES, LIVE_LONG_LEAVES = 10, 4
COUNTED_CHAINS = 256  # more have their styles in the same shares


class Footprint(NamedTuple):
    """The bytes of one chain."""

    draw: float
    paths: float
    working: float  # only while it runs


def _long_levels(cells: Cells) -> np.ndarray:
    return cells.levels[cells.levels > MOST_CHUNKED_LEVELS]


def _shape(cells: Cells, settings: Settings, style: Style) -> tuple[float, float]:
    """About how many steps a path has, and how many products a region. The data can double or halve those."""
    clusters = min(style.clusters * math.sqrt(cells.n_rows), style.most or MOST_CLUSTERS)
    products = 1.4 * clusters + 15 + min(cells.n_columns / 40, cells.n_rows / 3)  # wide rows open clusters
    if settings.partitions != "learned":
        return plan.path_width(cells, settings), products
    if style.patterns:
        repeating = 1 - len(_long_levels(cells)) / cells.n_columns
        products += repeating * min(style.most or MOST_PATTERNS, cells.n_rows / 30)
    n_reals = len(cells.resolution)
    return 1 + cells.n_columns / (1.2 * style.grain) + n_reals * style.mixtures, products


def _footprint(cells: Cells, settings: Settings, style: Style) -> Footprint:
    columns, (steps, products) = CellLayout.of(cells), _shape(cells, settings, style)
    count_bytes = 8 if cells.holes.shape[1] or cells.codes.min(initial=0) < 0 else 4
    pairs = columns.n_reals * min(columns.n_reals, MOST_JOINT) * bool(style.joint)
    leaves = count_bytes * columns.n_features + 24 * columns.n_reals + 4 * pairs
    long = count_bytes * int(_long_levels(cells).sum()) * (settings.partitions != "random")
    sample = min(cells.n_rows, MOST_ROWS, MOST_CELLS // cells.n_columns)
    start = sample * (4 * cells.n_columns + 8 * steps)
    return Footprint(
        products * (steps * SAVED_BYTES + leaves),
        2 * cells.n_rows * steps,
        start + products * (steps * LIVE_BYTES + LIVE_LEAVES * (leaves - long) + LIVE_LONG_LEAVES * long),
    )


def _with_styles(cells: Cells, settings: Settings, styles: dict[Style, float], n_running: int) -> float:
    n_draws, kept, running = (settings.sweeps - settings.burn_in) // settings.thin, 0.0, 0.0
    for style, n_chains in styles.items():
        draw, paths, working = _footprint(cells, settings, style)
        kept += n_chains * ((1 + n_draws) * draw + paths)
        # A running chain's state is held twice, live and as last saved; and one more while a copy is made.
        running = max(running, n_running * (working + paths) + draw + paths)
    return kept + running


def needed_bytes(cells: Cells, settings: Settings, n_chains: int, n_running: int) -> float:
    """The peak, with `n_running` of the chains at work in this process. Before the pilot, its least."""
    if settings.recipe is None:
        candidates = candidate_styles(cells, plan.EFFORT[settings.effort].work)
        choices = [{style: float(n_chains)} for style in candidates]
    else:
        counts = Counter(style_of(settings.recipe, index) for index in range(min(n_chains, COUNTED_CHAINS)))
        choices = [{style: n_chains * count / counts.total() for style, count in counts.items()}]
    growth = min(_with_styles(cells, settings, styles, n_running) for styles in choices)
    return _resident_bytes(cells) + KERNEL_BYTES + COMPILER_BYTES * _must_compile(cells, settings) + growth


def _must_compile(cells: Cells, settings: Settings) -> bool:
    """Judged by the largest kernel of each kind of table, since the others are compiled along with those."""
    on_tree = settings.partitions != "random" and (
        settings.regions is None or all(len(region.partitions) == 1 for region in settings.regions.regions)
    )
    is_needed = {
        reassign_pieces if on_tree and settings.sampler == "gibbs" else reassign_paths: True,
        split_and_merge: on_tree and settings.model == "dag" and is_small(cells),
        redraw_real_priors: len(cells.resolution) > 0,
        redraw_joint_priors: any((settings.recipe or {}).get("joint", ())),
    }
    return not all(is_compiled(kernel) for kernel, needed in is_needed.items() if needed)


def _resident_bytes(cells: Cells) -> float:
    """The program, the table and whatever else the user holds."""
    if OWN_PAGES.exists():
        return int(OWN_PAGES.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return PROGRAM_BYTES + sum(array.nbytes for array in (cells.ones, cells.holes, cells.codes, cells.reals))


def memory_limit() -> float:
    """The least of the machine's memory, the address-space limit, and the limits of all enclosing cgroups."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in (*limits, cgroups.memory_bytes()) if limit > 0)


def require_room(cells: Cells, settings: Settings, n_chains: int, n_running: int) -> None:
    needed, limit = needed_bytes(cells, settings, n_chains, n_running), memory_limit()
    if needed > limit:
        raise SpnmcError(
            f"this run needs about {needed / 1e9:,.2f} GB of memory "
            f"({cells.n_rows:,} rows, {n_chains:,} chains), but may have only {limit / 1e9:,.2f} GB: "
            "use fewer chains, threads, draws or rows"
        )
