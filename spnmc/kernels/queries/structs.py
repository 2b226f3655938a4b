"""The plain circuit, and the memory of a pass over it. Importing this file loads no Numba.

A circuit lists its scopes children first, the partitions of each scope, and the products of each partition,
which are its *members*. A product has a leaf for each of its partition's own cells, and a sum for each child
scope. A sum is a few weighted edges, and gives the *rest* of its weight to its scope's shared mixture.
An *outcome* is one value of a discrete cell; a binary cell has two, 0 and 1.
"""

from __future__ import annotations

from typing import Any

from spnmc.kernels.base.struct import CHUNK, Bytes, Constant, Float32s, Float64s, Int32s, Int64s, Struct

BUNDLE = 8  # sums that a lone row adds up side by side
RUN = 8  # products of a shared mixture that are summed first, so that a lone row's additions overlap
MOST_TABLED = 4  # cells of a joint leaf that keeps its marginal for each pattern of holes
PATTERN_ROOM = 16  # the numbers of a root, for one cell fewer
STUDENT = 4  # numbers of a real leaf: (centre, sharpness, power, log2 peak), as in `student_of`


def group_room(size: Any) -> Any:
    """The numbers that a group of joint leaves, of so many cells, takes in each of its pools."""
    return CHUNK * (size * (size + 7) // 2 + 4) * (size > 0)


def table_room(size: Any) -> Any:
    """The same in `leaf_table`."""
    return (CHUNK * PATTERN_ROOM << size * (size <= MOST_TABLED)) * (size > 0) * (size <= MOST_TABLED)


class CircuitArrays(Struct):
    """Each `_start` holds offsets, and has one more entry than there are nodes."""

    is_tree: Constant  # a product outside the shared mixture has one parent
    n_columns: Constant
    n_binary: Constant
    n_discrete: Constant
    column_outcome_start: Int32s

    n_scopes: Constant
    scope_partition_start: Int32s

    partition_product_start: Int32s
    partition_column_start: Int32s
    partition_first_real: Int32s  # its real cells follow its discrete ones
    partition_column: Int32s
    partition_outcome_start: Int32s
    partition_outcome: Int32s
    partition_child_start: Int32s
    partition_child: Int32s
    partition_sum_start: Int32s  # of [children, members]
    partition_leaf_start: Int64s  # of `leaf_chance` and `leaf_weight`
    partition_student_start: Int64s  # in leaves
    partition_joint: Int32s  # how many real cells it has if they share a leaf, or 0
    partition_joint_start: Int64s
    partition_table_start: Int64s

    product_partition: Int32s
    product_origin: Int32s  # its number in the draw; negative if it stands for products not yet born
    product_share: Float32s  # its weight in the shared mixture
    product_bias: Float32s  # log2 of the chance that its binary cells are all 0

    root_sum: Constant  # the last
    sum_edge_start: Int32s
    sum_rest: Float32s
    edge_product: Int32s
    edge_weight: Float32s
    # The addresses of its short cuts, or 0 until they are made.
    bundles: int
    back_bundles: int
    blanks: int

    leaf_chance: Float32s  # [members, outcomes] for each partition
    leaf_weight: Float32s  # [outcomes, members] added to the bias. A binary 0's place is a missing cell's
    leaf_student: Float32s  # [real cells, STUDENT, members]; under a joint leaf, each cell's marginal
    leaf_joint: Float64s  # see `joint` for these three
    leaf_root: Float32s
    leaf_table: Float32s


class Bundles(Struct):
    """See `spnmc.circuit.bundles`. Each *slot* totals some weighted sources, for one target."""

    child_bundle_start: Int32s  # beside `partition_child`
    bundle_step_start: Int32s
    slot_target: Int32s  # [bundles, BUNDLE]
    slot_rest: Float32s  # going up
    edge_source: Int32s  # [steps, BUNDLE]
    edge_weight: Float32s


class Blanks(Struct):
    """The `Pass` of a lone row of holes. It serves for any *blank* scope: one in which nothing is known."""

    product_value: Float32s
    sum_value: Float32s
    scope_scale: Float32s
    scope_mixture: Float32s


class Circuits(Struct):
    """The circuits that one kernel call can visit."""

    address: Int64s  # of each one's `CircuitArrays`
    log_weight: Float64s
    student_start: Int64s  # numbers the real leaves of them all


class Tiles(Struct):
    """Tiles of LANES rows, transposed: bit (or float) i belongs to row i. They serve every circuit."""

    n_columns: Constant
    n_binary: Constant
    n_discrete: Constant
    n_outcomes: Constant
    column_outcome_start: Int32s
    first_row: int
    n_rows: int
    lone_row: Float32s  # [columns] for `load_row`, with NaN in a hole
    row: Int64s  # [LANES] those of the tile being loaded
    scratch: Int32s  # [2, LANES]
    holes: Int32s  # [tiles, columns]
    mask: Int32s  # [tiles, outcomes] the lanes that take each row of `leaf_weight`
    real: Float32s  # [tiles, real cells, LANES] 0 in a hole


class Pass(Struct):
    """What one upward pass finds. A value is held over a power of two, its *scale*."""

    width: int  # LANES; or 1 for a lone row, whose pass has products side by side in its vectors
    keeps_sums: Constant
    has_factors: Constant
    product_factor: Float32s  # [products, width] log2 of a further factor of each, if `has_factors`
    product_value: Float32s  # [products, width]
    product_exponent: Float32s  # [products of one scope, or all in a tree, width]
    sum_value: Float32s  # [sums, width]
    sum_rest: Float32s  # [sums, LANES] in a tree, where the mixture has another scale than the sum
    scope_scale: Float32s  # [scopes, LANES]
    scope_peak: Float32s  # [scopes, LANES] a whole number, at least log2 of its largest `product_value`
    scope_mixture: Float32s  # [scopes, LANES]
    scope_is_blank: Bytes  # in every lane, and the circuit has `Blanks`
    active_cell: Float32s  # [outcomes of one partition that some lane has, LANES]
    active_place: Int32s
    lane_place: Int32s  # [LANES, discrete cells] the same, for each lane
    lane_n_places: Int32s
    by_lane: Float32s  # [LANES, LANES] of products
    by_member: Float32s  # [CHUNK, LANES]
    spare: Float32s  # [LANES]
    log_prob: Float64s  # [LANES] in nats

    at_mode: Constant  # a joint leaf's holes are maximised, and not summed out
    joint_cell: Float32s  # [cells, LANES] of one partition
    joint_order: Int32s  # [LANES, MOST_JOINT]
    joint_place: Int32s  # [LANES, MOST_JOINT, 2]
    joint_seen: Float64s  # the cells, in that order
    joint_n_holes: Int32s  # [LANES]
    joint_known: Float32s  # [cells, LANES] the observed ones alone
    joint_pattern: Int32s  # [LANES] a bit for each observed cell
    joint_lane: Int32s  # those that go one at a time
    joint_column: Float64s  # [holes, CHUNK]; this and the rest are of one lane, and one group of leaves
    joint_matrix: Float64s  # [holes, holes + 1, CHUNK]
    joint_square: Float64s  # [CHUNK]; for densities, one for each of the lanes
    joint_centre: Float64s  # [holes, CHUNK]
    joint_spread: Float64s


class Totals(Struct):
    """Each row's log-probability. Rows are padded to whole tiles."""

    log_total: Float64s  # under the weighted circuits so far
    stride: Constant  # if not 0, `by_circuit` is wanted instead
    by_circuit: Float64s  # [circuits, stride]


class Flows(Struct):
    """What one backward pass finds: the *live* products, which some lane's path may visit."""

    is_wanted: Bytes  # [columns]
    scope_is_wanted: Bytes  # it holds a wanted cell
    product_pull: Float32s  # [products, width] flow / value, from edges; 0 between passes
    scope_pull: Float32s  # [scopes, LANES] the same for the shared mixture
    sum_pull: Float32s  # [members] of a lone row, for one child
    member_flow: Float32s  # [members] of a lone row
    width: int  # of the pass
    n_live: int
    live_product: Int32s
    live_flow: Float32s  # [live products, width]
    level_sum: Float32s  # [CHUNK]; this and the rest are scratch for `add_chances`
    listed_place: Int32s  # of one partition's wanted outcomes
    listed_slot: Int32s
