"""Write arrays end to end as one dataset, and reuse what the previous file already holds of it.

Chunks are deflated here and handed to HDF5 whole, since zlib lets the chains' threads run meanwhile.
"""

from __future__ import annotations

import hashlib
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

CHUNK_VALUES = 2**17
_INTEGERS = tuple(map(np.dtype, ("<u1", "<i1", "<u2", "<i2", "<i4", "<i8")))


@dataclass
class Stored:
    """What a dataset was made of. The arrays are held weakly, so that an old state can be freed."""

    dtype: np.dtype
    parts: list[weakref.ref[np.ndarray]] = field(default_factory=list)
    hashes: list[Any] = field(default_factory=lambda: [hashlib.sha256()])  # of the first 0, 1, ... parts

    def add(self, part: np.ndarray, pieces: Iterable[np.ndarray]) -> None:
        """Append a part, whose bytes on disk are those of `pieces`."""
        running = self.hashes[-1].copy()
        for piece in pieces:
            running.update(piece)
        self.parts.append(weakref.ref(part))
        self.hashes.append(running)

    def shared_with(self, parts: Sequence[np.ndarray]) -> int:
        """How many of the first parts are the very same arrays."""
        same = [old() is new for old, new in zip(self.parts, parts, strict=False)]
        return [*same, False].index(False)


def describe(dtype: np.dtype, shape: tuple[int, ...], sha256: str) -> dict[str, Any]:
    """A dataset's entry in the manifest."""
    return {"dtype": dtype.str, "shape": list(shape), "sha256": sha256}


class DatasetWriter:
    """Fills `file`. `old` describes the datasets of `previous`, and `check` raises if a write has failed."""

    def __init__(
        self, file: h5py.File, previous: h5py.File | None, old: dict[str, Stored], check: Callable[[], None]
    ) -> None:
        self._file, self._previous, self._old, self._check = file, previous, old, check
        self.stored: dict[str, Stored] = {}
        self.manifest: dict[str, dict[str, Any]] = {}

    def write(self, name: str, parts: Sequence[np.ndarray], squeeze: bool = True) -> None:
        """Without `squeeze` the chunks are only wrapped and checksummed, which is several times as fast."""
        stored, n_shared = self._resume(name, parts)
        for part in parts[n_shared:]:
            stored.add(part, _blocks([part], 0, _chunk_rows(part.shape), stored.dtype))
        shape = (sum(map(len, parts)), *parts[0].shape[1:])
        self.stored[name] = stored
        self.manifest[name] = describe(stored.dtype, shape, stored.hashes[-1].hexdigest())
        if 0 in shape:
            self._file.create_dataset(name, shape, stored.dtype)
            return
        n_rows, corner = _chunk_rows(shape), (0,) * (len(shape) - 1)
        dataset = self._file.create_dataset(
            name, shape, stored.dtype, chunks=(n_rows, *shape[1:]), compression=1, shuffle=squeeze
        )
        done = self._copy_chunks(name, dataset, sum(map(len, parts[:n_shared]))) if n_shared else 0
        for number, block in enumerate(_blocks(parts, done, n_rows, stored.dtype)):
            if len(block) < n_rows:
                block = np.concatenate([block, np.zeros((n_rows - len(block), *shape[1:]), block.dtype)])
            chunk = _squeezed(block) if squeeze else zlib.compress(block.data, 0)
            dataset.id.write_direct_chunk((done + number * n_rows, *corner), chunk)
            self._check()

    def _resume(self, name: str, parts: Sequence[np.ndarray]) -> tuple[Stored, int]:
        """The start of the dataset that stays as it was, and the number of its parts."""
        old = self._old.get(name)
        if old and (n_shared := old.shared_with(parts)):
            dtype = _narrowest(parts[n_shared:], parts[0].dtype, at_least=old.dtype)
            if dtype == old.dtype:
                return Stored(dtype, old.parts[:n_shared], old.hashes[: n_shared + 1]), n_shared
        return Stored(_narrowest(parts, parts[0].dtype)), 0

    def _copy_chunks(self, name: str, dataset: h5py.Dataset, n_shared: int) -> int:
        """Copy, still deflated, the chunks that lie in the first `n_shared` rows. Returns the rows done."""
        assert self._previous is not None
        source, (n_rows, *rest) = self._previous[name], dataset.chunks
        if any(getattr(source, key) != getattr(dataset, key) for key in _LAYOUT):
            return 0
        done = n_shared if n_shared == len(source) == len(dataset) else n_shared - n_shared % n_rows
        for row in range(0, done, n_rows):
            corner = (row, *(0 for _ in rest))
            skipped_filters, chunk = source.id.read_direct_chunk(corner)
            dataset.id.write_direct_chunk(corner, chunk, skipped_filters)
            self._check()
        return done


_LAYOUT = ("chunks", "shuffle", "compression", "fletcher32")


def _chunk_rows(shape: tuple[int, ...]) -> int:
    width = shape[1] if len(shape) > 1 else 1
    return max(1, min(shape[0], CHUNK_VALUES // max(width, 1)))


def _narrowest(parts: Sequence[np.ndarray], dtype: np.dtype, at_least: np.dtype | None = None) -> np.dtype:
    """The smallest type that holds these signed integers. Other arrays keep their type."""
    if dtype.kind != "i":
        return dtype.newbyteorder("<")
    lowest = min((int(part.min()) for part in parts if part.size), default=0)
    highest = max((int(part.max()) for part in parts if part.size), default=0)
    return next(
        narrow
        for narrow in _INTEGERS
        if np.iinfo(narrow).min <= lowest
        and highest <= np.iinfo(narrow).max
        and (at_least is None or np.can_cast(at_least, narrow))
    )


def _blocks(parts: Sequence[np.ndarray], skip: int, n_rows: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    """The parts' rows after the first `skip`, `n_rows` at a time."""

    def joined(pieces: list[np.ndarray]) -> np.ndarray:
        return np.ascontiguousarray(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), dtype)

    pieces, room = [], n_rows
    for part in parts:
        rest, skip = part[skip:], max(0, skip - len(part))
        while rest.size:
            pieces.append(rest[:room])
            rest, room = rest[room:], room - len(pieces[-1])
            if not room:
                yield joined(pieces)
                pieces, room = [], n_rows
    if pieces:
        yield joined(pieces)


def _squeezed(block: np.ndarray) -> bytes:
    """HDF5's shuffle, then deflate. Counts have few long repeats, so only runs are searched for."""
    planes = block.reshape(-1, 1).view(np.uint8).T
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    return deflater.compress(np.ascontiguousarray(planes).data) + deflater.flush()
