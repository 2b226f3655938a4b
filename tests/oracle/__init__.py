"""Exact answers and prior draws for tiny tables, in plain Python. Nothing here may import spnmc.

model = Model([Beta(0.5, 0.5)] * 3, "dag", "random", alpha=2.0, gamma=1.5)
Posterior(model, [[1, None, 0], [1, 1, 1]]).predictive([[1, 1, None]])
simulate(model, n_rows=4, rng=random.Random(0)).table
"""

from .enumerator import Posterior, table_probability
from .joint import NormalInverseWishart
from .leaves import Beta, Dirichlet, NormalInverseGamma
from .model import GammaPrior, Learned, Model
from .reference import REFERENCE_CASES, binary_rows, reference_model
from .simulator import redraw_table, simulate

__all__ = [
    "REFERENCE_CASES",
    "Beta",
    "Dirichlet",
    "GammaPrior",
    "Learned",
    "Model",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Posterior",
    "binary_rows",
    "redraw_table",
    "reference_model",
    "simulate",
    "table_probability",
]
