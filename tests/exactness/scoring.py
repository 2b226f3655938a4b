"""Score rows under the sampler's own network and upward pass."""

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.network.rows import gather_all, load_tile
from spnmc.kernels.network.structs import CellArrays, Network, Rows, Scores, Values
from spnmc.kernels.passes.upward import upward


@routine
def load_rows(net: Network, table: CellArrays, rows: Rows, first: int, last: int) -> None:
    """Load one tile: the rows from first on, short of last."""
    rows.n_rows = min(LANES, last - first)
    for lane in range(rows.n_rows):
        rows.row[lane] = first + lane
    load_tile(net, table, rows, 0)
    gather_all(net, rows, 0)


@kernel
def score_rows(
    net: Network, table: CellArrays, rows: Rows, values: Values, scores: Scores, first: int, last: int
) -> None:
    """Write the log-probabilities of rows first to last, under a prepared network."""
    for start in range(first, last, LANES):
        load_rows(net, table, rows, start, last)
        upward(net, rows, 0, values)
        for lane in range(rows.n_rows):
            scores.log_prob[start + lane] = values.log_prob[lane]
