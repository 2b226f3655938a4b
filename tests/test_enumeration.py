"""Long chains reach the enumerator's exact posterior."""

from dataclasses import replace

import numpy as np
import pytest

from spnmc.run.record import ChainRecord
from spnmc.sampling.chain import Chain
from spnmc.sampling.pilot import choose_recipe
from spnmc.sampling.region_tree import RegionTree
from tests.exactness import moves
from tests.exactness.cases import KINDS, joint_case, reference_case, structured_case
from tests.exactness.enumeration import MOST_VARIATION, estimate_from, run_compiled, run_moves, run_precisely
from tests.exactness.groups import run_group_move
from tests.exactness.moves import SAMPLERS, TWO_BLOCKS
from tests.exactness.states import cells_of, flat_prior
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


@pytest.mark.parametrize("sampler", ["gibbs-1", "gibbs-all", "mh"])
def test_joint_leaves_with_missing_cells(sampler):
    assert not run_compiled(joint_case(), SAMPLERS[sampler], count_error=0.003, margin=0.04).outliers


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
    assert not run_moves(structured_case(name, kind), schedule, n_draws=1500).outliers


@pytest.mark.parametrize("move", [moves.tables, moves.split_merge])
def test_moves_of_groups(move):
    assert not run_group_move(move).outliers


def draws_of(case, sampler, sweeps, thin):
    cells = cells_of(case.model.leaves, case.rows)
    settings = moves.settings_of(
        case.model, sampler, sweeps=sweeps, thin=thin, leaf_prior=flat_prior(case.model.leaves)
    )
    settings = replace(settings, recipe=choose_recipe(cells, settings, lambda: False))
    return moves.finish(Chain(cells, settings, ChainRecord(0))).draws


@pytest.mark.parametrize(
    ("name", "kind", "sampler"),
    [("learned-by-size", "dag", "gibbs"), ("weighted-graph", "tree", "mh"), ("mixed-random", "dag", "gibbs")],
)
def test_a_whole_chain_from_its_start_to_its_draws(name, kind, sampler):
    case = structured_case(name, kind)
    draws = draws_of(case, sampler, sweeps=4500, thin=3)
    if isinstance(case.model.partitions, Learned):
        shape = Learned(RegionTree.of(draws[0]).parent.tolist())
        case = replace(case, model=replace(case.model, partitions=shape))
    assert not estimate_from(case, draws).outliers


@pytest.mark.parametrize("sampler", ["gibbs", "mh"])
def test_a_chain_draws_every_beta_afresh_in_every_sweep(sampler):
    draws = draws_of(structured_case("region-tree", "dag"), sampler, sweeps=100, thin=1)
    betas = np.concatenate([draw.product_beta[draw.product_beta < 0.99] for draw in draws])
    assert len(set(betas)) == len(betas) > 300
