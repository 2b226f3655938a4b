"""The `spnmc` command. See docs/commands.md. Until a command runs, this loads no NumPy or Numba."""

from __future__ import annotations

import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from spnmc.cli.flags import with_bare_header
from spnmc.cli.parser import UsageError, build_parser
from spnmc.errors import SpnmcError

FAILED, BAD_USAGE, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. With no `argv`, it takes the process to be its own."""
    try:
        with _messages_shown():
            _run(argv)
        sys.stdout.flush()
    except SystemExit as stop:  # --help, or SIGTERM
        return int(stop.code or 0)
    except KeyboardInterrupt as interrupt:
        # A run has already said how to resume it.
        return INTERRUPTED if hasattr(interrupt, "posterior") else _fail("stopped by Ctrl-C", INTERRUPTED)
    except UsageError as error:
        return _fail(str(error), BAD_USAGE)
    except SpnmcError as error:
        return _fail(str(error))
    except MemoryError as error:
        return _fail(f"out of memory. {error}")
    except OSError as error:
        if argv is None:  # or Python would flush again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _fail("the output was closed before its end", PIPE_CLOSED)
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    finally:
        if argv is None:
            gc.freeze()  # spares the collections at exit; files are closed by now, and `atexit` still runs
    return 0


def _run(argv: Sequence[str] | None) -> None:
    args = build_parser().parse_args(with_bare_header(sys.argv[1:] if argv is None else argv))
    if argv is None:
        gc.disable()  # importing makes many objects and no garbage
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
    module = import_module(f"spnmc.cli.{args.module}")
    if argv is None:
        if args.module in ("queries", "likeness"):  # they would import Numba later, with the collector on
            import_module("spnmc.circuit.mixture")
        gc.freeze()
        gc.enable()
    getattr(module, args.command)(args)


def _fail(message: str, status: int = FAILED) -> int:
    print("spnmc:", " ".join(message.strip().splitlines()), file=sys.stderr)
    return status


@contextmanager
def _messages_shown() -> Iterator[None]:
    log, handler = logging.getLogger("spnmc"), logging.StreamHandler()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
