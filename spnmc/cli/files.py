"""How commands read tables, and what they may write over."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import fields
from typing import Any

import h5py

from spnmc.errors import SpnmcError
from spnmc.table import ReadOptions, write_table

STANDARD_OUTPUT = (None, "-")


def read_options(args: Namespace) -> ReadOptions:
    return ReadOptions(**{field.name: getattr(args, field.name) for field in fields(ReadOptions)})


def reading(args: Namespace) -> dict[str, Any]:
    """The keywords of a query on rows."""
    return {"threads": args.threads, "read_options": read_options(args)}


def is_same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def protect(output: str | None, force: bool, *inputs: str | None) -> None:
    """Refuse to write over an input, or without `force` over a run file."""
    if output is None or not os.path.isfile(output):
        return
    if any(path and is_same_file(output, path) for path in inputs):
        raise SpnmcError(f"{output} is an input of this command: name another output")
    if not force and h5py.is_hdf5(output):
        raise SpnmcError(f"{output} is a run file, or other HDF5: name another output, or give --force")


def protect_file(output: str | None, force: bool, *inputs: str | None) -> None:
    """The same, for an output that cannot go to a stream."""
    if output == "-":
        raise SpnmcError("this command cannot write to standard output: name a file")
    protect(output, force, *inputs)


def write_rows(output: str | None, parts: Any) -> None:
    write_table(sys.stdout.buffer if output in STANDARD_OUTPUT else str(output), parts)
