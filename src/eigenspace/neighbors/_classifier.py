"""Classification by the vote of the nearest points."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._base.estimator import Classifier
from .._base.types import Array, Rows
from .._input.arrays import read_weights
from .._input.encoder import Labels, common_type
from .._input.labels import (
    add_targets,
    check_comparable,
    read_targets,
    restore_labels,
    warn_if_column,
)
from ._searcher import Gallery, Searcher
from ._votes import check_weights, shares, vote_weights, winners


class KNeighborsClassifier(Searcher, Classifier):
    """Give a row the most common label among its exact nearest neighbours.

    A tied vote goes to the first tied class in `classes_`.

    Parameters
    ----------
    n_neighbors : int, default 5
    weights : {"uniform", "distance"} or callable, default "uniform"
        With `"distance"` a vote is worth the inverse of the distance, and exact matches outvote
        all others. A function maps the `(m, n_neighbors)` distances to non-negative votes.
    algorithm, leaf_size, p, metric, metric_params, n_jobs, progress
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
    n_samples_fit_, n_features_in_, feature_names_in_, effective_metric_, effective_metric_params_
        As in `NearestNeighbors`.

    Examples
    --------
    >>> import eigenspace as es
    >>> model = es.KNeighborsClassifier(3).fit([[0], [1], [5], [6]], ["low", "low", "high", "high"])
    >>> model.predict([[2], [9]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[2]]).round(2)
    array([[0.33, 0.67]])
    """

    def __init__(
        self,
        n_neighbors: int | None = 5,
        *,
        weights: str | Callable[[Array], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(
            n_neighbors, algorithm, leaf_size, metric, p, metric_params, n_jobs, progress
        )
        self.weights = weights

    @property
    def classes_(self) -> Any:
        """The labels, sorted if they can be compared and else in order of first appearance."""
        return _one_or_list([labels.classes for labels in self._fitted().outputs])

    @property
    def outputs_2d_(self) -> bool:
        """Whether `y` has several columns."""
        return len(self._fitted().outputs) > 1

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the points and their labels.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
            Whole numbers, text, dates or any other hashable objects.

        Returns
        -------
        self
        """
        self._add(X, y, keep=False)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add points and their labels, which may be new. Other threads may query meanwhile.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : array-like of shape (n,) or (n, n_outputs)
        classes : array-like of shape (n_classes,), or a list of them for several outputs, optional
            Labels to put in `classes_` even if no point has them yet. They must cover `y`.

        Returns
        -------
        self
        """
        self._add(X, y, classes, keep=True)
        return self

    def predict(self, X: Any) -> Array:
        """The label with the most votes.

        Parameters
        ----------
        X : array-like of shape (m, d), or None
            None stands for the stored points, each classified by the others.

        Returns
        -------
        ndarray of shape (m,) or (m, n_outputs)
        """
        outputs, indices, votes = self._poll(None if X is None else self._read_fitted(X))
        columns: list[Array] = [
            labels.classes[winners(labels.positions(indices), votes, len(labels.classes))]
            for labels in outputs
        ]
        if len(columns) == 1:
            return columns[0]
        return np.stack(columns, axis=1, dtype=common_type(columns))

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (m, d), or None
            None stands for the stored points, each classified by the others.

        Returns
        -------
        ndarray of shape (m, n_classes), or a list of them for several outputs
        """
        outputs, indices, votes = self._poll(None if X is None else self._read_fitted(X))
        return _one_or_list(
            [shares(labels.positions(indices), votes, len(labels.classes)) for labels in outputs]
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all predicted correctly.

        Parameters
        ----------
        X : array-like of shape (m, d), or None
            None gives the leave-one-out accuracy of the stored points.
        y : array-like of shape (m,) or (m, n_outputs)
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        m = len(predicted)
        predicted, truth = predicted.reshape(m, -1), read_targets(y, m).reshape(m, -1)
        if truth.shape != predicted.shape:
            raise ValueError(f"y has {truth.shape[1]} outputs, not {predicted.shape[1]}.")
        right = (predicted == truth).all(axis=1)
        if not right.any():
            known = self.classes_ if self.outputs_2d_ else [self.classes_]
            for classes, column in zip(known, truth.T, strict=True):
                check_comparable(classes, column)
        return float(np.average(right, weights=read_weights(sample_weight, m)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _check_parameters(self) -> str:
        check_weights(self.weights)
        return super()._check_parameters()

    def _add_labels(
        self, outputs: tuple[Labels, ...], n_rows: int, y: Any, classes: Any
    ) -> tuple[Labels, ...]:
        targets = read_targets(y, n_rows)
        warn_if_column(targets)
        return add_targets(outputs, targets, classes)

    def _poll(self, queries: Rows | None) -> tuple[tuple[Labels, ...], Array, Array | None]:
        """The labels, and the indices and votes of the neighbours, all of one moment."""
        gallery = self._fitted()
        distances, indices = self._neighbors(gallery, queries)
        return gallery.outputs, indices, vote_weights(distances, self.weights)

    def _gallery_state(self, gallery: Gallery) -> dict[str, Any]:
        points = slice(len(gallery.search))
        return {
            **super()._gallery_state(gallery),
            "classes": [labels.classes for labels in gallery.outputs],
            "labels": [labels.positions(points) for labels in gallery.outputs],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        classes, labels = state["classes"], state["labels"]
        if not 0 < len(classes) == len(labels):
            raise ValueError("The saved classes and labels do not have the same outputs.")
        outputs = (
            restore_labels(*pair, self.n_samples_fit_) for pair in zip(classes, labels, strict=True)
        )
        self._gallery = self._gallery._replace(outputs=tuple(outputs))


def _one_or_list(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else arrays
