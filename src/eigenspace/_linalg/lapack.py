"""SciPy's LAPACK on Hermitian matrices. Only lower triangles are read."""

from typing import Any

import numpy as np
from scipy.linalg import LinAlgError, eigh, eigh_tridiagonal, lapack

from .._base.memory import memory_limit
from .._base.types import Array

# Divide and conquer holds this many matrices, with the caller's, and from this size on the length
# of its work space overflows LAPACK's integers. MRRR holds three, and takes any size.
_MATRICES_TO_DIVIDE, _TOO_LARGE_TO_DIVIDE = 4, 32_767
# Below this size, asking for the memory limit would be a good part of the time.
_ALWAYS_FITS = 1024


def routine(matrix: Array, real: str, hermitian: str) -> Any:
    """The double-precision LAPACK routine for the matrix's type."""
    return getattr(lapack, "z" + hermitian if matrix.dtype.kind == "c" else "d" + real)


def diagonal_jacobi(values: Array, counts: Array | float = 1) -> Array:
    """The Jacobi matrix of eigenvalues that are known; see `Eigenpairs`."""
    jacobi = np.zeros((3, len(values)))
    jacobi[0], jacobi[2] = values, counts
    return jacobi


def _check(info: int) -> None:
    if info:
        raise LinAlgError(f"LAPACK could not solve the eigenproblem (info={info}).")


def both_triangles(lower: Array) -> Array:
    """The Hermitian matrix that has this lower triangle."""
    matrix: Array = np.tril(lower) + np.tril(lower, -1).conj().T
    return matrix


def _can_divide(size: int, itemsize: int) -> bool:
    if size >= _TOO_LARGE_TO_DIVIDE:
        return False
    return size <= _ALWAYS_FITS or _MATRICES_TO_DIVIDE * size**2 * itemsize <= memory_limit()


def all_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """All the eigenvalues, descending, and the eigenvectors as rows."""
    if _can_divide(len(matrix), matrix.itemsize):
        values, vectors, info = routine(matrix, "syevd", "heevd")(matrix, lower=1)
        _check(info)
    else:
        values, vectors = eigh(matrix, driver="evr", check_finite=False)
    return values[::-1], vectors.T[::-1]


def tridiagonal_values(diagonal: Array, off: Array) -> Array:
    """All the eigenvalues, descending."""
    ascending, info = lapack.dsterf(diagonal, off)
    _check(info)
    return np.asarray(ascending[::-1])


def inverse_iteration(diagonal: Array, off: Array, values: Array) -> Array:
    """Eigenvectors of a tridiagonal matrix as rows, for descending values that may be repeated.

    They are not checked.
    """
    one_block = np.ones(len(diagonal), np.int32), np.full(len(diagonal), len(diagonal), np.int32)
    return np.asarray(lapack.dstein(diagonal, off, values[::-1], *one_block)[0].T[::-1])


def tridiagonal_eigenpairs(diagonal: Array, off: Array) -> tuple[Array, Array]:
    """`all_eigenpairs` of a tridiagonal matrix."""
    if not _can_divide(len(diagonal), 12):  # the reflections are held too
        values, vectors = eigh_tridiagonal(diagonal, off, lapack_driver="stemr")
    else:
        values, vectors, info = lapack.dsbevd(np.array([diagonal, np.append(off, 0)]), lower=1)
        _check(info)
    return values[::-1], vectors.T[::-1]
