"""The commands that write a run in another form."""

from __future__ import annotations

import os
from argparse import Namespace

from spnmc.cli.files import protect_file, reading
from spnmc.loading import load
from spnmc.report import write_report


def report(args: Namespace) -> None:
    protect_file(args.output, args.force, args.run, args.held_out)
    title = os.path.basename(args.run)
    write_report(
        load(args.run), args.output, title=title, held_out=args.held_out, chain=args.chain, **reading(args)
    )


def export(args: Namespace) -> None:
    protect_file(args.output, args.force, args.run)
    by_suffix = "dot" if args.output.lower().endswith((".dot", ".gv")) else "sparc"
    load(args.run, draws_only=True).export(args.output, args.format or by_suffix)


def slim(args: Namespace) -> None:
    protect_file(args.output, args.force, args.run)
    load(args.run, draws_only=True).save(args.output, slim=True, force=args.force)
