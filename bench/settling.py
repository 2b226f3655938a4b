"""Whether a default fit of a small table is as good as eight chains of 600 sweeps.

Every fifth row is held out. The two fits share their seed, and so their pilot.
"""

from __future__ import annotations

import argparse

from bench.data import find
from bench.fits import timed_fit
from bench.markdown import publish, table
from bench.mixed import FILES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", help="CSV files; by default, penguins, votes and wine from --data"
    )


def run(args: argparse.Namespace) -> None:
    import pandas as pd

    from spnmc.diagnostics import diagnose

    rows = []
    for path in args.files or [find(args.data, file) for file, _, _ in FILES.values()]:
        frame = pd.read_csv(path, sep=None, engine="python", na_values="?")
        train, held_out = frame[frame.index % 5 > 0], frame[::5]
        (usual, seconds), (long, long_seconds) = timed_fit(train), timed_fit(train, chains=8, sweeps=600)
        settings, advice = usual.run.settings, " ".join(diagnose(usual.run).advice)
        rows.append(
            [
                str(path).rpartition("/")[2],
                f"{len(train):,} x {train.shape[1]}",
                f"{settings.chains} x {settings.sweeps}",
                f"{usual.log_prob(held_out).mean():.2f} ({seconds:.1f})",
                f"{long.log_prob(held_out).mean():.2f} ({long_seconds:.1f})",
                "no" if "not settled" in advice else "yes",
            ]
        )
    header = ["table", "size", "chains x sweeps", "default (CPU s)", "8 x 600 (CPU s)", "reported as settled"]
    publish("settling", "Held-out nats a row:", table(header, rows))
