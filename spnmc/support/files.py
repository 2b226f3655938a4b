"""Write a file aside and put it in place in one step, as its only writer."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spnmc.errors import SpnmcError
from spnmc.support.signals import dying_tidily, temporary

_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL}
_ACL = "system.posix_acl_access"
_MOST_LINKS = 40

# A POSIX lock is not passed to forked workers, which could outlive a killed writer. But it does not
# keep out a second writer in the same process, so this does.
_HELD: dict[Path, Target] = {}


@contextmanager
def written_aside(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that appears only once it is whole. A pipe, a device or /dev/stdout is written as it is."""
    try:
        with ExitStack() as stack:
            if (descriptor := _descriptor_named(path)) is not None:
                yield stack.enter_context(open(descriptor, "wb", closefd=False))
            elif os.path.exists(path) and not os.path.isfile(path):
                yield stack.enter_context(open(path, "wb"))
            else:
                target = Target(path)
                stack.enter_context(target.locked())
                descriptor = stack.enter_context(target.replacement())
                yield stack.enter_context(open(descriptor, "wb", closefd=False))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SpnmcError(f"{os.fspath(path)}: cannot be written: {error.strerror or error}") from None


class Target:
    """Under a lock the helper files have fixed names, so the next writer clears what a killed one left."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.path = os.fspath(path), Path(os.path.realpath(path))
        encoded = os.fsencode(self.path.name)
        self._stem = self.path.name if len(encoded) < 200 else hashlib.sha256(encoded).hexdigest()
        self._aside = self._helper(f"{os.urandom(4).hex()}.tmp")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Become the only writer, and make sure that a file can be written here."""
        is_stream = _descriptor_named(self.name) is not None
        if is_stream or (os.path.lexists(self.path) and not self.path.is_file()):
            raise SpnmcError(f"{self.name}: cannot be written: it is not a regular file")
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise SpnmcError(f"{self.name}: cannot be written: it is read-only")
        if _HELD.setdefault(self.path, self) is not self:
            raise self._busy()
        with ExitStack() as stack:
            stack.callback(_HELD.pop, self.path)
            stack.callback(os.close, self._take_lock())
            stack.enter_context(temporary(self._helper("lock")))
            with self._fresh_aside(0o600):
                pass
            yield

    @contextmanager
    def replacement(self, mode: int = 0o666) -> Iterator[int]:
        """The descriptor of a file that takes the target's place, durably, if the block ends well.

        It is as open as the file that it replaces. If there is none, it has `mode`, less the umask.
        """
        replaces = self.path.exists()
        with self._fresh_aside(0o600 if replaces else mode) as descriptor:
            if replaces:
                _copy_access(self.path, descriptor)
            yield descriptor
            os.fsync(descriptor)
            os.replace(self._aside, self.path)
        with suppress(OSError):  # some file systems cannot sync a directory; the file is whole regardless
            directory = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def _helper(self, suffix: str) -> Path:
        return self.path.parent / f".{self._stem}.{suffix}"

    @contextmanager
    def _fresh_aside(self, mode: int) -> Iterator[int]:
        self._aside.unlink(missing_ok=True)
        with dying_tidily(), temporary(self._aside):
            descriptor = os.open(self._aside, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
            try:
                yield descriptor
            finally:
                os.close(descriptor)

    def _take_lock(self) -> int:
        lock = self._helper("lock")
        while True:
            with ExitStack() as stack:
                descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                stack.callback(os.close, descriptor)
                try:
                    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except (BlockingIOError, PermissionError):
                    raise self._busy() from None
                except OSError as error:
                    if error.errno not in _NO_LOCKS:
                        raise
                    stack.pop_all()  # each writer keeps an aside of its own, so the file is always whole
                    return descriptor
                # The last holder may have removed the file between our opening it and locking it.
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(descriptor), lock.stat()):
                        self._aside = self._helper("tmp")
                        stack.pop_all()
                        return descriptor

    def _busy(self) -> SpnmcError:
        return SpnmcError(f"{self.name}: another fit or resume is writing this file, or another command is")


def _descriptor_named(path: str | os.PathLike[str]) -> int | None:
    """1 for /dev/stdout, and so on. What such a name leads to is the shell's file, not ours to replace."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _copy_access(old: Path, new: int) -> None:
    """As far as the file system and our rights allow. What cannot be copied leaves the file less open."""
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    with suppress(OSError):
        os.fchown(new, -1, status.st_gid)
    # The group's bits would otherwise let in another group, or those whom an ACL kept out.
    if os.fstat(new).st_gid != status.st_gid or not _copy_attributes(old, new):
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):
        if stat.S_IMODE(os.fstat(new).st_mode) != mode:
            os.fchmod(new, mode)
    with suppress(OSError):
        os.fchown(new, status.st_uid, -1)


def _copy_attributes(old: Path, new: int) -> bool:
    """Linux keeps ACLs among the extended attributes. Returns whether the two files' ACLs now agree."""
    if not hasattr(os, "listxattr"):
        return True
    with suppress(OSError):
        os.removexattr(new, _ACL)  # the folder's default, which the old file may have been rid of
    lost: set[str] = set()
    with suppress(OSError):
        for name in os.listxattr(old):
            try:
                os.setxattr(new, name, os.getxattr(old, name))
            except OSError:
                lost.add(name)
    return _ACL not in lost
