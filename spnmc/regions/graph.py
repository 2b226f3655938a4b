"""The partition prior as data: which scopes exist, and how each may be split."""

from __future__ import annotations

import heapq
import math
import reprlib
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spnmc.errors import SpnmcError


@dataclass(frozen=True)
class Partition:
    """One way to split a region: its own leaf columns and its child regions, with its prior probability."""

    columns: tuple[int, ...]
    children: tuple[int, ...]
    weight: float


@dataclass(frozen=True)
class Region:
    """A scope's partitions, whose weights sum to 1. A concentration of None is left to the run."""

    partitions: tuple[Partition, ...]
    alpha: float | None = None
    gamma: float | None = None


@dataclass(frozen=True)
class RegionGraph:
    """Region 0 is the root, parents come before children, and no two regions have the same scope."""

    regions: tuple[Region, ...]

    @classmethod
    def factorized(cls, n_columns: int) -> RegionGraph:
        """One region in which every column is a leaf."""
        return cls((Region((Partition(tuple(range(n_columns)), (), 1.0),)),))

    @classmethod
    def from_tree(cls, parent: ArrayLike, home: ArrayLike) -> RegionGraph:
        """The tree with `parent[region]` (-1 at the root) in which column c is a leaf of `home[c]`.

        Region i of the result is `parents_first(parent)[i]`: numbers stay if parents already come first.
        """
        parents = np.asarray(parent).tolist()
        order = parents_first(parents)
        columns: dict[int, list[int]] = {region: [] for region in order}
        children: dict[int, list[int]] = {region: [] for region in order}
        for column, region in enumerate(np.asarray(home).tolist()):
            if region not in columns:
                raise SpnmcError(f"column {column} is placed in region {region}, which does not exist")
            columns[region].append(column)
        for number, region in enumerate(order[1:], start=1):
            children[parents[region]].append(number)
        partitions = [Partition(tuple(columns[region]), tuple(children[region]), 1.0) for region in order]
        for region, partition in zip(order, partitions, strict=True):
            _check_blocks(partition, region)
        return cls(tuple(Region((partition,)) for partition in partitions))

    @property
    def n_columns(self) -> int:
        return int(self.sizes()[0])

    @property
    def is_tree(self) -> bool:
        """Whether every region has one partition, and so one parent."""
        return all(len(region.partitions) == 1 for region in self.regions)

    @property
    def longest_path(self) -> int:
        """The most regions that one row's path can visit."""
        visited = [0] * len(self.regions)
        for number in reversed(range(len(self.regions))):
            visited[number] = 1 + max(
                sum(visited[child] for child in partition.children)
                for partition in self.regions[number].partitions
            )
        return visited[0]

    def sizes(self) -> NDArray[np.int64]:
        """The number of columns in each region's scope."""
        sizes = [0] * len(self.regions)
        for number in reversed(range(len(self.regions))):
            partition = self.regions[number].partitions[0]
            sizes[number] = len(partition.columns) + sum(sizes[child] for child in partition.children)
        return np.array(sizes, dtype=np.int64)

    def scopes(self) -> NDArray[np.uint64]:
        """One bitmask per region: column c is bit `c % 64` of word `c // 64`."""
        firsts = [region.partitions[0] for region in self.regions]
        columns = np.array([column for first in firsts for column in first.columns], dtype=np.uint64)
        owners = np.repeat(np.arange(len(firsts)), [len(first.columns) for first in firsts])
        masks = np.zeros((len(firsts), -(-self.n_columns // 64)), dtype=np.uint64)
        np.bitwise_or.at(masks, (owners, columns // 64), np.uint64(1) << (columns % 64))
        for number in reversed(range(len(firsts))):
            for child in firsts[number].children:
                masks[number] |= masks[child]
        return masks

    def to_json(self) -> list[dict[str, Any]]:
        """Plain lists and dicts, one dict per region, for `json.dumps`."""
        return [
            {
                "partitions": [
                    {"columns": list(part.columns), "children": list(part.children), "weight": part.weight}
                    for part in region.partitions
                ],
                "alpha": region.alpha,
                "gamma": region.gamma,
            }
            for region in self.regions
        ]

    @classmethod
    def from_json(cls, obj: Any, n_columns: int) -> RegionGraph:
        """The graph that `to_json` gave. Anything that breaks a rule of the class is refused."""
        try:
            graph = cls(tuple(_region_from_json(region) for region in obj))
        except (KeyError, TypeError) as error:
            raise SpnmcError(f"the stored regions are malformed ({error!r})") from error
        _check_graph(graph, n_columns)
        return graph


def parents_first(parent: list[int]) -> list[int]:
    """A tree's regions with each parent before its children, and otherwise lowest first."""
    children: dict[int, list[int]] = {}
    for region, above in enumerate(parent):
        children.setdefault(above, []).append(region)
    ready = children.get(-1, [])
    if len(ready) != 1:
        raise SpnmcError(f"a region tree needs one root, not {len(ready)}")
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for child in children.get(order[-1], ()):
            heapq.heappush(ready, child)
    if len(order) < len(parent):
        raise SpnmcError(f"region {min(set(range(len(parent))) - set(order))} is not below the root")
    return order


def positive_number(value: Any, what: str) -> float:
    """`value` as a float, if it is a finite number above zero."""
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):  # JSON's integers have no bound
            if 0 < float(value) < math.inf:
                return float(value)
    raise SpnmcError(f"{what} must be a positive number, not {reprlib.repr(value)}")


def concentration(value: Any, what: str) -> float | None:
    """A region's alpha or gamma, which may be left out."""
    return None if value is None else positive_number(value, what)


def _region_from_json(obj: Any) -> Region:
    partitions = tuple(
        Partition(
            tuple(part["columns"]),
            tuple(part["children"]),
            positive_number(part["weight"], "a stored partition's weight"),
        )
        for part in obj["partitions"]
    )
    return Region(partitions, *(concentration(obj[key], f"a stored {key}") for key in ("alpha", "gamma")))


def _check_blocks(partition: Partition, region: int) -> None:
    if not partition.columns and len(partition.children) < 2:
        raise SpnmcError(f"region {region} has a partition of fewer than two blocks")


def _check_graph(graph: RegionGraph, n_columns: int) -> None:
    n_regions = len(graph.regions)
    scopes = [0] * n_regions
    for number in reversed(range(n_regions)):
        partitions = graph.regions[number].partitions
        if not math.isclose(sum(partition.weight for partition in partitions), 1.0):
            raise SpnmcError(f"the partitions' weights in region {number} do not sum to 1")
        covered = {_checked_scope(partition, number, scopes, n_columns) for partition in partitions}
        if len(covered) > 1:
            raise SpnmcError(f"the partitions of region {number} cover different columns")
        scopes[number] = covered.pop()
    if not scopes or scopes[0].bit_count() != n_columns:
        raise SpnmcError(f"the root region does not cover the table's {n_columns} columns")
    if len(set(scopes)) < n_regions:
        raise SpnmcError("two regions have the same columns")
    used = {child for region in graph.regions for part in region.partitions for child in part.children}
    if orphans := set(range(1, n_regions)) - used:
        raise SpnmcError(f"region {min(orphans)} is in no partition")


def _checked_scope(partition: Partition, region: int, scopes: list[int], n_columns: int) -> int:
    """The partition's columns as a bitmask, given the bitmasks of all later regions."""
    _check_blocks(partition, region)
    for kind, numbers, allowed in (
        ("column", partition.columns, range(n_columns)),
        ("child", partition.children, range(region + 1, len(scopes))),
    ):
        for number in numbers:
            if type(number) is not int or number not in allowed:
                raise SpnmcError(f"region {region} has the impossible {kind} {number!r}")
    scope = sum(1 << column for column in partition.columns) + sum(scopes[c] for c in partition.children)
    # Adding bitmasks keeps every bit only if none of them overlap.
    if scope.bit_count() != len(partition.columns) + sum(scopes[c].bit_count() for c in partition.children):
        raise SpnmcError(f"region {region} has a partition whose blocks overlap")
    return scope
