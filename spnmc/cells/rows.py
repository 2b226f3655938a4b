"""Encoded rows: what the kernels read, whatever kind of table they came from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of encoded columns, numbered binary first, then categorical, then real.

    Binary column `j` is bit `j % 64` of word `j // 64`. Every array is C-contiguous.
    """

    n_binary: int
    ones: np.ndarray  # uint64 [rows, words]: the cell is 1
    holes: np.ndarray  # uint64 [rows, words], or [rows, 0] with none: the cell is missing
    codes: np.ndarray  # int16 [rows, categorical columns]: the level, or -1 when missing
    reals: np.ndarray  # float32 [rows, real columns]: standardised, or NaN when missing
    levels: np.ndarray  # int32 [categorical columns]: the last level stands for every unseen label
    resolution: np.ndarray  # float64 [real columns]: the step that values are rounded to, standardised

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, levels: object = (), resolution: object = ()) -> Cells:
        """Pack a matrix of encoded values, in which NaN is missing."""
        level_counts, steps = np.asarray(levels, np.int32), np.asarray(resolution, np.float64)
        first_real = matrix.shape[1] - len(steps)
        n_binary = first_real - len(level_counts)
        binary, codes = matrix[:, :n_binary], matrix[:, n_binary:first_real]
        missing = np.isnan(binary)
        return cls(
            n_binary,
            pack_bits(binary == 1),
            pack_bits(missing if missing.any() else missing[:, :0]),
            np.ascontiguousarray(np.fmax(codes, -1), np.int16),
            np.ascontiguousarray(matrix[:, first_real:], np.float32),
            level_counts,
            steps,
        )

    @property
    def n_rows(self) -> int:
        return len(self.ones)

    @property
    def n_columns(self) -> int:
        return self.n_binary + len(self.levels) + len(self.resolution)

    def to_matrix(self) -> np.ndarray:
        """The inverse of `from_matrix`, as float32. Meant for a slice of the rows."""
        binary = unpack_bits(self.ones, self.n_binary).astype(np.float32)
        if self.holes.shape[1]:
            binary[unpack_bits(self.holes, self.n_binary)] = np.nan
        codes = np.where(self.codes < 0, np.nan, self.codes).astype(np.float32)
        return np.hstack([binary, codes, self.reals])

    def binary_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The ones and the zeros of each binary column. Meant for a slice of the rows."""
        ones = unpack_bits(self.ones, self.n_binary).sum(axis=0)
        missing = unpack_bits(self.holes, self.n_binary).sum(axis=0) if self.holes.shape[1] else 0
        return ones, self.n_rows - missing - ones

    def take(self, rows: slice | np.ndarray) -> Cells:
        arrays = {name: np.ascontiguousarray(getattr(self, name)[rows]) for name in _ROW_ARRAYS}
        return replace(self, **arrays)  # type: ignore[arg-type]


_ROW_ARRAYS = ("ones", "holes", "codes", "reals")


def concatenate(parts: list[Cells]) -> Cells:
    """The rows of all parts, which share their columns."""
    if any(part.holes.shape[1] for part in parts):
        parts = [p if p.holes.shape[1] else replace(p, holes=np.zeros_like(p.ones)) for p in parts]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ROW_ARRAYS}
    return replace(parts[0], **arrays)  # type: ignore[arg-type]


def pack_bits(flags: np.ndarray) -> np.ndarray:
    """Boolean [rows, n] as uint64 [rows, ceil(n / 64)]."""
    packed = np.zeros((len(flags), -(-flags.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64)


def unpack_bits(words: np.ndarray, n: int) -> np.ndarray:
    """The inverse of `pack_bits`."""
    return np.unpackbits(words.view(np.uint8), axis=1, count=n, bitorder="little").view(bool)
