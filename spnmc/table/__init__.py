"""Files and frames in, encoded columns and their schema out, and back."""

from spnmc.table.chunks import Chunk, read_cells, read_chunks
from spnmc.table.column import KINDS, Column
from spnmc.table.containers import assemble
from spnmc.table.infer import Kinds
from spnmc.table.plain import Table
from spnmc.table.schema import Schema
from spnmc.table.training import read_training
from spnmc.table.values import ReadOptions
from spnmc.table.write import write_table

__all__ = [
    "KINDS",
    "Chunk",
    "Column",
    "Kinds",
    "ReadOptions",
    "Schema",
    "Table",
    "assemble",
    "read_cells",
    "read_chunks",
    "read_training",
    "write_table",
]
