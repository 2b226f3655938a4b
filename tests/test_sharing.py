"""Attempts to read single rows back from what is made for sharing. Each one succeeds on the full run."""

import itertools
import logging
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spnmc
from spnmc.columns.kinds.ordinal import Ordinal
from spnmc.network.anatomy import Anatomy
from spnmc.network.blurring import _rounded
from spnmc.network.draw import changed
from spnmc.network.joint import joint_leaves
from spnmc.network.pruning import pruned
from spnmc.posterior.summary import facts
from spnmc.report import write_report
from spnmc.run.record import ChainRecord
from spnmc.run.sharing import refolded, shared
from spnmc.run.styles import Style, recipe_of
from spnmc.store import read_run, write_run
from spnmc.store.integrity.runs import check_draws
from tests.runs import SMALL, binary_table
from tests.store_runs import finished, plain, small_run

N_ROWS = 300
MODELS = list(itertools.product(["dag", "tree"], ["learned", "factorized", "random", "regions"]))


@cache
def staff():
    rng = np.random.default_rng(1)
    pay = rng.lognormal(10.8, 0.5, N_ROWS).round(2)
    return pd.DataFrame(
        {
            "pay": pay,
            "tax": (0.3 * pay * rng.lognormal(0, 0.1, N_ROWS)).round(2),
            "bonus": np.where(rng.random(N_ROWS) < 0.15, rng.normal(900, 200, N_ROWS).round(2), np.nan),
            "post": ["chief", *rng.choice(["clerk", "cook", "driver"], N_ROWS - 1)],
            "site": rng.choice(list("abcd"), N_ROWS),
        }
    )


@cache
def staff_run(joint):
    run = spnmc.fit(staff(), **SMALL | {"chains": 1, "sweeps": 3, "thin": 1}).run
    recipe = recipe_of([Style(5, 2.0, 1, 0, joint)], np.ones(1))
    settings = replace(run.settings, recipe=recipe, sweeps=14)
    return replace(run, settings=settings, chains=(finished(run.cells, settings, ChainRecord(0)),))


@pytest.fixture(params=["slim", "compressed", "pruned"])
def share(request, tmp_path):
    """A run as it comes back from such a file."""

    def through_a_file(run):
        posterior, path = spnmc.Posterior(run), tmp_path / "shared.h5"
        if request.param == "slim":
            posterior.save(path, slim=True, force=True)
        else:
            posterior.compress(0.5 if request.param == "compressed" else 0.3 / len(run.draws)).save(
                path, force=True
            )
        return read_run(path)

    return through_a_file


def smallest_group(run):
    """The fewest rows behind any product, discrete leaf or real leaf."""
    sizes = [
        (draw.product_count, Anatomy(draw, run.columns).leaf_rows, draw.leaf_moment[::3])
        for draw in run.draws
    ]
    sizes = np.concatenate([part for parts in sizes for part in parts])
    return sizes[sizes > 0].min()


def cells_read_back(run, cells):
    """The real cells x for which (1, x, x * x) is a leaf's moments, or the difference of two leaves'."""
    found = 0
    for real, values in enumerate(cells.reals.T.astype(float)):
        moments = [
            d.leaf_moment.reshape(-1, 3)[Anatomy(d, run.columns).moment_real == real] for d in run.draws
        ]
        moments = np.unique(np.vstack([np.zeros((1, 3)), *moments]), axis=0)
        n, total, squares = (moments[:, None] - moments).reshape(-1, 3).T
        guesses = total[(n == 1) & (abs(squares - total**2) < 1e-6)]
        found += (abs(values[:, None] - guesses) < 1e-6).any(axis=1).sum()
    return found


def test_no_real_cell_is_read_back_from_a_leaf_or_a_difference(share):
    run = staff_run(0)
    assert smallest_group(run) == 1 and cells_read_back(run, run.cells) > 100
    public = share(run)
    assert smallest_group(public) >= 5 and cells_read_back(public, run.cells) == 0


def test_no_row_is_read_back_from_joint_leaves(share):
    def rows_read_back(run):
        """One row's x x' has rank 1, and a few rows' scatter is flat in some direction."""
        leaves = [one for draw in run.draws for one in joint_leaves(draw, run.columns)]
        assert all(np.linalg.eigvalsh(one.posterior.scale).min() > 0 for one in leaves)
        n, sums, squares = (
            np.concatenate([getattr(one, name) for one in leaves]) for name in ("n", "sums", "squares")
        )
        first, second = np.nonzero(n[:, None] - n == 1)
        row = sums[first] - sums[second]
        residual = squares[first] - squares[second] - row[:, :, None] * row[:, None]
        return (abs(residual).max(axis=(1, 2), initial=0) < 1e-6).sum() + ((n > 0) & (n < 5)).sum()

    assert rows_read_back(staff_run(32)) > 20 and rows_read_back(share(staff_run(32))) == 0


def test_rounding_keeps_a_tight_linear_relation():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(50, 400, 3)) @ np.array([[1, 1, 2], [0, 0.05, 1], [0, 0, 0.001]]) + 3
    n, floor = np.full(50, 400.0), 1e-9 * np.eye(3)[None]
    total, products = _rounded(n, rows.sum(axis=1), rows.mT @ rows, floor)
    mean = total[:, None] / 400
    gaps = rows - mean
    squared_distances = (gaps @ np.linalg.inv(products / 400 - mean.mT @ mean) * gaps).mean(axis=(1, 2))
    assert 0.8 < squared_distances.min() < squared_distances.max() < 1.25


def test_sum_and_squares_give_a_far_value_only_roughly():
    run = staff_run(0)
    draw, errors = run.draws[0], []
    draw = shared(replace(run, chains=(replace(run.chains[0], draws=(draw,)),))).draws[0]
    for far in np.random.default_rng(0).uniform(100, 1000, 20):
        moments = draw.leaf_moment.reshape(-1, 3).copy()
        leaf = moments[:, 0].argmax()
        moments[leaf, 1:] = far, far**2  # all its other cells are 0
        squares = refolded(changed(draw, leaf_moment=moments.ravel()), run.columns).leaf_moment[3 * leaf + 2]
        errors.append(abs(np.sqrt(squares) / far - 1))
    assert 0.02 < np.median(errors) < 0.1


def test_no_row_of_bits_is_the_difference_of_two_products():
    rng = np.random.default_rng(0)
    table = (rng.random((6, 48)) < 0.5)[rng.integers(6, size=200)] ^ (rng.random((200, 48)) < 0.25)
    run = spnmc.fit(table, partitions="factorized", **SMALL | {"sweeps": 22, "thin": 1}).run

    def rows_read_back(run):
        counts = np.vstack([np.zeros(48, int), *(draw.leaf_count.reshape(-1, 48) for draw in run.draws)])
        differences = {row.tobytes() for row in (counts[:, None] - counts).reshape(-1, 48)}
        return sum(row.tobytes() in differences for row in table.astype(int))

    assert rows_read_back(run) > 10 and rows_read_back(shared(run)) == 0


def test_a_label_of_one_row_does_not_point_at_that_row(caplog):
    def edge_of_the_chief(run):
        """How much likelier that label is beside the chief's own cells than beside others'."""
        posterior = spnmc.Posterior(run)
        chance = np.asarray(posterior.predict_proba(staff(), "post"))[
            :, posterior.labels("post").index("chief")
        ]
        return chance[0] / chance.mean(), chance.mean()

    run = staff_run(0)
    with caplog.at_level(logging.WARNING, "spnmc"):
        public = shared(run)
    assert edge_of_the_chief(run)[0] > 5 > 2 > edge_of_the_chief(public)[0]
    assert 0.5 < edge_of_the_chief(public)[1] * N_ROWS < 4
    assert (
        caplog.text.rstrip().endswith("fewer than 5 rows: 'post'") and public.schema.notices[0] in caplog.text
    )


def test_the_schema_holds_no_value_of_one_row_and_names_rare_grades():
    rng = np.random.default_rng(0)
    grade = np.append(rng.binomial(8, 0.5, N_ROWS - 1).clip(1, 7), 8)
    table = staff()[1:].assign(grade=grade[1:], score=(grade[1:] + rng.normal(size=N_ROWS - 1)).round(4))
    schema = shared(spnmc.fit(table, **SMALL).run).schema
    stored = np.array(re.findall(r"-?\d+\.\d+(?:e[-+]?\d+)?", schema.to_json()), float)
    cells = table[["pay", "tax", "bonus", "score"]].to_numpy().ravel()
    assert len(stored) > 10 and not np.isclose(cells[cells % 1 > 0, None], stored, rtol=1e-9, atol=0).any()
    assert isinstance(schema.column("grade"), Ordinal) and schema.notices[0].endswith("rows: 'grade'")


def test_a_run_of_format_1_is_folded_and_loses_its_medians():
    old = spnmc.load(Path(__file__).parent / "fixtures" / "run-v1.h5")
    public, rows = (
        spnmc.Posterior(shared(old.run)),
        old.schema.table(old.schema.decode(old.run.cells.to_matrix())),
    )
    pairs = [
        pair for pair in zip(old.schema.columns, public.schema.columns, strict=True) if pair[0].kind == "real"
    ]
    assert pairs and smallest_group(public.run) >= 5
    for before, after in pairs:
        assert 0 < abs(after.centre - before.centre) <= 0.05 * before.scale
        means = [posterior.marginals()[before.name].mean for posterior in (old, public)]
        assert abs(means[0] - means[1]) < 0.1 * before.scale
    assert np.isfinite(public.log_prob(rows)).all()


def test_an_old_slim_file_is_read_as_it_was_and_says_so(tmp_path):
    run = small_run()
    exact = replace(run, chains=tuple(replace(c, state=None) for c in run.chains), cells=None, valid=None)
    write_run(exact, tmp_path / "old.h5")
    assert plain(read_run(tmp_path / "old.h5").draws) == plain(run.draws)
    assert (
        "slim it again" in dict(facts(exact))["rows"]
        and "slim it again" not in dict(facts(shared(run)))["rows"]
    )


def test_nothing_says_where_the_rows_came_from(share, tmp_path):
    run = staff_run(0)
    secrets = replace(run.schema, notices=("skipped a line: 'Ward 7'",))
    run = replace(run, schema=secrets, provenance=({"command": "spnmc fit WARD.csv", "data_sha256": "ab"},))
    public = share(run)
    assert public.provenance == () and public.cells is None and "Ward" not in public.schema.to_json()


def test_the_report_quotes_neither_the_table_nor_the_command(tmp_path):
    run = staff_run(0)
    secrets = replace(run.schema, notices=("skipped a line: 'Ward 7'",))
    run = replace(run, schema=secrets, provenance=({"command": "spnmc fit WARD.csv"},))
    write_report(spnmc.Posterior(run), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Ward 7" not in page and "WARD.csv" not in page and "fewer than 5 rows" in page


@pytest.mark.parametrize(("model", "partitions"), MODELS)
def test_every_model_folds_to_valid_draws_once_and_for_all(model, partitions, tmp_path):
    run = small_run(model, "gibbs", partitions)
    before, public = plain(run), shared(run)
    write_run(public, tmp_path / "slim.h5")
    assert plain(shared(read_run(tmp_path / "slim.h5"))) == plain(public) == plain(shared(run))
    assert smallest_group(public) >= 5 > smallest_group(run) and plain(run) == before
    for budget in 1, 40, 120:
        draw = refolded(pruned(public.draws[-1], run.columns, budget), run.columns)
        check_draws([draw], run.columns)
        assert draw.product_count.min() >= 5


@pytest.mark.parametrize("options", [{}, {"model": "tree"}, {"partitions": "random"}])
@pytest.mark.parametrize("n_rows", [3, 6, 150])
def test_a_folded_model_is_normalised_and_close(options, n_rows):
    posterior = spnmc.fit(binary_table(n_rows), **SMALL | options)
    public, every_row = spnmc.Posterior(shared(posterior.run)), list(itertools.product([0, 1], repeat=8))
    check_draws(public.run.draws, public.run.columns)
    assert np.exp(public.log_prob(every_row)).sum() == pytest.approx(1, abs=1e-4)
    assert all(draw.product_count.min(initial=5) >= 5 for draw in public.run.draws)
    if n_rows > 100:
        held_out = binary_table(500, seed=1)
        assert public.log_prob(held_out).mean() > posterior.log_prob(held_out).mean() - 0.1
