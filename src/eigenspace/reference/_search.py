"""Exact search. These definitions fix every bit of what the index returns."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ._products import Array, double

_ACCUMULATORS = 8


def _sum(terms: Array) -> Array:
    """Column ``j`` adds into accumulator ``j mod 8``; then the eight are added in order."""
    accumulators = np.zeros((len(terms), _ACCUMULATORS))
    for j in range(0, terms.shape[1], _ACCUMULATORS):
        block = terms[:, j : j + _ACCUMULATORS]
        accumulators[:, : block.shape[1]] += block
    total = np.zeros(len(terms))
    for accumulator in accumulators.T:
        total += accumulator
    return total


def _normalised(rows: Array) -> Array:
    norms = np.sqrt(_sum(np.square(rows)))
    return np.asarray(rows / np.where(norms > 0, norms, 1)[:, None])


def distances(points: ArrayLike, queries: ArrayLike, *, cosine: bool = False) -> Array:
    """The squared Euclidean, or the cosine, distance from each query to each point.

    The cosine distance is half the squared distance between the normalised rows, and 1 if
    either row is zero.

    Parameters
    ----------
    points : array-like of shape (n, d)
    queries : array-like of shape (m, d)
    cosine : bool, default False

    Returns
    -------
    ndarray of shape (m, n)

    Examples
    --------
    >>> distances([[3, 4], [1, 0]], [[0, 0]])
    array([[25.,  1.]])
    """
    X, Q = double(points), double(queries)
    if cosine:
        X, Q = _normalised(X), _normalised(Q)
    result = np.empty((len(Q), len(X)))
    for row, query in zip(result, Q, strict=True):
        row[:] = _sum(np.square(query - X))
    if cosine:
        result /= 2
        result[~Q.any(axis=1), :] = 1
        result[:, ~X.any(axis=1)] = 1
    return result


def manhattan_distances(points: ArrayLike, queries: ArrayLike) -> Array:
    """The sum of absolute differences from each query to each point, in the order of `distances`.

    Parameters
    ----------
    points : array-like of shape (n, d)
    queries : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m, n)

    Examples
    --------
    >>> manhattan_distances([[3, 4], [1, 0]], [[0, 0]])
    array([[7., 1.]])
    """
    X = double(points)
    return np.array([_sum(np.abs(query - X)) for query in double(queries)])


def inner_products(points: ArrayLike, queries: ArrayLike) -> Array:
    """The product of each query with each point, summed in the order of `distances`.

    Parameters
    ----------
    points : array-like of shape (n, d)
    queries : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m, n)

    Examples
    --------
    >>> inner_products([[3, 4], [1, 0]], [[2, 1]])
    array([[10.,  2.]])
    """
    X = double(points)
    return np.array([_sum(query * X) for query in double(queries)])


def nearest(
    points: ArrayLike, queries: ArrayLike, k: int, *, cosine: bool = False
) -> tuple[Array, Array]:
    """The `k` points nearest to each query, in order, with ties to the lowest index.

    Parameters
    ----------
    points : array-like of shape (n, d)
    queries : array-like of shape (m, d)
    k : int
    cosine : bool, default False

    Returns
    -------
    distances : ndarray of shape (m, k)
        As `distances` gives them: squared, unless `cosine`.
    indices : ndarray of shape (m, k)

    Examples
    --------
    >>> nearest([[9], [1], [4]], [[3]], k=2)
    (array([[1., 4.]]), array([[2, 1]]))
    """
    table = distances(points, queries, cosine=cosine)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def within(
    points: ArrayLike, queries: ArrayLike, bound: float, *, cosine: bool = False
) -> tuple[Array, Array, Array]:
    """The points at most `bound` from each query, in order, with ties to the lowest index.

    Parameters
    ----------
    points : array-like of shape (n, d)
    queries : array-like of shape (m, d)
    bound : float
        In the units of `distances`: squared, unless `cosine`.
    cosine : bool, default False

    Returns
    -------
    distances, indices : ndarray of shape (matches,)
    indptr : ndarray of shape (m + 1,)
        The matches of query ``i`` are at ``indptr[i]:indptr[i + 1]``.

    Examples
    --------
    >>> within([[9], [1], [4]], [[3], [9]], bound=4)
    (array([1., 4., 0.]), array([2, 1, 0]), array([0, 2, 3]))
    """
    table, order = nearest(points, queries, len(np.asarray(points)), cosine=cosine)
    inside = table <= bound
    return table[inside], order[inside], np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
