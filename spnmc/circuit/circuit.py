"""The plain circuit: float weights and leaf parameters, scope by scope. Every query reads one."""

from __future__ import annotations

from threading import Lock
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.cells.rows import Cells
from spnmc.circuit.bundles import bundle_pulls, bundle_sums
from spnmc.circuit.workspace import ONE_ROW, Ensemble, Sizes, Workspace, padded, score
from spnmc.kernels.base.struct import CHUNK, LANES, Struct
from spnmc.kernels.network.structs import SMALLEST_SHARE, joint_room
from spnmc.kernels.queries.joint_leaves import JointStudents, write_joint
from spnmc.kernels.queries.lay_out import GAUSSIAN_POWER, Counts, lay_out
from spnmc.kernels.queries.structs import (
    MOST_TABLED,
    STUDENT,
    Blanks,
    CircuitArrays,
    Totals,
    group_room,
    table_room,
)
from spnmc.network.anatomy import Anatomy
from spnmc.network.draw import is_tree_model, joint_sizes
from spnmc.network.joint import JointLeaves, joint_leaves
from spnmc.network.workspace import table_of
from spnmc.support.arrays import lengths, offsets, segment_sums, stretches

_MAKING = Lock()


class Circuit:
    """Its numbers never change, so threads may share it.

    `draw` is a `Draw`, or anything with its attributes: the counts need not be whole. The weights and leaves
    are their posterior means given those counts or, with a `seed`, one draw from their posterior.
    """

    def __init__(self, draw: Any, columns: CellLayout, seed: int | None = None) -> None:
        anatomy, self._short_cuts = Anatomy(draw, columns), tuple[Struct, ...]()
        scopes = len(draw.scope_size) - 1 - np.argsort(draw.scope_size[::-1], kind="stable")
        self.arrays, partitions = _arrange_partitions(anatomy, scopes)
        new = _arrange_products(self.arrays, anatomy, partitions)
        self.lay_cells(columns, joint_sizes(draw)[partitions])
        n_edges, n_sums = len(draw.edge_product), self.arrays.root_sum + 1
        self.arrays.allocate(
            sum_edge_start=n_sums + 1, sum_rest=n_sums, edge_product=n_edges, edge_weight=n_edges
        )
        counts = Counts(
            random_state=seed or 0,
            is_drawn=seed is not None,
            has_missing=len(draw.leaf_missing) > 0,
            real_prior=columns.real_prior(draw.leaf_prior),
            real_blur=columns.resolution**2 / 12,
            scope_alpha=draw.scope_alpha[scopes],
            product_new=new,
            product_urn=anatomy.urn_start,
            product_leaf=anatomy.leaf_start,
            product_moment=anatomy.moment_start,
            urn_edge_start=anatomy.edge_start,
            **{name: getattr(draw, name) for name in _COUNTED},
        )
        counts.allocate(scratch=columns.n_outcomes)
        self.lay_out(counts)
        for leaves in joint_leaves(draw, columns):
            rng = None if seed is None else np.random.default_rng([seed, leaves.partition])
            _write_joint(
                self.arrays, int(np.flatnonzero(partitions == leaves.partition)[0]), leaves, new, rng
            )

    def lay_out(self, counts: Counts) -> None:
        lay_out(self.arrays, counts)

    def lay_cells(self, columns: CellLayout, joint: np.ndarray) -> None:
        """Give the arranged products empty leaves. `joint` is as `partition_joint`."""
        self.columns, arrays = columns, self.arrays
        own, n_own = arrays.partition_column, lengths(arrays.partition_column_start)
        n_levels, n_members = columns.n_levels[own], lengths(arrays.partition_product_start)
        n_outcomes, n_reals = segment_sums(n_levels, n_own), segment_sums(own >= columns.n_discrete, n_own)
        arrays.n_columns, arrays.n_binary, arrays.n_discrete = (
            columns.n_columns,
            columns.n_binary,
            columns.n_discrete,
        )
        arrays.column_outcome_start = columns.outcome_start
        arrays.partition_first_real = arrays.partition_column_start[1:] - n_reals
        arrays.partition_outcome_start = offsets(n_outcomes)
        arrays.partition_outcome = stretches(columns.outcome_start[own], n_levels)
        arrays.partition_leaf_start = offsets(n_outcomes * n_members)
        arrays.partition_student_start = offsets(n_reals * n_members)
        n_leaves, n_students = arrays.partition_leaf_start[-1], arrays.partition_student_start[-1]
        arrays.allocate(
            leaf_chance=n_leaves, leaf_weight=n_leaves + LANES, leaf_student=STUDENT * n_students + LANES
        )
        arrays.partition_joint = joint
        arrays.partition_joint_start = start = offsets(-(-n_members // CHUNK) * group_room(joint))
        arrays.partition_table_start = offsets(-(-n_members // CHUNK) * table_room(joint))
        arrays.allocate(leaf_table=arrays.partition_table_start[-1])
        arrays.allocate(
            product_bias=len(arrays.product_origin) + LANES, leaf_joint=start[-1], leaf_root=start[-1]
        )

    def add_short_cut(self, name: str) -> None:
        """Spend time and memory now, on "bundles", "back_bundles" or "blanks". A tree has no use for them."""
        with _MAKING:
            if not getattr(self.arrays, name) and not self.arrays.is_tree:
                bundle = bundle_sums if name == "bundles" else bundle_pulls
                self._short_cuts += (self._blanks() if name == "blanks" else bundle(self.arrays),)
                setattr(self.arrays, name, self._short_cuts[-1]._address)  # type: ignore[attr-defined]

    def _blanks(self) -> Blanks:
        space, sizes, holes = Workspace(self.columns), self.sizes, np.full(self.columns.n_columns, np.nan)
        score(Ensemble([self], [0.0], 0), holes, ONE_ROW, Totals(log_total=np.zeros(LANES)), space)
        return Blanks(
            product_value=space.values.product_value[: sizes.products + LANES].copy(),
            sum_value=space.values.sum_value[: sizes.sums + LANES].copy(),
            scope_scale=space.values.scope_scale[::LANES].copy(),
            scope_mixture=space.values.scope_mixture[::LANES].copy(),
        )

    @property
    def sizes(self) -> Sizes:
        arrays = self.arrays
        n_edges, n_students = len(arrays.edge_product), int(arrays.partition_student_start[-1])
        work = (
            n_edges
            + len(arrays.leaf_chance)
            + 4 * len(arrays.leaf_joint)
            + 16 * (n_students + len(arrays.product_origin))
        )
        return Sizes(
            arrays.n_scopes, len(arrays.product_origin), arrays.root_sum + 1, n_edges, n_students, work
        )

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in vars(self.arrays).values() if isinstance(array, np.ndarray))

    def log_prob(self, cells: Cells) -> np.ndarray:
        """Of each encoded row, in nats."""
        totals = Totals(log_total=np.full(padded(cells.n_rows), -np.inf))
        score(
            Ensemble([self], [0.0], 0), table_of(cells), range(cells.n_rows), totals, Workspace(self.columns)
        )
        return totals.log_total[: cells.n_rows]


_COUNTED = (
    *("leaf_prior", "product_count", "edge_product", "edge_count"),
    *("leaf_count", "leaf_missing", "leaf_moment"),
)


def _inverse(order: np.ndarray, size: int) -> np.ndarray:
    places = np.zeros(size, np.int64)
    places[order] = np.arange(len(order))
    return places


def _arrange_partitions(anatomy: Anatomy, scopes: np.ndarray) -> tuple[CircuitArrays, np.ndarray]:
    """Those that have members, scope by scope; and their numbers in the draw."""
    draw, new_scope = anatomy.draw, _inverse(scopes, len(scopes))
    n_members = np.bincount(draw.product_partition, minlength=len(draw.partition_scope)) + (
        draw.partition_weight > 0
    )
    partitions = np.argsort(new_scope[draw.partition_scope], kind="stable")
    partitions = partitions[n_members[partitions] > 0]
    n_own, n_children = draw.partition_n_columns[partitions], draw.partition_n_children[partitions]
    sum_start = offsets(n_children * n_members[partitions])
    arrays = CircuitArrays(
        is_tree=is_tree_model(draw),
        n_scopes=len(scopes),
        scope_partition_start=offsets(np.bincount(new_scope[draw.partition_scope[partitions]])),
        partition_product_start=offsets(n_members[partitions]),
        partition_column_start=offsets(n_own),
        partition_column=draw.partition_column[stretches(anatomy.column_start[partitions], n_own)],
        partition_child_start=offsets(n_children),
        partition_child=new_scope[
            draw.partition_child[stretches(anatomy.child_start[partitions], n_children)]
        ],
        partition_sum_start=sum_start,
        root_sum=sum_start[-1],
    )
    return arrays, partitions


def _arrange_products(arrays: CircuitArrays, anatomy: Anatomy, partitions: np.ndarray) -> np.ndarray:
    """Add one for the unborn products of each weighted partition, and return the new numbers of the others.

    Members go by their number of edges, so that the processor can foresee the length of each loop over them.
    """
    draw, new_partition = anatomy.draw, _inverse(partitions, len(anatomy.draw.partition_scope))
    unborn = np.flatnonzero(draw.partition_weight)
    owner = new_partition[np.concatenate([unborn, draw.product_partition])]
    keys = (owner << 36) + np.arange(len(owner))
    keys[len(unborn) :] += np.minimum(lengths(anatomy.edge_start[anatomy.urn_start]), 63) << 30
    keys.sort()
    order = keys & (2**30 - 1)
    unused = np.maximum(draw.scope_unused[draw.partition_scope[unborn]], SMALLEST_SHARE)
    shares = (
        unused * draw.partition_weight[unborn],
        np.maximum(draw.product_beta, SMALLEST_SHARE) * anatomy.is_shared,
    )
    arrays.product_partition, arrays.product_origin = keys >> 36, order - len(unborn)
    arrays.product_share = np.append(
        np.concatenate(shares)[order], np.zeros(LANES)
    )  # a vector may overrun it
    return _inverse(order, len(order))[len(unborn) :]


def _write_joint(
    arrays: CircuitArrays,
    partition: int,
    leaves: JointLeaves,
    new: np.ndarray,
    rng: np.random.Generator | None,
) -> None:
    """Each leaf's predictive t or, with `rng`, a Gaussian drawn from its posterior."""
    first, last = arrays.partition_product_start[partition : partition + 2]
    dof, centre, spread = (np.repeat(field, last - first, axis=0) for field in leaves.prior.student())
    members = new[leaves.products] - first
    if rng is None:
        dof[members], centre[members], spread[members] = leaves.posterior.student()
    else:
        dof[members], (centre[members], precision) = 2 * GAUSSIAN_POWER, leaves.posterior.gaussians(rng)
        spread[members] = 2 * GAUSSIAN_POWER * np.linalg.inv(precision)
    source, room = JointStudents(dof=dof, centre=centre, spread=spread), joint_room(len(leaves.cells))
    source.allocate_joint()
    source.allocate(leaf=room, root=room, seen_centre=MOST_TABLED)
    write_joint(arrays, source, partition)
