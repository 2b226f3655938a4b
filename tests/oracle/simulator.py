"""Draws from the prior, forward through the urns, for Geweke tests. `rng` is a `random.Random`."""

from collections import defaultdict
from dataclasses import dataclass, field

from .model import GammaPrior, value_at


@dataclass(slots=True)
class Product:
    """`urns[i]` belongs to the sum node over `children[i]`: the product that each of its rows took."""

    scope: frozenset
    columns: tuple
    children: tuple
    urns: list


@dataclass(slots=True)
class Simulation:
    """One draw of everything. A product's id is its place in `products`.

    The dicts are by scope. They hold every scope of a region tree or graph, visited or not, and under
    random partitions the visited ones. `gamma`, `tables`, `beta` and `unused_mass` are for the DAG only.
    """

    leaves: list
    placing: tuple | None
    table: list = field(default_factory=list)
    paths: list = field(default_factory=list)  # per row, (product id, its leaf columns), parents first
    products: list = field(default_factory=list)
    products_of: dict = field(default_factory=dict)  # the scope's product ids
    alpha: dict = field(default_factory=dict)
    gamma: dict = field(default_factory=dict)
    tables: dict = field(default_factory=dict)  # the product id served at each table
    beta: dict = field(default_factory=dict)  # {product id: weight}
    unused_mass: dict = field(default_factory=dict)

    @property
    def n_root_products(self):
        return len({path[0][0] for path in self.paths})


def simulate(model, n_rows, rng):
    """Draw the placing, whatever `model` leaves to a prior, the rows' paths, beta, and the table."""
    placing, prior = rng.choice(list(model.priors.items()))
    draw = Simulation([leaf(rng) if callable(leaf) else leaf for leaf in model.leaves], placing)
    _draw_paths(draw, model, prior, n_rows, rng)
    for scope, tables in draw.tables.items():
        weights = {
            product: rng.gammavariate(tables.count(product), 1.0) for product in draw.products_of[scope]
        }
        unused = rng.gammavariate(draw.gamma[scope], 1.0) if tables else 1.0
        total = unused + sum(weights.values())
        draw.beta[scope] = {product: weight / total for product, weight in weights.items()}
        draw.unused_mass[scope] = unused / total
    draw.table = redraw_table(draw.paths, draw.leaves, rng)
    return draw


def redraw_table(paths, leaves, rng):
    """A table from the prior given each row's path, as [(product id, its leaf columns), ...].

    An id is anything hashable. Two rows share a leaf where they have the same id for its column.
    """
    table = [[None] * len(leaves) for _ in paths]
    sharing = defaultdict(list)
    for row, path in zip(table, paths, strict=True):
        for product, columns in path:
            for column in columns:
                sharing[product, column].append(row)
    for (_, column), rows in sharing.items():
        for row, cell in zip(rows, leaves[column].draw(len(rows), rng), strict=True):
            row[column] = cell
    if sum(map(len, sharing.values())) != len(paths) * len(leaves) or any(None in row for row in table):
        raise ValueError("each path must hold each column once")
    return table


def _draw_paths(draw, model, prior, n_rows, rng):
    """The Chinese restaurant franchise. An urn lists its past outcomes, so a draw from it is one index."""
    is_dag = model.kind == "dag"
    products, alpha, uniform = draw.products, draw.alpha, rng.random

    def open_scope(scope):
        draw.products_of[scope] = []
        alpha[scope] = _concentration(model.alpha, scope, rng)
        if is_dag:
            draw.gamma[scope] = _concentration(model.gamma, scope, rng)
            draw.tables[scope] = []

    def new_product(scope):
        columns, children = prior.draw(scope, rng)
        draw.products_of[scope].append(len(products))
        products.append(Product(scope, columns, children, [[] for _ in children]))
        return len(products) - 1

    def new_table(scope):
        tables = draw.tables[scope]
        point = uniform() * (len(tables) + draw.gamma[scope])
        tables.append(tables[int(point)] if point < len(tables) else new_product(scope))
        return tables[-1]

    for scope in prior.scopes:
        open_scope(scope)
    from_base = new_table if is_dag else new_product
    root_urn = []
    for _ in range(n_rows):
        path = []
        sum_nodes = [(model.root, root_urn)]
        for scope, urn in sum_nodes:  # grows as the path goes down
            if scope not in alpha:
                open_scope(scope)
            point = uniform() * (len(urn) + alpha[scope])
            chosen = urn[int(point)] if point < len(urn) else from_base(scope)
            urn.append(chosen)
            product = products[chosen]
            path.append((chosen, product.columns))
            if product.children:
                sum_nodes.extend(zip(product.children, product.urns, strict=True))
        draw.paths.append(path)


def _concentration(setting, scope, rng):
    value = value_at(setting, scope)
    return rng.gammavariate(value.shape, 1 / value.rate) if isinstance(value, GammaPrior) else value
