"""A run's last step: soft circuits for its finished chains. Each depends only on a draw and the rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.softening import distinct_rows, softened
from spnmc.kernels.network.structs import Draw
from spnmc.network.soft import soft_draw
from spnmc.run.plan import CIRCUITS_PER_DRAW, has_soft_circuits
from spnmc.run.record import ChainRecord
from spnmc.run.settings import Settings
from spnmc.running.work import Ledger, Result
from spnmc.store.integrity.draws import SMALLEST

# Mixing many circuits smooths them, so each needs less of its prior: alpha * sqrt(UNSHARPENED / circuits).
UNSHARPENED, SHARPEST, LEAF_POWER = 6, 0.4, 0.4
BROAD_REGION = 12  # columns. They leave a row's path in little doubt, so its counts stay as noisy as a draw's


def softened_places(chain: ChainRecord, settings: Settings) -> list[int]:
    """Evenly spaced draws, up to the last. Chains take turns to have one more."""
    n_draws = len(chain.draws)
    each = n_draws * CIRCUITS_PER_DRAW[settings.effort]
    n = min(n_draws, max(1, math.floor((chain.index + 1) * each) - math.floor(chain.index * each)))
    return [(i + 1) * n_draws // n - 1 for i in range(n)]


def awaiting_softening(ledger: Ledger, cells: Cells, settings: Settings) -> list[Result]:
    results = ledger.results.values() if has_soft_circuits(cells, settings) else ()
    return [r for r in results if r.record.sweeps_done == settings.sweeps and not r.record.soft]


def soften_chains(
    ledger: Ledger, cells: Cells, settings: Settings, should_stop: Callable[[], bool], threads: int
) -> None:
    """A chain gets all of its soft circuits or, if stopped first, none."""
    if not (waiting := awaiting_softening(ledger, cells, settings)) or should_stop():
        return
    columns, rows = CellLayout.of(cells), distinct_rows(cells)

    def soften(result: Result) -> None:
        chain, soft = result.record, dict[int, Draw]()
        for place in softened_places(chain, settings):
            if should_stop() or not (found := softened(chain.draws[place], columns, rows, should_stop)):
                return
            is_broad = cells.n_columns >= BROAD_REGION * len(found.scope_size)
            alpha_factor, leaf_factor = (1, 1) if is_broad else _sharpening(len(chain.draws), settings)
            soft[place] = soft_draw(
                found,
                scope_alpha=(found.scope_alpha * alpha_factor).clip(SMALLEST),
                leaf_prior=(found.leaf_prior * leaf_factor).clip(SMALLEST),
            )
        ledger.enter(result._replace(record=replace(chain, soft=soft)))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(soften, waiting))


def _sharpening(n_draws: int, settings: Settings) -> tuple[float, float]:
    """The factors of alpha and of the leaves' prior. What the user gave stays as it is."""
    n_circuits = settings.chains * max(1, n_draws * CIRCUITS_PER_DRAW[settings.effort])
    factor = min(1.0, max(SHARPEST, math.sqrt(UNSHARPENED / n_circuits)))
    return (
        factor if settings.alpha is None else 1.0,
        factor**LEAF_POWER if settings.leaf_prior is None else 1.0,
    )
