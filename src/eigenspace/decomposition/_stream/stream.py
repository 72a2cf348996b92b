"""Rows that arrive in batches, held as compactly as exactness allows."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..._base.arguments import check_integer, check_number
from ..._base.estimator import not_fitted
from ..._base.memory import require_memory
from ..._base.types import Array, Rows, Tick
from ..._input.arrays import raise_not_finite, read_weights
from ..._input.frames import is_sparse
from ..._matrix.columns import measure_columns
from ..._matrix.moments import Moments, accumulate
from .._model.model import check_saved, result_type

T = TypeVar("T")

# Starting a pass and merging its moments goes over d² numbers several times, which takes as long
# as multiplying a thousand rows. So batches wait until there are this many rows for each column,
# and this many in all, or until they hold this many bytes or are this many.
_ROWS_PER_COLUMN, _LEAST_ROWS = 24, 512
_MOST_HELD_BYTES, _MOST_HELD_BATCHES = 12 * 2**20, 512
# Squares of values up to this can be summed over any number of rows without overflow.
_LARGEST_VALUE = 1e135
_CSR_PARTS = ("data", "indices", "indptr")


class Lazy(Generic[T]):
    """A value that is computed once, by the first thread to ask for it."""

    def __init__(self, compute: Callable[[], T], value: T | None = None) -> None:
        self._compute = compute
        self._lock = threading.Lock()
        self.value = value

    def get(self) -> T:
        if self.value is None:
            with self._lock:
                if self.value is None:
                    self.value = self._compute()
        return self.value

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._compute, self.value)


class Batch(NamedTuple):
    rows: Rows
    weights: Array | None


@dataclass(frozen=True)
class Stream:
    """Everything seen so far: the moments of some rows, and copies of the others.

    Rows are held while they are smaller than a d × d matrix, or too few to be worth a merge.
    A stream never changes, so readers need no lock and a failed update leaves no trace.
    """

    width: int
    dtype: np.dtype[Any]  # Of the model that these rows give.
    count: int = 0
    weight: float = 0.0
    folded: Moments | None = None
    held: tuple[Batch, ...] = ()
    held_cells: int = 0

    @classmethod
    def of_moments(cls, moments: Moments, dtype: np.dtype[Any]) -> Self:
        return cls(len(moments.mean), result_type(dtype), moments.count, moments.weight, moments)

    @classmethod
    def of_rows(
        cls, X: Rows, weights: Array | None, n_jobs: int | None, tick: Tick | None = None
    ) -> Self:
        n, d = X.shape
        empty = cls(d, result_type(X.dtype))
        if not n or (weights is not None and not weights.any()):
            return empty
        if _worth_a_merge(n, d, _cells(X) * X.dtype.itemsize) and _cells(X) >= d * d:
            return cls.of_moments(moments_of(X, weights, n_jobs, tick), X.dtype)
        batch = _own(X, weights)
        if tick:
            tick(n)
        count = batch.rows.shape[0]
        weight = float(count if weights is None else weights.sum())
        return replace(
            empty, count=count, weight=weight, held=(batch,), held_cells=_cells(batch.rows)
        )

    def merge(self, other: "Stream", n_jobs: int | None) -> "Stream":
        """The stream of the rows of both."""
        if not (self.count and other.count):
            return self if self.count else other
        both = Stream(
            self.width,
            result_type(self.dtype, other.dtype),
            self.count + other.count,
            self.weight + other.weight,
            _merge(self.folded, other.folded),
            self.held + other.held,
            self.held_cells + other.held_cells,
        )
        held_rows = both.count - (both.folded.count if both.folded else 0)
        held_bytes = both.held_cells * both.held[-1].rows.dtype.itemsize if both.held else 0
        ready = _worth_a_merge(held_rows, both.width, held_bytes)
        if (ready or len(both.held) >= _MOST_HELD_BATCHES) and (
            both.folded or both.held_cells >= both.width**2
        ):
            return Stream.of_moments(both.moments(n_jobs), both.dtype)
        return both

    def held_rows(self) -> Batch:
        """The rows that are not in `folded`, as one batch."""
        if not self.held:
            raise not_fitted("No row with a positive weight has been seen: n_samples=0.")
        if len(self.held) == 1:
            return self.held[0]
        weights = None
        if any(batch.weights is not None for batch in self.held):
            weights = np.concatenate(
                [np.ones(X.shape[0]) if w is None else w for X, w in self.held]
            )
        return Batch(_stack([batch.rows for batch in self.held]), weights)

    def moments(self, n_jobs: int | None) -> Moments:
        """The moments of all the rows."""
        if self.folded and not self.held:
            return self.folded
        held = moments_of(*self.held_rows(), n_jobs)
        return self.folded.merge(held) if self.folded else held

    def column_moments(self) -> tuple[Array, Array]:
        """The mean of each column and its variance with `ddof=0`, without a d × d matrix."""
        if self.folded:
            moments = self.moments(None)
            return moments.mean.copy(), moments.scatter.diagonal().real / moments.weight
        columns = measure_columns(*self.held_rows(), None)
        return columns.mean, columns.squares / columns.weight

    def state(self) -> dict[str, Any]:
        """Arrays for a saved model: the moments, or the rows if those are smaller."""
        state: dict[str, Any] = {"dtype": self.dtype.name, "moments": None, "rows": None}
        if self.folded or self.held_cells >= self.width**2:
            moments = self.moments(None)
            state["moments"] = {**vars(moments), "scatter": np.tril(moments.scatter)}
        elif self.held:
            X, state["weights"] = self.held_rows()
            sparse = is_sparse(X)
            state["rows"] = {key: getattr(X, key) for key in _CSR_PARTS} if sparse else X
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any], width: int) -> "Stream":
        if state["dtype"] not in ("float32", "float64", "complex64", "complex128"):
            raise ValueError(f"The saved dtype {state['dtype']!r} is not that of a model.")
        dtype = np.dtype(state["dtype"])
        if state["moments"] is not None:
            return cls.of_moments(_restore_moments(state["moments"], width), dtype)
        if (X := state["rows"]) is None:
            return cls(width, dtype)
        if isinstance(X, dict):
            X = _restore_sparse(X, width)
        else:
            check_saved("rows", X, (None, width), "biufc")
        weights = read_weights(state["weights"], X.shape[0])
        return replace(cls.of_rows(X, weights, None), dtype=dtype)


def moments_of(
    X: Rows, weights: Array | None, n_jobs: int | None, tick: Tick | None = None
) -> Moments:
    """The moments of rows that will not be read again.

    The products are in double precision, since no second pass can mend a small eigenvalue.
    """
    return accumulate(X, weights, double=True, n_jobs=n_jobs, tick=tick)


def _worth_a_merge(rows: int, d: int, size: int) -> bool:
    return rows >= _LEAST_ROWS and (rows >= _ROWS_PER_COLUMN * d or size >= _MOST_HELD_BYTES)


def _merge(first: Moments | None, second: Moments | None) -> Moments | None:
    return first.merge(second) if first and second else first or second


def _cells(X: Rows) -> int:
    """The numbers that holding `X` takes."""
    return int(X.nnz + X.shape[0] if is_sparse(X) else X.shape[0] * X.shape[1])


def _own(X: Rows, weights: Array | None) -> Batch:
    """A copy of the rows of positive weight, checked now so that they cannot fail later."""
    require_memory(
        _cells(X) * X.dtype.itemsize,
        f"Holding {X.shape[0]:,} rows of {X.shape[1]:,} columns",
        "PCA reads wide data in place.",
    )
    X = X.tocsr(copy=True) if is_sparse(X) else np.array(X[:], order="C")
    if X.dtype.kind in "fc" and not _in_range(X.data if is_sparse(X) else X):
        raise_not_finite(X)
        raise ValueError(f"X has values over {_LARGEST_VALUE:g}, whose squares overflow. Rescale.")
    if weights is None:
        return Batch(X, None)
    kept = np.flatnonzero(weights)
    return Batch(X if len(kept) == len(weights) else X[kept], weights[kept])


def _in_range(values: Array) -> bool:
    parts = values.view(values.real.dtype)
    low, high = float(parts.min(initial=0)), float(parts.max(initial=0))
    return low > -_LARGEST_VALUE and high < _LARGEST_VALUE


def _stack(blocks: list[Rows]) -> Rows:
    if any(map(is_sparse, blocks)) and all(block.dtype.kind != "c" for block in blocks):
        import scipy.sparse

        # SciPy has no sparse float16.
        dtype = functools.reduce(np.promote_types, (block.dtype for block in blocks), np.dtype("f"))
        return scipy.sparse.vstack([scipy.sparse.csr_array(b.astype(dtype)) for b in blocks], "csr")
    return np.concatenate([block.toarray() if is_sparse(block) else block for block in blocks])


def _restore_sparse(parts: dict[str, Any], width: int) -> Rows:
    import scipy.sparse

    for key in _CSR_PARTS:
        check_saved(key, parts[key], (None,), "biuf" if key == "data" else "i")
    data, indices, indptr = (parts[key] for key in _CSR_PARTS)
    X = scipy.sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, width))
    X.check_format()
    return X


def _restore_moments(state: dict[str, Any], width: int) -> Moments:
    check_saved("mean", state["mean"], (width,), "fc")
    check_saved("scatter", state["scatter"], (width, width), state["mean"].dtype.kind)
    double = np.promote_types(state["mean"].dtype, np.float64)
    return Moments(
        count=check_integer("The saved count", state["count"]),
        weight=check_number("The saved weight", state["weight"]),
        mean=state["mean"].astype(double, copy=False),
        scatter=state["scatter"].astype(double, copy=False),
        epsilon=check_number("The saved epsilon", state["epsilon"]),
        input_epsilon=check_number("The saved input_epsilon", state["input_epsilon"]),
    )
