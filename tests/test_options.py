"""Options, their errors, and tables of awkward shapes."""

import itertools
import math
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

import spnmc
from bench.kill import fingerprint
from spnmc.cells.rows import Cells
from spnmc.columns.schema import Schema
from spnmc.columns.training import read_training
from spnmc.run import plan
from spnmc.run.options import model_settings, with_schedule
from spnmc.run.plan import Schedule
from spnmc.run.settings import Settings
from spnmc.sampling.pilot import choose_recipe
from tests.runs import SMALL, binary_table, mixed_table

NAN = math.nan


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, spnmc; spnmc.SpnmcError; print({'numba', 'numpy', 'h5py', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_export_exists():
    assert all(callable(getattr(spnmc, name)) for name in spnmc.__all__ if name != "__version__")
    assert spnmc.__version__ == version("spnmc")
    assert not hasattr(spnmc, "no_such_name")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "graph"}, "model must be one of dag, tree"),
        ({"sampler": None}, "sampler must be one of"),
        ({"effort": "max"}, "effort must be one of"),
        ({"partitions": "lerned"}, "partitions must be one of"),
        ({"partitions": [[0, 1], [2]]}, "every column needs a place"),
        *(({"alpha": bad}, "alpha must be a positive") for bad in (0, -1, NAN, math.inf, "1", True, 10**400)),
        ({"gamma": lambda size: 3 - size}, r"gamma\(3\) must be a positive"),
        ({"leaf_prior": (1, 0)}, "leaf_prior of column 0 .* must be a positive"),
        ({"leaf_prior": (1, 2, 3)}, "leaf_prior must be"),
        ({"leaf_prior": (0, 1, 1, 1)}, "real columns; there is none"),
        ({"leaf_prior": [(1, 1)] * 3}, "3 entries"),
        ({"leaf_prior": {2: (1, 1, 1)}}, "needs 2 numbers"),
        ({"leaf_prior": {"age": 1}}, "no column 'age'"),
        ({"chains": 0}, "chains must be a whole number"),
        ({"sweeps": 2.5}, "sweeps must be a whole number"),
        ({"sweeps": 3}, "leaves no draw"),
        ({"burn_in": -1}, "burn_in must be"),
        ({"thin": 0}, "thin must be"),
        ({"seed": -1}, "seed must be"),
        ({"threads": 0}, "threads must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"max_time": NAN}, "max_time must be"),
        ({"checkpoint_every": -1}, "checkpoint_every must be"),
        ({"progress": "yes"}, "progress must be"),
        ({"executor": 4}, "executor must be"),
        ({"chain": 2}, "chain must be a whole number from 0 to 1"),
        ({"chain": 0, "seed": None}, "chain needs a seed"),
        ({"valid": np.zeros((3, 2))}, "2 columns"),
        ({"valid": np.zeros((0, 8))}, "no rows"),
        ({"checkpoint": True}, "named by its path"),
    ],
)
def test_a_bad_option_gets_one_line_and_leaves_no_file(options, message, tmp_path):
    with pytest.raises(spnmc.SpnmcError, match=message) as caught:
        spnmc.fit(binary_table(), **SMALL | {"checkpoint": tmp_path / "run.h5"} | options)
    assert "\n" not in str(caught.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("default", [Schedule(4, 30, 14, 4), Schedule(100, 12, 8, 2), Schedule(2, 5, 4, 1)])
def test_a_partly_given_schedule_keeps_what_is_given_and_a_fair_number_of_draws(default):
    base = model_settings(Schema.binary(3))
    whole = with_schedule(base, default)
    assert (whole.chains, whole.sweeps, whole.burn_in, whole.thin) == default
    for given in itertools.product((None, 1, 2, 3, 10, 31, 5000), (None, 0, 1, 9, 4000), (None, 1, 7, 900)):
        sweeps, burn_in, thin = given
        if sweeps and sweeps < (burn_in or 0) + (thin or 1):
            continue
        got = with_schedule(base, default, None, *given)
        assert all(a in (None, b) for a, b in zip(given, (got.sweeps, got.burn_in, got.thin), strict=True))
        n_draws = (got.sweeps - got.burn_in) // got.thin
        assert got.burn_in >= 0 and n_draws >= 1
        assert thin or got.chains * n_draws <= 200


def test_priors_are_laid_out_by_size_and_in_the_model_s_order_of_columns():
    table = {"size": [0.5, 1.7, 2.2], "colour": ["red", "blue", "red"], "flag": [0, 1, 1]}
    schema = read_training(table)[0]
    for given, flat in [
        ((2, 3), [2, 3, *[NAN] * 7]),
        (0.5, [0.5] * 4 + [NAN] * 5),
        ((-1, 1, 2, 3), [*[NAN] * 5, -1, 1, 2, 3]),
        ([(0, 1, 2, 3), (4, 5), None], [NAN, NAN, 4, 5, NAN, 0, 1, 2, 3]),
        ({"flag": (6, 7), "colour": 8}, [6, 7, 8, 8, *[NAN] * 5]),
    ]:
        np.testing.assert_array_equal(model_settings(schema, leaf_prior=given).leaf_prior, flat)
    settings = model_settings(Schema.binary(3), alpha=math.log, gamma=2)
    assert settings.alpha[2:].tolist() == [math.log(2), math.log(3)] and settings.gamma.tolist() == [2] * 4


def test_given_priors_stay_fixed(tmp_path):
    given = {"alpha": lambda size: size / 2, "gamma": 3, "leaf_prior": (0.5, 2)}
    spnmc.fit(binary_table(), checkpoint=tmp_path / "run.h5", **SMALL | given)
    for draw in spnmc.resume(tmp_path / "run.h5", sweeps=8).run.draws:
        np.testing.assert_array_equal(draw.scope_alpha, draw.scope_size / 2)
        assert set(draw.scope_gamma) == {3} and draw.leaf_prior.tolist() == [0.5, 2] * 8


def test_a_drawn_seed_is_recorded_and_repeats_the_run():
    first, second = (spnmc.fit(binary_table(), **SMALL | {"seed": None}).run for _ in range(2))
    assert first.settings.seed == first.provenance[0]["seed"] != second.settings.seed
    again = spnmc.fit(binary_table(), **SMALL | {"seed": first.settings.seed})
    assert fingerprint(again.run) == fingerprint(first)


AWKWARD = {
    "one row": binary_table(1),
    "one mixed row": {"a": [1], "colour": ["red"], "size": [2.5]},
    "one cell": np.ones((1, 1)),
    "one column": binary_table(50, 1),
    "one real column": {"size": mixed_table()["size"]},
    "constant columns": np.repeat([[0, 1, 1, 0, 2.5]], 40, axis=0),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_fit_and_score_finitely(name):
    for model, partitions in itertools.product(("dag", "tree"), ("learned", "factorized", "random")):
        posterior = spnmc.fit(AWKWARD[name], model, partitions=partitions, **SMALL)
        assert np.isfinite(posterior.log_prob(AWKWARD[name])).all()


def test_5000_dense_columns_fit_and_score_finitely():
    table = np.random.default_rng(0).integers(2, size=(40, 5000))
    posterior = spnmc.fit(table[:30], **SMALL | {"chains": 1, "sweeps": 2, "burn_in": 1, "thin": 1})
    assert np.isfinite(posterior.log_prob(table)).all()


@pytest.mark.parametrize("effort", plan.EFFORT)
def test_a_short_table_is_not_planned_as_if_its_sweeps_were_free(effort):
    """Its batches leave lanes empty, so a sweep makes as many passes as that of a thousand rows."""
    short, longer = (
        plan.default_schedule(
            Cells.from_matrix(np.zeros((n_rows, 5000), np.float32)), effort, "dag", "learned"
        )
        for n_rows in (100, 1000)
    )
    assert short == longer and short.chains < plan.EFFORT[effort].chains[1]


def test_the_schedule_is_longer_only_where_traces_rise_and_the_user_left_it_open():
    cells = Cells.from_matrix(np.zeros((500, 10), np.float32))
    usual = Settings(0, *plan.default_schedule(cells, "medium", "dag", "learned"))

    def planned(left_open, rising):
        settings = plan.after_the_pilot(replace(usual, left_open=left_open), cells, {"rising": [rising]})
        assert not settings.left_open and settings.burn_in + settings.thin <= settings.sweeps
        return settings.chains, settings.sweeps

    assert planned("length", 0) == planned("", 1) == (20, 28) and planned("all", 0) == (30, 18)
    assert planned("all", 1) == (8, 600) and planned("length", 1) == (20, 600)


def test_a_wide_discrete_table_keeps_its_many_short_chains():
    cells = Cells.from_matrix((np.random.default_rng(0).random((200, 150)) < 0.3).astype(np.float32))
    assert not any(choose_recipe(cells, Settings(0, 20, 28, 12, 4), lambda: False)["rising"])
