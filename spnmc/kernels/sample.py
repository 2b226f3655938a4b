"""Draw whole rows given evidence: an upward pass, then one path down for each lane."""

from spnmc.kernels.downward import draw_product
from spnmc.kernels.jit import kernel
from spnmc.kernels.layout import LANES, ROOT, Network, Rows, Table, Values
from spnmc.kernels.predictive import fill_cells, push_urns
from spnmc.kernels.rows import gather_all, load_block
from spnmc.kernels.simd import shifted
from spnmc.kernels.struct import Float32s, Int32s, Int64s, Struct
from spnmc.kernels.upward import upward


class Samples(Struct):
    """Sample i has the evidence of the table's row `i % n_rows`."""

    n_rows: int
    wanted: Int64s  # the samples that one circuit is to draw
    cells: Float32s  # [samples, columns]
    stack: Int32s  # [columns + real columns + 1] of urns


@kernel
def sample_rows(
    net: Network, table: Table, rows: Rows, values: Values, samples: Samples, first: int, last: int
) -> None:
    """Write every cell of the wanted samples first to last. The caller puts the evidence back."""
    for start in range(first, last, LANES):
        rows.n_rows = min(LANES, last - start)
        if start == first or samples.n_rows > 1:
            for lane in range(rows.n_rows):
                rows.row[lane] = samples.wanted[start + lane] % samples.n_rows
            load_block(net, table, rows, 0)
            gather_all(net, rows, 0)
            upward(net, rows, 0, values)
        values.round += 1
        for lane in range(rows.n_rows):
            cells = shifted(samples.cells, samples.wanted[start + lane] * net.n_columns)
            samples.stack[0], height = ROOT, 1
            while height:
                product, _ = draw_product(net, values, lane, samples.stack[height - 1])
                fill_cells(net, values, product, cells, False)
                height = push_urns(net, product, samples.stack, height - 1)
