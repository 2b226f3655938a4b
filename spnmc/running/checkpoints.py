"""When a run is saved."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from spnmc.errors import SpnmcError
from spnmc.run.run import Run
from spnmc.store import RunWriter

SHORTEST_INTERVAL = 2.0
SHARE_OF_TIME = 0.01  # leaves room under 3% for the first save and the last


class Checkpoints:
    """With no writer, nothing is ever due."""

    def __init__(self, writer: RunWriter | None, every: float | None) -> None:
        self._writer, self._every = writer, every
        self.cost = 0.0  # of the last save, in seconds
        self._next = time.monotonic() + (SHORTEST_INTERVAL if every is None else every)

    @property
    def due(self) -> bool:
        return self._writer is not None and time.monotonic() >= self._next

    def save(self, current_run: Callable[[], Run]) -> None:
        """Getting the run counts towards the cost, which sets the next interval."""
        if self._writer is None:
            return
        began = time.monotonic()
        try:
            self._writer.save(current_run())
        finally:
            self.cost = time.monotonic() - began
            adaptive = max(SHORTEST_INTERVAL, self.cost / SHARE_OF_TIME)
            self._next = time.monotonic() + (adaptive if self._every is None else self._every)

    def try_to_save(self, current_run: Callable[[], Run]) -> None:
        """A full disk may have room again by the next time, so the chains go on."""
        try:
            self.save(current_run)
        except SpnmcError as error:
            logging.getLogger("spnmc").warning("spnmc: %s; going on, and will try again", error)
