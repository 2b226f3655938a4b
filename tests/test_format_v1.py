"""A file written in format version 1 must always open, score and resume. Never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np

import spnmc
from spnmc.store import read_run
from tests.store_runs import plain

RUN = Path(__file__).parent / "fixtures" / "run-v1.h5"
EXPECTED = json.loads(RUN.with_suffix(".json").read_text())
ROWS = np.array(EXPECTED["rows"])


def test_it_scores_as_it_did():
    np.testing.assert_allclose(spnmc.load(RUN).log_prob(ROWS), EXPECTED["log_prob"], rtol=0, atol=1e-4)


def test_it_resumes(tmp_path):
    path = shutil.copy(RUN, tmp_path)
    posterior = spnmc.resume(path, sweeps=10)
    for old, new in zip(read_run(RUN).chains, read_run(path).chains, strict=True):
        assert (old.sweeps_done, new.sweeps_done, len(new.draws)) == (6, 10, 4)
        assert plain(new.draws[:2]) == plain(old.draws)
    assert abs(posterior.log_prob(ROWS).mean() - np.mean(EXPECTED["log_prob"])) < 1
