"""Making a `Matrix` of rows that have been read, and of several matrices."""

from typing import Any

import numpy as np

from .._base.threads import run_tasks, threads_for
from .._base.types import Array
from .._input.containers import is_sparse
from .base import Matrix
from .dense import DenseMatrix, DiskMatrix
from .operand import FLOAT32, result_type
from .scatter import READ_COST
from .sparse import SparseMatrix


def as_matrix(rows: Any) -> Matrix:
    """The class for a result of `read_rows`."""
    if isinstance(rows, np.ndarray):
        return DenseMatrix(rows)
    if is_sparse(rows):
        return SparseMatrix(rows)
    if getattr(rows, "nnz", None) is None:
        return DiskMatrix(rows)
    from .backed import BackedMatrix  # Few need it, and it is slow to import.

    return BackedMatrix(rows)


def concatenate(parts: list[Matrix], axis: int = 0) -> Matrix:
    """The parts joined in memory. It is sparse if any is, unless any is complex."""
    if len(parts) == 1:
        return parts[0]
    dtype = _common_type({part.dtype for part in parts})
    if all(part.nnz is None for part in parts) or dtype.kind == "c":
        return DenseMatrix(_joined([part.dense() for part in parts], axis, dtype))
    from scipy import sparse

    dtype = FLOAT32 if dtype == np.float16 else dtype  # SciPy has no sparse float16.
    blocks = [sparse.csr_array(part.values.astype(dtype)) for part in parts]
    return SparseMatrix(sparse.hstack(blocks, "csr") if axis else sparse.vstack(blocks, "csr"))


def _common_type(types: set[np.dtype[Any]]) -> np.dtype[Any]:
    """NumPy's, except that short integers beside float32 do not become single precision."""
    common = np.result_type(*types)
    return common if result_type(common) == result_type(*types) else result_type(*types)


def _joined(arrays: list[Array], axis: int, dtype: np.dtype[Any]) -> Array:
    threads = threads_for(READ_COST * sum(array.size for array in arrays))
    if axis or threads == 1:
        return np.concatenate(arrays, axis, dtype=dtype)
    ends = np.cumsum([len(array) for array in arrays])
    out = np.empty((ends[-1], arrays[0].shape[1]), dtype)
    copies = list(zip(np.split(out, ends[:-1]), arrays, strict=True))
    run_tasks(lambda pair: np.copyto(*pair), copies, threads)
    return out
