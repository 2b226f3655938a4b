"""Compare a long chain's averages with the enumerator's exact posterior.

A run is cut into blocks, each far longer than the chain's memory. The spread of the blocks' means gives the
standard errors.
"""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.circuit.circuit import Circuit
from spnmc.kernels.network.structs import ROOT
from spnmc.sampling.region_tree import RegionTree
from tests.exactness.driver import RIGHT, compiled_blocks
from tests.exactness.states import cells_of, draw_state, seat
from tests.exactness.verdict import allowed_errors, outliers, standard_error
from tests.oracle import Beta, Learned, Model, Posterior, binary_rows

RARE = 0.02  # a rarer event's frequency is too skewed for a t test on short blocks
MOST_VARIATION, MOST_RELATIVE_ERROR = 0.005, 0.02
FEWEST_BLOCKS, MOST_BLOCKS = 100, 5000


@dataclass
class Case:
    """`queries` are the rows to predict: by default, all binary ones."""

    model: Model
    rows: list
    queries: list | None = None

    def __post_init__(self):
        self.queries = self.queries or binary_rows(len(self.model.leaves))
        self.query_cells = cells_of(self.model.leaves, self.queries)

    @cached_property
    def exact(self):
        """{statistic: its posterior mean}: the queries, the root's product counts, then any placings."""
        posterior = Posterior(self.model, self.rows)
        exact = dict(
            zip((f"p{query}" for query in self.queries), posterior.predictive(self.queries), strict=True)
        )
        exact |= {f"{count} root products": chance for count, chance in posterior.root_products.items()}
        if isinstance(self.model.partitions, Learned):
            for placing, chance in posterior.placings.items():
                for event in self.events_of(placing):
                    exact[event] = exact.get(event, 0.0) + chance
        return exact

    def events_of(self, placing):
        scopes = self.model.partitions.scopes(placing)
        return [
            f"placing {placing}",
            *(f"column {column} in region {region}" for column, region in enumerate(placing)),
            *(f"region {region} of size {len(scope)}" for region, scope in enumerate(scopes)),
        ]

    def observe(self, draw):
        """One draw's value of each statistic."""
        events = {f"{draw.urn_size[ROOT]} root products"}
        if isinstance(self.model.partitions, Learned):
            events.update(self.events_of(tuple(RegionTree.of(draw).home.tolist())))
        assert events <= self.exact.keys(), f"impossible under the model: {events - self.exact.keys()}"
        predictive = np.exp(Circuit(draw, CellLayout.of(self.query_cells)).log_prob(self.query_cells))
        return [*predictive, *(name in events for name in islice(self.exact, len(self.queries), None))]

    def seating(self, rows, seed):
        """The rows, seated by a draw from the prior."""
        rng, coins = (
            random.Random(seed),
            [Beta(1, 1)] * len(self.model.leaves),
        )  # rounded cells cannot be drawn
        state = draw_state(replace(self.model, leaves=coins, joint={}), len(rows), rng)
        return seat(replace(state, leaves=self.model.leaves, table=rows, joint=self.model.joint), rng)


class Estimate:
    """A run's distance from the exact answers."""

    def __init__(self, case, blocks):
        self.names, self.exact = np.array(list(case.exact)), np.array(list(case.exact.values()))
        self.gaps = np.array(blocks) - self.exact
        self.queries = slice(len(case.queries))
        self.counts = slice(len(case.queries), len(case.queries) + len(case.rows))

    @property
    def outliers(self):
        tested = self.exact > RARE
        tested[self.queries] = True
        return outliers(self.names[tested].tolist(), self.gaps[:, tested])

    @property
    def total_variation(self):
        """Of the root's product count."""
        return np.abs(self.gaps[:, self.counts].mean(axis=0)).sum() / 2

    @property
    def count_error(self):
        """The largest standard error of any set of counts: the total variation is the largest such gap."""
        gaps = self.gaps[:, self.counts]
        return standard_error(gaps @ np.array(binary_rows(gaps.shape[1])).T).max()

    @property
    def predictive_margin(self):
        """The largest relative error of a probability that `outliers` would let pass."""
        errors = standard_error(self.gaps[:, self.queries]) / self.exact[self.queries]
        return allowed_errors(len(self.gaps)) * errors.max()


def run_compiled(case, sampler, count_error, margin, block=500, blanks=0, fault=RIGHT, seed=0):
    """Rows and beta alone, until the error bars are that small. The exact answers never decide when to stop.

    `blanks` rows of missing cells follow each row, which leaves the posterior as it is.
    """
    blank = [None] * len(case.model.leaves)
    rows = [row for own in case.rows for row in (own, *[blank] * blanks)]
    counted = np.arange(0, len(rows), blanks + 1)
    blocks = compiled_blocks(case.seating(rows, seed), sampler, case.query_cells, counted, block, fault)
    means = list(islice(blocks, 1, 1 + FEWEST_BLOCKS))
    while True:
        estimate = Estimate(case, means)
        if estimate.count_error <= count_error and estimate.predictive_margin <= margin:
            return estimate
        assert len(means) < MOST_BLOCKS, "the chain mixes too slowly to be tested"
        means += islice(blocks, len(means) // 16)


def run_precisely(case, sampler, fault=RIGHT):
    """So long that MOST_VARIATION is 4.5 standard errors, and MOST_RELATIVE_ERROR an outlier."""
    return run_compiled(case, sampler, MOST_VARIATION / 4.5, MOST_RELATIVE_ERROR, block=1000, fault=fault)


def run_moves(case, moves, n_draws, seed=0):
    """Any moves, through a `Seating`. A draw is taken after each round of them."""
    seating = case.seating(case.rows, seed)

    def draws():
        for index in range(n_draws):
            for move in moves:
                move(seating, case.model)
            yield seating.draw(index)

    return estimate_from(case, draws())


def estimate_from(case, draws, n_blocks=24):
    """The first block is burn-in."""
    blocks = np.array_split(np.array([case.observe(draw) for draw in draws]), n_blocks + 1)
    return Estimate(case, [block.mean(axis=0) for block in blocks[1:]])
