"""The contract of rows that are at hand and can be read many times."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from .._base.types import Array
from .._input.arrays import raise_not_finite
from .centred import Centred
from .moments import ColumnMoments, Moments, count_rows
from .operand import Operand, working_type
from .whole import Grid

# Sums of squares outside this range have lost digits, or would in the solvers.
_SMALLEST, _LARGEST = 1e-270, 1e290


class Matrix(ABC):
    """Numeric rows, read in place. A product that meets a NaN or an infinity says where it is.

    `moments` and `project` report their rows as progress.
    """

    one_pass: Literal[False] = False
    frame_columns = None  # see `DaskMatrix`
    nnz: int | None = None  # the stored values, if the others are zeros that cost nothing

    def __init__(self, values: Any) -> None:
        self.values = values
        self.shape: tuple[int, int] = values.shape
        self.dtype: np.dtype[Any] = values.dtype

    @abstractmethod
    def moments(self, weights: Array | None = None, *, single: bool = False) -> Moments:
        """The mean and scatter. `single` allows products as coarse as the type's own rounding."""

    @abstractmethod
    def centred(
        self,
        weights: Array | None,
        columns: ColumnMoments | None,
        scale: Array | None,
        *,
        single: bool = False,
        implicit: bool = False,
    ) -> Centred:
        """`√weights · (X - mean) / scale` as an operator, with the mean of `columns`, or none.

        `single` allows float32 products, and `implicit` allows centring after them.
        """

    @abstractmethod
    def _project(
        self, rows: Operand, W: Array, out: Array, scale: Array | None, offset: Array | None
    ) -> bool:
        """Set `out = rows @ Wᴴ * scale + offset`, and return whether all of it is finite."""

    @abstractmethod
    def dense(self, rows: slice = slice(None)) -> Array:
        """Those rows as an array, which may be a view."""

    @abstractmethod
    def take(self, rows: Array | slice = slice(None)) -> "Matrix":
        """Those rows, in memory of their own."""

    @abstractmethod
    def _column_sums(self, weights: Array | None, shift: Array) -> tuple[Array, Array]:
        """Each column's weighted sum of `x - shift`, and of its squared magnitude."""

    @abstractmethod
    def _residual_norms(self, rows: Operand, W: Array) -> Array: ...

    def column_moments(self, weights: Array | None = None) -> ColumnMoments:
        """Deviations are taken from the heaviest row, so a constant column has exactly none."""
        count, weight = count_rows(self.shape[0], weights)
        row = 0 if weights is None else int(weights.argmax())
        with np.errstate(all="ignore"):
            origin = self.dense(slice(row, row + 1))[0].astype(working_type(self.dtype, False))
            sums, squares = self._column_sums(weights, origin)
            offset = np.divide(sums, weight, out=sums)
            self._check_range(squares, offset)
        # In place, as these vectors are a good part of the size of a few wide rows.
        squares -= weight * (offset.conj() * offset).real
        mean = origin + offset
        origin -= mean
        offset += origin
        return ColumnMoments(count, weight, mean, np.maximum(squares, 0, out=squares), offset)

    def project(
        self,
        W: Array,
        dtype: np.dtype[Any],
        shift: Array | None = None,
        scale: Array | None = None,
        out_scale: Array | None = None,
        offset: Array | None = None,
        out: Array | None = None,
    ) -> Array:
        """`((X - shift) * scale) @ Wᴴ * out_scale + offset`, as `dtype`."""
        if out is None:
            out = np.empty((self.shape[0], len(W)), dtype)
        rows = Operand(self.values, shift, scale)
        if not self._project(rows, np.asarray(W, dtype), out, out_scale, offset):
            self.check_finite()
            raise ValueError(f"The result overflows {dtype}. Rescale X, or convert it to float64.")
        return out

    def residual_norms(
        self, W: Array, shift: Array | None = None, scale: Array | None = None
    ) -> Array:
        """The squared distance of each row of `(X - shift) * scale` from the span of W's rows."""
        W = np.asarray(W, working_type(np.result_type(self.dtype, W.dtype), single=False))
        norms = self._residual_norms(Operand(self.values, shift, scale), W)
        if not np.isfinite(norms).all():
            self.check_finite()
            raise ValueError("The squared errors overflow float64. Rescale X.")
        return norms

    def map_rows(
        self, function: Callable[["Matrix"], Any], width: int, columns: Array | None = None
    ) -> Any:
        """`function` of the rows, at once. The other arguments describe a lazy result."""
        return function(self)

    @property
    def cells(self) -> int:
        """The numbers that holding it takes."""
        return self.shape[0] * self.shape[1] if self.nnz is None else self.nnz + self.shape[0]

    def copy(self) -> Any:
        """A copy of the values, for the user."""
        return self.take().values

    def entries(self) -> Array:
        """The values that are stored, in any shape."""
        return self.dense()

    def pieces(self) -> Iterator[tuple[slice, "Matrix"]]:
        """Runs of rows in memory, which can be read again without going back to a file."""
        yield slice(None), self

    def sample(self, count: int) -> Array:
        """About that many evenly spaced rows; none if they would not be cheap to read."""
        return np.empty((0, self.shape[1]))

    def grid(self, single: bool = False) -> Grid | None:
        """The whole numbers that dense values seem to be. `single` is as for `moments`."""
        return None

    def rows_with_gaps(self) -> Array:
        """The positions of the rows that have a gap."""
        return np.empty(0, np.intp)

    def overlaps(self, out: Array) -> bool:
        """Whether writing to `out` would change the rows."""
        return isinstance(self.values, np.ndarray) and np.shares_memory(out, self.values)

    def require_dense(self, reason: str) -> None:  # noqa: B027
        """Raise a `TypeError` with that `reason` if a dense copy would outgrow the input."""

    def check_finite(self, *, allow_nan: bool = False, first_row: int = 0) -> None:
        """Raise a `ValueError` that locates the first NaN or infinity, if there is one."""
        raise_not_finite(self.values, allow_nan=allow_nan, first_row=first_row)

    def _widest_range(self) -> float:
        """Squares that underflow to 0 in a column symmetric about its shift look constant."""
        if self.dtype.kind not in "fc":
            return 0
        return float(abs(self.values.max(axis=0) - self.values.min(axis=0)).max())

    def _check_range(self, squares: Array, offset: Array) -> None:
        """Refuse data that is not finite, or whose squares float64 cannot hold."""
        largest = squares.max()
        if not largest < _LARGEST:
            self.check_finite()
            raise ValueError(
                "X is too large: the squares of its values overflow float64. Rescale it."
            )
        if largest < _SMALLEST and (
            largest > 0 or offset.any() or 0 < self._widest_range() < _SMALLEST**0.5
        ):
            raise ValueError("X varies too little: its squares underflow float64. Rescale it.")
