"""Soft circuits: their counts, which queries read them, and that no way of running a fit changes them."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import spnmc
from spnmc import store
from spnmc.circuit.softening import distinct_rows, softened
from spnmc.errors import SpnmcError
from spnmc.network.anatomy import Anatomy
from spnmc.network.soft import SOFT_ARRAYS, in_whole_rows, soft_draw
from spnmc.running import softening
from spnmc.store.integrity.runs import check_draw
from spnmc.support.disclosure import FEWEST_ROWS
from tests.runs import binary_table, mixed_table, out_of_time_at

PLAN = {"chains": 8, "sweeps": 6, "burn_in": 2, "thin": 1, "seed": 1, "threads": 1}
REGIONS = {"partitions": [[["a", "b", "c"], ["d", "colour"]], [["a", "b"], "c", ["d", "colour"]]]}


def labels_table(n_rows=45, seed=0):
    """With holes, and too short for a pilot."""
    return {name: cells for name, cells in mixed_table(n_rows, seed).items() if name != "size"}


@pytest.fixture(scope="module", params=["learned", REGIONS], ids=["learned", "regions"])
def posterior(request):
    return spnmc.fit(labels_table(), partitions=request.param, **PLAN)


def soft_arrays(posterior):
    return [
        (chain.index, place, [getattr(soft, name).tolist() for name in SOFT_ARRAYS])
        for chain in posterior.run.chains
        for place, soft in chain.soft.items()
    ]


def paths_below(anatomy, urn, scope, row):
    """Every path's (probability with the row, products, edges). An unborn product is None."""
    draw, columns = anatomy.draw, anatomy.columns
    edges = range(*anatomy.edge_start[urn : urn + 2]) if urn is not None else ()
    edge_of, alpha = {draw.edge_product[edge]: edge for edge in edges}, draw.scope_alpha[scope]
    members = [(p, draw.product_partition[p]) for p in np.flatnonzero(anatomy.product_scope == scope)]
    members += [(None, partition) for partition in np.flatnonzero(draw.partition_scope == scope)]
    for product, partition in members:
        is_born, edge = product is not None, edge_of.get(product)
        unborn = draw.scope_unused[scope] * draw.partition_weight[partition]
        chance = alpha * (draw.product_beta[product] if is_born else unborn)
        chance += 0 if edge is None else draw.edge_count[edge]
        chance /= alpha + draw.edge_count[list(edges)].sum()
        for column in anatomy.columns_of(partition):
            if not np.isnan(row[column]):
                is_binary = column < columns.n_binary
                feature = columns.feature_start[column] + (0 if is_binary else int(row[column]))
                yes, no = columns.feature_prior(draw.leaf_prior)[feature]
                is_leaf = (anatomy.leaf_product == product) & (anatomy.leaf_feature == feature)
                one = anatomy.leaf_chance[is_leaf].item() if is_born else yes / (yes + no)
                chance *= 1 - one if is_binary and not row[column] else one
        below = [
            list(paths_below(anatomy, anatomy.urn_start[product] + i if is_born else None, child, row))
            for i, child in enumerate(anatomy.children_of(partition))
        ]
        for parts in itertools.product(*below):
            yield (
                chance * np.prod([part[0] for part in parts]),
                [product] * is_born + [p for part in parts for p in part[1]],
                [edge] * (edge is not None) + [e for part in parts for e in part[2]],
            )


def test_the_counts_are_those_expected_over_all_paths(posterior):
    run = posterior.run
    draw, columns = run.draws[-1], run.columns
    anatomy = Anatomy(draw, columns)
    column = np.searchsorted(columns.feature_start, anatomy.leaf_feature, "right") - 1
    level = np.where(column < columns.n_binary, 1, anatomy.leaf_feature - columns.feature_start[column])
    products, edges, leaves, missing = (
        np.zeros(len(a)) for a in (draw.product_count, draw.edge_count, column, column)
    )
    for row in run.cells.to_matrix():
        paths, flows = list(paths_below(anatomy, 0, 0, row)), np.zeros_like(products)
        whole = sum(path[0] for path in paths)
        for chance, on_products, on_edges in paths:
            flows[on_products] += chance / whole
            edges[on_edges] += chance / whole
        products += flows
        leaves += flows[anatomy.leaf_product] * (row[column] == level)
        missing += flows[anatomy.leaf_product] * np.isnan(row[column])
    in_urn = np.append(run.cells.n_rows, products.repeat(anatomy.n_urns))
    edges *= (in_urn / np.bincount(anatomy.edge_urn, edges))[anatomy.edge_urn]
    soft = softened(draw, columns, distinct_rows(run.cells), lambda: False)
    assert abs(leaves - draw.leaf_count).max() > 0.5
    found = soft.product_count, soft.edge_count, soft.leaf_count, soft.leaf_missing
    for ours, exact in zip(found, (products, edges, leaves, missing), strict=True):
        np.testing.assert_allclose(ours, exact, atol=0.02)


def test_queries_read_a_smaller_normalised_mixture():
    posterior = spnmc.fit(binary_table(45, 6), **PLAN)
    exact, every = posterior.exact(), np.array(list(itertools.product((0, 1), repeat=6)), np.uint8)
    assert (len(posterior.mixture.draws), len(exact.mixture.draws)) == (12, 32)
    assert posterior.size < exact.size / 2
    chances = np.exp(posterior.log_prob(every))
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    assert 1e-3 < abs(chances - np.exp(exact.log_prob(every))).sum() < 0.2
    seen = np.bincount(posterior.sample(40_000, seed=0) @ 2 ** np.arange(5, -1, -1), minlength=64)
    assert ((seen - 40_000 * chances) ** 2 / (40_000 * chances)).sum() < 110  # chi-squared, of 63 degrees


def test_spread_and_multiple_imputation_read_the_draws(posterior):
    rows, exact = labels_table(seed=5), posterior.exact()
    for ask in (lambda p: p.log_prob(rows, spread=True), lambda p: p.predict_proba(rows, "a", spread=True)):
        (answer, spread), (exact_answer, exact_spread) = ask(posterior), ask(exact)
        assert np.array_equal(spread, exact_spread) and not np.array_equal(answer, exact_answer)
    tables = (p.impute(rows, imputations=2, seed=0) for p in (posterior, exact))
    for ours, theirs in zip(*tables, strict=True):
        assert np.array_equal(exact.log_prob(ours), exact.log_prob(theirs))


def test_no_way_of_running_changes_them():
    table = labels_table()
    unbroken = soft_arrays(spnmc.fit(table, **PLAN))
    with out_of_time_at(4.5, index=3):
        stopped = spnmc.fit(table, **PLAN)
    assert not stopped.run.has_soft_circuits and np.isfinite(stopped.log_prob(table)).all()
    with ThreadPoolExecutor(2) as pool:
        remote = spnmc.fit(table, **PLAN | {"threads": 2}, executor=pool)
    extended = spnmc.resume(spnmc.fit(table, **PLAN | {"sweeps": 4}), sweeps=6)
    merged = spnmc.merge([spnmc.fit(table, **PLAN, chain=index) for index in range(8)])
    for other in (spnmc.resume(stopped), remote, extended, merged):
        assert soft_arrays(other) == unbroken != []


def test_a_stop_while_softening_is_resumed(caplog):
    table, calls = labels_table(), itertools.count()

    def stop_at_the_fifth(draw, columns, rows, stop):
        if next(calls) == 4:
            stop.request("max_time")
        return softened(draw, columns, rows, stop)

    whole = spnmc.fit(table, **PLAN, valid=labels_table(seed=2))
    with patch.object(softening, "softened", stop_at_the_fifth):
        stopped = spnmc.fit(table, **PLAN, valid=labels_table(seed=2))
    assert 0 < len(soft_arrays(stopped)) < len(soft_arrays(whole)) and "to go on" in caplog.text
    assert stopped.log_prob(table) == pytest.approx(whole.log_prob(table), abs=0.5)
    assert np.array_equal(spnmc.resume(stopped).log_prob(table), whole.log_prob(table))
    by_chain = np.bincount([index for index, *_ in soft_arrays(whole)], whole.mixture.weights)
    assert by_chain == pytest.approx(whole.run.weights.reshape(8, -1).sum(axis=1))


def test_more_rows_drop_the_old_ones(posterior):
    more = labels_table(20, seed=3) | {"colour": ["pink"] * 20}
    with out_of_time_at(7):
        assert not spnmc.resume(posterior, more_rows=more).run.has_soft_circuits
    soft = spnmc.resume(posterior, more_rows=more).mixture.draws[0]
    assert soft.edge_count[: soft.urn_size[0]].sum() == pytest.approx(65)


@pytest.mark.parametrize(
    "options", [{"effort": "low"}, {"chains": 2}, {"model": "tree"}, {"partitions": "random"}]
)
def test_other_runs_answer_from_their_draws(options):
    assert not spnmc.fit(binary_table(30, 4), **PLAN | options).run.has_soft_circuits


def test_given_priors_stay():
    for chain in spnmc.fit(binary_table(30, 4), alpha=2.0, **PLAN).run.chains:
        assert chain.soft and all((soft.scope_alpha == 2).all() for soft in chain.soft.values())


def test_files_and_pickles_keep_them(posterior, tmp_path):
    posterior.save(tmp_path / "run.h5")
    for copy in (spnmc.load(tmp_path / "run.h5", draws_only=True), pickle.loads(pickle.dumps(posterior))):
        assert soft_arrays(copy) == soft_arrays(posterior)
        assert np.array_equal(copy.log_prob(labels_table()), posterior.log_prob(labels_table()))


@pytest.mark.parametrize(
    ("place", "name", "spoil", "cause"),
    [
        (9, "edge_count", lambda a: a, "soft/draw"),
        (3, "edge_count", lambda a: a[1:], "wrong length"),
        (3, "edge_count", lambda a: -a, "out of range"),
        (3, "leaf_count", lambda a: a * np.nan, "out of range"),
        (3, "scope_alpha", lambda a: a * 0, "out of range"),
        (3, "product_count", lambda a: a * 0, "no rows"),
        (3, "leaf_count", lambda a: a + 50, "more rows"),
    ],
)
def test_a_bad_one_is_refused(posterior, tmp_path, place, name, spoil, cause):
    chain = posterior.run.chains[0]
    bad = soft_draw(chain.soft[3], **{name: spoil(getattr(chain.soft[3], name))})
    store.write_run(replace(posterior.run, chains=(replace(chain, soft={place: bad}),)), tmp_path / "run.h5")
    with pytest.raises(SpnmcError, match=cause):
        spnmc.load(tmp_path / "run.h5")


def test_in_whole_rows_they_are_valid_draws(posterior):
    columns, gaps = posterior.run.columns, []

    def label_totals(draw):
        return np.bincount(Anatomy(draw, columns).leaf_feature, draw.leaf_count)

    for chain in posterior.run.chains:
        for place, soft in chain.soft.items():
            whole = in_whole_rows(soft, chain.draws[place], columns)
            check_draw(whole, columns)
            assert whole.edge_count[: whole.urn_size[0]].sum() == 45
            gaps.append(label_totals(whole) - label_totals(chain.draws[place]))
    assert abs(np.mean(gaps, axis=0)).max() < 1.5  # no label is lost to the rounding


def test_shared_files_hold_no_fraction_of_a_row(posterior, tmp_path):
    posterior.save(tmp_path / "slim.h5", slim=True)
    posterior.compress(0.5).save(tmp_path / "small.h5")
    for name in ("slim.h5", "small.h5"):
        run = spnmc.load(tmp_path / name).run
        assert run.folded and not run.has_soft_circuits
        assert min(draw.product_count.min() for draw in run.draws) >= FEWEST_ROWS
