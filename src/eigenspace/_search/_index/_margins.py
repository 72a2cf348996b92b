"""The rounding margins that make the filters safe, and their derivation.

Let `a` and `b` be a query and a point, centred and scaled in exact arithmetic, at distance `D`,
and `u = 2⁻²⁴`. A sketch of `w` is made in three steps.

1. `w` is rounded to float32: an error of `u‖w‖`.
2. It is multiplied by `R`, whose `m` rows are orthonormal but for a measured `stretch`. A
   coordinate is a float32 sum of at most `L` products, added to others in float64 and rounded, so
   by Cauchy-Schwarz it is off by at most `(L + 2)u‖w‖`, and the vector by `√m` times that.
3. It is rounded to multiples of `‖w‖ / CODE_NORM`. Each coordinate moves by half a step, plus
   `2u·CODE_NORM < 0.005` steps for the division.

So the sketch `z` is within `sketch·‖w‖` of `Rw`, and the unquantised coordinates in a box within
`box·‖w‖`. `floor` covers rows so short that the step is held at LEAST_STEP, or that underflow.

A point within the reach `r` has `‖b‖ ≤ ‖a‖ + r`. By the triangle inequality, then,

    ‖z_a - z_b‖  ≤  (1 + stretch + sketch)·r + 2·sketch·‖a‖ + floor  =  far,

and the same holds for a box with `box` in place of `sketch`. No term depends on the point, so one
limit serves a whole search. Using only some coordinates, and the difference of the norms of the
rest, makes the left side smaller still. When `m = d` the inequality also runs backwards:

    D  ≤  (‖z_a - z_b‖ + 2·sketch·‖a‖ + floor) / (1 - stretch - sketch).

Dot products of codes are exact, but the tiles turn them into `‖z_a - z_b‖² - ‖z_a‖²` in float32.
With `S = ‖z_a‖ + ‖z_b‖`, the stored norm costs `uS²`, the dot products and the tails `1.5uS²` each,
the two additions, the limit's own rounding and each further stage `uS²` each. That is within
`products·S²`, and `S² ≤ (2‖z_a‖ + far)² ≤ 8‖z_a‖² + 2·far²`.

Wide codes skip step 2. A query's is within `wide·‖a‖ + floor` of it; a point's int8 error is
measured when it is stored. Both include `10⁻⁶‖w‖`, for step 1 and their float64 arithmetic.

Last, the defining float64 sum is itself within `(d/8 + 10)·2⁻⁵³` of `D²`, which `stretch` includes.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.types import Array
from ..._kernels.projection import LONGEST_SUM
from ..._kernels.sketch import CODE_NORM, LEAST_STEP
from ..._matrix.operand import FLOAT64, Operand
from ..._matrix.product import times
from ._layout import Layout

_U = 2.0**-24
# Covers the products of small errors, which the derivation leaves out.
_SECOND_ORDER = 1.01


class Margins(NamedTuple):
    stretch: float
    sketch: float
    box: float
    wide: float
    products: float
    floor: float


def margins(layout: Layout, axes: Array | None) -> Margins:
    """The margins of a filter that rotates by `axes`, or not at all."""
    d = layout.d
    stretch, coordinate = (d + 100) * 2.0**-52, 0.0
    if axes is not None:
        overlaps = times(Operand(axes), axes.astype(FLOAT64)) - np.eye(len(axes))
        stretch += math.sqrt(np.square(overlaps).sum())
        coordinate = (min(d, LONGEST_SUM) + 2) * _U
    quantum = 0.505 / CODE_NORM
    return Margins(
        stretch,
        _SECOND_ORDER * (_U + math.sqrt(layout.axes) * (coordinate + quantum)),
        _SECOND_ORDER * (_U + math.sqrt(layout.box_axes) * coordinate),
        _SECOND_ORDER * math.sqrt(d) * quantum + 1e-6,
        (8 + layout.stages) * _U,
        2 * math.sqrt(d) * LEAST_STEP,
    )
