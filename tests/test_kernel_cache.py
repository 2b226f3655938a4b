"""Kernels compile once, never run stale, and keep the Numba options that they rely on."""

import logging
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import numba
import pytest
from numba.core.errors import NumbaError

import spnmc
from spnmc.kernels.base import disk_cache, internals
from spnmc.kernels.base.jit import kernel
from spnmc.kernels.network.structs import Packing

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
FOLDERS = [path.parent.name for path in sorted(Path(spnmc.__file__).parent.glob("kernels/*/__init__.py"))]
HELPER = '''
import numpy as np
from spnmc.kernels.base.jit import inline
from spnmc.kernels.base.struct import Struct

STEP, TABLE = 1, np.array([0, 0])

class Pair(Struct):
    left: int
    right: int

@inline
def base():
    """One."""
    return 1 * STEP + TABLE[1]
'''
CALLER = """
from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.{folder} import helper

@routine
def twice():
    return 2 * helper.base()

@kernel
def answer(pair):
    return twice() + pair.left
"""
EDITED = HELPER.replace("return 1", "return 5")


def run(code):
    return subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "spnmc"


@pytest.fixture
def answer(tmp_path, cache, monkeypatch):
    """Imports a small kernel afresh, each time from another place. Gives its result, and if it compiled."""
    installs = count()

    def call(helper=HELPER, folder="network"):
        for name, source in {"helper": helper, "caller": CALLER.format(folder=folder)}.items():
            module = type(sys)(f"spnmc.kernels.{folder}.{name}")
            monkeypatch.setitem(sys.modules, module.__name__, module)
            exec(compile(source, str(tmp_path / f"{name}{next(installs)}.py"), "exec"), vars(module))
        return module.answer(module.helper.Pair(left=0, right=7)), bool(module.answer.stats.cache_misses)

    return call


def test_a_second_process_compiles_nothing_and_agrees(capsys):
    exec(SAMPLE_AND_SCORE, {})
    second = run(SAMPLE_AND_SCORE)
    assert second.stdout == capsys.readouterr().out and NOTICE not in second.stderr


@pytest.mark.parametrize("folder", FOLDERS)
def test_an_edit_to_a_helpers_helper_is_compiled(answer, folder):
    assert answer(HELPER, folder) == (2, True)
    assert answer(HELPER, folder) == (2, False)
    assert answer(EDITED, folder) == (10, True)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("TABLE = 1,", "TABLE = 3,", (6, True)),
        ("[0, 0]", "[0, 4]", (10, True)),
        ("+ TABLE", "* TABLE", (0, True)),
        ("left: int\n    right", "right: int\n    left", (2, True)),
        ('"""One."""', '"""Reworded."""\n    # and remarked on', (2, False)),
    ],
)
def test_what_changes_the_code_is_compiled_and_nothing_else(answer, old, new, expected):
    answer()
    assert old in HELPER and answer(HELPER.replace(old, new)) == expected


def test_a_kernel_from_the_cache_can_be_called_by_a_new_one(cache):
    def add_one(x):
        return x + 1

    assert kernel(add_one)(1) == 2
    loaded = kernel(add_one)
    assert loaded(2) == 3 and loaded.stats.cache_hits
    assert numba.njit(lambda x: 2 * loaded(x))(3) == 8


def test_a_failed_write_never_brings_old_code_back(answer, monkeypatch):
    def fail(*arguments):
        raise OSError("No space left on device")

    answer()
    with monkeypatch.context() as full:
        full.setattr(os, "replace", fail)
        assert answer(EDITED) == (10, True)
    assert answer(EDITED) == (10, True)


def test_another_processor_does_not_load_our_code(answer, monkeypatch):
    answer()
    ours = internals.processor
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(internals, "processor", lambda context: ours(context)._replace(features="+other"))
        assert answer() == (2, True)
    assert answer() == (2, False)


@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped", "another kernel's", "another user's"])
def test_a_file_that_cannot_be_trusted_costs_one_compile(answer, cache, damage):
    answer(EDITED)
    (other,) = cache.iterdir()
    answer()
    (path,) = set(cache.iterdir()) - {other}
    good = path.read_bytes()
    if damage == "another user's":
        if os.geteuid():
            pytest.skip("only the superuser can give a file away")
        os.chown(path, 1234, -1)
    else:
        flipped = good[:2000] + bytes([good[2000] ^ 1]) + good[2001:]
        damaged = {"empty": b"", "truncated": good[:1000], "flipped": flipped}
        path.write_bytes(damaged.get(damage, other.read_bytes()))
    assert answer() == (2, True)
    assert answer() == (2, False)


def test_a_cache_that_cannot_be_written_is_said_once(answer, cache, caplog):
    cache.parent.touch()  # a file in the way stops the superuser too, as permissions would not
    disk_cache._say_once.cache_clear()
    with caplog.at_level(logging.WARNING, "spnmc"):
        assert answer() == answer() == (2, True)
    assert caplog.text.count("set NUMBA_CACHE_DIR") == caplog.text.count(NOTICE) == 1


def test_the_cache_is_the_users_and_drops_what_was_used_longest_ago(answer, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    first, second, third = (HELPER.replace("return 1", f"return {number}") for number in (1, 2, 3))
    folder = tmp_path / ".cache" / "spnmc"
    for source in first, second, first:
        answer(source)
        for path in folder.iterdir():  # a minute passes, since file times are too coarse to order quick uses
            os.utime(path, (path.stat().st_mtime - 60,) * 2)
    size = sum(path.stat().st_size for path in folder.iterdir())
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 1.2 * size)
    assert [answer(source)[1] for source in (third, first, second)] == [True, False, True]


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("import os; os.environ['NUMBA_DISABLE_JIT'] = '1'", "unset NUMBA_DISABLE_JIT"),
        ("import numba; del numba.core.compiler.CompileResult._rebuild", "no CompileResult._rebuild"),
    ],
)
def test_a_numba_that_we_cannot_use_is_named_at_import(before, message):
    assert message in run(f"{before}; import spnmc.kernels.base.jit").stderr.splitlines()[-1]


def test_one_file_knows_numbas_internals():
    files = Path(spnmc.__file__).parent.rglob("*.py")
    assert [path.name for path in files if "numba.core" in path.read_text()] == ["internals.py"]


def test_kernels_run_without_numbas_runtime():
    def allocate(size):
        return len([0] * size)

    assert numba.njit(allocate)(3) == 3
    with pytest.raises(NumbaError, match="NRT"):
        kernel(allocate)(3)


def test_a_kernel_is_known_to_be_compiled_before_it_is_loaded(cache):
    def twice(packing: Packing, factor: float) -> float:
        return packing.n_urns * factor

    first, later = kernel(twice), kernel(twice)
    assert not disk_cache.is_compiled(first)
    first(Packing(), 2.0)
    assert disk_cache.is_compiled(later) and not later.overloads
