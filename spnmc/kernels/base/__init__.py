"""The JIT, structs, vectors and random numbers."""
