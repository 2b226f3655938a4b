"""Timing sparc-pc, the fastest general evaluator, at its best."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from spnmc.cells.layout import CellLayout
    from spnmc.kernels.network.structs import Draw

CHUNKS = (16, 32, 64, 128, 160, 320)
MOST_ROWS, REPEATS = 640, 3


def compiled(draw: Draw, columns: CellLayout):
    """The draw as sparc-pc's compiled circuit, on one thread."""
    import sparc

    from spnmc.circuit.sparc import draw_json

    sparc.set_num_threads(1)
    return sparc.CircuitSerializer.loads(draw_json(draw, columns)).compile()


def best_upward_seconds(draw: Draw, columns: CellLayout, rows: np.ndarray) -> float:
    """CPU seconds per row, in sparc-pc's best mode and chunk size. `rows` are in the draw's column order.

    The linear mode counts even where it underflows, which favours the peer.
    """
    circuit, rows = compiled(draw, columns), np.ascontiguousarray(rows[:MOST_ROWS], np.int32)

    def seconds(upward, chunk: int) -> float:
        began = time.process_time()
        for first in range(0, len(rows), chunk):
            upward(rows[first : first + chunk])
        return (time.process_time() - began) / len(rows)

    ways = [(upward, chunk) for upward in (circuit.likelihood, circuit.log_likelihood) for chunk in CHUNKS]
    trials = sorted(((seconds(*way), way) for way in ways), key=lambda trial: trial[0])
    return min(trials[0][0], *(seconds(*way) for _, way in trials[:3] for _ in range(REPEATS)))
