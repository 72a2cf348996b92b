"""The metrics of the dense engine."""

import math

import numpy as np

from .._base.types import Array

_ROOTED = ("euclidean", "l2")
METRICS = (*_ROOTED, "sqeuclidean", "cosine")


def reported(distances: Array, metric: str) -> Array:
    """The index's distances in the metric's units, converted in place."""
    if metric in _ROOTED:
        np.sqrt(distances, distances)
    return distances


def index_bound(radius: float, metric: str) -> float:
    """The largest of the index's distances that is reported as at most `radius`."""
    if metric not in _ROOTED or radius == math.inf:
        return radius
    # Several neighbouring floats have the same rounded root, and `radius * radius` is only one
    # of them. The rounded root never decreases, so stepping finds the last.
    bound = radius * radius
    while math.sqrt(bound) > radius:
        bound = math.nextafter(bound, 0)
    while math.sqrt(above := math.nextafter(bound, math.inf)) <= radius:
        bound = above
    return bound
