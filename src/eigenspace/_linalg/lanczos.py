"""Block Lanczos with full reorthogonalisation: the basis, and what can be read from it."""

import math
from typing import Any, Protocol

import numpy as np

from .._base.memory import aligned_empty, require_memory
from .._base.sampling import fixed_generator
from .._base.threads import run_tasks, threads_for
from .._base.types import Array
from .._kernels.pca.lanczos import Step
from .._matrix import thin
from .._matrix.operand import EPSILON64, FLOAT32, Operand, working_type
from .._matrix.product import combine
from .._matrix.scatter import READ_COST, SUM_COST
from .cholesky import inverse_factor
from .eigensystem import Eigensystem
from .lapack import diagonal_jacobi
from .orthogonal import (
    cholesky_qr,
    combinations,
    gram_schmidt,
    inner_products,
    project_out,
    row_norms,
)

# A remainder below this share of the largest product is only rounding.
_NOISE = 100 * EPSILON64
# A block with a Cholesky pivot below this share of the largest product needs more care.
_WELL_POSED = 1e-5
# Cholesky QR magnifies rounding by the square of a block's condition number. Past the first of
# these it is repeated, and past the second a float32 block needs more care.
_ONE_PASS_CONDITION, _SINGLE_CONDITION = 4, 64


class Operator(Protocol):
    """Sums of products that need not be formed, as `Centred` has them."""

    @property
    def single(self) -> bool: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def doubled(self) -> "Operator": ...
    def normal(self, W: Array) -> tuple[Array, Array]: ...


def _take_out(basis: Array, product: Array, factor: float, remainder: Array) -> tuple[Array, Array]:
    """Set `remainder` to what `factor * product` has outside the basis.

    Returns its parts along the basis, and the remainder's Gram matrix.
    """
    block, d = remainder.shape
    if not thin.suits(remainder, block):
        rows = factor * product
        along = np.zeros((block, len(basis)), rows.dtype)
        for some in (slice(-2 * block, None), slice(None)):  # as in the kernel
            along[:, some] += (parts := inner_products(rows, basis[some]))
            rows -= combinations(parts, basis[some])
        remainder[:] = rows
        return along, inner_products(remainder, remainder)
    along, gram = np.empty((block, len(basis))), np.empty((block, block))
    row_work = max(block, READ_COST) * basis.itemsize // 4
    threads = threads_for(d * ((2 * len(basis) + 5 * block) * row_work + block * SUM_COST))
    step = Step(basis, np.ascontiguousarray(product), factor, remainder, along, gram, threads)
    run_tasks(Step.run, [step] * step.threads, step.threads)
    return along, gram


def _largest(values: Array) -> float:
    return float(np.maximum.reduce(np.abs(values), axis=None))


def _mix(coefficients: Array, rows: Array, out: Array) -> None:
    """Set `out = coefficients @ rows`, which have one type and shape."""
    if thin.suits(out, len(out)):
        thin.sweep(out, overwrite=True, coefficients=coefficients, added=rows)
    else:
        out[:] = combinations(coefficients, rows)


class Lanczos:
    """An orthonormal basis Q of a Krylov space of the sums of products C, and T = Qᴴ C Q.

    A `narrow` basis is float32. It starts with room for `expected` vectors, and is zero outside
    the `live` columns.
    """

    def __init__(
        self, data: Operator, live: Array, block: int, narrow: bool, expected: int
    ) -> None:
        self.data = data
        self.live = live
        self.block = block
        self.size = 0
        self.random = fixed_generator()
        self._expected = expected
        self._narrow = narrow
        dtype = FLOAT32 if narrow else working_type(data.dtype, single=False)
        self._basis = np.empty((0, len(live)), dtype)
        self._strips: list[Array] = []  # the rows of T, up to the diagonal
        # What the last product has outside the basis, and its Gram matrix. These and the strips
        # are in a unit that the first product sets, so that squares cannot overflow.
        self._remainder = aligned_empty(block * len(live), dtype).reshape(block, -1)
        self._remainder[:] = self._random_block()
        self._gram = inner_products(self._remainder, self._remainder)
        self._unit = self._largest = 0.0

    def step(self) -> None:
        """Add a block to the basis."""
        start = self.size
        self.size += self.block
        if self.size > len(self._basis):
            self._grow(start)
        basis = self._basis[: self.size]
        self._next_block(basis[:start], basis[start:])
        product = self.data.normal(basis[start:])[0]
        self._unit = self._unit or _largest(product) or 1
        along, self._gram = _take_out(basis, product, 1 / self._unit, self._remainder)
        self._strips.append(along.conj())
        self._largest = max(self._largest, _largest(along))

    def _random_block(self) -> Array:
        """Uniform values about zero, which are several times quicker to draw than normal ones."""
        rows = self.random.random(self._remainder.shape)
        rows -= 0.5
        rows[:, ~self.live] = 0
        return rows

    def _grow(self, used: int) -> None:
        old = self._basis
        d = len(self.live)
        rows = max(2 * used, self._expected)
        require_memory((rows + used) * d * old.itemsize, "The Krylov basis")
        self._basis = aligned_empty(rows * d, old.dtype).reshape(rows, d)
        self._basis[:used] = old[:used]

    def _next_block(self, basis: Array, out: Array) -> None:
        """The remainder made orthonormal; random directions stand in for any that it lacks."""
        pivots, inverse = inverse_factor(self._gram)
        longest = math.sqrt(max(self._gram.diagonal().real.tolist()))
        largest = self._largest if len(basis) else longest
        if len(pivots) == self.block and math.sqrt(min(pivots.tolist())) > _WELL_POSED * largest:
            condition = _largest(inverse) * longest
            if not self._narrow or condition < _SINGLE_CONDITION:
                _mix(inverse, self._remainder, out)
                if condition > _ONE_PASS_CONDITION:
                    out[:] = cholesky_qr(out)
                return
        dtype = working_type(out.dtype, single=False)
        rows = gram_schmidt(self._remainder.astype(dtype), _NOISE * largest, self.block)
        # What is left of a row that was only rounding can lie anywhere, the basis included.
        rows = project_out(np.concatenate([rows, self._random_block()]), basis)
        out[:] = cholesky_qr(project_out(gram_schmidt(rows, _WELL_POSED, self.block), basis))

    def projected(self) -> Array:
        """The lower triangle of T."""
        T = np.zeros((self.size, self.size), self._gram.dtype)
        for strip in self._strips:
            T[strip.shape[1] - self.block : strip.shape[1], : strip.shape[1]] = strip * self._unit
        return T

    def residuals(self, vectors: Array) -> Array:
        """The residual norms in C of the pairs that have these eigenvectors of T as rows."""
        last = vectors[:, -self.block :]
        squares = np.einsum("ka,ab,kb->k", last, self._gram, last.conj()).real
        return np.asarray(self._unit * np.sqrt(np.maximum(squares, 0)))

    def ritz_vectors(self, vectors: Array) -> Array:
        """The orthonormal directions, in double precision, for those eigenvectors of T."""
        found = combine(vectors.astype(self._basis.dtype), Operand(self._basis[: self.size]))
        return cholesky_qr(found) if self._narrow else found

    def rounding(self, values: Array, vectors: Array, found: Array) -> tuple[float, float]:
        """How far the true residuals of real pairs are from `residuals`, and their Rayleigh
        quotients from their values: the largest of each, as shares of the value.

        One float64 product measures them all, as each of its rows is the sum of a run of pairs.
        """
        k = len(values)
        roots = np.sqrt(values / self._unit)
        runs = np.arange(k) * self.block // k
        mix = (runs == np.arange(self.block)[:, None]) / roots
        errors = self.data.doubled().normal(combinations(mix, found))[0] / self._unit
        errors -= combinations(mix * roots**2, found)
        errors -= combinations(combinations(mix, vectors[:, -self.block :]), self._remainder)
        along = inner_products(errors, found)[runs, np.arange(k)]
        return float((row_norms(errors)[runs] / roots).max()), float(np.abs(along / roots).max())

    def jacobi(self, system: Eigensystem) -> Array:
        """Gauss quadrature: how many eigenvalues each Ritz value stands for; 1 once it settles."""
        values, vectors = system.leading(system.size)
        counts = np.count_nonzero(self.live) / self.block * row_norms(vectors[:, : self.block]) ** 2
        counts[self.residuals(vectors) < 0.1 * values] = 1
        return diagonal_jacobi(np.maximum(values, 0), counts)
