"""The record that each fit, resume and merge leaves in a run. It names no user, folder or host."""

from __future__ import annotations

import hashlib
import platform
import re
import shlex
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numba
import numpy as np

from spnmc import __version__
from spnmc.cells.rows import Cells


class Provenance:
    """Its clocks start when it is made."""

    def __init__(self, action: str) -> None:
        self._began, self._began_cpu = time.monotonic(), time.process_time()
        self.facts: dict[str, Any] = {
            "action": action,
            "command": _command(action),
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {
                "spnmc": __version__,
                "python": platform.python_version(),
                "numpy": np.__version__,
                "numba": numba.__version__,
            },
            "cpu": platform.machine(),
        }

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def describe(self, cells: Cells, seed: int) -> None:
        self.facts |= {"seed": seed, "rows": cells.n_rows, "data_sha256": data_hash(cells)}

    def record(self, **facts: Any) -> dict[str, Any]:
        clocks = {"cpu_seconds": time.process_time() - self._began_cpu, "wall_seconds": self.seconds}
        return self.facts | {name: round(value, 3) for name, value in clocks.items()} | facts


def data_hash(cells: Cells) -> str:
    digest = hashlib.sha256(f"{cells.n_rows} {cells.n_binary}".encode())
    for array in (cells.ones, cells.holes, cells.codes, cells.reals, cells.levels, cells.resolution):
        digest.update(array.data)
    return digest.hexdigest()


def _command(action: str) -> str:
    """spnmc's own command line. That of another program may hold secrets, so it is left out."""
    program = Path(sys.argv[0])
    if "spnmc" not in (program.name, program.parent.name):
        return f"spnmc.{action}()"
    words = ["spnmc"]
    for word in sys.argv[1:]:
        option, value = re.split(r"(?<==)", word, maxsplit=1) if re.match(r"--[\w-]+=", word) else ("", word)
        is_address = (option or words[-1]).startswith("--sc") and (option or "=" not in words[-1])
        words.append(option + ("ADDRESS" if is_address else Path(value).name or value))
    return shlex.join(words)
