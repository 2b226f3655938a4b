"""Files written in format version 2 must always open, score and resume. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spnmc

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "run-v2.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_scores_as_it_did_and_resumes(name, tmp_path):
    path, (rows, log_prob) = shutil.copy(FIXTURES / f"run-v2-{name}.h5", tmp_path), EXPECTED[name].values()
    np.testing.assert_allclose(spnmc.load(path).log_prob(rows), log_prob, rtol=0, atol=1e-3)
    assert abs(spnmc.resume(path, sweeps=10).log_prob(rows).mean() - np.mean(log_prob)) < 1
    assert {(chain.sweeps_done, len(chain.draws)) for chain in spnmc.load(path).run.chains} == {(10, 4)}
