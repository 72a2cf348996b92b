"""Three ways to add up the products of columns, and the account that they give of their rounding.

`scatter` cuts the work into squares and steps, and hands each to one of these. The two quick ways
leave to float64 any block that does not suit them, so an odd row costs about its share.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from .._base.types import Array
from .._kernels.pca import covariance as kernel
from .._kernels.pca.triangles import scale_both_ways
from .operand import FLOAT32, FLOAT64, Operand, working_type
from .whole import BYTE, Grid

# Rows that show the size of each column.
_SAMPLED = 16
# Columns beyond two to the first power, either way, are scaled by at most two to the second.
_SAFE_EXPONENT, _MOST_EXPONENT = 30, 120
# A row this many times its usual size would swallow the float32 products of the rows after it.
_WILD = 1000
# Products of digits err as much between unrelated columns as on the diagonal, where float32 sums
# err less. So their drift counts this many times.
_DIGIT_DRIFT = 2
# Steps of this share of a circle keep neighbours far apart.
_GOLDEN = 0.618


class Rounding(NamedTuple):
    """How far a matrix of sums of products may be from one formed in float64, for each column."""

    single: Array  # the squares that were summed in float32
    repeated: Array  # the same, for columns that repeat a value, whose sums can err one way
    drift: Array  # the error that this was measured to leave on the diagonal
    moved: Array  # the squares, at most, of what was rounded off the values to make them whole

    def times(self, factors: Array) -> Self:
        """That of the matrix whose diagonal has been multiplied by these factors."""
        return type(self)(*(part * factors for part in self))

    @classmethod
    def of_sum(cls, first: Self | None, second: Self | None) -> Self | None:
        if first is None or second is None:
            return first or second
        return cls(*map(np.add, first, second))


class Totals(NamedTuple):
    """What a kernel adds to. A complex column counts as two."""

    products: Array
    sums: Array | None = None  # None off the diagonal, as are the others
    single_squares: Array | None = None
    double_squares: Array | None = None


class Plain:
    """Products in one floating type, with no account."""

    units_per_step = 1  # of the kernel's blocks of rows

    def __init__(self, operand: Operand, dtype: np.dtype[np.generic]) -> None:
        self.operand, self.dtype = operand, dtype
        self.in_place = operand.in_place
        self.parts = 2 if dtype.kind == "c" else 1

    def add(self, rows: slice, left: slice, right: slice | None, totals: Totals) -> None:
        """Add the products of those bands of columns, or of `left` with itself."""
        blocks = self._ready(self.operand, rows, left, right)
        kernel.add_products(*blocks, self.dtype.itemsize // self.parts, *totals[:2])

    def finish(self, totals: Totals) -> Rounding | None:
        """Bring the totals to the operand's units, in place."""
        return None

    def _ready(
        self, operand: Operand, rows: slice, left: slice, right: slice | None
    ) -> tuple[tuple[Array | None, ...], tuple[Array | None, ...] | None]:
        other = None if right is None else operand.block(rows, right).ready(self.dtype)
        return operand.block(rows, left).ready(self.dtype), other


def _rescale(totals: Totals, factors: Array) -> None:
    assert totals.sums is not None
    scale_both_ways(totals.products, factors, totals.products)
    with np.errstate(all="ignore"):  # the caller looks for what is not finite
        np.multiply(totals.sums, factors, out=totals.sums)


def _cut(block: Any, rows: slice, dtype: np.dtype[np.generic]) -> tuple[Array | None, ...]:
    """Some rows of a block that was ready for a kernel, ready again."""
    return Operand(*block).block(rows).ready(dtype)


def _dither(count: int) -> Array:
    """Different factors from 1 to 2. They have few bits, so that flags still multiply exactly."""
    steps = 2 ** max(count - 1, 1).bit_length()
    return np.asarray(1 + np.arange(count) * (int(steps * _GOLDEN) | 1) % steps / steps)


class Measured(Plain):
    """Float32 products, whose rounding is measured on the diagonal.

    That stands for the other entries only if all err independently. Columns that repeat each other
    would round alike, so each is first multiplied by a factor of its own.
    """

    def __init__(self, operand: Operand, dtype: np.dtype[np.generic]) -> None:
        n, d = operand.values.shape
        usual = largest = np.zeros(d)
        self._repeats = np.ones(d, bool)
        if isinstance(operand.values, np.ndarray):
            with np.errstate(all="ignore"):
                sample = operand.block(slice(None, None, max(1, n // _SAMPLED)))
                sizes = np.sort(np.abs(sample.dense(np.result_type(dtype, FLOAT64))), axis=0)
            usual, largest = sizes[-2:][0], sizes[-1]  # one wild row does not set what is usual
            self._repeats = ((sizes[1:] == sizes[:-1]) & (sizes[1:] > 0)).any(axis=0)
        exponents = np.frexp(largest)[1].clip(-_MOST_EXPONENT, _MOST_EXPONENT)
        factors = np.ldexp(_dither(d), -exponents * (np.abs(exponents) >= _SAFE_EXPONENT))
        scale = factors if operand.column_scale is None else factors * operand.column_scale
        super().__init__(operand._replace(column_scale=scale), dtype)
        self.factors = np.repeat(factors, self.parts)
        self._limits = (
            np.repeat(np.where(usual > 0, _WILD * usual * factors, np.inf), self.parts) ** 2
        )

    def add(self, rows: slice, left: slice, right: slice | None, totals: Totals) -> None:
        products, sums, single_squares, double_squares = totals
        first, second = self._ready(self.operand, rows, left, right)
        starts = self.parts * left.start, self.parts * (right or left).start
        limits = self._limits[starts[0] :], self._limits[starts[1] :]
        left_over = rows.stop - rows.start
        while True:
            done = kernel.add_products(first, second, 4, products, sums, single_squares, limits)
            if done >= left_over:
                return
            wild = slice(done, done + kernel.BLOCK_ROWS)
            blocks = _cut(first, wild, FLOAT64), second and _cut(second, wild, FLOAT64)
            kernel.add_products(*blocks, 8, products, sums, double_squares)
            rest = slice(wild.stop, None)
            first, second = _cut(first, rest, FLOAT32), second and _cut(second, rest, FLOAT32)
            left_over -= wild.stop

    def finish(self, totals: Totals) -> Rounding:
        products, _, single, double = totals
        assert single is not None
        with np.errstate(all="ignore"):
            drift = products.diagonal() - double - single
            if kernel.takes_digits(len(drift)):
                drift *= _DIGIT_DRIFT
            parts = (part / self.factors**2 for part in (single, drift))
            single, drift = (part.reshape(-1, self.parts).sum(axis=1) for part in parts)
        _rescale(totals, 1 / self.factors)
        return Rounding(single, single * self._repeats, drift, np.zeros(len(single)))


class Exact(Plain):
    """Integer products of the values on a grid. The rows have no scales, and the shift is on it."""

    units_per_step = 2

    def __init__(self, operand: Operand, grid: Grid) -> None:
        super().__init__(operand._replace(column_scale=None), FLOAT64)
        self.in_place &= operand.values.dtype == BYTE
        self._grid, self._scale = grid, operand.column_scale

    def add(self, rows: slice, left: slice, right: slice | None, totals: Totals) -> None:
        blocks = [self.operand.block(rows, band) for band in (left, right) if band is not None]
        for convert in (self._grid.as_bytes, self._grid.as_shorts):
            first = convert(blocks[0])
            second = first if first is None or right is None else convert(blocks[1])
            if first and second:
                other = None if right is None else second.operand
                largest = max(first.largest, second.largest)
                return kernel.add_whole_products(first.operand, other, largest, *totals[:2])
        steps = np.broadcast_to(float(self._grid.density), self.operand.values.shape[1])
        operands = self._ready(self.operand._replace(column_scale=steps), rows, left, right)
        kernel.add_products(*operands, 8, *totals[:2])

    def finish(self, totals: Totals) -> Rounding | None:
        values, column_shift, _, row_shift, _ = self.operand
        (n, d), density = values.shape, self._grid.density
        if density == 1 and self._scale is None:
            return None
        scale = np.ones(d) if self._scale is None else self._scale
        _rescale(totals, scale / density)
        if not (share := self._grid.moved(values.dtype)):
            return None
        # A value's square is at most twice that of its shift and that of the difference.
        shifts = 0 if column_shift is None else n * np.square(column_shift, dtype=float)
        shifts += 0 if row_shift is None else np.square(row_shift, dtype=float).sum()
        squares = 2 * (totals.products.diagonal() + shifts * scale**2)
        none = np.zeros(d)
        return Rounding(none, none, none, moved=share**2 * squares)


def quickest(operand: Operand, single: bool, grid: Grid | None) -> Plain:
    """Integers if the values are on a `grid`, else float32 if `single` allows it, else float64."""
    if grid and operand.row_scale is None:
        return Exact(operand, grid)
    dtype = working_type(operand.values.dtype, single)
    return Measured(operand, dtype) if single else Plain(operand, dtype)
