"""Long chains reach the enumerator's exact posterior."""

from dataclasses import replace

import pytest

from spnmc.model.region_tree import RegionTree
from spnmc.model.regions import Partition, Region, RegionGraph
from spnmc.record import ChainRecord
from spnmc.sampling.chain import Chain
from spnmc.sampling.plan import choose_recipe
from spnmc.settings import Settings
from tests.exactness import moves
from tests.exactness.cases import KINDS, reference_case, structured_case
from tests.exactness.enumeration import MOST_VARIATION, estimate_from, run_compiled, run_moves, run_precisely
from tests.exactness.moves import SAMPLERS, TWO_BLOCKS
from tests.exactness.states import by_size, cells_of, flat_prior
from tests.oracle import REFERENCE_CASES, Learned


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", REFERENCE_CASES)
def test_the_reference_cases(name, sampler):
    estimate = run_precisely(reference_case(name), SAMPLERS[sampler])
    assert not estimate.outliers
    assert estimate.total_variation < MOST_VARIATION


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_region_tree_with_shared_scopes(sampler):
    estimate = run_precisely(structured_case("region-tree", "dag"), SAMPLERS[sampler])
    assert not estimate.outliers
    assert estimate.total_variation < MOST_VARIATION


@pytest.mark.parametrize("sampler", ["gibbs-1", "gibbs-all", "mh"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["region-tree", "weighted-graph", "mixed-own-sum-node", "mixed-random"])
def test_other_structures_and_column_kinds(name, kind, sampler):
    estimate = run_compiled(structured_case(name, kind), SAMPLERS[sampler], count_error=0.003, margin=0.04)
    assert not estimate.outliers


@pytest.mark.parametrize(("name", "kind"), [("region-tree", "dag"), ("mixed-random", "tree")])
def test_a_batch_of_two_blocks(name, kind):
    case = structured_case(name, kind)
    estimate = run_compiled(case, TWO_BLOCKS, count_error=0.006, margin=0.1, blanks=8)
    assert not estimate.outliers


@pytest.mark.parametrize(
    ("name", "kind", "sampler", "column_move"),
    [
        ("learned-mixed", "dag", "gibbs-all", moves.columns),
        ("learned-by-size", "dag", "gibbs-1", moves.columns),
        ("learned-by-size", "tree", "mh", moves.columns),
        ("learned-fork", "dag", "gibbs-2", moves.columns_in_pairs),
    ],
)
def test_the_learned_prior(name, kind, sampler, column_move):
    schedule = [SAMPLERS[sampler], moves.weights] * 2 + [column_move]
    assert not run_moves(structured_case(name, kind), schedule, n_draws=1640).outliers


def region_graph(prior):
    number = {scope: place for place, scope in enumerate(sorted(prior.scopes, key=len, reverse=True))}
    partitions = (
        tuple(
            Partition(own, tuple(map(number.get, below)), weight)
            for (own, below), weight in prior.splits(scope)
        )
        for scope in number
    )
    return RegionGraph(tuple(map(Region, partitions)))


@pytest.mark.parametrize(
    ("name", "kind", "sampler", "partitions"),
    [
        ("learned-by-size", "dag", "gibbs", "learned"),
        ("weighted-graph", "tree", "mh", "regions"),
        ("mixed-random", "dag", "gibbs", "random"),
    ],
)
def test_a_whole_chain_from_its_start_to_its_draws(name, kind, sampler, partitions):
    case = structured_case(name, kind)
    model, cells = case.model, cells_of(case.model.leaves, case.rows)
    settings = Settings(
        seed=0,
        chains=1,
        sweeps=4920,
        burn_in=0,
        thin=3,
        model=kind,
        sampler=sampler,
        partitions=partitions,
        effort="low",
        regions=region_graph(model.priors[None]) if partitions == "regions" else None,
        alpha=by_size(model.alpha, cells.n_columns),
        gamma=by_size(model.gamma, cells.n_columns) if kind == "dag" else None,
        leaf_prior=flat_prior(model.leaves),
    )
    chain = Chain(
        cells, replace(settings, recipe=choose_recipe(cells, settings, lambda: False)), ChainRecord(0)
    )
    while not chain.finished:
        chain.step()
    if partitions == "learned":
        shape = Learned(RegionTree.of(chain.draws[0]).parent.tolist())
        case = replace(case, model=replace(model, partitions=shape))
    assert not estimate_from(case, chain.draws).outliers
