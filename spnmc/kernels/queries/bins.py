"""Real leaves as categorical ones, over bins of z."""

from spnmc.kernels.base.jit import kernel
from spnmc.kernels.base.maths import exp2
from spnmc.kernels.base.simd import fill_lanes, shifted, store
from spnmc.kernels.base.struct import LANES, Constant, Float32s, Struct
from spnmc.kernels.queries.integrals import log_mass
from spnmc.kernels.queries.lay_out import weigh_leaves
from spnmc.kernels.queries.nodes import (
    chances_of,
    members_of,
    outcomes_of,
    partitions_of,
    reals_of,
    student_lanes,
)
from spnmc.kernels.queries.structs import CircuitArrays


class Bins(Struct):
    n_bins: Constant
    edge: Float32s  # [real cells, bins + 1], from -inf to inf
    scratch: Float32s  # [outcomes + LANES]


@kernel
def bin_leaves(circuit: CircuitArrays, binned: CircuitArrays, bins: Bins) -> None:
    """Fill the leaves of a copy in which each real cell has a level for each bin, and an empty last one."""
    for partition in range(partitions_of(circuit, circuit.n_scopes - 1)[1]):
        (columns, n_reals), n = reals_of(circuit, partition), members_of(circuit, partition)[1]
        n_kept = outcomes_of(circuit, partition)[1]
        for place in range(n_reals):
            edges = shifted(bins.edge, (columns[place] - circuit.n_discrete) * (bins.n_bins + 1))
            for first in range(0, n, LANES):
                students = student_lanes(circuit, partition, first, place)
                for level in range(bins.n_bins):
                    mass = log_mass(students, fill_lanes(edges[level]), fill_lanes(edges[level + 1]))
                    store(bins.scratch, 0, exp2(mass))
                    outcome = n_kept + place * (bins.n_bins + 1) + level
                    for member in range(first, min(first + LANES, n)):
                        chances_of(binned, partition, member)[outcome] = bins.scratch[member - first]
        for member in range(n):
            kept, chances = chances_of(circuit, partition, member), chances_of(binned, partition, member)
            for outcome in range(n_kept):
                chances[outcome] = kept[outcome]
            weigh_leaves(binned, partition, member, bins.scratch)
