"""The README's picture: test digits completed from their top halves, after a default fit."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from bench.data import IMAGES
from bench.fits import timed_fit
from bench.markdown import publish

DIGITS = Path(__file__).parents[1] / "data"
SHOWN, SIDE = 16, 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=IMAGES / "digits.png")


def run(args: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    train, test = (np.loadtxt(DIGITS / f"digits-{split}.csv", delimiter=",") for split in ("train", "test"))
    posterior, seconds = timed_fit(train)
    top = np.where(np.arange(SIDE**2) < SIDE**2 // 2, test[:SHOWN], np.nan)
    panels = {"given": top, "completed": posterior.complete(top), "true": test[:SHOWN]}
    figure = Figure(figsize=(9, 1.9), layout="constrained")
    for row, (label, images) in zip(figure.subplots(len(panels), SHOWN), panels.items(), strict=True):
        row[0].set_ylabel(label, rotation=0, ha="right", va="center")
        for axes, image in zip(row, images, strict=True):
            axes.set(xticks=[], yticks=[], facecolor="#cfe0f0")
            axes.imshow(image.reshape(SIDE, SIDE), cmap="gray_r", vmin=0, vmax=1)
    figure.savefig(args.output, dpi=110)
    score = posterior.log_prob(test).mean()
    publish(
        "digits", f"A default fit takes {seconds:.1f} CPU seconds, and scores {score:.2f} on the test rows."
    )
