"""Search by count or by radius."""

from typing import Any

import numpy as np

from .._base.arguments import check_choice
from .._base.execution import reporting
from .._base.types import Array, Rows
from .._input.arrays import raise_not_finite
from .._search.query import Within
from ._graph import MODES, Matches
from ._searcher import Gallery, UnlabelledSearcher


class NearestNeighbors(UnlabelledSearcher):
    """Exact nearest-neighbour search.

    The result is that of ranking every point by its distance in float64, with ties to the
    lowest index, whatever the algorithm, batch size or thread count.

    Parameters
    ----------
    n_neighbors : int, default 5
        The default of `kneighbors`.
    radius : float, default 1.0
        The default of `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default "auto"
        `"brute"` scans every point. Either tree builds the pruned index during `fit`. `"auto"`
        builds it once the data and the queries repay that.
    leaf_size : int, default 30
        Has no effect.
    metric : {"minkowski", "euclidean", "l2", "sqeuclidean", "cosine"}, default "minkowski"
        The first three are Euclidean. Under cosine, a zero row is at distance 1 from every row.
    p : float, default 2
        Must be 2 with `"minkowski"`.
    metric_params : dict, optional
        May hold only `p`.
    n_jobs : int, optional
        Threads. By default all that threadpoolctl, `OMP_NUM_THREADS` and the system allow.
    progress : bool, default False
        Show a tqdm bar while searching.

    Attributes
    ----------
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        Only after fitting on a data frame.
    effective_metric_ : str
    effective_metric_params_ : dict

    Examples
    --------
    >>> import eigenspace as es
    >>> model = es.NearestNeighbors(n_neighbors=2).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.partial_fit([[0, 1]]).kneighbors([[0, 0]])
    (array([[0., 1.]]), array([[0, 3]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs, progress
        )
        self.radius = radius

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the stored points whose distance, as returned, is at most `radius`.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            The queries. By default the stored points, none being its own neighbour.
        radius : float or array-like of shape (m,), optional
            By default the constructor's.
        return_distance : bool, default True
        sort_results : bool, default False
            Has no effect: results are always nearest first, with ties to the lowest index.

        Returns
        -------
        distances : object ndarray of shape (m,)
            A float64 array for each query. Only if `return_distance`.
        indices : object ndarray of shape (m,)
            An int64 array for each query.

        Examples
        --------
        >>> import eigenspace as es
        >>> model = es.NearestNeighbors().fit([[9], [1], [4]])
        >>> distances, indices = model.radius_neighbors([[3]], radius=2)
        >>> distances[0], indices[0]
        (array([1., 2.]), array([2, 1]))
        """
        queries = None if X is None else self._read_fitted(X)
        matches = self._within(self._fitted(), queries, radius)
        indices = matches.by_query(matches.indices)
        return (matches.by_query(matches.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The result of `radius_neighbors` as a sparse matrix, each row in order of distance.

        Parameters
        ----------
        X : array-like of shape (m, d), optional
            The queries. By default the stored points, none being its own neighbour.
        radius : float or array-like of shape (m,), optional
            By default the constructor's.
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether the entries are ones or distances. Distances of zero are stored.
        sort_results : bool, default False
            Has no effect.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (m, n_samples_fit_)

        Examples
        --------
        >>> import eigenspace as es
        >>> es.NearestNeighbors(radius=3).fit([[9], [1], [4]]).radius_neighbors_graph().toarray()
        array([[0., 0., 0.],
               [0., 0., 1.],
               [0., 1., 0.]])
        """
        check_choice("mode", mode, MODES)
        queries = None if X is None else self._read_fitted(X)
        gallery = self._fitted()
        return self._within(gallery, queries, radius).graph(len(gallery.search), mode)

    def _check_parameters(self) -> str:
        if self.radius is not None:
            _read_radius(self.radius)
        return super()._check_parameters()

    def _within(self, gallery: Gallery, queries: Rows | None, radius: Any) -> Matches:
        count = len(gallery.search if queries is None else queries)
        radii = _read_radius(self.radius if radius is None else radius, count)
        query = Within(radii.astype(float) if radii.ndim else float(radii))
        if radii.ndim and queries is not None:
            raise_not_finite(queries)
        with reporting(self.n_jobs, self.progress, count, "Searching"):
            matches = Matches(*gallery.search.search(queries, query))
        return matches.without_self() if queries is None else matches


def _read_radius(radius: Any, n_queries: int | None = None) -> Array:
    radii = np.asarray(radius)
    if (
        radii.dtype.kind not in "fiu"
        or radii.shape not in ((), (n_queries,))
        or not radii.min() >= 0
    ):
        each = "" if n_queries is None else ", or one for each query"
        raise ValueError(f"radius must be a number of at least 0{each}, not {radius!r}.")
    return radii
