"""A Hermitian matrix as `unit` times a real tridiagonal one, and the way back for eigenvectors."""

import numpy as np
from scipy.linalg import lapack

from .._base.cached import cached
from .._base.execution import current
from .._base.memory import aligned_zeros
from .._base.threads import WORK_PER_STEP, run_tasks, shares, spans, thread_count, threads_for
from .._base.types import Array
from .._kernels.pca import reflections, tridiagonal
from .._matrix.scatter import SUM_COST

# A matrix is scaled by the reciprocal of its unit, which must not overflow.
_LEAST_UNIT = 1e-300
# Vectors that one task carries back: a multiple of every tile's rows, that stays in the cache.
_CARRIED_UNIT, _MOST_CARRIED = 4, 96
# Work space, in columns, that lets LAPACK use its blocked code.
_BLOCK = 64


class Reduction:
    """Of a real matrix, by our own kernel, which wakes none of BLAS's threads."""

    def __init__(self, matrix: Array) -> None:
        size = len(matrix)
        self.unit = max(float(matrix.diagonal().real.max()), _LEAST_UNIT)
        self.diagonal = np.empty(size)
        self.off = np.empty(size - 1)
        self._factors = np.empty(size)
        self._reduce(matrix)

    def _reduce(self, matrix: Array) -> None:
        size = len(matrix)
        length = -(-size // 8) * 8 | 8  # an odd number of cache lines
        self._reflectors = aligned_zeros(size * length).reshape(size, length)
        outputs = self._reflectors, self.diagonal, self.off, self._factors
        threads = threads_for(SUM_COST * size**2)

        def load(rows: slice) -> None:
            tridiagonal.load(matrix, self.unit, rows.start, rows.stop, self._reflectors)

        run_tasks(load, shares(size, 2 * threads - 1)[::-1], threads)  # the longest first
        job = tridiagonal.Reduction(*outputs, thread_count(current().n_jobs))
        while job.left:
            job.start_round()
            run_tasks(tridiagonal.Reduction.run, [job] * job.threads, job.threads)

    @cached
    def _reflections(self) -> reflections.Reflections:
        joined = reflections.Reflections(self._reflectors, self._factors)
        threads = threads_for(reflections.CARRIED * len(self.diagonal) ** 2)
        run_tasks(joined.join, [range(i, joined.blocks, threads) for i in range(threads)], threads)
        return joined

    def carry_back(self, vectors: Array) -> Array:
        """The matrix's eigenvectors from those of the tridiagonal form.

        They are rows, padded with zeros to `padded_count`, and are overwritten.
        """
        k = len(vectors)
        size = len(self.diagonal)
        threads = threads_for(2 * k * size**2)
        most = max(1, WORK_PER_STEP // (reflections.CARRIED * size**2)) * reflections.CARRIED
        share = -(-k // (threads * _CARRIED_UNIT)) * _CARRIED_UNIT
        shares_of_rows = [vectors[rows] for rows in spans(0, k, min(share, most, _MOST_CARRIED))]
        run_tasks(self._reflections.apply, shares_of_rows, threads)
        return vectors[:, :size]


class ComplexReduction(Reduction):
    """Of a complex matrix, by LAPACK."""

    def _reduce(self, matrix: Array) -> None:
        scaled = np.divide(matrix, self.unit, order="F")
        self._reflectors, self.diagonal, self.off, self._factors, _ = lapack.zhetrd(
            scaled, lower=1, lwork=_BLOCK * len(matrix), overwrite_a=1
        )

    def carry_back(self, vectors: Array) -> Array:
        # The reflectors are those of a QR factorisation that starts one row down.
        rows = vectors[:, : len(self.diagonal)].astype(complex)
        space = _BLOCK * (len(rows) + _BLOCK + 1)
        reflectors = self._reflectors[1:, :-1]
        rows.T[1:] = lapack.zunmqr("L", "N", reflectors, self._factors, rows.T[1:], space)[0]
        return rows
