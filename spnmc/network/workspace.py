"""The scratch memory that kernels need beside a network."""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.kernels.base.struct import CHUNK, LANES, aligned_zeros
from spnmc.kernels.network.structs import BUCKETS_PER_ROW, GRID_ROW, CellArrays, Network, Rows, Values, Walk
from spnmc.kernels.passes.upward import ONE_PASS_CHILDREN

PIECE_STEPS = 4  # each piece of a proposal costs about one step more


def table_of(cells: Cells) -> CellArrays:
    return CellArrays(
        n_words=2 * cells.ones.shape[1],
        has_holes=cells.holes.shape[1] > 0,
        ones=cells.ones.view(np.int32),
        holes=cells.holes.view(np.int32),
        codes=cells.codes,
        reals=cells.reals,
    )


def fit_rows(rows: Rows, net: Network) -> Rows:
    """Make `rows` large enough for its `n_tiles` in this network, keeping what it holds."""
    n_slots, n_reals = rows.n_tiles * LANES, net.n_columns - net.n_discrete
    n_scopes = len(net.scope_size)
    n_sharable = n_scopes * net.is_fixed * (rows.n_tiles > 1)
    rows.allocate(
        row=n_slots,
        feature_mask=2 * rows.n_tiles * (net.n_features + 1),
        chunk_mask=(rows.n_tiles + 1) * len(net.chunk_prior),
        label_line=n_slots * net.n_long,
        label_scale=n_slots * net.n_long,
        real_value=n_slots * n_reals,
        real_base=n_slots * n_reals,
        log_base=n_slots,
        scratch=2 * LANES,
        scope_top=n_scopes,
        n_patterns=n_sharable,
        pattern_slot=n_sharable * LANES,
        pattern_lane=n_sharable * n_slots,
    )
    return rows


def fit_values(values: Values, net: Network) -> Values:
    """Make `values` large enough for this network."""
    n_products, n_scopes = len(net.product_count), len(net.scope_size)
    n_cells = 2 * (net.n_features + net.n_columns - net.n_discrete) + CHUNK
    values.allocate(
        keep=False,
        product_value=n_products * LANES,
        member_exponent=(n_products + 2) * LANES,  # leaves are summed for three products at a time
        child_terms=2 * ONE_PASS_CHILDREN * LANES,
        urn_value=len(net.urn_size) * LANES,
        urn_unborn=len(net.urn_size) * LANES * net.in_tree_model,
        scope_scale=n_scopes * LANES,
        scope_peak=n_scopes * LANES,
        scope_mixture=n_scopes * LANES,
        lane_shift=n_scopes * LANES,
        active_cell=n_cells * LANES,
        active_weight=n_cells,
        label_terms=2 * LANES * CHUNK,
        lane_entry=LANES,
        log_prob=LANES,
        threshold=LANES,
        uniform=LANES,
        **dict.fromkeys(("pattern", "lane_edges", "lane_place"), LANES),
        **dict.fromkeys(("step_piece", "piece_end"), net.max_steps * LANES * net.is_fixed),
    )
    if len(net.joint_prior):
        values.allocate_joint()
        size = net.partition_joint.max()
        values.allocate(n_observed=LANES, lane_matrix=size * (size + 2) * LANES, lane_inverse=size * LANES)
    return values


def fit_walk(walk: Walk, net: Network, rows: Rows) -> Walk:
    """Give `walk` fresh room for a batch of `rows`."""
    n_slots = rows.n_tiles * LANES
    n_steps = (2 * n_slots + 1) * (net.max_steps + CHUNK)  # as `first_step` lays them out
    walk.allocate(
        next_tile=1,
        path_length=2 * n_slots + 1,
        **dict.fromkeys(("step_product", "step_urn", "step_edge"), n_steps),
        **dict.fromkeys(("slot_lane", "slot_key", "twin_row", "twin_original", "n_pieces"), n_slots),
        **dict.fromkeys(("group_start", "twin_start"), rows.n_tiles + 1),
        **{name: net.max_steps for name in Walk.FIELDS if name.startswith("tree_")},
        step_odds=n_slots * net.max_steps * net.is_fixed,
        bucket_slot=BUCKETS_PER_ROW * n_slots,
        **dict.fromkeys(("group_product", "group_lanes"), n_slots * net.max_steps + 1),
    )
    walk.grid = aligned_zeros(rows.n_tiles * (net.max_steps + 1) * GRID_ROW * net.is_fixed, np.int32)
    # A blind proposal changes every step.
    walk.changed_step = np.tile(np.arange(net.max_steps, dtype=np.int32), n_slots)
    walk.n_changes = np.full(n_slots, net.max_steps, np.int32)
    walk.piece_steps, walk.slot_log_ratio = PIECE_STEPS, np.zeros(n_slots)
    walk.step_is_blind = np.zeros(n_steps, np.uint8)
    walk.slot_has_unborn = np.ones(n_slots, np.int32)
    walk.slot_log_prob = np.zeros(n_slots)
    return walk
