"""Check everything that the kernels take on trust. Each check raises `SpnmcError`. Loads no Numba."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from spnmc.cells.layout import REAL_PARAMETERS, CellLayout
from spnmc.cells.rows import Cells, pack_bits
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import is_tree_model
from spnmc.network.fills import dequantised, filled_places, joint_reals
from spnmc.run.record import COUNTERS, ChainState
from spnmc.run.settings import EFFORTS, MODELS, PARTITIONS, SAMPLERS, Settings
from spnmc.run.styles import is_recipe
from spnmc.store.integrity.draws import LARGEST, SMALLEST, Stack, require, within
from spnmc.store.integrity.paths import Recount, check_crosses

STACK_VALUES = 2**19  # small draws are checked together, up to about this many edges and leaves
LARGEST_BATCH = 2**16

_LEAST = {"seed": 0, "chains": 1, "sweeps": 1, "burn_in": 0, "thin": 1}
_CHOICES = {
    "model": MODELS,
    "sampler": SAMPLERS,
    "partitions": (*PARTITIONS, "regions"),
    "effort": EFFORTS,
    "left_open": ("", "length", "all"),
}


def check_draw(draw: Draw, columns: CellLayout, closed: bool = True) -> None:
    """`closed` is False for a live network under random partitions, whose partitions have no weights."""
    Stack([draw], columns, closed)


def check_draws(draws: Sequence[Draw], columns: CellLayout) -> None:
    """`check_draw` on each, at a fraction of the cost if they are small."""
    start = size = 0
    for stop, draw in enumerate(draws, start=1):
        size += len(draw.edge_product) + len(draw.leaf_count) + len(draw.leaf_moment)
        if size >= STACK_VALUES or stop == len(draws):
            Stack(draws[start:stop], columns, closed=True)
            start, size = stop, 0


def check_state(state: ChainState, cells: Cells, settings: Settings) -> None:
    """Recount the network from the paths of its rows, which are the first of `cells`."""
    draw, paths, columns = state.network, state.paths, CellLayout.of(cells)
    is_open = settings.partitions == "random" and columns.n_columns > 1
    stack = Stack([draw], columns, closed=not is_open)
    n_scopes, n_partitions = len(draw.scope_size), len(draw.partition_scope)
    require(is_tree_model(draw) == (settings.model == "tree"), "the network is of another model than the run")
    require(
        within(draw.scope_unused, np.finfo(float).smallest_subnormal, np.inf), "scope_unused is out of range"
    )
    if is_open:
        require(
            within(draw.scope_size, 2, np.inf) and len(np.unique(stack.scope_word)) == n_scopes,
            "random partitions have a scope twice, or one of a single column",
        )
    else:
        regions = settings.regions.regions if settings.regions else ()
        listed = (len(regions), sum(len(region.partitions) for region in regions))
        require(
            draw.partition_weight.all()
            and (n_scopes, n_partitions) == (listed if regions else (n_scopes,) * 2),
            "the network's partitions are not those of the run",
        )
    _check_by_size(state, columns.n_columns + 1 if is_open else 0)
    longest = columns.n_columns + columns.n_reals
    require(
        paths.dtype in (np.uint16, np.int32)
        and paths.shape[1:] == (longest if is_open else min(n_scopes, longest),)
        and len(paths) <= cells.n_rows,
        "paths has the wrong type or shape",
    )
    is_joint = joint_reals(draw, columns)
    cells, holes = dequantised(cells, is_joint), filled_places(cells, is_joint)
    require(
        len(state.fills) <= len(holes) and within(state.fills, -LARGEST, LARGEST), "fills are out of range"
    )
    if len(holes):  # then the reals are a copy
        cells.reals.flat[holes] = np.pad(state.fills, (0, len(holes) - len(state.fills)))
    recount = Recount(stack)
    recount.check(paths, cells)
    check_crosses(stack, paths, cells.reals[: len(paths)])
    _check_counters(state, recount.n_seated)


def _check_by_size(state: ChainState, length: int) -> None:
    require(state.size_alpha.shape == state.size_gamma.shape == (length,), "size_alpha has the wrong length")
    lowest, highest = (np.inf, np.inf) if is_tree_model(state.network) else (SMALLEST, LARGEST)
    require(
        within(state.size_alpha[2:], SMALLEST, LARGEST) and within(state.size_gamma[2:], lowest, highest),
        "size_alpha or size_gamma is out of range",
    )


def _check_counters(state: ChainState, n_seated: int) -> None:
    require(state.counters.shape == (len(COUNTERS),) and state.log_prob.shape == (1,), "counters are missing")
    _, batch_size, first, span, offset, stride, cursor, n_accepted = state.counters.tolist()
    is_in_pass = (
        1 <= batch_size <= LARGEST_BATCH
        and (first, span) == (0, len(state.paths))
        and 0 <= offset < span
        and 1 <= stride <= span
        and math.gcd(stride, span) == 1
        and 0 <= n_accepted <= cursor <= n_seated
    )
    require(is_in_pass or not state.counters[1:].any(), "counters do not describe a pass over the rows")


def check_cells(cells: Cells) -> None:
    spare = ~pack_bits(np.ones((1, cells.n_binary), bool))[0]
    n_rows, n_words = cells.n_rows, len(spare)
    require(
        cells.ones.shape == (n_rows, n_words)
        and cells.holes.shape in ((n_rows, n_words), (n_rows, 0))
        and cells.codes.shape == (n_rows, len(cells.levels))
        and cells.reals.shape == (n_rows, len(cells.resolution))
        and n_rows < 2**31,
        "a table does not have the columns of the schema",
    )
    require(
        not any((bits[:, -1] & spare[-1]).any() for bits in (cells.ones, cells.holes) if bits.size)
        and not (cells.holes.size and (cells.ones & cells.holes).any())
        and cells.codes.min(initial=0) >= -1
        and (cells.codes.max(axis=0, initial=0) < cells.levels).all()
        and np.nanmin(cells.reals, initial=0) >= -LARGEST
        and np.nanmax(cells.reals, initial=0) <= LARGEST,
        "a table has a cell that its column cannot hold",
    )


def check_settings(settings: Settings, columns: CellLayout) -> None:
    batch_size, recipe = settings.batch_size, settings.recipe
    valid = {name: getattr(settings, name) in choices for name, choices in _CHOICES.items()}
    for name, least in _LEAST.items():
        valid[name] = type(getattr(settings, name)) is int and getattr(settings, name) >= least
    valid["batch_size"] = batch_size is None or (type(batch_size) is int and 1 <= batch_size <= LARGEST_BATCH)
    valid["regions"] = (settings.regions is not None) == (settings.partitions == "regions")
    valid["sharpened"] = type(settings.sharpened) is bool
    valid["recipe"] = recipe is None or is_recipe(recipe)
    starts = columns.prior_start
    means = np.arange(starts[columns.n_discrete], starts[-1], REAL_PARAMETERS)
    for name in ("alpha", "gamma"):
        valid[name] = _is_given_well(getattr(settings, name), columns.n_columns + 1, means[:0])
    valid["leaf_prior"] = _is_given_well(settings.leaf_prior, starts[-1], means)
    for name, is_valid in valid.items():
        require(is_valid, f"the setting {name} is not valid")


def _is_given_well(values: np.ndarray | None, length: int, signed: np.ndarray) -> bool:
    """NaN stands for an inferred value, and passes."""
    return values is None or (
        values.shape == (length,)
        and not (abs(values) > LARGEST).any()
        and not (np.delete(values, signed) < SMALLEST).any()
    )
