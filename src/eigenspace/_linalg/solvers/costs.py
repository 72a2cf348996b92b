"""Rough running times of the solvers, in seconds on two AVX2 cores. Only their ratios are used."""

from typing import NamedTuple

from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.operand import is_single

# Multiply-adds a second in float64; float32 is twice as quick, and exact bytes about 3.5 times.
_RATE = 36e9
# Seconds for each stored value and dense column of a sparse product, and for each pair of values.
_SPARSE_ENTRY, _SPARSE_PAIR = 5e-11, 4e-10
# Seconds to read one value, whatever is done with it.
_READ = 2e-10
# Seconds of Python in one Lanczos step.
_STEP = 5e-4
# Eigenproblems in a run of Lanczos, counting the outline of the spectrum as several.
_LOOKS = 6


class Shape(NamedTuple):
    """All that the choice of a solver depends on."""

    n: int
    d: int
    stored: int | None  # values in a sparse matrix
    speed: float  # of products, relative to float64
    exact_bytes: bool

    @classmethod
    def of(cls, X: Matrix, weights: Array | None) -> "Shape":
        speed = (2 if is_single(X.dtype) else 1) / (4 if X.dtype.kind == "c" else 1)
        exact_bytes = X.dtype.char == "B" and weights is None
        return cls(*X.shape, X.nnz, speed, exact_bytes)


def eigenproblem(size: float, k: float) -> float:
    """Reduction to a tridiagonal matrix, then `k` eigenvectors."""
    return 2.5e-11 * size**3 + 1e-8 * size**2 + k * size * (1e-7 + 5e-11 * size)


def direct(shape: Shape, k: int) -> float:
    """`covariance_eigh` or `gram`, whichever has the smaller matrix."""
    size, length = min(shape.n, shape.d), max(shape.n, shape.d)
    if shape.stored is not None:
        products = _SPARSE_PAIR * shape.stored**2 / (2 * length) + 100 * _READ * shape.stored
    else:
        products = length * size**2 / (2 * _RATE * (3.5 if shape.exact_bytes else shape.speed))
    return products + eigenproblem(size, k)


def steps(shape: Shape, block: int, start: float, stop: float) -> float:
    """Growing a Lanczos basis from `start` vectors to `stop`."""
    rate = _RATE
    if shape.stored is not None:
        step = 2 * shape.stored * (_SPARSE_ENTRY * block + _READ) / shape.speed
        rate *= shape.speed
    else:
        reads = 1 if shape.n >= shape.d else 3  # the columns of wide data are packed, both ways
        step = shape.n * shape.d * (2 * block / _RATE + reads * _READ) / shape.speed
    orthogonalising = 2 * min(shape.n, shape.d) * (stop**2 - start**2) / rate
    return (stop - start) / block * (step + _STEP) + orthogonalising


def lanczos(shape: Shape, block: int, start: float, stop: float) -> float:
    """The same, then solving in the basis, of which about 40% is wanted, at each look."""
    return steps(shape, block, start, stop) + _LOOKS * eigenproblem(stop, 0.4 * stop)
