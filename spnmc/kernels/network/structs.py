"""Every struct that kernels read or write. Importing this file loads no Numba.

A sum node is an *urn*: a list of counted edges to products. Each scope has one more urn, which
lists all its products. A *template* is a product with no rows that stands for all the unborn
products of one partition. A *feature* is a binary column, or one level of a categorical column
that is not *long* (see `labels`).
Leaves predict relative to their prior, so a missing cell and an unborn leaf both have the value 1.
"""

from __future__ import annotations

from typing import Any

from spnmc.kernels.base.struct import (
    LANES,
    Bytes,
    Constant,
    Float32s,
    Float64s,
    Int16s,
    Int32s,
    Int64s,
    Struct,
    UInt16s,
)

BUCKETS_PER_ROW = 8  # in the hash table of a batch's rows
NONE = -1
ROOT = 0  # the root's scope, and its sum node
SMALLEST_SHARE = 1e-12  # a floor on beta in float32 passes, so that no sum node's value underflows

ULP = 2.0**-23  # of a float32 between 1 and 2
SHELF_HEADER = 2  # lines
GRID_ROW = 6 * LANES  # the fields of one step of a tile: see `mcmc.grid`

DONE, NEEDS_ROOM, NEEDS_PROPOSALS = 0, 1, 2  # why a kernel returned


MOST_JOINT = 32  # real cells in one joint leaf
JOINT_STRIDE = MOST_JOINT + 8  # of a matrix's rows: one more column to solve for, and a vector's overrun


def joint_room(size: Any) -> Any:
    """The numbers that a joint leaf of so many cells takes in each of its pools."""
    return size * (size + 2) + 4 * (size > 0)


class Draw(Struct):
    """A network with no gaps and nothing derived: what is saved. See docs/format.md."""

    leaf_prior: Float64s
    scope_size: Int32s
    scope_alpha: Float64s
    scope_gamma: Float64s
    scope_unused: Float64s
    partition_scope: Int32s
    partition_weight: Float64s
    partition_n_columns: Int32s
    partition_column: Int32s
    partition_n_children: Int32s
    partition_child: Int32s
    product_partition: Int32s
    product_count: Int32s
    product_beta: Float64s
    urn_size: Int32s
    edge_product: Int32s
    edge_count: Int32s
    leaf_count: Int32s
    leaf_missing: Int32s
    leaf_moment: Float64s
    partition_joint: Int32s  # these three are empty unless it has joint leaves
    joint_prior: Float64s
    leaf_cross: Float64s

    def __init__(self, **arrays: Any) -> None:
        super().__init__(**dict.fromkeys(JOINT_ARRAYS, ()) | arrays)


JOINT_ARRAYS = ("partition_joint", "joint_prior", "leaf_cross")


class JointWork(Struct):
    """Scratch for joint leaves. A struct that evaluates them derives from it, and calls `allocate_joint`."""

    joint_size: int  # this and the next three are of the cells last loaded
    joint_holed_lanes: int  # one bit for each lane
    joint_holes: Int64s  # [LANES] one bit for each cell
    joint_cell: Float32s  # [cells, LANES]
    joint_gap: Float32s
    joint_wide_gap: Float64s
    joint_pull: Float64s
    joint_square: Float64s  # [LANES]
    joint_density: Float64s  # [2, LANES]
    joint_order: Int64s  # [cells]
    joint_vector: Float64s
    joint_matrix: Float64s  # [cells, JOINT_STRIDE]
    joint_inverse: Float64s

    def allocate_joint(self) -> None:
        arrays = [name for name, (_, kind) in JointWork.FIELDS.items() if kind is not int]
        self.allocate(**dict.fromkeys(arrays, MOST_JOINT * max(LANES, JOINT_STRIDE)))


class Packing(Struct):
    """The lengths of a `Draw`, and the numbers in it of a `Network`'s nodes (or the reverse)."""

    n_scopes: int
    n_partitions: int
    n_columns: int
    n_children: int
    n_products: int
    n_urns: int
    n_edges: int
    n_leaves: int
    n_moments: int
    n_crosses: int
    has_missing: int  # whether `leaf_missing` is given, or has been written
    new_scope: Int32s
    new_partition: Int32s
    new_product: Int32s


class Network(JointWork):
    """An SPN with its counts. Nodes are added at the end of their pool, and packing drops dead ones."""

    random_state: int
    in_tree_model: Constant  # no sharing: every unused mass is 1, and every beta 0
    is_open: Constant  # partitions are drawn at random, so there are no templates
    is_fixed: Constant  # one partition a scope, so that step i of every path has the same scope
    max_steps: Constant  # the longest path

    n_columns: Constant
    n_binary: Constant
    n_discrete: Constant
    n_features: Constant
    has_reals: Constant
    has_fills: Constant  # some joint leaf counts a row with a hole
    leaf_prior: Float64s  # as in a `Draw`; the priors below follow from it
    column_feature: Int32s  # [discrete columns + 1] offsets
    column_prior_start: Int32s  # [columns + 1] offsets in `leaf_prior`
    feature_prior: Float32s  # [features + 1, (yes, no)]; the last feature pads chunks
    feature_log_prior: Float64s  # [features, (yes, no)] log2 of the prior predictive
    real_prior: Float64s  # [real columns, (mean, kappa, shape, rate)]
    real_blur: Float64s  # [real columns] resolution**2 / 12
    joint_prior: Float64s  # as in a `Draw`
    real_fill: Float32s  # [rows, real columns] what joint leaves count for a missing cell
    size_alpha: Float64s  # [columns + 1] for the scopes that random partitions make
    size_gamma: Float64s

    n_long: Constant
    column_long: Int32s  # [discrete columns] its number among the long ones, or NONE
    long_column: Int32s
    long_start: Int32s  # offsets in the next two
    label_prior: Float64s  # for each long column, the sum of its levels' weights and then each of them
    label_log_prior: Float64s

    n_scopes: int
    max_scopes: Constant
    n_words: Constant
    scope_mask: Int64s  # [scopes, words]
    scope_size: Int32s  # 0 once dead
    scope_urn: Int32s  # lists its products, templates first
    scope_alpha: Float64s
    scope_gamma: Float64s
    scope_unused: Float64s
    scope_pool: Float64s  # the unused mass, plus the beta of its vacant products
    scope_vacant: Int32s  # its first vacant product
    scope_next: Int32s  # in its hash bucket
    scope_order: Int32s  # the live scopes, smallest first
    n_ordered: int  # 0 when `scope_order` is out of date
    n_buckets: Constant
    bucket_scope: Int32s

    n_partitions: int
    max_partitions: Constant
    partition_scope: Int32s
    partition_weight: Float64s  # its probability under G; 0 if it has no template
    partition_column_start: Int32s
    partition_real_start: Int32s  # its real columns follow its discrete ones
    partition_child_start: Int32s
    partition_chunk_start: Int32s
    partition_joint: Int32s  # how many real columns it has if they share a leaf, or 0
    partition_prior_start: Int32s  # in `joint_prior`
    partition_shelf: Int32s  # the line of its newest shelf, or 0
    partition_long_start: Int32s  # random partitions, which have no long columns, are not in it
    partition_long: Int32s
    max_partition_columns: Constant
    partition_column: Int32s
    max_partition_children: Constant
    partition_child: Int32s  # scopes
    max_chunks: Constant
    chunk_feature: Int32s  # [chunks, HALF]
    chunk_prior: Float32s  # [chunks, CHUNK]
    chunk_scored: Int32s  # [chunks, CHUNK] all bits, but none for a level's "no", which another "yes" covers

    n_products: int
    max_products: Constant
    product_partition: Int32s
    product_count: Int32s
    product_beta: Float64s
    product_urn: Int32s  # its first child; the others follow
    product_leaf: Int32s  # its first chunk of `leaf_count`
    product_n_urns: Int32s  # these three repeat its partition's, to save a path's steps a look-up
    product_chunk: Int32s
    product_n_chunks: Int32s
    product_moment: Int32s  # its first real leaf
    product_joint: Int64s  # where its joint leaf starts
    product_label: Int64s  # its place on the first line of its shelf, or 0
    product_lanes: Int32s  # scratch for grouping a tile's rows by product; otherwise 0
    product_is_template: Bytes
    product_is_vacant: Bytes  # it has no rows outside the current batch
    product_next_vacant: Int32s
    product_is_stale: Bytes  # its counts changed since the three fields below, and its weights, were set
    product_bias: Float32s  # norm * 2**bias = its leaves' value on zeros / its urns' totals
    product_norm: Float32s
    product_share: Float32s  # its weight in its scope's shared mixture

    n_urns: int
    max_urns: Constant
    urn_scope: Int32s
    urn_owner: Int32s  # the product whose child it is; 0 if none
    urn_start: Int32s
    urn_size: Int32s
    urn_room: Int32s
    longest_urn: int
    n_edges: int
    max_edges: Constant
    edge_product: Int32s
    edge_count: Int32s  # NONE where an edge once was

    n_leaves: int
    max_leaves: Constant
    leaf_count: Int32s  # [leaves, CHUNK]
    leaf_weight: Float32s  # [leaves, CHUNK] what a "yes", and a missing cell, add to the bias
    n_lines: int
    max_lines: Constant
    label_count: Int32s  # [lines, CHUNK] the shelves
    n_moments: int
    max_moments: Constant
    leaf_moment: Float64s  # [real leaves, (n, sum, sum of squares)]
    leaf_student: Float32s  # [real leaves, (centre, sharpness, -power * ULP, log2 peak)]

    n_joints: int
    max_joints: Constant
    leaf_cross: Float64s  # [cells, cells] of each joint leaf: above the diagonal, the sums of products
    leaf_joint: Float64s  # this and the next are what it predicts: see `joint`
    leaf_root: Float32s
    leaf_spread: Float32s  # the same, if it has fills: see `spread`

    stale_product: Int32s  # [2 * LANES] this and the next are scratch for bringing products up to date
    stale_terms: Float32s  # [2 * LANES, HALF]
    column_scratch: Int32s  # [columns + 2]
    mask_scratch: Int64s  # [words]


class CellArrays(Struct):
    """`spnmc.cells.Cells`, with each word of bits seen as two."""

    n_words: Constant
    has_holes: Constant
    ones: Int32s
    holes: Int32s
    codes: Int16s
    reals: Float32s


class Rows(Struct):
    """Tiles of LANES rows, transposed: bit (or float) i belongs to the tile's row i."""

    n_tiles: Constant
    n_rows: int
    row: Int64s  # [tiles, LANES] their numbers in the table
    feature_mask: Int32s  # [tiles, features + 1, (yes, no)]
    chunk_mask: Int32s  # [chunks, tiles + 1, CHUNK] the same, in the order of a partition's leaves
    label_line: Int32s  # [tiles, long columns, LANES] the level plus 1
    label_scale: Float32s  # 1 / that line's `label_prior`
    real_value: Float32s  # [tiles, real columns, LANES]
    real_base: Float32s  # [tiles, real columns, LANES] log2 of the prior predictive
    log_base: Float64s  # [tiles, LANES] the same, of whole rows
    scratch: Int32s  # [2, LANES]

    # A shared scope (see `patterns`) has a pattern in each lane, and its cells in `chunk_mask`'s last tile.
    n_marked: int  # no scope from this one on is shared
    scope_top: Int32s  # the largest shared scope around it, whose lanes it has; ROOT if it is not shared
    n_patterns: Int32s  # [scopes] NONE if it cannot be a top. This and the next two are of top scopes
    pattern_slot: Int32s  # [scopes, LANES] the first row of each pattern
    pattern_lane: Int32s  # [scopes, tiles, LANES] each row's pattern


class Values(JointWork):
    """What one upward pass finds, for LANES rows. Each thread has its own."""

    random_state: int
    product_value: Float32s  # [products, LANES] over 2**scale
    urn_value: Float32s  # [urns, LANES] over 2**scale, and not yet divided by the urn's total
    urn_unborn: Float32s  # [urns, LANES] in the tree model, the part of that which unborn products give
    scope_scale: Float32s  # [scopes, LANES]
    scope_peak: Float32s  # [scopes, LANES] about its largest `product_value`
    scope_mixture: Float32s  # [scopes, LANES] the sum of beta * value
    lane_shift: Int32s  # [scopes, LANES] from a row's lane to its pattern's; 0 if the scope is not shared
    log_prob: Float64s  # [LANES] in nats
    member_exponent: Float32s  # [products of one scope, LANES]
    child_terms: Float32s  # [children of one partition, (base, 1 / peak), LANES]
    active_cell: Float32s  # [cells of one partition that are not 0 in every lane, LANES]
    active_weight: Int32s  # their places among a product's `leaf_weight`
    lane_entry: Int32s  # [LANES] those cells as bits, if they are few
    label_terms: Float32s  # [(mantissa, exponent), LANES, CHUNK] of one shelf
    n_observed: Int32s  # [LANES] of a joint leaf's cells
    lane_matrix: Float32s  # [cells, cells + 2, LANES] its spread, as each lane eliminates it
    lane_inverse: Float32s  # [cells, LANES] -1 / pivot, or 0 for a missing cell
    threshold: Float32s  # [LANES]
    uniform: Float32s  # [LANES] what decides the current step of each path being drawn
    pattern: Int32s  # [LANES] where that step's scope holds their values
    lane_edges: Int32s  # [LANES] how many edges their urns have
    lane_place: Int32s  # [LANES] and which of the first four they take
    step_piece: Int32s  # [max_steps, LANES] the piece of each changed step
    piece_end: Int32s  # [max_steps, LANES] the place in the grid that will name a piece's next step


class Paths(Struct):
    """Each row's products in breadth-first order, plus 1; then zeros. A row of zeros is not seated."""

    n_rows: int
    width: Constant
    is_wide: Constant
    narrow: UInt16s
    wide: Int32s


class Walk(Struct):
    """A pass over rows `first + (offset + i * stride) % span`, and its current batch.

    Slot s of the batch has the old path 2s and the proposal 2s + 1; one spare path follows them. On a fixed
    tree, unless the walk is blind, both are in the grid instead.
    """

    is_blind: Constant  # propose from the urns alone: the paper's Metropolis-Hastings
    is_threaded: Constant
    batch_size: Constant
    first: Constant
    span: Constant
    offset: Constant
    stride: Constant
    cursor: int
    stop: int
    n_accepted: int
    log_prob: float  # summed over the rows visited
    phase: int
    n_settled: int
    batch_seed: int
    next_tile: Int64s  # [1] the first that no thread has claimed
    left_empty: int  # whether the path that a row last left has an edge with no rows

    n_distinct: int  # the slots before this have lanes of their own, and those after it are their twins
    twin_start: Int32s  # [tiles + 1] the slots of each tile's twins
    slot_lane: Bytes
    slot_key: Int64s  # this and the next three are scratch for finding twins
    bucket_slot: Int32s
    twin_row: Int64s
    twin_original: Int32s

    n_steps: int  # from here to `n_pieces`, they are of a fixed network's tree: see `mcmc.grid`
    tree_scope: Int32s  # [steps]
    tree_parent: Int32s
    tree_child: Int32s  # its urn's place among its parent's
    tree_size: Int32s  # scratch
    tree_order: Int32s  # the steps, depth first
    grid: Int32s  # [tiles, 1 + steps, GRID_ROW]
    step_odds: Float64s  # [tiles, steps, LANES] q(old) / q(new) of a changed step
    piece_steps: int  # about the fewest in a piece
    n_pieces: Int32s  # [slots]

    path_length: Int32s
    step_product: Int32s  # [paths, max_steps + CHUNK]
    step_urn: Int32s
    step_edge: Int32s  # its place in the urn, when last seen
    step_is_blind: Bytes  # drawn from the urn alone, so that the urn's factor cancels
    group_start: Int32s  # [tiles + 1] offsets. A group is a tile's old steps that share a product
    group_product: Int32s
    group_lanes: Int32s  # one bit for each row
    n_changes: Int32s  # [slots] steps whose edge differs between the two paths
    changed_step: Int32s  # [slots, max_steps]
    slot_has_unborn: Int32s  # wide, so that two tiles share no cache line
    slot_log_ratio: Float64s  # log2 q(old) / q(new)
    slot_log_prob: Float64s


class Tally(Struct):
    """Sums that the updates of hyperparameters need."""

    product_tables: Float64s
    scope_tables: Float64s
    scope_products: Float64s
    scope_log_weight: Float64s
    chunk_evidence: Float64s  # [chunks, (leaves, totals), CHUNK]
    chunk_products: Float64s
    evidence: Float64s  # beside `partition_column`


class Scores(Struct):
    log_prob: Float64s  # [rows of the table]


class Spanning(Struct):
    """Columns as one plane of bits for each level, and the tree that is being grown over them."""

    n_columns: int
    n_words: int
    column_plane: Int32s  # [columns + 1] offsets
    plane: Int64s  # [planes, words] one bit for each row
    n_log_n: Float64s
    margin: Int64s
    order: Int32s
    parent: Int32s
    strength: Float64s  # of the edge to the parent
