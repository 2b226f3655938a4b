"""Run files: one self-contained HDF5 file for a `Run`. See docs/format.md. Loads no Numba."""

from spnmc.run.sharing import shared as slim
from spnmc.store.reader import read_run
from spnmc.store.writer import RunWriter, write_run

__all__ = ["RunWriter", "read_run", "slim", "write_run"]
