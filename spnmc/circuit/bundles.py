"""A second copy of a circuit's edges, for lone rows: sums of like length side by side.

One sum's additions must each wait for the last, but those of a *bundle* of sums need not. Each sum keeps the
order of its edges, and is padded with weights of 0, so no bit of an answer changes.
"""

from __future__ import annotations

import numpy as np

from spnmc.kernels.queries.structs import BUNDLE, Bundles, CircuitArrays
from spnmc.support.arrays import offsets, stretches


def bundle_sums(circuit: CircuitArrays) -> Bundles:
    n_members = np.repeat(np.diff(circuit.partition_product_start), np.diff(circuit.partition_child_start))
    n_bundled = n_members * (n_members >= BUNDLE)
    child_start, child = offsets(-(-n_bundled // BUNDLE)), np.repeat(np.arange(len(n_members)), n_bundled)
    sums = stretches(offsets(n_members)[:-1], n_bundled)
    lengths = np.diff(circuit.sum_edge_start)[sums]
    order = np.lexsort((-lengths, child))
    sums, lengths, slots = sums[order], lengths[order], stretches(BUNDLE * child_start[:-1], n_bundled)
    step_start = offsets(lengths[slots % BUNDLE == 0])
    edges = stretches(circuit.sum_edge_start[sums], lengths)
    places = BUNDLE * stretches(step_start[slots // BUNDLE], lengths) + np.repeat(slots % BUNDLE, lengths)

    bundles = Bundles(child_bundle_start=child_start, bundle_step_start=step_start)
    bundles.slot_sum = np.full(BUNDLE * child_start[-1], circuit.root_sum)  # which is written last
    bundles.allocate(slot_rest=len(bundles.slot_sum), edge_weight=BUNDLE * step_start[-1])
    # Padding reads the first product, which is evaluated before any sum.
    bundles.allocate(edge_product=BUNDLE * step_start[-1])
    bundles.slot_sum[slots], bundles.slot_rest[slots] = sums, circuit.sum_rest[sums]
    bundles.edge_product[places], bundles.edge_weight[places] = (
        circuit.edge_product[edges],
        circuit.edge_weight[edges],
    )
    return bundles
