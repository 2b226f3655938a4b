"""`spnmc info`. Loads no Numba."""

from __future__ import annotations

import os
import textwrap
from argparse import Namespace

from spnmc.diagnostics import diagnose
from spnmc.posterior.summary import facts, printable
from spnmc.store import read_run

_WIDTH = 100


def info(args: Namespace) -> None:
    run = read_run(args.run)
    size = os.path.getsize(args.run) / 1e6
    print(f"{args.run}: {size:,.2f} MB; its checksums and its structure are verified\n")
    for name, fact in facts(run):
        print(f"{name:<12}{fact}")
    print("", *run.schema.describe(), *map(printable, run.schema.notices), "", sep="\n")
    found = diagnose(run)
    if found.sweeps:
        print(f"after burn-in ({found.chains} x {found.sweeps} sweeps):")
        for trace, *figures, within, note in found.table():
            print(
                f"  {trace:<24}{''.join(f'{figure:>11}' for figure in figures)}{within:>15}  {note}".rstrip()
            )
        print()
    for advice in found.advice:
        print(
            textwrap.fill(advice, _WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        )
