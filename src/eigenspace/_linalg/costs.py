"""Rough running times of the solvers, in seconds on two cores. Only their ratios are used."""

from typing import NamedTuple

from .._base.types import Array
from .._kernels.pca.covariance import byte_group
from .._matrix.base import Matrix
from .._matrix.operand import is_single
from .problem import Request

# Multiply-adds a second in float64. Float32 is twice as quick.
_RATE = 36e9
# Integer tiles reach this share of what their width promises over float32.
_WHOLE_EFFICIENCY = 0.85
# Seconds for each stored value and dense column of a sparse product, and for each pair of values.
_SPARSE_ENTRY, _SPARSE_PAIR = 5e-11, 4e-10
# Seconds to read one value, whatever is done with it.
_READ = 2e-10
# Seconds of Python in one Lanczos step.
_STEP = 3.5e-4
# The eigenproblems of a run of Lanczos, and the quadrature of its spectrum, take as long as this
# many of the last.
_LOOKS = 3
# Vectors in a Lanczos step. Fewer need fewer products in all, but then reading the data takes
# longer than multiplying it. A formed matrix has twice as many from the second number of pairs.
_BLOCK, _PAIRS_FOR_DOUBLE_BLOCK = 8, 64
# The count that a share of the variance is assumed to need.
_USUAL_COUNT = 100
# Below this order, a reduction takes less time than the shortest run of Lanczos.
_LEAST_FORMED = 450


class Shape(NamedTuple):
    """All that the choice of a solver depends on."""

    n: int
    d: int
    stored: int | None  # values in a sparse matrix
    speed: float  # of products with vectors, relative to float64
    square_speed: float  # of the products that form a covariance or Gram matrix
    is_formed: bool = False  # whether it is such a matrix, and not rows

    @classmethod
    def of(cls, X: Matrix, weights: Array | None, request: Request) -> "Shape":
        n, d = X.shape
        speed = (2 if is_single(X.dtype) else 1) / (4 if X.dtype.kind == "c" else 1)
        scaled = request.standardize or request.feature_weight is not None
        summed_scales = weights is not None if n >= d else scaled
        grid = None if summed_scales else X.grid(single=True)
        if grid is None:
            return cls(n, d, X.nnz, speed, speed)
        group = 2 if grid.base is None else byte_group()
        return cls(n, d, X.nnz, speed, 2 * group * _WHOLE_EFFICIENCY)

    @classmethod
    def formed(cls, size: int) -> "Shape":
        return cls(size, size, None, 1, 1, is_formed=True)


def _count(keep: int | float) -> int:
    return keep if isinstance(keep, int) else _USUAL_COUNT


def block_size(shape: Shape, keep: int | float) -> int:
    many = shape.is_formed and isinstance(keep, int) and keep >= _PAIRS_FOR_DOUBLE_BLOCK
    return 2 * _BLOCK if many else _BLOCK


def basis_size(k: float, block: int) -> float:
    """The Lanczos vectors that `k` pairs take, on a spectrum that falls as 1/j."""
    return 2.3 * k + 10 * block


def eigenproblem(size: float, k: float) -> float:
    """Reduction to a tridiagonal matrix, then `k` eigenvectors."""
    return 2.5e-11 * size**3 + 1e-8 * size**2 + k * size * (1e-7 + 5e-11 * size)


def iterating(shape: Shape, keep: int | float) -> float:
    """Lanczos for those pairs, on such a spectrum."""
    block = block_size(shape, keep)
    return lanczos(shape, block, 0, basis_size(_count(keep), block))


def iterates_when_formed(size: int, keep: int | float) -> bool:
    """Whether Lanczos on a matrix of that order is likely to be quicker than reducing it."""
    if size < _LEAST_FORMED:
        return False
    return iterating(Shape.formed(size), keep) < eigenproblem(size, _count(keep))


def direct(shape: Shape, keep: int | float, basis: float = 0) -> float:
    """`covariance_eigh` or `gram`, whichever has the smaller matrix.

    If Lanczos on the rows is known to need a `basis` of so many vectors, so would it on the matrix.
    """
    size, length = min(shape.n, shape.d), max(shape.n, shape.d)
    if shape.stored is not None:
        products = _SPARSE_PAIR * shape.stored**2 / (2 * length) + 100 * _READ * shape.stored
    else:
        products = length * size**2 / (2 * _RATE * shape.square_speed)
    formed = Shape.formed(size)
    iterated = max(iterating(formed, keep), lanczos(formed, block_size(formed, keep), 0, basis))
    return products + min(eigenproblem(size, _count(keep)), iterated)


def steps(shape: Shape, block: int, start: float, stop: float) -> float:
    """Growing a Lanczos basis from `start` vectors to `stop`."""
    rate = _RATE
    if shape.stored is not None:
        step = 2 * shape.stored * (_SPARSE_ENTRY * block + _READ) / shape.speed
        rate *= shape.speed
    else:
        products = 1 if shape.is_formed else 2
        reads = 1 if shape.n >= shape.d else 3  # the columns of wide data are packed, both ways
        step = shape.n * shape.d * (products * block / _RATE + reads * _READ) / shape.speed
    orthogonalising = 2 * min(shape.n, shape.d) * (stop**2 - start**2) / rate
    return (stop - start) / block * (step + _STEP) + orthogonalising


def lanczos(shape: Shape, block: int, start: float, stop: float) -> float:
    """The same, then solving in the basis, of which about 40% is wanted, at each look."""
    return steps(shape, block, start, stop) + _LOOKS * eigenproblem(stop, 0.4 * stop)
