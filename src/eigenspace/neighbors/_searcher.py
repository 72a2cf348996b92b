"""What the three search estimators share: their points, and the k nearest of them."""

from typing import Any, NamedTuple, Self

from .._base.arguments import check_choice, check_flag, check_integer
from .._base.estimator import Estimator
from .._base.execution import Execution, reporting
from .._base.threads import thread_count
from .._base.types import Array, Rows
from .._input.encoder import Labels
from .._search.dense import DenseEngine
from .._search.metrics import METRICS
from .._search.query import Engine, Nearest
from ._graph import MODES, Matches, put_self_first
from ._metric import effective_metric

# scikit-learn's names, and the index's.
_ALGORITHMS = {"auto": "auto", "brute": "brute", "kd_tree": "tree", "ball_tree": "tree"}


class Gallery(NamedTuple):
    """All that fitting learns. A query reads it once and `partial_fit` replaces it whole."""

    search: Engine
    metric: str
    outputs: tuple[Labels, ...] = ()


class Searcher(Estimator):
    """An estimator that stores points and finds the nearest."""

    _gallery: Gallery

    def __init__(
        self,
        n_neighbors: int | None,
        algorithm: str,
        leaf_size: int,
        metric: str,
        p: float | None,
        metric_params: dict[str, Any] | None,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.progress = progress

    @property
    def n_samples_fit_(self) -> int:
        """The number of stored points."""
        return len(self._fitted().search)

    @property
    def effective_metric_(self) -> str:
        """The metric in use: `metric`, with `"minkowski"` resolved to `"euclidean"`."""
        return self._fitted().metric

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """Empty, since none of the metrics has parameters."""
        self._check_fitted()
        return {}

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest stored points, nearest first, with ties to the lowest index.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            The queries. By default the stored points, none being its own neighbour.
        n_neighbors : int, optional
            By default the constructor's.
        return_distance : bool, default True

        Returns
        -------
        distances : float64 ndarray of shape (m, n_neighbors)
            Only if `return_distance`.
        indices : int64 ndarray of shape (m, n_neighbors)

        Examples
        --------
        >>> import eigenspace as es
        >>> es.NearestNeighbors().fit([[9], [1], [4]]).kneighbors([[3]], 2)
        (array([[1., 2.]]), array([[2, 1]]))
        """
        queries = None if X is None else self._read_fitted(X)
        found = self._neighbors(self._fitted(), queries, n_neighbors)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The result of `kneighbors` as a sparse matrix, each row in order of distance.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            The queries. By default the stored points, none being its own neighbour.
        n_neighbors : int, optional
            By default the constructor's.
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether the entries are ones or distances. Distances of zero are stored.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (m, n_samples_fit_)

        Examples
        --------
        >>> import eigenspace as es
        >>> model = es.NearestNeighbors(n_neighbors=1).fit([[9], [1], [4]])
        >>> model.kneighbors_graph(mode="distance").toarray()
        array([[0., 0., 5.],
               [0., 0., 3.],
               [0., 3., 0.]])
        """
        check_choice("mode", mode, MODES)
        queries = None if X is None else self._read_fitted(X)
        gallery = self._fitted()
        found = self._neighbors(gallery, queries, n_neighbors)
        return Matches.from_table(*found).graph(len(gallery.search), mode)

    def _fitted(self) -> Gallery:
        self._check_fitted()
        return self._gallery

    def _check_parameters(self) -> str:
        """Check the constructor's arguments, and return the metric that they select."""
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors)
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        check_integer("leaf_size", self.leaf_size)
        check_flag("progress", self.progress)
        if self.n_jobs is not None:
            thread_count(self.n_jobs)
        return effective_metric(self.metric, self.p, self.metric_params)

    def _new_index(self, points: Rows, metric: str) -> Engine:
        algorithm = _ALGORITHMS[self.algorithm]
        with Execution(self.n_jobs):
            return DenseEngine(points, metric, algorithm)

    def _add(self, X: Any, y: Any = None, classes: Any = None, *, keep: bool) -> None:
        """Store the rows of `X`: after the points already stored if `keep`, else instead."""
        metric = self._check_parameters()
        if isinstance(X, Searcher):
            X = X._fitted().search.points()
        if keep and self.__sklearn_is_fitted__():
            old = self._gallery
            if metric != old.metric:
                raise ValueError(
                    f"The stored points use metric={old.metric!r}. Call fit to change it."
                )
            rows = self._read_fitted(X)
            outputs = self._add_labels(old.outputs, len(rows), y, classes)
            with Execution(self.n_jobs):
                self._gallery = Gallery(old.search.extended(rows), metric, outputs)
        else:
            rows, names = self._read(X)
            outputs = self._add_labels((), len(rows), y, classes)
            self._gallery = Gallery(self._new_index(rows, metric), metric, outputs)
            self._record_features(rows.shape[1], names)

    def _add_labels(
        self, outputs: tuple[Labels, ...], n_rows: int, y: Any, classes: Any
    ) -> tuple[Labels, ...]:
        """`outputs` followed by the labels of `n_rows` new points. Only a classifier has any."""
        return ()

    def _nearest(self, gallery: Gallery, queries: Rows | None, k: int) -> tuple[Array, Array]:
        """The `k` nearest. With no queries, those of each stored point, starting with itself."""
        index = gallery.search
        count = len(index if queries is None else queries)
        if k > len(index):
            raise ValueError(
                f"Expected n_neighbors <= n_samples_fit, but {k} neighbours"
                f"{' (counting each point itself)' if queries is None else ''} are needed and "
                f"n_samples_fit = {len(index)}, n_samples = {count}."
            )
        with reporting(self.n_jobs, self.progress, count, "Searching"):
            distances, indices = index.search(queries, Nearest(k)).table()
        if queries is None:
            put_self_first(indices)
        return distances, indices

    def _neighbors(
        self, gallery: Gallery, queries: Rows | None, n_neighbors: int | None = None
    ) -> tuple[Array, Array]:
        """As `kneighbors`."""
        k = check_integer("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        if queries is not None:
            return self._nearest(gallery, queries, k)
        distances, indices = self._nearest(gallery, None, k + 1)
        return distances[:, 1:].copy(), indices[:, 1:].copy()

    def _state(self) -> dict[str, Any]:
        return {**self._features_state(), **self._gallery_state(self._gallery)}

    def _gallery_state(self, gallery: Gallery) -> dict[str, Any]:
        return {"points": gallery.search.points(), "metric": gallery.metric}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        points, _ = self._read(state["points"])
        metric = check_choice("metric", state["metric"], METRICS)
        self._gallery = Gallery(self._new_index(points, metric), metric)
        self._restore_features(state, points.shape[1])


class UnlabelledSearcher(Searcher):
    """A `Searcher` that is fitted on points alone."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the points.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        self._add(X, keep=False)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add points, which take the next indices. Other threads may query meanwhile.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        self._add(X, keep=True)
        return self
