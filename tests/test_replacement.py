"""Every output takes its place in one step, as open as the file before it, and harms nothing else."""

import errno
import fcntl
import os
import signal
import struct
import subprocess
import sys

import pytest

from spnmc import Posterior, SpnmcError
from spnmc.store import RunWriter, read_run, write_run
from spnmc.support.files import Target, written_aside
from tests.store_runs import plain, small_run

ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
# As Linux stores user::rw-, user:1234:r--, group::---, mask::r--, other::---
ENTRIES = [(0x01, 6, -1), (0x02, 4, 1234), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
ONE_READER = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ENTRIES)


def write_bytes(path):
    with written_aside(path) as file:
        file.write(b"new")


@pytest.fixture(params=["run", "other"])
def write(request):
    return write_bytes if request.param == "other" else lambda path: write_run(small_run(), path, force=True)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def set_acl(path, name):
    try:
        os.setxattr(path, name, ONE_READER)
    except (OSError, AttributeError):
        pytest.skip("this file system has no POSIX ACLs")


def failing(number):
    def fail(*arguments, **options):
        raise OSError(number, os.strerror(number))

    return fail


def test_an_acl_is_kept(path, write):
    set_acl(path, ACL)
    write(path)
    assert os.getxattr(path, ACL) == ONE_READER and path.read_bytes() != b"old"


def test_the_folders_default_acl_does_not_open_an_old_file(path, write):
    path.chmod(0o640)
    set_acl(path.parent, DEFAULT_ACL)
    write(path)
    assert ACL not in os.listxattr(path) and path.stat().st_mode & 0o777 == 0o640


def test_an_acl_that_cannot_be_copied_does_not_let_the_group_in(path, monkeypatch):
    set_acl(path, ACL)
    monkeypatch.setattr(os, "setxattr", failing(errno.ENOSPC))
    write_bytes(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK])
def test_a_file_system_with_no_locks_modes_or_owners(path, write, monkeypatch, number):
    for module, name in (fcntl, "lockf"), (os, "chmod"), (os, "fchmod"), (os, "fchown"), (os, "listxattr"):
        monkeypatch.setattr(module, name, failing(number), raising=False)
    write(path)
    assert path.read_bytes() != b"old" and os.listdir(path.parent) == ["out"]


def test_writers_with_no_lock_do_not_publish_each_others_halves(path):
    with Target(path).replacement() as first:
        os.write(first, b"first")
        with Target(path).replacement() as second:
            os.write(second, b"second")
        assert path.read_bytes() == b"second"
    assert path.read_bytes() == b"first"


def test_no_output_replaces_a_live_run(path):
    with RunWriter(path, force=True) as writer:
        writer.save(small_run())
        with pytest.raises(SpnmcError, match="another fit or resume is writing"):
            Posterior(small_run()).export(path, "dot")
        code = "import sys, spnmc.support.files as files; files.written_aside(sys.argv[1]).__enter__()"
        other = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
        assert "another fit or resume is writing" in other.stderr
    assert plain(read_run(path)) == plain(small_run())


@pytest.mark.parametrize("name", ["/dev/fd/{}", "link"])
def test_an_open_descriptor_is_appended_to_and_holds_no_run(path, name):
    with path.open("ab") as stream:
        (path.parent / "link").symlink_to(f"/dev/fd/{stream.fileno()}")  # as /dev/stdout is
        name = path.parent / name.format(stream.fileno())
        write_bytes(name)
        with pytest.raises(SpnmcError, match="not a regular file"):
            write_run(small_run(), name, force=True)
        stream.write(b"more")
    assert path.read_bytes() == b"oldnewmore"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_the_old_file_and_nothing_else(path, number):
    code = (
        "import signal, sys, spnmc.support.files as files\n"
        f"signal.signal({number}, signal.{'default_int_handler' if number == signal.SIGINT else 'SIG_DFL'})\n"
        "with files.written_aside(sys.argv[1]) as file:\n"
        f"    file.write(b'new'), signal.raise_signal({number})"
    )
    assert subprocess.run([sys.executable, "-c", code, path], capture_output=True).returncode == -number
    assert path.read_bytes() == b"old" and os.listdir(path.parent) == ["out"]
