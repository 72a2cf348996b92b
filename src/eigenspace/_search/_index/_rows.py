"""Points and queries as the search kernels take them, checked."""

import math
from collections.abc import Iterator

import numpy as np

from ..._base.threads import run_tasks, spans, threads_for
from ..._base.types import Array
from ..._input.arrays import raise_not_finite
from ..._kernels import covariance, ranking, sketch
from ..._matrix.operand import FLOAT64, NATIVE
from ..._matrix.scatter import READ_COST
from ._layout import padded

# Norms outside this range make squared distances overflow float64, or lose their digits.
_SHORTEST, _LONGEST = 1e-140, 1e150
# Values that are copied and measured while they are in the second-level cache.
_BLOCK_CELLS = 2**16
# Sketches are scaled so that the longest row is about 2 to this power: float32 then has room for
# queries far longer and for differences far smaller. The factor itself must stay well in range.
_LONGEST_EXPONENT, _LARGEST_UNIT = 36, 440


def stored_type(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """The type itself, in this machine's byte order, if kernels read it; else float64."""
    return dtype.newbyteorder("=") if dtype.newbyteorder("=") in NATIVE else FLOAT64


def _refuse(whole: Array, cause: str) -> ValueError:
    raise_not_finite(whole)
    return ValueError(f"X has values so {cause} float64. Rescale it.")


def measure(rows: Array, norms: Array, cosine: bool, whole: Array) -> float:
    """Fill `norms` and return the largest, or refuse `whole`, which the rows are part of."""
    smallest, largest = ranking.row_norms(rows, norms)
    if not largest < _LONGEST:
        raise _refuse(whole, "large that squared distances overflow")
    if cosine and smallest < _SHORTEST and rows[norms < _SHORTEST].any():
        raise _refuse(whole, "small that their squares underflow")
    return largest


class Stored:
    """A private, read-only copy of some points."""

    def __init__(self, rows: Array, norms: Array | None, longest: float, first: int) -> None:
        rows.flags.writeable = False
        self.rows, self.norms, self.longest, self.first = rows, norms, longest, first
        self.points = ranking.Points(rows, norms, first)
        self._frame: tuple[Array, float] | None = None

    @classmethod
    def copy(cls, X: Array, cosine: bool, first: int, n_jobs: int | None) -> "Stored":
        rows = np.empty(X.shape, stored_type(X.dtype))
        norms = np.empty(len(X)) if cosine else None
        size = max(1, _BLOCK_CELLS // X.shape[1])
        longest = []

        def copy_part(part: slice) -> Iterator[None]:
            for span in spans(part.start, part.stop, size):
                rows[span] = X[span]
                out = np.empty(span.stop - span.start) if norms is None else norms[span]
                longest.append(measure(rows[span], out, cosine, X))
                yield

        threads = threads_for(X.size * READ_COST, n_jobs)
        run_tasks(copy_part, spans(0, len(X), -(-len(X) // threads)), threads)
        if not first and max(longest) < _SHORTEST and rows.any():
            raise _refuse(X, "small that squared distances underflow")
        return cls(rows, norms, 1 if cosine else max(longest), first)

    def joined(self, later: "Stored") -> "Stored":
        """These points and the next. The common type of any two holds both exactly."""
        norms = None
        if self.norms is not None and later.norms is not None:
            norms = np.concatenate([self.norms, later.norms])
        rows = np.concatenate([self.rows, later.rows])
        return Stored(rows, norms, max(self.longest, later.longest), self.first)

    @property
    def frame(self) -> tuple[Array, float]:
        """An origin that outliers do not move, and a power of two to scale by."""
        self._frame = self._frame or self._find_frame()
        return self._frame

    def _find_frame(self) -> tuple[Array, float]:
        chosen = slice(None, None, max(1, len(self.rows) // covariance.SAMPLE_SIZE))
        origin = np.empty(self.rows.shape[1])
        for columns in spans(0, len(origin), _BLOCK_CELLS // covariance.SAMPLE_SIZE):
            sample = self.rows[chosen, columns].astype(FLOAT64)
            if self.norms is not None:
                sample /= np.where(self.norms[chosen] > 0, self.norms[chosen], 1)[:, None]
            covariance.sample_medians(sample, origin[columns])
        return origin, 2.0 ** min(_LARGEST_UNIT, _LONGEST_EXPONENT - math.frexp(self.longest)[1])

    def centred(self, points: ranking.Points, span: slice, order: Array | None = None) -> Array:
        """Rows `span`, or `order[span]`, of any points in this frame: float32, padded."""
        out = np.empty((span.stop - span.start, padded(self.rows.shape[1])), np.float32)
        sketch.centre(points, span.start, None if order is None else order[span], *self.frame, out)
        return out
