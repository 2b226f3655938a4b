"""A mixture of circuits as one SPN, in the JSON that sparc-pc reads."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise

from spnmc.cells.layout import CellLayout
from spnmc.circuit.circuit import Circuit
from spnmc.circuit.mixture import Mixture
from spnmc.errors import SpnmcError
from spnmc.kernels.network.structs import Draw


def sparc_json(mixture: Mixture, variables: Sequence[int] | None = None) -> Iterator[str]:
    """The text, a circuit at a time. `variables` gives each column its number in the export."""
    columns = mixture.columns
    if columns.n_reals:
        raise SpnmcError(
            "the sparc format cannot hold real columns, whose leaves are Student t densities: "
            "export as dot, or fit those columns as categorical"
        )
    nodes = _Nodes(columns, range(columns.n_columns) if variables is None else variables)
    yield '{"format": "gcw-circuit-v1", "nodes": ['
    roots = []
    for index in range(len(mixture.draws)):
        roots.append(_write(mixture.circuit(index), nodes))
        yield nodes.drain()
    root = nodes.sum(roots, mixture.weights.tolist())
    yield f'{nodes.drain()}\n], "root": {root}}}\n'


def draw_json(draw: Draw, columns: CellLayout) -> str:
    """One draw, whose variables are its encoded columns."""
    return "".join(sparc_json(Mixture([draw], None, columns)))


class _Nodes:
    """Numbers nodes as they are written. A sum or a product of one child is that child."""

    def __init__(self, columns: CellLayout, variables: Sequence[int]) -> None:
        self.n_binary, self.n_levels, self.variables = columns.n_binary, columns.n_levels.tolist(), variables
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
            no, yes = chances[first : first + 2]
            return self._add(f'"kind":"bernoulli",{scope},"p":{yes / (yes + no)}')
        levels = _normalised(chances[first : first + self.n_levels[column]])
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


def _write(circuit: Circuit, nodes: _Nodes) -> int:
    """Return the root's number. A sum has one more edge, to its scope's shared mixture."""
    arrays, product_nodes, mixture_nodes = circuit.arrays, list[int](), list[int]()
    edge_start, edge_product = arrays.sum_edge_start.tolist(), arrays.edge_product.tolist()
    edge_weight, rests, shares = (
        arrays.edge_weight.tolist(),
        arrays.sum_rest.tolist(),
        arrays.product_share.tolist(),
    )
    chances, place = arrays.leaf_chance.tolist(), 0

    def write_sum(node: int, scope: int) -> int:
        edges = slice(edge_start[node], edge_start[node + 1])
        children = [product_nodes[product] for product in edge_product[edges]]
        return nodes.sum([*children, mixture_nodes[scope]], [*edge_weight[edges], rests[node]])

    for first, last in pairwise(arrays.scope_partition_start.tolist()):
        for partition in range(first, last):
            ends = slice(partition, partition + 2)
            own = arrays.partition_column[slice(*arrays.partition_column_start[ends])].tolist()
            children = arrays.partition_child[slice(*arrays.partition_child_start[ends])].tolist()
            n_members = int(arrays.partition_product_start[partition + 1]) - len(product_nodes)
            first_sum = int(arrays.partition_sum_start[partition])
            for member in range(n_members):
                parts = []
                for column in own:
                    parts.append(nodes.leaf(column, chances, place))
                    place += nodes.n_levels[column]
                parts += [
                    write_sum(first_sum + i * n_members + member, scope) for i, scope in enumerate(children)
                ]
                product_nodes.append(nodes.product(parts))
        shared = [p for p in range(arrays.partition_product_start[first], len(product_nodes)) if shares[p]]
        mixture_nodes.append(nodes.sum([product_nodes[p] for p in shared], [shares[p] for p in shared]))
    return write_sum(arrays.root_sum, arrays.n_scopes - 1)
