"""Block Lanczos with full reorthogonalisation: the basis, and what can be read from it."""

import math
from typing import Any, NamedTuple, Protocol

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


class _Draft(NamedTuple):
    """Of a block that has been made orthonormal by one pass of Cholesky QR, if that could be."""

    gram: Array  # of the rows that it was made from
    shortest: float  # the least diagonal entry of Cholesky's factor, or 0 if there is none
    growth: float  # the largest entry of the factor's inverse


def _draft(rows: Array, out: Array) -> _Draft:
    gram = inner_products(rows, rows)
    pivots, inverse = inverse_factor(gram)
    if len(pivots) < len(rows):
        return _Draft(gram, 0, 0)
    out[:] = combinations(inverse, rows)
    return _Draft(gram, math.sqrt(pivots.min()), float(np.abs(inverse).max()))


def _extend(
    basis: Array, product: Array, factor: float, remainder: Array, following: Array
) -> tuple[Array, _Draft]:
    """Set `remainder` to what `factor * product` has outside the basis, and `following` to a draft
    of the next block. Also returns its parts along the basis."""
    block, d = remainder.shape
    if not thin.suits(remainder, block):
        rows = factor * product
        along = np.zeros((block, len(basis)), rows.dtype)
        for some in (slice(-2 * block, None), slice(None)):  # as in the kernel
            parts = inner_products(rows, basis[some])
            rows -= combinations(parts, basis[some])
            along[:, some] += parts
        remainder[:] = rows
        return along, _draft(remainder, following)
    along, gram = np.empty((block, len(basis))), np.empty((block, block))
    row_work = max(block, READ_COST) * basis.itemsize // 4
    threads = threads_for(d * ((2 * len(basis) + 6 * block) * row_work + 2 * block * SUM_COST))
    product = np.ascontiguousarray(product)
    step = Step(basis, product, factor, remainder, following, along, gram, threads)
    run_tasks(Step.run, [step] * step.threads, step.threads)
    return along, _Draft(gram, step.shortest, step.growth)


def _largest(values: Array) -> float:
    return float(np.maximum.reduce(np.abs(values), axis=None))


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
        # What the last product has outside the basis. This, its Gram matrix and the strips are
        # in a unit that the first product sets, so that squares cannot overflow.
        self._remainder = aligned_empty(block * len(live), dtype).reshape(block, -1)
        self._remainder[:] = self._random_block()
        self._grow()
        self._draft = _draft(self._remainder, self._basis[:block])
        self._unit = self._largest = 0.0

    def step(self) -> None:
        """Add a block to the basis."""
        start = self.size
        self.size += self.block
        if self.size + self.block > len(self._basis):
            self._grow()
        basis = self._basis[: self.size]
        self._finish_block(basis[:start], basis[start:])
        product = self.data.normal(basis[start:])[0]
        self._unit = self._unit or _largest(product) or 1
        following = self._basis[self.size : self.size + self.block]
        along, self._draft = _extend(basis, product, 1 / self._unit, self._remainder, following)
        self._strips.append(along.conj())
        self._largest = max(self._largest, _largest(along))

    def _random_block(self) -> Array:
        """Uniform values about zero, which are several times quicker to draw than normal ones."""
        rows = self.random.random(self._remainder.shape)
        rows -= 0.5
        rows[:, ~self.live] = 0
        return rows

    def _grow(self) -> None:
        old, used = self._basis, self.size
        d = len(self.live)
        rows = max(2 * used, self._expected)
        require_memory((rows + used) * d * old.itemsize, "The Krylov basis")
        self._basis = aligned_empty(rows * d, old.dtype).reshape(rows, d)
        self._basis[:used] = old[:used]

    def _finish_block(self, basis: Array, out: Array) -> None:
        """Keep the draft in `out`, or make the remainder orthonormal with more care. Random
        directions then stand in for any that it lacks."""
        gram, shortest, growth = self._draft
        longest = math.sqrt(max(gram.diagonal().real.tolist()))
        largest = self._largest if len(basis) else longest
        condition = growth * longest
        is_too_coarse = self._narrow and condition >= _SINGLE_CONDITION
        if shortest > _WELL_POSED * largest and not is_too_coarse:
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
        T = np.zeros((self.size, self.size), self._draft.gram.dtype)
        for strip in self._strips:
            T[strip.shape[1] - self.block : strip.shape[1], : strip.shape[1]] = strip * self._unit
        return T

    def residuals(self, vectors: Array) -> Array:
        """The residual norms in C of the pairs that have these eigenvectors of T as rows."""
        last = vectors[:, -self.block :]
        squares = np.einsum("ka,ab,kb->k", last, self._draft.gram, last.conj()).real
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
