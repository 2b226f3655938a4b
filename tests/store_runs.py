"""Small real runs for the tests of the store and of the integrity checks."""

from dataclasses import fields, is_dataclass
from functools import cache

import numpy as np

from spnmc.columns.kinds import Affine, Categorical
from spnmc.columns.schema import Schema
from spnmc.kernels.network.structs import Draw
from spnmc.regions.graph import Partition, Region, RegionGraph
from spnmc.run.record import ChainRecord
from spnmc.run.run import Run
from spnmc.run.settings import Settings
from spnmc.run.styles import Style, recipe_of
from spnmc.sampling.chain import Chain

RECIPE = recipe_of([Style(3, 0.7, 1), Style(3, 0.7, 0, 1)], np.ones(2))
SCHEMA = Schema(
    (
        *Schema.binary(5).columns,
        Categorical(5, labels=("a", "b", "c")),
        Categorical(6, labels=("x", "y")),
        Affine(7, resolution=0.01),
        Affine(8, resolution=0.1),
    )
)
REGIONS = RegionGraph(
    (
        Region((Partition((0, 7), (1, 2), 0.6), Partition((0, 1, 5, 7), (2, 3), 0.4))),
        Region((Partition((1, 5), (3,), 0.5), Partition((1, 2, 3, 5), (), 0.5)), alpha=2.0),
        Region((Partition((4, 6), (4,), 1.0),)),
        Region((Partition((2, 3), (), 1.0),)),
        Region((Partition((8,), (), 1.0),)),
    )
)


def mixed_cells(n_rows=70, missing=0.1):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=(n_rows, 1))
    bits = rng.random((n_rows, 5)) < 0.1 + 0.4 * group
    matrix = np.hstack([bits, group, bits[:, :1], rng.normal(group, size=(n_rows, 2))])
    matrix[rng.random(matrix.shape) < missing] = np.nan
    return SCHEMA.pack(matrix)


def settings_for(model="dag", sampler="gibbs", partitions="learned", **others):
    regions = REGIONS if partitions == "regions" else None
    schedule = {
        "seed": 2**100 + 1,
        "chains": 2,
        "sweeps": 4,
        "burn_in": 1,
        "thin": 1,
        "recipe": RECIPE,
    } | others
    return Settings(
        **schedule, model=model, sampler=sampler, partitions=partitions, effort="low", regions=regions
    )


def finished(cells, settings, record):
    chain = Chain(cells, settings, record)
    while not chain.finished:
        chain.step()
    return chain.record()


@cache
def small_run(model="dag", sampler="gibbs", partitions="learned"):
    cells, settings = mixed_cells(), settings_for(model, sampler, partitions)
    chains = tuple(finished(cells, settings, ChainRecord(index)) for index in range(2))
    weights = np.arange(1, 7) / 21
    return Run(settings, SCHEMA, chains, cells, mixed_cells(9, 0), weights, ({"command": "fit é"},))


def plain(value):
    """Nested built-in values that are equal only if the originals are, bit for bit."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, Draw):
        return {name: plain(array) for name, array in value.fields().items()}
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value
