"""Finding the benchmark data under `--data DIR`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
RESULTS, IMAGES = ROOT / "bench" / "results", ROOT / "docs" / "images"
TWENTY = (  # noqa: SIM905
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


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each binary row once, and how often it occurs."""
    _, first, counts = np.unique(np.packbits(rows, axis=1), axis=0, return_index=True, return_counts=True)
    return rows[first], counts


def load_digits(directory: Path | None) -> tuple[np.ndarray, np.ndarray]:
    """UCI's optical digits, binarised, for training and for testing. With no directory, those of data/."""
    if directory is None:
        paths = (ROOT / "data" / f"digits-{split}.csv" for split in ("train", "test"))
        return tuple(np.loadtxt(path, np.uint8, delimiter=",") for path in paths)
    paths = (find(directory, f"optdigits.{split}") for split in ("tra", "tes"))
    return tuple((np.loadtxt(path, delimiter=",")[:, :64] >= 8).astype(np.uint8) for path in paths)


def data_set(name: str) -> str:
    """An argparse type."""
    if name not in TWENTY:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(TWENTY)}")
    return name
