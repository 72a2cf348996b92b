"""The space in which pictures are compared: eigenfaces, and Fisher's discriminant on top."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from .._base.types import Array
from .._matrix.dense import DenseMatrix
from ..decomposition import PCA

METHODS = ("eigen", "fisher")


@dataclass(frozen=True)
class Space:
    """A fitted `pca`, and for Fisher the `(m, k)` discriminant that is applied to its scores."""

    pca: PCA
    discriminant: Array | None

    def embed(self, rows: Array) -> Array:
        """The float64 coordinates of flattened pictures."""
        return self._from_scores(self.pca.transform(rows))

    def _from_scores(self, scores: Array) -> Array:
        if self.discriminant is None:
            return scores.astype(np.float64, copy=False)
        return DenseMatrix(scores).project(self.discriminant, np.dtype(np.float64))


def fit_space(
    rows: Array, codes: Array, n_components: int | None, method: str
) -> tuple[Space, Array]:
    """The space of these pictures of the people `codes`, and the pictures' coordinates in it."""
    pca = _fit_pca(rows, n_components)
    scores = pca.transform(rows)
    space = Space(pca, _discriminant(scores, codes) if method == "fisher" else None)
    return space, space._from_scores(scores)


def _fit_pca(rows: Array, n_components: int | None) -> PCA:
    """PCA with as many of `n_components` as the rank allows."""

    def fit(count: int) -> PCA:
        return PCA(count).set_output(transform="default").fit(rows)

    most = min(len(rows) - 1, rows.shape[1], n_components or len(rows))
    pca = fit(most) if most else None
    if pca is None or not (rank := int(np.count_nonzero(pca.explained_variance_))):
        raise ValueError("Training needs at least two different pictures.")
    return pca if rank == most else fit(rank)


def _discriminant(scores: Array, codes: Array) -> Array:
    """The directions that part people most, scaled so that one person varies by 1 along each."""
    _, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    k, spare = scores.shape[1], len(scores) - len(counts)
    means = np.zeros((len(counts), k))
    np.add.at(means, codes, scores / counts[codes, None])
    unit = np.abs(scores).max().astype(np.float64)  # keeps fourth powers within range
    between, within = (_scatter(part / unit) for part in (means[codes], scores - means[codes]))
    if len(counts) < 2 or np.trace(within) <= np.finfo(scores.dtype).eps * np.trace(between):
        raise ValueError(
            "method='fisher' needs at least two people, and two different pictures of at least "
            "one of them. Add pictures or use method='eigen'."
        )
    _, directions = scipy.linalg.eigh(between, _shrunk(within / spare, spare))
    return np.ascontiguousarray(directions.T[::-1][: len(counts) - 1] / unit)


def _scatter(rows: Array) -> Array:
    blas: Any = scipy.linalg.blas
    return np.asarray(blas.dgemm(1.0, rows.T, rows.T, trans_b=True))


def _shrunk(covariance: Array, freedom: int) -> Array:
    """`covariance` moved toward a sphere, by the oracle approximating shrinkage rule.

    With few pictures a person, the plain estimate has directions of almost no variance that
    are accidents of the sample, and the discriminant would pick exactly those.
    """
    k, trace, squares = len(covariance), np.trace(covariance), np.square(covariance).sum()
    noise, signal = squares + trace**2, (freedom + 1) * (squares - trace**2 / k)
    share = noise / max(signal, noise)
    return np.asarray((1 - share) * covariance + share * trace / k * np.eye(k))
