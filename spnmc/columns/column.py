"""What every kind of column can do.

A column has three forms. Its *values* are what the user's table holds. Its *numbers* are those as float64,
with NaN for a hole: a label's code, a date's days. Its *cells* are what the circuit models.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from spnmc.table.source import Name
from spnmc.table.values import Label, Spelling, Values, factorize, is_ambiguous_number

if TYPE_CHECKING:
    from spnmc.columns.profile import Profile

MAX_CATEGORIES = 10_000


class Cell(NamedTuple):
    """One of a column's cells: a bit, unless it has levels or a resolution."""

    levels: int = 0  # the last stands for what training did not see, and is never sampled
    resolution: float = 0.0

    @property
    def n_priors(self) -> int:
        return 4 if self.resolution else self.levels or 2


class BadCell(Exception):
    """A value that its column cannot hold. The caller knows the file and the column."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index


@dataclass(frozen=True)
class Column:
    """A kind is a frozen dataclass, whose fields are its JSON. See `spnmc.columns.kinds`."""

    tag: ClassVar[str]  # names the class in a run file
    declared_as: ClassVar[tuple[str, ...] | None] = None  # its names in `kinds=`, if not its tag

    name: Name
    dtype: str = ""  # in the table that was fitted

    @classmethod
    def infer(cls, profile: Profile) -> Column | None:
        """The column as this kind, if that suits its values and any kind that was declared for it."""
        return None

    @property
    def kind(self) -> str:
        """What the user calls it."""
        return self.tag

    @property
    def cells(self) -> tuple[Cell, ...]:
        raise NotImplementedError

    @property
    def choices(self) -> tuple[Label, ...]:
        """The labels that a prediction chooses among; none if it is a mean and a deviation."""
        return ()

    @property
    def choice_numbers(self) -> np.ndarray:
        return np.arange(len(self.choices), dtype=float)

    @property
    def is_zero_one(self) -> bool:
        """Whether its values are its one bit, so that many such columns can be read at once."""
        return False

    def read(self, values: Values, spelling: Spelling) -> np.ndarray:
        """Values as numbers. Raises `BadCell`."""
        raise NotImplementedError

    def write(self, numbers: np.ndarray, like: Values | None = None) -> np.ndarray:
        """Numbers as values: of the form that was fitted, or to go among those that they are `like`."""
        raise NotImplementedError

    def value_of(self, number: float) -> Any:
        """One number as a plain Python value."""
        return self.write(np.array([number])).tolist()[0]

    def encode(self, numbers: np.ndarray, place: np.ndarray | None = None) -> Sequence[np.ndarray]:
        """Numbers as an array for each cell, with NaN where it is missing.

        A number may stand for an interval of a real cell. A training row then has a `place` in it, from
        0 to 1, and any other row takes its middle.
        """
        return [numbers]

    def decode(self, cells: np.ndarray) -> np.ndarray:
        """[cells, rows] as numbers."""
        return cells[0]

    def recover(self, cells: np.ndarray) -> np.ndarray:
        """The numbers that gave these cells, where `decode` would tame a far one."""
        return self.decode(cells)

    def log_jacobian(self, numbers: np.ndarray) -> np.ndarray | float:
        """What each observed number adds to the log density of its cells, to make it its own."""
        return 0.0

    def encode_scored(
        self, numbers: np.ndarray, place: np.ndarray | None = None
    ) -> tuple[Sequence[np.ndarray], np.ndarray | float]:
        """`encode` and `log_jacobian`, for a kind that finds both faster at once."""
        return self.encode(numbers, place), self.log_jacobian(numbers)

    def log_remoteness(self, numbers: np.ndarray) -> np.ndarray | float:
        """The part of the Jacobian that says how far out a number is, where its cells do not."""
        return 0.0

    def best_guess(self, distribution: np.ndarray) -> np.ndarray:
        """The numbers to predict, from [rows, choices] of probabilities or [rows, (mean, deviation)]."""
        return self.choice_numbers[distribution.argmax(axis=1)]

    def is_unseen(self, numbers: np.ndarray) -> np.ndarray:
        """Which numbers the model can score, but can say nothing else about."""
        return np.zeros(len(numbers), bool)

    def check_training(self, numbers: np.ndarray) -> None:
        """Raises `BadCell` for a number that can be scored, but not learned from."""

    def with_unseen(self, values: Values, spelling: Spelling) -> Column:
        """The column with a level for each of these values that is unseen, after its other levels."""
        return self

    def is_outgrown_by(self, numbers: np.ndarray) -> bool:
        """Whether its map must be `fitted` again before these can be training rows."""
        return False

    def fitted(self, numbers: np.ndarray) -> Self:
        """With the same cells, and a map that suits these observed numbers."""
        return self

    def leaf_prior(self, given: Sequence[float]) -> list[float]:
        """The priors of all its cells, with NaN where inferred, from the `n_given_priors` of a user."""
        return [*given, *[math.nan] * (sum(cell.n_priors for cell in self.cells) - len(given))]

    @property
    def n_given_priors(self) -> int:
        return len(self.choices)

    def level_names(self, cell: int) -> Sequence[Any]:
        """What the levels of one of its discrete cells stand for."""
        return self.choices

    def describe(self) -> str:
        shown = ", ".join(f"{label!r:.24}" for label in self.choices[:6])
        more = f", ... ({len(self.choices)} labels)" if len(self.choices) > 6 else ""
        return f"{self.kind}: {shown}{more}"

    def is_valid(self) -> bool:
        """Whether fields of the right types, read from a file, make sense together."""
        return True


def read_each(values: Values, read_one: Callable[[Any], float]) -> np.ndarray:
    """Read each distinct value once. A `BadCell` gets the index of the first bad one."""
    distinct, places = factorize(values)
    numbers, problems = np.empty(len(distinct)), {}
    for place, value in enumerate(distinct):
        try:
            numbers[place] = read_one(value)
        except BadCell as bad:
            problems[place] = str(bad)
    is_bad = np.isin(places, list(problems)) if problems else None
    if is_bad is not None and is_bad.any():
        raise BadCell(int(is_bad.argmax()), problems[places[is_bad.argmax()]])
    return numbers[places]


def override_hint(name: Name, kind: str) -> str:
    argument = f"{name}={kind}"
    quoted = argument if argument.replace("=", "").replace("_", "").isalnum() else repr(argument)
    return f"--kind {quoted} (kinds={{{name!r}: {kind!r}}})"


def not_a_number(value: Any) -> str:
    if isinstance(value, str) and is_ambiguous_number(value.strip()):
        return f"the comma in {value!r} may mark decimals or thousands: give --decimal , or . (decimal=)"
    return f"{value!r:.60} is not a number"
