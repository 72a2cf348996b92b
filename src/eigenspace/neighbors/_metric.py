"""The names of the metrics, and their units against the index's."""

from collections.abc import Mapping
from typing import Any

from .._base.arguments import check_choice
from .._search.metrics import METRICS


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
