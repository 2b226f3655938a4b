"""Further copies of a circuit's edges, for lone rows: totals of like length side by side.

One total's additions must each wait for the last, but those of a *bundle* of totals need not. Each keeps the
order of its edges, and is padded with weights of 0, so no bit of an answer changes. Going up, a sum totals
its products. Coming back, a product totals the sums above it.
"""

from __future__ import annotations

import numpy as np

from spnmc.kernels.queries.structs import BUNDLE, Bundles, CircuitArrays
from spnmc.support.arrays import offsets, stretches


def _bundled_sums(circuit: CircuitArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of large partitions, with the entry of `partition_child` and the member that each belongs to."""
    n_members = np.repeat(np.diff(circuit.partition_product_start), np.diff(circuit.partition_child_start))
    n_bundled, start = n_members * (n_members >= BUNDLE), offsets(n_members)[:-1]
    sums, entries = stretches(start, n_bundled), np.repeat(np.arange(len(n_members)), n_bundled)
    return sums, entries, sums - start[entries]


def _bundle(
    circuit: CircuitArrays,
    entries: np.ndarray,
    targets: np.ndarray,
    spare_target: int,
    starts: np.ndarray,
    lengths: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
) -> Bundles:
    """Each target has an entry, and a stretch of the sources and weights. Padding reads the first source."""
    counts, order = (
        np.bincount(entries, minlength=len(circuit.partition_child)),
        np.lexsort((-lengths, entries)),
    )
    child_start, lengths = offsets(-(-counts // BUNDLE)), lengths[order]
    slots = stretches(BUNDLE * child_start[:-1], counts)
    step_start, edges = offsets(lengths[slots % BUNDLE == 0]), stretches(starts[order], lengths)
    places = BUNDLE * stretches(step_start[slots // BUNDLE], lengths) + np.repeat(slots % BUNDLE, lengths)

    bundles = Bundles(child_bundle_start=child_start, bundle_step_start=step_start)
    bundles.slot_target = np.full(BUNDLE * child_start[-1], spare_target)
    bundles.allocate(edge_source=BUNDLE * step_start[-1], edge_weight=BUNDLE * step_start[-1])
    bundles.slot_target[slots] = targets[order]
    bundles.edge_source[places], bundles.edge_weight[places] = sources[edges], weights[edges]
    return bundles


def bundle_sums(circuit: CircuitArrays) -> Bundles:
    """Spare slots write the root's sum, which is written again last."""
    sums, entries, _ = _bundled_sums(circuit)
    stretch = circuit.sum_edge_start[sums], np.diff(circuit.sum_edge_start)[sums]
    bundles = _bundle(
        circuit, entries, sums, circuit.root_sum, *stretch, circuit.edge_product, circuit.edge_weight
    )
    bundles.slot_rest = circuit.sum_rest[bundles.slot_target]
    return bundles


def bundle_pulls(circuit: CircuitArrays) -> Bundles:
    """A source is a member. Spare slots add 0 to one product past the last."""
    (sums, entries, members), n_products = _bundled_sums(circuit), len(circuit.product_origin)
    lengths = np.diff(circuit.sum_edge_start)[sums]
    edges = stretches(circuit.sum_edge_start[sums], lengths)
    keys = entries.repeat(lengths) * n_products + circuit.edge_product[edges]
    order = np.argsort(keys, kind="stable")
    keys, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    sources, weights = members.repeat(lengths)[order], circuit.edge_weight[edges[order]]
    return _bundle(
        circuit, keys // n_products, keys % n_products, n_products, starts, counts, sources, weights
    )
