"""Turning what users pass into rows that kernels read in place, or into a clear error."""

from typing import Any

import numpy as np

from .._base.threads import spans
from .._base.types import Array, Rows
from .frames import NUMERIC_KINDS, frame_values, is_sparse, object_values

# Cells looked at in one go when searching for a NaN: a few megabytes of work space.
_SCAN_CELLS = 2**20
_INFINITY_BITS = np.float64(np.inf).view(np.uint64)


class MissingValueError(ValueError):
    """The input has a NaN. Callers that can fill gaps catch this to say how."""


def read_rows(
    X: Any,
    *,
    sparse: bool = False,
    on_disk: bool = False,
    allow_complex: bool = False,
    min_rows: int = 1,
) -> Rows:
    """`X` as a 2-D numeric array, without a copy where it already is one.

    Masked cells, `pd.NA` and nulls become NaN. Values are not scanned: kernels notice a NaN
    as they go, and then call `raise_not_finite`.

    With `sparse`, SciPy input is returned as CSR or CSC; otherwise it is refused. With
    `on_disk`, an HDF5 or Zarr array is returned unread; otherwise it is loaded.
    """
    if type(X) is not np.ndarray or X.dtype.kind not in "fiu":
        X = _read_other(X, sparse, on_disk, allow_complex)
    shape = X.shape
    if len(shape) != 2 or shape[0] < min_rows or not shape[1]:
        raise _shape_error(shape, min_rows)
    return X


def read_numbers(X: Any, name: str = "X") -> Array:
    """Anything array-like as a numeric array of any shape, with NaN for its gaps."""
    if (values := frame_values(X)) is not None:
        X = values.toarray() if is_sparse(values) else values
    elif isinstance(X, list | tuple) and any(hasattr(row, "mask") for row in X):
        X = np.ma.array(X)
    if hasattr(X, "mask") and np.ma.is_masked(X):
        X = X.astype(X.dtype if X.dtype.kind in "fcO" else np.float64).filled(np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind in "OSUT":
        return object_values(array.astype(object, copy=False), name)
    if array.dtype.kind not in NUMERIC_KINDS:
        raise ValueError(f"{name} holds {array.dtype} values, not numbers.")
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def is_on_disk(X: Any) -> bool:
    """Whether `X` stores numbers and gives slices of them, but cannot compute (HDF5, Zarr)."""
    return (
        not hasattr(X, "__array_ufunc__")
        and isinstance(getattr(X, "dtype", None), np.dtype)
        and hasattr(X, "shape")
        and hasattr(X, "__getitem__")
        and not is_sparse(X)
    )


def _read_other(X: Any, sparse: bool, on_disk: bool, allow_complex: bool) -> Rows:
    if (values := frame_values(X)) is not None:
        X = values.toarray() if is_sparse(values) and not sparse else values
    if is_sparse(X):
        if not sparse:
            raise TypeError("Sparse input is not supported here. Make it dense with X.toarray().")
        X = _compressed(X)
    elif not (on_disk and is_on_disk(X) and X.dtype.kind in NUMERIC_KINDS):
        X = read_numbers(X)
    if X.dtype.kind == "c" and not (allow_complex and isinstance(X, np.ndarray)):
        limit = " in sparse or on-disk arrays: pass a NumPy array" if allow_complex else " here"
        raise ValueError(f"Complex data not supported{limit}.")
    return X


def _compressed(X: Rows) -> Rows:
    """`X` as CSR or CSC with each cell stored once, as sums of squares need."""
    if X.ndim != 2:
        raise _shape_error(X.shape, 0)
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _shape_error(shape: tuple[int, ...], min_rows: int) -> ValueError:
    if len(shape) > 2:
        return ValueError(
            f"Expected a 2-D array, one row for each sample, but X has shape {shape}. "
            "Reshape your data with X.reshape(len(X), -1)."
        )
    if len(shape) < 2:
        return ValueError(
            f"Expected a 2-D array, one row for each sample, but X has shape {shape}. Reshape "
            "your data with X.reshape(1, -1) for one sample, or X.reshape(-1, 1) for one feature."
        )
    if shape[0] < min_rows:
        return ValueError(
            f"X has {shape[0]} sample(s) (shape={shape}) while a minimum of {min_rows} is required."
        )
    return ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def raise_not_finite(
    X: Rows, *, allow_nan: bool = False, first_row: int = 0, name: str = "X"
) -> None:
    """Raise a `ValueError` that locates the first NaN or infinity in `X`, if there is one."""
    if X.dtype.kind not in "fc":
        return

    def is_bad(values: Array) -> Array:
        return np.asarray(np.isinf(values) if allow_nan else ~np.isfinite(values))

    if is_sparse(X):
        if (stored := np.flatnonzero(is_bad(X.data))).size:
            major, minor = np.searchsorted(X.indptr, stored, side="right") - 1, X.indices[stored]
            rows, columns = (major, minor) if X.format == "csr" else (minor, major)
            first = np.lexsort((columns, rows))[0]
            raise _not_finite(name, X.data[stored[first]], first_row + rows[first], columns[first])
        return
    for span in spans(0, X.shape[0], max(1, _SCAN_CELLS // X.shape[1])):
        block = np.asarray(X[span])
        if (bad := is_bad(block)).any():
            row, column = divmod(int(bad.argmax()), X.shape[1])
            raise _not_finite(name, block[row, column], first_row + span.start + row, column)


def _not_finite(name: str, value: complex, row: int, column: int) -> ValueError:
    if np.isnan(value):
        return MissingValueError(f"{name} contains NaN at row {row}, column {column}.")
    return ValueError(f"{name} contains infinity at row {row}, column {column}.")


def read_weights(sample_weight: Any, rows: int, *, allow_all_zero: bool = False) -> Array | None:
    """`sample_weight` as `rows` finite, non-negative float64 numbers. None stays None."""
    if sample_weight is None:
        return None
    weights = read_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,) or weights.dtype.kind == "c":
        raise ValueError(
            f"sample_weight must be one real number for each of the {rows} rows, "
            f"but has shape {weights.shape} and type {weights.dtype}."
        )
    weights = np.ascontiguousarray(weights, dtype=np.float64)
    # One pass for the usual case: read as integers, only valid weights are below infinity.
    largest = weights.view(np.uint64).max(initial=0)
    if largest >= _INFINITY_BITS and not (valid := (weights >= 0) & (weights < np.inf)).all():
        row = valid.argmin()
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row {row}."
        )
    if not (allow_all_zero or 0 < largest < _INFINITY_BITS or weights.any()):
        raise ValueError("sample_weight is zero for every row: at least one must be positive.")
    return weights
