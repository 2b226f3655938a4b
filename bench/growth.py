"""How a sweep's time and memory grow with the table, at a fixed number of products. A part of `scale`."""

from __future__ import annotations

import tracemalloc
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bench import synthetic
from bench.markdown import table
from bench.timing import timed
from spnmc.columns.training import read_training
from spnmc.regions.graph import RegionGraph
from spnmc.run.options import model_settings
from spnmc.run.priors import first_leaf_prior, prior_draw
from spnmc.run.record import TRACES, ChainRecord
from spnmc.sampling.chain import Chain
from spnmc.sampling.moves.schedule import COLUMN_MOVES_EVERY
from spnmc.sampling.seating import Seating
from spnmc.sampling.start.clusters import seat

PRODUCTS = 24  # in each region
TINY_GAMMA = 1e-6  # so that hardly any product is born
SWEEPS = COLUMN_MOVES_EVERY  # that are timed, so that they hold every kind of move


class Shape(NamedTuple):
    rows: int
    columns: int
    regions: int


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    products: int


PAIRS = {
    "rows": (Shape(20_000, 100, 10), Shape(200_000, 100, 10)),
    "columns": (Shape(2000, 1000, 10), Shape(2000, 10_000, 10)),
    "columns and regions": (Shape(2000, 1000, 20), Shape(2000, 10_000, 200)),
}


def seated_chain(rows: np.ndarray, n_regions: int) -> Chain:
    """Its regions are runs of columns in a binary tree. A row starts with one label in all of them."""
    schema, cells = read_training(rows)
    n_rows, n_columns = rows.shape
    settings = model_settings(schema, gamma=TINY_GAMMA, seed=0)
    settings = replace(settings, sweeps=SWEEPS + 1, burn_in=SWEEPS)
    graph = RegionGraph.from_tree(
        (np.arange(n_regions) - 1) // 2, np.arange(n_columns) * n_regions // n_columns
    )
    prior = prior_draw(graph, settings, n_columns, first_leaf_prior(cells.take(slice(1000)), settings))
    chain = Chain(cells, settings, ChainRecord(0))
    chain.seating = Seating(cells, prior, None, 0)
    labels = np.packbits(rows[:, :8], axis=1)[:, 0] % PRODUCTS
    seat(chain.seating, prior, np.arange(n_rows), np.unique(labels, return_inverse=True)[1][:, None])
    return chain


def sweep_until(chain: Chain, sweeps: int) -> None:
    while len(chain.trace) < sweeps:
        chain.step()


def cost(shape: Shape) -> Cost:
    """Memory is the peak of all allocations from reading to the first sweep's end. Kernels make none."""
    rows = synthetic.dense(shape.rows, shape.columns)
    tracemalloc.start()
    chain = seated_chain(rows, shape.regions)
    sweep_until(chain, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    seconds = timed(partial(sweep_until, chain, SWEEPS + 1))[1]
    products = np.mean(chain.trace[1:], axis=0)[TRACES.index("products")]
    return Cost(seconds / SWEEPS, peak / 1e6, round(products))


def report(size: float) -> str:
    cost(Shape(100, 20, 2))  # loads the kernels
    lines = []
    for name, pair in PAIRS.items():
        shapes = [shape._replace(rows=max(100, round(shape.rows * size))) for shape in pair]
        small, large = map(cost, shapes)
        lines.append(
            [
                name,
                " to ".join(f"{shape.rows:,} x {shape.columns:,}" for shape in shapes),
                f"{small.products:,} to {large.products:,}",
                *(f"{a:.3g} to {b:.3g} (**{b / a:.1f}**)" for a, b in zip(small[:2], large[:2], strict=True)),
            ]
        )
    return table(
        ["ten times the", "table", "products", "CPU seconds a sweep (ratio)", "peak MB (ratio)"], lines
    )
