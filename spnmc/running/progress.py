"""How far a run is, as plain records, and the bar that draws them on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    sweeps_done: float  # summed over chains, with the fractions of those in hand
    sweeps: int  # summed over chains
    chains_done: int
    chains: int
    draws: int
    seconds: float  # since this call began
    seconds_left: float | None
    log_prob: float | None  # per training row, in each chain's last sweep, averaged over chains
    valid_log_prob: float | None  # per validation row, under the equal mixture of the draws so far


Reporter = Callable[[Progress], object]


@contextmanager
def reporter(progress: Reporter | bool | None) -> Iterator[Reporter | None]:
    """The user's callback, a bar, or nothing."""
    if callable(progress):
        yield progress
    elif progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
        bar = _Bar()
        try:
            yield bar.show
        finally:
            bar.close()
    else:
        yield None


class _Bar:
    def __init__(self) -> None:
        from tqdm import tqdm

        self._bar: Any = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar}| {desc}", dynamic_ncols=True)

    def show(self, now: Progress) -> None:
        clock = self._bar.format_interval
        left = "?" if now.seconds_left is None else clock(now.seconds_left)
        parts = [f"{clock(now.seconds)}, {left} left", f"{now.draws} draws"]
        for name, value in (("log-lik", now.log_prob), ("valid", now.valid_log_prob)):
            if value is not None:
                parts.append(f"{name} {value:.3f}")
        self._bar.n = now.sweeps_done / now.sweeps
        self._bar.set_description_str(", ".join(parts))

    def close(self) -> None:
        self._bar.close()
