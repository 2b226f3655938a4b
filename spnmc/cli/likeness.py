"""The commands on likeness: clusters, similar rows, and samples beside held-out rows."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from typing import Any

from spnmc.cli.files import protect, reading, write_rows
from spnmc.errors import SpnmcError
from spnmc.loading import load
from spnmc.posterior.answers import Difference
from spnmc.posterior.summary import on_closeness, printable
from spnmc.support.arguments import whole_number
from spnmc.table.source import MAX_ROWS


def clusters(args: Namespace) -> None:
    protect(args.output, args.force, args.run, args.table)
    posterior = load(args.run)
    found = posterior.describe_clusters(args.traits, threads=args.threads)
    if args.table is not None or args.output is not None:
        labels = posterior.iter_clusters(args.table, **reading(args))
        write_rows(args.output, ({"cluster": own} for own in labels))
    has_labels = args.output == "-" or (args.table is not None and args.output is None)
    stream = sys.stderr if has_labels else sys.stdout
    if args.json:
        print(json.dumps(_plain(found), default=str), file=stream)
    elif len(found) == 1:
        print("one cluster: the model finds no gap between groups of rows", file=stream)
    else:
        for cluster in found:
            print(f"cluster {cluster.label}: {cluster.share:.1%} of the rows", file=stream)
            stream.writelines(f"  {printable(trait.text)}\n" for trait in cluster.traits)


def similar(args: Namespace) -> None:
    from spnmc.posterior.similarity import row_at

    posterior, row = load(args.run, draws_only=args.table is not None), args.like
    if args.row is not None:
        slabs = posterior.compared_slabs(args.table, reading(args)["read_options"])
        row = row_at(slabs, whole_number("--row", args.row, 0, MAX_ROWS))
    elif len(row := dict(args.like)) < len(set(args.like)):
        raise SpnmcError("--like has two values for one column")
    n, skips = whole_number("-n", args.n, 1, MAX_ROWS - 1), args.row is not None
    found = posterior.similar(row, args.table, n + skips, args.columns, **reading(args))
    found = [neighbour for neighbour in found if neighbour.row != args.row][:n]
    if args.json:
        print(json.dumps(_plain(found)))
        return
    print("similarity  row (from 0)")
    for neighbour in found:
        print(f"{neighbour.similarity:10.4f}  {neighbour.row}")


def check(args: Namespace) -> None:
    count = whole_number("-n", args.n, 1, MAX_ROWS)
    found = load(args.run).check(args.table, seed=args.seed, **reading(args))
    if args.json:
        print(json.dumps(_plain(found), default=str))
        return
    print(f"Samples beside {found.rows:,} held-out rows. A distance is the share of rows in the wrong bins,")
    print("and a perfect model would show about that of chance.")
    _print_differences("column", found.columns, count)
    _print_differences("pair", found.pairs, count)
    print(f"\n{on_closeness(found.closeness)}")


def _print_differences(what: str, differences: list[Difference], count: int) -> None:
    if differences:
        cut = f"s (the worst {count} of {len(differences):,})" if len(differences) > count else ""
        print(f"\ndistance  chance  {what}{cut}")
    for found in differences[:count]:
        print(f"{found.distance:8.3f}{found.chance:8.3f}  {', '.join(map(repr, found.columns))}")


def _plain(answer: Any) -> Any:
    """With named tuples as dicts."""
    if hasattr(answer, "_asdict"):
        return {name: _plain(part) for name, part in answer._asdict().items()}
    return list(map(_plain, answer)) if isinstance(answer, list) else answer
