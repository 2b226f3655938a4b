"""Each query of a binary posterior against brute force over all rows."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

from spnmc.cells.rows import Cells
from spnmc.circuit import mixture as mixture_module
from spnmc.circuit.completion import max_product
from spnmc.circuit.samples import sample
from spnmc.errors import SpnmcError
from spnmc.network.draw import changed, empty_draw
from spnmc.posterior.posterior import Posterior
from spnmc.regions.graph import RegionGraph
from spnmc.table import assemble, source
from tests.query_models import (
    BINARY_ROWS,
    MODELS,
    assert_fits,
    binary_posterior,
    quick_fit,
    reference_log_prob,
    row_numbers,
)

HOLED_ROWS = np.array(list(itertools.product((0.0, 1.0, np.nan), repeat=5)))
# [holed rows, whole rows]: the first may be completed to the second.
AGREES = ((HOLED_ROWS[:, None] == BINARY_ROWS) | np.isnan(HOLED_ROWS)[:, None]).all(axis=2)


@pytest.fixture(params=MODELS, ids="-".join)
def posterior(request):
    run = binary_posterior(*request.param).run
    return Posterior(replace(run, weights=np.array([0.1, 0.2, 0.3, 0.4])))


@pytest.fixture
def joint(posterior):
    return np.exp(reference_log_prob(posterior.run, BINARY_ROWS))


def single_draws(posterior):
    return [Posterior(replace(posterior.run, weights=weights)) for weights in np.eye(4)]


def test_every_draw_sums_to_one(posterior):
    for draw in single_draws(posterior):
        assert np.exp(draw.log_prob(BINARY_ROWS)).sum() == pytest.approx(1, abs=1e-5)


def test_marginals_and_conditionals_are_those_of_the_mixture(posterior, joint):
    assert posterior.log_prob(HOLED_ROWS) == pytest.approx(np.log(AGREES @ joint), abs=2e-5)
    same_evidence = (BINARY_ROWS[:, None, [1, 3]] == BINARY_ROWS[:, [1, 3]]).all(axis=2)
    expected = np.log(joint / (same_evidence @ joint))
    assert posterior.log_prob(BINARY_ROWS, given=[1, 3]) == pytest.approx(expected, abs=2e-5)


def test_imputation_takes_each_cells_likeliest_value(posterior, joint):
    ones = (AGREES * joint) @ BINARY_ROWS / (AGREES @ joint)[:, None]
    filled, confidence = posterior.impute(HOLED_ROWS, confidence=True)
    is_missing = np.isnan(HOLED_ROWS)
    assert np.array_equal(np.isnan(confidence), ~is_missing)
    assert np.array_equal(filled[~is_missing], HOLED_ROWS[~is_missing])
    assert np.where(filled, ones, 1 - ones)[is_missing] == pytest.approx(confidence[is_missing], abs=2e-5)
    assert confidence[is_missing].min() >= 0.5


def test_prediction_ignores_the_columns_own_value(posterior, joint):
    pairs = joint.reshape(4, 2, 4)
    expected = np.repeat((pairs / pairs.sum(axis=1, keepdims=True)).transpose(0, 2, 1)[:, None], 2, axis=1)
    for rows in (BINARY_ROWS, np.delete(BINARY_ROWS, 2, axis=1)):
        assert posterior.predict_proba(rows, 2) == pytest.approx(expected.reshape(32, 2), rel=1e-4)
    assert np.array_equal(posterior.predict(BINARY_ROWS, 2), expected.reshape(32, 2).argmax(axis=1))
    given = joint * (BINARY_ROWS[:, 0] == 1)
    marginals = posterior.marginals({0: 1})
    assert list(marginals) == [1, 2, 3, 4]
    ones = [marginal.probabilities[1] for marginal in marginals.values()]
    assert ones == pytest.approx(given @ BINARY_ROWS[:, 1:] / given.sum(), abs=2e-5)


def test_spreads_are_over_the_draws():
    posterior = binary_posterior()
    draws = single_draws(posterior)
    _, spread = posterior.log_prob(BINARY_ROWS, given=0, spread=True)
    assert spread == pytest.approx(np.std([d.log_prob(BINARY_ROWS, given=0) for d in draws], axis=0))
    mean, spread = posterior.predict_proba(BINARY_ROWS, 4, spread=True)
    evidence = np.exp([d.log_prob(BINARY_ROWS * [1, 1, 1, 1, np.nan]) for d in draws])
    squares = np.array([(d.predict_proba(BINARY_ROWS, 4) - mean)[:, 1] ** 2 for d in draws])
    assert spread[:, 1] == pytest.approx(np.sqrt(np.average(squares, 0, evidence)), abs=1e-5)


def test_max_product_finds_the_best_path_and_completion_is_no_worse(posterior, joint):
    best_path = reference_log_prob(posterior.run, BINARY_ROWS, np.max)
    found = row_numbers(max_product(posterior.mixture, Cells.from_matrix(HOLED_ROWS)))
    assert best_path[found] == pytest.approx(np.where(AGREES, best_path, -np.inf).max(axis=1), abs=1e-4)
    completed = row_numbers(posterior.complete(HOLED_ROWS))
    assert AGREES[np.arange(len(AGREES)), completed].all()
    for other in (found, row_numbers(posterior.impute(HOLED_ROWS))):
        assert (joint[completed] >= joint[other] * (1 - 1e-4)).all()


def test_mutual_information(posterior, joint):
    columns, nats = posterior.mutual_information([3, 0, 4])
    assert columns == [3, 0, 4]
    for (i, first), (j, second) in itertools.product(enumerate(columns), repeat=2):
        pair = np.bincount(row_numbers(BINARY_ROWS[:, [first, second]]), joint, 4).reshape(2, 2)
        ratio = pair / np.outer(pair.sum(axis=1), pair.sum(axis=0))
        assert nats[i, j] == pytest.approx(pair[pair > 0] @ np.log(ratio[pair > 0]), abs=2e-5)
    one_draw = Posterior(replace(posterior.run, weights=np.array([0.0, 0.0, 1.0, 0.0])))
    assert np.array_equal(posterior.mutual_information(max_draws=1).nats, one_draw.mutual_information().nats)


def test_surprising_rows_and_their_cells(posterior, joint):
    found = posterior.surprising(BINARY_ROWS, 4, cells=5)
    assert [surprise.log_prob for surprise in found] == pytest.approx(np.log(np.sort(joint)[:4]), abs=1e-4)
    for row, _, cells in found:
        gains = np.log(joint[row ^ 2 ** np.arange(5)[::-1]] / joint[row]).clip(0)
        assert [cell.nats for cell in cells] == pytest.approx(np.sort(gains)[::-1], abs=1e-4)
        assert cells[0].nats == pytest.approx(gains[cells[0].column], abs=1e-4)
        assert cells[0].value == BINARY_ROWS[row, cells[0].column] != cells[0].expected


@pytest.mark.parametrize("given", [{}, {0: 1, 3: 0}])
def test_samples_follow_the_joint(posterior, joint, given):
    counts = np.bincount(row_numbers(posterior.sample(40_000, given, seed=5, missing=False)), minlength=32)
    allowed = (BINARY_ROWS[:, list(given)] == list(given.values())).all(axis=1)
    assert not counts[~allowed].any()
    assert_fits(counts[allowed], joint[allowed])


def test_sampled_cells_follow_each_rows_conditional(posterior, joint):
    chosen = [80, 133, 242]
    cells = Cells.from_matrix(np.tile(HOLED_ROWS[chosen], (3000, 1)))
    tables = sample(posterior.mixture, cells, 4, np.random.default_rng(6))
    for place, allowed in enumerate(AGREES[chosen]):
        counts = np.bincount(row_numbers(np.concatenate(tables)[place::3]), minlength=32)
        assert not counts[~allowed].any()
        assert_fits(counts[allowed], joint[allowed])


def test_each_imputed_table_has_parameters_of_its_own():
    """So its share of ones varies as the posterior of 60 rows does, and not as a mean of 1,000 samples."""
    posterior = binary_posterior()
    shares = np.mean(posterior.impute(np.full((1000, 5), np.nan), imputations=40, seed=6), axis=1)
    expected = [marginal.probabilities[1] for marginal in posterior.marginals().values()]
    assert shares.mean(axis=0) == pytest.approx(expected, abs=0.04)
    assert shares.std(axis=0) == pytest.approx(np.sqrt(0.25 / 60), rel=0.45)


def test_answers_depend_on_neither_threads_nor_cache_nor_chunks(monkeypatch):
    rows = np.tile(HOLED_ROWS, (7, 1))
    queries = [
        lambda posterior, **threads: posterior.log_prob(rows, **threads),
        lambda posterior, **threads: posterior.impute(rows, confidence=True, **threads)[1],
        lambda posterior, **threads: posterior.predict_proba(rows, 1, **threads),
        lambda posterior, **threads: posterior.complete(rows, **threads),
        lambda posterior, **threads: posterior.sample(20_000, seed=1, **threads),
        lambda posterior, **threads: posterior.impute(rows, imputations=2, seed=1, **threads),
    ]
    expected = [query(binary_posterior(), threads=1) for query in queries]
    monkeypatch.setattr(mixture_module, "CACHE_BYTES", 0)
    copy = pickle.loads(pickle.dumps(binary_posterior()))
    for query, answer in zip(queries, expected, strict=True):
        assert np.array_equal(query(copy, threads=3), answer, equal_nan=True)
    monkeypatch.setattr(source, "SLAB_CELLS", 1)
    for query, answer in zip(queries[:4], expected, strict=False):
        assert np.array_equal(query(copy), answer, equal_nan=True)
    parts = list(copy.iter_impute(rows))
    assert len(parts) > 1 and np.array_equal(assemble(parts), copy.impute(rows))


def test_no_rows_give_empty_answers():
    posterior, nothing = binary_posterior(), BINARY_ROWS[:0]
    assert [part.shape for part in posterior.log_prob(nothing, spread=True)] == [(0,), (0,)]
    assert posterior.predict_proba(nothing, 0, spread=True)[1].shape == (0, 2)
    assert posterior.impute(nothing).shape == posterior.complete(nothing).shape == (0, 5)
    assert posterior.sample(0).shape == posterior.impute(nothing, imputations=1)[0].shape == (0, 5)
    assert posterior.surprising(nothing) == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (lambda p: p.sample(-1), "number of rows"),
        (lambda p: p.sample(1, given=[0]), "dict"),
        (lambda p: p.sample(1, given={0: 2}), "binary column"),
        (lambda p: p.sample(1, seed=-1), "seed"),
        (lambda p: p.log_prob(BINARY_ROWS, given={0: 1}), "not their values"),
        (lambda p: p.log_prob(BINARY_ROWS, threads=0), "threads"),
        (lambda p: p.predict(BINARY_ROWS, 9), "no column 9"),
        (lambda p: p.impute(BINARY_ROWS, confidence=True, imputations=2), "one or the other"),
        (lambda p: p.mutual_information([]), "columns"),
        (lambda p: p.compress(1.5), "fraction"),
        (lambda p: p.compress(max_edges=1), "at least"),
        (lambda p: p.export("unwritten", "onnx"), "format"),
        (lambda p: Posterior(replace(p.run, cells=None)).surprising(), "slim"),
        (lambda p: Posterior(replace(p.run, chains=())).log_prob(BINARY_ROWS), "no draws"),
    ],
)
def test_bad_arguments_name_their_cause(query, cause):
    with pytest.raises(SpnmcError, match=cause):
        query(binary_posterior())


@pytest.mark.parametrize("model", ["dag", "tree"])
def test_rows_far_below_the_smallest_float(model):
    rng = np.random.default_rng(7)
    prototypes = rng.random((2, 600)) < 0.5
    table = prototypes[np.arange(24) % 2] ^ (rng.random((24, 600)) < 0.01)
    regions = [*range(200), [*range(200, 400), list(range(400, 600))]]
    posterior = quick_fit(table, model=model, partitions=regions, leaf_prior=0.001, chains=1, sweeps=3)
    rows = (rng.random((5, 600)) < 0.5).astype(float)
    posterior = with_draw(posterior, changed(posterior.run.draws[0], leaf_prior=np.tile([1e-4, 1.0], 600)))
    expected = reference_log_prob(posterior.run, rows)
    assert expected.max() < np.log(1e-308)
    assert posterior.log_prob(rows) == pytest.approx(expected, rel=2e-6)


def with_draw(posterior, draw):
    chain = replace(posterior.run.chains[0], draws=(draw,))
    return Posterior(replace(posterior.run, chains=(chain,)))


@pytest.mark.parametrize("gamma", [1.0, np.inf])
@pytest.mark.parametrize("n_below", [12, 28])
def test_a_product_that_trails_by_1e_40_can_win(gamma, n_below):
    """Two root products, of all zeros and all ones, each over a product of its own kind."""
    n_own, count = 40 - n_below, 10_000
    graph = RegionGraph.from_tree([-1, 0], [0] * n_own + [1] * n_below)
    prior = empty_draw(graph, 40, np.full(80, 0.5), np.full(2, 1e-6), np.full(2, gamma))
    beta = 0.5 - 1e-9 if gamma == 1 else 0.0
    draw = changed(
        prior,
        scope_unused=[1 - 2 * beta] * 2,
        product_partition=[0, 0, 1, 1],
        product_count=[count] * 4,
        product_beta=[beta] * 4,
        urn_size=[2, 1, 1],
        edge_product=[0, 1, 2, 3],
        edge_count=[count] * 4,
        leaf_count=np.repeat([0, count, 0, count], [n_own, n_own, n_below, n_below]),
    )
    posterior = with_draw(quick_fit(np.eye(40), partitions="factorized", chains=1, sweeps=3), draw)
    rows = np.tril(np.ones((41, 40)), -1)
    assert posterior.log_prob(rows) == pytest.approx(reference_log_prob(posterior.run, rows), abs=2e-4)
    ends = [reference_log_prob(posterior.run, np.column_stack([rows[:, :-1], [x] * 41])) for x in (0, 1)]
    expected = np.exp(ends - np.logaddexp(*ends)).T
    assert posterior.predict_proba(rows, 39) == pytest.approx(expected, rel=1e-3, abs=1e-6)
