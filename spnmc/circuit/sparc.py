"""A mixture of draws as one plain SPN, in the JSON that sparc-pc reads. Loads no Numba."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import ROOT, Draw
from spnmc.network.anatomy import Anatomy


def sparc_json(
    draws: Sequence[Draw],
    weights: Sequence[float],
    columns: CellLayout,
    variables: Sequence[int] | None = None,
) -> Iterator[str]:
    """The text, a draw at a time. `variables` gives each column its number in the export."""
    if columns.n_reals:
        raise SpnmcError(
            "the sparc format cannot hold real columns, whose leaves are Student t densities: "
            "export as dot, or fit those columns as categorical"
        )
    nodes = _Nodes(columns, range(columns.n_columns) if variables is None else variables)
    yield '{"format": "gcw-circuit-v1", "nodes": ['
    roots = []
    for draw in draws:
        roots.append(_DrawWriter(Anatomy(draw, columns), nodes).write())
        yield nodes.drain()
    root = nodes.sum(roots, list(weights))
    yield f'{nodes.drain()}\n], "root": {root}}}\n'


def draw_json(draw: Draw, columns: CellLayout) -> str:
    """One draw, whose variables are its encoded columns."""
    return "".join(sparc_json([draw], [1.0], columns))


class _Nodes:
    """Numbers nodes as they are written. A sum or a product of one child is that child."""

    def __init__(self, columns: CellLayout, variables: Sequence[int]) -> None:
        self.n_binary, self.widths, self.variables = columns.n_binary, columns.widths.tolist(), variables
        self.count, self.lines = 0, list[str]()

    def _add(self, fields: str) -> int:
        self.lines.append(f'{"," if self.count else ""}\n{{"id":{self.count},{fields}}}')
        self.count += 1
        return self.count - 1

    def drain(self) -> str:
        text, self.lines = "".join(self.lines), []
        return text

    def leaf(self, column: int, chances: list[float], first: int) -> int:
        scope = f'"children":[],"scope":[{self.variables[column]}]'
        if column < self.n_binary:
            return self._add(f'"kind":"bernoulli",{scope},"p":{chances[first]}')
        levels = _normalised(chances[first : first + self.widths[column]])
        return self._add(f'"kind":"categorical",{scope},"params":{levels}')

    def product(self, children: list[int]) -> int:
        return self._add(f'"kind":"product","children":{children}') if children[1:] else children[0]

    def sum(self, children: list[int], weights: list[float]) -> int:
        if len(children) == 1:
            return children[0]
        return self._add(f'"kind":"sum","children":{children},"params":{_normalised(weights)}')


def _normalised(weights: list[float]) -> str:
    total = sum(weights)
    return json.dumps([weight / total for weight in weights])


class _DrawWriter:
    """An urn is its counted edges, and one edge of weight alpha to its scope's shared mixture."""

    def __init__(self, anatomy: Anatomy, nodes: _Nodes) -> None:
        self.anatomy, self.draw, self.nodes = anatomy, anatomy.draw, nodes
        prior = anatomy.columns.feature_prior(self.draw.leaf_prior)
        self.prior_chances, self.chances = (prior[:, 0] / prior.sum(1)).tolist(), anatomy.leaf_chance.tolist()
        self.prior_leaf: dict[int, int] = {}
        self.mixture_node: dict[int, int] = {}
        self.product_node = np.zeros(len(self.draw.product_count), int)

    def write(self) -> int:
        draw, anatomy, n_scopes = self.draw, self.anatomy, len(self.draw.scope_size)
        products, partitions = (
            _grouped(anatomy.product_scope, n_scopes),
            _grouped(draw.partition_scope, n_scopes),
        )
        for scope in np.argsort(draw.scope_size).tolist():
            for product in products[scope]:
                self.product_node[product] = self._product(product)
            shared = [product for product in products[scope] if anatomy.is_shared[product]]
            templates = [partition for partition in partitions[scope] if draw.partition_weight[partition]]
            unused = max(draw.scope_unused[scope], 1e-100) * draw.partition_weight[templates]
            self.mixture_node[scope] = self.nodes.sum(
                [*map(self._template, templates), *self.product_node[shared].tolist()],
                unused.tolist() + draw.product_beta[shared].tolist(),
            )
        return self._urn(ROOT, ROOT)

    def _template(self, partition: int) -> int:
        own = self.anatomy.columns_of(partition).tolist()
        for column in own:
            if column not in self.prior_leaf:
                first = self.anatomy.columns.feature_start[column]
                self.prior_leaf[column] = self.nodes.leaf(column, self.prior_chances, first)
        children = [self.mixture_node[scope] for scope in self.anatomy.children_of(partition).tolist()]
        return self.nodes.product([self.prior_leaf[column] for column in own] + children)

    def _product(self, product: int) -> int:
        anatomy, partition = self.anatomy, self.draw.product_partition[product]
        blocks, first = [], int(anatomy.leaf_start[product])
        for column in anatomy.columns_of(partition).tolist():
            blocks.append(self.nodes.leaf(column, self.chances, first))
            first += self.nodes.widths[column]
        children = enumerate(anatomy.children_of(partition).tolist(), anatomy.urn_start[product])
        return self.nodes.product(blocks + [self._urn(urn, scope) for urn, scope in children])

    def _urn(self, urn: int, scope: int) -> int:
        edges = slice(*self.anatomy.edge_start[urn : urn + 2])
        return self.nodes.sum(
            [*self.product_node[self.draw.edge_product[edges]].tolist(), self.mixture_node[scope]],
            [*self.draw.edge_count[edges].tolist(), float(self.draw.scope_alpha[scope])],
        )


def _grouped(scopes: np.ndarray, n_scopes: int) -> list[list[int]]:
    members: list[list[int]] = [[] for _ in range(n_scopes)]
    for member, scope in enumerate(scopes.tolist()):
        members[scope].append(member)
    return members
