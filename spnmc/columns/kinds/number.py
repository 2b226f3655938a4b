"""A quantity with a marginal of its own: its step, bounds, spikes, heaps, skew and tails.

number -> (atoms) -> a stretch of the ruler -> centred and scaled -> warp -> (heaps) -> an interval of z
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from spnmc.columns.column import BadCell, Cell, Column
from spnmc.columns.maps import normal
from spnmc.columns.maps.bounds import fit_bounds
from spnmc.columns.maps.heaps import Heaps, expected_counts, find_spikes, fit_heaps
from spnmc.columns.maps.ruler import Ruler, fit_step, with_roundings
from spnmc.columns.maps.tails import reach_of, with_straight_tails
from spnmc.columns.maps.warp import Warp
from spnmc.columns.maps.warp_fitting import centre_and_scale, fit_warp, spread_out
from spnmc.columns.ordered import Box, Ordered, nearest_of
from spnmc.columns.profile import QUANTITY_KINDS, Profile
from spnmc.support.disclosure import FEWEST_ROWS

RESOLUTION = 1e-3  # of z. Training rows are spread over their steps, so this only keeps ties from collapsing
OUT_OF_BOUNDS = 4.0  # numbers past a bound begin this far in z beyond the furthest rows
OVERSHOOT = 1.0  # the most z by which a sample passes `reach`
_MANY_ROWS = 2000  # then each distinct value is worked out only once
_WIDE = 0.02  # of z: over more than this, a Gaussian's density is not flat


class _Intervals(NamedTuple):
    start: np.ndarray
    end: np.ndarray
    log_size: np.ndarray  # of the interval, or of dz/dx where it is a point
    is_wide: np.ndarray


@dataclass(frozen=True)
class Number(Ordered):
    tag = "number"
    declared_as = QUANTITY_KINDS

    ruler: Ruler = Ruler()  # noqa: RUF009
    heaps: Heaps = Heaps()  # noqa: RUF009
    centre: float = 0.0
    scale: float = 1.0
    warp: Warp = Warp()  # noqa: RUF009
    reach: tuple[float, ...] = (-3.0, 3.0)  # about the z of the furthest rows
    low: float = -math.inf  # of the numbers that are not atoms
    high: float = math.inf
    given_bounds: tuple[float, ...] = ()
    n_sources: int = 0  # columns that it sometimes copies; one more cell says which

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        return cls.outline(profile).fitted(profile.numbers) if profile.may_be_quantity else None

    @classmethod
    def outline(cls, profile: Profile) -> Self:
        """With all that decides its cells, and no map yet."""
        notation, (distinct, counts) = profile.notation, np.unique(profile.numbers, return_counts=True)
        atoms: tuple[float, ...] = ()
        if len(counts) and counts.max() >= FEWEST_ROWS:
            ruler = fit_step(distinct, counts, notation.grain)
            distinct, counts = np.unique(ruler.snap(profile.numbers), return_counts=True)
            atoms = tuple(find_spikes(ruler, distinct, counts).tolist())
        return cls(profile.name, profile.dtype, notation, atoms, given_bounds=profile.bounds)

    def fitted(self, numbers: np.ndarray) -> Self:
        others = numbers
        if self.atoms:
            others = numbers[
                ~np.isclose(numbers, nearest_of(self.atom_numbers, numbers), rtol=1.2e-7, atol=0)
            ]
        are_few = len(others) < 2 * FEWEST_ROWS  # to be modelled, or to be shown, by themselves
        distinct, counts = np.unique(numbers if are_few else others, return_counts=True)
        if not len(distinct):
            return self
        ruler = fit_step(distinct, counts, self.notation.grain)
        distinct, counts = np.unique(ruler.snap(numbers if are_few else others), return_counts=True)
        column = replace(self, ruler=ruler, heaps=Heaps())
        if not are_few:
            column = column._with_heaps(distinct, counts)
        column = column._with_bounds(distinct, counts)
        is_smooth = ~np.isin(distinct, column.heaps.numbers)
        if counts[is_smooth].sum() >= 2 * FEWEST_ROWS:
            return column._with_warp(distinct[is_smooth], counts[is_smooth])._with_tails(distinct, counts)
        return column._with_warp(distinct, counts.clip(0, FEWEST_ROWS))._with_tails(distinct, counts)

    def _with_heaps(self, distinct: np.ndarray, counts: np.ndarray) -> Self:
        usual = counts.clip(0, FEWEST_ROWS - 1)
        for _ in range(
            2
        ):  # roundness is judged with each heap at the height that it would have if it were none
            ruler = with_roundings(self.ruler, distinct, usual, self.notation.round_steps)
            heaps = fit_heaps(ruler, distinct, counts)
            if not ruler.roundings:
                break
            usual = np.where(
                np.isin(distinct, heaps.numbers), expected_counts(ruler, distinct, counts).clip(1), counts
            )
        return replace(self, ruler=ruler, heaps=heaps)

    def _with_bounds(self, distinct: np.ndarray, counts: np.ndarray) -> Self:
        spikes = np.append(self.atom_numbers, self.heaps.numbers)
        low, high = self.given_bounds or fit_bounds(self.ruler, distinct, counts, spikes)
        least, most = self.notation.limits
        low, high = self.ruler.inside(max(low, least), min(high, most))
        while self.step and low in self.atoms and low < high:
            low, high = self.ruler.inside(low + self.step / 2, high)
        while self.step and high in self.atoms and low < high:
            low, high = self.ruler.inside(low, high - self.step / 2)
        return replace(self, low=low, high=high)

    def _with_warp(self, distinct: np.ndarray, counts: np.ndarray) -> Self:
        starts, widths = self._span(distinct)
        starts, first, places = np.unique(starts, return_index=True, return_inverse=True)
        counts = np.bincount(places, counts).astype(int)
        rows = spread_out(starts, widths[first], counts)
        centre, scale = centre_and_scale(rows)
        column = replace(self, centre=centre, scale=scale)
        marks = column._standardised(np.append(self._ends, 0.0))
        return replace(column, warp=fit_warp(column._standardised(rows), counts, *marks.tolist()))

    def _with_tails(self, distinct: np.ndarray, counts: np.ndarray) -> Self:
        """These follow all the rows, since the furthest may be heaps."""
        starts, widths = self._span(distinct)
        rows = np.sort(self._standardised(spread_out(starts, widths, counts))).clip(-1e100, 1e100)
        warp = with_straight_tails(self.warp, rows)
        column = replace(self, warp=warp, reach=reach_of(warp, rows))
        if not self.heaps.values:
            return column
        # A share is of a normal's mass. In a straightened tail, a heap keeps its size beside its neighbours.
        places = self.standardised_places(self.heaps.numbers)
        (old, old_slope), (new, new_slope) = self.warp.forward(places), warp.forward(places)
        heaps = self.heaps.reweighted(0.5 * (old * old - new * new) + new_slope - old_slope, new)
        return replace(column, heaps=heaps)

    @property
    def kind(self) -> str:
        return self.notation.kind

    @property
    def step(self) -> float:
        return self.ruler.step

    @cached_property
    def is_whole(self) -> bool:
        return bool(self.step) and not self.ruler.decimals and all(x.is_integer() for x in self.atoms)

    @cached_property
    def cells(self) -> tuple[Cell, ...]:  # type: ignore[override]
        levels = [len(self.atoms) + 2] * bool(self.atoms) + [n + 1 for n in self._phase_counts]
        levels += [self.n_sources + 2] * bool(self.n_sources)
        return (*(Cell(levels=n) for n in levels), Cell(resolution=RESOLUTION))

    @property
    def _phase_counts(self) -> list[int]:
        return []

    @property
    def _log_stretch(self) -> float:
        """Of a density, from the number to its place on the line."""
        return 0.0

    def _phases(self, numbers: np.ndarray) -> list[np.ndarray]:
        return []

    @cached_property
    def _line(self) -> Ruler:
        return self.ruler.without([*self.atoms, *self.heaps.values])

    def _span(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._line.span(numbers)

    @cached_property
    def _ends(self) -> np.ndarray:
        """The bounds, on the ruler's line."""
        bounds = np.array([self.low, self.high])
        starts, widths = self._span(np.where(np.isinf(bounds), 0.0, bounds))
        return np.where(np.isinf(bounds), bounds, starts + widths * [0, 1])

    def _standardised(self, places: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (places - self.centre) / self.scale

    def standardised_places(self, numbers: np.ndarray) -> np.ndarray:
        """What the warp takes."""
        return self._standardised(self._span(numbers)[0])

    def _smooth(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.warp.forward(self._standardised(places))

    def _intervals(self, numbers: np.ndarray) -> _Intervals:
        """Of numbers that are on the ruler's marks."""
        if self.step and len(numbers) > _MANY_ROWS:
            distinct, places = np.unique(numbers, return_inverse=True)
            return _Intervals(*(part[places] for part in self._intervals_of_each(distinct)))
        return self._intervals_of_each(numbers)

    def _intervals_of_each(self, numbers: np.ndarray) -> _Intervals:
        starts, widths = self._span(numbers)
        ends, log_slopes = self._smooth(np.concatenate([starts, starts + widths]) if self.step else starts)
        start, end, log_slope = (
            ends[: len(starts)],
            ends[len(ends) - len(starts) :],
            log_slopes[: len(starts)],
        )
        is_under, is_over = numbers < self.low, numbers > self.high
        if is_under.any() or is_over.any():
            least, most = self._smooth(self._ends)[0]
            shift = is_over * max(self.reach[1] + OUT_OF_BOUNDS - most, 0) - is_under * max(
                OUT_OF_BOUNDS - self.reach[0] + least, 0
            )
            start, end = start + shift, end + shift
        is_first, is_last = numbers == self.low, numbers == self.high
        is_shaped = is_first | is_last
        if self.heaps.values:
            before, after = (self.heaps.numbers.searchsorted(numbers, side) for side in ("left", "right"))
            (start, more), end = self.heaps.forward(start, before), self.heaps.forward(end, after)[0]
            is_shaped |= after > before
            log_slope = log_slope + more
        size = end - start
        log_size = log_slope - math.log(self.scale) + np.log(np.where(widths > 0, widths, 1.0))
        log_size = np.where(size > 1e-6, np.log(size.clip(1e-6)), log_size)
        # Further out, a straightened tail is flatter than a Gaussian's.
        is_wide = (size > _WIDE) & (np.abs(start + end) / 2 < np.where(is_shaped, 5, 2))
        # Samples past a bound are put on it.
        start, end = np.where(is_wide & is_first, -np.inf, start), np.where(is_wide & is_last, np.inf, end)
        return _Intervals(start, end, log_size, is_wide)

    def _sorted_out(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each number's level, which of them have a z, and the marks of those."""
        marks = self.ruler.snap(numbers)
        if not self.atoms:
            return numbers, ~np.isnan(numbers), marks[~np.isnan(numbers)]
        levels = np.minimum(self.atom_levels(numbers), self.atom_levels(marks))
        return levels, levels == len(self.atoms), marks[levels == len(self.atoms)]

    def encode(self, numbers: np.ndarray, place: np.ndarray | None = None) -> Sequence[np.ndarray]:
        return self.encode_scored(numbers, place)[0]

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray:
        return self.encode_scored(numbers)[1]

    def encode_scored(
        self, numbers: np.ndarray, place: np.ndarray | None = None
    ) -> tuple[Sequence[np.ndarray], np.ndarray]:
        """An interval's mass is the density at its middle times a size, chosen to be exact for N(0, 1)."""
        levels, has_z, marks = self._sorted_out(numbers)
        cells, log_jacobian = np.full((len(self.cells), len(numbers)), np.nan), np.zeros(len(numbers))
        if self.atoms:
            cells[0] = levels
        if not len(marks):
            return list(cells), log_jacobian
        start, end, log_size, wide = self._intervals(marks)
        part = np.full(len(marks), 0.5) if place is None else place[has_z]
        z = start + np.where(wide, 0.0, end - start) * part
        if wide.any():
            first, last = normal.below(start[wide]), normal.below(end[wide])
            z[wide] = normal.quantile(first + (last - first) * part[wide])
            log_size[wide] = np.log(last - first) - normal.log_density(z[wide])
        cells[-1, has_z], log_jacobian[has_z] = z, log_size + self._log_stretch
        for cell, phase in enumerate(self._phases(marks), bool(self.atoms)):
            cells[cell, has_z] = phase
        return list(cells), log_jacobian

    def log_remoteness(self, numbers: np.ndarray) -> np.ndarray:
        """By how much more the warp squeezes a number than it does the furthest rows on that side."""
        (_, has_z, marks), remoteness = self._sorted_out(numbers), np.zeros(len(numbers))
        z, log_slope = self._smooth(self._span(marks)[0])
        *at_reach, at_middle = self.warp.forward(self.warp.backward(np.array([*self.reach, 0.0])))[1]
        usual = np.minimum(at_reach, at_middle)  # near a bound, the slope is steep
        squeeze = np.select([z < self.reach[0], z > self.reach[1]], list(log_slope - usual[:, None]))
        remoteness[has_z] = np.minimum(squeeze, 0.0)
        return remoteness

    def check_training(self, numbers: np.ndarray) -> None:
        low, high = self.given_bounds or (-math.inf, math.inf)
        for index in np.flatnonzero((numbers < low) | (numbers > high))[:1].tolist():
            raise BadCell(index, f"{self.show(numbers[index])} is outside the bounds that were given")

    def is_outgrown_by(self, numbers: np.ndarray) -> bool:
        """If they pass a bound, or if many are off its step or further out than samples go."""
        _, has_z, marks = self._sorted_out(numbers)
        is_odd = np.abs(marks - numbers[has_z]) > 0.01 * (self.step or math.inf)
        z = self.encode(marks)[-1]
        is_odd |= np.abs(z - z.clip(self.reach[0], self.reach[1])) > OVERSHOOT
        return bool(((marks < self.low) | (marks > self.high)).any() or is_odd.sum() > 0.01 * len(marks))

    def _place_at(self, smooth: np.ndarray) -> np.ndarray:
        """A leaf's heavy tails are drawn in, since a logarithm would magnify them."""
        within = smooth.clip(self.reach[0], self.reach[1])
        smooth = within + OVERSHOOT * np.tanh((smooth - within) / OVERSHOOT)
        with np.errstate(over="ignore"):
            return (
                (self.centre + self.scale * self.warp.backward(smooth)).clip(-1e300, 1e300).clip(*self._ends)
            )

    def curve(self, z: np.ndarray) -> np.ndarray:
        if not self.heaps.values:
            return self._line.at(self._place_at(z)).clip(self.low, self.high)
        smooth, least, most = self.heaps.backward(z, self._smooth(self._span(self.heaps.numbers)[0])[0])
        return self._line.at(self._place_at(smooth)).clip(self.low, self.high).clip(least, most)

    def _decode_others(self, cells: np.ndarray) -> np.ndarray:
        return self.ruler.snap(self.curve(cells[-1].astype(float)))

    def decode(self, cells: np.ndarray) -> np.ndarray:
        if not self.atoms:
            return self._decode_others(cells)
        is_atom, numbers = cells[0] < len(self.atoms), np.empty(cells.shape[1])
        numbers[is_atom] = self.atom_numbers[cells[0][is_atom].astype(int)]
        numbers[~is_atom] = self._decode_others(cells[:, ~is_atom])
        return numbers

    def recover(self, cells: np.ndarray) -> np.ndarray:
        return replace(self, reach=(-math.inf, math.inf)).decode(cells)

    def nearest(self, numbers: np.ndarray) -> np.ndarray:
        marks = self.ruler.snap(numbers).clip(self.low, self.high)
        if not self.atoms:
            return marks
        atoms = nearest_of(self.atom_numbers, numbers)
        return np.where(np.abs(atoms - numbers) <= np.abs(marks - numbers), atoms, marks)

    def _boxes_of_others(self, low: float, high: float) -> list[Box]:
        low, high = self.ruler.inside(max(low, self.low), min(high, self.high))
        if low > high:
            return []
        found = self._intervals(np.array([low, high]).clip(-1e300, 1e300))
        start = -math.inf if low == self.low else float(found.start[0])
        end = math.inf if high == self.high else float(found.end[1])
        return [{len(self.cells) - 1: (start, end)}] if start < end else []

    def z_through(self, numbers: np.ndarray) -> np.ndarray:
        marks = self.ruler.floor(numbers.clip(-1e300, 1e300))
        ends = self._intervals(marks.clip(self.low, self.high)).end
        return np.where(marks < self.low, -np.inf, np.where(marks >= self.high, np.inf, ends))

    def level_names(self, cell: int) -> Sequence[Any]:
        if self.atoms and cell == 0:
            return super().level_names(cell)
        return ["no copy", *["a copy"] * self.n_sources]

    def describe(self) -> str:
        ends = {"from": min([self.low, *self.atoms]), "to": max([self.high, *self.atoms])}
        limits = -math.inf, math.inf, *self.ruler.inside(*self.notation.limits)
        parts = [self.kind, f"around {self.show(self.nearest(self.curve(np.zeros(1)))[0])}"]
        parts += [f"{word} {self.show(x)}" for word, x in ends.items() if x not in limits]
        if self.step and self.kind == "real":
            parts.append(f"in steps of {self.step:g}")
        if self.atoms:
            more = ", ..." * (len(self.atoms) > 4)
            parts.append(f"often {' or '.join(map(self.show, self.atoms[:4]))}{more}")
        return ", ".join(parts)

    def is_valid(self) -> bool:
        return (
            super().is_valid()
            and len(self.atoms) <= 100
            and math.isfinite(self.centre)
            and 0 < self.scale < math.inf
            and len(self.reach) == 2
            and -100 < self.reach[0] < 0 < self.reach[1] < 100
            and self.low <= self.high
            and len(self.given_bounds) in (0, 2)
            and 0 <= self.n_sources <= 100
        )
