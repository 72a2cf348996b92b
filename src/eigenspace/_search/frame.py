"""The frame in which filters see rows, and the margins that make that safe.

A row `x` becomes `a = clip((x - origin)·unit)`. Clipping shortens no difference, so a lower bound
on the distance `D` between a query's `a` and a point's `b` holds for the rows themselves, and one
wild value cannot push the others out of float32's range. With `u = 2⁻²⁴`:

**Euclidean and cosine.** A filter works on vectors `z` that are within `rotation·‖a‖` of an exact
projection of `a`: `u` for rounding to float32, and more if they are rotated. A point within the
distance `r` has `‖b‖ ≤ ‖a‖ + r`, so

    ‖z_a - z_b‖  ≤  (1 + rotation + rounding)·r + 2·rotation·‖a‖ + floor.

No term depends on the point, so the square of the right side is the query's *limit*. `rounding`
covers the defining float64 sum, the filter's own float32 sums, and the limit's rounding. `floor`
covers underflow, and normalising by a reciprocal. A zero row's cosine distance is more than its
geometry's, which only makes the bound safer.

**Inner products.** `-2·q·x = ‖q - x‖² - ‖x‖² - ‖q‖²`, for `q` at any length. So the same filters
serve, with `-‖x‖²` as each point's *offset* and `‖q‖²` in the limit. Here `‖b‖` is not bounded by
the limit, but `‖z_a - z_b‖² ≤ D² + 6.2·(rotation + rounding)·(‖a‖² + ‖b‖²)`, and each side carries
its own share.

**Manhattan.** The frame spreads the usual values over 0 to 255, and rows are rounded to bytes. The
sum of each row's rounding errors is measured, and taken off the sum of differences. Adjacent
columns may first be *pooled* into their means, since `|Σ gap| ≤ Σ |gap|`. Without bytes, the
first inequality holds of sums of sizes, where `‖a‖₁ ≤ √d·‖a‖` puts that factor into `rotation`.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from .._base.types import Array
from .._kernels.pca.covariance import sample_medians
from .._kernels.search import rows as kernel
from .store import SHORTEST, Points

U = 2.0**-24
# The most rows, and values, that a frame is fitted to.
_SAMPLE_ROWS = 255
_SAMPLE_VALUES = 2**17
# Rows of that sample whose median is the first guess at the origin.
_MEDIAN_ROWS = 7
# The sample's places: evenly spread, at a stride that no period of the data is likely to share.
_SPREAD = np.arange(_SAMPLE_ROWS) * 0.618034 % 1
# A typical row has a norm near 1. Squared norms of rows clipped here stay far inside float32.
_CLIP = 2.0**40
# Times the median column's span, beyond which one does not set the step of Manhattan's bytes.
_WIDEST_COLUMN = 4
# Above this, the square of the unit would overflow, or squares that underflow would matter.
_LARGEST_UNIT = 2.0**440


class FrameMargins(NamedTuple):
    rotation: float
    rounding: float
    floor: float


def margins(frame: "Frame", term: int, rotation: float, rounding: float, u: float) -> FrameMargins:
    """The margins, given what a filter's own rotation and sums can lose. `u` is the rounding of
    the rows and of the limit that is left for these margins to cover."""
    d = len(frame.origin)
    if term == kernel.ABSOLUTES:
        return FrameMargins(1.01 * u * math.sqrt(d), rounding + 4 * u + d * 2.0**-52, 2.0**-50)
    floor = 2.0**-50 * (1 + math.sqrt(d) * 2.0**-10 + frame.unit * frame.normalised)
    return FrameMargins(rotation + 1.01 * u, rounding + 4 * u + d * 2.0**-52, floor)


class Frame(NamedTuple):
    origin: Array
    unit: float
    typical: float  # norm of a point, under inner products
    normalised: bool

    @classmethod
    def fitted(cls, points: Points, numbers: Array | None = None) -> Self:
        """A frame that a few odd rows among these points do not move."""
        n = len(points if numbers is None else numbers)
        d = points.values.shape[1]
        count = max(_MEDIAN_ROWS, min(_SAMPLE_ROWS, 50 + n // 16, _SAMPLE_VALUES // d))
        chosen = np.arange(n) if n <= count else (_SPREAD[:count] * n).astype(int)
        chosen = chosen if numbers is None else numbers[chosen]
        sample = points.as_ranked(chosen)
        if points.metric.term == kernel.ABSOLUTES:
            with np.errstate(under="ignore"):
                return cls(*_byte_range(sample), 1, False)
        origin = np.empty(d)
        sample_medians(sample[:_MEDIAN_ROWS], origin)
        sample -= origin
        squares = np.einsum("ij,ij->i", sample, sample)
        positive = squares[squares > 0]
        usual = float(_median(positive)) if len(positive) else 0
        near = squares <= 16 * usual
        with np.errstate(under="ignore"):
            origin += np.add.reduce(sample if near.all() else sample[near]) / near.sum()
        typical = 1.0
        most = 2.0**30 if points.metric.normalised else _LARGEST_UNIT
        if points.metric.term == kernel.PRODUCTS and points.norms is not None:
            typical = max(float(_median(points.norms[chosen])), math.sqrt(usual), SHORTEST)
            most = min(most, 2.0**20 / typical)
        unit = min(most, 1 / math.sqrt(usual) if usual else 1)
        return cls(origin, unit, typical, points.metric.normalised)

    def byte_kernel(self, rounding: float) -> kernel.Frame:
        """Values under 256, and their means, are first rounded to float32."""
        d = len(self.origin)
        safe = FrameMargins(0, rounding + 4 * U + d * 2.0**-52, d * 2.0**-12)
        return kernel.Frame(kernel.ABSOLUTES, self.origin, self.unit, (0, 255), 1, safe)

    def kernel(
        self, term: int, rotation: float = 0, rounding: float = 0, u: float = U
    ) -> kernel.Frame:
        safe = margins(self, term, rotation, rounding, u)
        return kernel.Frame(term, self.origin, self.unit, (-_CLIP, _CLIP), self.typical, safe)


def _median(values: Array) -> Array:
    return np.array(np.sort(values, axis=0)[len(values) // 2])


def _byte_range(sample: Array) -> tuple[Array, float]:
    """An origin and a unit that put nearly all the values from 0 to 255."""
    sample.sort(axis=0)
    odd = len(sample) // 50
    low = sample[odd]
    high = sample[-1 - odd]
    spans = high - low
    # A few far wider columns, as a sentinel makes them, are clipped around their medians.
    span = min(spans.max(), _WIDEST_COLUMN * _median(spans[spans > 0])) if spans.any() else 0
    span = float(span or (sample[-1] - sample[0]).max() or 255)
    middle = np.where(spans <= span, (low + high) / 2, sample[len(sample) // 2])
    if span <= 255 and (sample == np.rint(sample)).all():  # integers then have no error
        return np.floor(middle - 127), 1.0
    if spans.max() <= span and (low == sample[0]).all():  # pixels, whose steps the bytes may match
        return low.copy(), min(255 / span, _LARGEST_UNIT)
    return middle - 0.625 * span, min(255 / (1.25 * span), _LARGEST_UNIT)
