"""Arrays that hold many stretches end to end."""

import numpy as np


def offsets(sizes: np.ndarray) -> np.ndarray:
    """Where each of these stretches starts, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def segment_sums(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The integer sum of each consecutive stretch of `values`."""
    return np.diff(offsets(values)[offsets(sizes)])


def stretches(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges of these starts and sizes, end to end."""
    ends = offsets(sizes)
    return np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])
