"""The neighbour graph as a step of a pipeline."""

import copy
from typing import Any

from .._base.arguments import check_choice, check_integer
from .._base.estimator import Transformer
from .._base.types import Rows
from ._graph import MODES, Matches
from ._searcher import Gallery, UnlabelledSearcher


class KNeighborsTransformer(UnlabelledSearcher, Transformer):
    """Turn rows into their exact k-nearest-neighbour graph.

    t-SNE, Isomap and DBSCAN take the graph with `metric="precomputed"`, and scanpy takes the
    estimator as its `transformer`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default "distance"
        A row of the graph holds `n_neighbors + 1` distances, since a stored point finds itself,
        or else `n_neighbors` ones.
    n_neighbors : int, default 5
    algorithm, leaf_size, metric, p, metric_params, n_jobs, progress
        As in `NearestNeighbors`.

    Attributes
    ----------
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> import eigenspace as es
    >>> graph = es.KNeighborsTransformer(n_neighbors=1).fit_transform([[9], [1], [4]])
    >>> graph.indices.reshape(3, 2).tolist()
    [[0, 2], [1, 2], [2, 1]]
    >>> graph.data.reshape(3, 2).tolist()
    [[0.0, 5.0], [0.0, 3.0], [0.0, 3.0]]
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int | None = 5,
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
        self.mode = mode

    def transform(self, X: Any) -> Any:
        """The graph from each row of `X` to its nearest stored points.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        scipy.sparse.csr_matrix of shape (m, n_samples_fit_)
            Each row is in order of distance, and distances of zero are stored.
        """
        queries = self._read_fitted(X)
        return self._wrap_output(self._graph(self._gallery, queries), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Store the points and return their graph, in which each row starts with itself.

        That holds even among duplicates, where `transform` would start with the lowest index.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n, n)
        """
        # Work on a copy, so that too few points or Ctrl-C leave this model as it was.
        fitted = copy.copy(self).fit(X)
        graph = fitted._wrap_output(fitted._graph(fitted._gallery, None), X)
        self._gallery = fitted._gallery
        self._record_features(fitted.n_features_in_, fitted._feature_names)
        return graph

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_parameters(self) -> str:
        check_choice("mode", self.mode, MODES)
        return super()._check_parameters()

    def _graph(self, gallery: Gallery, queries: Rows | None) -> Any:
        mode = check_choice("mode", self.mode, MODES)
        k = check_integer("n_neighbors", self.n_neighbors) + (mode == "distance")
        found = self._nearest(gallery, queries, k)
        return Matches.from_table(*found).graph(len(gallery.search), mode)
