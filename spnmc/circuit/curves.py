"""What each real cell's z means to the user, so that means and deviations can be in the user's unit."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from spnmc.circuit.workspace import Ensemble
from spnmc.kernels.queries.curves import GRID_END, GRID_STEPS, RULES, CurveArrays

GRID = np.linspace(-GRID_END, GRID_END, GRID_STEPS + 1)
_Z_ITSELF = CurveArrays(rule=RULES)


class Curves:
    """`values` is [real cells, GRID]: each one's monotone curve, which goes on straight past both ends."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values = np.asarray(values, np.float64).reshape(-1, len(GRID))
        # Kernels hold float32, so they get each curve about its middle, in a unit near its own spread.
        self.origin = values[:, GRID_STEPS // 2]
        gaps = values - self.origin[:, None]
        self.unit = np.maximum(
            np.abs(gaps[:, np.abs(GRID) <= 2]).max(axis=1), np.abs(gaps).max(axis=1) * 1e-15
        )
        self.unit[self.unit == 0] = 1.0
        self._table = (gaps / self.unit[:, None]).astype(np.float32)
        self._arrays: WeakKeyDictionary[Ensemble, CurveArrays] = WeakKeyDictionary()

    def at(self, real: int, z: float) -> float:
        place = (z + GRID_END) * GRID_STEPS / (2 * GRID_END)
        knot = int(np.clip(place, 0, GRID_STEPS - 1))
        left, right = self.values[real, knot : knot + 2]
        return float(left + (right - left) * (place - knot))

    def arrays(self, ensemble: Ensemble) -> CurveArrays:
        """They remember the moments of each of the ensemble's leaves, once a query has needed them."""
        if (arrays := self._arrays.get(ensemble)) is None:
            memo = np.full(2 * ensemble.arrays.student_start[-1], np.nan, np.float32)
            arrays = CurveArrays(has_curves=True, curve=self._table, rule=RULES, memo=memo)
            self._arrays[ensemble] = arrays
        return arrays


def curve_arrays(curves: Curves | None, ensemble: Ensemble) -> CurveArrays:
    return _Z_ITSELF if curves is None else curves.arrays(ensemble)
