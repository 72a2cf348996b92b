"""The cells of an array of any library, with the meaning that its own library gives them."""

import sys
from collections.abc import Iterator
from typing import Any, TypeGuard, TypeVar, cast

import numpy as np

from .._base.execution import is_open
from .._base.memory import require_memory
from .._base.threads import run_tasks, shares, spans, threads_for
from .._base.types import BFLOAT16, CSR, Array, Rows, Sparse
from .._kernels.pca.sparse import is_canonical

T = TypeVar("T")
R = TypeVar("R", bound=Rows)
_DENSE = (np.ndarray, list)
# Cells of dense rows that are made sparse at once.
_DENSE_CELLS = 2**22
# The multiply-adds that `threads_for` counts for checking an index of a sparse matrix.
_INDEX_WORK = 24


def is_instance(value: object, module: str, *names: str) -> bool:
    """Whether `value` is of one of the named classes of `module`, which is not imported."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple([getattr(loaded, n) for n in names]))


def is_sparse(X: object) -> TypeGuard[Sparse]:
    """Whether `X` is a SciPy sparse array or matrix."""
    return type(X) not in _DENSE and is_instance(X, "scipy.sparse", "sparray", "spmatrix")


def by_kind(X: object, *, dense: T, sparse: T) -> T:
    """The entry for `X` in a table with one for each kind of rows, such as the search engines'."""
    return sparse if is_sparse(X) else dense


def cluster_of(X: Any) -> Any:
    """The `distributed` client that would compute `X`, if that is a dense Dask array; or None."""
    if not (is_instance(X, "dask.array", "Array") and isinstance(X._meta, np.ndarray)):
        return None
    from dask.base import get_scheduler

    client = getattr(get_scheduler(collections=[X]), "__self__", None)  # type: ignore[no-untyped-call]
    return client if is_instance(client, "distributed", "Client") else None


def is_foreign(dtype: np.dtype[Any]) -> bool:
    """Whether this is bfloat16, or another type that NumPy lacks."""
    return dtype == BFLOAT16 or dtype.type.__module__ == "ml_dtypes"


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
    if hasattr(X, "mask"):
        mask = np.ma.getmask(X)
        if mask.dtype == bool and mask.any():
            return _with_gaps(widened(array), mask)
    return array if bfloat16 else widened(array)


def widened(array: R) -> R:
    """`array`, or its values as float32 if it is `BFLOAT16`, which is their upper half."""
    if array.dtype != BFLOAT16:
        return array
    bits = np.left_shift(np.asarray(array).view(np.uint16), 16, dtype=np.uint32)
    return cast(R, np.asarray(bits).view(np.float32))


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


def _is_canonical(X: Any, lines: int, length: int) -> bool:
    """Whether one quick pass shows that the indices are in range, in order and distinct."""
    parts = X.indices, X.indptr
    is_plain = all(part.flags.c_contiguous and part.flags.aligned for part in parts)
    if not (is_plain and X.indices.dtype == X.indptr.dtype in (np.int32, np.int64)):
        return False
    threads = threads_for(_INDEX_WORK * len(X.indices)) if is_open() else 1
    sound = []

    def check(part: slice) -> None:
        sound.append(is_canonical(X, part.start, part.stop, length))

    run_tasks(check, shares(lines, threads), threads)
    return all(sound)


def compressed(given: Any) -> Sparse:
    """A 2-D sparse matrix as a CSR or CSC array with each cell stored once, in order."""
    import scipy.sparse

    # A new object on the same buffers: the flags that SciPy cached may be out of date.
    is_csc = given.format == "csc"
    X: Any = scipy.sparse.csc_array(given) if is_csc else scipy.sparse.csr_array(given)
    lines, length = X.shape[:: -1 if is_csc else 1]
    starts = X.indptr
    ends_agree = len(starts) == lines + 1 and starts[0] == 0
    if not (
        ends_agree
        and starts[-1] == len(X.indices) == len(X.data)
        and starts.dtype == X.indices.dtype in (np.int32, np.int64)
        and X.data.dtype.isnative
    ):
        X.check_format(full_check=False)  # It refuses or mends these, but is slow for one row.
    if not _is_canonical(X, lines, length):
        largest = X.indices.view(f"u{X.indices.itemsize}").max(initial=0)  # Negatives become huge.
        if (len(X.data) and largest >= length) or np.count_nonzero(starts[1:] < starts[:-1]):
            raise ValueError("The sparse matrix is damaged: it has an index outside its shape.")
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    if X.dtype.kind == "b":
        X.data = zeros_and_ones(X.data)
    return X  # type: ignore[no-any-return]


def as_dense(rows: Rows) -> Array:
    """Rows of either kind as a NumPy array."""
    if isinstance(rows, np.ndarray):
        return rows
    size = rows.shape[0] * rows.shape[1] * rows.dtype.itemsize
    require_memory(size, "X, made dense,", "Pass fewer rows at a time.")
    return rows.toarray()


def csr_blocks(rows: Rows) -> Iterator[tuple[int, CSR]]:
    """Rows of either kind as `compressed` CSR blocks, each after the number of its first row."""
    from scipy.sparse import csr_array

    if not isinstance(rows, np.ndarray):
        yield 0, compressed(rows).tocsr().astype(rows.dtype, copy=False)
        return
    native = rows.dtype.newbyteorder("=")  # SciPy has no other byte order, and no float16.
    for span in spans(0, max(len(rows), 1), max(1, _DENSE_CELLS // max(rows.shape[1], 1))):
        yield span.start, csr_array(np.asarray(rows[span], "f" if native == "e" else native))
