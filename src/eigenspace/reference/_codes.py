"""The 8-bit first pass of a search: codes, and the lower bounds on distances that they give."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from ._products import Array, double

_LARGEST, _HALF_NORM, _RUN = 90.49, 175, 256


def codes(rows: ArrayLike) -> tuple[Array, Array]:
    """Each row as whole numbers times a step of its own.

    The step is the finest that keeps the codes within 90, and within each run of 256 columns
    keeps the norms of two halves within 175 before rounding: the columns that are 0 or 1 modulo 4,
    and the others. A dot product of such halves fits in 16 bits.

    Parameters
    ----------
    rows : array-like of shape (n, d)

    Returns
    -------
    codes : int8 ndarray of shape (n, d)
    steps : ndarray of shape (n,)

    Examples
    --------
    >>> codes([[9, -3, 1]])[0]
    array([[ 90, -30,  10]], dtype=int8)
    """
    X = double(rows)
    runs = np.pad(X, ((0, 0), (0, -X.shape[1] % _RUN))).reshape(len(X), -1, _RUN // 4, 2, 2)
    halves = np.sqrt(np.square(runs).sum(axis=(2, 4))).max(axis=(1, 2))
    steps = np.maximum(np.abs(X).max(axis=1) / _LARGEST, halves / _HALF_NORM)
    return np.rint(X / np.where(steps > 0, steps, 1)[:, None]).astype(np.int8), steps


def code_bounds(points: ArrayLike, queries: ArrayLike) -> Array:
    """A lower bound on the squared distance from each query to each point, from their `codes`.

    Parameters
    ----------
    points : array-like of shape (n, d)
    queries : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m, n)

    Examples
    --------
    >>> code_bounds([[3, 4]], [[4, 3]]).round(1)
    array([[1.7]])
    """

    def side(rows: Array) -> tuple[Array, Array, Array]:
        code, steps = codes(rows)
        rounded = code * steps[:, None]
        squares, errors = np.square(rows).sum(axis=1), np.square(rows - rounded).sum(axis=1)
        usual = 0.002 + 0.001 * np.sqrt(min(-(-rows.shape[1] // 4) * 4, _RUN))
        return rounded, squares, np.sqrt(1.01 * ((1 + 1 / usual) * errors + usual * squares))

    (x, x_squares, x_slack), (q, q_squares, q_slack) = side(double(points)), side(double(queries))
    return np.asarray(q_squares[:, None] + x_squares - 2 * (q @ x.T + np.outer(q_slack, x_slack)))
