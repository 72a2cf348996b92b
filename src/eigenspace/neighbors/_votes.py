"""From the classes of each query's neighbours to a prediction."""

from typing import Any

import numpy as np

from .._base.memory import require_memory
from .._base.types import Array

# Above this many classes, sorting a query's few neighbours is cheaper than a counter for each.
_MOST_COUNTERS = 64


def check_weights(weights: Any) -> None:
    """Refuse a `weights` argument that is not one of scikit-learn's."""
    named = isinstance(weights, str) and weights in ("uniform", "distance")
    if not (named or weights is None or callable(weights)):
        raise ValueError(f"weights must be 'uniform', 'distance' or a function, not {weights!r}.")


def vote_weights(distances: Array, weights: Any) -> Array | None:
    """Each neighbour's vote, or None if they are equal. Infinite votes silence the others."""
    check_weights(weights)
    if weights is None or weights == "uniform":
        return None
    if callable(weights):
        votes = np.array(weights(distances), dtype=np.float64)
        if votes.shape != distances.shape:
            raise ValueError(f"weights must return shape {distances.shape}, not {votes.shape}.")
        if not ((votes >= 0).all() and votes.any(axis=1).all()):
            raise ValueError(
                "weights gave a negative weight, a NaN, or zero weights to all the neighbours "
                "of a query."
            )
    else:
        with np.errstate(divide="ignore", over="ignore"):
            votes = 1 / distances
    if (exact := np.isinf(votes)).any():
        votes = np.where(exact.any(axis=1, keepdims=True), exact, votes)
    return votes


def _tally(classes: Array, votes: Array | None, n_classes: int) -> Array:
    """The `(m, n_classes)` sums of the votes."""
    size = len(classes) * n_classes
    cells = classes if len(classes) == 1 else classes + np.arange(0, size, n_classes)[:, None]
    sums = np.bincount(cells.ravel(), None if votes is None else votes.ravel(), size)
    return sums.reshape(-1, n_classes)


def shares(classes: Array, votes: Array | None, n_classes: int) -> Array:
    """Each class's share of each query's votes, given the `(m, k)` classes of the neighbours."""
    require_memory(16 * len(classes) * n_classes, "predict_proba", "Pass fewer rows at a time.")
    sums = _tally(classes, votes, n_classes)
    return np.asarray(sums / sums.sum(axis=1, keepdims=True))


def winners(classes: Array, votes: Array | None, n_classes: int) -> Array:
    """The class with the most votes for each query; of tied classes, the first."""
    m, k = classes.shape
    if k == 1:
        return classes[:, 0]
    if n_classes <= max(k, _MOST_COUNTERS):
        return np.asarray(_tally(classes, votes, n_classes).argmax(axis=1))
    # Count each class in the column where its run starts. The sort is stable, so votes add up
    # in the same order as in `shares`.
    rows = np.arange(m)
    order = rows[:, None], classes.argsort(axis=1, kind="stable")
    classes = classes[order]
    starts = np.zeros((m, k), np.intp)
    starts[:, 1:] = (classes[:, 1:] != classes[:, :-1]) * np.arange(1, k)
    sums = _tally(np.maximum.accumulate(starts, axis=1), None if votes is None else votes[order], k)
    return np.asarray(classes[rows, sums.argmax(axis=1)])
