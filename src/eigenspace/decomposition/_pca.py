"""Principal component analysis of data that is all at hand."""

from typing import Any, Literal, Self

import numpy as np

from .._base.arguments import check_choice
from .._base.execution import Execution, reporting
from .._base.types import Array
from .._input.arrays import raise_not_finite, read_numbers, read_weights
from .._input.batches import Batches
from .._input.frames import feature_names
from .._linalg.problem import dimensions
from .._linalg.solvers import SOLVERS, Request, solve_covariance
from .._matrix.operand import result_type
from .._matrix.read import Source, read_training_rows
from .._storage.state import State
from ._base_pca import BasePCA
from ._fit import fit_rows
from ._model.build import build_model
from ._model.model import Model
from ._model.weights import check_weight_order, left_out_columns
from ._rank.choice import NO_ROWS_TO_SHUFFLE, Choice, what_to_find
from ._types import Missing, Normalizer, Solver

_SOLVERS = {name: name for name in ("auto", *SOLVERS)}
_SOLVERS |= {"arpack": "krylov", "randomized": "krylov"}


class PCA(BasePCA):
    """Exact principal component analysis. It replaces `sklearn.decomposition.PCA`.

    Parameters
    ----------
    n_components : int, float, "mle", "gavish-donoho", "parallel" or None, default None
        How many components to keep: a count; the fewest that explain more than a share of the
        variance, between 0 and 1; Minka's estimate; those that stand above white noise; those that
        stand above shuffled copies of the table (Horn's parallel analysis); or all.
    whiten : bool, default False
        Give each score unit variance. Scores are 0 on directions without variance and, with a
        warning, on those of dead columns, which hold only rounding.
    center : bool, default True
        Subtract the mean. If False, the uncentred data is decomposed and `mean_` is 0.
    standardize : bool, default False
        Divide each column that is not constant by its standard deviation.
    feature_weight : array-like of shape (n_features,), optional
        Multiply each column by the root of its weight, after centring and standardising. A weight
        of 0 leaves the column out, whatever it holds, and it is rebuilt as its mean.
    ddof : float, default 1
        Variances are divided by the total weight less `ddof`. Use 0 with probabilities as weights.
    missing : {"raise", "mean", "em"}, default "raise"
        Refuse NaN; count a gap as its column's mean, and give rows with gaps least-squares
        scores; or fit the gaps by expectation-maximisation, which needs a whole `n_components`
        below both dimensions of the data.
    svd_solver : {"auto", "covariance_eigh", "gram", "krylov", "full"}, default "auto"
        For tall data; for wide data; for a few components of large or sparse data; and the SVD
        of a centred copy. "arpack" and "randomized" mean "krylov". All are exact.
    n_jobs : int, optional
        Threads to use. By default, as many as the process is allowed.
    progress : bool, default False
        Show a progress bar in `fit`, and in a `transform` of many rows. Needs tqdm.
    random_state : int or NumPy generator, optional
        Seeds the shuffles of `n_components="parallel"`. None is a fixed seed.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer
        Accepted for scikit-learn's sake, with no effect.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, by falling variance. The largest entry of each is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each component.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Its share of the total variance, kept or not.
    explained_variance_error_ : ndarray of shape (n_components,)
        North's standard errors. None after `fit_covariance`.
    singular_values_ : ndarray of shape (n_components,)
        Those of the decomposed rows. None after `fit_covariance`.
    mean_ : ndarray of shape (n_features,)
        The weighted mean of each column; 0 with `center=False`.
    scale_ : ndarray of shape (n_features,)
        What `standardize` divides the columns by; None without it.
    loadings_ : ndarray of shape (n_features, n_components)
        The covariances of the columns with the whitened scores.
    noise_variance_ : float
        The mean of the `n_features - n_components` eigenvalues that were not kept, zeros included.
    solver_ : str
        The solver that gave the result.
    n_components_ : int
        The number of components kept.
    n_samples_ : int
        The rows of positive weight; 0 after `fit_covariance`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Only after fitting on a data frame whose column names are strings.

    Examples
    --------
    >>> from eigenspace import PCA
    >>> pca = PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_.round(6), pca.explained_variance_.round(6)
    (array([[0.6, 0.8]]), array([25.]))
    >>> pca.transform([[9, 12]]).round(6)
    array([[10.]])
    """

    _model: Model

    def __init__(
        self,
        n_components: Choice = None,
        *,
        whiten: bool = False,
        center: bool = True,
        standardize: bool = False,
        feature_weight: Any = None,
        ddof: float = 1,
        missing: Missing = "raise",
        svd_solver: Solver = "auto",
        n_jobs: int | None = None,
        progress: bool = False,
        copy: bool = True,
        tol: float = 0.0,
        iterated_power: int | Literal["auto"] = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: Normalizer = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.center = center
        self.standardize = standardize
        self.feature_weight = feature_weight
        self.ddof = ddof
        self.missing = missing
        self.svd_solver = svd_solver
        self.n_jobs = n_jobs
        self.progress = progress
        self.copy = copy
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the principal components of the rows of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, memory map, data frame, sparse array, HDF5 or Zarr array, or Dask collection;
            or an iterator of batches of rows. It is never changed.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight is that many copies of the row. Use `ddof=0` with probabilities.

        Returns
        -------
        self
        """
        choice = self._check_parameters()
        with Execution(self.n_jobs, rows=0):
            rows, names = read_training_rows(X)
        keep = None if isinstance(choice, str) else choice  # A rule needs every variance.
        request = self._request(keep, _SOLVERS[self.svd_solver])
        if request.feature_weight is None:
            return self._store(*self._fit(rows, X, sample_weight, request, choice, names))
        from .._matrix.left_out import LeftOut  # on use, to keep `import eigenspace` quick

        left_out = LeftOut(request.feature_weight)
        rows = left_out.hide(rows, sample_weight)
        model, names = self._fit(rows, X, sample_weight, request, choice, names)
        model.set_left_out_mean(left_out.moments.mean)
        return self._store(model, names)

    def _fit(
        self,
        rows: Source | Batches,
        given: Any,
        sample_weight: Any,
        request: Request,
        choice: Choice,
        names: Array | None,
    ) -> tuple[Model, Array | None]:
        """The model and the names of the `rows`, which were read from the container `given`."""
        if rows.one_pass:
            from ._stream.sources import fit_source  # on use, to keep `import eigenspace` quick

            if self._fills_gaps():
                raise ValueError(
                    f"missing={self.missing!r} cannot work on batches or a Dask collection. "
                    "Pass one array, which may be on disk, or X.compute() if that fits in memory."
                )
            if choice == "parallel":
                raise ValueError(NO_ROWS_TO_SHUFFLE)
            request = request._replace(solver=self.svd_solver)
            options: dict[str, Any] = {"n_jobs": self.n_jobs, "progress": self.progress}
            return fit_source(rows, names, sample_weight, request, choice, **options)
        n = rows.shape[0]
        weights = read_weights(sample_weight, n)
        with reporting(self.n_jobs, self.progress, n, "Fitting"):
            model = fit_rows(
                rows, given, weights, names, request, choice, self.missing, self.random_state
            )
        return model, names

    def fit_covariance(self, cov: Any, mean: Any = None) -> Self:
        """Find the principal components of a known covariance.

        Parameters
        ----------
        cov : array-like of shape (n_features, n_features)
            Symmetric (Hermitian, if complex) and positive semi-definite.
        mean : array-like of shape (n_features,), optional
            Zero by default. With `center=False`, its outer product is added to `cov`.

        Returns
        -------
        self

        Examples
        --------
        >>> from eigenspace import PCA
        >>> PCA().fit_covariance([[1.5, 0.5], [0.5, 1.5]]).explained_variance_.round(6)
        array([2., 1.])
        """
        choice = self._check_parameters()
        self._require_covariance_solver("fit_covariance has no rows")
        request = self._request()
        left_out = left_out_columns(request.feature_weight)
        matrix = _read_covariance(cov, request.feature_weight)
        d = len(matrix)
        centre = np.zeros(d) if mean is None else read_numbers(mean, "mean")
        if centre.shape == (d,) and len(left_out):
            centre = centre.copy()
            centre[left_out[~np.isfinite(centre[left_out])]] = 0
        if centre.shape != (d,) or not np.isfinite(centre).all():
            raise ValueError(f"mean must be {d} finite numbers, one for each column of cov.")
        if centre.dtype.kind == "c":
            matrix = matrix.astype(result_type(matrix.dtype, np.dtype(np.complex64)))
        if not self.center:
            kept = centre.copy()
            kept[left_out] = 0
            second_moment = matrix + np.outer(kept, kept.conj())
            matrix = second_moment.astype(matrix.dtype)
            centre = np.zeros_like(centre)
        request = request._replace(keep=what_to_find(choice, 0, d, matrix.dtype.kind == "c"))
        dtype = matrix.dtype if mean is None else result_type(matrix.dtype, centre.dtype)
        with Execution(self.n_jobs):
            model = build_model(solve_covariance(matrix, centre, request), choice, dtype)
        return self._store(model, feature_names(cov, d))

    def _check_parameters(self) -> Choice:
        check_choice("svd_solver", self.svd_solver, _SOLVERS)
        check_choice("missing", self.missing, ("raise", "mean", "em"))
        return self._check_model_parameters()

    def _require_covariance_solver(self, reason: str) -> None:
        if self._fills_gaps():
            raise ValueError(f"{reason}, so missing={self.missing!r} cannot work.")
        if self.svd_solver not in ("auto", "covariance_eigh"):
            raise ValueError(
                f"{reason}, so svd_solver={self.svd_solver!r} cannot work. Use 'auto'."
            )

    def _store(self, model: Model, names: Array | None) -> Self:
        check_weight_order(self.feature_weight, names)
        self._model = model
        self._record_features(len(model.mean), names)
        if self.whiten:
            self._warn_of_dead_columns(model, stacklevel=4)
        return self

    def _fitted_model(self) -> Model:
        self._check_fitted()
        return self._model

    def _fills_gaps(self) -> bool:
        return self.missing != "raise"

    def _gap_rule(self) -> str:
        return self.missing

    @property
    def n_samples_(self) -> int:
        """The rows of positive weight that the model was fitted on."""
        return self._fitted_model().count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._fills_gaps()
        tags.input_tags.sparse = not self._fills_gaps() and self.svd_solver != "full"
        return tags

    def _to_state(self, *, keep_rows: bool = False) -> State:
        state = super()._to_state(keep_rows=keep_rows)
        return {**state, **self._features_state(), **self._model.state()}

    def _from_state(self, state: State) -> None:
        self._check_parameters()
        self._model = Model.from_state(state)
        self._restore_features(state, len(self._model.mean))


def _read_covariance(cov: Any, feature_weight: Array | None) -> Array:
    """The matrix, with zeros for the columns that are left out."""
    matrix = read_numbers(cov, "cov")
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise ValueError(f"cov must be a square matrix, but has shape {matrix.shape}.")
    if dimensions(feature_weight, len(matrix)) < len(matrix):
        matrix = matrix.copy()
        left_out = left_out_columns(feature_weight)
        matrix[left_out] = matrix[:, left_out] = 0
    raise_not_finite(matrix, name="cov")
    # Half the digits may differ, as they do after the matrix has been through other arithmetic.
    tolerance = np.sqrt(np.finfo(result_type(matrix.dtype)).eps)
    matrix = matrix.astype(result_type(matrix.dtype), copy=False)
    deviations = np.sqrt(np.abs(matrix.diagonal()))
    uneven = np.abs(matrix - matrix.conj().T) > tolerance * np.outer(deviations, deviations)
    if uneven.any():
        row, column = np.argwhere(uneven)[0]
        raise ValueError(
            f"cov must be symmetric (Hermitian, if complex), but has {matrix[row, column]} at "
            f"({row}, {column}) and {matrix[column, row]} at ({column}, {row})."
        )
    return matrix
