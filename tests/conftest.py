import os

# Tests run in parallel, where idle BLAS threads would spin on the cores that other workers need.
os.environ.setdefault("OMP_NUM_THREADS", "1")
