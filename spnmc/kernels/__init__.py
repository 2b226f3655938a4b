"""Everything compiled. Kernels allocate nothing, hold no GIL, and return a plain number."""
