"""Numbers and column names out of pandas, polars and Arrow objects, importing none of them."""

import sys
from typing import Any

import numpy as np

from .._base.types import Array, Rows

NUMERIC_KINDS = "biufc"


def is_instance(value: object, module: str, *names: str) -> bool:
    """Whether `value` is of one of the named classes of `module`, which is not imported."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def is_sparse(X: object) -> bool:
    """Whether `X` is a SciPy sparse array or matrix."""
    return type(X) is not np.ndarray and is_instance(X, "scipy.sparse", "sparray", "spmatrix")


def feature_names(X: Any, width: int) -> Array | None:
    """The names of the `width` columns of `X`, if it is a frame whose names are all strings."""
    if type(X) is np.ndarray or not hasattr(X, "columns"):
        return None
    names = list(X.column_names if is_instance(X, "pyarrow", "Table", "RecordBatch") else X.columns)
    textual = sum(isinstance(name, str) for name in names)
    if 0 < textual < len(names):
        raise TypeError(
            "The column names mix strings with other types. "
            "Make them all strings: X.columns = X.columns.astype(str)."
        )
    # One column of lists has a single name for many features.
    return np.array(names, dtype=object) if textual == width else None


def frame_values(X: Any) -> Rows | None:
    """The numbers in a frame or series, with NaN for its gaps; None if `X` is neither."""
    if is_instance(X, "pandas", "DataFrame"):
        return _pandas_frame(X)
    if is_instance(X, "pandas", "Series"):
        return _pandas_column(X)
    if is_instance(X, "polars", "DataFrame"):
        return _polars_frame(X)
    if is_instance(X, "polars", "Series"):
        return _polars_column(X)
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        names = X.column_names
        return _side_by_side(names, list(map(_arrow_column, names, X.columns)))
    if is_instance(X, "polars", "LazyFrame"):
        raise TypeError("A polars LazyFrame has no values yet. Call collect() on it first.")
    return None


def object_values(cells: Array, where: str = "X") -> Array:
    """Numbers from an array of Python objects. A column of lists gives one row for each."""
    is_column = cells.shape[1:] in ((), (1,))
    if (
        cells.ndim
        and is_column
        and any(isinstance(c, list | tuple | np.ndarray) for c in cells.flat)
    ):
        return _stack(cells.ravel(), where)
    types = set(map(type, cells.flat))
    if any(issubclass(kind, str | bytes) for kind in types):
        raise ValueError(f"{where} holds text, not numbers. Drop it or encode it first.")
    if (pandas := sys.modules.get("pandas")) and type(pandas.NA) in types:
        cells = np.where(pandas.isna(cells), np.nan, cells)
    is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in types)
    try:
        return cells.astype(np.complex128 if is_complex else np.float64)
    except TypeError as error:
        raise TypeError(f"{where} holds something that is not a number: {error}") from error


def _stack(lists: Array, where: str) -> Array:
    lengths = [len(row) if isinstance(row, list | tuple | np.ndarray) else -1 for row in lists]
    _check_lengths(np.array(lengths), where)
    rows = np.array(lists.tolist())
    return rows if rows.dtype.kind in NUMERIC_KINDS else object_values(rows.astype(object), where)


def _check_lengths(lengths: Array, where: str) -> None:
    """Refuse lists of unequal `lengths`, in which -1 stands for a row without a list."""
    if (absent := np.flatnonzero(lengths < 0)).size:
        raise ValueError(f"{where} holds lists, but has none in row {absent[0]}.")
    if (odd := np.flatnonzero(lengths != lengths[0])).size:
        raise ValueError(
            f"{where} holds lists of unequal length: {lengths[0]} in row 0 "
            f"and {lengths[odd[0]]} in row {odd[0]}."
        )


def _side_by_side(names: list[Any], columns: list[Array]) -> Array:
    for name, column in zip(names, columns, strict=True):
        if column.ndim > 1:
            if len(columns) == 1:
                return column
            raise ValueError(f"Column {name!r} holds lists, so it must be the only column given.")
    return np.array(columns).T


def _not_numeric(name: Any, kind: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {kind} values, not numbers. Drop it or encode it first."
    )


def _column_numbers(name: Any, values: Array) -> Array:
    if values.dtype.kind in NUMERIC_KINDS:
        return values
    return object_values(values.astype(object, copy=False), f"Column {name!r}")


def _arrow_column(name: str, column: Any) -> Array:
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind in "mM":
        raise _not_numeric(name, column.type)
    return _column_numbers(name, values)


def _pandas_frame(frame: Any) -> Rows:
    types = set(frame.dtypes)
    if all(isinstance(kind, np.dtype) and kind.kind in NUMERIC_KINDS for kind in types):
        return frame.to_numpy(dtype=np.result_type(*types) if types else np.float64)
    if all(is_instance(kind, "pandas", "SparseDtype") and kind.fill_value == 0 for kind in types):
        return frame.sparse.to_coo()
    return _side_by_side(list(frame), [_pandas_column(column) for _, column in frame.items()])


def _pandas_column(column: Any) -> Array:
    kind = getattr(column.dtype, "numpy_dtype", column.dtype)  # Nullable and Arrow types have one.
    if isinstance(kind, np.dtype) and kind.kind in NUMERIC_KINDS:
        if column.hasnans:
            floats = kind if kind.kind in "fc" else np.float64
            return np.asarray(column.to_numpy(floats, na_value=np.nan))
        return np.asarray(column.to_numpy(kind))
    if column.dtype.kind in "mM":
        raise _not_numeric(column.name, column.dtype)
    return _column_numbers(column.name, column.to_numpy())


def _polars_frame(frame: Any) -> Array:
    if all(kind.is_float() or kind.is_integer() for kind in frame.dtypes):
        return np.asarray(frame.to_numpy())
    return _side_by_side(frame.columns, [_polars_column(column) for column in frame])


def _polars_column(column: Any) -> Array:
    polars = sys.modules["polars"]
    if column.dtype in (polars.List, polars.Array):
        lists = column.list if column.dtype == polars.List else column.arr
        lengths = lists.len().cast(polars.Int64).fill_null(-1).to_numpy()
        if not lengths.size:
            return np.empty((0, getattr(column.dtype, "size", 0)))
        _check_lengths(lengths, f"Column {column.name!r}")
        shape = (len(column), int(lengths[0]))
        return _polars_column(column.reshape((-1,))).reshape(shape) if shape[1] else np.empty(shape)
    if column.dtype in (polars.Boolean, polars.Decimal, polars.Null):
        column = column.cast(polars.Float64)
    if not column.dtype.is_numeric():
        raise _not_numeric(column.name, column.dtype)
    return np.asarray(column.to_numpy())
