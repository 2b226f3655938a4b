"""Evenly spaced rows of a table, kept as its slabs go by, on which relations between columns are found."""

from __future__ import annotations

import numpy as np

from spnmc.table.source import Slab
from spnmc.table.values import Coded, Values, objects

_CELLS, _MOST_ROWS, _FEWEST_ROWS = 2**21, 2**16, 2**9


class RowSample:
    def __init__(self, width: int) -> None:
        self._most = min(_MOST_ROWS, max(_FEWEST_ROWS, _CELLS // width))
        self._stride, self.n_seen = 1, 0
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray | list[np.ndarray]]] = []

    def add(self, slab: Slab) -> None:
        counted = np.arange(self.n_seen, self.n_seen + len(slab.row_numbers))
        self.n_seen += len(counted)
        while self.n_seen > self._stride * self._most:
            self._stride *= 3  # odd, so as not to follow alternating rows
            self._parts = [self._thinned(*part) for part in self._parts]
        self._parts.append(self._thinned(counted, np.asarray(slab.row_numbers), slab.values))

    def _thinned(self, counted: np.ndarray, numbers: np.ndarray, values: np.ndarray | list) -> tuple:
        rows = np.flatnonzero(counted % self._stride == 0)
        if isinstance(values, np.ndarray):
            return counted[rows], numbers[rows], values[rows]
        columns = [(own if isinstance(own, np.ndarray | Coded) else objects(own))[rows] for own in values]
        return counted[rows], numbers[rows], columns

    @property
    def row_numbers(self) -> np.ndarray:
        return np.concatenate([numbers for _, numbers, _ in self._parts])

    def column(self, position: int) -> Values:
        parts = [
            own[:, position] if isinstance(own, np.ndarray) else own[position] for *_, own in self._parts
        ]
        if len({part.dtype for part in parts}) > 1:
            parts = list(map(objects, parts))
        return np.concatenate(parts) if parts else np.empty(0)
