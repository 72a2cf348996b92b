"""Dask arrays and data frames: moments per block merged in a tree, and lazy row-wise results.

Dask runs a task on each of a worker's threads, so every task here uses one thread.
"""

import contextlib
import copy
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.memory import describe_bytes, require_memory
from .._base.types import Array, Rows
from .._input.arrays import raise_not_finite, read_rows, read_weights
from .._input.frames import feature_names, is_instance, is_sparse
from .._input.output import as_frame
from .._matrix.moments import Moments
from ._model.model import result_type
from ._stream.stream import moments_of

# The d × d matrices alive at once in a merge (two in, one out, one temporary) or in the solver.
_MATRICES = 4


class _Part(NamedTuple):
    """The summary of some blocks."""

    moments: Moments
    dtype: np.dtype[Any]


def is_dask(X: object) -> bool:
    """Whether `X` is a Dask array, data frame or series."""
    return (
        type(X) is not np.ndarray
        and hasattr(type(X), "__dask_graph__")
        and hasattr(X, "to_delayed")
    )


def _is_array(X: object) -> bool:
    return is_instance(X, "dask.array", "Array")


def _check_shape(X: Any) -> None:
    if _is_array(X) and X.ndim != 2:
        raise ValueError(f"Expected a 2-D Dask array, but X has shape {X.shape}.")


def known_columns(X: Any) -> tuple[int | None, Array | None]:
    """The number of features and their names, so far as they are known without reading `X`."""
    _check_shape(X)
    if _is_array(X):
        return None if math.isnan(X.shape[1]) else X.shape[1], None
    if X.ndim == 1 or (len(X.columns) == 1 and X.dtypes.iloc[0].kind == "O"):
        return None, None  # Lists, of a length that only the data tells.
    return len(X.columns), feature_names(X, len(X.columns))


def distributed_moments(
    X: Any, sample_weight: Any, progress: bool
) -> tuple[Moments, np.dtype[Any], Array | None]:
    """The moments of `X`, the type of the model that they give, and the column names."""
    from dask.delayed import delayed

    width, names = known_columns(X)
    if width is not None:
        _require_room(width)
    if _is_array(X):
        # One layer has nothing to fuse, and optimising it loses persisted blocks in Dask 2025.1.
        bands, sizes = X.to_delayed(len(X.dask.layers) > 1).tolist(), X.chunks[0]
    else:
        bands, sizes = [[part] for part in X.to_delayed()], (math.nan,) * X.npartitions
    starts = itertools.accumulate(sizes[:-1], initial=0)
    weights = _split_weights(sample_weight, sizes)

    summarize, merge = delayed(_summarize), delayed(_merge)
    parts = [
        summarize(number, start, weight, *band)
        for number, (band, weight, start) in enumerate(zip(bands, weights, starts, strict=True))
    ]
    while len(parts) > 1:
        parts = [merge(*parts[at : at + 2]) for at in range(0, len(parts), 2)]
    if (total := _compute(parts[0], progress)) is None:
        raise ValueError("X has no rows, or sample_weight is zero for all of them: n_samples=0.")
    return total.moments, total.dtype, names


def _client() -> Any:
    """The `distributed` client that Dask computes on, if there is one."""
    with contextlib.suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


def _compute(task: Any, progress: bool) -> Any:
    if not progress:
        return task.compute()
    if client := _client():
        future = client.compute(task)
        sys.modules["distributed"].progress(future)
        return future.result()
    from tqdm.dask import TqdmCallback

    with TqdmCallback(desc="Fitting"):
        return task.compute()


def _require_room(width: int) -> None:
    size = _MATRICES * 8 * width**2
    purpose = f"A Dask fit of {width:,} columns, which goes through their covariance,"
    advice = "Select fewer columns, or fit on a memory map or a sparse array."
    require_memory(size, purpose, advice)
    workers = client.scheduler_info()["workers"].values() if (client := _client()) else ()
    limit = min((worker["memory_limit"] or math.inf for worker in workers), default=math.inf)
    if size > limit:
        raise MemoryError(
            f"{purpose} needs {describe_bytes(size)} on each worker, "
            f"but one has {describe_bytes(limit)}. {advice}"
        )


def _split_weights(weights: Any, sizes: tuple[float, ...]) -> list[Any]:
    """The weights of each band of rows, given the `sizes` of the bands (NaN where unknown)."""
    if weights is None or np.isscalar(weights):
        return [weights] * len(sizes)
    known = not math.isnan(sum(sizes))
    if not is_dask(weights):
        if not known:
            raise ValueError(
                "The chunk sizes of X are unknown, so sample_weight must be a Dask array or "
                "series with the same chunks."
            )
        weights = read_weights(weights, int(sum(sizes)))
        return np.split(weights, np.cumsum(sizes[:-1], dtype=np.int64))
    if known and _is_array(weights) and weights.shape == (sum(sizes),):
        weights = weights.rechunk((sizes,))
    if weights.ndim != 1 or weights.npartitions != len(sizes):
        raise ValueError(
            f"sample_weight must be 1-D and split like the rows of X, into {len(sizes)} chunks."
        )
    return list(weights.to_delayed())


def _read_band(blocks: Sequence[Any]) -> Rows:
    """The rows of blocks that lie side by side."""
    blocks = [block for block in blocks if block.shape[1:] != (0,)] or blocks
    # The arrays of the `sparse` package, which Dask suggests for sparse blocks, convert so.
    blocks = [b.tocsr() if type(b).__module__.startswith("sparse.") else b for b in blocks]
    parts = [read_rows(block, sparse=True, allow_complex=True) for block in blocks]
    if len(parts) == 1:
        return parts[0]
    if any(map(is_sparse, parts)):
        import scipy.sparse

        return scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in parts], "csr")
    return np.hstack(parts)


def _summarize(number: int, start: float, weights: Any, *blocks: Any) -> _Part | None:
    if not blocks[0].shape[0]:
        return None
    X = _read_band(blocks)
    weights = read_weights(weights, X.shape[0], allow_all_zero=True)
    if weights is not None and not weights.any():
        return None
    try:
        return _Part(moments_of(X, weights, n_jobs=1), X.dtype)
    except ValueError as error:
        if math.isnan(start):
            raise ValueError(f"In block {number}: {error}") from None
        raise_not_finite(X, first_row=int(start))
        raise


def _merge(first: _Part | None, second: _Part | None = None) -> _Part | None:
    if first is None or second is None:
        return first or second
    if (left := len(first.moments.mean)) != (right := len(second.moments.mean)):
        raise ValueError(f"Some blocks of X have {left} features and others {right}.")
    return _Part(first.moments.merge(second.moments), result_type(first.dtype, second.dtype))


class _RowMap:
    """A function of rows, with the shape and type of its results, to be applied to blocks."""

    def __init__(self, function: Callable[[Rows], Array], width: int, dtype: Any) -> None:
        self.function = copy.deepcopy(function)  # The model may change before the tasks run.
        self.width = width
        self.empty = function(np.zeros((1, width), dtype))[:0]

    def __call__(self, blocks: Any) -> Array:
        blocks = blocks if isinstance(blocks, list) else [blocks]
        if not blocks[0].shape[0]:
            return self.empty
        X = _read_band(blocks)
        if X.shape[1] != self.width:
            raise ValueError(f"X has {X.shape[1]} features, but the model takes {self.width}.")
        return self.function(X).astype(self.empty.dtype, copy=False)


def _apply(blocks: Any, row_map: _RowMap) -> Array:
    return row_map(blocks)


def _apply_as_frame(part: Any, row_map: _RowMap, columns: Array) -> Any:
    return as_frame("pandas", row_map(part), columns, part)


def map_rows(
    X: Any, function: Callable[[Rows], Array], width: int, columns: Array | None = None
) -> Any:
    """`function` of each band of rows, lazily: a Dask array, or a frame with these `columns`."""
    from dask.array.blockwise import blockwise
    from dask.delayed import delayed

    if _is_array(X):
        dtype = X.dtype
    else:
        types = set(X.dtypes) if X.ndim == 2 else {X.dtype}
        plain = all(isinstance(kind, np.dtype) and kind.kind != "O" for kind in types)
        dtype = np.result_type(*types) if plain else np.float64
    row_map = _RowMap(function, width, dtype)
    empty = row_map.empty

    if not _is_array(X):
        if columns is None:
            return X.map_partitions(_apply, row_map, meta=empty)
        meta = as_frame("pandas", empty, columns, X._meta)
        return X.map_partitions(_apply_as_frame, row_map, columns, meta=meta)
    # One task holds the model, so each worker gets it once. Dask 2025.1 allows that only here.
    shared = delayed(row_map)
    new_axes = dict(zip("k", empty.shape[1:], strict=False))
    result = blockwise(  # type: ignore[no-untyped-call]
        _apply, "ik"[: empty.ndim], X, "ij", shared, None, new_axes=new_axes, meta=empty
    )
    return result if columns is None else result.to_dask_dataframe(columns=list(columns))
