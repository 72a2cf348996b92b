"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A 2-D NumPy array, a SciPy CSR or CSC array, or anything else with `shape`, `dtype` and
# slicing that gives arrays (HDF5, Zarr). These share no static type.
Rows: TypeAlias = Any

# NumPy has no bfloat16, so points of that type are held as their 16 bits, under this name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
