"""Gavish and Donoho's hard threshold on singular values, for white noise of unknown level."""

import math

import numpy as np

from ..._base.types import Array


def gavish_donoho(variances: Array, n_samples: float, n_features: int) -> int:
    """How many of all the `variances` stand above the noise; at least one.

    The median variance gives the noise level, so the rank must be well below half their number.
    """
    live = variances[variances > 0]
    if not live.size:
        return 1
    # Null directions are dropped from the short side. It is the rows' side only if the rank is
    # as large as centred rows allow; in doubt, the squarer shape gives the higher threshold.
    long_side = max(n_samples, n_features) if live.size >= n_samples - 1 else n_samples
    aspect = min(live.size / long_side, 1.0)
    noise = np.median(live) / marchenko_pastur_median(aspect)
    threshold = 2 * (aspect + 1) + 8 * aspect / (aspect + 1 + math.sqrt(aspect * (aspect + 14) + 1))
    return max(1, int(np.count_nonzero(live > threshold * noise)))


def marchenko_pastur_median(aspect: float) -> float:
    """The median eigenvalue of the covariance of unit white noise, with sides in this ratio."""
    from scipy.integrate import quad
    from scipy.optimize import brentq

    # With the angle as variable the density has no square-root edges.
    def eigenvalue(angle: float) -> float:
        root = math.sqrt(aspect)
        return (1 - root) ** 2 + 4 * root * math.sin(angle / 2) ** 2

    def share_below(angle: float) -> float:
        return float(quad(lambda t: math.sin(t) ** 2 / eigenvalue(t), 0, angle)[0]) * 2 / math.pi

    return eigenvalue(brentq(lambda angle: share_below(angle) - 0.5, 0.5, math.pi))
