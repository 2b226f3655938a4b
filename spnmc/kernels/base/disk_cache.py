"""Compiled kernels on disk. A file that cannot be trusted or written costs a compile, and nothing else."""

from __future__ import annotations

import hashlib
import logging
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import numba

from spnmc.kernels.base.fingerprint import fingerprint
from spnmc.kernels.base.internals import Processor, processor
from spnmc.support.files import Target

MOST_BYTES = 256 * 2**20  # past this, the files that were used longest ago go
_SEAL_BYTES = hashlib.sha256().digest_size


class DiskCache:
    """A file's name says all that its code depends on, so none is ever stale, and installs can share."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load(self, arguments: Any, target: Processor) -> bytes | None:
        with suppress(OSError):
            path = self.path(arguments, target)
            with path.open("rb") as file:
                owner, seal, code = os.fstat(file.fileno()).st_uid, file.read(_SEAL_BYTES), file.read()
            if owner in (0, os.geteuid()) and seal == _seal(path, code):  # we are about to run it
                with suppress(OSError):
                    os.utime(path)
                return code
        _say_once("compiling kernels, as each is first used")
        return None

    def save(self, arguments: Any, target: Processor, code: bytes) -> None:
        try:
            path = self.path(arguments, target)
            path.parent.mkdir(0o755, parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # one that we did not trust must not pass on its owner
            with Target(path).replacement(0o644) as descriptor, open(descriptor, "wb", closefd=False) as file:
                file.write(_seal(path, code) + code)
        except OSError as error:
            _say_once(
                f"the cache of kernels cannot be written ({error.strerror or error}), so each run compiles "
                "them again: set NUMBA_CACHE_DIR to a folder that can be"
            )
        else:
            with suppress(OSError):  # another process may be trimming too
                _trim(path.parent)

    def path(self, arguments: Any, target: Processor) -> Path:
        layouts = [getattr(argument, "layout", None) for argument in arguments]
        digest = fingerprint(self._kernel, list(map(str, arguments)), layouts, target)
        return _folder() / f"{self._kernel.__name__}-{digest[:32]}.nbc"


def is_compiled(kernel: Any) -> bool:
    """Whether it is loaded, or on disk for the structs and numbers that its annotations name."""
    if kernel.overloads:
        return True
    hints = get_type_hints(kernel.py_func)
    arguments = [numba.typeof(kind()) for name, kind in hints.items() if name != "return"]
    try:
        return DiskCache(kernel).path(arguments, processor(kernel.targetctx)).exists()
    except OSError:
        return False


def _folder() -> Path:
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    try:
        return Path(base or "~/.cache", "spnmc").expanduser()
    except RuntimeError:
        raise OSError("this user has no home") from None


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _trim(folder: Path) -> None:
    files = [(path.stat(), path) for path in folder.glob("*.nbc*")]  # with what killed writers left
    size = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        size += status.st_size
        if size > MOST_BYTES:
            path.unlink()


@cache
def _say_once(message: str) -> None:
    logging.getLogger("spnmc").warning("spnmc: %s", message)
