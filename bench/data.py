"""Finding the benchmark data under `--data DIR`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results"
TWENTY = (
    "nltcs msnbc kdd plants baudio jester bnetflix accidents tretail pumsb_star "
    "dna kosarek msweb book tmovie cwebkb cr52 c20ng bbc ad"
).split()


def find(directory: Path | None, name: str) -> Path:
    """The file of this name, gzipped or not, anywhere under the directory."""
    if directory is None:
        raise SystemExit(f"this benchmark reads {name}: give its folder as --data DIR")
    for path in (*directory.rglob(name), *directory.rglob(f"{name}.gz")):
        return path
    raise SystemExit(f"there is no {name} under {directory}")


def load_split(directory: Path | None, name: str, split: str) -> np.ndarray:
    """One of the twenty data sets' "train", "valid" or "test" rows."""
    return np.loadtxt(find(directory, f"{name}.{split}.data"), np.uint8, delimiter=",")
