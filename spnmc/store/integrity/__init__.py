"""Check everything in a file that the kernels take on trust. Loads no Numba."""
