"""The `krylov` solver, for data that is large both ways or sparse: block Lanczos.

The basis is kept whole and fully orthogonalised. It grows until every wanted residual is small,
or until a direct solver would finish sooner.
"""

import math

import numpy as np

from ..._base.execution import advance
from ..._base.memory import memory_limit, require_memory
from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.operand import EPSILON32, EPSILON64, is_single, working_type
from ..lapack import Eigensystem, diagonal_outline, routine
from ..orthogonal import (
    cholesky_qr,
    combinations,
    gram_schmidt,
    inner_products,
    project_out,
    row_norms,
)
from . import costs, deflation
from .gram import from_gram
from .problem import Eigenpairs, Problem, Request, Retry, Solution, count_for_share

NAME = "krylov"

# Vectors in a step. Fewer need fewer products in all, but then reading the data takes longer
# than multiplying it. For sparse data they are a cache line, so that the block stays in the cache.
_DENSE_BLOCK, _SPARSE_BLOCK = 16, 8
# A pair has converged when its residual is this share of its eigenvalue, for float32 input and
# for other input: no more than a direct solver may leave in a kept pair. The eigenvalue's own
# error is about the square of that.
_RESIDUAL_SINGLE, _RESIDUAL_DOUBLE = 1e-4, 1e-9
# A block with a Cholesky pivot below this share of the largest product needs more care.
_WELL_POSED = 1e-5
# Seconds that are not worth saving when this solver was asked for by name.
_PATIENCE = 0.25


def _block(shape: costs.Shape) -> int:
    return _DENSE_BLOCK if shape.stored is None else _SPARSE_BLOCK


def expected_cost(shape: costs.Shape, k: int) -> float:
    """Of `k` eigenpairs, on a spectrum that falls as 1/j."""
    return costs.lanczos(shape, _block(shape), 0, 2.3 * k + 8 * _block(shape))


class _Lanczos:
    """An orthonormal basis Q of a Krylov space of the sums of products C, and T = Qᴴ C Q."""

    def __init__(self, data: Centred, live: Array, block: int) -> None:
        self.data, self.live, self.block = data, live, block
        self.random = np.random.default_rng(0)  # fixed, so that a fit can be repeated exactly
        self.basis = np.empty((0, len(live)), working_type(data.dtype, single=False))
        self.size = 0
        self.strips: list[Array] = []  # the rows of T, up to the diagonal
        self.remainder = np.zeros((block, len(live)), self.basis.dtype)
        self.noise = 0.0

    def step(self) -> None:
        start, stop = self.size, self.size + self.block
        if stop > len(self.basis):
            shape = (max(2 * start, 16 * self.block), len(self.live))
            require_memory(2 * math.prod(shape) * self.basis.itemsize, "The Krylov basis")
            self.basis, old = np.empty(shape, self.basis.dtype), self.basis
            self.basis[:start] = old[:start]
        self.basis[start:stop] = self._next_block()
        self.size, basis = stop, self.basis[:stop]
        product = self.data.normal(basis[start:])[0]
        # In exact arithmetic the product lies along the last two blocks alone. Taking those out
        # first lets one pass over the whole basis remove what rounding has left.
        recent = basis[max(0, start - self.block) :]
        near = inner_products(product, recent)
        product -= combinations(near, recent)
        along = inner_products(product, basis)
        self.remainder = product - combinations(along, basis)
        along[:, -len(recent) :] += near
        self.strips.append(along.conj())
        self.noise = max(self.noise, 100 * EPSILON64 * float(np.abs(along).max()))

    def _next_block(self) -> Array:
        """The remainder made orthonormal; random directions stand in for any that it lacks."""
        basis = self.basis[: self.size]
        rows = self.remainder / (self.noise or 1)  # in units that cannot overflow when squared
        gram = inner_products(rows, rows)
        factor, failed = routine(gram, "potrf", "potrf")(gram, lower=1)
        if not failed and factor.diagonal().real.min() > _WELL_POSED / (100 * EPSILON64):
            rows = combinations(routine(gram, "trtri", "trtri")(factor, lower=1)[0], rows)
        else:
            rows = gram_schmidt(rows, 1, self.block)
            fresh = self.random.standard_normal((self.block, len(self.live))) * self.live
            rows = np.concatenate([rows, fresh]).astype(basis.dtype)
            # What is left of a row that was only rounding can lie anywhere, the basis included.
            rows = gram_schmidt(project_out(rows, basis), _WELL_POSED, self.block)
            rows = project_out(rows, basis)
        return cholesky_qr(rows)

    def projected(self) -> Array:
        """The lower triangle of T."""
        T = np.zeros((self.size, self.size), self.basis.dtype)
        for strip in self.strips:
            T[strip.shape[1] - self.block : strip.shape[1], : strip.shape[1]] = strip
        return T

    def residuals(self, vectors: Array) -> Array:
        """The residual norms in C of the pairs that have these eigenvectors of T as rows."""
        unit, last = self.noise or 1, vectors[:, -self.block :]
        gram = inner_products(self.remainder / unit, self.remainder / unit)
        squares = np.einsum("ka,ab,kb->k", last, gram, last.conj()).real
        return np.asarray(unit * np.sqrt(np.maximum(squares, 0)))

    def outline(self, system: Eigensystem) -> Array:
        """Gauss quadrature: how many eigenvalues each Ritz value stands for; 1 once it settles."""
        values, vectors = system.leading(system.size)
        counts = np.count_nonzero(self.live) / self.block * row_norms(vectors[:, : self.block]) ** 2
        counts[self.residuals(vectors) < 0.1 * values] = 1
        return diagonal_outline(np.maximum(values, 0), counts)


def _steps_left(values: Array, k: int, block: int, excess: float) -> float:
    """Steps to shrink the residuals by `excess`, at the rate that Chebyshev polynomials give."""
    below = values[min(k - 1 + block, len(values) - 2)]
    gap = (values[k - 1] - below) / max(below - max(values[-1], 0), EPSILON64 * values[0])
    return math.log(excess) / math.acosh(1 + 2 * max(gap, 1e-4))


def _may_hide_copies(values: Array, margins: Array, block: int) -> bool:
    """Whether an eigenvalue above the last has as many copies as a block can find."""
    same = values[: 1 - block] - values[block - 1 :] <= 4 * margins[: 1 - block]
    return bool((same & (values[: 1 - block] - values[-1] > 4 * margins[: 1 - block])).any())


def _iterate(
    data: Centred, live: Array, problem: Problem, shape: costs.Shape, budget: float, block: int
) -> Eigenpairs | Retry:
    keep, dimension = problem.request.keep, int(np.count_nonzero(live))
    assert keep is not None
    epsilon = EPSILON32 if data.single else EPSILON64
    tolerance = _RESIDUAL_SINGLE if problem.input_epsilon >= EPSILON32 else _RESIDUAL_DOUBLE
    lanczos = _Lanczos(data, live, block)
    target = 4 * block if isinstance(keep, float) else keep * 3 // 2 + 4 * block
    while True:
        while lanczos.size < target:
            if lanczos.size + block > dimension:
                return Retry.DIRECT
            lanczos.step()
        size = lanczos.size
        system = Eigensystem(lanczos.projected())
        values = np.pad(system.values(), (0, size - system.size))
        k = count_for_share(values, problem.total, keep) if isinstance(keep, float) else keep
        if k > size - block:  # the basis does not hold that share yet
            ahead = size / 2
        else:
            trusted = problem.trusted(values[:k], epsilon)
            margins = np.maximum(tolerance * values[:k], problem.noise(values, epsilon))
            vectors = system.leading(trusted)[1]
            excess = float((lanczos.residuals(vectors) / margins[:trusted]).max(initial=0))
            if excess <= 1:
                break
            ahead = block * _steps_left(values, trusted, block, excess)
        if (
            max(costs.lanczos(shape, block, *span) for span in [(size, size + ahead), (0, size)])
            > budget
        ):
            return Retry.DIRECT
        target = size + max(1, min(round(ahead), size // 2))

    if trusted >= block and _may_hide_copies(
        values[: min(k, trusted + 1)], margins[: min(k, trusted + 1)], block
    ):
        return _iterate(data, live, problem, shape, budget, 2 * block)
    found = combinations(vectors, lanczos.basis[:size])
    return Eigenpairs(values[:trusted], found, lanczos.outline(system), math.nan)


def solve(X: Matrix, request: Request, weights: Array | None) -> Solution | Retry:
    """Lanczos on the shorter side of the data, within the time that a direct solver would take."""
    if not request.keep:
        return Retry.DIRECT
    problem = Problem.of_rows(X, request, weights)
    if problem.columns is None or problem.rank < max(request.keep, 1):
        return Retry.DIRECT
    shape = costs.Shape.of(X, weights)
    budget = costs.direct(shape, int(request.keep))
    if 3 * 8 * min(X.shape) ** 2 > memory_limit():
        budget = math.inf
    elif request.solver == NAME:
        budget = max(budget, _PATIENCE)

    # Where every column's mean is within its spread, centring first would gain no precision.
    near_zero = (problem.offsets() <= np.sqrt(problem.squares / problem.columns.weight)).all()
    data = problem.operator(X, weights, single=is_single(X.dtype), implicit=bool(near_zero))

    def iterate(data: Centred, problem: Problem) -> Eigenpairs | Retry:
        if shape.n >= shape.d:  # the basis lives on the shorter side
            return _iterate(data, problem.squares > 0, problem, shape, budget, _block(shape))
        side = data.T
        pairs = _iterate(side, data.left > 0, problem, shape, budget, _block(shape))
        return pairs if isinstance(pairs, Retry) else from_gram(side, pairs, _RESIDUAL_DOUBLE)

    if isinstance(pairs := deflation.solve(X, weights, data, problem, iterate), Retry):
        return pairs
    advance(shape.n)
    return Solution(problem, pairs, NAME)
