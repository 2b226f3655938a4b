"""Signal handlers that last for a block, and files that a fatal signal must not leave behind."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

_displaced: list[dict[int, Any]] = []  # the handlers that each open `handling` has replaced
_temporary: set[Path] = set()


@contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[dict]:
    """Yields the handlers that it replaces: none off the main thread, where Python allows none."""
    previous: dict[int, Any] = {}
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            _displaced.append(previous)
            stack.callback(_displaced.pop)
            for number in numbers:
                previous[number] = signal.signal(number, handler)
                stack.callback(signal.signal, number, previous[number])
        yield previous


@contextmanager
def temporary(path: Path) -> Iterator[None]:
    """Remove the file after the block, or before `die` ends the process."""
    _temporary.add(path)
    try:
        yield
    finally:
        _remove(path)
        _temporary.discard(path)


@contextmanager
def dying_tidily() -> Iterator[None]:
    """Signals that would end the process at once still do, but through `die`."""
    fatal = [
        number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL
    ]
    with handling(fatal, die):
        yield


def die(number: int, frame: FrameType | None = None) -> None:
    for path in list(_temporary):
        _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives such a signal, and its files are gone


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _disown() -> None:
    """A forked child has no part in our work, and its pool must be able to terminate it.

    It keeps our handler of Ctrl-C, which the terminal sends it too: the parent decides when work stops.
    """
    _temporary.clear()
    for previous in reversed(_displaced):
        for number in previous.keys() - {signal.SIGINT}:
            signal.signal(number, previous[number])


os.register_at_fork(after_in_child=_disown)
