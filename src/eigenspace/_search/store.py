"""Points and queries as the search kernels take them: checked, contiguous, of their own type."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from .._base.memory import require_memory
from .._base.threads import run_tasks, spans, threads_for
from .._base.types import BFLOAT16, Array
from .._input.arrays import raise_not_finite
from .._input.containers import widened
from .._kernels.search.rows import SQUARES, Rows
from .metrics import SummedMetric

if TYPE_CHECKING:
    from .jobs import Strategy

# The types that kernels read, with their numbers in simd/tiles.h.
_TYPES = {np.dtype(name): at for at, name in enumerate(["f8", "f4", "f2", "u1", "i1", "i2", "u2"])}
_TYPES[BFLOAT16] = len(_TYPES)
# Norms outside this range make squared distances overflow float64, or lose their digits.
SHORTEST = 1e-140
LONGEST = 1e150
# Values that are copied and measured while they are in the second-level cache; and the fewest rows,
# as each block also takes a pass over a row of float64.
_BLOCK_VALUES, _BLOCK_ROWS = 2**16, 8
# Copying and measuring a value, in the multiply-adds that `threads_for` counts.
_VALUE_WORK = 16


def stored_type(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """The type itself, in this machine's byte order, if kernels read it; else one that holds it."""
    if dtype in _TYPES:
        return dtype
    native = dtype.newbyteorder("=")
    return native if native in _TYPES else np.dtype(np.uint8 if dtype.kind == "b" else np.float64)


def _refuse(source: Array, cause: str) -> ValueError:
    raise_not_finite(widened(source))
    return ValueError(f"X has values so {cause} float64. Rescale it.")


class Points:
    """Rows under a metric, with their norms if it needs them."""

    __slots__ = ("largest", "metric", "norms", "rows", "values")

    def __init__(self, values: Array, metric: SummedMetric, norms: Array | None) -> None:
        self.values = values
        self.metric = metric
        self.norms = norms
        self.largest = 0.0  # of the rows that were checked: between that of values and of norms
        self.rows = Rows(values, _TYPES[values.dtype], metric.term, metric.normalised, norms)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def sole_strategy(self) -> "Strategy | None":
        """What searches these points, if there is no choice."""
        return None

    def freeze(self) -> None:
        self.values.flags.writeable = False

    @staticmethod
    def needs_copy(X: Array) -> bool:
        return not (X.dtype in _TYPES and X.flags.c_contiguous and X.flags.aligned)

    @classmethod
    def checked(
        cls, X: Array, metric: SummedMetric, *, copy: bool, source: Array | None = None
    ) -> Self:
        """Refuse `X`, naming its place in `source`, if its distances would not fit float64."""
        values = X
        if copy or cls.needs_copy(X):
            require_memory(X.size * stored_type(X.dtype).itemsize, "A copy of the points")
            values = np.empty(X.shape, stored_type(X.dtype))
        points = cls(values, metric, np.empty(len(X)) if metric.needs_norms else None)
        size = max(_BLOCK_ROWS, _BLOCK_VALUES // X.shape[1])
        source = X if source is None else source
        if len(X) <= size:
            points._take(X, slice(0, len(X)), source)
            return points

        def take(part: slice) -> Iterator[None]:
            for span in spans(part.start, part.stop, size):
                points._take(X, span, source)
                yield

        threads = threads_for(X.size * _VALUE_WORK)
        run_tasks(take, spans(0, len(X), -(-len(X) // threads)), threads)
        return points

    @classmethod
    def joined(
        cls, parts: Sequence["Points"], live: Sequence[Array | None], order: Array | None
    ) -> Self:
        """The rows that the masks mark in parts of one type, put in this order.

        With no order there are no masks.
        """
        first = parts[0]
        if order is None:
            values = np.concatenate([part.values for part in parts])
            known = [part.norms for part in parts if part.norms is not None]
            return cls(values, first.metric, np.concatenate(known) if known else None)
        values = np.empty((len(order), first.values.shape[1]), first.values.dtype)
        norms = None if first.norms is None else np.empty(len(order))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        for part, mask in zip(parts, live, strict=True):
            rows = np.arange(len(part)) if mask is None else np.flatnonzero(mask)
            own = places[: len(rows)]
            places = places[len(rows) :]
            for span in spans(0, len(own), 1 + _BLOCK_VALUES // values.shape[1]):
                values[own[span]] = part.values[span if mask is None else rows[span]]
            if norms is not None and part.norms is not None:
                norms[own] = part.norms[rows]
        return cls(values, first.metric, norms)

    def _take(self, X: Array, span: slice, source: Array) -> None:
        if self.values is not X:
            self.values[span] = X[span]
        if self.norms is None:
            smallest = largest = self.rows.largest(span.start, span.stop)
        else:
            smallest, largest = self.rows.measure(span.start, span.stop, self.norms)
        if not largest < LONGEST:
            raise _refuse(source, "large that squared distances overflow")
        if self.norms is not None and self.metric.normalised and smallest < SHORTEST:  # noqa: SIM102
            if widened(self.values[span][self.norms[span] < SHORTEST]).any():
                raise _refuse(source, "small that their squares underflow")
        if largest > self.largest:
            self.largest = largest

    def refuse_if_all_tiny(self) -> None:
        """A few tiny rows are as good as zeros, but if all are tiny they would all tie."""
        squared = self.metric.term == SQUARES
        if squared and self.largest < SHORTEST and widened(self.values).any():
            raise _refuse(self.values, "small that squared distances underflow")

    def rerank_width(self) -> int:
        """The columns of float64 whose exact distance takes as long as one of these rows'."""
        d: int = self.values.shape[1]
        if self.metric.normalised:  # each value is divided by the norm
            return d * 3 // 2
        in_bytes = self.values.dtype == np.uint8 and self.metric.is_distance
        return d // 4 if in_bytes else d

    def without_direction(self) -> Array | None:
        """A mask of any zero rows under cosine or inner products, where they tie with all rows."""
        if self.norms is None or np.count_nonzero(self.norms) == len(self):
            return None
        zeros = np.asarray(self.norms == 0)
        zeros[zeros] = ~widened(self.values[zeros]).any(axis=1)  # tiny rows' norms underflow
        return zeros if zeros.any() else None

    def subset(self, chosen: Array | slice) -> "Points":
        norms = None if self.norms is None else np.ascontiguousarray(self.norms[chosen])
        return Points(np.ascontiguousarray(self.values[chosen]), self.metric, norms)

    def distances_from(self, origin: Array) -> Array:
        """The Euclidean distance of each row, as it is ranked, from a place in float64."""
        out = np.empty(len(self))
        parts = spans(0, len(self), 1 + 16 * _BLOCK_VALUES // len(origin))
        threads = threads_for(self.values.size * _VALUE_WORK / 2)
        run_tasks(lambda part: self._measure(part, out, origin), parts, threads)
        return out

    def _measure(self, part: slice, out: Array, origin: Array) -> None:
        self.rows.measure(part.start, part.stop, out, origin)

    def as_ranked(self, chosen: Array | slice = slice(None)) -> Array:
        """Those rows in float64, normalised if the metric does that."""
        rows = widened(self.values[chosen]).astype(np.float64)
        if self.metric.normalised and self.norms is not None:
            with np.errstate(under="ignore"):
                rows /= np.where(self.norms[chosen] > 0, self.norms[chosen], 1)[:, None]
        return rows
