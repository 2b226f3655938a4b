"""A run that is stopped, extended, forked, split up or given more rows."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import spnmc
from bench.kill import fingerprint, kill_repeatedly
from spnmc.sampling import pilot, seating
from spnmc.store import slim, write_run
from tests.runs import GRAPH, SMALL, binary_table, mixed_table, out_of_time_at, out_of_time_when

PRIORS = {"learned": "learned", "factorized": "factorized", "random": "random", "graph": GRAPH}
CASES = list(itertools.product(("dag", "tree"), ("gibbs", "mh"), PRIORS))
STOPS = {
    "start": lambda: out_of_time_when(lambda steps, _: steps == 1),
    "first-sweep": lambda: out_of_time_at(0.3),
    "between-sweeps": lambda: out_of_time_at(4),
    "second-chain": lambda: out_of_time_at(4.5, index=1),
}
RESUME_ALL = "import sys, spnmc\nfor path in sys.argv[1:]: spnmc.resume(path, sweeps=6, threads=2)"
TRAIN, VALID, TEST = mixed_table(70), mixed_table(30, seed=1), mixed_table(30, seed=2)


def fit_case(case, **options):
    return spnmc.fit(TRAIN, case[0], case[1], PRIORS[case[2]], valid=VALID, **SMALL | {"thin": 1} | options)


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """For each case, files that were stopped here, or run for half the sweeps, and finished elsewhere."""
    folder, paths = tmp_path_factory.mktemp("resumed"), {}
    for case in CASES:
        paths[case] = [folder / f"{'-'.join(case)}-{name}.h5" for name in ("half", *STOPS)]
        fit_case(case, sweeps=3, checkpoint=paths[case][0])
        for stop, path in zip(STOPS.values(), paths[case][1:], strict=True):
            with stop():
                assert fit_case(case, checkpoint=path).run.provenance[-1]["stopped"] == "max_time"
    subprocess.run([sys.executable, "-c", RESUME_ALL, *itertools.chain(*paths.values())], check=True)
    return paths


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_a_stopped_or_extended_run_equals_the_unbroken_one(case, resumed):
    unbroken = fit_case(case)
    scores = unbroken.log_prob(TEST)
    assert len(unbroken.run.draws) == 8 and np.isfinite(scores).all()
    for path in resumed[case]:
        posterior = spnmc.load(path)
        assert fingerprint(posterior.run) == fingerprint(unbroken.run), path.name
        assert np.array_equal(posterior.log_prob(TEST), scores)


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_a_run_stopped_over_and_over_equals_the_unbroken_one(case):
    rng, posterior, n_stops = np.random.default_rng(0), fit_case(case, max_time=0), 0
    while posterior.run.provenance[-1]["stopped"]:
        with out_of_time_when(lambda steps, _: steps >= 3 and rng.random() < 0.1):
            posterior, n_stops = spnmc.resume(posterior, threads=1), n_stops + 1
    assert n_stops > 1
    assert fingerprint(posterior.run) == fingerprint(fit_case(case).run)


@pytest.mark.parametrize("model", ["dag", "tree"])
def test_threads_inside_one_chain_change_nothing(model, monkeypatch):
    table, options = mixed_table(600), SMALL | {"chains": 1, "batch_size": 128, "model": model}
    alone = spnmc.fit(table, **options)
    propose, workers = seating.propose_tiles, set()
    monkeypatch.setattr(seating, "propose_tiles", lambda *job: (workers.add(id(job[2])), propose(*job)))
    assert fingerprint(spnmc.fit(table, **options | {"threads": 3}).run) == fingerprint(alone.run)
    assert len(workers) == 3


def test_a_run_stopped_in_the_pilot_runs_it_again(tmp_path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(
            pilot, "choose_recipe", lambda cells, settings, stop, threads: stop.request("max_time")
        )
        spnmc.fit(TRAIN, checkpoint=tmp_path / "run.h5", **SMALL)
    stopped = spnmc.load(tmp_path / "run.h5")
    assert stopped.run.settings.recipe is None
    with pytest.raises(spnmc.SpnmcError, match="no draw"):
        stopped.log_prob(TEST)
    assert fingerprint(spnmc.resume(tmp_path / "run.h5").run) == fingerprint(spnmc.fit(TRAIN, **SMALL).run)


@pytest.mark.parametrize("partitions", ["learned", "random"])
def test_a_run_with_no_draw_yet_is_a_normalised_model(partitions, tmp_path):
    table, options = binary_table(n_columns=5), SMALL | {"partitions": partitions}
    with out_of_time_at(1.5):
        early = spnmc.fit(table, checkpoint=tmp_path / "run.h5", **options)
    every_row = np.array(list(itertools.product((0, 1), repeat=5)))
    scores = early.log_prob(every_row)
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-4)
    assert early.log_prob(table).mean() > 5 * np.log(0.5)
    assert np.array_equal(spnmc.load(tmp_path / "run.h5", draws_only=True).log_prob(every_row), scores)
    assert fingerprint(spnmc.resume(early).run) == fingerprint(spnmc.fit(table, **options).run)


def test_a_fork_goes_its_own_way_and_leaves_the_original(tmp_path):
    path = tmp_path / "run.h5"
    original = spnmc.fit(TRAIN, checkpoint=path, **SMALL)
    saved = path.read_bytes()
    changes = [{}, {"seed": 2}, {"seed": 3}, {"sampler": "mh"}, {"seed": 2}]
    forks = [spnmc.resume(path, 8, output=tmp_path / f"{i}.h5", **new).run for i, new in enumerate(changes)]
    for index in range(2):
        assert len({fork.chains[index].trace[-1].tobytes() for fork in forks}) == 4
        assert all(np.array_equal(f.chains[index].trace[:6], original.run.chains[index].trace) for f in forks)
    assert fingerprint(forks[1]) == fingerprint(forks[4])
    assert (forks[1].settings.seed, forks[3].settings.sampler) == (2, "mh")
    with pytest.raises(spnmc.SpnmcError, match="forks the run"):
        spnmc.resume(path, 8, seed=2)
    with pytest.raises(spnmc.SpnmcError, match="already exists"):
        spnmc.resume(path, 8, output=tmp_path / "1.h5")
    assert path.read_bytes() == saved


def test_what_cannot_be_resumed_is_refused(tmp_path):
    posterior = spnmc.fit(TRAIN, **SMALL)
    write_run(slim(posterior.run), tmp_path / "slim.h5")
    for source, options, message in [
        (tmp_path / "slim.h5", {}, "draws only"),
        (tmp_path / "absent.h5", {}, "absent.h5"),
        (posterior, {"sweeps": 5}, "already at 6"),
        (posterior, {"sweeps": 6, "more_rows": TEST}, "new rows need more"),
        (posterior, {"more_rows": {name: [] for name in TEST}}, "no rows"),
        (posterior, {"more_rows": {"a": [1]}}, "lacks the column"),
    ]:
        with pytest.raises(spnmc.SpnmcError, match=message):
            spnmc.resume(source, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["slim.h5"]


@pytest.mark.parametrize("case", CASES[::3], ids="-".join)
def test_more_rows_with_new_labels_are_learned_and_survive_a_stop(case, tmp_path):
    new = mixed_table(40, seed=3) | {"colour": ["pink", "pink", "red", "mauve"] * 10}
    path = tmp_path / "run.h5"
    before = fit_case(case, checkpoint=path)
    unbroken = spnmc.resume(before, more_rows=new)
    run = unbroken.run
    assert (run.settings.sweeps, run.settings.burn_in, len(run.draws)) == (12, 8, 8)
    assert {draw.edge_count[: draw.urn_size[0]].sum() for draw in run.draws} == {110}
    assert set(run.schema.columns[4].labels) == {"red", "green", "blue", "pink", "mauve"}
    only_pink = {name: [None] for name in new} | {"colour": ["pink"]}
    assert np.exp(before.log_prob(only_pink)) < 0.01 < 0.1 < np.exp(unbroken.log_prob(only_pink)) < 0.3

    spnmc.resume(path, more_rows=new, max_time=0)
    assert np.isfinite(spnmc.load(path).log_prob(TEST)).all()
    with out_of_time_at(6.5):
        spnmc.resume(path, threads=1)
    assert fingerprint(spnmc.resume(path).run) == fingerprint(run)


def test_rows_can_arrive_one_at_a_time(tmp_path):
    table, path = binary_table(20).astype(float), tmp_path / "run.h5"
    table[18, 0] = np.nan  # the first hole
    with out_of_time_at(2.5):
        spnmc.fit(table[:17], checkpoint=path, **SMALL)
    schedules = []
    for row, sweeps in ((17, None), (18, None), (19, 16)):
        settings = spnmc.resume(path, sweeps, more_rows=table[row]).run.settings
        schedules.append((settings.sweeps, settings.burn_in, settings.thin))
    assert schedules == [(8, 4, 2), (14, 10, 2), (16, 14, 1)]
    np.testing.assert_array_equal(spnmc.load(path).run.cells.to_matrix(), table)


def test_a_merged_job_array_equals_the_local_run(tmp_path):
    options = SMALL | {"chains": 3, "valid": VALID}
    local, paths = spnmc.fit(TRAIN, **options), [tmp_path / f"{index}.h5" for index in range(3)]
    for index, path in enumerate(paths):
        spnmc.fit(TRAIN, chain=index, checkpoint=path, **options)
    spnmc.merge(paths[::-1], tmp_path / "all.h5")
    assert fingerprint(spnmc.load(tmp_path / "all.h5").run) == fingerprint(local.run)
    some = spnmc.merge(paths[::2])
    assert fingerprint(spnmc.resume(some).run) == fingerprint(local.run)
    assert fingerprint(spnmc.merge([some, paths[1]]).run) == fingerprint(local.run)

    for other, message in [
        (paths[0], "holds chain 0"),
        (spnmc.fit(TRAIN, chain=1, **options | {"seed": 2}), "differ in seed"),
        (spnmc.fit(TRAIN, chain=1, alpha=2, **options), "differ in alpha"),
        (spnmc.fit(TEST, chain=1, **options), "differ in training rows"),
        (spnmc.fit(TRAIN, chain=1, **options | {"valid": None}), "differ in validation rows"),
    ]:
        with pytest.raises(spnmc.SpnmcError, match=message):
            spnmc.merge([paths[0], other])


def test_a_killed_run_loses_nothing(tmp_path):
    counts = kill_repeatedly(tmp_path, kills=4, sweeps=200, seed=0)
    assert counts["kills"] == 4 and counts["runs_compared"] >= 1 and counts["files_left_behind"] == 0
