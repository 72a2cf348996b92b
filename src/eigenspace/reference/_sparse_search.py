"""Exact search of sparse points. These definitions fix every bit of what it returns."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ._products import Array


def _rows(matrix: Any, rescale: bool) -> list[tuple[Array, Array]]:
    """The columns, in order, and the float64 values of each row."""
    X = scipy.sparse.csr_array(matrix, copy=True)
    X.sum_duplicates()
    values = np.split(X.data.astype(np.float64), X.indptr[1:-1])
    if rescale:
        exponents = np.clip([np.frexp(abs(row).max(initial=0))[1] for row in values], -1000, 1000)
        values = [np.ldexp(row, -e) for row, e in zip(values, exponents, strict=True)]
    return list(zip(np.split(X.indices, X.indptr[1:-1]), values, strict=True))


def _dot_products(points: list[tuple[Array, Array]], queries: list[tuple[Array, Array]]) -> Array:
    """Each sum starts from zero and takes the shared columns in order."""
    owners = np.repeat(np.arange(len(points)), [len(columns) for columns, _ in points])
    columns, values = map(np.concatenate, zip(*points, strict=True))
    table = np.zeros((len(queries), len(points)))
    for row, query in zip(table, queries, strict=True):
        for column, value in zip(*query, strict=True):
            shared = columns == column
            row[owners[shared]] += value * values[shared]
    return table


def _squared_norms(rows: list[tuple[Array, Array]]) -> Array:
    return np.array([np.cumsum(np.r_[0, values * values])[-1] for _, values in rows])


def sparse_scores(points: Any, queries: Any, metric: str) -> Array:
    """What each query ranks each sparse point by, from dot products summed in column order.

    The squared Euclidean distance is ``(q·q + x·x) - 2 q·x``, and at least 0. The cosine distance
    is ``1 - q·x / sqrt(q·q * x·x)``, kept between 0 and 2, and 1 if either row is zero. For the
    cosine, each row is first scaled by a power of two, so that its size does not matter.

    Parameters
    ----------
    points : sparse matrix of shape (n, d)
    queries : sparse matrix or array-like of shape (m, d)
    metric : {"sqeuclidean", "cosine", "inner_product"}

    Returns
    -------
    ndarray of shape (m, n)

    Examples
    --------
    >>> sparse_scores([[3, 4, 0], [0, 0, 1]], [[6, 8, 0]], "cosine")
    array([[0., 1.]])
    """
    X, Q = _rows(points, metric == "cosine"), _rows(queries, metric == "cosine")
    dots = _dot_products(X, Q)
    if metric == "inner_product":
        return dots
    xx, qq = _squared_norms(X), _squared_norms(Q)[:, None]
    if metric == "cosine":
        norms = np.sqrt(qq * xx)
        return np.asarray(np.clip(1 - dots / np.where(norms > 0, norms, 1), 0, 2))
    return np.asarray(np.maximum((qq + xx) - 2 * dots, 0))


def sparse_nearest(points: Any, queries: Any, k: int, metric: str) -> tuple[Array, Array]:
    """The `k` best sparse points for each query, in order, with ties to the lowest index.

    Parameters
    ----------
    points : sparse matrix of shape (n, d)
    queries : sparse matrix or array-like of shape (m, d)
    k : int
    metric : {"sqeuclidean", "cosine", "inner_product"}
        The best inner product is the largest.

    Returns
    -------
    scores, indices : ndarray of shape (m, k)

    Examples
    --------
    >>> sparse_nearest([[9], [1], [4]], [[3]], 2, "inner_product")
    (array([[27., 12.]]), array([[0, 2]]))
    """
    table = sparse_scores(points, queries, metric)
    order = np.argsort(-table if metric == "inner_product" else table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def sparse_within(
    points: Any, queries: Any, bound: ArrayLike, metric: str
) -> tuple[Array, Array, Array]:
    """The sparse points that score `bound` or better, in order, with ties to the lowest index.

    Parameters
    ----------
    points : sparse matrix of shape (n, d)
    queries : sparse matrix or array-like of shape (m, d)
    bound : float or array-like of shape (m,)
    metric : {"sqeuclidean", "cosine", "inner_product"}

    Returns
    -------
    scores, indices : ndarray of shape (matches,)
    indptr : ndarray of shape (m + 1,)
        The matches of query ``i`` are at ``indptr[i]:indptr[i + 1]``.

    Examples
    --------
    >>> sparse_within([[9], [1], [4]], [[3], [9]], 4, "sqeuclidean")
    (array([1., 4., 0.]), array([2, 1, 0]), array([0, 2, 3]))
    """
    table, order = sparse_nearest(points, queries, np.shape(points)[0], metric)
    bounds = np.reshape(bound, (-1, 1))
    inside = table >= bounds if metric == "inner_product" else table <= bounds
    return table[inside], order[inside], np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
