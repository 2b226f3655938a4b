"""Which hyperparameters a run infers, and the values that they start from."""

from __future__ import annotations

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.kernels.network.structs import Draw
from spnmc.network.draw import empty_draw
from spnmc.regions.graph import RegionGraph
from spnmc.run.settings import Settings

UNSEEN_WEIGHT = 1e-4  # the Dirichlet weight of the level that stands for unseen labels
FIRST_REAL_PRIOR = (0.0, 0.3, 1.5, 0.3)


def given_leaf_prior(columns: CellLayout, settings: Settings) -> np.ndarray:
    """The fixed entries of `leaf_prior`, with NaN for the inferred ones."""
    given = (
        np.full(columns.prior_start[-1], np.nan)
        if settings.leaf_prior is None
        else settings.leaf_prior.copy()
    )
    unseen = columns.prior_start[columns.n_binary + 1 : columns.n_discrete + 1] - 1
    given[unseen] = np.where(np.isnan(given[unseen]), UNSEEN_WEIGHT, given[unseen])
    return given


def first_leaf_prior(sample: Cells, settings: Settings) -> np.ndarray:
    """Inferred discrete priors start as weak ones around the columns' frequencies."""
    columns, (ones, zeros) = CellLayout.of(sample), sample.binary_counts()
    counts = [np.column_stack([ones, zeros]).ravel()]
    counts += [
        np.bincount(codes[codes >= 0], minlength=n)
        for codes, n in zip(sample.codes.T, sample.levels, strict=True)
    ]
    weights = np.concatenate(counts) + 0.5
    owner = columns.prior_column[: len(weights)]
    guess = np.concatenate(
        [weights / np.bincount(owner, weights)[owner], np.tile(FIRST_REAL_PRIOR, columns.n_reals)]
    )
    given = given_leaf_prior(columns, settings)
    return np.where(np.isnan(given), guess, given)


def given_concentration(settings: Settings, name: str, sizes: np.ndarray) -> np.ndarray:
    """`alpha` or `gamma` for scopes of these sizes (the user's regions, if any), with NaN where inferred."""
    if name == "gamma" and settings.model == "tree":
        return np.full(len(sizes), np.inf)
    by_size = getattr(settings, name)
    values = np.full(len(sizes), np.nan) if by_size is None else by_size[sizes]
    if settings.regions is not None:
        own = np.array([getattr(region, name) for region in settings.regions.regions], float)
        values = np.where(np.isnan(own), values, own)
    return values


def prior_draw(graph: RegionGraph | None, settings: Settings, n_columns: int, leaf_prior: np.ndarray) -> Draw:
    """A network with no rows; with no graph, of random partitions."""
    sizes = graph.sizes() if graph else np.array([n_columns])
    return empty_draw(graph, n_columns, leaf_prior, *first_concentrations(settings, sizes))


def first_concentrations(settings: Settings, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    alpha, gamma = (given_concentration(settings, name, sizes) for name in ("alpha", "gamma"))
    first_alpha = 1.0 if settings.partitions == "random" else 5.0
    return np.where(np.isnan(alpha), first_alpha, alpha), np.where(np.isnan(gamma), 10.0, gamma)
