"""A sampler's whole state in the oracle's terms: drawn from the prior, seated, and read back."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import combinations, islice, pairwise
from math import inf

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import is_open
from spnmc.sampling.seating import Seating
from spnmc.support.arrays import offsets
from tests.oracle import (
    Beta,
    Dirichlet,
    GammaPrior,
    Learned,
    NormalInverseGamma,
    NormalInverseWishart,
    simulate,
)
from tests.oracle.model import value_at


@dataclass
class State:
    """A scope is a frozenset of columns. Columns go binary, categorical, real, as in `Cells`."""

    leaves: list
    table: list
    paths: list  # each row's product ids, breadth first
    products: list  # (scope, leaf columns, child scopes), by id
    beta: list  # by id
    scopes: dict  # {scope: (alpha, gamma, unused mass)}, parents first unless partitions are random
    splits: dict  # {(scope, leaf columns, child scopes): weight}; empty under random partitions
    by_size: tuple  # (alphas, gammas) under random partitions

    joint: dict = field(default_factory=dict)  # {columns: the prior of the leaf that they share}
    fills: dict = field(default_factory=dict)  # {(row, column): value} for those columns' missing cells

    def rows_of(self):
        """{product id: its rows, with their fills}"""
        rows = defaultdict(list)
        for number, (row, path) in enumerate(zip(self.table, self.paths, strict=True)):
            for product in path:
                rows[product].append([self.fills.get((number, j), cell) for j, cell in enumerate(row)])
        return rows

    def shared_by(self, columns):
        """Those of a product's columns that share a leaf."""
        return next((group for group in self.joint if group[0] in columns), ())

    def with_joint_cells(self, rng):
        """With the cells of joint leaves drawn afresh."""
        table = [list(row) for row in self.table]
        for product, (_, columns, _) in enumerate(self.products):
            if shared := self.shared_by(columns):
                rows = [row for row, path in zip(table, self.paths, strict=True) if product in path]
                for row, cells in zip(rows, self.joint[shared].draw(len(rows), rng), strict=True):
                    for column, cell in zip(shared, cells.tolist(), strict=True):
                        row[column] = cell
        return replace(self, table=table, fills={})

    def filled_cells(self):
        shared = sorted(column for group in self.joint for column in group)
        return [(i, j) for i, row in enumerate(self.table) for j in shared if row[j] is None]

    def urns(self):
        """{(parent product or None, scope): Counter of products}"""
        urns = defaultdict(Counter)
        for path in self.paths:
            parents = [None]
            for parent, product in zip(parents, path, strict=False):  # the list grows on the way
                scope, _, children = self.products[product]
                urns[parent, scope][product] += 1
                parents += [product] * len(children)
        return urns


def by_size(setting, n_columns):
    """A fixed alpha or gamma as `Settings` holds it; None for an inferred one."""
    if isinstance(setting, GammaPrior):
        return None
    return np.array([value_at(setting, range(max(size, 1))) for size in range(n_columns + 1)], float)


def draw_state(model, n_rows, rng):
    """An exact draw from the joint distribution. Under random partitions, scopes of one size are tied."""
    n_columns, tied = len(model.leaves), ((), ())
    if model.partitions == "random":
        alphas, gammas = tied = tuple(
            np.array([rng.gammavariate(setting.shape, 1 / setting.rate) for _ in range(n_columns + 1)])
            if isinstance(setting, GammaPrior)
            else by_size(setting, n_columns)
            for setting in (model.alpha, model.gamma if model.kind == "dag" else inf)
        )
        model = replace(model, alpha=lambda scope: alphas[len(scope)], gamma=lambda scope: gammas[len(scope)])
    drawn = simulate(model, n_rows, rng)
    prior, order = model.priors[drawn.placing], sorted(drawn.alpha, key=len, reverse=True)
    if isinstance(model.partitions, Learned):
        order = model.partitions.scopes(drawn.placing)
    return State(
        drawn.leaves,
        drawn.table,
        [[product for product, _ in path] for path in drawn.paths],
        [(product.scope, product.columns, product.children) for product in drawn.products],
        [drawn.beta.get(product.scope, {}).get(id_, 0.0) for id_, product in enumerate(drawn.products)],
        {
            s: (drawn.alpha[s], drawn.gamma.get(s, inf), max(drawn.unused_mass.get(s, 1.0), 1e-300))
            for s in order
        },
        {(s, *split): weight for s in order if prior.scopes for split, weight in prior.splits(s)},
        tied,
        model.joint,
    ).with_joint_cells(rng)


def cells_of(leaves, rows):
    levels = [len(leaf.pseudo_counts) for leaf in leaves if type(leaf) is Dirichlet]
    steps = [leaf.resolution for leaf in leaves if type(leaf) is NormalInverseGamma]
    return Cells.from_matrix(np.array(rows, float), levels, steps)


def parameters_of(leaf):
    """The leaf's stretch of `leaf_prior`."""
    if type(leaf) is NormalInverseGamma:
        return leaf.mean, leaf.kappa, leaf.shape, leaf.rate
    return (leaf.a, leaf.b) if type(leaf) is Beta else leaf.pseudo_counts


def flat_prior(leaves):
    return np.array([value for leaf in leaves for value in parameters_of(leaf)])


def with_parameters(leaves, leaf_prior):
    """Leaves of the same kinds, with this flat `leaf_prior`."""
    values, changed = iter(leaf_prior.tolist()), []
    for leaf in leaves:
        own = list(islice(values, len(parameters_of(leaf))))
        if type(leaf) is NormalInverseGamma:
            own.append(leaf.resolution)
        changed.append(Dirichlet(own) if type(leaf) is Dirichlet else type(leaf)(*own))
    return changed


def network_of(state):
    """The state as a `Draw`, counted here and not by the kernels."""
    number = {scope: place for place, scope in enumerate(state.scopes)}
    partitions, rows_of, urns = list(state.splits or state.products), state.rows_of(), state.urns()
    ordered_urns = [urns[None, next(iter(number))]]
    counts, missing, moments, crosses = [], [], [], []
    for product, (_, columns, children) in enumerate(state.products):
        ordered_urns += [urns[product, child] for child in children]
        filled = np.float32([[cell or 0 for cell in row] for row in rows_of[product]]).astype(float)
        crosses += [filled[:, i] @ filled[:, j] for i, j in combinations(state.shared_by(columns), 2)]
        for column in columns:
            leaf = state.leaves[column]
            cells = [row[column] for row in rows_of[product] if row[column] is not None]
            if type(leaf) is NormalInverseGamma:
                stored = np.float32(cells).tolist()
                moments += [len(cells), sum(stored), sum(cell * cell for cell in stored)]
                continue
            for level in [1] if type(leaf) is Beta else range(len(leaf.pseudo_counts)):
                counts.append(cells.count(level))
                missing.append(len(rows_of[product]) - len(cells))
    shared = [state.shared_by(columns) for _, columns, _ in partitions] if state.joint else []
    priors = [state.joint[group] for group in shared if group]
    alphas, gammas, unused = zip(*state.scopes.values(), strict=True)
    return Draw(
        leaf_prior=flat_prior(state.leaves),
        scope_size=[len(scope) for scope in number],
        scope_alpha=alphas,
        scope_gamma=gammas,
        scope_unused=unused,
        partition_scope=[number[scope] for scope, _, _ in partitions],
        partition_weight=[state.splits.get(partition, 0.0) for partition in partitions],
        partition_n_columns=[len(columns) for _, columns, _ in partitions],
        partition_column=[column for _, columns, _ in partitions for column in columns],
        partition_n_children=[len(children) for _, _, children in partitions],
        partition_child=[number[child] for _, _, children in partitions for child in children],
        product_partition=[
            partitions.index(p) if state.splits else id_ for id_, p in enumerate(state.products)
        ],
        product_count=[len(rows_of[product]) for product in range(len(state.products))],
        product_beta=state.beta,
        urn_size=[len(urn) for urn in ordered_urns],
        edge_product=[product for urn in ordered_urns for product in urn],
        edge_count=[count for urn in ordered_urns for count in urn.values()],
        leaf_count=counts,
        leaf_missing=missing,
        leaf_moment=moments,
        partition_joint=list(map(len, shared)),
        joint_prior=[x for p in priors for x in (p.kappa, p.nu, *p.mean, *p.scale.flat)],
        leaf_cross=crosses,
    )


def seat(state, rng):
    state = replace(state, fills={cell: state.fills.get(cell, 0.0) for cell in state.filled_cells()})
    cells, fills = cells_of(state.leaves, state.table), list(state.fills.values())
    seating = Seating(cells, network_of(state), None, rng.getrandbits(63), fills)
    for stored, path in zip(seating.paths, state.paths, strict=True):
        stored[: len(path)] = [product + 1 for product in path]
    seating.net.size_alpha, seating.net.size_gamma = (np.array(values) for values in state.by_size)
    return seating


def read(seating, before):
    """The seating's state. `before` gives the table and the kinds of its columns."""
    draw, paths = seating.snapshot()
    columns = _stretches(draw.partition_column, draw.partition_n_columns)
    children = _stretches(draw.partition_child, draw.partition_n_children)
    owners, scope_of = draw.partition_scope.tolist(), {}
    for partition in np.argsort(draw.scope_size[owners]).tolist():
        below = (scope_of[child] for child in children[partition])
        scope_of[owners[partition]] = frozenset(columns[partition]).union(*below)
    partitions = [
        (scope_of[owner], own, tuple(scope_of[child] for child in below))
        for owner, own, below in zip(owners, columns, children, strict=True)
    ]
    values = np.column_stack([draw.scope_alpha, draw.scope_gamma, draw.scope_unused]).tolist()
    return State(
        with_parameters(before.leaves, draw.leaf_prior),
        before.table,
        [[product - 1 for product in path if product] for path in paths.tolist()],
        [partitions[partition] for partition in draw.product_partition.tolist()],
        draw.product_beta.tolist(),
        {scope_of[scope]: tuple(own) for scope, own in enumerate(values)},
        {} if is_open(draw) else dict(zip(partitions, draw.partition_weight.tolist(), strict=True)),
        (seating.net.size_alpha.copy(), seating.net.size_gamma.copy()),
        _joint_priors(draw, columns),
        dict(zip(before.filled_cells(), seating.fills().tolist(), strict=True)),
    )


def _joint_priors(draw, columns):
    values, priors = iter(draw.joint_prior.tolist()), {}
    for own, size in zip(columns, draw.partition_joint.tolist(), strict=False):
        if size:
            kappa, nu, *rest = islice(values, 2 + size + size**2)
            mean, scale = np.array(rest[:size]), np.reshape(rest[size:], (size, size))
            priors[own[-size:]] = NormalInverseWishart(kappa, nu, mean, scale)
    return priors


def _stretches(values, sizes):
    values, starts = values.tolist(), offsets(sizes).tolist()
    return [tuple(values[start:end]) for start, end in pairwise(starts)]
