"""The methods and attributes that `PCA` and `IncrementalPCA` share."""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from .._base.arguments import check_flag, check_integer, check_number
from .._base.estimator import Transformer
from .._base.execution import Execution, reporting
from .._base.types import Array
from .._input.arrays import read_weights
from .._input.batches import refuse_batches
from .._input.output import labelled, like_input
from .._linalg.solvers import Request
from .._matrix.base import Matrix
from .._matrix.dask import DaskMatrix
from .._matrix.dense import is_small, project_small
from .._matrix.read import Source, read_matrix
from .._storage.codec import FORMAT_3
from .._storage.state import State
from ._model import density, monitoring
from ._model.model import Model
from ._model.scores import affine_map, backward, forward, rebuild, scores, squared_residuals
from ._model.weights import read_feature_weight
from ._rank.choice import Choice, check_n_components
from ._types import DaskCollection, DaskOrFrame, FrameLibrary, Statistic

if TYPE_CHECKING:
    from ._model.summary import Summary

# `transform` shows no bar for fewer rows, so that a model being served does not flood the log.
_ROWS_WORTH_A_BAR = 10_000
# How many dead columns a warning names.
_MOST_NAMED = 20


class BasePCA(Transformer):
    """Everything that can be asked of a fitted PCA, however it was fitted."""

    _takes_sparse = True

    n_components: Choice
    whiten: bool
    center: bool
    standardize: bool
    feature_weight: Any
    ddof: float
    n_jobs: int | None
    progress: bool

    def _fitted_model(self) -> Model:
        """The fitted model, or a `NotFittedError`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def _fills_gaps(self) -> bool:
        return False

    def _gap_rule(self) -> str:
        """The value of `missing`."""
        return "raise"

    def _check_model_parameters(self) -> Choice:
        check_flag("whiten", self.whiten)
        check_flag("center", self.center)
        check_flag("standardize", self.standardize)
        check_flag("progress", self.progress)
        check_number("ddof", self.ddof)
        return check_n_components(self.n_components)

    def _request(self, keep: int | float | None = None, solver: str = "auto") -> Request:
        center = bool(self.center)
        standardize = bool(self.standardize)
        weights = None if self.feature_weight is None else read_feature_weight(self.feature_weight)
        return Request(keep, center, standardize, float(self.ddof), solver, 1, weights)

    def _to_state(self, *, keep_rows: bool = False) -> State:
        """Earlier formats have no `feature_weight`, so it is written only if it is set."""
        state = super()._to_state(keep_rows=keep_rows)
        parameters = state["parameters"]
        weights = read_feature_weight(parameters.pop("feature_weight"))
        if weights is not None:
            parameters["feature_weight"] = weights
        if weights is not None or self._gap_rule() == "mean" or self.n_components == "parallel":
            state |= FORMAT_3
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def components_(self) -> Array:
        """The `(n_components, n_features)` principal axes: orthonormal, by falling variance."""
        return self._fitted_model().components

    @components_.setter
    def components_(self, value: Array) -> None:
        self._fitted_model().edit("components", value)

    @property
    def mean_(self) -> Array:
        """The weighted mean of each column; 0 with `center=False`."""
        return self._fitted_model().mean

    @mean_.setter
    def mean_(self, value: Array) -> None:
        self._fitted_model().edit("mean", value)

    @property
    def scale_(self) -> Array | None:
        """What `standardize` divides each centred column by; None without it."""
        return self._fitted_model().scale

    @scale_.setter
    def scale_(self, value: Array | None) -> None:
        self._fitted_model().edit("scale", value)

    @property
    def explained_variance_(self) -> Array:
        """The variance along each component: the leading eigenvalues of the covariance."""
        return self._fitted_model().explained_variance

    @explained_variance_.setter
    def explained_variance_(self, value: Array) -> None:
        self._fitted_model().edit("explained_variance", value)

    @property
    def explained_variance_ratio_(self) -> Array:
        """`explained_variance_` as shares of the total variance, kept or not."""
        return self._fitted_model().explained_variance_ratio

    @explained_variance_ratio_.setter
    def explained_variance_ratio_(self, value: Array) -> None:
        self._fitted_model().edit("explained_variance_ratio", value)

    @property
    def singular_values_(self) -> Array | None:
        """The leading singular values of the decomposed rows. None after `fit_covariance`."""
        return self._fitted_model().singular_values

    @singular_values_.setter
    def singular_values_(self, value: Array | None) -> None:
        self._fitted_model().edit("singular_values", value)

    @property
    def noise_variance_(self) -> float:
        """The mean of the eigenvalues that were not kept, zeros included."""
        return self._fitted_model().noise_variance

    @noise_variance_.setter
    def noise_variance_(self, value: float) -> None:
        self._fitted_model().edit("noise_variance", value)

    @property
    def solver_(self) -> str:
        """The name of the solver that gave the result."""
        return self._fitted_model().solver

    @solver_.setter
    def solver_(self, value: str) -> None:
        self._fitted_model().edit("solver", value)

    @property
    def n_components_(self) -> int:
        """The number of components kept. Lowering it drops the last ones."""
        return len(self._fitted_model().components)

    @n_components_.setter
    def n_components_(self, k: int) -> None:
        if check_integer("n_components_", k, least=0) > self.n_components_:
            raise ValueError(f"The model has {self.n_components_} components. Fit again for {k}.")
        self.components_ = self.components_[:k]

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def explained_variance_error_(self) -> Array | None:
        """North's standard error of each variance, `λ·√(2/n)`. None after `fit_covariance`."""
        model = self._fitted_model().aligned()
        if not model.count:
            return None
        return np.asarray(model.explained_variance * (2 / max(model.count, model.weight)) ** 0.5)

    def _warn_of_dead_columns(self, model: Model, stacklevel: int = 3) -> None:
        """For the caller of a public method that whitens."""
        if not len(model.dead_directions()):
            return
        names = self._feature_names
        columns = model.dead_columns if names is None else names[model.dead_columns]
        listed = ", ".join(map(repr, columns[:_MOST_NAMED].tolist()))
        if len(columns) > _MOST_NAMED:
            listed += f" and {len(columns) - _MOST_NAMED} more"
        warnings.warn(
            f"Dead columns, which vary by no more than the rounding of the others: {listed}. "
            "Whitening and T² give 0 for their directions. Drop these columns, or rescale them "
            "if they are real.",
            RuntimeWarning,
            stacklevel=stacklevel,
        )

    def _read_source(self, X: Any) -> Source:
        """The rows of `X`, which must have the columns that the model was fitted on."""
        with Execution(self.n_jobs, rows=0):
            source, names = read_matrix(X, 0)
        self._check_features(source.shape[1] or self.n_features_in_, names)
        return source

    def _task(self, function: Callable[..., Any], **options: Any) -> Callable[[Matrix], Any]:
        """`function(rows, model, **options)` as a function of rows, which may have gaps."""
        model = self._fitted_model().aligned()
        if self._fills_gaps() or len(model.left_out):
            function = functools.partial(_of_readable, function, self._gap_rule())
        return functools.partial(function, model=model, **options)

    def _per_row(self, function: Callable[..., Array], X: Any) -> Any:
        task = self._task(function)
        source = self._read_source(X)
        with Execution(self.n_jobs, rows=source.shape[0]):
            return source.map_rows(task, self.n_features_in_)

    def _per_cell(self, task: Callable[[Matrix], Any], X: Any) -> Any:
        """The result of a task, of the shape of `X`, which is a frame if `X` is."""
        source = self._read_source(X)
        with Execution(self.n_jobs, rows=source.shape[0]):
            return like_input(source.map_rows(task, self.n_features_in_, source.frame_columns), X)

    @overload
    def transform(self, X: DaskOrFrame, *, out: Array | None = None) -> Any: ...
    @overload
    def transform(self, X: object, *, out: Array | None = None) -> Array: ...
    def transform(self, X: Any, *, out: Array | None = None) -> Any:
        """Project rows onto the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Anything that `fit` takes. The result is lazy for a Dask collection.
        out : ndarray of shape (n_samples, n_components), optional
            An array or memory map of any floating type, which is filled and returned. If it is
            float32 or narrower, 8- and 16-bit integers may be multiplied in float32.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            float32 if the model and `X` are both float32 or float16, complex if either is,
            and otherwise float64. A data frame after `set_output`.
        """
        model = self._fitted_model().aligned()
        if self.whiten:
            self._warn_of_dead_columns(model)
        plain = not (self.progress or self._fills_gaps() or "feature_names_in_" in self.__dict__)
        if model.feature_weight is not None and not model.feature_weight.all():
            plain = False
        if plain and out is None and is_small(X, model.components):  # as when serving
            result = project_small(X, model.components, *forward(model, self.whiten))
            return self._wrap_output(result, X)
        rows = self._read_source(X)
        if rows.one_pass:
            return self._transform_lazily(rows, out)
        n = rows.shape[0]
        with reporting(self.n_jobs, self.progress and n >= _ROWS_WORTH_A_BAR, n, "Projecting"):
            result = self._task(scores, whiten=self.whiten, out=out)(rows)
        return self._wrap_output(result, X) if out is None else out

    def _transform_lazily(self, rows: DaskMatrix, out: Array | None) -> Any:
        container = self._output_container()
        if out is not None:
            raise ValueError("The transform of a Dask collection is lazy, so it cannot fill out.")
        if container == "polars":
            raise ValueError("Dask has no polars frames. Use pandas or default output.")
        columns = None if container == "default" else self.get_feature_names_out()
        if rows.has_large_bands and not self._fills_gaps():
            model = self._fitted_model().aligned()
            return rows.project(model.components, forward(model, self.whiten), columns)
        return rows.map_rows(self._task(scores, whiten=self.whiten), self.n_features_in_, columns)

    @overload
    def fit_transform(self, X: DaskOrFrame, y: Any = None, sample_weight: Any = None) -> Any: ...
    @overload
    def fit_transform(self, X: object, y: Any = None, sample_weight: Any = None) -> Array: ...
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `transform` of the same rows.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`, but for an iterator of batches, which cannot be read twice.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            As from `transform`.
        """
        refuse_batches(X)
        return self.fit(X, y, sample_weight).transform(X)

    @overload
    def inverse_transform(self, X: DaskCollection) -> Any: ...
    @overload
    def inverse_transform(self, X: object) -> Array: ...
    def inverse_transform(self, X: Any) -> Any:
        """Rebuild rows from their scores, undoing any whitening, weights, scaling and centring.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_scores)
            The scores on all the components, or on the first few alone.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        model = self._fitted_model().aligned()
        W = model.components.T
        if is_small(X, W) and X.size:
            return project_small(X, W, *backward(model, self.whiten))
        if _has_no_columns(X):
            return np.tile(model.mean, (len(X), 1))
        rows, _ = read_matrix(X, 0)
        task = functools.partial(rebuild, model=model, whiten=self.whiten)
        with Execution(self.n_jobs, rows=rows.shape[0]):
            return rows.map_rows(task, rows.shape[1] or len(model.components))

    def as_affine(self) -> tuple[Array, Array]:
        """`transform` as `X @ W + b`, for serving without this package.

        That form multiplies before it centres, so it loses digits on data far from the origin.

        Returns
        -------
        W : ndarray of shape (n_features, n_components)
        b : ndarray of shape (n_components,)
        """
        model = self._fitted_model().aligned()
        if self.whiten:
            self._warn_of_dead_columns(model)
        return affine_map(model, self.whiten)

    @overload
    def reconstruction_error(self, X: DaskCollection) -> Any: ...
    @overload
    def reconstruction_error(self, X: object) -> Array: ...
    def reconstruction_error(self, X: Any) -> Any:
        """The squared distance of each row from its reconstruction: the Q residual.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            float64; in the units that were decomposed, after `standardize` and `feature_weight`.
        """
        return self._per_row(squared_residuals, X)

    def expected_error(self, k: int | None = None) -> float:
        """The sum of the eigenvalues after the first `k`.

        With `ddof=0` this is the mean squared error of the training rows rebuilt from `k`
        components.

        Parameters
        ----------
        k : int, optional
            From 0 to `n_components_`, which is the default.

        Returns
        -------
        float
            In the units that were decomposed, after `standardize` and `feature_weight`.
        """
        model = self._fitted_model().aligned()
        kept = len(model.components)
        k = kept if k is None else check_integer("k", k, least=0)
        if k > kept:
            raise ValueError(f"k={k} is more than the {kept} components of the model.")
        return model.variance_after(k)

    def get_covariance(self) -> Array:
        """The covariance of the probabilistic PCA model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        model = self._fitted_model().aligned()
        with Execution(self.n_jobs):
            return density.covariance(model)

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`; a generalised inverse if that is singular.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        model = self._fitted_model().aligned()
        with Execution(self.n_jobs):
            return density.precision(model)

    @overload
    def score_samples(self, X: DaskCollection) -> Any: ...
    @overload
    def score_samples(self, X: object) -> Array: ...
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
        return self._per_row(density.log_density, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples(X)`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in the mean.

        Returns
        -------
        float
            The mean log density. Higher is better.
        """
        densities = np.asarray(self.score_samples(X), np.float64)
        if not len(densities):
            raise ValueError("X has no rows to score.")
        weights = read_weights(sample_weight, len(densities))
        if weights is None:
            return float(densities.mean())
        return float(np.average(densities[weights > 0], weights=weights[weights > 0]))

    @property
    def loadings_(self) -> Array:
        """The `(n_features, n_components)` covariances of the columns with the whitened scores.

        With `standardize`, these are correlations. They are of the columns without their
        `feature_weight`, and 0 for one that is left out.
        """
        model = self._fitted_model().aligned()
        loadings: Array = model.components.T * np.sqrt(model.explained_variance)
        if model.feature_weight is not None:
            weights = np.where(model.feature_weight > 0, model.feature_weight, 1)
            loadings /= np.sqrt(weights)[:, None]
        return loadings

    def loadings_frame(self, library: FrameLibrary = "pandas") -> Any:
        """`loadings_` as a frame, whose columns are named from `PC1`.

        Parameters
        ----------
        library : {"pandas", "polars"}, default "pandas"

        Returns
        -------
        DataFrame of shape (n_features, n_components)
            Its rows are named by `feature_names_in_`, or else from `x0`.
        """
        from ._model.summary import component_names

        loadings = self.loadings_
        names = self._feature_names
        rows = [f"x{j}" for j in range(len(loadings))] if names is None else list(names)
        return labelled(library, loadings, "feature", rows, component_names(loadings.shape[1]))

    def summary(self) -> "Summary":
        """Each component's standard deviation and share of variance, printed as R prints them.

        Returns
        -------
        Summary
            A table with a column for each component.
        """
        from ._model.summary import summarize  # on use, to keep the import quick

        model = self._fitted_model().aligned()
        return summarize(model.explained_variance, model.total_variance)

    @overload
    def impute(self, X: DaskOrFrame) -> Any: ...
    @overload
    def impute(self, X: object) -> Array: ...
    def impute(self, X: Any) -> Any:
        """A copy of `X` with each NaN estimated from the other cells of its row.

        The estimate is the expected value under the Gaussian of `get_covariance`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A data frame, with the same index and columns, if `X` is one.
        """
        from ._missing.fill import imputed  # on use, to keep the import quick

        return self._per_cell(functools.partial(imputed, model=self._fitted_model().aligned()), X)

    @overload
    def hotelling_t2(self, X: DaskCollection) -> Any: ...
    @overload
    def hotelling_t2(self, X: object) -> Array: ...
    def hotelling_t2(self, X: Any) -> Any:
        """Hotelling's T²: each row's squared Mahalanobis distance within the kept components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        self._warn_of_dead_columns(self._fitted_model().aligned())
        return self._per_row(monitoring.hotelling_t2, X)

    def control_limits(self, alpha: float = 0.05) -> monitoring.ControlLimits:
        """The values of T² and Q that a new row like the training rows exceeds by chance `alpha`.

        Parameters
        ----------
        alpha : float, default 0.05
            The share of good rows expected beyond each limit.

        Returns
        -------
        named tuple (t2, q)
            The limits for `hotelling_t2` and for `reconstruction_error`.
        """
        model = self._fitted_model().aligned()
        self._warn_of_dead_columns(model)
        return monitoring.control_limits(model, alpha)

    @overload
    def contributions(self, X: DaskOrFrame, statistic: Statistic = "q") -> Any: ...
    @overload
    def contributions(self, X: object, statistic: Statistic = "q") -> Array: ...
    def contributions(self, X: Any, statistic: Statistic = "q") -> Any:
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
        if statistic == "t2":
            self._warn_of_dead_columns(self._fitted_model().aligned())
        return self._per_cell(self._task(monitoring.contributions, statistic=statistic), X)


def _of_readable(
    function: Callable[..., Any], missing: str, X: Matrix, model: Model, **options: Any
) -> Any:
    from ._missing.fill import readable  # on use, to keep the import quick

    if len(model.left_out):  # Their mean may be too large to square.
        model = copy.copy(model)
        model.mean = model.mean.copy()
        model.mean[model.left_out] = 0
    return function(readable(X, model, missing), model, **options)


def _has_no_columns(X: Any) -> bool:
    """Lists are looked at only if they start with an empty row, as `np.shape` converts them."""
    if isinstance(X, list | tuple):
        return bool(X) and not np.size(X[0]) and np.ndim(X) == 2
    return tuple(getattr(X, "shape", ()))[1:] == (0,)
