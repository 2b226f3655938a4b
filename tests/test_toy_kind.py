"""A new kind of column takes one file, such as this, and one line of registration."""

from dataclasses import dataclass

import numpy as np
import pytest

import spnmc
from spnmc.columns.column import Cell
from spnmc.columns.kinds import KINDS
from spnmc.columns.ordered import Ordered


@dataclass(frozen=True)
class Logarithmic(Ordered):
    tag = "logarithmic"
    cells = (Cell(resolution=1e-3),)

    centre: float = 0.0

    @classmethod
    def infer(cls, profile):
        if profile.declared == cls.tag:
            return cls(
                profile.name, profile.dtype, centre=float(np.log(profile.lowest * profile.highest) / 2)
            )

    def encode(self, numbers, place=None):
        return [np.log(numbers) - self.centre]

    def log_jacobian(self, numbers):
        return -np.log(numbers)

    def curve(self, z):
        return np.exp(z.clip(-7, 7) + self.centre)


@pytest.fixture
def registered():
    KINDS.insert(0, Logarithmic)
    yield
    KINDS.remove(Logarithmic)


def test_a_toy_kind_is_fitted_saved_and_queried(registered, tmp_path):
    rng = np.random.default_rng(0)
    is_large = rng.random(600) < 0.5
    table = {"large": is_large, "size": rng.lognormal(3 + 2 * is_large, 0.4)}
    spnmc.fit(table, kinds={"size": "logarithmic"}, effort="low", seed=0, threads=1).save(tmp_path / "a.h5")
    posterior = spnmc.load(tmp_path / "a.h5")
    assert posterior.schema.describe()[0] == "columns: 1 binary, 1 logarithmic"
    sizes = np.geomspace(1e-2, 1e6, 3000)
    density = np.exp(posterior.log_prob({"large": np.ones(3000), "size": sizes}, given="large"))
    assert np.trapezoid(density, sizes) == pytest.approx(1, abs=1e-3)
    mean = np.exp(5 + 0.4**2 / 2)
    assert posterior.predict({"large": [True]}, "size")[0] == pytest.approx(mean, rel=0.15)
    assert posterior.impute({"large": [True], "size": [np.nan]})["size"][0] == pytest.approx(mean, rel=0.15)
    assert np.median(posterior.sample(2000, {"large": True}, seed=0)["size"]) == pytest.approx(
        np.exp(5), rel=0.1
    )
