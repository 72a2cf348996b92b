"""The leading singular vectors of uncentred data, with scikit-learn's attributes."""

from typing import Any, Literal, Self, overload

import numpy as np

from .._base.arguments import check_choice, check_flag, check_integer
from .._base.estimator import Transformer
from .._base.execution import Execution, reporting, unreported
from .._base.types import Array
from .._input.arrays import read_rows
from .._input.frames import feature_names
from .._linalg.solvers import Request, solve
from .._matrix.base import Matrix
from .._matrix.local import as_matrix
from .._matrix.operand import FLOAT64, result_type
from .._storage.state import State
from ._model.build import build_model
from ._model.model import check_saved
from ._types import DataFrame, Normalizer

_PER_COMPONENT = ("singular_values", "explained_variance", "explained_variance_ratio")
# Scores are rounded on the scale of the mean row. A variance below this share of that row's
# squared length is found again, from centred rows.
_LEAST_SHARE = 1e-5


class TruncatedSVD(Transformer):
    """Exact truncated SVD, or latent semantic analysis. It replaces scikit-learn's class.

    The data is not centred. The components and scores are those of `PCA(center=False)`.

    Parameters
    ----------
    n_components : int, default 2
        At most the number of columns. No more are kept than there are rows.
    n_jobs, progress
        As for `PCA`.
    algorithm, n_iter, n_oversamples, power_iteration_normalizer, random_state, tol
        Accepted for scikit-learn's sake, with no effect.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, by falling singular value. The largest entry of each is positive.
    singular_values_ : ndarray of shape (n_components,)
        The length of each column of training scores.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of each training score about its own mean, with `ddof=0`. It need not fall.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its share of the summed variances of the columns; 0 if they are all constant.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a data frame whose column names are strings.

    Examples
    --------
    >>> from eigenspace import TruncatedSVD
    >>> svd = TruncatedSVD(1).fit([[3, 4], [6, 8]])
    >>> svd.components_.round(6), svd.explained_variance_.round(6)
    (array([[0.6, 0.8]]), array([6.25]))
    """

    _takes_sparse = True

    components_: Array
    singular_values_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: Literal["arpack", "randomized"] = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: Normalizer = "auto",
        random_state: Any = None,
        tol: float = 0.0,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the leading right singular vectors of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, memory map, data frame, sparse array, or HDF5 or Zarr array.
        y : ignored

        Returns
        -------
        self
        """
        self._fit(X)
        return self

    @overload
    def fit_transform(self, X: DataFrame, y: Any = None) -> Any: ...
    @overload
    def fit_transform(self, X: object, y: Any = None) -> Array: ...
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, which has to find the scores of `X`, and those scores.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            As from `transform`.
        """
        return self._wrap_output(self._fit(X), X)

    @overload
    def transform(self, X: DataFrame) -> Any: ...
    @overload
    def transform(self, X: object) -> Array: ...
    def transform(self, X: Any) -> Any:
        """The scores `X @ components_.T`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that `fit` takes.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A data frame after `set_output`.
        """
        self._check_fitted()
        rows = _read(X, self.n_jobs, min_rows=0)
        self._check_features(rows.shape[1], feature_names(X, rows.shape[1]))
        with Execution(self.n_jobs):
            return self._wrap_output(_times(rows, self.components_), X)

    def inverse_transform(self, X: Any) -> Array:
        """The dense rows `X @ components_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Scores, as from `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._check_fitted()
        scores = _read(X, self.n_jobs, min_rows=0)
        k = len(self.components_)
        if scores.shape[1] != k:
            raise ValueError(f"X has {scores.shape[1]} columns, but the model has {k} components.")
        with Execution(self.n_jobs):
            return _times(scores, self.components_.T)

    def _check_parameters(self) -> int:
        check_choice("algorithm", self.algorithm, ("arpack", "randomized"))
        check_flag("progress", self.progress)
        return check_integer("n_components", self.n_components)

    def _fit(self, X: Any) -> Array:
        k = self._check_parameters()
        rows = _read(X, self.n_jobs, min_rows=1)
        n, d = rows.shape
        if k > d:
            raise ValueError(f"n_components={k} is more than n_features={d}.")
        k = min(k, n)
        names = feature_names(X, d)
        with reporting(self.n_jobs, self.progress, n, "Fitting"):
            solution = solve(rows, Request(k, center=False, ddof=0))
            model = build_model(solution, k, rows.dtype)
            columns = solution.problem.columns
            assert columns is not None
            assert model.singular_values is not None
            with unreported():
                scores = _times(rows, model.components)
                squares = as_matrix(scores).column_moments().squares
                if (squares / n < _LEAST_SHARE * np.square(columns.mean).sum()).any():
                    centred = rows.project(model.components, FLOAT64, columns.mean)
                    squares = as_matrix(centred).column_moments().squares
        squares = squares * (model.singular_values > 0)
        real = model.explained_variance.dtype
        self.components_ = model.components
        self.singular_values_ = model.singular_values
        self.explained_variance_ = (squares / n).astype(real)
        self.explained_variance_ratio_ = (squares / (columns.squares.sum() or np.inf)).astype(real)
        self._record_features(d, names)
        return scores

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _to_state(self, *, keep_rows: bool = False) -> State:
        state = super()._to_state(keep_rows=keep_rows)
        arrays = {key: getattr(self, key + "_") for key in ("components", *_PER_COMPONENT)}
        return state | _checked({**self._features_state(), **arrays})

    def _from_state(self, state: State) -> None:
        self._check_parameters()
        self._restore_features(state, _checked(state)["components"].shape[1])
        for key in ("components", *_PER_COMPONENT):
            setattr(self, key + "_", state[key])


def _read(X: Any, n_jobs: int | None, min_rows: int) -> Matrix:
    with Execution(n_jobs, rows=0):
        return as_matrix(read_rows(X, sparse=True, on_disk=True, min_rows=min_rows))


def _times(X: Matrix, W: Array) -> Array:
    """`X @ W.T`. The user may have replaced `W`, and the kernels trust its shape."""
    if np.shape(W)[1:] != X.shape[1:]:
        raise ValueError(f"components_ does not fit the {X.shape[1]} columns of X.")
    return X.project(W, result_type(W.dtype, X.dtype))


def _checked(state: dict[str, Any]) -> dict[str, Any]:
    check_saved("components", state["components"], (None, state["n_features"]))
    for key in _PER_COMPONENT:
        check_saved(key, state[key], (None,))
    return state
