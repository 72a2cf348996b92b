"""Float32 products or float64: the choice that is made before the data is read."""

import numpy as np

from ..._base.types import Array
from ..._matrix.base import Matrix
from ..._matrix.operand import FLOAT64, Operand, is_short, is_single, working_type
from ..._matrix.scatter import scatter
from ..cholesky import cholesky_pivots

# Below this many multiply-adds, float32 saves less time than judging its rounding takes. Measuring
# that rounding takes all that it saves on the first so many columns.
_LEAST_WORK, _MEASURING_ORDER = 5e7, 14
# Short integers have a finer tolerance, so most of their pairs are read again. That pays from this
# order, while at most this share of the pairs is wanted.
_SHORT_ORDER, _SHORT_SHARE = 256, 1 / 16
# The pilot has this many rows more than the pairs that are wanted, and at most so many. It keeps
# this many columns of wide data for each.
_SPARE_ROWS, _MOST_ROWS, _COLUMNS_PER_ROW = 16, 192, 4
# Its last rows, this many, are held out: they show what the span of the others leaves.
_HELD_OUT = 8
# A share of the variance up to this leaves a tail that float32 can resolve.
_SAFE_SHARE = 0.99
# Float32 is given up if the directions that are left have less than this share of a column's
# variance: the first if they are only the tail, and the second if they are wanted.
_LEAST_TAIL, _LEAST_WANTED = 2e-3, 0.04
# In a Gram matrix, the float32 products of a column this many times the usual squares would swallow
# those of the columns after it.
_WILD_COLUMN = 1e6
# Columns that show the usual squares.
_SAMPLED_COLUMNS = 2000
# A component from float32 products errs by ε·√(λ₀/λ), which this ratio keeps near 1e-5.
_WIDEST_SPECTRUM = 1e4


def single_will_do(X: Matrix, keep: int | float | None, *, gram: bool = False) -> bool:
    """Whether float32 products of the columns, or the rows, are likely to leave little in doubt."""
    n, d = X.shape
    order = n if gram else d
    if n * d * (order - _MEASURING_ORDER) / 2 < _LEAST_WORK or X.nnz is not None:
        return False
    if is_short(X.dtype):
        return order >= _SHORT_ORDER and isinstance(keep, int) and keep <= _SHORT_SHARE * order
    if not is_single(X.dtype):
        return False
    if X.grid(single=True) or (isinstance(keep, float) and keep <= _SAFE_SHARE):
        return True
    half = min(n, d) // 2
    many = not isinstance(keep, int) or keep >= half
    count = min(half if many else int(keep or 0) + _SPARE_ROWS, half, _MOST_ROWS)
    if count < 2 * _HELD_OUT or not len(sample := X.sample(count + 1)[: count + 1]):
        return True
    if gram:
        sample = sample[:, :: max(1, d // (_COLUMNS_PER_ROW * count))]
    return not _share_left(sample, own_scales=not gram) < (_LEAST_WANTED if many else _LEAST_TAIL)


def _share_left(sample: Array, own_scales: bool) -> float:
    """The mean variance of the directions that the rows do not span, as a share of a column's.

    It is that of the last rows outside the span of the others, which Cholesky's pivots give.
    """
    with np.errstate(all="ignore"):
        rows = sample.astype(working_type(sample.dtype, single=False))
        rows = rows[1:] - rows[0]
        spreads = np.abs(rows).max(axis=0)
        varied = np.count_nonzero(spreads)
        scale = 1 / np.where(spreads > 0, spreads if own_scales else spreads.max(), 1)
        matrix = scatter(Operand(rows, column_scale=scale).T, np.result_type(rows, FLOAT64))
        lengths = matrix.diagonal().real.copy()
        # A little of the diagonal lets the factorisation pass a row that is repeated.
        np.fill_diagonal(matrix, lengths + 1e-9 * lengths.max())
        pivots = cholesky_pivots(matrix)
        if len(pivots) < len(rows) or varied <= len(rows):
            return np.nan
        # A difference from the first row holds two rows' variance, and the span has taken one.
        left = 2 * np.median((pivots / lengths)[-_HELD_OUT:])
    return float(left * varied / (varied - len(rows)))


def has_wild_columns(squares: Array) -> bool:
    """Whether a Gram matrix of columns with these sums of squares needs float64 products."""
    varied = squares[squares > 0]
    some = varied[:: len(varied) // _SAMPLED_COLUMNS + 1]
    return bool(len(varied) and varied.max() > _WILD_COLUMN * np.median(some))


def single_carries_back(dtype: np.dtype[np.generic], values: Array) -> bool:
    """Whether float32 products can turn a Gram matrix's eigenvectors into components."""
    return is_single(dtype) and bool(len(values)) and values[0] < _WIDEST_SPECTRUM * values[-1]
