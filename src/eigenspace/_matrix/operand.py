"""A matrix with the shifts and scales that kernels apply as they read it."""

from typing import Any, NamedTuple

import numpy as np

from .._base.threads import spans
from .._base.types import Array, Rows

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
EPSILON32, EPSILON64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)

# The types that kernels read in place.
NATIVE = frozenset([FLOAT64, FLOAT32, np.dtype(np.float16), np.dtype(np.uint8)])
# Values of any other type that one thread converts at a time: at most 8 MB as float64.
CONVERTED_CELLS = 2**20
# Bytes read from an HDF5 or Zarr array at a time, unless one row of its chunks is larger.
_DISK_BYTES = 16 * 2**20

_EVERY = slice(None)


def input_epsilon(dtype: np.dtype[Any]) -> float:
    """The relative rounding of the data itself; 0 for integers."""
    return max(float(np.finfo(dtype).eps), EPSILON64) if dtype.kind in "fc" else 0.0


def is_single(dtype: np.dtype[Any]) -> bool:
    """Whether float32 holds values of this floating type exactly."""
    return dtype.char in "efF"


def working_type(dtype: np.dtype[Any], single: bool) -> np.dtype[Any]:
    """The type of the products: real or complex as `dtype` is, in the given precision."""
    if dtype.kind == "c":
        return np.dtype(np.complex64 if single else np.complex128)
    return FLOAT32 if single else FLOAT64


def disk_spans(X: Rows) -> list[slice]:
    """Runs of rows of an on-disk array, in whole chunks so that none is decoded twice."""
    unit = (getattr(X, "chunks", None) or (1,))[0]
    rows = _DISK_BYTES // (X.shape[1] * X.dtype.itemsize)
    return spans(0, X.shape[0], max(1, rows // unit) * unit)


class _Transposed:
    """The transpose of an on-disk array, which has none of its own."""

    def __init__(self, stored: Rows) -> None:
        self.T, self.shape, self.dtype = stored, stored.shape[::-1], stored.dtype

    def __getitem__(self, index: tuple[slice, slice]) -> Array:
        return np.asarray(self.T[index[::-1]]).T


def _cast(vector: Array | None, dtype: Any) -> Array | None:
    return None if vector is None else np.ascontiguousarray(vector, dtype)


def _cut(vector: Array | None, span: slice) -> Array | None:
    return None if vector is None else vector[span]


class Operand(NamedTuple):
    """`(values - shift) * column_scale * row_scale`, with at most one of the two shifts."""

    values: Rows
    column_shift: Array | None = None
    column_scale: Array | None = None
    row_shift: Array | None = None
    row_scale: Array | None = None

    @property
    def T(self) -> "Operand":
        values = self.values
        turned = values.T if isinstance(values, np.ndarray | _Transposed) else _Transposed(values)
        return Operand(turned, self.row_shift, self.row_scale, self.column_shift, self.column_scale)

    @property
    def in_place(self) -> bool:
        """Whether kernels read the values as they are."""
        return isinstance(self.values, np.ndarray) and self.values.dtype in NATIVE

    def block(self, rows: slice, columns: slice = _EVERY) -> "Operand":
        """That part of it, in memory."""
        return Operand(
            np.asarray(self.values[rows, columns]),
            _cut(self.column_shift, columns),
            _cut(self.column_scale, columns),
            _cut(self.row_shift, rows),
            _cut(self.row_scale, rows),
        )

    def ready(self, dtype: np.dtype[Any]) -> "Operand":
        """As a kernel takes it for products in `dtype`; a complex column becomes two real ones."""
        if dtype.kind == "c":
            return self._as_real(dtype)
        values = self.values
        return Operand(
            values if values.dtype in NATIVE else values.astype(dtype),
            _cast(self.column_shift, dtype),
            _cast(self.column_scale, dtype),
            _cast(self.row_shift, dtype),
            _cast(self.row_scale, dtype),
        )

    def _as_real(self, dtype: np.dtype[Any]) -> "Operand":
        values, shift, scale = self.values, _cast(self.column_shift, dtype), self.column_scale
        if self.row_shift is not None:
            values = np.subtract(values, self.row_shift[:, None], dtype=dtype, order="C")
        elif values.dtype not in (dtype, np.complex64) or values.strides[1] != values.itemsize:
            values = np.array(values, dtype, order="C")
        real = np.finfo(dtype).dtype
        return Operand(
            values.view(values.real.dtype),
            None if shift is None else shift.view(real),
            None if scale is None else np.repeat(scale, 2),
            row_scale=self.row_scale,
        ).ready(real)

    def dense(self, dtype: np.dtype[Any]) -> Array:
        """A new array of its values, in Fortran order if they are."""
        result: Array = np.array(self.values[:, :], dtype)
        if self.column_shift is not None:
            result -= self.column_shift
        if self.row_shift is not None:
            result -= self.row_shift[:, None]
        if self.column_scale is not None:
            result *= self.column_scale
        if self.row_scale is not None:
            result *= self.row_scale[:, None]
        return result
