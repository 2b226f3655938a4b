"""Score rows."""

from spnmc.kernels.base.jit import inline, kernel, routine
from spnmc.kernels.base.maths import LOG2_E, exp2, maximum, precise_log
from spnmc.kernels.base.simd import Vec, load_lanes, select, store, to_float32, to_float64
from spnmc.kernels.base.struct import LANES
from spnmc.kernels.queries.structs import Circuits, Pass, Tiles, Totals
from spnmc.kernels.queries.tiles import count_tiles
from spnmc.kernels.queries.upward import upward
from spnmc.kernels.queries.vectors import circuit_at, minimum

NEGLIGIBLE = 1e-14  # a smaller share of a row is 0, so that no subnormal number slows a pass


@routine
def add_to_total(values: Pass, log_weight: float, totals: Totals, row: int) -> tuple[Vec, Vec]:
    """Add the circuit just evaluated to a tile's totals. Return its share of each, and the earlier ones'."""
    old, new = load_lanes(totals.log_total, row), load_lanes(values.log_prob, 0) + log_weight
    odds = exp2(to_float32((minimum(old, new) - maximum(old, new)) * LOG2_E))
    odds = select(odds > NEGLIGIBLE, odds, 0.0)
    store(totals.log_total, row, maximum(old, new) + precise_log(to_float64(odds) + 1.0))
    larger = 1.0 / (odds + 1.0)
    return select(new > old, larger, odds * larger), select(new > old, odds * larger, larger)


@inline
def record(circuits: Circuits, values: Pass, totals: Totals, index: int, row: int) -> None:
    if totals.stride:
        store(totals.by_circuit, index * totals.stride + row, load_lanes(values.log_prob, 0))
    else:
        add_to_total(values, circuits.log_weight[index], totals, row)


@kernel
def score_tiles(
    circuits: Circuits, tiles: Tiles, values: Pass, totals: Totals, first: int, last: int
) -> None:
    """Under circuits first to last."""
    for index in range(first, last):
        circuit = circuit_at(circuits.address[index])
        for tile in range(count_tiles(tiles)):
            upward(circuit, tiles, tile, values)
            record(circuits, values, totals, index, tiles.first_row + tile * LANES)
