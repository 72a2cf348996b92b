"""scikit-learn's neighbour searches on our engines.

`fit` stays scikit-learn's, so that a model is complete without us. Our engine is built from the
model's points at the first query. Every estimator's predictions and graphs go through the two
searches that are replaced here.
"""

import copy
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.locks import writing
from .._base.types import Array
from ..neighbors import NearestNeighbors
from ..neighbors._engines import has_kernel
from ..neighbors._metric import read_metric
from ..neighbors._results import by_query
from ._patching import Method, Replacement, built


def _twin(model: Any) -> NearestNeighbors:
    """Our estimator on the points of `model`."""
    check_is_fitted(model)
    if not hasattr(model, "_fit_X"):
        raise ValueError("the model holds no points")
    # Each `fit` makes this dict anew, so it also tells of a refit on the same array, since edited.
    points, params = model._fit_X, model.effective_metric_params_
    with writing(model):
        known_points, known_params, twin = built.get(model, (None, None, None))
        if known_points is not points or known_params is not params:
            twin = _fit_twin(model)
            built[model] = points, params, twin
    if isinstance(twin, str):
        raise ValueError(twin)
    ours: NearestNeighbors = twin
    ours.n_jobs = _n_jobs(model)
    return ours


def _n_jobs(model: Any) -> Any:
    """scikit-learn's brute search takes every core, through OpenMP, whatever `n_jobs` says."""
    return None if model._fit_method == "brute" else model.n_jobs


def _fit_twin(model: Any) -> NearestNeighbors | str:
    """The twin, or why there is none."""
    name, params = model.effective_metric_, model.effective_metric_params_
    if not isinstance(name, str):
        return "the metric is a function or an object"
    if not hasattr(model, "n_features_in_"):
        return "the model was fitted on a tree or an estimator"
    try:
        if has_kernel(read_metric(name, model.p, params)):
            ours = NearestNeighbors(metric=name, n_jobs=_n_jobs(model))
            return ours.fit(model._fit_X)
    except (ValueError, TypeError) as error:
        if name != "nan_euclidean":
            return str(error)
    return f"no fast kernel for metric={name!r}" + (f" with {list(params)}" if params else "")


def _queries(model: Any, X: Any) -> Any:
    """`X` as scikit-learn reads it. Our engines look for NaN themselves."""
    if X is None:
        return None
    return validate_data(model, X, accept_sparse="csr", ensure_all_finite=False, reset=False)


def _typed(distances: Array, model: Any, queries: Any) -> Array:
    """scikit-learn's cosine distances alone keep the type of float32 input."""
    types = {rows.dtype for rows in (model._fit_X, queries) if rows is not None}
    is_single = model.effective_metric_ == "cosine" and types == {np.dtype(np.float32)}
    return distances.astype(np.float32) if is_single else distances


def _kneighbors(_: Method, model: Any, X: Any, k: Any, return_distance: bool) -> Any:
    twin, queries = _twin(model), _queries(model, X)
    distances, indices = twin.kneighbors(queries, model.n_neighbors if k is None else k)
    return (_typed(distances, model, queries), indices) if return_distance else indices


def _radius_neighbors(
    _: Method, model: Any, X: Any, radius: Any, return_distance: bool, sort_results: bool
) -> Any:
    if sort_results and not return_distance:
        raise ValueError("sort_results needs return_distance")
    twin, queries = _twin(model), _queries(model, X)
    radius = model.radius if radius is None else radius
    distances, ids, indptr = twin._within(*twin._read_queries(queries), radius)
    indices = by_query(ids, indptr)
    if not return_distance:
        return indices
    return by_query(_typed(distances, model, queries), indptr), indices


def _vote(original: Method, model: Any, X: Any) -> Any:
    """With `weights="uniform"` a classifier skips the public searches. None means the same."""
    if not (isinstance(model.weights, str) and model.weights == "uniform"):
        return original(model, X)
    search = "kneighbors" if isinstance(model, KNeighborsMixin) else "radius_neighbors"
    voter = copy.copy(model)
    voter.weights = None
    setattr(voter, search, getattr(model, search))  # Bound to the model that has the twin.
    return original(voter, X)


REPLACEMENTS = [
    Replacement(KNeighborsMixin, "kneighbors", _kneighbors),
    Replacement(RadiusNeighborsMixin, "radius_neighbors", _radius_neighbors),
    Replacement(KNeighborsClassifier, "predict", _vote, recorded=False),
    Replacement(KNeighborsClassifier, "predict_proba", _vote, recorded=False),
    Replacement(RadiusNeighborsClassifier, "predict_proba", _vote, recorded=False),
]
