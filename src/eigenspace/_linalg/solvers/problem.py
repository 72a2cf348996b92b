"""What every solver is asked and what it answers.

A solver is a function `(X, request, weights) -> Solution | Retry`. It finds the leading eigenpairs
of the scatter matrix, each as accurate as the input allows, and reports its rows as progress.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.centred import Centred
from ..._matrix.dense import LARGEST_SINGLE, SMALLEST_SINGLE
from ..._matrix.moments import ColumnMoments, divisor
from ..._matrix.operand import EPSILON32, input_epsilon

# An eigenvalue is doubtful when rounding could change it by more than this share, for float32 or
# float16 input and for other input.
SINGLE_TOLERANCE, _DOUBLE_TOLERANCE = 1e-4, 1e-6


class Request(NamedTuple):
    """`keep` is a count, a share of the variance, or None for all."""

    keep: int | float | None = None
    center: bool = True
    standardize: bool = False
    ddof: float = 1
    solver: str = "auto"


class Eigenpairs(NamedTuple):
    """Descending eigenvalues of the scatter matrix, and their orthonormal directions as rows.

    `outline` describes all the eigenvalues, found or not: its rows are the diagonal and
    off-diagonal of a tridiagonal matrix that has them (zeros may be left out), and how many each
    stands for, which is 1 unless the solver only sampled them.
    """

    values: Array
    vectors: Array
    outline: Array
    complete: bool  # whether every direction that is left out is null


class Solution(NamedTuple):
    """The outcome of a solver that has succeeded."""

    problem: "Problem"
    pairs: Eigenpairs
    solver: str


class Retry(Enum):
    """The other outcomes."""

    DIRECT = auto()  # An iterative solver leaves the problem to a direct one.
    ALL_PAIRS = auto()  # A null direction took the place of one that was not looked for.


def most_components(count: int, weight: float, d: int) -> int:
    """A whole weight stands for that many rows."""
    return min(d, max(count, int(weight)))


def check_count(request: Request, most: int) -> None:
    """Refuse more components than the shape allows."""
    if isinstance(request.keep, int) and request.keep > most:
        raise ValueError(
            f"n_components={request.keep} must be between 0 and min(n_samples, n_features)={most}."
        )


def count_for_share(values: Array, total: float, share: float) -> int:
    """How many of the descending values it takes to exceed that share of the total."""
    return int(np.searchsorted(np.cumsum(values), share * total, side="right")) + 1


def _standardized(squares: Array, divisor: float, request: Request) -> tuple[Array | None, Array]:
    """What the columns are divided by, and the sums of squares that they then have."""
    if not request.standardize:
        return None, squares
    scale = np.sqrt(np.where(squares > 0, squares / divisor, 1))
    return scale, squares / scale**2


@dataclass(slots=True)
class Problem:
    """What is known of the data before any eigenvalue is."""

    request: Request
    columns: ColumnMoments | None  # of the rows; None if a covariance was given in their place
    mean: Array  # the centre that is taken off
    scale: Array | None  # what the centred columns are divided by
    squares: Array  # the diagonal of the matrix that is decomposed
    total: float  # its trace
    divisor: float  # from its eigenvalues to variances
    most: int  # the components that the shape allows
    rank: int  # no more directions than this can have any variance
    input_epsilon: float

    @classmethod
    def of_columns(cls, columns: ColumnMoments, epsilon: float, request: Request) -> Self:
        count, weight, mean, squares, _ = columns
        by, most = divisor(weight, request.ddof, count), most_components(count, weight, len(mean))
        check_count(request, most)
        if not request.center:
            with np.errstate(over="ignore"):
                mean, squares = np.zeros_like(mean), squares + weight * np.abs(mean) ** 2
                if not np.isfinite(squares.sum()):
                    raise ValueError("X is too large: its squares overflow float64. Rescale it.")
        scale, squares = _standardized(squares, by, request)
        total = float(np.add.reduce(squares))
        rank = min(count - request.center, int(np.count_nonzero(squares)))
        return cls(request, columns, mean, scale, squares, total, by, most, rank, epsilon)

    @classmethod
    def of_rows(cls, X: Matrix, request: Request, weights: Array | None) -> Self:
        """From a pass over the columns alone."""
        return cls.of_columns(X.column_moments(weights), input_epsilon(X.dtype), request)

    @classmethod
    def of_covariance(cls, cov: Array, mean: Array, request: Request) -> Self:
        check_count(request, len(cov))
        scale, squares = _standardized(cov.diagonal().real, 1, request)
        total, rank = float(squares.sum()), int(np.count_nonzero(squares))
        return cls(request, None, mean, scale, squares, total, 1, len(cov), rank, 0)

    def offsets(self) -> Array:
        """The size of the centre that was taken off, in the units that are decomposed."""
        return np.abs(self.mean if self.scale is None else self.mean / self.scale)

    def wanted(self, all_values: Callable[[], Array]) -> int:
        """How many eigenpairs the solver has to find."""
        keep = self.request.keep
        if isinstance(keep, float):
            return min(self.rank, count_for_share(all_values(), self.total, keep))
        return min(self.rank, keep) if isinstance(keep, int) else self.rank

    def trusted(self, values: Array, epsilon: float) -> int:
        """How many of the descending values are beyond doubt, from products of that precision."""
        tolerance = SINGLE_TOLERANCE if self.input_epsilon >= EPSILON32 else _DOUBLE_TOLERANCE
        if not len(values) or epsilon * values[0] <= tolerance * values[-1]:
            return len(values)
        return int(np.count_nonzero(epsilon * values[0] <= tolerance * values))

    def operator(
        self, X: Matrix, weights: Array | None, *, single: bool, implicit: bool = False
    ) -> Centred:
        """The data as an operator, with float32 products if `single` and their range allows."""
        assert self.columns is not None
        if single:
            unscaled = self.squares if self.scale is None else self.squares * self.scale**2
            varied = unscaled[unscaled > 0]
            single = bool(
                (varied > SMALLEST_SINGLE * self.columns.count).all()
                and max(self.total, varied.max(initial=0)) < LARGEST_SINGLE
            )
        columns = self.columns if self.request.center else None
        return X.centred(weights, columns, self.scale, single=single, implicit=implicit)
