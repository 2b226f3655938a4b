"""A model's statement. A scope is a frozenset of columns; a split is (leaf columns, child scopes)."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import combinations, product


@dataclass(frozen=True)
class GammaPrior:
    """In place of a value of alpha or gamma: the simulator draws one for each scope."""

    shape: float
    rate: float


@dataclass
class Model:
    """Everything but the rows.

    leaves: one prior per column. For the simulator, an entry may be a function from its rng to a prior.
    kind: "tree" or "dag".
    partitions: "random", "factorized", a `Learned`, or {scope: [(blocks, weight), ...]}. A block is a
        column, which is a leaf, or a set of columns. A set of one column is a leaf too, unless it is
        another of the dict's scopes: a one-column region, whose own partition is that column.
    alpha, gamma: a number or a `GammaPrior`, or a function from a scope to either.
    joint: {columns: prior} for the real columns of a region that share one leaf.
    """

    leaves: list
    kind: str = "dag"
    partitions: object = "random"
    alpha: object = 1.0
    gamma: object = 1.0
    joint: dict = field(default_factory=dict)

    def __post_init__(self):
        if self.kind not in ("tree", "dag"):
            raise ValueError(f"unknown kind of model {self.kind!r}")
        self.root = frozenset(range(len(self.leaves)))

    @cached_property
    def priors(self):
        """The equally likely partition priors, by placing. Only `Learned` has placings other than None."""
        if isinstance(self.partitions, Learned):
            return self.partitions.priors(len(self.leaves))
        if self.partitions == "random":
            return {None: RandomSplits()}
        if self.partitions == "factorized":
            return {None: ListedSplits({self.root: [(self.root, 1.0)]})}
        return {None: ListedSplits(self.partitions)}


def value_at(setting, scope):
    return setting(scope) if callable(setting) else setting


class Learned:
    """A fixed tree of regions, with a uniform prior over the placings that leave each two or more blocks.

    parent: each region's parent, -1 for the root. A placing is a tuple of each column's region.
    mixtures: the columns that are one-column regions wherever they are placed.
    """

    def __init__(self, parent, mixtures=()):
        self.parent = tuple(parent)
        self.mixtures = frozenset(mixtures)
        self.priors = cache(self._priors)

    def scopes(self, placing):
        """Each region's scope."""
        scopes = [set() for _ in self.parent]
        for column, region in enumerate(placing):
            while region != -1:
                scopes[region].add(column)
                region = self.parent[region]
        return [frozenset(scope) for scope in scopes]

    def _priors(self, n_columns):
        regions = range(len(self.parent))
        return {
            placing: self._splits(placing)
            for placing in product(regions, repeat=n_columns)
            if all((placing + self.parent).count(region) >= min(2, n_columns) for region in regions)
        }

    def _splits(self, placing):
        scopes = self.scopes(placing)
        graph = {frozenset([column]): [([column], 1.0)] for column in self.mixtures}
        for region, scope in enumerate(scopes):
            blocks = [{column} for column, home in enumerate(placing) if home == region]
            blocks += [scopes[child] for child, above in enumerate(self.parent) if above == region]
            graph[scope] = [(blocks, 1.0)]
        return ListedSplits(graph)


class ListedSplits:
    """The partition prior of a region tree or graph."""

    def __init__(self, graph):
        self.scopes = tuple(graph)
        self.weighted = {}
        for scope, partitions in graph.items():
            total = sum(weight for _, weight in partitions)
            self.weighted[scope] = [(_split(scope, blocks, graph), w / total) for blocks, w in partitions]

    def splits(self, scope):
        return self.weighted[scope]

    def draw(self, scope, rng):
        options = self.weighted[scope]
        if len(options) == 1:
            return options[0][0]
        return rng.choices(options, [weight for _, weight in options])[0][0]


class RandomSplits:
    """Uniform over the splits of a scope into two non-empty blocks."""

    scopes = ()  # too many to list

    def splits(self, scope):
        if len(scope) == 1:
            return [(_split(scope, [scope]), 1.0)]
        others = sorted(scope)[1:]
        blocks = [frozenset(block) for size in range(1, len(scope)) for block in combinations(others, size)]
        return [(_two_blocks(scope, block), 1 / len(blocks)) for block in blocks]

    def draw(self, scope, rng):
        if len(scope) == 1:
            return _split(scope, [scope])
        others = sorted(scope)[1:]
        chosen = rng.randrange(1, 2 ** len(others))
        return _two_blocks(scope, frozenset(column for bit, column in enumerate(others) if chosen >> bit & 1))


@cache
def _two_blocks(scope, block):
    return _split(scope, [scope - block, block])


def _split(scope, blocks, regions=()):
    columns, children = [], []
    for block in blocks:
        if isinstance(block, int):
            columns.append(block)
        elif len(block) > 1 or (len(scope) > 1 and frozenset(block) in regions):
            children.append(frozenset(block))
        else:
            columns.extend(block)
    if scope in children or sorted(columns + [c for child in children for c in child]) != sorted(scope):
        raise ValueError(f"{blocks} is not a partition of {set(scope)}")
    return tuple(sorted(columns)), tuple(children)
