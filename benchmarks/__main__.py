"""Clears the environment before any library reads it, then runs the command."""

import os
import sys

# Every library gets all cores and its own best kernels. To use fewer cores, run under `taskset`.
for name in (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
):
    os.environ.pop(name, None)

if __name__ == "__main__":
    from .cli import main

    sys.exit(main())
