"""What every solver is asked and what it answers.

A solver is a function `(X, request, weights) -> (Setting, Eigenpairs)`. It finds the leading
eigenpairs of the sums of products, each as accurate as the input allows. `_finish` does the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.types import Array, Rows, Tick
from ..._matrix.centred import Centred
from ..._matrix.columns import Columns
from ..._matrix.moments import LARGEST_SINGLE, SMALLEST_SINGLE, divisor
from ..._matrix.operand import EPSILON32
from ..lapack import listed as listed

# An eigenvalue is doubtful when rounding could change it by more than this share, for float32 or
# float16 input and for other input.
SINGLE_TOLERANCE, _DOUBLE_TOLERANCE = 1e-4, 1e-6


@dataclass(slots=True)
class Request:
    """`keep` is a count, a share of the variance, a rule given all the variances, or None: all."""

    keep: int | float | Callable[[Array], int] | None = None
    center: bool = True
    standardize: bool = False
    ddof: float = 1
    solver: str = "auto"
    n_jobs: int | None = None
    tick: Tick | None = None


@dataclass(slots=True)
class Spectrum:
    """A fitted model, in double precision.

    `outline` describes all the variances, kept or not, without the cost of finding them: its rows
    are the diagonal and off-diagonal of a tridiagonal matrix that has them as eigenvalues (zeros
    may be left out), and how many each stands for, which is 1 unless the solver only sampled them.
    """

    mean: Array
    scale: Array | None
    components: Array
    variances: Array
    total_variance: float
    count: int
    weight: float
    solver: str
    outline: Array
    observed: float = 1.0  # the share of the cells that were not gaps


class Eigenpairs(NamedTuple):
    """Descending sums of squares, their orthonormal directions as rows, and an outline of all."""

    values: Array
    vectors: Array
    outline: Array
    complete: bool  # whether every direction that is left out is null


def most_components(count: int, weight: float, d: int) -> int:
    """A whole weight stands for that many rows."""
    return min(d, max(count, int(weight)))


def check_count(request: Request, count: int, weight: float, d: int) -> None:
    """Refuse more components than the shape allows."""
    most = most_components(count, weight, d)
    if isinstance(request.keep, int) and request.keep > most:
        raise ValueError(
            f"n_components={request.keep} must be between 0 and min(n_samples, n_features)={most}."
        )


def count_for_share(values: Array, total: float, share: float) -> int:
    """How many of the descending values it takes to exceed that share of the total."""
    return int(np.searchsorted(np.cumsum(values), share * total, side="right")) + 1


class Setting:
    """What is known of the data before any eigenvalue is."""

    def __init__(self, columns: Columns, input_epsilon: float, request: Request) -> None:
        self.columns, self.input_epsilon, self.request = columns, input_epsilon, request
        self.divisor = divisor(columns.weight, request.ddof, columns.count)
        check_count(request, columns.count, columns.weight, len(columns.squares))
        self.mean, self.scale = columns.mean, None
        # Each column's sum of squares about the centre: as given, and as decomposed.
        self.raw_squares = columns.squares
        if not request.center:
            with np.errstate(over="ignore"):
                self.raw_squares = columns.squares + columns.weight * np.abs(self.mean) ** 2
                if not np.isfinite(self.raw_squares.sum()):
                    raise ValueError("X is too large: its squares overflow float64. Rescale it.")
        self.squares = self.raw_squares
        if request.standardize:
            self.scale = np.sqrt(np.where(self.squares > 0, self.squares / self.divisor, 1))
            self.squares = self.squares / self.scale**2
        self.total = float(np.add.reduce(self.squares))
        # No more directions than this can have any variance.
        self.rank = min(columns.count - request.center, int(np.count_nonzero(self.squares)))
        self.tolerance = SINGLE_TOLERANCE if input_epsilon >= EPSILON32 else _DOUBLE_TOLERANCE

    def offsets(self) -> Array:
        """The centre that was taken off, in the units that are decomposed."""
        if not self.request.center:
            return np.zeros_like(self.squares)
        return np.abs(self.mean if self.scale is None else self.mean / self.scale)

    def wanted(self, all_values: Callable[[], Array]) -> int:
        """How many eigenpairs the solver has to find."""
        keep = self.request.keep
        if isinstance(keep, float):
            return min(self.rank, count_for_share(all_values(), self.total, keep))
        return min(self.rank, keep) if isinstance(keep, int) else self.rank

    def trusted(self, values: Array, epsilon: float) -> int:
        """How many of the descending values are beyond doubt, from products of that precision."""
        if not len(values) or epsilon * values[0] <= self.tolerance * values[-1]:
            return len(values)
        return int(np.count_nonzero(epsilon * values[0] <= self.tolerance * values))

    def operator(
        self, X: Rows, weights: Array | None, *, single: bool, implicit: bool = False
    ) -> Centred:
        """The data as an operator, with float32 products if `single` and their range allows."""
        if single:
            varied = self.raw_squares[self.raw_squares > 0]
            single = bool(
                (varied > SMALLEST_SINGLE * self.columns.count).all()
                and max(self.total, varied.max(initial=0)) < LARGEST_SINGLE
            )
        columns = self.columns if self.request.center else None
        return Centred.of(
            X,
            weights,
            columns,
            self.scale,
            single=single,
            implicit=implicit,
            n_jobs=self.request.n_jobs,
        )
