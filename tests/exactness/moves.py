"""The product's moves as both harnesses call them: `move(seating, model)`."""

from typing import NamedTuple

import numpy as np

from spnmc.kernels.base.struct import LANES
from spnmc.regions.graph import Partition, Region, RegionGraph
from spnmc.run.record import ChainRecord
from spnmc.run.settings import Settings
from spnmc.sampling.chain import Chain
from spnmc.sampling.moves.columns import move_columns
from spnmc.sampling.moves.groups import GroupMoves
from spnmc.sampling.moves.joint_priors import resample_joint_priors
from spnmc.sampling.moves.leaf_priors import resample_leaf_priors
from spnmc.sampling.moves.weights import resample_weights
from tests.exactness.states import by_size
from tests.oracle import GammaPrior, Learned


class Sampler(NamedTuple):
    """One pass over the rows."""

    batch_size: int
    blind: bool = False

    def __call__(self, seating, model):
        seating.sweep(self.batch_size, self.blind)


SAMPLERS = {
    "gibbs-1": Sampler(1),
    "gibbs-2": Sampler(2),
    "gibbs-all": Sampler(LANES),
    "mh": Sampler(LANES, blind=True),
}
TWO_BLOCKS = Sampler(2 * LANES)


def weights(seating, model):
    """Beta, and whichever of alpha and gamma the model gives a prior."""
    infers_gamma = model.kind == "dag" and isinstance(model.gamma, GammaPrior)
    resample_weights(seating, isinstance(model.alpha, GammaPrior), infers_gamma)


def tables(seating, model):
    GroupMoves(seating).move_tables(n_tries=3)


def split_merge(seating, model):
    """Some attempts are on more rows than are cheap."""
    GroupMoves(seating).split_and_merge(n_attempts=10, cheap_rows=4)


def leaf_priors(seating, model, rounds=3):
    resample_leaf_priors(seating, np.ones(len(seating.net.leaf_prior), bool), rounds)


def joint_priors(seating, model):
    resample_joint_priors(seating)


def columns(seating, model, group_size=8):
    n_columns = len(model.leaves)
    gamma = by_size(model.gamma, n_columns) if model.kind == "dag" else None
    move_columns(seating, group_size, by_size(model.alpha, n_columns), gamma)


def columns_in_pairs(seating, model):
    """Groups of two regions, which is less than a whole tree of three."""
    columns(seating, model, group_size=2)


class ChainSweep(NamedTuple):
    """One sweep of a `Chain`, with every move on its schedule. The leaf priors are inferred."""

    sampler: str

    def __call__(self, seating, model):
        settings = settings_of(model, self.sampler, sweeps=1, thin=2)
        chain = Chain(seating.cells, settings, ChainRecord(0))
        chain.seating = seating
        finish(chain)


def finish(chain):
    while not chain.finished:
        chain.step()
    return chain


def settings_of(model, sampler, **others):
    n_columns, partitions, regions = len(model.leaves), model.partitions, None
    if isinstance(partitions, Learned):
        partitions = "learned"
    elif isinstance(partitions, dict):
        partitions, regions = "regions", _region_graph(model.priors[None])
    return Settings(
        seed=0,
        chains=1,
        burn_in=0,
        model=model.kind,
        sampler=sampler,
        partitions=partitions,
        effort="low",
        regions=regions,
        alpha=by_size(model.alpha, n_columns),
        gamma=by_size(model.gamma, n_columns) if model.kind == "dag" else None,
        **others,
    )


def _region_graph(prior):
    number = {scope: place for place, scope in enumerate(sorted(prior.scopes, key=len, reverse=True))}
    partitions = (
        tuple(
            Partition(own, tuple(map(number.get, below)), weight)
            for (own, below), weight in prior.splits(scope)
        )
        for scope in number
    )
    return RegionGraph(tuple(map(Region, partitions)))
