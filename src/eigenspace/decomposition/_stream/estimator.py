"""How the streaming estimators take in rows, and merge."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from ..._base.arguments import check_flag, check_integer, check_number
from ..._base.estimator import Estimator, not_fitted
from ..._base.progress import progress_bar
from ..._base.threads import thread_count
from ..._base.types import Array
from ..._input.arrays import read_weights
from .._dask import distributed_moments, is_dask
from .stream import Stream


@contextlib.contextmanager
def rows_awaited() -> Iterator[None]:
    """Report too few rows as a model not yet fitted, so that `hasattr` answers False."""
    try:
        yield
    except ValueError as error:
        raise not_fitted(str(error)) from None


class StreamingEstimator(Estimator):
    """An estimator whose results follow from a `Stream`, and are computed when asked for."""

    _takes_sparse = _takes_on_disk = _takes_complex = True

    ddof: float
    n_jobs: int | None
    progress: bool
    _stream: Stream

    def _adopt(self, stream: Stream, complete: bool) -> None:
        """Arrange for results to come from `stream`, or raise and change nothing.

        A `complete` stream must be enough for results; otherwise more rows may follow.
        """
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_number("ddof", self.ddof)
        check_flag("progress", self.progress)
        thread_count(self.n_jobs)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget any earlier rows and take those of `X`, which is read once, in blocks.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, memory map, data frame, sparse array, HDF5 or Zarr array, or Dask collection.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight is that many copies of the row. Use `ddof=0` with probabilities.

        Returns
        -------
        self
        """
        return self._take(X, sample_weight, complete=True)

    def merge(self, other: Self) -> Self:
        """Add the rows that `other` has seen. The parameters of `self` apply to the result.

        Parameters
        ----------
        other : estimator of the same class
            It is not changed.

        Returns
        -------
        self
        """
        if not isinstance(other, type(self)):
            raise TypeError(f"Cannot merge {type(other).__name__} into {type(self).__name__}.")
        self._check_parameters()
        if not other.__sklearn_is_fitted__():
            return self
        if not self.__sklearn_is_fitted__():
            return self._start(other._stream, other._feature_names)
        self._check_features(other.n_features_in_, other._feature_names)
        return self._extend(other._stream)

    def _take(self, X: Any, sample_weight: Any, complete: bool) -> Self:
        self._check_parameters()
        adding = not complete and self.__sklearn_is_fitted__()
        if is_dask(X):
            moments, dtype, names = distributed_moments(X, sample_weight, self.progress)
            stream = Stream.of_moments(moments, dtype)
            if adding:
                self._check_features(stream.width, names)
        else:
            rows, names = self._read(X, min_rows=int(complete))
            if adding:
                self._check_features(rows.shape[1], names)
            weights = read_weights(sample_weight, rows.shape[0], allow_all_zero=not complete)
            with progress_bar(self.progress and complete, rows.shape[0], "Fitting") as tick:
                stream = Stream.of_rows(rows, weights, self.n_jobs, tick)
        return self._extend(stream) if adding else self._start(stream, names, complete)

    def _start(self, stream: Stream, names: Array | None, complete: bool = False) -> Self:
        self._adopt(stream, complete)
        self._stream = stream
        self._record_features(stream.width, names)
        return self

    def _extend(self, stream: Stream) -> Self:
        return self._start(self._stream.merge(stream, self.n_jobs), self._feature_names)

    @property
    def n_samples_seen_(self) -> int:
        """The rows of positive weight seen so far."""
        self._check_fitted()
        return self._stream.count

    def _state(self) -> dict[str, Any]:
        return {**self._features_state(), "stream": self._stream.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        stream = Stream.from_state(
            state["stream"], check_integer("n_features", state["n_features"])
        )
        self._start(stream, None)
        self._restore_features(state, stream.width)
