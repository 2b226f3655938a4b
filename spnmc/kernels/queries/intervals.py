"""The probability that a real leaf gives to intervals."""

import math

from spnmc.kernels.base.jit import inline, kernel
from spnmc.kernels.base.struct import Float64s, Int32s, Struct
from spnmc.kernels.network.structs import Network
from spnmc.kernels.network.student import student_of


class Intervals(Struct):
    n_leaves: int
    n_cuts: int
    leaf_real: Int32s  # each leaf's column, among the real ones
    leaf_moment: Float64s  # [leaves, 3]
    cut: Float64s  # [real columns, cuts]
    below: Float64s  # [leaves, cuts] the probability of a smaller value


@inline
def _student_below(gap: float, sharpness: float, power: float) -> float:
    """Hill's (1970) transformation of a Student t to a Gaussian, with at least one degree of freedom."""
    a = max(2.0 * power - 1.5, 0.5)
    b, y = 48.0 * a * a, a * math.log(1.0 + sharpness * gap * gap)
    series = (((-0.4 * y - 3.3) * y - 24.0) * y - 85.5) / (0.8 * y * y + 100.0 + b) + y + 3.0
    z = (series / b + 1.0) * math.sqrt(y)
    return 0.5 * math.erfc((-z if gap > 0.0 else z) / math.sqrt(2.0))


@kernel
def integrate_leaves(net: Network, intervals: Intervals) -> None:
    """Of the network, only the real columns' priors are read."""
    for leaf in range(intervals.n_leaves):
        real, moment = intervals.leaf_real[leaf], intervals.leaf_moment
        centre, sharpness, power, _ = student_of(
            net, real, moment[3 * leaf], moment[3 * leaf + 1], moment[3 * leaf + 2]
        )
        for cut in range(intervals.n_cuts):
            gap = intervals.cut[real * intervals.n_cuts + cut] - centre
            intervals.below[leaf * intervals.n_cuts + cut] = _student_below(gap, sharpness, power)
