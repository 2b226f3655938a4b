"""The place of a run file: locking it, and replacing what is there in one step."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from spnmc.errors import SpnmcError

# A POSIX lock is not passed to forked workers, which could outlive a killed writer. But it does not
# keep out a second writer in the same process, so this does.
_HELD: dict[Path, Target] = {}


class Aside(io.FileIO):
    """A file that keeps its first write error for `check`: HDF5 can crash if a write fails under it."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with self._keeping_error():
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._keeping_error():
            return super().truncate(size)
        return 0

    def check(self) -> None:
        if self.error:
            raise self.error

    @contextmanager
    def _keeping_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error


class Target:
    """The helper files have fixed names, so the next writer clears what a killed one left."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.path = os.fspath(path), Path(os.path.realpath(path))
        encoded = os.fsencode(self.path.name)
        stem = self.path.name if len(encoded) < 200 else hashlib.sha256(encoded).hexdigest()
        self._lock, self._aside = (self.path.parent / f".{stem}.{suffix}" for suffix in ("lock", "tmp"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Become the only writer, and make sure that a file can be written here."""
        if os.path.lexists(self.path) and not self.path.is_file():
            raise SpnmcError(f"{self.name}: cannot be written: it is not a regular file")
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise SpnmcError(f"{self.name}: cannot be written: it is read-only")
        if _HELD.setdefault(self.path, self) is not self:
            raise self._busy()
        with ExitStack() as stack:
            stack.callback(_HELD.pop, self.path)
            stack.callback(os.close, self._take_lock())
            stack.callback(_remove, self._lock)
            with self._fresh_aside():
                pass
            yield

    @contextmanager
    def replacement(self) -> Iterator[Aside]:
        """A file that takes the target's place, durably, if the block ends well."""
        with self._fresh_aside() as file:
            yield file
            file.check()
            os.fsync(file.fileno())
            os.replace(self._aside, self.path)
        with suppress(OSError):  # some file systems cannot sync a directory; the file is whole regardless
            directory = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    @contextmanager
    def _fresh_aside(self) -> Iterator[Aside]:
        self._aside.unlink(missing_ok=True)
        replaces = self.path.exists()
        mode = 0o600 if replaces else 0o666  # never more open than the file that it replaces
        try:
            with Aside(self._aside, "x+", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                if replaces:
                    with suppress(OSError):  # the group may not be ours to give
                        os.fchown(file.fileno(), -1, self.path.stat().st_gid)
                    with suppress(PermissionError):  # some file systems have no modes
                        shutil.copymode(self.path, self._aside)
                yield file
        finally:
            _remove(self._aside)

    def _take_lock(self) -> int:
        import fcntl  # POSIX only, and reading does not need it

        while True:
            with ExitStack() as stack:
                descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                stack.callback(os.close, descriptor)
                try:
                    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except (BlockingIOError, PermissionError):
                    raise self._busy() from None
                # The last holder may have removed the file between our opening it and locking it.
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(descriptor), self._lock.stat()):
                        stack.pop_all()
                        return descriptor

    def _busy(self) -> SpnmcError:
        return SpnmcError(f"{self.name}: another fit or resume is writing this run")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
