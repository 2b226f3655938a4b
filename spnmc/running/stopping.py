"""Why a run ends early, and the exceptions that carry its work out to the caller."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from spnmc.errors import SpnmcError
from spnmc.support.signals import die, handling

if TYPE_CHECKING:
    from spnmc.posterior.posterior import Posterior

PATIENCE_SECONDS = 3.0  # signals often come in pairs; only one this long after the first cuts the save short


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `posterior` holds the work so far, which any run file has too."""

    posterior: Posterior


class Terminated(SystemExit):
    """SIGTERM stopped a run. Unless it is caught, Python exits quietly with status 143."""

    posterior: Posterior


class RunFailed(SpnmcError):
    """A chain, or the last save, failed. `posterior` holds the rest of the work."""

    posterior: Posterior


class Stop:
    """Call it, from any thread, to ask whether to stop. `reason` then says why."""

    def __init__(self, max_time: float | None) -> None:
        self.reason: str | None = None  # "SIGINT", "SIGTERM", "max_time" or "error"
        self._deadline = time.monotonic() + (math.inf if max_time is None else max_time)
        self._signalled = math.inf
        self._handlers: dict[int, Any] = {}

    def __call__(self) -> bool:
        if self.reason is None and time.monotonic() >= self._deadline:
            self.request("max_time")
        return self.reason is not None

    def request(self, reason: str) -> None:
        self.reason = self.reason or reason

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Turn Ctrl-C and SIGTERM into a request to stop. Python lets only the main thread do that."""
        heeded = [
            n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) not in (signal.SIG_IGN, None)
        ]
        with handling(heeded, self._on_signal) as self._handlers:
            yield

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if time.monotonic() > self._signalled + PATIENCE_SECONDS:
            if number == signal.SIGTERM:
                die(number)
            signal.signal(number, self._handlers[number])
            signal.raise_signal(number)
        self._signalled = min(self._signalled, time.monotonic())
        self.reason = signal.Signals(number).name

    def pass_signal_on(self) -> Interrupted | Terminated | None:
        """If a signal stopped the run, call the program's own handler of it, and say what to raise."""
        if self.reason not in ("SIGINT", "SIGTERM"):
            return None
        number = signal.Signals[self.reason]
        handler = self._handlers[number]
        if callable(handler) and handler is not signal.default_int_handler:
            handler(number, None)
        if number == signal.SIGINT:
            return Interrupted("the work so far is in this exception's .posterior")
        return Terminated(128 + number)
