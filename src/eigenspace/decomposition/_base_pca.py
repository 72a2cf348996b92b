"""The fitted model that `PCA` and `IncrementalPCA` share."""

import functools
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from .._base.arguments import check_flag, check_integer, check_number
from .._base.estimator import Transformer
from .._base.progress import progress_bar
from .._base.types import Array, Rows
from .._input.arrays import raise_not_finite, read_rows, read_weights
from .._input.frames import is_sparse
from .._input.output import like_input
from .._linalg.solvers import Request
from ._dask import is_dask, known_columns, map_rows
from ._missing.fit import fill
from ._model import density as _gaussian
from ._model import monitoring as _monitoring
from ._model import scores as _projection
from ._model import summary as _summary
from ._model.model import Fitted
from ._rank.choice import Choice, check_n_components

T = TypeVar("T")

# `transform` shows no bar for fewer rows, so that a model being served does not flood the log.
_ROWS_WORTH_A_BAR = 10_000


class _Attribute(Generic[T]):
    """The field of `Fitted` that has this attribute's name, less the final underscore."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.field = name.removesuffix("_")

    @overload
    def __get__(self, model: None, owner: type) -> Self: ...
    @overload
    def __get__(self, model: "BasePCA", owner: type) -> T: ...
    def __get__(self, model: "BasePCA | None", owner: type) -> Any:
        return self if model is None else getattr(model._result(), self.field)

    def __set__(self, model: "BasePCA", value: T) -> None:
        stored = np.asarray(value) if isinstance(value, list | tuple) else value
        setattr(model._result(), self.field, stored)


class BasePCA(Transformer):
    """Everything that can be asked of a fitted PCA, however it was fitted."""

    _takes_sparse = _takes_on_disk = _takes_complex = True

    n_components: Choice
    whiten: bool
    center: bool
    standardize: bool
    ddof: float
    n_jobs: int | None
    progress: bool

    components_ = _Attribute[Array]()
    mean_ = _Attribute[Array]()
    scale_ = _Attribute[Array | None]()
    explained_variance_ = _Attribute[Array]()
    explained_variance_ratio_ = _Attribute[Array]()
    singular_values_ = _Attribute[Array | None]()
    noise_variance_ = _Attribute[float]()
    solver_ = _Attribute[str]()

    def _result(self) -> Fitted:
        """The fitted model, or a `NotFittedError`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def _fills_gaps(self) -> bool:
        return False

    def _check_model_parameters(self) -> Choice:
        check_flag("whiten", self.whiten)
        check_flag("center", self.center)
        check_flag("standardize", self.standardize)
        check_flag("progress", self.progress)
        check_number("ddof", self.ddof)
        return check_n_components(self.n_components)

    def _new_request(self, **more: Any) -> Request:
        return Request(
            center=bool(self.center),
            standardize=bool(self.standardize),
            ddof=float(self.ddof),
            n_jobs=self.n_jobs,
            **more,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def n_components_(self) -> int:
        """The number of components kept."""
        return len(self._result().components)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _per_row(
        self, function: Callable[..., Array], X: Any, columns: Array | None = None, **options: Any
    ) -> Any:
        """`function(rows, fitted, n_jobs, **options)`: at once, or lazily for Dask."""
        fitted = self._result()
        if self._fills_gaps():
            function = functools.partial(_after_filling, function)
        if not is_dask(X):
            return function(self._read_fitted(X, min_rows=0), fitted, self.n_jobs, **options)
        width, names = known_columns(X)
        self._check_features(width or self.n_features_in_, names)
        function = functools.partial(function, fitted=fitted, n_jobs=1, **options)
        return map_rows(X, function, self.n_features_in_, columns)

    def _per_cell(self, function: Callable[..., Array], X: Any, **options: Any) -> Any:
        """`_per_row` for a result of the shape of `X`, which is a frame if `X` is."""
        columns = (
            X.columns if is_dask(X) and hasattr(X, "columns") and known_columns(X)[0] else None
        )
        return like_input(self._per_row(function, X, columns, **options), X)

    def transform(self, X: Any, *, out: Array | None = None) -> Any:
        """Project rows onto the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that `fit` takes. The result is lazy for a Dask collection.
        out : ndarray of shape (n_samples, n_components), optional
            An array or memory map of the result's type, which is filled and returned.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            float32 if the model and `X` are both float32 or float16, complex if either is,
            and otherwise float64. A data frame after `set_output`.
        """
        if is_dask(X):
            return self._transform_lazily(X, out)
        rows = self._read_fitted(X, min_rows=0)
        fitted = self._result()
        if self._fills_gaps():
            rows = fill(rows, fitted.model(), self.n_jobs)
        if self.progress and rows.shape[0] >= _ROWS_WORTH_A_BAR:
            with progress_bar(True, rows.shape[0], "Projecting") as tick:
                scores = _projection.scores(rows, fitted, self.n_jobs, self.whiten, out, tick)
        else:
            scores = _projection.scores(rows, fitted, self.n_jobs, self.whiten, out)
        return self._wrap_output(scores, X) if out is None else out

    def _transform_lazily(self, X: Any, out: Array | None) -> Any:
        container = self._output_container()
        if out is not None:
            raise ValueError("The transform of a Dask collection is lazy, so it cannot fill out.")
        if container == "polars":
            raise ValueError("Dask has no polars frames. Use pandas or default output.")
        columns = None if container == "default" else self.get_feature_names_out()
        return self._per_row(_projection.scores, X, columns, whiten=self.whiten)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform` of the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Rebuild rows from their scores, undoing any whitening, scaling and centring.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        fitted = self._result()
        rebuild = functools.partial(_projection.rebuild, fitted=fitted, whiten=self.whiten)
        if is_dask(X):
            width = known_columns(X)[0] or len(fitted.components)
            return map_rows(X, functools.partial(rebuild, n_jobs=1), width)
        if not len(fitted.components) and np.shape(X)[1:] == (0,):
            return np.tile(fitted.mean, (len(X), 1))
        scores = read_rows(X, sparse=True, on_disk=True, allow_complex=True, min_rows=0)
        return rebuild(scores, n_jobs=self.n_jobs)

    def as_affine(self) -> tuple[Array, Array]:
        """`transform` as `X @ W + b`, for serving without this package.

        That form multiplies before it centres, so it loses digits on data far from the origin.

        Returns
        -------
        W : ndarray of shape (n_features, n_components)
        b : ndarray of shape (n_components,)
        """
        return _projection.affine_map(self._result(), self.whiten)

    def reconstruction_error(self, X: Any) -> Any:
        """The squared distance of each row from its reconstruction: the Q residual.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            float64; in standardised units if `standardize` is set.
        """
        return self._per_row(_projection.squared_residuals, X)

    def expected_error(self, k: int | None = None) -> float:
        """The sum of the eigenvalues after the first `k`.

        With `ddof=0` this is the mean squared error of the training rows rebuilt from `k`
        components.

        Parameters
        ----------
        k : int, optional
            From 0 to `n_components_`, which is the default.
        """
        fitted = self._result()
        kept = len(fitted.components)
        if (k := kept if k is None else check_integer("k", k, least=0)) > kept:
            raise ValueError(f"k={k} is more than the {kept} components of the model.")
        return fitted.variance_after(k)

    def get_covariance(self) -> Array:
        """The `(n_features, n_features)` covariance of the probabilistic PCA model."""
        return _gaussian.covariance(self._result())

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`; a generalised inverse if that is singular."""
        return _gaussian.precision(self._result())

    def score_samples(self, X: Any) -> Any:
        """The log density of each row under the probabilistic PCA model.

        A model with a singular covariance gives the density on its subspace, and `-inf` off it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._per_row(_gaussian.log_density, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples(X)`, weighted by `sample_weight` if given."""
        densities = np.asarray(self.score_samples(X), np.float64)
        if not len(densities):
            raise ValueError("X has no rows to score.")
        if (weights := read_weights(sample_weight, len(densities))) is None:
            return float(densities.mean())
        return float(np.average(densities[weights > 0], weights=weights[weights > 0]))

    @property
    def loadings_(self) -> Array:
        """The `(n_features, n_components)` covariances of the columns with the whitened scores.

        With `standardize`, these are correlations.
        """
        fitted = self._result()
        return _summary.loadings(fitted.components, fitted.explained_variance)

    def summary(self) -> _summary.Summary:
        """Each component's standard deviation and share of variance, printed as R prints them."""
        fitted = self._result()
        return _summary.summarize(fitted.explained_variance, fitted.total_variance)

    def impute(self, X: Any) -> Any:
        """A copy of `X` with each NaN estimated from the other cells of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A data frame, with the same index and columns, if `X` is one.
        """
        return self._per_cell(_filled_copy, X)

    def hotelling_t2(self, X: Any) -> Any:
        """Hotelling's T²: each row's squared Mahalanobis distance within the kept components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._per_row(_hotelling_t2, X)

    def control_limits(self, alpha: float = 0.05) -> _monitoring.ControlLimits:
        """The values of T² and Q that a new row like the training rows exceeds by chance `alpha`.

        Returns
        -------
        named tuple (t2, q)
            The limits for `hotelling_t2` and for `reconstruction_error`.
        """
        fitted = self._result()
        return _monitoring.control_limits(
            fitted.model(),
            fitted.outline,
            count=fitted.count,
            weight=fitted.weight,
            ddof=fitted.ddof,
            center=fitted.center,
            alpha=alpha,
            observed=fitted.observed,
        )

    def contributions(self, X: Any, statistic: str = "q") -> Any:
        """Each column's part in a row's T² or Q, which points to the sensor at fault.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        statistic : {"q", "t2"}, default "q"

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Each row sums to its statistic. A data frame if `X` is one.
        """
        return self._per_cell(_contributions, X, statistic=statistic)


def _after_filling(
    function: Callable[..., Array], X: Rows, fitted: Fitted, n_jobs: int | None, **options: Any
) -> Array:
    return function(fill(X, fitted.model(), n_jobs), fitted, n_jobs, **options)


def _filled_copy(X: Rows, fitted: Fitted, n_jobs: int | None) -> Rows:
    filled = fill(X, fitted.model(), n_jobs)
    if filled is not X:
        return filled
    raise_not_finite(X)  # An infinity, or a NaN stored in a sparse array, is not a gap.
    return X.copy() if is_sparse(X) else np.array(X[:])


def _hotelling_t2(X: Rows, fitted: Fitted, n_jobs: int | None) -> Array:
    return _monitoring.hotelling_t2(X, fitted.model(), n_jobs)


def _contributions(X: Rows, fitted: Fitted, n_jobs: int | None, statistic: str) -> Array:
    return _monitoring.contributions(X, fitted.model(), statistic, n_jobs)
