"""Kernels compile once, never run stale, and keep the Numba options that they rely on."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.errors import NumbaError

from spnmc import kernels
from spnmc.kernels.base.jit import kernel

NOTICE = "compiling kernels"
SAMPLE_AND_SCORE = """
import numpy as np
from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.run.record import ChainRecord
from spnmc.sampling.chain import Chain
from spnmc.sampling.pilot import choose_recipe
from spnmc.run.settings import Settings

cells = Cells.from_matrix(np.random.default_rng(0).integers(2, size=(60, 8)).astype(float))
for partitions in "learned", "random":
    options = dict(seed=0, chains=1, sweeps=4, burn_in=3, thin=1, effort="low", partitions=partitions)
    recipe = choose_recipe(cells, Settings(**options), lambda: False)
    chain = Chain(cells, Settings(**options, recipe=recipe), ChainRecord(0))
    while not chain.finished:
        chain.step()
    print(Circuit(chain.draws[0], chain.seating.columns).log_prob(cells).sum())
"""
TINY_KERNELS = {
    "network/inner": "from spnmc.kernels.base.jit import inline\n@inline\ndef base():\n    return 1\n",
    "passes/middle": "from spnmc.kernels.network.inner import base\n"
    "from spnmc.kernels.base.jit import routine\n@routine\ndef twice():\n    return 2 * base()\n",
    "mcmc/outer": "from spnmc.kernels.base.jit import kernel\nfrom spnmc.kernels.passes.middle import twice\n"
    "@kernel\ndef answer():\n    return twice()\n",
}


def run(code, folder=None, environment=None):
    """What a new process prints, and whether it compiled."""
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, NOTICE in done.stderr


@pytest.fixture
def tiny(tmp_path):
    """A package of the real decorators and three small kernels, and a function that runs it."""
    folder = tmp_path / "site" / "spnmc" / "kernels"
    shutil.copytree(Path(kernels.__file__).parent, folder, ignore=shutil.ignore_patterns("__pycache__"))
    (folder.parent / "__init__.py").touch()
    for name, source in TINY_KERNELS.items():
        (folder / f"{name}.py").write_text(source)
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    code = "from spnmc.kernels.mcmc.outer import answer; print(answer(), end='')"
    return folder, lambda: run(code, tmp_path / "site", environment)


def test_a_second_process_compiles_nothing_and_agrees(capsys):
    exec(SAMPLE_AND_SCORE, {})
    assert run(SAMPLE_AND_SCORE) == (capsys.readouterr().out, False)


def test_an_edit_to_a_helpers_helper_is_compiled(tiny):
    folder, answer = tiny
    assert answer() == ("2", True)
    assert answer() == ("2", False)
    (folder / "network/inner.py").write_text(TINY_KERNELS["network/inner"].replace("return 1", "return 5"))
    assert answer() == ("10", True)


def test_a_package_that_cannot_hold_its_cache_uses_the_users(tiny):
    folder, answer = tiny
    (
        folder / "mcmc/__pycache__"
    ).touch()  # a file in the way stops the superuser too, as permissions would not
    assert answer() == ("2", True)
    assert answer() == ("2", False)


def test_kernels_import_each_other_only_as_the_cache_expects():
    for path in Path(kernels.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                line = ast.unparse(node)
                if "spnmc" in line or line.startswith("from ."):
                    assert line.startswith("from spnmc.kernels.") and not node.col_offset, (
                        f"{path.name}: {line}"
                    )


def test_kernels_run_without_numbas_runtime():
    def allocate(size):
        return len([0] * size)

    assert numba.njit(allocate)(3) == 3
    with pytest.raises(NumbaError, match="NRT"):
        kernel(allocate)(3)
