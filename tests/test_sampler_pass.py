"""The sampler's upward pass takes short cuts, and still gives what the plain circuit does."""

import numpy as np
import pytest

from spnmc.cells.rows import Cells
from spnmc.circuit.circuit import Circuit
from spnmc.kernels.network.structs import MOST_JOINT, Rows, Scores, Values
from spnmc.kernels.passes.upward import prepare
from spnmc.network.workspace import fit_rows, fit_values, table_of
from spnmc.run.record import ChainRecord
from spnmc.run.settings import Settings
from spnmc.run.styles import Style, recipe_of
from spnmc.sampling.chain import Chain
from tests.exactness.moves import finish
from tests.exactness.scoring import score_rows


def holed_cells(n_reals, noise, n_rows=600):
    """A long column, then reals that two factors explain but for the noise. The last is nearly all holes."""
    rng = np.random.default_rng(n_reals)
    reals = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_reals + 1))
    matrix = np.column_stack([rng.integers(30, size=n_rows), rng.normal(reals / reals.std(axis=0), noise)])
    matrix[rng.random(matrix.shape) < [0.2] * (n_reals + 1) + [0.98]] = np.nan
    return Cells.from_matrix(matrix, [31], [1e-3] * (n_reals + 1))


def both_scores(seating):
    net, cells = seating.net, seating.cells
    prepare(net)
    scores, rows = Scores(log_prob=np.zeros(cells.n_rows)), fit_rows(Rows(n_tiles=1), net)
    score_rows(net, table_of(cells), rows, fit_values(Values(), net), scores, 0, cells.n_rows)
    return scores.log_prob, Circuit(seating.draw(), seating.columns).log_prob(cells)


def fitted(cells, joint):
    recipe = recipe_of([Style(3, 0.3, 0, joint=joint)], np.ones(1))
    return finish(Chain(cells, Settings(0, 1, 3, 2, 1, recipe=recipe), ChainRecord(0))).seating


@pytest.mark.parametrize("joint", [0, MOST_JOINT])
@pytest.mark.parametrize("n_reals", [2, 3, 12, MOST_JOINT])
def test_rows_with_holes(n_reals, joint):
    seating = fitted(holed_cells(n_reals, noise=0.3), joint)
    np.testing.assert_allclose(*both_scores(seating), atol=0.005)
    assert not joint or seating.net.leaf_spread[0]


def test_cells_that_nearly_determine_each_other_are_left_to_float64():
    seating = fitted(holed_cells(6, noise=0.3), MOST_JOINT)
    net = seating.net
    net.joint_prior[8:] = (np.ones((6, 6)) * 1e7 + np.eye(6)).ravel()
    net.product_is_stale[: net.n_products] = 1
    np.testing.assert_allclose(*both_scores(seating), atol=0.005)
    assert not net.leaf_spread[0]
