"""Type aliases shared by every layer."""

from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csc_array, csr_array

Array: TypeAlias = NDArray[Any]
# In quotes, since SciPy's sparse arrays are imported only if they are used.
CSR: TypeAlias = "csr_array[Any, tuple[int, int]]"
Sparse: TypeAlias = Union[CSR, "csc_array[Any]"]
# What `_input` makes of a container of rows in memory.
Rows: TypeAlias = Array | Sparse

# NumPy has no bfloat16, so points of that type are held as their 16 bits, under this name.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
