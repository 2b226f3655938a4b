"""What holds between columns in every training row, and is restored in the rows that the circuit makes."""

from __future__ import annotations

import numpy as np

from spnmc.columns.column import Column
from spnmc.columns.relations.copies import find_copies
from spnmc.columns.relations.date_parts import find_date_parts
from spnmc.columns.relations.orders import find_orders
from spnmc.columns.relations.relation import Relation
from spnmc.columns.relations.rules import find_rules
from spnmc.columns.relations.sums import find_sums


def find_relations(columns: list[Column], sample: list[np.ndarray]) -> tuple[Relation, ...]:
    """In the order in which they mend a row. `sample` has each column's numbers in some rows."""
    sums = find_sums(columns, sample)
    tied = {(first, second) for found in sums for first in found.members for second in found.members}
    return (
        *find_copies(columns, sample, tied),
        *find_date_parts(columns, sample),
        *find_orders(columns, sample, tied),
        *find_rules(columns, sample),
        *sums,
    )
