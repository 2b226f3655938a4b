"""Results kept as one JSON file each under bench/results/, so that a benchmark can stop and go on."""

from __future__ import annotations

import fcntl
import json
from collections.abc import Callable

from bench.data import RESULTS


def stored(key: str) -> dict | None:
    path = RESULTS / f"{key}.json"
    return json.loads(path.read_text()) if path.exists() else None


def cached(key: str, measure: Callable[[], dict], again: bool = False) -> dict | None:
    """The stored result, measured first if there is none. None while another process is measuring it."""
    path = RESULTS / f"{key}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if again or not path.exists():
            aside = path.with_suffix(".tmp")
            aside.write_text(json.dumps(measure()))
            aside.replace(path)
    return stored(key)
