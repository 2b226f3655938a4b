"""The names that the writer and the reader of a run file agree on."""

from __future__ import annotations

import numpy as np

from spnmc.kernels.network.structs import JOINT_ARRAYS, Draw

FORMAT, VERSION = "spnmc-run", 2

# Each array's type in memory. On disk, signed integers are as narrow as their values allow.
DRAW_ARRAYS: dict[str, type] = {name: dtype for name, (_, dtype) in Draw.FIELDS.items()}
STATE_EXTRAS: dict[str, type] = {
    "counters": np.int64,
    "log_prob": np.float64,
    "size_alpha": np.float64,
    "size_gamma": np.float64,
    "fills": np.float32,
}
STATE_ARRAYS = DRAW_ARRAYS | STATE_EXTRAS
SINCE_VERSION_2 = (*JOINT_ARRAYS, "fills")  # an older file's are empty
TABLE_ARRAYS: dict[str, type] = {
    "ones": np.uint64,
    "holes": np.uint64,
    "codes": np.int16,
    "reals": np.float32,
}
