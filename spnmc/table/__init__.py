"""Files and frames in and out. Nothing here knows of a model."""

from spnmc.table.containers import assemble
from spnmc.table.plain import Table
from spnmc.table.values import ReadOptions
from spnmc.table.write import write_table

__all__ = ["ReadOptions", "Table", "assemble", "write_table"]
