"""The names of the metrics, and their units against the index's."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.arguments import check_choice
from .._base.types import Array

_ROOTED = ("euclidean", "l2")
METRICS = (*_ROOTED, "sqeuclidean", "cosine")


def effective_metric(metric: Any, p: Any, metric_params: Any) -> str:
    """The one of `METRICS` that scikit-learn's three arguments stand for."""
    name = check_choice("metric", metric, ("minkowski", *METRICS))
    if not (metric_params is None or isinstance(metric_params, Mapping)):
        raise ValueError(f"metric_params must be a dict or None, not {metric_params!r}.")
    options = {key: value for key, value in (metric_params or {}).items() if value is not None}
    p = options.pop("p", p)
    if options:
        raise ValueError(
            f"metric_params {list(options)} are not supported. To weight the columns, multiply "
            "them by the square roots of the weights."
        )
    if name != "minkowski":
        return name
    if p != 2:
        raise ValueError(f"metric='minkowski' is supported only with p=2 (Euclidean), not p={p!r}.")
    return "euclidean"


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
