"""A real column that is only centred and scaled. Run files of format 1 have these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spnmc.columns.column import Cell
from spnmc.columns.ordered import Box, Ordered

_LARGEST_STANDARDISED = 1e15  # its square still fits a float32


@dataclass(frozen=True)
class Affine(Ordered):
    tag = "real"

    centre: float = 0.0  # z = (number - centre) / scale
    scale: float = 1.0
    resolution: float = 1.0  # of z
    whole: bool = False

    @property
    def is_whole(self) -> bool:
        return self.whole

    @property
    def step(self) -> float:
        return float(self.whole)

    @property
    def cells(self) -> tuple[Cell, ...]:
        return (Cell(resolution=self.resolution),)

    def encode(self, numbers: np.ndarray, place: np.ndarray | None = None) -> Sequence[np.ndarray]:
        with np.errstate(over="ignore"):
            return [
                ((numbers - self.centre) / self.scale).clip(-_LARGEST_STANDARDISED, _LARGEST_STANDARDISED)
            ]

    def log_jacobian(self, numbers: np.ndarray) -> float:
        return -math.log(self.scale)

    def curve(self, z: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * z

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        decimals = 0 if self.whole else 5 - math.floor(math.log10(self.scale))  # the rest is float32's noise
        return numbers.round(decimals) if abs(decimals) < 20 else numbers

    def _boxes_of_others(self, low: float, high: float) -> list[Box]:
        if self.whole:
            low, high = float(np.ceil(low)) - 0.5, float(np.floor(high)) + 0.5
        return super()._boxes_of_others(low, high) if low < high else []

    def z_through(self, numbers: np.ndarray) -> np.ndarray:
        return super().z_through(np.floor(numbers) + 0.5 if self.whole else numbers)

    def describe(self) -> str:
        return f"real, around {self.centre:.4g} with spread {self.scale:.3g}"

    def is_valid(self) -> bool:
        return math.isfinite(self.centre) and 0 < self.scale < math.inf and 0 < self.resolution < math.inf
