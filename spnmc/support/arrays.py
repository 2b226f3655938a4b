"""Arrays that hold many stretches end to end."""

import numpy as np


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of these stretches starts, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def lengths(starts: np.ndarray) -> np.ndarray:
    """The inverse of `offsets`."""
    return starts[1:] - starts[:-1]


def segment_sums(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The integer sum of each consecutive stretch of `values`."""
    return lengths(offsets(values)[offsets(sizes)])


def stretches(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges of these starts and sizes, end to end."""
    ends = offsets(sizes)
    return (starts - ends[:-1]).repeat(sizes) + np.arange(ends[-1])
