"""`Settings` as JSON. Python writes floats and integers exactly, and spells out NaN and Infinity."""

from __future__ import annotations

import json
from dataclasses import fields
from typing import Any

import numpy as np

from spnmc.cells.layout import CellLayout
from spnmc.regions.graph import RegionGraph
from spnmc.run.settings import Settings
from spnmc.store.integrity.runs import check_settings

_ARRAYS = ("alpha", "gamma", "leaf_prior")


def settings_to_json(settings: Settings) -> str:
    record = {field.name: getattr(settings, field.name) for field in fields(Settings)}
    return json.dumps(record, default=_plain)


def settings_from_json(text: str, columns: CellLayout) -> Settings:
    record = dict(json.loads(text))
    record |= {name: np.array(record[name], np.float64) for name in _ARRAYS if record.get(name) is not None}
    if record.get("regions") is not None:
        record["regions"] = RegionGraph.from_json(record["regions"], columns.n_columns)
    settings = Settings(**record)
    check_settings(settings, columns)
    return settings


def _plain(value: RegionGraph | np.ndarray | np.generic) -> Any:
    return value.to_json() if isinstance(value, RegionGraph) else value.tolist()
