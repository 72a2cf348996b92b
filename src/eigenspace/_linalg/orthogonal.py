"""Small products and orthonormalisation of rows, on our kernels so that BLAS's threads sleep."""

import functools

import numpy as np

from .._base.sampling import fixed_generator
from .._base.threads import run_tasks, shares, threads_for
from .._base.types import Array
from .._kernels.pca import directions
from .._matrix import thin
from .._matrix.operand import FLOAT64, Operand
from .._matrix.product import combine, times
from .._matrix.scatter import SUM_COST, scatter
from .cholesky import inverse_factor
from .lapack import routine

# Overlaps of components that are too small for a float32 model to show, and for a float64 one.
SINGLE_SKEW, DOUBLE_SKEW = 5e-7, 1e-13
# Rows whose overlaps are measured, once sums with random signs have shown which are the worst.
_CHECKED = 8
# Up to so many combinations of rows take less time than packing the rows would.
_FEW = 8


def _is_thin(rows: Array, basis: Array) -> bool:
    return rows.dtype == basis.dtype and thin.suits(basis, len(rows)) and thin.suits(rows, 1)


def inner_products(rows: Array, basis: Array) -> Array:
    """`rows @ basisᴴ` in double precision, with products in the type of the basis."""
    if _is_thin(rows, basis):
        return thin.inner_products(basis, rows).T
    return times(Operand(rows), basis)


def combinations(coefficients: Array, rows: Array) -> Array:
    """`coefficients @ rows`."""
    if not len(rows):
        return np.zeros((len(coefficients), rows.shape[1]), rows.dtype)
    is_few = len(coefficients) <= _FEW and coefficients.dtype == rows.dtype == FLOAT64
    if is_few and thin.suits(rows, len(coefficients)):
        out = np.zeros((len(coefficients), rows.shape[1]))
        return thin.add_combinations(coefficients, rows, out)
    return combine(coefficients.astype(np.result_type(coefficients, rows)), Operand(rows))


def project_out(rows: Array, basis: Array) -> Array:
    """The rows less their parts along an orthonormal basis."""
    return rows - combinations(inner_products(rows, basis), basis)


def row_norms(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("kj,kj->k", rows, rows.conj()).real))


def normalise(rows: Array) -> None:
    """Divide each contiguous row by its norm, in place."""
    parts = rows.view(rows.real.dtype)
    threads = threads_for(SUM_COST * parts.size)
    run_tasks(directions.normalise, [parts[share] for share in shares(len(rows), threads)], threads)


def cholesky_qr(rows: Array) -> Array:
    """Orthonormalise, in order, rows that are already far from dependent."""
    if not len(rows):
        return rows
    inverse = inverse_factor(scatter(Operand(rows.T), rows.dtype)).inverse
    if len(inverse) < len(rows):
        raise np.linalg.LinAlgError("The components are not independent.")
    return combinations(inverse, rows)


@functools.lru_cache(16)  # Making a generator takes longer than checking a few rows.
def random_signs(count: int) -> Array:
    """A row of them. Its products with a matrix are small only if all the entries are."""
    signs = fixed_generator().choice([-1.0, 1.0], (1, count))
    signs.flags.writeable = False
    return signs


def _overlap(rows: Array, chosen: Array) -> float:
    """The largest product of a chosen row with another."""
    products = inner_products(rows[chosen], rows)
    products[np.arange(len(chosen)), chosen] = 0
    return float(np.abs(products).max())


def _count_orthogonal(rows: Array, most_skew: float) -> int:
    """How many leading unit rows overlap by no more than that; 0 if it is not most of them."""
    k = len(rows)
    if k <= _CHECKED:
        return k if _overlap(rows, np.arange(k)) <= most_skew else 0
    counts = k - _CHECKED * (2 ** np.arange((k // (2 * _CHECKED) + 1).bit_length()) - 1)
    signs = random_signs(k) * (np.arange(k) < counts[:, None])
    sums = np.abs(inner_products(combinations(signs, rows), rows) - signs)
    for count, own in zip(counts.tolist(), sums, strict=True):
        if own[:count].max() <= most_skew * count:  # or else one of the terms is too large
            suspects = np.argsort(own[:count])[-_CHECKED:]
            if own[suspects[-1]] <= most_skew or _overlap(rows[:count], suspects) <= most_skew:
                return int(count)
    return 0


def mended(rows: Array, most_skew: float) -> Array:
    """`cholesky_qr` of unit rows, less the leading ones that need none. They may be overwritten."""
    count = _count_orthogonal(rows, most_skew)
    if not count:
        return cholesky_qr(rows)
    if count < len(rows):
        rows[count:] = cholesky_qr(project_out(rows[count:], rows[:count]))
    return rows


def complement(columns: Array) -> Array:
    """Orthonormal rows `Z` with `Z @ columns` zero, one for each dimension that those leave."""
    size, count = columns.shape
    if size == count:
        return np.empty((0, size), columns.dtype)
    packed, triangle, _ = routine(columns, "geqrt", "geqrt")(count, columns)
    normals = np.tril(packed, -1) + np.eye(size, count)
    steps = combinations(np.triu(triangle).conj().T, normals.conj().T)
    return np.eye(size)[count:] - combinations(normals[count:], steps)


def gram_schmidt(rows: Array, floor: float, most: int) -> Array:
    """Orthonormalise any rows, passing over each that has no more than `floor` left."""
    kept = np.empty_like(rows[:most])
    count = 0
    for row in rows:
        if count == most:
            break
        for _ in range(2):  # the second pass removes the rounding error of the first
            along = np.einsum("kj,j->k", kept[:count], row.conj()).conj()
            row = row - np.einsum("k,kj->j", along, kept[:count])
        size = row_norms(row[None])[0]
        if size > floor:
            kept[count] = row / size
            count += 1
    return kept[:count]
