"""Open a run file, and read its datasets without trusting it."""

from __future__ import annotations

import hashlib
import json
import math
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5g, h5l, h5s, h5z

from spnmc.errors import SpnmcError
from spnmc.store.datasets import Stored, describe
from spnmc.store.names import FORMAT, VERSION
from spnmc.support.arrays import offsets

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_FILTERS = {h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE, h5z.FILTER_FLETCHER32}  # any other could load a plug-in
_BEST_DEFLATE_RATIO = 1032

# What h5py and json raise on bytes that make no sense.
_NONSENSE = (OSError, ValueError, LookupError, TypeError, RuntimeError, OverflowError)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _NONSENSE as error:
        cause = " ".join(str(error).split())[:200]
        raise SpnmcError(f"{name} is damaged: {cause}") from None
    except MemoryError:
        raise SpnmcError(f"{name} does not fit in this machine's memory") from None


@contextmanager
def opened(path: str | os.PathLike[str], name: str) -> Iterator[h5py.File]:
    """A file of our format and version. It stays the same file, whatever a writer then puts at its path."""
    with ExitStack() as stack:
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise SpnmcError(f"{name} is not a run file: it is not a regular file")
            stream = stack.enter_context(open(path, "rb", buffering=0))
            start = stream.read(len(_SIGNATURE))
        except OSError as error:
            raise SpnmcError(f"{name}: cannot be read: {error.strerror or error}") from None
        if start != _SIGNATURE:
            raise SpnmcError(f"{name} is not a run file: it is {'not HDF5' if start else 'empty'}")
        with reporting_damage(name):
            file = stack.enter_context(h5py.File(stream, "r"))
            is_ours = "format" in file.attrs and np.array_equal(file.attrs["format"], FORMAT.encode())
            version = int(file.attrs["version"]) if is_ours else 0
        if version < 1:
            raise SpnmcError(f"{name} is not a run file: it is an HDF5 file that spnmc did not write")
        if version > VERSION:
            raise SpnmcError(
                f"{name} has the newer format version {version}; this spnmc reads {VERSION}: upgrade it"
            )
        yield file


class Source:
    """Each dataset that it returns is held in the file itself, and is what the manifest says."""

    def __init__(self, file: h5py.File, for_writer: bool) -> None:
        self._for_writer, self.version = for_writer, int(file.attrs["version"])
        self._file, self._room = file, file.id.get_filesize() * _BEST_DEFLATE_RATIO
        self.stored: dict[str, Stored] = {}
        manifest = self._read("manifest").tobytes()
        if not np.array_equal(file.attrs["sha256"], hashlib.sha256(manifest).hexdigest().encode()):
            raise SpnmcError("its manifest has changed since it was written")
        self._manifest: dict[str, Any] = json.loads(manifest)

    def __contains__(self, name: str) -> bool:
        return name in self._manifest

    def text(self, name: str) -> str:
        return self.array(name, np.uint8).tobytes().decode()

    def array(self, name: str, dtype: type | None, ndim: int = 1) -> np.ndarray:
        """With no `dtype`, in its type on disk."""
        return self.parts(name, dtype, None, ndim)[0]

    def parts(
        self, name: str, dtype: type | None, lengths: np.ndarray | None, ndim: int = 1
    ) -> list[np.ndarray]:
        """The dataset, cut into stretches of these lengths."""
        raw = self._read(name)
        if raw.ndim != ndim or not _fits(raw, np.dtype(dtype or raw.dtype)):
            raise SpnmcError(f"{name} has the wrong type or shape")
        lengths = np.array([len(raw)]) if lengths is None else lengths
        if ((lengths < 0) | (lengths > len(raw))).any() or lengths.sum() != len(raw):
            raise SpnmcError(f"the lengths of the parts of {name} point out of bounds")
        # The very call that `Draw` makes, so that it keeps these parts and a writer knows them again.
        values, stored = np.ascontiguousarray(raw, dtype), Stored(raw.dtype)
        stretches = [slice(*ends) for ends in pairwise(offsets(lengths).tolist())]
        parts = [values[stretch] for stretch in stretches]
        # Only a writer needs to know the hash up to each part.
        for part, stretch in (
            zip(parts, stretches, strict=True) if self._for_writer else [(values, slice(None))]
        ):
            stored.add(part, [raw[stretch]])
        if self._manifest.get(name) != describe(raw.dtype, raw.shape, stored.hashes[-1].hexdigest()):
            raise SpnmcError(f"{name} has changed since it was written")
        self.stored[name] = stored
        return parts

    def _read(self, name: str) -> np.ndarray:
        dataset = self._open(name)
        layout = dataset.get_create_plist()
        # Before anything else: even the shape of a virtual dataset is found by opening other files.
        if layout.get_layout() == h5d.VIRTUAL or layout.get_external_count():
            raise SpnmcError(f"{name} is stored outside the file")
        shape, dtype = dataset.shape, dataset.dtype
        filters = {layout.get_filter(number)[0] for number in range(layout.get_nfilters())}
        if filters - _FILTERS or dtype.kind not in "iuf" or not shape:
            raise SpnmcError(f"{name} is not a plain array of numbers")
        chunk = layout.get_chunk() if layout.get_layout() == h5d.CHUNKED else (0,)
        size = max(math.prod(shape), math.prod(chunk)) * dtype.itemsize
        self._room -= size
        if self._room < 0 or size > dataset.get_storage_size() * _BEST_DEFLATE_RATIO:
            raise SpnmcError(f"{name} declares more values than the file holds")
        values = np.empty(shape, dtype)
        if values.size:
            try:
                dataset.read(h5s.ALL, h5s.ALL, values)
            except OSError:
                raise SpnmcError(f"{name} has changed since it was written") from None
        return values

    def _open(self, name: str) -> h5d.DatasetID:
        group, (*groups, last) = self._file.id, name.encode().split(b"/")
        for step in (*groups, last):
            if not group.links.exists(step):
                raise SpnmcError(f"{name} is missing")
            if group.links.get_info(step).type != h5l.TYPE_HARD:
                raise SpnmcError(f"{name} is a link to somewhere else")
            if step is not last:
                group = h5g.open(group, step)
        return h5d.open(group, last)


def _fits(raw: np.ndarray, dtype: np.dtype) -> bool:
    """Integers are stored in whichever type suits their values, so it is the values that must fit."""
    if np.can_cast(raw.dtype, dtype):
        return True
    if raw.dtype.kind not in "iu" or dtype.kind != "i":
        return False
    return np.iinfo(dtype).min <= int(raw.min(initial=0)) and int(raw.max(initial=0)) <= np.iinfo(dtype).max
