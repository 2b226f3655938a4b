"""Nine binary cases whose answers were computed by another program, which enumerated every seating."""

import itertools
import json
from pathlib import Path

from .leaves import Beta
from .model import Model

# Each case's `predictive` is over `binary_rows` of its width.
REFERENCE_CASES = {
    case["name"]: case for case in json.loads(Path(__file__).with_name("exact_posteriors.json").read_bytes())
}


def reference_model(case):
    leaves = [Beta(*case["leaf_prior"])] * len(case["rows"][0])
    return Model(leaves, case["model"], case["partitions"], case["alpha"], case["gamma"])


def binary_rows(n_columns):
    return list(itertools.product((0, 1), repeat=n_columns))
