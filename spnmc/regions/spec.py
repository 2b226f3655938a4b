"""Read a user's own region tree or graph. docs/regions.md gives the grammar."""

from __future__ import annotations

import json
import os
import reprlib
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from spnmc.errors import SpnmcError
from spnmc.regions.graph import Partition, Region, RegionGraph, concentration, positive_number

_REGION_KEYS = ("blocks", "partitions", "weights", "alpha", "gamma")
_COLUMNS_SHOWN = 4

# A scope is a bitmask of the model's columns. A split is a partition's leaf columns and its child scopes.
_Split = tuple[tuple[int, ...], frozenset[int]]


@dataclass(frozen=True)
class _Block:
    scope: int
    is_leaf: bool


@dataclass
class _Definition:
    weights: dict[_Split, float]
    concentrations: dict[str, float]


def parse_regions(
    spec: Any,
    n_columns: int,
    cells_of: Callable[[Any], Sequence[int]],
    is_real: Callable[[int], bool],
    name: Callable[[int], object] = int,
) -> RegionGraph:
    """The graph that `spec` describes: nested lists and dicts, or the path of a JSON file of them.

    `cells_of` gives the numbers of a column's cells, from its name or position. `is_real` and `name` take
    such a number; `name` is what error messages call its column.
    """
    is_file = isinstance(spec, str | os.PathLike)
    try:
        return _Parser(n_columns, cells_of, is_real, name).parse(_load(Path(spec)) if is_file else spec)
    except SpnmcError as error:
        raise SpnmcError(f"{os.fspath(spec) if is_file else 'partitions'}: {error}") from error


def _load(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise SpnmcError(f"cannot read this file of regions ({error.strerror})") from error
    except RecursionError as error:
        raise SpnmcError('nested too deeply for JSON; name the inner regions under "regions"') from error
    except ValueError as error:
        raise SpnmcError(f"not valid JSON ({error})") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep the last of two regions of one name, in silence."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} is repeated")
    return dict(pairs)


def _as_list(value: Any, what: str) -> list[Any]:
    if not isinstance(value, list | tuple | range) and np.ndim(value) == 0:
        raise SpnmcError(f"{what} must be a list, not {_brief(value)}")
    if len(value) == 0:
        raise SpnmcError(f"{what} is an empty list")
    return list(value)


def _members(scope: int) -> list[int]:
    members = []
    while scope:
        members.append(scope.bit_length() - 1)
        scope ^= 1 << members[-1]
    return members[::-1]


def _brief(value: Any) -> str:
    return " ".join(reprlib.repr(value).split())


def _weighted_partitions(region: Mapping[str, Any]) -> list[tuple[Any, float]]:
    """A region's lists of blocks, with weights that sum to 1."""
    for key in region:
        if key not in _REGION_KEYS:
            raise SpnmcError(f"unknown key {key!r} in a region, which takes {', '.join(_REGION_KEYS)}")
    if ("blocks" in region) == ("partitions" in region):
        raise SpnmcError(f'the region {_brief(region)} needs either "blocks" or "partitions"')
    partitions = [region["blocks"]] if "blocks" in region else _as_list(region["partitions"], '"partitions"')
    given = _as_list(region.get("weights", [1] * len(partitions)), '"weights"')
    if len(given) != len(partitions):
        raise SpnmcError(f"{len(given)} weights are given for {len(partitions)} partitions")
    weights = np.array([positive_number(weight, "a weight") for weight in given])
    weights /= weights.max()  # so that the sum cannot overflow
    weights /= weights.sum()
    if not weights.all():
        raise SpnmcError(f"the weights {_brief(given)} are too far apart")
    return list(zip(partitions, weights.tolist(), strict=True))


@dataclass
class _Parser:
    n_columns: int
    cells_of: Callable[[Any], Sequence[int]]
    is_real: Callable[[int], bool]
    name: Callable[[int], object]

    def __post_init__(self) -> None:
        self.named: Mapping[str, Any] = {}
        self.used_names: set[str] = set()
        self.definitions: dict[int, _Definition] = {}  # by scope, children before parents

    def parse(self, spec: Any) -> RegionGraph:
        if isinstance(spec, Mapping) and "regions" in spec:
            self.named = spec["regions"]
            if not isinstance(self.named, Mapping):
                raise SpnmcError('"regions" must map names to regions')
            spec = {key: value for key, value in spec.items() if key != "regions"}
        root = self.walk(spec)
        if missing := ((1 << self.n_columns) - 1) & ~root.scope:
            raise SpnmcError(f"every column needs a place, but there is none for {self.show(missing)}")
        for name in self.named:
            if name not in self.used_names:
                raise SpnmcError(f"the region {name!r} is defined but never referred to")
        return RegionGraph.factorized(self.n_columns) if root.is_leaf else self.graph()

    def walk(self, root: Any) -> _Block:
        """Run `read_block` depth first on an explicit stack, once for each object however often it recurs."""
        # Each entry holds its object, or Python could give that id to another.
        seen: dict[int, tuple[Any, _Block | None]] = {id(root): (root, None)}
        stack = [(root, self.read_block(root))]
        answer: Any = None
        while stack:
            item, reader = stack[-1]
            try:
                inner = reader.send(answer)
            except StopIteration as finished:
                answer = finished.value
                seen[id(item)] = (item, answer)
                stack.pop()
                continue
            if id(inner) not in seen:
                seen[id(inner)] = (inner, None)
                stack.append((inner, self.read_block(inner)))
            elif seen[id(inner)][1] is None:
                raise SpnmcError(f"the region {_brief(inner)} contains itself")
            answer = seen[id(inner)][1]
        return answer

    def read_block(self, item: Any) -> Generator[Any, _Block, _Block]:
        """Yields each item inside `item`, and is sent that item's block."""
        if isinstance(item, str | Integral) and not isinstance(item, bool):
            cells = self.cells_of(item if isinstance(item, str) else int(item))
            return _Block(sum(1 << int(cell) for cell in cells), is_leaf=True)
        if not isinstance(item, Mapping):
            item = {"blocks": _as_list(item, "a block that is not a column's name or position")}
        if "ref" in item:
            return (yield self.referred_to(item))
        partitions = []
        for items, weight in _weighted_partitions(item):
            blocks = []
            for inner in _as_list(items, "a partition"):
                blocks.append((yield inner))
            partitions.append((blocks, weight))
        return self.region(partitions, item)

    def referred_to(self, reference: Mapping[str, Any]) -> Any:
        name = reference["ref"]
        if len(reference) > 1:
            raise SpnmcError(f'the reference to {_brief(name)} can have no key but "ref"')
        if not isinstance(name, str) or name not in self.named:
            raise SpnmcError(f'no region is named {_brief(name)} under "regions"')
        self.used_names.add(name)
        return self.named[name]

    def region(self, partitions: list[tuple[list[_Block], float]], settings: Mapping[str, Any]) -> _Block:
        scope, *others = (self.scope_of(blocks) for blocks, _ in partitions)
        for other in others:
            if other != scope:
                raise SpnmcError(f"only some partitions of one region have {self.show(other ^ scope)}")
        definition = _Definition({}, {})
        for blocks, weight in partitions:
            columns = sorted(cell for block in blocks if block.is_leaf for cell in _members(block.scope))
            split = (tuple(columns), frozenset(block.scope for block in blocks if not block.is_leaf))
            definition.weights[split] = definition.weights.get(split, 0.0) + weight
        for key in ("alpha", "gamma"):
            if value := concentration(settings.get(key), f"a region's {key}"):
                definition.concentrations[key] = value
        if scope.bit_count() == 1 and self.n_columns > 1 and not self.is_real(scope.bit_length() - 1):
            if definition.concentrations:
                raise SpnmcError(f"{self.show(scope)} is not real, so it cannot be a region by itself")
            return _Block(scope, is_leaf=True)
        self.define(scope, definition)
        return _Block(scope, is_leaf=False)

    def scope_of(self, blocks: list[_Block]) -> int:
        scope = 0
        for block in blocks:
            if overlap := scope & block.scope:
                raise SpnmcError(f"blocks overlap: a partition has {self.show(overlap)} more than once")
            scope |= block.scope
        if len(blocks) == 1 and not blocks[0].is_leaf:
            raise SpnmcError(f"the partition of {self.show(scope)} has one block; it needs two or more")
        return scope

    def define(self, scope: int, new: _Definition) -> None:
        known = self.definitions.setdefault(scope, new)
        if known is new:
            return
        if known.weights.keys() != new.weights.keys() or not np.allclose(
            [known.weights[split] for split in new.weights], list(new.weights.values()), rtol=1e-9, atol=0
        ):
            raise SpnmcError(
                f"the region of {self.show(scope)} is defined twice, with different partitions or weights;"
                ' list them all in one "partitions"'
            )
        for key, value in new.concentrations.items():
            if known.concentrations.setdefault(key, value) != value:
                raise SpnmcError(f"the region of {self.show(scope)} is given two values of {key}")

    def graph(self) -> RegionGraph:
        # Larger scopes first puts parents before children, in an order that ignores how the spec was written.
        scopes = sorted(self.definitions, key=lambda scope: (-scope.bit_count(), scope))
        number = {scope: position for position, scope in enumerate(scopes)}
        regions = []
        for definition in map(self.definitions.__getitem__, scopes):
            partitions = tuple(
                Partition(columns, tuple(sorted(number[child] for child in children)), weight)
                for (columns, children), weight in definition.weights.items()
            )
            regions.append(Region(partitions, **definition.concentrations))
        return RegionGraph(tuple(regions))

    def show(self, scope: int) -> str:
        columns = list(dict.fromkeys(map(self.name, _members(scope))))
        names = ", ".join(map(repr, columns[:_COLUMNS_SHOWN]))
        more = f" and {len(columns) - _COLUMNS_SHOWN} more" if len(columns) > _COLUMNS_SHOWN else ""
        return f"{'columns' if len(columns) > 1 else 'column'} {names}{more}"
