"""Fits of scikit-learn's `PCA` and `TruncatedSVD` on our solvers.

Our estimator is fitted, and its attributes are copied to theirs. `transform` is one matrix
product on those, and stays scikit-learn's.
"""

import copy
from typing import Any

import numpy as np
from sklearn import decomposition
from sklearn.utils import get_tags
from sklearn.utils._set_output import _wrap_data_with_container
from sklearn.utils.validation import validate_data

from .._input.containers import by_kind
from ..decomposition import PCA, TruncatedSVD
from ._patching import Method, Replacement

_SHARED = ("components_", "explained_variance_", "explained_variance_ratio_", "singular_values_")
_PCA_ONLY = ("mean_", "n_components_", "n_samples_", "noise_variance_")
# Types that are read in place. Like scikit-learn, we fit bytes in float64.
_TYPES = [np.float64, np.float32, np.uint8]


def _rows(model: Any, X: Any, **checks: Any) -> Any:
    """`X` as scikit-learn reads it, which also notes its columns. Our solvers look for NaN."""
    model._validate_params()
    formats = get_tags(model).input_tags.sparse and ("csr", "csc")
    return validate_data(
        model, X, dtype=_TYPES, accept_sparse=formats, ensure_all_finite=False, **checks
    )


def _adopt(model: Any, ours: Any, names: tuple[str, ...]) -> Any:
    if getattr(model, "whiten", False) and not ours.explained_variance_.all():
        # Their `transform` would divide the scores' rounding by epsilon, where we give 0.
        raise ValueError("whiten=True with a component that has no variance")
    for name in names:
        value = copy.copy(getattr(ours, name))
        setattr(model, name, ours.components_.dtype.type(value) if type(value) is float else value)
    return model


def _pca(model: Any, rows: Any) -> PCA:
    count = model.n_components
    automatic = by_kind(rows, dense="full", sparse="arpack")  # scikit-learn's choice, for no count
    solver = automatic if model.svd_solver == "auto" else model.svd_solver
    if count is None and solver == "arpack":
        count = min(rows.shape) - 1  # ARPACK cannot find the last.
    return PCA(count, whiten=model.whiten)


def _fit_pca(_: Method, model: Any, X: Any, y: Any) -> Any:
    rows = _rows(model, X)
    return _adopt(model, _pca(model, rows).fit(rows), _SHARED + _PCA_ONLY)


def _fit_transform_pca(_: Method, model: Any, X: Any, y: Any) -> Any:
    rows = _rows(model, X)
    return _scores(model, _pca(model, rows), rows, X, _SHARED + _PCA_ONLY)


def _fit_transform_svd(_: Method, model: Any, X: Any, y: Any) -> Any:
    rows = _rows(model, X, ensure_min_features=2)
    return _scores(model, TruncatedSVD(model.n_components), rows, X, _SHARED)


def _scores(model: Any, ours: Any, rows: Any, X: Any, names: tuple[str, ...]) -> Any:
    """Fit `ours` for `model`, and give the scores in the container that `set_output` chose."""
    scores = ours.set_output(transform="default").fit_transform(rows)
    return _wrap_data_with_container("transform", scores, X, _adopt(model, ours, names))


REPLACEMENTS = [
    Replacement(decomposition.PCA, "fit", _fit_pca),
    Replacement(decomposition.PCA, "fit_transform", _fit_transform_pca),
    Replacement(decomposition.TruncatedSVD, "fit_transform", _fit_transform_svd),  # `fit` calls it.
]
