"""Generate rows from the prior through the urns: each row draws a path and its cells, and is then counted."""

import numpy as np

from spnmc.kernels.base.jit import kernel, routine
from spnmc.kernels.base.rng import uniform
from spnmc.kernels.base.simd import shifted
from spnmc.kernels.base.struct import CHUNK, HALF, Bytes, Float32s, Struct
from spnmc.kernels.mcmc.births import break_stick, complete_path
from spnmc.kernels.network.leaves import count_discrete
from spnmc.kernels.network.nodes import has_room
from spnmc.kernels.network.rows import gather_product
from spnmc.kernels.network.structs import DONE, NEEDS_ROOM, Network, Rows, Walk
from spnmc.kernels.network.urns import count_edge


class Simulated(Struct):
    table: Bytes  # [rows, columns]
    cells: Float32s  # [columns] of the current row


@routine
def _draw_cells(net: Network, product: int, cells: Float32s) -> None:
    partition = net.product_partition[product]
    counts = shifted(net.leaf_count, net.product_leaf[product] * CHUNK)
    prior, first = (
        shifted(net.chunk_prior, net.product_chunk[product] * CHUNK),
        net.partition_column_start[partition],
    )
    for feature in range(net.partition_column_start[partition + 1] - first):
        place = feature // HALF * CHUNK + feature % HALF
        yes = np.float64(counts[place]) + np.float64(prior[place])
        no = np.float64(counts[place + HALF]) + np.float64(prior[place + HALF])
        cells[net.partition_column[first + feature]] = yes > uniform(net) * (yes + no)


@kernel
def simulate_rows(net: Network, rows: Rows, walk: Walk, simulated: Simulated) -> int:
    """Write the rows from a blind walk's cursor to its stop. Every column is binary."""
    while walk.cursor < walk.stop:
        if not has_room(net):
            return NEEDS_ROOM
        first_newborn = net.n_products
        complete_path(net, rows, walk, 0, 0)
        for step in range(walk.path_length[0]):
            _draw_cells(net, walk.step_product[step], simulated.cells)
        for column in range(net.n_columns):
            cell = int(simulated.cells[column])
            simulated.table[walk.cursor * net.n_columns + column] = cell
            rows.feature_mask[2 * column], rows.feature_mask[2 * column + 1] = cell, 1 - cell
        for step in range(walk.path_length[0]):
            urn, product = walk.step_urn[step], walk.step_product[step]
            gather_product(net, rows, 0, product)
            count_discrete(net, rows, 0, 1, product, 1)
            count_edge(net, urn, product)
        for product in range(first_newborn, first_newborn if net.in_tree_model else net.n_products):
            break_stick(net, product)
        walk.cursor += 1
    return DONE
