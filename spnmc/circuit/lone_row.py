"""Queries of one row, given as its cells with NaN in a hole. They reuse their arrays."""

from __future__ import annotations

import numpy as np

from spnmc.circuit.curves import Curves
from spnmc.circuit.expectation import Outcomes, add_expectations, new_averages, read_averages
from spnmc.circuit.mixture import Mixture
from spnmc.circuit.workspace import ONE_ROW, score
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.structs import Totals


def log_prob(mixture: Mixture, row: np.ndarray) -> float:
    space = mixture.borrow()
    if (totals := space.tools.get(Totals)) is None:
        totals = space.tools[Totals] = Totals(log_total=np.empty(LANES))
    totals.log_total.fill(-np.inf)
    for ensemble in mixture.ensembles():
        score(ensemble, row, ONE_ROW, totals, space)
    found = totals.log_total.item(0)
    mixture.give_back(space)
    return found


def distribution(mixture: Mixture, row: np.ndarray, outcomes: Outcomes, curves: Curves | None) -> np.ndarray:
    """`Outcomes.distribution` of their one cell, which the row lacks."""
    space = mixture.borrow()
    last_outcomes, averages = space.tools.get(Outcomes, (None, None))
    if last_outcomes is outcomes:
        averages.log_total.fill(-np.inf)
        averages.chance.fill(0.0)
        averages.moment.fill(0.0)
    else:
        _, averages = space.tools[Outcomes] = outcomes, new_averages(outcomes, 1)
    add_expectations(mixture, row, outcomes, curves, averages, ONE_ROW, space)
    found = outcomes.distribution(read_averages(averages, outcomes, 1, curves), 0)
    mixture.give_back(space)
    return found
