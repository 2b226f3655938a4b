"""Each module here with `add_arguments` and `run` is a sub-command."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

import bench


def main() -> None:
    # One core for every library, unless a benchmark asks for threads itself.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    parser = argparse.ArgumentParser(prog="python -m bench", description="Benchmarks of spnmc.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(bench.__path__):
        module = importlib.import_module(f"bench.{found.name}") if found.name != "__main__" else None
        if module and hasattr(module, "add_arguments"):
            summary = (module.__doc__ or "").splitlines()[0]
            command = commands.add_parser(found.name, help=summary, description=module.__doc__)
            command.add_argument("--data", type=Path, metavar="DIR", help="the folder of the data sets")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
