"""Rows that arrive in batches, held as compactly as exactness allows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..._base.arguments import check_integer, check_number
from ..._base.estimator import not_fitted
from ..._base.execution import advance
from ..._base.memory import require_memory
from ..._base.types import Array
from ..._input.arrays import read_weights
from ..._matrix.base import Matrix
from ..._matrix.local import as_matrix, concatenate
from ..._matrix.moments import Moments
from ..._matrix.operand import result_type
from ..._matrix.sparse import CSR_PARTS
from .._model.model import check_saved

# Starting a pass and merging its moments goes over d² numbers several times, which takes as long
# as multiplying a thousand rows. So batches wait until there are this many rows for each column,
# and this many in all, or until they hold this many bytes or are this many.
_ROWS_PER_COLUMN, _LEAST_ROWS = 24, 512
_MOST_HELD_BYTES, _MOST_HELD_BATCHES = 12 * 2**20, 512
# Squares of values up to this can be summed over any number of rows without overflow.
_LARGEST_VALUE = 1e135


class Batch(NamedTuple):
    rows: Matrix
    weights: Array | None


@dataclass(frozen=True)
class Stream:
    """Everything seen so far: the moments of some rows, and copies of the others.

    Matrix are held while they are smaller than a d × d matrix, or too few to be worth a merge.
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
    def of_rows(cls, X: Matrix, weights: Array | None) -> Self:
        n, d = X.shape
        dtype, cells = result_type(X.dtype), X.cells
        if not n or (weights is not None and not weights.any()):
            return cls(d, dtype)
        if _worth_a_merge(n, d, cells * X.dtype.itemsize) and cells >= d * d:
            return cls.of_moments(moments_of(X, weights), X.dtype)
        batch = _own(X, weights)
        advance(n)
        count = batch.rows.shape[0]
        weight = float(count if weights is None else weights.sum())
        return cls(d, dtype, count, weight, None, (batch,), batch.rows.cells)

    def merge(self, other: "Stream") -> "Stream":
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
            return Stream.of_moments(both.moments(), both.dtype)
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
        return Batch(concatenate([batch.rows for batch in self.held]), weights)

    def moments(self) -> Moments:
        """The moments of all the rows."""
        if self.folded and not self.held:
            return self.folded
        held = moments_of(*self.held_rows())
        return self.folded.merge(held) if self.folded else held

    def column_moments(self) -> tuple[Array, Array]:
        """The mean of each column and its variance with `ddof=0`, without a d × d matrix."""
        if self.folded:
            moments = self.moments()
            return moments.mean.copy(), moments.scatter.diagonal().real / moments.weight
        X, weights = self.held_rows()
        columns = X.column_moments(weights)
        return columns.mean, columns.squares / columns.weight

    def state(self) -> dict[str, Any]:
        """Arrays for a saved model: the moments, or the rows if those are smaller."""
        state: dict[str, Any] = {"dtype": self.dtype.name, "moments": None, "rows": None}
        if self.folded or self.held_cells >= self.width**2:
            moments = self.moments()
            state["moments"] = {**vars(moments), "scatter": np.tril(moments.scatter)}
            del state["moments"]["mean_low"]
        elif self.held:
            X, state["weights"] = self.held_rows()
            state["rows"] = X.state()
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
        return replace(cls.of_rows(as_matrix(X), weights), dtype=dtype)


def moments_of(X: Matrix, weights: Array | None) -> Moments:
    """The moments of rows that will not be read again.

    The products are in double precision, since no second pass can mend a small eigenvalue.
    """
    return X.moments(weights, double=True)


def _worth_a_merge(rows: int, d: int, size: int) -> bool:
    return rows >= _LEAST_ROWS and (rows >= _ROWS_PER_COLUMN * d or size >= _MOST_HELD_BYTES)


def _merge(first: Moments | None, second: Moments | None) -> Moments | None:
    return first.merge(second) if first and second else first or second


def _own(X: Matrix, weights: Array | None) -> Batch:
    """A copy of the rows of positive weight, checked now so that they cannot fail later."""
    require_memory(
        X.cells * X.dtype.itemsize,
        f"Holding {X.shape[0]:,} rows of {X.shape[1]:,} columns",
        "PCA reads wide data in place.",
    )
    X = X.take()
    if X.dtype.kind in "fc" and not _in_range(X.entries()):
        X.check_finite()
        raise ValueError(f"X has values over {_LARGEST_VALUE:g}, whose squares overflow. Rescale.")
    if weights is None:
        return Batch(X, None)
    kept = np.flatnonzero(weights)
    return Batch(X if len(kept) == len(weights) else X.take(kept), weights[kept])


def _in_range(values: Array) -> bool:
    parts = values.view(values.real.dtype)
    low, high = float(parts.min(initial=0)), float(parts.max(initial=0))
    return low > -_LARGEST_VALUE and high < _LARGEST_VALUE


def _restore_sparse(parts: dict[str, Any], width: int) -> Any:
    import scipy.sparse

    for key in CSR_PARTS:
        check_saved(key, parts[key], (None,), "biuf" if key == "data" else "i")
    data, indices, indptr = (parts[key] for key in CSR_PARTS)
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
