"""Each command gives what the Python interface gives, and fails in one line."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spnmc
from spnmc.cli import main
from spnmc.cli.queries import _Moments

SMALL = "--effort low --chains 2 --sweeps 8 --burn-in 4 --thin 2 --seed 3 --threads 1"
SMALL_OPTIONS = {"effort": "low", "chains": 2, "sweeps": 8, "burn_in": 4, "thin": 2, "seed": 3}


def succeed(line):
    assert main(shlex.split(line)) == 0


def scores(path):
    return spnmc.load(path).log_prob("t.csv").tolist()


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("fitted"), np.random.default_rng(0)
    flag = rng.integers(2, size=80)
    frame = pd.DataFrame(
        {
            "flag": flag,
            "pet": np.where(flag, "cat", "=dog"),
            "mass": (5 * flag + rng.normal(size=80)).round(2),
            "coin": rng.integers(2, size=80),
        }
    )
    frame.mask(rng.random(frame.shape) < 0.1).to_csv(folder / "t.csv", index=False)
    assert main(["fit", str(folder / "t.csv"), "-o", str(folder / "run.h5"), *SMALL.split()]) == 0
    return folder


@pytest.fixture(autouse=True)
def posterior(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "work"))
    return spnmc.load("run.h5")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--model tree --sampler mh --partitions random",
            dict(model="tree", sampler="mh", partitions="random"),
        ),
        ("--alpha 2 --gamma 3 --leaf-prior 1 2", dict(alpha=2, gamma=3, leaf_prior=(1, 2))),
        ("--column-prior flag=1,2 --column-prior pet=3", dict(leaf_prior={"flag": (1, 2), "pet": 3})),
        ("--kind categorical --kind mass=ignore", dict(kinds={None: "categorical", "mass": "ignore"})),
        ("--valid t.csv --batch-size 4", dict(valid="t.csv", batch_size=4)),
        ("--partitions regions.json", dict(partitions=["mass", "coin", ["flag", "pet"]])),
    ],
)
def test_fit_passes_its_options_on(flags, options, capsys):
    Path("regions.json").write_text('["mass", "coin", ["flag", "pet"]]')
    succeed(f"fit t.csv -o new.h5 {SMALL} {flags}")
    assert "categorical: " in capsys.readouterr().err
    assert scores("new.h5") == spnmc.fit("t.csv", **SMALL_OPTIONS, **options).log_prob("t.csv").tolist()


def test_a_stopped_run_prints_the_command_that_finishes_it(capsys):
    succeed(f"fit t.csv -o 'my $run.h5' {SMALL} --max-time 0")
    command = capsys.readouterr().err.splitlines()[-1].partition("run: spnmc ")[2]
    succeed("info 'my $run.h5'")
    assert "0 of 2 chains finished" in capsys.readouterr().out
    succeed(command)
    assert scores("my $run.h5") == scores("run.h5")


def test_merge_fork_and_more_rows():
    for chain in (0, 1):
        succeed(f"fit t.csv -o part{chain}.h5 {SMALL} --chain {chain} --checkpoint-every 60")
    succeed("merge part0.h5 part1.h5 -o merged.h5")
    succeed("resume run.h5 -o fork.h5 --seed 9 --sampler mh --sweeps 10")
    assert scores("merged.h5") == scores("run.h5") != scores("fork.h5")
    succeed("resume run.h5 --more-rows t.csv")
    assert spnmc.load("run.h5").run.cells.n_rows == 160


def test_score(posterior, capsys):
    succeed("score run.h5 t.csv --given flag mass --json --spread -o rows.csv")
    expected, spread = posterior.log_prob("t.csv", ["flag", "mass"], spread=True)
    summary = {"mean_log_prob": expected.mean(), "rows": 80, "standard_error": expected.std(ddof=1) / 80**0.5}
    assert json.loads(capsys.readouterr().out) == pytest.approx(summary)
    np.testing.assert_allclose(pd.read_csv("rows.csv"), np.column_stack([expected, spread]))


def test_the_summary_does_not_depend_on_the_chunks():
    rng, moments = np.random.default_rng(0), _Moments()
    values = np.sort(rng.normal(-1e6, size=500))
    for part in np.split(values, np.sort(rng.integers(500, size=60))):
        moments.add(part)
    assert (moments.mean, moments.standard_error) == pytest.approx(
        (values.mean(), values.std(ddof=1) / 500**0.5)
    )


def test_reading_flags(posterior, capsys):
    odd = pd.read_csv("t.csv").to_csv(sep="\t", decimal=",", na_rep="é", header=False, index=False)
    Path("odd.txt").write_text(odd, encoding="cp1252")
    succeed(
        "score run.h5 odd.txt --json --no-header --separator tab --decimal , --encoding cp1252 --missing é"
    )
    assert json.loads(capsys.readouterr().out)["mean_log_prob"] == pytest.approx(np.mean(scores("run.h5")))


def test_filled_tables_keep_what_was_observed():
    succeed("impute run.h5 t.csv -o one.csv --confidence sure.csv")
    succeed("impute run.h5 t.csv -o many.csv.gz --imputations 2 --seed 1")
    succeed("complete run.h5 t.csv -o whole.csv")
    given = pd.read_csv("t.csv")
    succeed("impute run.h5 t.csv -o t.csv --force")
    tables = [
        pd.read_csv(name) for name in ("many-1.csv.gz", "many-2.csv.gz", "one.csv", "whole.csv", "t.csv")
    ]
    for table in tables:
        assert table.notna().all().all()
        pd.testing.assert_frame_equal(table.replace("'=dog", "=dog").mask(given.isna()), given)
    assert not tables[0].equals(tables[1])
    assert pd.read_csv("sure.csv")["flag"][given["flag"].isna()].between(0.5, 1).all()


def test_predict(posterior):
    succeed("predict run.h5 t.csv --column flag --spread -o flag.csv")
    found = pd.read_csv("flag.csv")
    assert found["prediction"].tolist() == posterior.predict("t.csv", "flag").tolist()
    np.testing.assert_allclose(
        found.iloc[:, 1:], np.hstack(posterior.predict_proba("t.csv", "flag", spread=True))
    )
    succeed("predict run.h5 t.csv --column 2 -o mass.csv")
    np.testing.assert_allclose(
        pd.read_csv("mass.csv")["mean"], posterior.predict_proba("t.csv", "mass")[:, 0]
    )


def test_sample_and_simulate(posterior, capsys):
    succeed("sample run.h5 -n 20 --given pet==dog coin=1 --seed 5 -o new.csv")
    expected = posterior.sample(20, {"pet": "=dog", "coin": 1}, seed=5)
    np.testing.assert_allclose(pd.read_csv("new.csv")["mass"], expected["mass"])
    succeed("simulate -n 9 -d 4 --model tree --alpha 3 --seed 1")
    printed = np.loadtxt(capsys.readouterr().out.splitlines(), delimiter=",")
    np.testing.assert_array_equal(printed, spnmc.simulate(9, 4, "tree", alpha=3, seed=1))


def test_surprising_and_information(posterior, capsys):
    for table in ("", "t.csv"):
        succeed(f"surprising run.h5 {table} -n 3 --json")
        rows = [found["row"] for found in json.loads(capsys.readouterr().out)]
        assert rows == [found.row for found in posterior.surprising(n=3)]
    pd.read_csv("t.csv", dtype=str)[::-1].to_csv(
        "new.csv", index=False
    )  # not the training table, so judged as new
    succeed("surprising run.h5 new.csv -n 3 --json")
    new_rows = [found["row"] for found in json.loads(capsys.readouterr().out)]
    assert new_rows == np.argsort(posterior.typicality("new.csv"))[:3].tolist()
    succeed("surprising run.h5 -n 1")
    assert capsys.readouterr().out.startswith(f"row {rows[0]} ")
    succeed("information run.h5 --columns coin flag pet -n 1")
    assert capsys.readouterr().out.endswith("'flag', 'pet'\n")
    succeed("information run.h5 -o nats.csv")
    np.testing.assert_allclose(pd.read_csv("nats.csv", index_col=0), posterior.mutual_information().nats)


def test_other_forms_of_a_run(posterior, capsys):
    succeed("slim run.h5 -o slim.h5")
    assert np.mean(scores("slim.h5")) == pytest.approx(np.mean(scores("run.h5")), rel=0.1)
    succeed("compress slim.h5 -o small.h5 --fraction 0.5 --rows t.csv")
    assert spnmc.load("small.h5").size <= posterior.size / 2
    succeed("info small.h5")
    assert "a slim file" in capsys.readouterr().out
    succeed("report small.h5 -o page.html")
    assert "holds no rows" in Path("page.html").read_text(encoding="utf-8")
    succeed("export run.h5 -o regions.dot")
    assert "digraph" in Path("regions.dot").read_text()
    succeed(f"fit t.csv -o run.h5 {SMALL} --kind mass=ignore --kind pet=ignore --force")
    succeed("export run.h5 -o spn.json")
    assert json.loads(Path("spn.json").read_text())["format"] == "gcw-circuit-v1"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "required"),
        ("fit t.csv -o new.h5 --chains many", "--chains"),
        ("fit t.csv -o new.h5 --alpha 0", "alpha"),
        ("fit none.csv -o new.h5", "none.csv"),
        ("fit t.csv -o nowhere/new.h5", "nowhere"),
        ("fit t.csv -o run.h5", "--force"),
        ("fit t.csv -o t.csv --force", "is an input"),
        ("resume run.h5 --seed 1", "fork"),
        ("resume run.h5 --more-rows t.csv -o t.csv --force", "is an input"),
        ("merge run.h5 -o run.h5 --force", "is an input"),
        ("score run.h5 t.csv -o t.csv", "is an input"),
        ("score run.h5 t.csv -o link.csv --force", "is an input"),
        ("score run.h5 t.csv -o other.run", "--force"),
        ("score run.h5 bad.csv -o t.csv", "row 3"),
        ("score run.h5 empty.csv", "no rows"),
        ("score t.csv run.h5", "t.csv"),
        ("info cut.h5", "cut.h5"),
        ("impute run.h5 t.csv -o t.csv", "in place"),
        ("impute run.h5 t.csv -o a.csv --confidence a.csv", "both"),
        ("impute run.h5 t.csv --confidence t.csv", "is an input"),
        ("complete run.h5 t.csv -o run.h5 --force", "is an input"),
        ("predict run.h5 t.csv --column flag -o t.csv", "is an input"),
        ("predict run.h5 t.csv --column wings", "wings"),
        ("sample run.h5 -n 1 --given pet", "COLUMN=VALUE"),
        ("sample run.h5 -n 1 --given coin=0 coin=1", "two values"),
        ("sample run.h5 -n 1 -o other.run", "--force"),
        ("simulate -n 1 -d 1 -o other.run", "--force"),
        ("information run.h5 -o other.run", "--force"),
        ("report run.h5 -o other.run", "--force"),
        ("export run.h5 -o run.h5", "is an input"),
        ("slim run.h5 -o run.h5 --force", "is an input"),
        ("compress run.h5 -o run.h5 --force", "is an input"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(line, cause, capsys):
    shutil.copy("run.h5", "other.run")
    os.link("t.csv", "link.csv")
    Path("cut.h5").write_bytes(Path("run.h5").read_bytes()[:3000])
    Path("empty.csv").write_text("flag,pet,mass,coin\n")
    Path("bad.csv").write_text("flag,pet,mass,coin\n1,cat,1,1\nmaybe,cat,1,1\n")
    before = contents()
    assert main(shlex.split(line)) in (1, 2)
    (message,) = [text for text in capsys.readouterr().err.splitlines() if text.startswith("spnmc: ")]
    assert cause in message
    assert contents() == before


@pytest.mark.parametrize(
    ("error", "status"), [(MemoryError(), 1), (OSError(5, "I/O error"), 1), (KeyboardInterrupt(), 130)]
)
def test_failures_of_the_system_get_one_line(error, status, monkeypatch, capsys):
    def fail(*args, **options):
        raise error

    monkeypatch.setattr("spnmc.cli.queries.load", fail)
    assert main(["score", "run.h5", "t.csv"]) == status
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_a_closed_pipe_gets_one_line():
    succeed("sample run.h5 -n 1")  # so that the other process has nothing to compile
    command = [sys.executable, "-m", "spnmc", "sample", "run.h5", "-n", "50000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert len(process.stderr.readlines()) == 1
    assert process.returncode == 141


def test_help_and_info_load_only_what_they_need():
    script = (
        "import sys; from spnmc.cli import main\n"
        "assert main(['fit', '--help']) == 0 and 'numpy' not in sys.modules\n"
        "assert main(['info', 'run.h5']) == 0 and 'numba' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout
    assert all(text in printed for text in ("verified", "seed 3", "2 of 2 chains", "80 training", "R-hat"))
