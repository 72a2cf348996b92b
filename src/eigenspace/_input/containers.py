"""The cells of an array of any library, with the meaning that its own library gives them."""

import sys
from typing import Any

import numpy as np

from .._base.types import BFLOAT16, Array, Rows


def is_instance(value: object, module: str, *names: str) -> bool:
    """Whether `value` is of one of the named classes of `module`, which is not imported."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n) for n in names))


def is_sparse(X: object) -> bool:
    """Whether `X` is a SciPy sparse array or matrix."""
    return type(X) is not np.ndarray and is_instance(X, "scipy.sparse", "sparray", "spmatrix")


def cells_of(X: Any, bfloat16: bool = False) -> Array:
    """`X` as a plain array, in place if it can be. Masked cells become gaps.

    Types that NumPy lacks become float32, unless `bfloat16` asks for that one as `BFLOAT16`.
    """
    if is_instance(X, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if X.dtype == torch.bfloat16:
            X = X.detach().resolve_neg().view(torch.int16).numpy(force=True).view(BFLOAT16)
        else:
            X = (X.float() if X.is_floating_point() and X.itemsize == 1 else X).numpy(force=True)
    array = np.asarray(X)
    if array.dtype.type.__module__ == "ml_dtypes":
        array = array.view(BFLOAT16) if array.dtype.name == "bfloat16" else array.astype(np.float32)
    if hasattr(X, "mask") and (mask := np.ma.getmask(X)).dtype == bool and mask.any():
        return _with_gaps(widened(array), mask)
    return array if bfloat16 else widened(array)


def widened(array: Array) -> Array:
    """`array`, or its values as float32 if it is `BFLOAT16`, which is their upper half."""
    if array.dtype != BFLOAT16:
        return array
    return np.asarray(np.left_shift(array.view(np.uint16), 16, dtype=np.uint32)).view(np.float32)


def _with_gaps(values: Array, gaps: Array) -> Array:
    """A copy of `values` that is NaN, NaT or None wherever `gaps` is true."""
    kind = values.dtype.kind
    values = values.astype(values.dtype if kind in "fcmM" else float if kind in "biu" else object)
    values[gaps] = None  # NumPy stores it as the gap of each of these types.
    return values


def zeros_and_ones(flags: Array) -> Array:
    """Booleans as bytes. NumPy takes any byte but 0 as True, and Pillow writes 255."""
    values = flags.view(np.uint8)
    return values if values.max(initial=0) <= 1 else np.minimum(values, 1)


def compressed(X: Rows) -> Rows:
    """A 2-D sparse `X` as a CSR or CSC array with each cell stored once, in order."""
    from scipy.sparse import csc_array, csr_array

    X = X if X.format in ("csr", "csc") else X.tocsr()
    # A new object on the same buffers: the flags that SciPy cached on `X` may be out of date.
    X = (csr_array if X.format == "csr" else csc_array)((X.data, X.indices, X.indptr), X.shape)
    largest = X.indices.view(f"u{X.indices.itemsize}").max(initial=0)  # Negative ones become huge.
    if (X.nnz and largest >= X.shape[X.format == "csr"]) or (np.diff(X.indptr) < 0).any():
        raise ValueError("The sparse matrix is damaged: it has an index outside its shape.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if X.dtype.kind == "b":
        X.data = zeros_and_ones(X.data)
    return X
