"""The heavy flows of a table's rows, by product. They bound each row's overlap with any other, from above.

With f one row's flows and g another's, and for any level h:

    min(f, g) = min(f, g, h) + max(min(f, g) - h, 0) <= min(f, h) + max(min(f, g) - h, 0)

The first term is the same for every row of the table, and the second is 0 unless both flows pass h.
"""

from __future__ import annotations

import numpy as np

from spnmc.cells.rows import Cells
from spnmc.circuit.mixture import batches
from spnmc.circuit.visits import Products
from spnmc.kernels.queries.visits import HEAVY, HEAVY_FLOW, Postings, add_postings, bound_overlaps
from spnmc.support.arrays import offsets, stretches

MOST_POSTINGS = 2**25  # of four bytes; any further rows get no bound
ROUNDING = 1e-4


class FlowIndex:
    def __init__(self, products: Products, cells: Cells, threads: int | None) -> None:
        room, counts = int(products.most_visited / HEAVY_FLOW) + 1, np.zeros(len(products.weight), np.int64)
        self.n_rows, self.n_listed, pieces = cells.n_rows, 0, []
        parts = batches(cells.n_rows, room)
        product, flow = (np.empty(parts[0].stop * room, kind) for kind in (np.int32, np.float32))
        for rows in parts:
            length = np.zeros(rows.stop - rows.start, np.int32)
            fields = {"room": room, "length": length, "product": product, "flow": flow}
            products.visit(cells.take(rows), threads, task=HEAVY, **fields)
            if counts.sum() + length.sum() > MOST_POSTINGS:
                break
            places = stretches(np.arange(len(length)) * room, length)
            owners = np.arange(rows.start, rows.stop, dtype=np.int32).repeat(length)
            pieces.append(
                (product[places], owners << 8 | np.ceil(255 * flow[places].clip(0, 1)).astype(np.int32))
            )
            counts, self.n_listed = counts + np.bincount(pieces[-1][0], minlength=len(counts)), rows.stop
        self._start, self._postings = offsets(counts), np.empty(counts.sum(), np.int32)
        index = Postings(start=self._start.copy(), posting=self._postings)
        while pieces:
            index.new_product, index.new_posting = pieces.pop(0)
            add_postings(index, len(index.new_product))

    def bounds(self, profile: np.ndarray) -> np.ndarray:
        """At least each row's `Products.overlap`."""
        index = Postings(
            start=self._start,
            posting=self._postings,
            profile=profile,
            bound=np.zeros(self.n_rows, np.float32),
        )
        index.bound[self.n_listed :] = 1.0
        light = bound_overlaps(index, len(profile))
        return np.minimum(index.bound + np.float32(light + ROUNDING), np.float32(1.0))
