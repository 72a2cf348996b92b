"""Making a `Matrix` of rows that have been read, and of several matrices."""

import functools
from typing import Any

import numpy as np

from .._base.threads import run_tasks, threads_for
from .._base.types import Array
from .._input.containers import is_sparse
from .base import Matrix
from .dense import DenseMatrix, DiskMatrix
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
    if all(part.nnz is None for part in parts) or any(part.dtype.kind == "c" for part in parts):
        return DenseMatrix(_joined([part.dense() for part in parts], axis))
    from scipy import sparse

    dtype = functools.reduce(np.promote_types, (part.dtype for part in parts))
    if dtype.itemsize < 8:  # SciPy has no sparse float16
        dtype = np.promote_types(dtype, np.float32)
    blocks = [sparse.csr_array(part.values.astype(dtype)) for part in parts]
    return SparseMatrix(sparse.hstack(blocks, "csr") if axis else sparse.vstack(blocks, "csr"))


def _joined(arrays: list[Array], axis: int) -> Array:
    threads = threads_for(READ_COST * sum(array.size for array in arrays))
    if axis or threads == 1:
        return np.concatenate(arrays, axis)
    ends = np.cumsum([len(array) for array in arrays])
    out = np.empty((ends[-1], arrays[0].shape[1]), np.result_type(*{a.dtype for a in arrays}))
    copies = list(zip(np.split(out, ends[:-1]), arrays, strict=True))
    run_tasks(lambda pair: np.copyto(*pair), copies, threads)
    return out
