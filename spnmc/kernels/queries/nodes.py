"""Finding a node's parts in a circuit."""

from typing import Any

from spnmc.kernels.base.jit import inline
from spnmc.kernels.base.simd import load_lanes, shifted
from spnmc.kernels.queries.structs import STUDENT, CircuitArrays

Student = tuple[Any, Any, Any, Any]  # (centre, sharpness, power, log2 peak): numbers, or vectors of them


@inline
def partitions_of(circuit: CircuitArrays, scope: int) -> tuple[int, int]:
    """The first, and one past the last."""
    return circuit.scope_partition_start[scope], circuit.scope_partition_start[scope + 1]


@inline
def products_of(circuit: CircuitArrays, scope: int) -> tuple[int, int]:
    """The first, and one past the last."""
    first, last = partitions_of(circuit, scope)
    return circuit.partition_product_start[first], circuit.partition_product_start[last]


@inline
def members_of(circuit: CircuitArrays, partition: int) -> tuple[int, int]:
    """Its first product, and how many it has."""
    first = circuit.partition_product_start[partition]
    return first, circuit.partition_product_start[partition + 1] - first


@inline
def place_of(circuit: CircuitArrays, product: int) -> tuple[int, int]:
    """Its partition, and which member of that it is."""
    partition = circuit.product_partition[product]
    return partition, product - circuit.partition_product_start[partition]


@inline
def children_of(circuit: CircuitArrays, partition: int) -> tuple[Any, int]:
    """Its child scopes, and how many they are."""
    first = circuit.partition_child_start[partition]
    return shifted(circuit.partition_child, first), circuit.partition_child_start[partition + 1] - first


@inline
def discretes_of(circuit: CircuitArrays, partition: int) -> tuple[Any, int]:
    """Its own discrete cells, and how many they are."""
    first = circuit.partition_column_start[partition]
    return shifted(circuit.partition_column, first), circuit.partition_first_real[partition] - first


@inline
def reals_of(circuit: CircuitArrays, partition: int) -> tuple[Any, int]:
    """Its own real cells, and how many they are."""
    first = circuit.partition_first_real[partition]
    return shifted(circuit.partition_column, first), circuit.partition_column_start[partition + 1] - first


@inline
def outcomes_of(circuit: CircuitArrays, partition: int) -> tuple[Any, int]:
    """The outcomes of its discrete cells, and how many they are."""
    first = circuit.partition_outcome_start[partition]
    return shifted(circuit.partition_outcome, first), circuit.partition_outcome_start[partition + 1] - first


@inline
def levels_of(circuit: CircuitArrays, column: int) -> tuple[int, int]:
    """How many outcomes a discrete cell has, and how many of them are not "an unseen label"."""
    n_levels = circuit.column_outcome_start[column + 1] - circuit.column_outcome_start[column]
    return n_levels, n_levels - (column >= circuit.n_binary)


@inline
def sum_of(circuit: CircuitArrays, partition: int, member: int, child: int) -> int:
    return circuit.partition_sum_start[partition] + child * members_of(circuit, partition)[1] + member


@inline
def chances_of(circuit: CircuitArrays, partition: int, member: int) -> Any:
    start = circuit.partition_leaf_start[partition]
    return shifted(circuit.leaf_chance, start + member * outcomes_of(circuit, partition)[1])


@inline
def weights_of(circuit: CircuitArrays, partition: int) -> Any:
    return shifted(circuit.leaf_weight, circuit.partition_leaf_start[partition])


@inline
def students_of(circuit: CircuitArrays, partition: int, place: int) -> Any:
    """[STUDENT, members] of one of the partition's real cells."""
    first = circuit.partition_student_start[partition] + place * members_of(circuit, partition)[1]
    return shifted(circuit.leaf_student, STUDENT * first)


@inline
def student_at(circuit: CircuitArrays, partition: int, member: int, place: int) -> Student:
    leaf, n = shifted(students_of(circuit, partition, place), member), members_of(circuit, partition)[1]
    return leaf[0], leaf[n], leaf[2 * n], leaf[3 * n]


@inline
def student_lanes(circuit: CircuitArrays, partition: int, member: int, place: int) -> Student:
    """`student_at`, with this member and the next ones in the lanes."""
    leaf, n = shifted(students_of(circuit, partition, place), member), members_of(circuit, partition)[1]
    return load_lanes(leaf, 0), load_lanes(leaf, n), load_lanes(leaf, 2 * n), load_lanes(leaf, 3 * n)
