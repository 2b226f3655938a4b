"""The manual's examples run, in order, page by page, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import spnmc
from spnmc.cli import main
from spnmc.run import plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELL_PAGES = ("tutorial.md", "commands.md", "clusters.md", "checking.md")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [code for name, code in found if name in language]


@pytest.fixture
def given(tmp_path, monkeypatch):
    """A folder with the files that the pages take for granted, and their variables. Fits are kept short."""
    monkeypatch.chdir(tmp_path)
    for effort, usual in plan.EFFORT.items():
        monkeypatch.setitem(plan.EFFORT, effort, usual._replace(pilot_work=0, sweeps=(8, 8), chains=(2, 2)))
    shutil.copytree(ROOT / "data", "data")
    names = ["species", "island", "year", "bill", "flipper", "mass", "sex"]
    table = pd.DataFrame(spnmc.simulate(60, len(names), seed=0), columns=names)
    table[:40].to_csv("train.csv", index=False)
    table[40:].to_csv("tuesday.csv", index=False)
    Path("regions.json").write_text(json.dumps([names[:3], names[3:]]))
    pixels = np.loadtxt("data/digits-test.csv", delimiter=",")[:40]
    return {"__name__": "docs", "spnmc": spnmc, "table": table, "rows": table, "pixels": pixels}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, ["python"])], ids=lambda p: p.name)
def test_python_examples_run(page, given, capsys):
    if page.name == "format.md":
        spnmc.fit(given["table"], checkpoint="run.h5")
    for code in blocks(page, ["python"]):
        exec(compile(code, page.name, "exec"), given)
    assert not re.search(r"\b(nan|inf)\b", capsys.readouterr().out)


@pytest.mark.parametrize("name", SHELL_PAGES)
def test_shell_examples_run(name, given):
    lines = [line for code in blocks(ROOT / "docs" / name, ["", "sh"]) for line in code.splitlines()]
    assert lines
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        assert (program, main(words)) == ("spnmc", 0)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    files = [path.as_posix() for top in ("spnmc", "tests", "bench") for path in (ROOT / top).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", page.read_text())
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
