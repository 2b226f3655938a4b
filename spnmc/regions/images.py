"""Regions for tables whose rows are images."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from spnmc.errors import SpnmcError


def image_regions(
    height: int,
    width: int,
    *,
    patch: int = 2,
    both_cuts: bool = False,
    columns: Sequence[str | int] | None = None,
) -> Any:
    """A value for `partitions=` that halves an image until its pieces are at most `patch` pixels a side.

    The result is a tree that cuts each rectangle's longer side, or with `both_cuts` a graph in which
    the horizontal and the vertical cut are equally likely. `columns` names the pixels, row by row; by
    default they are the table's columns in order. The result can be written as JSON.
    """
    for what, value in (("height", height), ("width", width), ("patch", patch)):
        if not isinstance(value, Integral) or value < 1:
            raise SpnmcError(f"an image's {what} must be a whole number of pixels, 1 or more, not {value!r}")
    pixels = range(height * width) if columns is None else list(columns)
    if len(pixels) != height * width:
        raise SpnmcError(f"a {height} x {width} image has {height * width} pixels, not {len(pixels)}")
    named: dict[str, Any] = {}

    def block(ys: range, xs: range) -> Any:
        if len(ys) == len(xs) == 1:
            return pixels[ys[0] * width + xs[0]]
        if not both_cuts:
            return partitions(ys, xs)[0]
        name = f"{ys.start}:{ys.stop},{xs.start}:{xs.stop}"
        if name not in named:
            named[name] = {"partitions": partitions(ys, xs)}
        return {"ref": name}

    def partitions(ys: range, xs: range) -> list[list[Any]]:
        cuts = []
        if len(ys) > patch and (both_cuts or len(ys) >= len(xs)):
            cuts.append([block(half, xs) for half in _halves(ys)])
        if len(xs) > patch and (both_cuts or len(xs) > len(ys)):
            cuts.append([block(ys, half) for half in _halves(xs)])
        return cuts or [[pixels[y * width + x] for y in ys for x in xs]]

    root = partitions(range(height), range(width))
    return {"partitions": root, "regions": named} if both_cuts else root[0]


def _halves(side: range) -> tuple[range, range]:
    return side[: len(side) // 2], side[len(side) // 2 :]
