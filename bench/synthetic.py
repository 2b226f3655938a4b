"""Seeded tables with two levels of structure: a row's class sways the state of each block of columns.

Tables of one width share their distribution, and `seed` picks the rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

CLASSES, STATES, BLOCK = 200, 24, 10
CHOICES = 4  # of state, for a class in a block
CHUNK_CELLS = 2**22


def _state_chunks(n_rows: int, n_columns: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """[rows, blocks], with the states numbered through the blocks."""
    n_blocks, step = -(-n_columns // BLOCK), max(1, CHUNK_CELLS // n_columns)
    blocks = np.arange(n_blocks)
    choices = np.random.default_rng([0, n_columns]).integers(STATES, size=(CLASSES, n_blocks, CHOICES))
    for first in range(0, n_rows, step):
        size = min(step, n_rows - first)
        classes = np.minimum(*rng.integers(CLASSES, size=(2, size, 1)))  # so that some are rare
        yield choices[classes, blocks, rng.integers(CHOICES, size=(size, n_blocks))] + STATES * blocks


def _by_state(n_columns: int) -> tuple[np.random.Generator, tuple[int, int]]:
    """The source and the shape of a parameter for each state of each column."""
    return np.random.default_rng([1, n_columns]), (-(-n_columns // BLOCK) * STATES, BLOCK)


def _cells(parameters: np.ndarray, states: np.ndarray, n_columns: int) -> np.ndarray:
    return parameters.take(states, axis=0).reshape(len(states), -1)[:, :n_columns]


def binary_chunks(n_rows: int, n_columns: int, seed: int = 0, density: float = 0.5) -> Iterator[np.ndarray]:
    source, shape = _by_state(n_columns)
    thresholds = np.rint(255 * source.beta(0.6 * density, 0.6 * (1 - density), shape)).astype(np.uint8)
    rng = np.random.default_rng([2, seed])
    for states in _state_chunks(n_rows, n_columns, rng):
        noise = rng.integers(256, size=(len(states), n_columns), dtype=np.uint8)
        yield (noise < _cells(thresholds, states, n_columns)).view(np.uint8)


def dense(n_rows: int, n_columns: int, seed: int = 0) -> np.ndarray:
    return np.concatenate(list(binary_chunks(n_rows, n_columns, seed)))


def sparse(n_rows: int, n_columns: int, seed: int = 0) -> csr_array:
    """About 2% of its cells are 1."""
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(chunk) for chunk in binary_chunks(n_rows, n_columns, seed, density=0.02)])


def mixed(n_rows: int, n_columns: int, seed: int = 0) -> pd.DataFrame:
    """Real, categorical and binary columns in turn, with 5% of the cells missing."""
    import pandas as pd

    source, shape = _by_state(n_columns)
    means, rng, parts = source.normal(size=shape), np.random.default_rng([2, seed]), []
    for states in _state_chunks(n_rows, n_columns, rng):
        columns = {}
        for j, mean in enumerate(_cells(means, states, n_columns).T):
            values = rng.normal(mean, 0.4)
            if j % 3 == 0:
                columns[f"real{j}"] = values.round(3)
            elif j % 3 == 1:
                columns[f"label{j}"] = pd.cut(
                    values, [-np.inf, -1, -0.3, 0.3, 1, np.inf], labels=list("abcde")
                )
            else:
                columns[f"flag{j}"] = (values > 0).astype(np.float32)
        parts.append(pd.DataFrame(columns).mask(rng.random((len(states), n_columns)) < 0.05))
    return pd.concat(parts, ignore_index=True)


def labels(n_rows: int, n_columns: int, seed: int = 0) -> pd.DataFrame:
    """Columns of 1,000 labels. Each of 50 classes takes 70% of its cells from 20 labels of its own."""
    import pandas as pd

    source, rng = np.random.default_rng(99), np.random.default_rng(seed)
    classes, columns = rng.integers(50, size=n_rows), {}
    for j in range(n_columns):
        is_own = rng.random(n_rows) < 0.7
        own = source.integers(1000, size=(50, 20))[classes, rng.integers(20, size=n_rows)]
        codes = np.where(is_own, own, rng.integers(1000, size=n_rows))
        columns[f"c{j}"] = pd.Categorical([f"L{code}" for code in codes])
    return pd.DataFrame(columns)


def write_dense(path: Path, n_rows: int, n_columns: int, seed: int = 0) -> Path:
    """As a .npy file, without ever holding the table."""
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (n_rows, n_columns)}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(binary_chunks(n_rows, n_columns, seed))
    return path
